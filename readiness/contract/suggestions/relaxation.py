"""Relaxes a contract's schemas until they accept a set of rejected records: validate, edit, and repeat.

A *violation* is one value that fails one JSON Schema keyword. A *remedy* is the smallest edit of that keyword that
accepts the value.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from readiness.common.documents import FrozenModel
from readiness.common.text import format_count
from readiness.contract.contract import Contract
from readiness.contract.schema_tree import FieldPath, PathSegment, SchemaNode, Wildcard
from readiness.contract.suggestions.remedies import ViolationSummary, apply_remedies
from readiness.contract.suggestions.schema_editor import EditableSchema, Subschema
from readiness.contract.suggestions.violations import (
    ADDITIONAL_PROPERTIES,
    JsonPath,
    SchemaViolation,
    extract_violations,
)

_MAX_ROUNDS = 3  # Under a condition or an alternative, one edit can expose another violation.


class SchemaEdit(FrozenModel):
    """One suggested edit. The field names are JSON keys of `readiness contract suggest`."""

    path: str  # Empty for the record as a whole.
    sentence: str
    records: int  # The number of records that need the edit.

    def __str__(self) -> str:
        return f"{self.path or 'the record'}: {self.sentence} ({format_count(self.records, 'record')})"


class CompressedRecords:
    """Batches of records, stored in memory as compressed JSON so that they can be validated repeatedly."""

    def __init__(self) -> None:
        self._batches: list[bytes] = []
        self._record_count = 0

    def __len__(self) -> int:
        return self._record_count

    def add_batch(self, records: list[Any]) -> None:
        self._record_count += len(records)
        self._batches.append(zlib.compress(json.dumps(records).encode(), level=1))

    def iterate_batches(self) -> Iterator[list[Any]]:
        return (json.loads(zlib.decompress(batch)) for batch in self._batches)


class RelaxationResult(NamedTuple):
    contract: Contract
    edits: list[SchemaEdit]
    accepted_records: CompressedRecords


class _ViolationSite(NamedTuple):
    """The key by which violations are grouped: a keyword in a schema, and a field in the records."""

    schema_index: int  # In `Contract.enforced_schemas`.
    evaluation_path: JsonPath
    keyword: str
    field_path: FieldPath
    key: str | None


def is_schema_valid(contract: Contract, record: Any) -> bool:
    """Return True if all schemas of `contract` accept `record`. Rules and limits are not checked."""
    return all(schema.validator.is_valid(record) for schema in contract.enforced_schemas)


def relax_schemas(contract: Contract, records: CompressedRecords) -> RelaxationResult:
    """Return a copy of `contract` that accepts as many of `records` as reasonable edits allow."""
    edits: dict[tuple[str, str], SchemaEdit] = {}
    summaries, accepted_records = _validate_records(contract, records)
    for _ in range(_MAX_ROUNDS):
        schemas = [EditableSchema(document) for document in contract.schemas]
        applied_remedies = [
            (site, remedy)
            for site, summary in summaries.items()
            for subschema in _find_subschemas(site, schemas)
            for remedy in apply_remedies(subschema, summary, site.key, is_closed=contract.spec.closed)
        ]
        if not applied_remedies:
            break
        previous_contract = contract
        contract = replace(contract, schemas=tuple(schema.to_document() for schema in schemas))
        for site, remedy in applied_remedies:
            if remedy.key is None:
                path = previous_contract.format_path(site.field_path)
            else:  # Only the edited contract may list the key.
                path = contract.format_path((*site.field_path, remedy.key))
            edit = SchemaEdit(path=path, sentence=remedy.description, records=remedy.record_count)
            edits.setdefault((edit.path, edit.sentence), edit)
        summaries, accepted_records = _validate_records(contract, records)
    return RelaxationResult(contract, list(edits.values()), accepted_records)


def _validate_records(
    contract: Contract, records: CompressedRecords
) -> tuple[dict[_ViolationSite, ViolationSummary], CompressedRecords]:
    """Return a summary of the violations at each site, and the valid records."""
    summaries: dict[_ViolationSite, ViolationSummary] = {}
    accepted_records = CompressedRecords()
    for batch in records.iterate_batches():
        valid_records = []
        for record in batch:
            if is_schema_valid(contract, record):
                valid_records.append(record)
                continue
            for site, violations in _group_violations(contract, record).items():
                if site not in summaries:
                    summaries[site] = ViolationSummary(site.keyword)
                summaries[site].add_record(violations)
        accepted_records.add_batch(valid_records)
    return summaries, accepted_records


def _group_violations(contract: Contract, record: Any) -> dict[_ViolationSite, list[SchemaViolation]]:
    groups: dict[_ViolationSite, list[SchemaViolation]] = defaultdict(list)
    for schema_index, schema in enumerate(contract.enforced_schemas):
        for violation in extract_violations(schema.validator.iter_errors(record), record):
            field_path = _to_field_path(contract.schema_tree, violation.instance_path)
            # The unlisted keys of an object form one group, because together they show whether it is a map.
            key = None if violation.keyword == ADDITIONAL_PROPERTIES else violation.key
            site = _ViolationSite(schema_index, violation.evaluation_path, violation.keyword, field_path, key)
            groups[site].append(violation)
    return groups


def _to_field_path(node: SchemaNode, instance_path: JsonPath) -> FieldPath:
    """Replace the list indexes and unlisted keys in `instance_path` with wildcards."""
    segments: list[PathSegment] = []
    for segment in instance_path:
        if isinstance(segment, int):
            segments.append(Wildcard.ITEM)
            node = node.items
        else:
            segments.append(segment if segment in node.fields else Wildcard.VALUE)
            node = node.fields.get(segment, node.values)
    return tuple(segments)


def _find_subschemas(site: _ViolationSite, schemas: list[EditableSchema]) -> list[Subschema]:
    """Return the subschemas to edit for the violations at `site`."""
    if site.schema_index < len(schemas):
        subschema = schemas[site.schema_index].find_by_evaluation_path(site.evaluation_path)
        return [] if subschema is None else [subschema]
    # The violated schema was generated from `closed` or `whole_numbers`, so edit the schemas that it derives from.
    # The last one is preferred: it belongs to the contract itself, not to a base contract.
    subschemas = [subschema for schema in reversed(schemas) for subschema in schema.find_by_field_path(site.field_path)]
    if site.keyword == "type":
        return subschemas
    return [subschema for subschema in subschemas if "properties" in subschema][:1]
