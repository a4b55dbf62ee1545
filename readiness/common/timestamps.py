"""Parse, format and convert timestamps, which are always integer microseconds since the Unix epoch in UTC."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MAX_TIMESTAMP = 2**62  # A sentinel that is later than every valid timestamp.
MIN_DATETIME_MICROS = (datetime.min.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
MAX_DATETIME_MICROS = (datetime.max.replace(tzinfo=UTC) - EPOCH) // MICROSECOND

_DAY_MICROS = timedelta(days=1) // MICROSECOND
_TIMESTAMP_PATTERN = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):(\d\d)(?:[.,](\d+))?([Zz]| UTC| ?[+-]\d\d(?::?[0-5]\d)?)?",
    re.ASCII,
)
_DURATION_UNITS = {"s": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class TimestampError(ValueError):
    """A timestamp is invalid. The message, which is stored in reports, gives the expected form and never the value."""


def get_current_time() -> int:
    return time.time_ns() // 1000


def to_micros(aware_datetime: datetime) -> int:
    return (aware_datetime - EPOCH) // MICROSECOND


def to_datetime(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def format_timestamp(micros: int) -> str:
    """Format `micros` as RFC 3339 in UTC."""
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def get_local_date(micros: int, zone: ZoneInfo) -> date:
    return to_datetime(micros).astimezone(zone).date()


def get_day_end(day: date, zone: ZoneInfo) -> int:
    """Return the exclusive end of `day` in `zone`, which is the start of the next day."""
    return to_micros(datetime.combine(day + timedelta(days=1), datetime.min.time(), zone))


def list_days(first_day: date, last_day: date) -> list[date]:
    """Return the days from `first_day` to `last_day`, inclusive."""
    return [first_day + timedelta(days=offset) for offset in range((last_day - first_day).days + 1)]


def parse_timestamp(text: str, zone: ZoneInfo | None = None) -> int:
    """Parse RFC 3339 or a common variant, truncated to microseconds. `zone` applies if `text` has no UTC offset."""
    match = _TIMESTAMP_PATTERN.fullmatch(text)
    if not match:
        raise TimestampError("a time like 2026-09-01T12:00:00Z")
    day, hour_and_minute, second, fraction, offset = match.groups("")
    if hour_and_minute >= "24":  # `fromisoformat` reads 24:00:00 as the next midnight, which RFC 3339 does not allow.
        raise TimestampError("a real date and time")
    if is_leap_second := second == "60":  # Arrow has no leap seconds. Clamping keeps the record in the same minute.
        second, fraction = "59", "999999"
    offset = "Z" if offset in ("z", " UTC") else offset.lstrip()
    try:
        parsed = datetime.fromisoformat(f"{day}T{hour_and_minute}:{second}.{fraction[:6]:0<6}{offset}")
    except ValueError:
        raise TimestampError("a real date and time") from None
    micros = convert_local_time(parsed, zone)
    if is_leap_second and (micros + 1) % _DAY_MICROS:  # A leap second is the last of a day in UTC.
        raise TimestampError("a real date and time")
    return validate_timestamp_range(micros)


def convert_local_time(local_time: datetime, zone: ZoneInfo | None, *, allows_clock_change: bool = False) -> int:
    """Return `local_time` in microseconds. `zone` applies if it has no UTC offset.

    A time that a clock change repeats or skips raises `TimestampError`, unless `allows_clock_change`.
    """
    if local_time.tzinfo is None:
        if zone is None:
            raise TimestampError("a time with an offset, or `zone:` in the contract")
        local_time = local_time.replace(tzinfo=zone)
        if local_time.utcoffset() != local_time.replace(fold=1).utcoffset() and not allows_clock_change:
            raise TimestampError(f"a time with an offset: the clocks changed then in {zone.key}")
    return to_micros(local_time)


def validate_timestamp_range(micros: int) -> int:
    """Return `micros`, or raise `TimestampError` if `datetime` cannot represent it."""
    if not MIN_DATETIME_MICROS <= micros <= MAX_DATETIME_MICROS:
        raise TimestampError("a time in the years 1 to 9999")
    return micros


def parse_duration(value: object) -> timedelta:
    """Parse a duration such as `30m` or `90d`. A `timedelta` and the number 0 are also accepted."""
    if isinstance(value, timedelta):
        return value
    if value == 0:
        return timedelta(0)
    match = re.fullmatch(r"(?P<amount>\d{1,5}(?:\.\d+)?) ?(?P<unit>min|[smhdw])", str(value))
    if not match:
        raise ValueError("expected a duration such as 30min, 2h or 90d")
    return timedelta(**{_DURATION_UNITS[match["unit"]]: float(match["amount"])})


def validate_time_zone(name: str) -> str:
    """Return `name`, or raise `ValueError` if it is not an IANA time zone."""
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"`{name}` is not a time zone; use a name such as Europe/Paris") from None
    return name
