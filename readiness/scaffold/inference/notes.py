"""The sentences with which `readiness init` states what it chose for a contract, and why."""

from collections.abc import Iterable, Iterator

from readiness.common.text import format_count, join_truncated
from readiness.contract.column_names import list_renamed_fields
from readiness.contract.field_profile import INFERRED_FORMATS, FieldProfile
from readiness.contract.paths import format_path
from readiness.contract.schema_tree import JSON_TEXT_FORMAT, WIDE_INTEGER_FORMAT, FieldPath, SchemaNode
from readiness.scaffold.inference.candidates import IdChoice
from readiness.scaffold.inference.event_types import EventTypes
from readiness.scaffold.inference.identity import DuplicatesChoice
from readiness.scaffold.inference.time_candidates import TimeCandidate

_MAX_LISTED_PATHS = 5


def describe_id(schema_tree: SchemaNode, id_choice: IdChoice, duplicates: DuplicatesChoice | None) -> Iterator[str]:
    repeated_id = _format_paths(schema_tree, duplicates.id_paths, " with ") if duplicates else ""
    if duplicates and duplicates.is_applied:
        yield f"The id is {repeated_id}. {duplicates.suggestion.format_note()}"
        if "latest_by" in duplicates.suggestion.duplicates:
            id_count = format_count(duplicates.suggestion.resolved_ids, "id")
            yield f"That supersedes sample records of at least {id_count}."
        return
    non_unique_note = ""
    if id_choice.non_unique_paths:
        non_unique_note = f" Not unique alone: {_format_paths(schema_tree, id_choice.non_unique_paths)}."
    if id_choice.paths:
        id_text = _format_paths(schema_tree, id_choice.paths, " with ")
        yield (
            f"The id is {id_text}: unique in the samples.{non_unique_note} Different records that share an id are all "
            "excluded; for retries or updates, `readiness contract suggest` then proposes `duplicates`."
        )
    else:
        yield (
            f"No id: no id-like field is unique in the samples, so repeats will not be detected.{non_unique_note} "
            "If a field should be unique, set `id` in contract.yaml."
        )
    if duplicates:
        yield (
            f"If {repeated_id} identifies a record, use the commented `id` and `duplicates` in contract.yaml. "
            f"{duplicates.suggestion.format_note()}"
        )


def describe_event_time(schema_tree: SchemaNode, candidate: TimeCandidate | None) -> str:
    if not candidate:
        return (
            "No event time: no field has a timestamp in nearly every record. For a time in another form, set "
            "`event_time` with its `format`, such as `%d.%m.%Y`."
        )
    name = _format_paths(schema_tree, [candidate.path])
    if candidate.other_format:
        return (
            f"No event time yet: {name} fits both `{candidate.time_format}` and `{candidate.other_format}`. "
            "Uncomment `event_time` in contract.yaml, with the right `format:`."
        )
    if not candidate.is_usable:
        return (
            f"No event time yet: the timestamps in {name} have no UTC offset. "
            "Uncomment `event_time` in contract.yaml, with the right `zone:`."
        )
    details = [
        candidate.epoch_unit and f"in epoch {candidate.epoch_unit}",
        candidate.time_format and f"in the format `{candidate.time_format}`",
        candidate.is_date and "at midnight in UTC",
    ]
    return f"The event time is {', '.join(detail for detail in (name, *details) if detail)}."


def describe_event_types(schema_tree: SchemaNode, event_types: EventTypes, closed: bool) -> str:
    return (
        f"{_format_paths(schema_tree, [event_types.path])} tells {len(event_types.names)} event types apart, so "
        f"`anyOf` lists the fields that each requires. Another type is {'rejected' if closed else 'accepted'}."
    )


def describe_schema(schema_tree: SchemaNode, root_profile: FieldProfile, closed: bool) -> Iterator[str]:
    """Yield a note for each kind of field that needs explaining, and one on how unlisted keys are treated."""
    profiles = [(path, profile) for path, profile in root_profile.iterate_profiles() if path]
    leaves = schema_tree.get_leaves()
    paths_by_heading = {
        "Maps, because their keys are data": [path for path, profile in profiles if profile.map_values],
        "Stored as JSON text, because they hold several types": [
            path
            for path, profile in profiles
            if path in leaves and leaves[path].kind == "json" and len(set(profile.get_type_names()) - {"null"}) > 1
        ],
        f"Given the format {WIDE_INTEGER_FORMAT}, because they hold integers past 64 bits": [
            path for path, profile in profiles if profile.column_format == WIDE_INTEGER_FORMAT
        ],
        f"Given the format {JSON_TEXT_FORMAT}, because no numeric column holds their integers": [
            path for path, profile in profiles if profile.column_format == JSON_TEXT_FORMAT
        ],
        "Left untyped, because they are always null": [
            path for path, profile in profiles if profile.get_type_names() == ["null"]
        ],
        "No contract can keep the records with NaN or Infinity in": [
            path for path, profile in profiles if profile.has_non_finite_number
        ],
    }
    for format_name in INFERRED_FORMATS:
        paths_by_heading[f"Given the format {format_name}, which every value has"] = [
            path for path, profile in profiles if profile.string_format == format_name
        ]
    for heading, paths in paths_by_heading.items():
        if paths:
            yield f"{heading}: {_format_paths(schema_tree, paths)}."
    if renamed_fields := list_renamed_fields(schema_tree):
        renamings = [f"`{format_path(schema_tree, path)}` is `{name}`" for path, name in renamed_fields.items()]
        yield f"In outputs, so that column names are distinct: {join_truncated(renamings, _MAX_LISTED_PATHS)}."
    if root_profile.map_values:
        yield "There are too many top-level keys to list, so only the common ones are columns and none is rejected."
    elif closed:
        yield "Objects are closed: a key that the samples do not have is rejected."
    else:
        yield "Objects are open: a new key is kept, in `_rd_json`, until the schema lists it."


def _format_paths(schema_tree: SchemaNode, paths: Iterable[FieldPath], separator: str = ", ") -> str:
    return join_truncated([f"`{format_path(schema_tree, path)}`" for path in paths], _MAX_LISTED_PATHS, separator)
