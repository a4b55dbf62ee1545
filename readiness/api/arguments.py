"""Parse the keyword arguments with which callers select days and snapshots."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import TypedDict

from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness.config.settings import parse_day

_RELATIVE_DAY_OFFSETS = {"today": timedelta(0), "yesterday": timedelta(days=-1)}


class DayRange(TypedDict, total=False):
    """One `day`, or `start` to `end` with both included. They default to the dataset's settings.

    A day is a date, `YYYY-MM-DD`, or `today` or `yesterday` in the dataset's time zone.
    """

    day: date | str | None
    start: date | str | None
    end: date | str | None


class SnapshotSelection(DayRange, total=False):
    """A range of days as it is now, or as it was after a `commit`. `as_of` goes back to what was known then."""

    as_of: datetime | str | None
    commit: int | None


def parse_day_range(
    arguments: DayRange, get_today: Callable[[], date], argument_type: type = DayRange
) -> tuple[date | None, date | None]:
    """Return the first and the last day. Raise TypeError for a keyword that `argument_type` does not have."""
    if unknown_names := sorted(arguments.keys() - argument_type.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown_names[0]!r}")
    day, start, end = (_parse_optional_day(arguments.get(name), get_today) for name in ("day", "start", "end"))
    if day and (start or end):
        raise UsageError("give either `day`, or `start` and `end`", parameters=["day", "start", "end"])
    return day or start, day or end


def select_days(days: DayRange, get_today: Callable[[], date]) -> SnapshotSelection:
    """Return the selection of `days` as they are now."""
    first_day, last_day = parse_day_range(days, get_today)
    return {"start": first_day, "end": last_day}


def parse_as_of_time(selection: SnapshotSelection) -> int | None:
    """Return `as_of` in microseconds since 1970, or None if `selection` has none."""
    as_of = selection.get("as_of")
    if as_of is None:
        return None
    try:
        return timestamps.parse_timestamp(as_of.isoformat() if isinstance(as_of, datetime) else str(as_of))
    except timestamps.TimestampError:
        raise UsageError(f"`{as_of}`: expected a time with its offset, like 2026-09-03T00:00:00Z") from None


def parse_delay(value: timedelta | str, parameter_name: str) -> timedelta:
    """Return a duration such as `1h`, which must not be negative."""
    try:
        delay = timestamps.parse_duration(0 if value == "0" else value)
    except ValueError as error:
        raise UsageError(f"`{parameter_name}` is `{value}`: {error}", parameters=[parameter_name]) from None
    if delay < timedelta(0):
        raise UsageError(f"`{parameter_name}` must not be negative", parameters=[parameter_name])
    return delay


def _parse_optional_day(value: object, get_today: Callable[[], date]) -> date | None:
    if isinstance(value, str) and value in _RELATIVE_DAY_OFFSETS:
        return get_today() + _RELATIVE_DAY_OFFSETS[value]
    try:
        return None if value is None else parse_day(value)
    except ValueError as error:
        raise UsageError(f"`{value}`: {error}") from None
