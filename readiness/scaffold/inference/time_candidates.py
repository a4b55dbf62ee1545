"""Recognize the form of the times in a field, and test it against every sample record.

An *outlier* is a record whose value is absent, or is not in that form. A *naive* time has no UTC offset.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import product
from typing import Any, Literal
from zoneinfo import ZoneInfo

from readiness.common.record_times import is_date_text, parse_epoch_number, parse_record_time
from readiness.common.timestamps import TimestampError
from readiness.scaffold.inference.field_names import KeyPath, has_time_name, rank_time_field
from readiness.validation.epoch_units import UNITS_PER_SECOND, EpochUnit, find_plausible_unit

TimeKind = EpochUnit | Literal["text", "naive"]

MAX_OUTLIERS = 100
_MIN_EPOCH_SECONDS = int(datetime(2000, 1, 1, tzinfo=UTC).timestamp())
_MAX_TIME_LENGTH = 64
_DATE_RANK_PENALTY = 100  # Any timestamp is a better event time than a date alone.
_NONZERO_FRACTION = re.compile(r":\d\d[.,](?!0+(\D|$))\d{3}")
_UTC_ZONE = ZoneInfo("UTC")

_DATE_FORMATS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y", "%a, %d %b %Y",
)  # fmt: skip
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M %p", "%I:%M:%S %p")
_OTHER_FORMATS = (
    "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z",
)  # fmt: skip


@dataclass
class TimeCandidate:
    """A field that may hold a time in one form: an epoch number, a `strptime` pattern or the default forms."""

    path: KeyPath
    rank: int  # Lower is better.
    epoch_unit: EpochUnit | None = None
    time_format: str | None = None
    is_date: bool = False  # Its typical value has no time of day.
    outliers: set[int] = field(default_factory=set)  # Record indexes.
    naive_indexes: set[int] = field(default_factory=set)  # Collected until they are too many to be outliers.
    needs_zone: bool = False  # Whether too many times are naive for them to be outliers.
    other_format: str | None = None  # A pattern that fits equally well, with day and month exchanged.
    has_subsecond_precision: bool = False

    @property
    def is_usable(self) -> bool:
        """Whether the samples determine its instants. A date is taken to be in UTC, as a new dataset's days are."""
        return not self.other_format and (self.is_date or not self.needs_zone)

    def add_values(self, column: list[Any], first_index: int) -> None:
        for index, value in enumerate(column, first_index):
            kind = classify_time(value, self.time_format)
            if kind == "naive" and not self.epoch_unit:
                if len(self.naive_indexes) <= MAX_OUTLIERS:
                    self.naive_indexes.add(index)
            elif kind != (self.epoch_unit or "text"):
                self.outliers.add(index)
                continue
            self.has_subsecond_precision = self.has_subsecond_precision or self._has_fraction(value)

    def _has_fraction(self, value: Any) -> bool:
        if self.epoch_unit:
            return bool((parse_epoch_number(value) or 0) % UNITS_PER_SECOND[self.epoch_unit])
        return bool(_NONZERO_FRACTION.search(value))


def list_time_candidates(path: KeyPath, value: Any) -> list[TimeCandidate]:
    """Return a candidate for each form that the field may have, given one typical `value`."""
    if (rank := rank_time_field(path, value)) is None:
        return []
    kind = classify_time(value)
    if kind and kind not in ("text", "naive"):
        return [TimeCandidate(path, rank, epoch_unit=kind)] if has_time_name(path) else []
    if type(value) is not str or len(value) > _MAX_TIME_LENGTH:
        return []
    time_formats = [None] if kind else _index_formats_by_template().get(_get_template(value), [])
    if not any(classify_time(value, time_format) for time_format in time_formats):
        return []
    candidates = []
    for time_format in time_formats:
        is_date = "%M" not in time_format if time_format else is_date_text(value)
        if not is_date or has_time_name(path):
            candidates.append(TimeCandidate(path, rank + is_date * _DATE_RANK_PENALTY, None, time_format, is_date))
    return candidates


def classify_time(value: Any, time_format: str | None = None) -> TimeKind | None:
    """Return the unit of an epoch number, `text` or `naive` for other times, and None for a value that is no time."""
    if type(value) is str:
        return _classify_text(value, time_format) if len(value) <= _MAX_TIME_LENGTH else None
    return find_plausible_unit(value, _MIN_EPOCH_SECONDS) if type(value) in (int, float) else None


@lru_cache(maxsize=4096)
def _classify_text(text: str, time_format: str | None) -> TimeKind | None:
    if not time_format and (number := parse_epoch_number(text)) is not None:
        return find_plausible_unit(float(number), _MIN_EPOCH_SECONDS)
    if time_format == "%Y%m%d" and len(text) != len("20260901"):  # `strptime` accepts a month or day of one digit.
        return None
    with suppress(TimestampError):
        parse_record_time(text, None, None, time_format)
        return "text"
    with suppress(TimestampError):
        parse_record_time(text, None, _UTC_ZONE, time_format)
        return "naive"
    return None


def _get_template(text: str) -> str:
    """Return `text` with one placeholder for each number and each word, and without the form of its UTC offset."""
    text = re.sub(r"(?<=\d)Z$|(?:\+|(?<=:\d\d)-|(?<= )-|(?<=\d{3})-(?=\d\d:?\d\d$))\d\d:?\d\d", "+", text)
    return re.sub(r"\d+", "0", re.sub(r"(?!UTC|GMT|TC|MT)[A-Za-z]{2,}", "a", " ".join(text.split())))


@cache
def _index_formats_by_template() -> dict[str, list[str | None]]:
    """Trying every pattern on a value would compile a thousand regular expressions."""
    parts = product(_DATE_FORMATS, (" ", "T", ", "), _CLOCK_FORMATS, ("", "%z", " %z", " UTC", " GMT"))
    sample_time, formats_by_template = datetime(2026, 9, 23, tzinfo=UTC), defaultdict[str, list[str | None]](list)
    for time_format in (*_DATE_FORMATS, *_OTHER_FORMATS, *map("".join, parts)):
        formats_by_template[_get_template(sample_time.strftime(time_format))].append(time_format)
    return formats_by_template
