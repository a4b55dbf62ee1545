"""Encode a Python object as JSON text, with the same text for a value as its Arrow type has in `json_encoding`.

What JSON lacks is written so that validation reports it: NaN and Infinity bare, and each byte that is not UTF-8 as a
lone surrogate. msgspec would write null for the former, and `json.dumps` alone cannot keep a Decimal's digits.
"""

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from readiness.formats.arrow.time_text import format_duration, format_timestamp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_encode_plain_value = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode

KeyPath = tuple[str | None, ...]  # The keys from a record's root to a value. None stands for any item of a list.


class UnsupportedTypeError(TypeError):
    """A value has no JSON form. The message is the name of its type."""


def encode_object(value: object, local_time_paths: frozenset[KeyPath] = frozenset()) -> bytes:
    """Return `value` as one line of JSON. A naive datetime is in UTC, unless it is at one of `local_time_paths`.

    Raises:
        UnsupportedTypeError: If `value` contains an object of an unsupported type.
        RecursionError: If it contains itself.
        ValueError: If an integer has too many digits to convert.
    """
    try:
        text = _encode_plain_value(value)
    except TypeError, ValueError:
        text = _encode_value(value, (), local_time_paths)
    return text.encode(errors="backslashreplace")  # Only a lone surrogate fails, and this is its JSON escape.


def _encode_value(value: Any, path: KeyPath, local_time_paths: frozenset[KeyPath]) -> str:
    match value:
        case None | str() | int() | float():
            return _encode_plain_value(value)
        case Mapping():
            members = (
                f"{_encode_key(key)}:{_encode_value(item, (*path, key), local_time_paths)}"
                for key, item in value.items()
            )
            return f"{{{','.join(members)}}}"
        case list() | tuple():
            return f"[{','.join(_encode_value(item, (*path, None), local_time_paths) for item in value)}]"
        case Decimal():
            return "NaN" if value.is_nan() else str(value)
        case datetime() if value != value:  # pandas.NaT
            return "null"
        case datetime():
            is_naive = value.utcoffset() is None
            elapsed_time = (value.replace(tzinfo=UTC) if is_naive else value) - _EPOCH
            offset = "" if is_naive and path in local_time_paths else "Z"
            return f'"{format_timestamp(_get_nanoseconds(elapsed_time))}{offset}"'
        case time():
            timespec = "milliseconds" if value.microsecond and not value.microsecond % 1000 else "auto"
            return f'"{value.isoformat(timespec)}"'
        case date() | UUID():
            return f'"{value}"'
        case timedelta():
            return f'"{format_duration(_get_nanoseconds(value))}"'
        case bytes() | bytearray():
            return _encode_plain_value(value.decode(errors="surrogateescape"))
        case Enum():
            return _encode_value(value.value, path, local_time_paths)
    # NumPy's `tolist` gives Python numbers, but a bare integer for a time in nanoseconds.
    if getattr(getattr(value, "dtype", None), "kind", None) in ("b", "i", "u", "f", "U", "O"):
        return _encode_value(value.tolist(), path, local_time_paths)
    raise UnsupportedTypeError(type(value).__name__)


def _encode_key(key: object) -> str:
    text = _encode_value(key, (), frozenset())
    return text if text.startswith('"') else _encode_plain_value(text)


def _get_nanoseconds(duration: timedelta) -> int:
    microseconds = (duration.days * 86_400 + duration.seconds) * 10**6 + duration.microseconds
    return microseconds * 1000 + int(getattr(duration, "nanoseconds", 0))  # pandas.Timedelta has that attribute.
