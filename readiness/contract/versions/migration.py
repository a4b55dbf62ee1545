"""Decides when a MAJOR version requires a migration, and parses the migration's SQL.

A migration is the `migration:` key of `contract.yaml`. `forward` maps each new field path to SQL over the old columns,
and `rollback` is the reverse. Stored records are decoded again with the new schema, so SQL is required only where that
would give a wrong or empty column: a changed unit, a type that the old values do not have, or a possible rename.
A wider type, a more fully described field and a plain removal require none.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from readiness.common.errors import ContractError
from readiness.contract.contract import Contract
from readiness.contract.expressions import Expression
from readiness.contract.schema_tree import ANY_TYPE, FieldPath, SchemaNode, get_innermost_item_path
from readiness.contract.versions.json_values import format_json_types
from readiness.contract.versions.time_fields import list_time_fields


class MigrationStep(NamedTuple):
    path: FieldPath  # In the target contract.
    expression: Expression  # Over the columns of the source contract.


class ColumnPair(NamedTuple):
    path: FieldPath
    old_node: SchemaNode | None  # None if the column was added.
    new_node: SchemaNode | None  # None if the column was removed.


def parse_migration_steps(sql_by_path: Mapping[str, str], source: Contract, target: Contract) -> list[MigrationStep]:
    """Parse one direction of a migration.

    Args:
        sql_by_path: A SQL expression for each field path of `target`. For a path inside a list or map, the scope of
            the expression is the innermost item, as with a rule's `each`.
        source: The contract whose columns the expressions read.
        target: The contract whose columns the expressions produce.

    Returns:
        One step for each entry of `sql_by_path`, in order.

    Raises:
        ContractError: A path is not in `target`, or an expression does not bind to `source`.
    """
    source_paths = {path for path, _ in source.schema_tree.walk()}
    steps = []
    for path_text, sql in sql_by_path.items():
        try:
            path = target.parse_path(path_text)
            scope = get_innermost_item_path(path)
            if scope not in source_paths:
                raise ValueError(
                    f"`{target.format_path(scope)}` is not in version {source.spec.version}; "
                    "build the whole list or map with one expression"
                )
            expression = Expression.parse(
                sql,
                source.schema_tree,
                scope,
                time_zones=source.text_time_zones,
                time_formats=source.text_time_formats,
                target=target.schema_tree.get_node(path),
            )
            expression.check_types(source.schema_tree, require_boolean=False)
        except ValueError as error:
            raise ContractError(f"`{path_text}`: {error}") from None
        steps.append(MigrationStep(path, expression))
    return steps


def pair_columns(old: SchemaNode, new: SchemaNode, parent_path: FieldPath = ()) -> Iterator[ColumnPair]:
    """Yield each column of either schema tree with its counterpart. Omit the children of one whose kind changed."""
    old_children, new_children = old.get_children(), new.get_children()
    for segment in old_children | new_children:
        path, old_child, new_child = (*parent_path, segment), old_children.get(segment), new_children.get(segment)
        yield ColumnPair(path, old_child, new_child)
        if old_child and new_child and old_child.kind == new_child.kind:
            yield from pair_columns(old_child, new_child, path)


def find_migration_obstacles(old: Contract, new: Contract) -> Iterator[str]:
    """Yield each reason why records stored under `old` cannot be read under `new`, a later MAJOR version."""
    columns = list(pair_columns(old.schema_tree, new.schema_tree))
    conversions = _find_type_conversions(columns) | _find_unit_conversions(old, new)
    migration = new.spec.migration
    if migration is None:
        for path, reason in conversions.items():
            yield f"`{new.format_path(path)}` {reason}, so add `migration:` with `forward` and `rollback` SQL for it"
        yield from _find_rename_obstacles(old, new, columns)
        return
    if repeated_paths := _find_repeated_steps(old, new, conversions):
        yield (
            f"the migration of `{'`, `'.join(repeated_paths)}` is unchanged from version {old.spec.version}, and would "
            "convert its records a second time; keep only the steps from that version to this one"
        )
        return
    if migration.rollback and not migration.forward:
        yield "`migration.rollback` is never applied while `forward` is empty; copy any field to itself there"
    for direction, source, target in (("forward", old, new), ("rollback", new, old)):
        try:
            steps = parse_migration_steps(getattr(migration, direction), source, target)
        except ContractError as error:
            yield f"`migration.{direction}`: {error}"
            continue
        for step in steps:  # Refused only here, because a stored migration must still be read.
            if step.expression.mistake:
                yield f"`migration.{direction}`: `{target.format_path(step.path)}`: {step.expression.mistake}"
        for path, reason in conversions.items():
            if not any(_is_either_a_prefix(path, step.path) for step in steps):
                yield f"`{target.format_path(path)}` {reason}, and `migration.{direction}` has no SQL for it"


def _find_repeated_steps(old: Contract, new: Contract, conversions: Mapping[FieldPath, str]) -> list[str]:
    """Return the paths whose `forward` SQL is that of `old`, although no change of unit or type calls for it again."""
    if not (old.spec.version and old.spec.migration and new.spec.migration):
        return []
    return [
        path_text
        for path_text, sql in new.spec.migration.forward.items()
        if old.spec.migration.forward.get(path_text) == sql
        and not any(_is_either_a_prefix(new.parse_path(path_text), path) for path in conversions)
    ]


def _is_either_a_prefix(left: FieldPath, right: FieldPath) -> bool:
    return left[: len(right)] == right[: len(left)]


def _find_rename_obstacles(old: Contract, new: Contract, columns: list[ColumnPair]) -> Iterator[str]:
    removed_paths = [old.format_path(column.path) for column in columns if column.new_node is None]
    added_paths = [new.format_path(column.path) for column in columns if column.old_node is None]
    if removed_paths and added_paths:
        yield (
            f"removing `{'`, `'.join(removed_paths)}` and adding `{'`, `'.join(added_paths)}` looks like a rename, so "
            f"add `migration:`, such as `{{forward: {{{added_paths[0]}: ...}}, "
            f"rollback: {{{removed_paths[0]}: ...}}}}`; "
            "if the fields are unrelated, leave `forward: {}` and `rollback: {}` empty"
        )


def _find_type_conversions(columns: list[ColumnPair]) -> dict[FieldPath, str]:
    """Return a description of each type change that the old values cannot be decoded across."""
    reasons = {}
    for path, old_node, new_node in columns:
        if old_node and new_node and old_node.kind != new_node.kind and old_node.types != ANY_TYPE:
            if not old_node.types - {"null"} <= new_node.types:
                old_types, new_types = format_json_types(old_node.types), format_json_types(new_node.types)
                reasons[path] = f"changes from {old_types} to {new_types}"
            elif new_node.kind == "time":
                reasons[path] = "changes from text to a timestamp"
    return reasons


def _find_unit_conversions(old: Contract, new: Contract) -> dict[FieldPath, str]:
    """Return a description of each unit change, under `fields:` or in a time field that is an epoch number."""
    reasons = {}
    for get_units in (_get_registry_units, _get_epoch_units):
        new_units = get_units(new)
        for path, old_unit in get_units(old).items():
            if old_unit and (new_unit := new_units.get(path)) and old_unit != new_unit:
                reasons[path] = f"changes its unit from {old_unit} to {new_unit}"
    return reasons


def _get_registry_units(contract: Contract) -> dict[FieldPath, str | None]:
    return {path: field.unit for path, field in contract.registry.items()}


def _get_epoch_units(contract: Contract) -> dict[FieldPath, str | None]:
    return {contract.parse_path(field.path): field.unit for field in list_time_fields(contract)}
