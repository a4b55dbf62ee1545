"""Suggests the smallest change to a contract that would accept the records that its schema rejected.

A suggestion only relaxes the schema, so valid records remain valid, and it reports an obstacle where that cannot be
proven. It never waives the id or the event time, and never changes a rule or a limit. Unlike a report, it shows keys
and values that the contract does not list. It can also carry a proposed `duplicates` key, for conflicting ids.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched
from typing import Any

from readiness.common.documents import FrozenModel
from readiness.common.text import format_count
from readiness.contract.aggregates import compile_aggregate
from readiness.contract.contract import Contract
from readiness.contract.schemas import JsonSchema
from readiness.contract.spec import ContractSpec
from readiness.contract.suggestions.document_editor import format_yaml_value
from readiness.contract.suggestions.duplicates import DuplicatesSuggestion
from readiness.contract.suggestions.prerequisites import RecordPrerequisites
from readiness.contract.suggestions.relaxation import CompressedRecords, SchemaEdit, is_schema_valid, relax_schemas
from readiness.contract.versions import diff_contracts
from readiness.contract.versions.changes import VersionStep
from readiness.contract.versions.diff import increment_version
from readiness.contract.versions.schema_changes import IN_CONDITION_SUFFIX

_BATCH_SIZE = 1000


class Suggestion(FrozenModel):
    """A proposed schema change and its effect. The field names are JSON keys of `readiness contract suggest`."""

    edits: list[SchemaEdit]  # Sorted by record count, largest first. Empty if no schema change would accept a record.
    examined: int  # The number of input records, which is the sum of the next three counts.
    accepted: int  # Records that the changed schema accepts. Rules have not been evaluated on them.
    other_reasons: int  # Records that the schema already accepts: a rule, a limit or a conflict rejected them.
    beyond_help: int  # Records that are not objects, have no usable id or event time, or have no reasonable remedy.
    step: VersionStep  # The part of the semantic version that the change increments.
    version: str | None  # The version that the changed contract requires.
    schemas: list[JsonSchema]  # The changed schemas: those of base contracts first, and the contract's own last.
    registers: list[str]  # New field paths to add under `fields:`, if the contract has that key.
    obstacles: list[str]  # Problems that require a manual edit as well.
    based_on: str  # The SHA-256 of the unchanged contract.
    duplicates: DuplicatesSuggestion | None = None

    @property
    def has_changes(self) -> bool:
        return bool(self.edits or self.duplicates)

    def format_lines(self) -> list[str]:
        """Return the suggestion as lines of text."""
        schema_lines = self._format_schema_lines() if self.examined or not self.duplicates else []
        return [*self._format_duplicates_lines(), *schema_lines, *self.obstacles]

    def _format_step(self) -> str:
        return f"It is {self.step.upper()}" + (f" and needs version {self.version}" if self.version else "")

    def _format_duplicates_lines(self) -> Iterator[str]:
        if not (duplicates := self.duplicates):
            return
        yield duplicates.format_note()
        share = f"{duplicates.resolved_ids:,} of {format_count(duplicates.examined_ids, 'id')}"
        yield f"This change would resolve {share} examined. {self._format_step()}:"
        yield from (f"  {key}: {format_yaml_value(value)}" for key, value in duplicates.get_contract_keys().items())

    def _format_schema_lines(self) -> list[str]:
        lines = [f"{format_count(self.examined, 'rejected record')} read again."]
        if self.edits:
            lines.append(f"This change would accept {self.accepted:,}. {self._format_step()}:")
            lines += [f"  {edit}" for edit in self.edits]
        else:
            lines.append("No change to the schema would accept any.")
        if self.registers:
            lines.append(f"The registry (`fields:`) also needs {', '.join(f'`{path}`' for path in self.registers)}.")
        if self.other_reasons:
            lines.append(f"The schema already accepts {self.other_reasons:,}: a rule, limit or conflict rejected them.")
        if self.beyond_help:
            lines.append(
                f"The producer has to fix {self.beyond_help:,}: not an object, no usable id or time, NaN, "
                "or a value that no reasonable change would allow."
            )
        return lines


def suggest_contract_change(
    contract: Contract, rejected_records: Iterable[Any], duplicates: DuplicatesSuggestion | None = None
) -> Suggestion:
    """Find the smallest schema change that accepts `rejected_records`.

    Args:
        contract: The contract that rejected the records.
        rejected_records: Parsed JSON values. They are iterated once and stored compressed in memory, so that the
            change can be verified against every record.
        duplicates: A change of `duplicates` to include, which makes the suggestion MAJOR.

    Returns:
        The suggestion. No file is modified.
    """
    prerequisites, invalid_records = RecordPrerequisites(contract), CompressedRecords()
    examined_count = already_valid_count = 0
    for batch in batched(rejected_records, _BATCH_SIZE, strict=False):
        usable_records = [record for record in batch if prerequisites.are_met_by(record)]
        invalid_batch = [record for record in usable_records if not is_schema_valid(contract, record)]
        invalid_records.add_batch(invalid_batch)
        examined_count += len(batch)
        already_valid_count += len(usable_records) - len(invalid_batch)

    relaxed_contract, edits, accepted_records = relax_schemas(contract, invalid_records)
    if 0 < len(accepted_records) < len(invalid_records):  # Omit the edits for records that remain rejected anyway.
        relaxed_contract, edits, accepted_records = relax_schemas(contract, accepted_records)
    if not accepted_records:
        relaxed_contract, edits = contract, []

    diff = diff_contracts(_strip_spec(contract), _strip_spec(relaxed_contract))
    obstacles = list(_find_spec_obstacles(relaxed_contract))
    if any(change.sentence.endswith(IN_CONDITION_SUFFIX) for change in diff.changes):
        obstacles.append(
            "Under `oneOf`, `not` or `if`, this change could reject records that are valid now; "
            "try it first with `readiness contract preview`."
        )
    step: VersionStep = "major" if duplicates else diff.step
    return Suggestion(
        edits=sorted(_mention_json_columns(edits, contract, relaxed_contract), key=lambda edit: -edit.records),
        examined=examined_count,
        accepted=len(accepted_records),
        other_reasons=already_valid_count,
        beyond_help=examined_count - already_valid_count - len(accepted_records),
        step=step,
        version=increment_version(contract.spec.version, step) if contract.spec.version else None,
        schemas=[schema.content for schema in relaxed_contract.schemas],
        registers=_list_unregistered_paths(contract, relaxed_contract) if contract.has_registry else [],
        obstacles=obstacles,
        based_on=contract.sha256,
        duplicates=duplicates,
    )


def _mention_json_columns(edits: Iterable[SchemaEdit], old: Contract, new: Contract) -> Iterator[SchemaEdit]:
    """Yield `edits`, each with a warning if its field's typed column becomes JSON text."""
    typed_paths = {path for path, node in old.schema_tree.get_leaves().items() if node.kind != "json"}
    new_leaves = new.schema_tree.get_leaves()
    names = {new.format_path(path) for path in typed_paths & new_leaves.keys() if new_leaves[path].kind == "json"}
    for edit in edits:
        warning = "; its column becomes JSON text, for every record" if edit.path in names else ""
        yield edit.model_copy(update={"sentence": edit.sentence + warning})


def _list_unregistered_paths(old: Contract, new: Contract) -> list[str]:
    added_paths = new.schema_tree.get_leaves().keys() - old.schema_tree.get_leaves().keys()
    return sorted(map(new.format_path, added_paths - old.registry.keys()))


def _strip_spec(contract: Contract) -> Contract:
    """Keep only the spec keys that a schema diff needs. The others are unchanged, and may no longer resolve."""
    return replace(contract, spec=ContractSpec(version=contract.spec.version, closed=contract.spec.closed))


def _find_spec_obstacles(contract: Contract) -> Iterator[str]:
    """Yield the rules and `fields:` entries that no longer resolve, because a wider type changed a column's type."""
    for rule in contract.spec.rules:
        try:
            contract.parse_rule(rule).check_types(contract.schema_tree)
        except ValueError as error:
            yield f"The rule `{rule.name}` would have to be rewritten for the new types: {error}."
    for aggregate in contract.spec.aggregates:
        try:
            compile_aggregate(contract, aggregate)
        except ValueError as error:
            yield f"The aggregate `{aggregate.name}` would have to be rewritten for the new types: {error}."
    for path_text in contract.spec.fields:
        try:
            contract.parse_path(path_text)
        except ValueError:
            yield f"`{path_text}` would no longer be a separate column, and would have to be removed from `fields:`."
