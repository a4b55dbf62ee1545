"""Diagnoses ids whose copies have different contents, and proposes the `duplicates` key that resolves them.

A *copy* is one occurrence of a record, and a *group* is the copies of one id in order of arrival. *Retries* differ only
in fields of the transport, such as `receivedAt`. *Updates* are successive versions. A *correction* is a valid copy that
follows a rejected one.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from readiness.common.documents import FrozenModel
from readiness.common.record_times import parse_record_time
from readiness.common.text import join_truncated
from readiness.common.timestamps import TimestampError
from readiness.contract.paths import format_path, get_path_value
from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.contract.suggestions.record_differences import (
    FieldRole,
    FieldValues,
    classify_field,
    find_differing_paths,
    flatten_record,
    group_equal_records,
    is_below,
    is_listed,
)
from readiness.model.exact_numbers import decode_exact_json
from readiness.model.index import encode_canonical
from readiness.model.report import ConflictCause

MAX_SAMPLED_IDS, MAX_SAMPLED_COPIES = 1000, 20
_MIN_EXPLAINED_SHARE = 0.8  # Of the groups, for a pattern to count.
MAX_SAMPLE_BYTES = 32_000_000
_COPY_OVERHEAD_BYTES = 300
_MAX_LISTED_PATHS = 5


class RecordCopy(NamedTuple):
    source: int  # Equal for the copies that arrived together, in one file or one batch.
    record: Any  # None if the copy was rejected.


class DuplicatesSuggestion(FrozenModel):
    """A proposed `duplicates` key. The field names are JSON keys of `readiness contract suggest`."""

    duplicates: dict[str, Any]  # As in `contract.yaml`.
    id: list[str] | None = None  # The paths of a new `id`, if that must change too.
    causes: list[ConflictCause]
    is_conclusive: bool  # False if different records that share an id would look the same.
    examined_ids: int
    resolved_ids: int

    def get_contract_keys(self) -> dict[str, Any]:
        """Return the keys to set in `contract.yaml`."""
        id_keys = {"id": self.id[0] if len(self.id) == 1 else self.id} if self.id else {}
        return id_keys | {"duplicates": self.duplicates}

    def format_note(self) -> str:
        """Return a sentence that states the evidence and the effect."""
        effects = []
        if ignored_fields := self.duplicates.get("ignore_fields"):
            names = join_truncated([f"`{path}`" for path in ignored_fields], _MAX_LISTED_PATHS)
            effects.append(f"counts copies that differ only in {names} as repeats")
        if latest_by := self.duplicates.get("latest_by"):
            order = f"with the highest `{latest_by}`" if isinstance(latest_by, str) else "that arrived last"
            effects.append(f"keeps the valid copy {order}")
        note = f"Copies that share an id look like {' and '.join(self.causes)}: `duplicates` {', and '.join(effects)}."
        if not self.is_conclusive:
            note += " If they are different records, add the field that tells them apart to `id` instead."
        return note


class GroupAnalysis(NamedTuple):
    differing_fields: list[str]  # Those that the schema lists, most frequent first.
    has_unlisted_fields: bool
    suggestion: DuplicatesSuggestion | None


class _Group(NamedTuple):
    records: list[FieldValues]  # Of the valid copies.
    sources: list[int]  # Parallel to `records`.
    has_rejected_copy: bool
    is_corrected: bool


class _Order(NamedTuple):
    latest_by: str | dict[str, bool]
    is_conclusive: bool
    resolved_count: int


def suggest_duplicates(
    sources: Iterable[Iterable[Any]], schema_tree: SchemaNode, id_paths: Sequence[FieldPath], *, zone: str | None = None
) -> DuplicatesSuggestion | None:
    """Propose `duplicates` for sample records in which an id has several contents.

    Args:
        sources: The parsed records of each file, oldest first. They are iterated once, in bounded memory.
        schema_tree: The fields of the records.
        id_paths: The fields of the id.
        zone: The contract's `zone`, without which a timestamp that has no offset cannot order versions.

    Returns:
        The proposal, or None if no id has two contents or the conflicts follow no pattern.
    """
    sampler = GroupSampler(id_paths)
    for source, records in enumerate(sources):
        sampler.add_records(source, records)
    return analyze_groups(sampler.list_conflicting_groups(), schema_tree, zone=zone).suggestion


class GroupSampler:
    """Collects the copies of each id. Whenever they exceed `max_bytes`, it drops half of the ids, by their hash."""

    def __init__(self, id_paths: Sequence[FieldPath], max_bytes: int = MAX_SAMPLE_BYTES) -> None:
        self._id_paths, self._max_bytes = id_paths, max_bytes
        self._groups: dict[bytes, dict[bytes, int]] = {}  # By id, the first source of each content.
        self._byte_count, self._hash_limit = 0, 2**32
        self.has_record_without_id = False

    def add_records(self, source: int, records: Iterable[Any]) -> None:
        for record in records:
            with suppress(UnicodeEncodeError, RecursionError):  # No contract accepts such a record.
                self._add_record(source, record)

    def list_conflicting_groups(self) -> list[list[RecordCopy]]:
        groups = [contents for contents in self._groups.values() if len(contents) > 1][:MAX_SAMPLED_IDS]
        return [[RecordCopy(source, decode_exact_json(text)) for text, source in group.items()] for group in groups]

    def _add_record(self, source: int, record: Any) -> None:
        components = [get_path_value(record, path) for path in self._id_paths]
        if not all(type(component) in (str, int) for component in components):
            self.has_record_without_id = True
            return
        record_id = encode_canonical(list(map(str, components)))
        if zlib.crc32(record_id) >= self._hash_limit:
            return
        text, contents = encode_canonical(record), self._groups.setdefault(record_id, {})
        if text not in contents and len(contents) < MAX_SAMPLED_COPIES:
            contents[text] = source
            self._byte_count += len(text) + _COPY_OVERHEAD_BYTES
        while self._byte_count > self._max_bytes:
            self._hash_limit //= 2
            self._groups = {key: group for key, group in self._groups.items() if zlib.crc32(key) < self._hash_limit}
            self._byte_count = sum(
                len(text) + _COPY_OVERHEAD_BYTES for group in self._groups.values() for text in group
            )


def analyze_groups(
    copy_groups: Sequence[Sequence[RecordCopy]],
    schema_tree: SchemaNode,
    *,
    ignored_paths: Sequence[FieldPath] = (),
    latest_by: dict[str, Any] | None = None,
    zone: str | None = None,
) -> GroupAnalysis:
    """Compare the copies of each conflicting id. `ignored_paths` and `latest_by` are the contract's current ones."""
    groups = [group for copies in copy_groups if (group := _flatten_group(copies, schema_tree)).records]
    path_counts = Counter(
        path for group in groups for path in find_differing_paths(group.records) if not is_below(path, ignored_paths)
    )
    names = {path: format_path(schema_tree, path) for path in path_counts if is_listed(path)}
    paths = sorted(names, key=lambda path: (-path_counts[path], names[path]))

    retry_paths = _find_retry_paths(groups, paths, ignored_paths)
    all_ignored_paths = [*ignored_paths, *retry_paths]
    updated_groups = [group for group in groups if len(group_equal_records(group.records, all_ignored_paths)) > 1]
    single_groups = [group for group in groups if len(group_equal_records(group.records, all_ignored_paths)) == 1]
    retry_count = sum(not group.has_rejected_copy for group in single_groups) if retry_paths else 0
    corrected_count = sum(group.is_corrected for group in single_groups)
    order = None
    if not latest_by:
        candidates = {path: names[path] for path in paths if path not in retry_paths}
        order = _find_ordering_field(updated_groups, candidates, all_ignored_paths, zone)
        # A few real conflicts among retries must stay conflicts, and arrival order would resolve any.
        if not order and (corrected_count or not _is_prevalent(retry_count, retry_count + len(updated_groups))):
            order = _find_arrival_order(updated_groups, all_ignored_paths, corrected_count)

    duplicates: dict[str, Any] = {}
    if all_ignored_paths:
        duplicates["ignore_fields"] = [format_path(schema_tree, path) for path in all_ignored_paths]
    if latest_by or order:
        duplicates["latest_by"] = order.latest_by if order else latest_by
    has_cause: dict[ConflictCause, object] = {
        "retries": retry_paths,
        "updates": order and order.resolved_count,
        "corrections": order and corrected_count,
    }
    suggestion = DuplicatesSuggestion(
        duplicates=duplicates,
        causes=[cause for cause, evidence in has_cause.items() if evidence],
        is_conclusive=order.is_conclusive if order else _is_prevalent(retry_count, len(groups)),
        examined_ids=len(copy_groups),
        resolved_ids=len(single_groups) + order.resolved_count if order else retry_count,
    )
    has_unlisted_fields = not all(map(is_listed, path_counts))
    return GroupAnalysis(
        [names[path] for path in paths], has_unlisted_fields, suggestion if suggestion.causes else None
    )


def _flatten_group(copies: Sequence[RecordCopy], schema_tree: SchemaNode) -> _Group:
    valid_copies = [copy for copy in copies if copy.record is not None]
    has_rejected_copy = len(valid_copies) < len(copies)
    return _Group(
        [flatten_record(copy.record, schema_tree) for copy in valid_copies],
        [copy.source for copy in valid_copies],
        has_rejected_copy,
        is_corrected=has_rejected_copy and copies[-1].record is not None,
    )


def _is_prevalent(count: int, total: int) -> bool:
    return count > 0 and count >= _MIN_EXPLAINED_SHARE * total


def _find_retry_paths(
    groups: Sequence[_Group], paths: Sequence[FieldPath], ignored_paths: Sequence[FieldPath]
) -> list[FieldPath]:
    """Return the transport fields among `paths` in which otherwise equal copies differ."""
    transport_paths = {path for path in paths if classify_field(path) is FieldRole.TRANSPORT}
    # A collector may derive another time from its own clock, as Segment does with `timestamp`.
    clock_paths = transport_paths | {path for path in paths if classify_field(path) is FieldRole.TIME}
    differences = [find_differing_paths(group.records).difference(ignored_paths) for group in groups]
    explained_count = sum(
        difference <= clock_paths and bool(difference & transport_paths) for difference in differences
    )
    transport_count = sum(difference <= transport_paths for difference in differences)
    needs_clock_paths = _is_prevalent(explained_count, len(groups)) and not _is_prevalent(transport_count, len(groups))
    candidate_paths = clock_paths if needs_clock_paths else transport_paths
    retry_paths = {
        path
        for group in groups
        for equal_records in group_equal_records(group.records, [*ignored_paths, *candidate_paths])
        for path in find_differing_paths(equal_records)
    }
    return [path for path in paths if path in retry_paths]


def _find_ordering_field(
    groups: Sequence[_Group], names: dict[FieldPath, str], ignored_paths: Sequence[FieldPath], zone: str | None
) -> _Order | None:
    """Return the best field among `names` that has a number or a time, and one content for each of its values."""
    roles = {path: role for path in names if (role := classify_field(path)).value <= FieldRole.TIME.value}
    contents = [[equal[0] for equal in group_equal_records(group.records, ignored_paths)] for group in groups]
    for path in sorted(roles, key=lambda path: roles[path].value):
        values = [[_parse_version(record.get(path), zone) for record in records] for records in contents]
        resolved_count = sum(len(set(group_values)) == len(group_values) for group_values in values)
        if _is_prevalent(resolved_count, len(groups)) and not any(None in group_values for group_values in values):
            revised_count = sum(_is_revised_by_later_source(group, ignored_paths) for group in groups)
            if roles[path] is FieldRole.UPDATE_TIME:  # The lines of one order have update times too.
                revised_count = max(revised_count, sum(map(_has_status_change, groups)))
            is_conclusive = roles[path] is FieldRole.VERSION or _is_prevalent(revised_count, len(groups))
            return _Order(names[path], is_conclusive, resolved_count)
    return None


def _find_arrival_order(
    groups: Sequence[_Group], ignored_paths: Sequence[FieldPath], corrected_count: int
) -> _Order | None:
    """Return the order of arrival if copies are corrected, are revised by later sources, or change their status."""
    revised_count = status_count = 0
    for group in groups:
        paths = [path for path in find_differing_paths(group.records) if is_listed(path)]
        if paths and _is_revised_by_later_source(group, ignored_paths):
            revised_count += 1
        elif _has_status_change(group):
            status_count += 1
    total, conclusive_count = len(groups) + corrected_count, revised_count + corrected_count
    if not _is_prevalent(conclusive_count + status_count, total):
        return None
    return _Order({"arrival": True}, _is_prevalent(conclusive_count, total), len(groups))


def _has_status_change(group: _Group) -> bool:
    return FieldRole.STATUS in map(classify_field, filter(is_listed, find_differing_paths(group.records)))


def _is_revised_by_later_source(group: _Group, ignored_paths: Sequence[FieldPath]) -> bool:
    """Return True if no source has two contents of the id."""
    records_by_source: dict[int, list[FieldValues]] = {}
    for source, record in zip(group.sources, group.records, strict=True):
        records_by_source.setdefault(source, []).append(record)
    return all(len(group_equal_records(records, ignored_paths)) == 1 for records in records_by_source.values())


def _parse_version(json_text: bytes | None, zone: str | None) -> float | None:
    """Return a number, or a time in microseconds. Return None for any other value."""
    value = msgspec.json.decode(json_text or b"null")
    if isinstance(value, str):
        with suppress(TimestampError):
            return parse_record_time(value, None, ZoneInfo(zone) if zone else None)
    return value if type(value) in (int, float) else None
