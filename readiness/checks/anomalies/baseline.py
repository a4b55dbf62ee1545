"""What is usual for a metric in a day's baseline, which is the usable days before it, and what is unusual."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from statistics import median

from readiness.model.anomalies import Anomaly, AnomalyCheck
from readiness.model.day_statistics import DayStatistics

MIN_SAMPLE_SIZE = 10  # A share of fewer values is not examined.
_MIN_SERIES_LENGTH = 5
_OUTLIER_SHARE = 0.2  # The share of the baseline that may be earlier incidents.
# A share is compared on the arcsine scale, on which the sampling error of n values is 1 / sqrt(n) at any share.
_MIN_EFFECT = 0.5  # Such as from 0% to 6%, 5% to 21%, or 50% to 74%.
_MIN_Z_SCORE = 4
_SPREAD_MARGIN = 2  # The usual range spans about 1.7 standard deviations of the variation between days.
_MIN_MISSING_COUNT = 10  # The fewest records whose complete absence is no coincidence.
_MIN_VANISHED_SHARE = 0.01
_WEEK = timedelta(weeks=1)


@dataclass(frozen=True)
class Series:
    """One metric on the days of the baseline, in order, for judging its value on `day`."""

    day: date
    values_by_day: Mapping[date, float]

    @cached_property
    def values(self) -> list[float]:
        return list(self.values_by_day.values())

    @cached_property
    def weekday_values(self) -> list[float]:
        return [value for day, value in self.values_by_day.items() if day.weekday() == self.day.weekday()]

    @cached_property
    def weekly_changes(self) -> list[float]:
        values = self.values_by_day
        return [value - values[day - _WEEK] for day, value in values.items() if day - _WEEK in values]

    @cached_property
    def usual_range(self) -> tuple[float, float]:
        """The range without the outliers at each end, widened to what is typical of the weekday."""
        values, weekday_values = sorted(self.values), sorted(self.weekday_values)
        trim_count, weekday_trim_count = int(len(values) * _OUTLIER_SHARE), (len(weekday_values) - 1) // 2
        bounds = [values[trim_count], values[-1 - trim_count]]
        if weekday_values:
            bounds += [weekday_values[weekday_trim_count], weekday_values[-1 - weekday_trim_count]]
        return min(bounds), max(bounds)

    def map_values(self, convert: Callable[[float], float]) -> Series:
        return Series(self.day, {day: convert(value) for day, value in self.values_by_day.items()})

    def get_regular_minimum(self) -> float:
        """Return the least value but for the zeros of a current outage and, in two weeks or more, of one other day."""
        values = list(self.values)
        for _ in range(int(len(values) * _OUTLIER_SHARE)):
            if not values[-1]:
                values.pop()
        if len(values) >= 14 and 0 in values:
            values.remove(0)
        return min(values)

    def has_vanished(self, sample_size: int) -> bool:
        """Return True if a share of 0 in `sample_size` values is unusual, which it can be for a small usual share."""
        share = self.get_regular_minimum()
        return share >= _MIN_VANISHED_SHARE and share * sample_size >= _MIN_MISSING_COUNT

    def get_effect_size(self, share: float, also_usual: Iterable[float] = ()) -> float:
        """Return the distance of `share` from the usual range, which is first widened to `also_usual`."""
        bounds = [*self.usual_range, *also_usual]
        return get_effect_size(share, min(max(share, min(bounds)), max(bounds)))

    def is_unusual_share(self, share: float, sample_size: int, also_usual: Iterable[float] = ()) -> bool:
        """Return True if the distance from the usual range is large, and beyond both sampling and daily variation."""
        effect = self.get_effect_size(share, also_usual)
        return effect >= _MIN_EFFECT and effect >= (
            _MIN_Z_SCORE / math.sqrt(sample_size) + _SPREAD_MARGIN * self.map_values(_to_arcsine)._get_spread()
        )

    def _get_spread(self) -> float:
        """Return the width of the usual range or, if a weekly rhythm inflates that, what it would be without one."""
        low, high = self.usual_range
        if len(self.weekly_changes) < 7:
            return high - low
        return min(high - low, 2.5 * median(map(abs, self.weekly_changes)))


@dataclass(frozen=True)
class Comparison:
    """A day, and its baseline in order."""

    current: DayStatistics
    baseline: Sequence[DayStatistics]

    def get_series(self, get_value: Callable[[DayStatistics], float | None]) -> Series | None:
        """Return None if too few days have a value."""
        values = {day.day: value for day in self.baseline if (value := get_value(day)) is not None}
        return Series(self.current.day, values) if len(values) >= _MIN_SERIES_LENGTH else None

    def make_anomaly(
        self,
        check: AnomalyCheck,
        metric: str,
        observed: float,
        expected: tuple[float, float],
        *,
        message: str,
        path: str | None = None,
        group: str | None = None,
    ) -> Anomaly:
        low, high = expected
        return Anomaly(
            day=self.current.day,
            check=check,
            metric=metric,
            observed=_round_significant(observed),
            expected_low=_round_significant(low),
            expected_high=_round_significant(high),
            path=path,
            group=group,
            message=message,
        )


def get_effect_size(share: float, other_share: float) -> float:
    """Return Cohen's h."""
    return abs(_to_arcsine(share) - _to_arcsine(other_share))


def format_share(share: float) -> str:
    """Format a percentage that is 0% or 100% only if `share` is."""
    if 0 < min(share, 1 - share) < 0.01:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def format_usual(expected: tuple[float, float], format_value: Callable[[float], str] = format_share) -> str:
    return f"usually {' to '.join(dict.fromkeys(map(format_value, expected)))}"


def _to_arcsine(share: float) -> float:
    return 2 * math.asin(math.sqrt(share))


def _round_significant(value: float) -> float:
    return value if value == int(value) else float(f"{value:.4g}")
