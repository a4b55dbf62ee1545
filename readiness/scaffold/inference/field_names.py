"""Heuristics that rank a field, by its name, as a record's id, event time or event type."""

import re
from enum import IntEnum

from readiness.common.text import split_words

KeyPath = tuple[str, ...]  # The object keys from a record's root to a field.

# Objects that only wrap fields, and so say nothing about what the fields describe.
_ENVELOPE_WORDS = {
    "meta",
    "metadata",
    "info",
    "header",
    "headers",
    "envelope",
    "data",
    "payload",
    "context",
    "properties",
}
_RECORD_WORDS = {
    "event",
    "evt",
    "message",
    "msg",
    "record",
    "request",
    "req",
    "log",
    "insert",
    "entry",
    "row",
    "unique",
}
# Entities that many records refer to.
_ENTITY_WORDS_TEXT = """
    user customer account client member actor author owner visitor anonymous distinct person player employee session
    device host node server instance machine sensor container pod process thread worker service app application
    tenant org organization company team group project workspace store shop merchant product item sku page category
    campaign channel region country site trace correlation invocation run job parent type status source ref connection
"""
_ENTITY_WORDS = set(_ENTITY_WORDS_TEXT.split())
_ID_WORDS = {"id", "uid", "uuid", "guid", "ulid"}
_COUNTER_WORDS = {"seq", "sequence", "seqno", "offset", "lsn"}
_NUMBER_WORDS = {"number", "no", "nr", "num"}
_CODE_WORDS = {"code", "fips", "zip", "key", "no", "number"}
_EVENT_TYPE_WORDS = {"type", "kind", "event", "action"}
_TIME_WORDS = {
    "ts", "time", "timestamp", "dt", "datetime", "date", "day", "at", "t", "epoch", "when", "created", "stamp",
    "asctime",
}  # fmt: skip
_UNIT_WORDS = {
    "s",
    "ms",
    "us",
    "ns",
    "utc",
    "unix",
    "iso",
    "millis",
    "micros",
    "nanos",
    "nano",
    "sec",
    "secs",
    "seconds",
}
# A qualifier is what remains of a field's path without these words: `occurred` in `meta.occurred_at_ms`.
_NON_QUALIFIER_WORDS = _TIME_WORDS | _UNIT_WORDS | _ENVELOPE_WORDS
# Best first. A plain `ts` has the empty qualifier.
_EVENT_TIME_QUALIFIERS = ("event", "occurred", "", "created", "start", "started", "logged")
_PROCESSING_TIME_QUALIFIER = re.compile(r"writ|receiv|ingest|process|load|sync|export|insert|observ|updat|modif")
_UNRELATED_TIME_QUALIFIER = re.compile(
    r"birth|dob|born|expir|deadline|until|\bdue\b|\b(next|last|first|prev|previous|build)\b"
)


class IdKind(IntEnum):
    """What an id-like field identifies. A lower value is a better record id."""

    RECORD = 0  # id, event_id, meta.uuid
    SUBJECT = 1  # order_id: possibly the entity that each record describes
    REFERENCE = 2  # user_id, session.id
    COUNTER = 3  # seq, offset


def classify_id_field(path: KeyPath, value: object) -> IdKind | None:
    """Return the kind of id that the field at `path` holds, or None if it is not named like an id."""
    name_words = split_words(path[-1])
    is_line_number = name_words[-2:-1] == ["line"] and name_words[-1] in _NUMBER_WORDS  # Of an order or an invoice.
    if is_line_number or (name_words and (name_words[-1] in _COUNTER_WORDS or name_words[0] in _COUNTER_WORDS)):
        return IdKind.COUNTER
    if not name_words or name_words[-1] not in _ID_WORDS or isinstance(value, float):
        return None
    qualifier_words = {word for key in path for word in split_words(key)} - _ID_WORDS - _ENVELOPE_WORDS
    is_unix_user_id = name_words == ["uid"] and isinstance(value, int)
    if qualifier_words & _ENTITY_WORDS or is_unix_user_id:
        return IdKind.REFERENCE
    return IdKind.RECORD if qualifier_words <= _RECORD_WORDS else IdKind.SUBJECT


def rank_time_field(path: KeyPath, value: object) -> int | None:
    """Return the field's rank as the event time (lower is better), or None if it cannot be the event time."""
    name_words = split_words(path[-1])
    qualifier = " ".join(word for key in path for word in split_words(key) if word not in _NON_QUALIFIER_WORDS)
    has_time_word = has_time_name(path)
    if _UNRELATED_TIME_QUALIFIER.search(qualifier) or not (has_time_word or isinstance(value, str)):
        return None
    if not qualifier and "created" in name_words:
        qualifier = "created"
    if has_time_word and qualifier in _EVENT_TIME_QUALIFIERS:
        return _EVENT_TIME_QUALIFIERS.index(qualifier)
    fallback_rank = len(_EVENT_TIME_QUALIFIERS)
    if _ENTITY_WORDS.intersection(qualifier.split()):
        return fallback_rank + 2
    return fallback_rank + 1 if _PROCESSING_TIME_QUALIFIER.search(qualifier) else fallback_rank


def has_time_name(path: KeyPath) -> bool:
    return not _TIME_WORDS.isdisjoint(split_words(path[-1]))


def is_code_field(path: KeyPath) -> bool:
    """Return True if the field is named like a number that labels something, as opposed to a measurement."""
    return not (_ID_WORDS | _CODE_WORDS).isdisjoint(split_words(path[-1])[-1:])


def is_event_type_field(path: KeyPath) -> bool:
    """Return True for names such as `type`, `event_name` and `meta.eventType`, and not for `device.type`."""
    words = {word for key in path for word in split_words(key)} - _ENVELOPE_WORDS
    has_type_word = not _EVENT_TYPE_WORDS.isdisjoint(words) and words <= {"name", *_EVENT_TYPE_WORDS, *_RECORD_WORDS}
    return has_type_word and not _ENVELOPE_WORDS.issuperset(split_words(path[-1]))
