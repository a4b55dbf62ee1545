"""Compare records field by field, and classify fields by their names.

Objects are compared down to the keys that the schema lists. A list, a map or any other value is compared whole.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from typing import Any

from readiness.common.text import split_words
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard
from readiness.model.index import encode_canonical

# The canonical JSON of each field of one record. An object with listed keys has `{}`, which marks its presence.
FieldValues = dict[FieldPath, bytes]

_TIME_WORDS = frozenset({"at", "on", "ts", "time", "timestamp", "tstamp", "date", "datetime", "dt", "ms", "utc"})
# These name a time of the transport only together with one of `_TIME_WORDS`: `amount_received` is content.
_TRANSPORT_PATTERN = re.compile(
    r"receiv|recv|sent$|send$|ingest|load|collector|etl$|synced|emitted|extracted|enqueued|upload|server$|fetched"
)
_TRANSPORT_COUNTER_WORDS = frozenset({"attempt", "attempts", "retry", "retries", "redelivered", "kafka"})
_VERSION_WORDS = frozenset({"version", "ver", "v", "revision", "rev", "lsn", "vintage"})
_UPDATE_TIME_PATTERN = re.compile(r"updat|modif|mtime$|changed|revised|edited|issue|asof$")


class FieldRole(Enum):
    """What the name of a field suggests. The members that can order versions are first, best first."""

    VERSION = auto()
    UPDATE_TIME = auto()
    TIME = auto()
    TRANSPORT = auto()  # Set each time that the record is sent or received.
    STATUS = auto()
    CONTENT = auto()


def split_field_name(path: FieldPath) -> list[str]:
    """Return the lowercase words of the last key of `path`, which may be in snake case or camel case."""
    return split_words(path[-1]) if isinstance(path[-1], str) else []


def classify_field(path: FieldPath) -> FieldRole:
    words = split_field_name(path)
    is_time = not _TIME_WORDS.isdisjoint(words)
    if not _TRANSPORT_COUNTER_WORDS.isdisjoint(words) or (
        (is_time or words in (["received"], ["ingested"], ["sent"])) and any(map(_TRANSPORT_PATTERN.match, words))
    ):
        return FieldRole.TRANSPORT
    if not _VERSION_WORDS.isdisjoint(words):
        return FieldRole.VERSION
    if any(map(_UPDATE_TIME_PATTERN.match, words)) or words[:2] == ["as", "of"]:
        return FieldRole.UPDATE_TIME
    if is_time:
        return FieldRole.TIME
    return FieldRole.STATUS if words[-1:] in (["status"], ["state"]) else FieldRole.CONTENT


def flatten_record(record: Any, node: SchemaNode, path: FieldPath = ()) -> FieldValues:
    """Return the fields of `record`. The unlisted keys of an object are one field, whose path ends in a wildcard."""
    if not isinstance(record, dict) or (path and not node.fields):
        return {path: encode_canonical(record)}
    values = {path: b"{}"}
    for key in record.keys() & node.fields.keys():
        values |= flatten_record(record[key], node.fields[key], (*path, key))
    if unlisted_values := {key: value for key, value in record.items() if key not in node.fields}:
        values[*path, Wildcard.VALUE] = encode_canonical(unlisted_values)
    return values


def is_listed(path: FieldPath) -> bool:
    return bool(path) and isinstance(path[-1], str)


def find_differing_paths(records: Sequence[FieldValues]) -> set[FieldPath]:
    return {path for record in records[1:] for path, _ in record.items() ^ records[0].items()}


def group_equal_records(
    records: Iterable[FieldValues], ignored_paths: Collection[FieldPath]
) -> list[list[FieldValues]]:
    """Group the records that are equal outside `ignored_paths` and the fields below them."""
    groups: dict[frozenset[tuple[FieldPath, bytes]], list[FieldValues]] = {}
    for record in records:
        content = frozenset(item for item in record.items() if not is_below(item[0], ignored_paths))
        groups.setdefault(content, []).append(record)
    return list(groups.values())


def is_below(path: FieldPath, other_paths: Iterable[FieldPath]) -> bool:
    """Return True if `path` is one of `other_paths`, or a descendant of one."""
    return any(path[: len(other_path)] == other_path for other_path in other_paths)
