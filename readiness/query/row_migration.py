"""Conversion of rows that were stored under one contract to the columns of another. Stored files are not changed.

A dataset's contracts form a tree, in which each has its predecessor as parent. A new MAJOR version can declare a
*migration*: SQL expressions that compute its fields from those of the previous version (`forward`), and the reverse
(`rollback`).
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa

from readiness.common.errors import ContractError
from readiness.contract import Contract
from readiness.contract.expressions import Expression
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard
from readiness.contract.schemas import iterate_members
from readiness.contract.versions import parse_migration_steps, parse_version, require_valid_correction
from readiness.contract.versions.migration import MigrationStep
from readiness.model.exact_numbers import MAX_EXACT_FLOAT_INTEGER, decode_exact_json
from readiness.storage.catalog import ContractHistory
from readiness.validation.column_builders import build_column, make_row_table
from readiness.validation.expression_results import decode_results
from readiness.validation.limited_evaluation import evaluate_within_limits
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import encode_records, get_record_array
from readiness.validation.wide_integers import find_unrepresentable

_FIELD_REFERENCE_PATTERN = re.compile(r'\s*(?:[\w.]|"[^"]*")+\s*')


def migrate_rows(rows: pa.Table, source_sha256: str, target_sha256: str, history: ContractHistory) -> pa.Table:
    """Convert `rows` between two contracts: roll back to their common ancestor, and then migrate forward.

    Raises:
        ContractError: A migration expression raises an error on one of the rows.
    """
    if source_sha256 == target_sha256:
        return rows
    source_ancestry, target_ancestry = _list_ancestry(source_sha256, history), _list_ancestry(target_sha256, history)
    rollback_route = [sha256 for sha256 in source_ancestry if sha256 not in target_ancestry]
    forward_route = [sha256 for sha256 in reversed(target_ancestry) if sha256 not in source_ancestry]
    current_contract, _ = history[source_sha256]
    for sha256 in rollback_route + forward_route:
        newer_contract = _find_migrating_contract(sha256, history)
        if newer_contract and (migration := newer_contract.spec.migration):
            _, parent_sha256 = history[sha256]
            older_contract, _ = history[parent_sha256 or sha256]
            if sha256 in forward_route:
                source, target, steps = older_contract, newer_contract, migration.forward
            else:
                source, target, steps = newer_contract, older_contract, migration.rollback
            rows = _apply_migration(_convert_layout(rows, current_contract, source), source, target, steps)
            current_contract = target
    target_contract, _ = history[target_sha256]
    return _convert_layout(rows, current_contract, target_contract)


def get_migration_epochs(history: ContractHistory) -> dict[str, int]:
    """Map each contract's SHA-256 to an epoch number, which two contracts share unless a migration separates them."""

    def find_epoch_start(sha256: str) -> str:
        ancestry = _list_ancestry(sha256, history)
        return next((ancestor for ancestor in ancestry if _find_migrating_contract(ancestor, history)), "")

    epoch_starts = {sha256: find_epoch_start(sha256) for sha256 in history}
    distinct_starts = sorted(set(epoch_starts.values()))
    return {sha256: distinct_starts.index(start) for sha256, start in epoch_starts.items()}


def require_applicable_migration(contract: Contract, history: ContractHistory) -> None:
    """Raise ContractError if `contract`, the newest in `history`, makes its version's migration invalid."""
    ancestors = [history[sha256][0] for sha256 in _list_ancestry(contract.sha256, history)[1:]]
    if not contract.spec.migration or not ancestors or ancestors[0].spec.migration == contract.spec.migration:
        return
    earlier_majors = (other for other in ancestors if _get_major_version(other) != _get_major_version(contract))
    if previous_major := next(earlier_majors, None):
        require_valid_correction(previous_major, contract)


def _get_major_version(contract: Contract) -> str:
    return (contract.spec.version or "").partition(".")[0]


def _find_migrating_contract(sha256: str, history: ContractHistory) -> Contract | None:
    """Return the contract that declares the migration from the parent of `sha256` to `sha256`, if there is one."""
    contract, parent_sha256 = history[sha256]
    major_version = _get_major_version(contract)
    if not parent_sha256 or major_version == _get_major_version(history[parent_sha256][0]):
        return None
    # The latest contract of the MAJOR version applies, because a PATCH version can correct a migration.
    candidates = [
        candidate
        for candidate, _ in history.values()
        if candidate.spec.migration and _get_major_version(candidate) == major_version
    ]
    latest = max(candidates, key=lambda candidate: parse_version(candidate.spec.version or ""), default=None)
    return latest if latest and latest.spec.migration and latest.spec.migration.forward else None


def _list_ancestry(sha256: str | None, history: ContractHistory) -> list[str]:
    """Return `sha256` and its ancestors, newest first."""
    ancestry = []
    while sha256:
        ancestry.append(sha256)
        _, sha256 = history[sha256]
    return ancestry


def _convert_layout(rows: pa.Table, source: Contract, target: Contract) -> pa.Table:
    """Return the same records in the columns of `target`."""

    def get_layout(contract: Contract) -> list[Any]:
        root = contract.schema_tree
        return [
            root.arrow_type,
            *((path, node.kind, node.required, node.accepts_empty_list) for path, node in root.walk()),
        ]

    if get_layout(source) == get_layout(target):
        return rows
    json_texts = encode_records(source.schema_tree, rows)
    return _rebuild_rows(rows, list(map(decode_exact_json, json_texts)), json_texts, target)


def _rebuild_rows(rows: pa.Table, records: list[Any], json_texts: list[bytes], target: Contract) -> pa.Table:
    rebuilt_rows = make_row_table(build_column(target.schema_tree, records), json_texts.__getitem__)
    return rebuilt_rows.append_column("_rd_ordinal", rows["_rd_ordinal"])


def _apply_migration(rows: pa.Table, source: Contract, target: Contract, steps: dict[str, str]) -> pa.Table:
    """Set the fields that `steps` compute, and remove the fields that `target` no longer has."""
    records = list(map(decode_exact_json, encode_records(source.schema_tree, rows)))
    parsed_steps = parse_migration_steps(steps, source, target)
    record_array, unrepresentable_paths = _build_migration_input(source.schema_tree, rows, records, parsed_steps)
    scopes, assignments = RecordScopes(record_array), []
    limits = max(source.spec.limits, target.spec.limits, key=attrgetter("rule_seconds", "rule_memory_bytes"))
    for (path, expression), sql in zip(parsed_steps, steps.values(), strict=True):
        on_over_limit = partial(_raise_limit_error, target.format_path(path))
        ((values, error_mask),) = evaluate_within_limits(scopes, [expression], limits, on_over_limit)
        if error_mask is not None:
            raise ContractError(
                f"the migration of `{target.format_path(path)}` raises an error on a stored record; "
                "use `try_cast` in its expression"
            )
        target_node = target.schema_tree.get_node(path)
        json_values = decode_results(values, expression.get_result_type(source.schema_tree), target_node)
        if target_node.kind != "text" and (copied_keys := _get_copied_keys(sql, expression)) is not None:
            _restore_long_numbers(json_values, records, expression.scope, copied_keys)
        elif unreadable_path := next(filter(expression.reads_path, unrepresentable_paths), None):
            raise ContractError(
                f"the migration of `{target.format_path(path)}` reads `{source.format_path(unreadable_path)}`, "
                "in which a stored record has a number that no column can hold; copy that field unchanged"
            )
        assignments.append((path, expression.scope, json_values))

    source_paths = {path for path, _ in source.schema_tree.walk()}
    for path, scope, json_values in assignments:
        locations = list(_iterate_locations(records, (Wildcard.ITEM, *scope)))
        for (container, key), value in zip(locations, json_values, strict=True):
            # An open schema lets a producer send a new field early. The value that it sent then takes precedence.
            _set_nested_value(container, [key, *path[len(scope) :]], value, overwrite=path in source_paths)

    target_paths = {path for path, _ in target.schema_tree.walk()}
    for path in source_paths - target_paths:
        if path[:-1] in target_paths and isinstance(path[-1], str):
            for container, key in list(_iterate_locations(records, (Wildcard.ITEM, *path))):
                container.pop(key, None)
    return _rebuild_rows(rows, records, list(map(msgspec.json.encode, records)), target)


def _raise_limit_error(path_text: str, expression_index: int, record_index: int, limit: str) -> None:
    raise ContractError(
        f"the migration of `{path_text}` exceeded {limit} on a stored record; raise it, or change the SQL"
    )


def _build_migration_input(
    root: SchemaNode, rows: pa.Table, records: list[Any], steps: list[MigrationStep]
) -> tuple[pa.Array, list[FieldPath]]:
    """Return the records with the columns that `steps` need, and the paths at which a number is null even so."""
    paths = find_unrepresentable(root, rows, lambda path: any(step.expression.reads_path(path) for step in steps))
    if not paths:
        return get_record_array(root, rows), []
    column = build_column(root.widen_integers(paths), records)
    return column.values, [path for path in column.unrepresentable if root.get_node(path).kind in ("integer", "number")]


def _get_copied_keys(sql: str, expression: Expression) -> FieldPath | None:
    """Return the path, relative to the scope, of the field that `expression` merely names. Otherwise return None."""
    if len(expression.inputs) != 1 or not _FIELD_REFERENCE_PATTERN.fullmatch(sql):
        return None
    (sql_input,), scope = expression.inputs, expression.scope
    path = sql_input.path + sql_input.accessed_path
    return path[len(scope) :] if sql_input.role == "field" and path[: len(scope)] == scope else None


def _restore_long_numbers(json_values: list[Any], records: list[Any], scope: FieldPath, keys: FieldPath) -> None:
    """Replace each of `json_values` by its original at `keys`, if a column may have changed a number in that."""
    for index, (container, item_key) in enumerate(_iterate_locations(records, (Wildcard.ITEM, *scope))):
        for parent, key in _iterate_locations([container[item_key]], (Wildcard.ITEM, *keys)):
            if _has_long_number(parent[key]):
                json_values[index] = decode_exact_json(msgspec.json.encode(parent[key]))  # A deep copy.


def _has_long_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(_has_long_number(member) for _, member in iterate_members(value))
    return isinstance(value, msgspec.Raw) or (isinstance(value, int) and abs(value) > MAX_EXACT_FLOAT_INTEGER)


def _iterate_locations(value: Any, path: FieldPath) -> Iterator[tuple[Any, Any]]:
    """Yield the container and the key or index of each value at `path`, in the order of the flattened columns."""
    segment, remaining_path = path[0], path[1:]
    keys: Iterable[Any] = ()
    if segment is Wildcard.ITEM and isinstance(value, list):
        keys = range(len(value))
    elif segment is Wildcard.VALUE and isinstance(value, dict):
        keys = value
    elif isinstance(value, dict) and segment in value:
        keys = [segment]
    for key in keys:
        if remaining_path:
            yield from _iterate_locations(value[key], remaining_path)
        else:
            yield value, key


def _set_nested_value(container: Any, keys: list[Any], value: Any, *, overwrite: bool) -> None:
    """Set the value at `keys`, creating parent objects as needed. A `value` of None leaves an absent field absent."""
    *parent_keys, last_key = keys
    for key in parent_keys:
        child = container[key] if isinstance(container, list) else container.get(key)
        if not isinstance(child, dict):
            if value is None:
                return
            child = container[key] = {}
        container = child
    if not overwrite and isinstance(container, dict) and container.get(last_key) is not None:
        return
    if value is not None or isinstance(container, list) or last_key in container:
        container[last_key] = value
