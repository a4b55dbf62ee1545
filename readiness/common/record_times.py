"""Parse the value of a record's time field: a timestamp, a date, an epoch number, or text in a `strptime` pattern."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from readiness.common.timestamps import TimestampError, convert_local_time, parse_timestamp, validate_timestamp_range

_MICROSECONDS_PER_UNIT = {"s": Decimal(1_000_000), "ms": Decimal(1000), "us": Decimal(1), "ns": Decimal("0.001")}
_EPOCH_TEXT_PATTERN = re.compile(r"-?\d{1,28}(\.\d{1,28})?", re.ASCII)
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
# A comma fraction, a space before the offset or `UTC`, or a date alone.
_FORMAT_3_TIME_PATTERN = re.compile(r",| [U+-]|^.{10}$")
_SAMPLE_TIME = datetime(2026, 9, 23, 14, 35, 46, tzinfo=UTC)
_MAX_FORMATTED_LENGTH = 200
_ADVICE_BY_UNSUPPORTED_DIRECTIVE = {
    "Z": "write the zone's name as literal text and set `zone`, or use %z for an offset",
    "s": "set `unit: s` instead",
    **dict.fromkeys("cxX", "it depends on the locale, so write out its parts"),
}


def parse_record_time(
    value: object, unit: str | None = None, zone: ZoneInfo | None = None, time_format: str | None = None
) -> int:
    """Return `value` in microseconds since 1970 in UTC.

    Args:
        value: A JSON value.
        unit: The unit, if `value` is an epoch number. The number may be text.
        zone: The time zone of a time without a UTC offset. A date alone is its first instant there.
        time_format: The `strptime` pattern of `value`, which replaces the default forms.

    Raises:
        TimestampError: If `value` is no time in that form.
    """
    if unit:
        if (number := parse_epoch_number(value)) is None:
            raise TimestampError(f"a number of {unit} since 1970")
        return validate_timestamp_range(math.floor(number * _MICROSECONDS_PER_UNIT[unit]))
    if type(value) is not str:
        raise TimestampError("a time as text")
    if time_format:
        return _parse_formatted_time(value, time_format, zone)
    if is_date_text(value):
        return _parse_formatted_time(value, None, zone)
    return parse_timestamp(value, zone)


def parse_epoch_number(value: object) -> Decimal | None:
    """Return a JSON number, or a decimal number in a string, with its decimal digits. Return None for other values."""
    if type(value) in (int, float):
        return Decimal(repr(value))  # As a float, 0.1 seconds is not exactly 100,000 microseconds.
    return Decimal(value) if type(value) is str and _EPOCH_TEXT_PATTERN.fullmatch(value) else None


def is_date_text(text: str) -> bool:
    return len(text) == len("2026-09-01") and bool(_DATE_PATTERN.fullmatch(text))


def is_format_3_time(value: object) -> bool:
    """Return True if `value` may be a time in a form that the writers of storage formats 1 and 2 rejected."""
    return type(value) is str and bool(_FORMAT_3_TIME_PATTERN.search(value))


def validate_time_format(time_format: str) -> str:
    """Return `time_format`, or raise `ValueError` unless `strptime` reads the same date with it on every machine."""
    directives = set(re.findall("%(.)", time_format))
    for directive, advice in _ADVICE_BY_UNSUPPORTED_DIRECTIVE.items():
        if directive in directives:
            raise ValueError(f"%{directive} is not supported: {advice}")
    if "I" in directives and "p" not in directives:
        raise ValueError("%I needs %p for AM and PM; %H is the hour from 00 to 23")
    try:
        has_year = not directives.isdisjoint("YyGF")
        is_valid = has_year and _parse_sample_time(time_format).date() == _SAMPLE_TIME.date()
    except ValueError, re.error:
        is_valid = False
    if not is_valid:
        raise ValueError("expected a strptime pattern with the year, month and day, such as `%d/%m/%Y %H:%M`")
    return time_format


def _parse_sample_time(time_format: str) -> datetime:
    return datetime.strptime(_SAMPLE_TIME.strftime(time_format), time_format)


def _parse_formatted_time(text: str, time_format: str | None, zone: ZoneInfo | None) -> int:
    """Parse `text` with `time_format` or, if that is None, as an ISO 8601 date."""
    try:
        if len(text) > _MAX_FORMATTED_LENGTH:
            raise ValueError
        parsed = datetime.strptime(text, time_format) if time_format else datetime.fromisoformat(text)
    except ValueError:
        expected = f"a real time in the format {time_format}" if time_format else "a real date and time"
        raise TimestampError(expected) from None
    # A clock change at midnight repeats or skips 00:00, and the day still has one first instant.
    is_date = not time_format or not re.search("%[HIklRTr]", time_format)
    return validate_timestamp_range(convert_local_time(parsed, zone, allows_clock_change=is_date))
