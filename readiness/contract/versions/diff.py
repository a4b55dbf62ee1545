"""Compares two contracts, and decides whether one may succeed the other in a dataset.

Only the three numbers of a version are compared. Versions below 1.0.0 are no exception: stored data depends on a
contract from its first ingest, so a breaking change to 0.3.0 requires 1.0.0.

A *step* is the part of the semantic version that a change increments: `none`, `patch`, `minor` or `major`. An
*obstacle* is a reason to refuse the new contract that no version increment resolves.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from readiness.common.documents import FrozenModel
from readiness.common.errors import ContractError
from readiness.contract.bundled_base import update_bundled_base
from readiness.contract.column_names import list_renamed_fields
from readiness.contract.contract import Contract
from readiness.contract.versions.affected_paths import add_consumers
from readiness.contract.versions.changes import ContractChange, VersionStep, get_largest_step, get_step_rank
from readiness.contract.versions.migration import find_migration_obstacles, pair_columns
from readiness.contract.versions.schema_changes import compare_schemas, format_type_change
from readiness.contract.versions.spec_changes import compare_specs, differs_beyond_whitespace
from readiness.contract.versions.time_fields import find_temporal_paths

_MAX_LISTED_CHANGES = 20
_COLUMN_KIND_LABELS = {"json": "JSON text", "time": "timestamp"}


class SemanticVersion(NamedTuple):
    major: int
    minor: int
    patch: int


class ContractDiff(FrozenModel):
    """The differences between two contracts. The field names are JSON keys of `readiness contract diff`."""

    step: VersionStep  # The largest step of `changes`.
    changes: list[ContractChange]  # Sorted by step, largest first.
    old_version: str | None
    new_version: str | None
    needs: str | None  # The lowest acceptable `new_version`.
    sufficient: bool  # True if `new_version` is at least `needs`, or if either contract has no version.
    obstacles: list[str]  # Reasons, other than the version, why the new contract cannot succeed the old one.
    consumers: list[str]  # Those that any of `changes` affects.


def diff_contracts(old: Contract, new: Contract) -> ContractDiff:
    """Compare two contracts.

    Args:
        old: The contract before the change.
        new: The contract after the change.

    Returns:
        The changes, the version that they require, and any other reason why `new` cannot succeed `old`.
    """
    old = update_bundled_base(old, new)  # A new release of a bundled base requires no increment.
    changes = _list_changes(old, new)
    step = get_largest_step(changes)
    old_version, new_version = old.spec.version, new.spec.version
    required_version = increment_version(old_version, step) if old_version else None
    obstacles = [*_find_time_meaning_obstacles(old, new), *_find_version_obstacles(old, new)]
    is_sufficient = True
    if old_version and new_version and required_version:
        is_sufficient = parse_version(new_version) >= parse_version(required_version)
        if step == "major" or parse_version(new_version).major > parse_version(old_version).major:
            obstacles += find_migration_obstacles(old, new)
    elif new_version and new.spec.migration:  # It is applied to the records of a contract without a version too.
        obstacles += find_migration_obstacles(old, new)
    return ContractDiff(
        step=step,
        changes=changes,
        old_version=old_version,
        new_version=new_version,
        needs=required_version,
        sufficient=is_sufficient,
        obstacles=obstacles,
        consumers=sorted({consumer for change in changes for consumer in change.consumers}),
    )


def require_valid_successor(old: Contract, new: Contract, ledger_obstacles: Iterable[str] = ()) -> None:
    """Check that `new` may validate a dataset that `old` has validated so far.

    Raises:
        ContractError: The version of `new` is too low, or there are obstacles, in the diff or in `ledger_obstacles`.
            The message lists the changes.
    """
    diff = diff_contracts(old, new)
    reasons = [*diff.obstacles, *ledger_obstacles]
    if not diff.sufficient:
        cause = f"these changes are {diff.step.upper()}" if diff.changes else "a version cannot decrease"
        reasons.insert(0, f"{cause}, so it needs version {diff.needs} or later, and has {diff.new_version}")
    if not reasons:
        return
    old_label = f"version {diff.old_version}" if diff.old_version else "the contract"
    lines = [f"The contract `{new.name}` cannot replace {old_label} in the ledger:"]
    lines += [f"- {reason}" for reason in reasons]
    if diff.changes:
        lines += ["What changed:", *(f"  {change}" for change in diff.changes[:_MAX_LISTED_CHANGES])]
    if len(diff.changes) > _MAX_LISTED_CHANGES:
        lines.append(f"  and {len(diff.changes) - _MAX_LISTED_CHANGES} more")
    raise ContractError("\n".join(lines))


def require_valid_correction(previous_major: Contract, new: Contract) -> None:
    """Check that the corrected migration of `new` still converts the records that `previous_major` validated.

    Raises:
        ContractError: The migration does not bind to `previous_major`, or omits a conversion.
    """
    if obstacles := list(find_migration_obstacles(previous_major, new)):
        heading = f"The migration of `{new.name}` cannot convert version {previous_major.spec.version} in the ledger:"
        raise ContractError("\n- ".join([heading, *obstacles]))


def parse_version(version: str) -> SemanticVersion:
    """Return the three numbers of `version`, ignoring any pre-release or build suffix."""
    return SemanticVersion(*map(int, re.split(r"[-+]", version)[0].split(".")))


def increment_version(version: str, step: VersionStep) -> str:
    """Return the lowest version that is `step` above `version`."""
    major, minor, patch = parse_version(version)
    return {
        "none": version,
        "patch": f"{major}.{minor}.{patch + 1}",
        "minor": f"{major}.{minor + 1}.0",
        "major": f"{major + 1}.0.0",
    }[step]


def _list_changes(old: Contract, new: Contract) -> list[ContractChange]:
    new_with_old_version = replace(new, spec=new.spec.model_copy(update={"version": old.spec.version}))
    if new_with_old_version.sha256 == old.sha256:
        return []
    changes = [*(add_consumers(change, old, new) for change in compare_schemas(old, new)), *compare_specs(old, new)]
    breaking_paths = {change.path for change in changes if change.step == "major"}
    column_changes = (change for change in _compare_columns(old, new) if change.path not in breaking_paths)
    changes += [add_consumers(change, old, new) for change in column_changes]
    old_drafts, new_drafts = _format_drafts(old), _format_drafts(new)
    if old_drafts != new_drafts:
        changes.append(ContractChange(path="draft", step="patch", sentence=f"was {old_drafts}, is now {new_drafts}"))
    if not changes:
        return [ContractChange(path="contract", step="patch", sentence="is written differently, and means the same")]
    return sorted(changes, key=lambda change: get_step_rank(change.step), reverse=True)


def _format_drafts(contract: Contract) -> str:
    return " and ".join(sorted({schema.draft for schema in contract.schemas}))


def _compare_columns(old: Contract, new: Contract) -> Iterator[ContractChange]:
    """Yield the changes to output columns, which break consumers even if every record remains valid."""
    old_names, new_names = list_renamed_fields(old.schema_tree), list_renamed_fields(new.schema_tree)
    for path, old_node, new_node in pair_columns(old.schema_tree, new.schema_tree):
        if old_node is None:
            continue
        if new_node is None:
            yield ContractChange(path=old.format_path(path), step="major", sentence="removed")
        elif old_node.kind != new_node.kind:
            old_kind, new_kind = (_COLUMN_KIND_LABELS.get(node.kind, node.kind) for node in (old_node, new_node))
            sentence = f"its column was {old_kind}, is now {new_kind}"
            yield ContractChange(path=new.format_path(path), step="major", sentence=sentence)
        elif old_node.kind == "integer" and old_node.arrow_type != new_node.arrow_type:
            sentence = f"its column was {old_node.arrow_type}, is now {new_node.arrow_type}"
            yield ContractChange(path=new.format_path(path), step="major", sentence=sentence)
        elif old_names.get(path) != new_names.get(path):
            old_name, new_name = (names.get(path, path[-1]) for names in (old_names, new_names))
            sentence = f"its column was named `{old_name}`, is now `{new_name}`"
            yield ContractChange(path=new.format_path(path), step="major", sentence=sentence)
        elif old_node.types and old_node.types != new_node.types:
            sentence = format_type_change(old_node.types, new_node.types)
            yield ContractChange(path=new.format_path(path), step="major", sentence=sentence)


def _find_version_obstacles(old: Contract, new: Contract) -> Iterator[str]:
    """Versions are compared as they were written, so those on both sides of a migration must be comparable."""
    if not (new.version_field and new.spec.migration) or new.spec.migration == old.spec.migration:
        return
    version_path = new.parse_path(new.version_field.path)
    for path_text, sql in new.spec.migration.forward.items():
        path = new.parse_path(path_text)
        if version_path[: len(path)] == path and sql.strip() != path_text:
            yield (
                f"the migration cannot convert `{path_text}`, because `duplicates.latest_by` compares its values as "
                "they were written; order the versions by another field, or by `{arrival: true}`"
            )


def _find_time_meaning_obstacles(old: Contract, new: Contract) -> Iterator[str]:
    new_meanings = {path: field.meaning for path, field in new.registry.items()}
    temporal_paths = find_temporal_paths(old) | find_temporal_paths(new)
    new_paths = {path for path, _ in new.schema_tree.walk()}
    for path, old_field in old.registry.items():
        new_meaning = new_meanings.get(path)
        is_changed = old_field.meaning and differs_beyond_whitespace(old_field.meaning, new_meaning)
        # Removing `meaning` counts as a change, or the next version could declare a different one. A bare schema,
        # which has no version, is exempt because it cannot declare a meaning.
        can_declare_meaning = new_meaning or new.spec.version
        if is_changed and can_declare_meaning and path in temporal_paths and path in new_paths:
            yield (
                f"the `meaning` of the time field `{old.format_path(path)}` cannot change in any version: "
                "add a field with a new name for the new meaning"
            )
