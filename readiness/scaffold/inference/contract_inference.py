"""Infer a contract (a JSON Schema, an id, an event time and limits) from sample records, and explain each choice.

One pass feeds four collectors. `RecordFilter` drops the records that no contract can accept, and measures the sizes of
the others. `FieldProfile` collects the types and formats of each field, and builds the schema. `CandidateTracker`
eliminates the fields that cannot be the id or the event time. `EventTypeProfiler` profiles each event type. A *leaf*
is a field that becomes a column, and a *map* is an object whose keys are data, such as user ids, and not field names.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from readiness.common.errors import UsageError
from readiness.common.text import format_count
from readiness.contract.field_profile import FieldProfile
from readiness.contract.paths import format_path, parse_path
from readiness.contract.schema_tree import SchemaNode
from readiness.contract.spec import MAX_DEPTH, ContractSpec, RecordLimits, TimeField
from readiness.scaffold.inference.candidates import CandidateTracker
from readiness.scaffold.inference.event_types import EventTypeProfiler
from readiness.scaffold.inference.field_names import KeyPath
from readiness.scaffold.inference.identity import DuplicatesChoice, SampleSources, choose_duplicates
from readiness.scaffold.inference.notes import describe_event_time, describe_event_types, describe_id, describe_schema
from readiness.scaffold.inference.record_filter import RecordFilter
from readiness.scaffold.inference.time_candidates import TimeCandidate


@dataclass(frozen=True)
class InferredContract:
    """The content of a new contract's `schema.json` and `contract.yaml`."""

    schema: dict[str, Any]
    spec: ContractSpec
    notes: list[str]  # Sentences for the user that state what was chosen and why.
    record_count: int
    # The keys of `contract.yaml` that the samples suggest and do not prove. They are written as comments.
    proposed_spec: ContractSpec


def infer_contract(
    records: Iterable[Any], *, closed: bool = False, sources: SampleSources = (), is_tabular: bool = False
) -> InferredContract:
    """Infer a contract that accepts all of `records`, except those that no contract can accept.

    A few records without a usable id or event time are left out too.
    `limits.line_bytes` is not inferred, because only the caller has the raw lines.

    Args:
        records: Parsed JSON values. They are iterated once; memory holds one batch and about 100 bytes per record.
        closed: Whether the contract rejects keys that the records do not have.
        sources: The same records by file, which are read again if no id is unique, to infer `duplicates`.
        is_tabular: Whether the records are the rows of a table, in which every event type has every column.

    Returns:
        The contract, with notes that explain it.

    Raises:
        UsageError: If there is no acceptable record.
    """
    profile, record_filter, candidates = FieldProfile(), RecordFilter(), None
    record_count, event_type_profiler = 0, None
    deferred_records: dict[int, Any] = {}  # By index. They are profiled once it is known that they are no outliers.
    for batch, encoded_records in record_filter.iterate_batches(records):
        candidates = candidates or CandidateTracker(batch)
        event_type_profiler = event_type_profiler or EventTypeProfiler(set() if is_tabular else candidates.paths)
        candidates.add_records(batch, encoded_records)
        possible_outliers = candidates.get_possible_outliers()
        indexed_records = dict(enumerate(batch, record_count))
        deferred_records |= {
            index: indexed_records.pop(index) for index in sorted(possible_outliers & {*indexed_records})
        }
        profile.add_values(list(indexed_records.values()))
        event_type_profiler.add_records(list(indexed_records.values()))
        record_count += len(batch)
    dropped_record_notes = record_filter.describe_dropped_records()
    if candidates is None or event_type_profiler is None:
        raise UsageError(" ".join(["The samples have no record to infer a contract from.", *dropped_record_notes]))

    outliers, outlier_notes = _find_outliers(candidates)
    remaining_records = [record for index, record in deferred_records.items() if index not in outliers]
    profile.add_values(remaining_records)
    event_type_profiler.add_records(remaining_records)
    profile.detect_maps()
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | profile.build_schema()
    schema_tree = SchemaNode(schema)
    leaves = schema_tree.get_leaves()
    # A field inside an array or a map cannot be the id or the event time.
    key_paths = {tuple(map(str, path)) for path in leaves if all(isinstance(segment, str) for segment in path)}
    time_candidate = candidates.choose_time(key_paths)
    id_choice = candidates.choose_id(key_paths, time_candidate)

    scalar_paths = [path for path in leaves if path in candidates.paths and path in key_paths]
    duplicates = choose_duplicates(
        sources,
        schema_tree,
        id_choice,
        candidates.list_date_paths(key_paths),
        [tuple(map(str, path)) for path in scalar_paths],
    )
    event_types = event_type_profiler.choose_event_types(profile, key_paths, closed=closed)

    required_paths = list(id_choice.paths)
    spec_keys: dict[str, Any] = {"id": [format_path(schema_tree, path) for path in id_choice.paths]}
    proposed_keys: dict[str, Any] = {}
    if duplicates:
        (spec_keys if duplicates.is_applied else proposed_keys).update(_make_identity_keys(schema_tree, duplicates))
        required_paths = list(duplicates.id_paths) if duplicates.is_applied else required_paths
    if time_candidate:
        event_time = _make_time_field(schema_tree, time_candidate)
        (spec_keys if time_candidate.is_usable else proposed_keys)["event_time"] = event_time
        required_paths += [time_candidate.path] if time_candidate.is_usable else []

    # The default record limits (`depth`, `nodes`, `text`) that a sample exceeds, with their new values.
    raised_limits = {name: add_headroom(size) for name, size in record_filter.get_sizes_over_limits().items()}
    if "depth" in raised_limits:
        raised_limits["depth"] = min(raised_limits["depth"], MAX_DEPTH)
    spec = ContractSpec(
        version="1.0.0",
        closed=closed and profile.map_values is None,  # A record that is itself a map has no fixed set of keys.
        limits=RecordLimits(**raised_limits),
        **spec_keys,
    )
    notes = [
        f"Inferred {format_count(len(leaves), 'column')} from {format_count(profile.value_count, 'record')}.",
        *describe_id(schema_tree, id_choice, duplicates),
        describe_event_time(schema_tree, time_candidate),
        *([describe_event_types(schema_tree, event_types, closed)] if event_types else []),
        *describe_schema(schema_tree, profile, closed),
        *(f"Raised `limits.{name}` to {value:,} to fit the samples." for name, value in raised_limits.items()),
        *outlier_notes,
        *dropped_record_notes,
    ]
    for path in required_paths:
        _mark_required(schema, path)
    if event_types:
        schema["anyOf"] = event_types.branches
    return InferredContract(schema, spec, notes, profile.value_count, ContractSpec(**proposed_keys))


def add_headroom(max_size: int) -> int:
    """Return a limit that later records are unlikely to exceed: the least power of two that is >= 2 * `max_size`."""
    return 1 << (2 * max_size - 1).bit_length()


def _find_outliers(candidates: CandidateTracker) -> tuple[set[int], list[str]]:
    """Return the indexes of the few records without a usable id or event time, and notes on them."""
    time_candidate = candidates.choose_time(candidates.paths)
    outliers_by_role = {"id": set(candidates.choose_id(candidates.paths, time_candidate).outliers)}
    if time_candidate and time_candidate.is_usable:
        outliers_by_role["event time"] = time_candidate.outliers
    notes = [
        f"Left out {format_count(len(outliers), 'sample')} whose {role} is missing or unlike the others. "
        "The first ingest shows what the contract rejects."
        for role, outliers in outliers_by_role.items()
        if outliers
    ]
    return set[int]().union(*outliers_by_role.values()), notes


def _make_identity_keys(schema_tree: SchemaNode, choice: DuplicatesChoice) -> dict[str, Any]:
    duplicates = choice.suggestion.duplicates
    keys = {"id": [format_path(schema_tree, path) for path in choice.id_paths], "duplicates": duplicates}
    latest_by = duplicates.get("latest_by")
    is_text = isinstance(latest_by, str) and schema_tree.get_node(parse_path(schema_tree, latest_by)).kind == "text"
    return keys | {"zone": "UTC"} if is_text else keys  # A time without an offset needs a zone to be ordered.


def _make_time_field(schema_tree: SchemaNode, candidate: TimeCandidate) -> TimeField:
    return TimeField(
        path=format_path(schema_tree, candidate.path),
        unit=candidate.epoch_unit,
        zone="UTC" if candidate.needs_zone else None,
        format=candidate.time_format,
    )


def _mark_required(schema: dict[str, Any], path: KeyPath) -> None:
    """Add each key of `path` to the `required` list of the object that contains it, in place."""
    for key in path:
        if key not in schema.setdefault("required", []):
            schema["required"].append(key)
        schema["properties"] = schema.pop("properties")  # Move the longest keyword to the end, for readability.
        schema = schema["properties"][key]
