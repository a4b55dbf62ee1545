"""Detect that a histogram has moved away from those of the baseline. Its buckets are integers, in the values' order."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from readiness.checks.anomalies.baseline import MIN_SAMPLE_SIZE, Comparison
from readiness.model.day_statistics import DayStatistics

Histogram = Mapping[int, int]  # Sorted by bucket.
Distances = Mapping[str, tuple[int, int]]  # By metric, the buckets that count as a fall and as a rise.
QUANTILES_BY_METRIC = {"median": 0.5, "p5": 0.05, "p95": 0.95}
_MIN_COUNTER_RISE = 5
_OUTLIER_DISTANCE = 40  # A factor of 32, or 40 hours.
_UNIT_CHANGE_DISTANCE = 72  # A factor of 500.
QUANTILE_NAMES = {"median": "median", "p5": "5th percentile", "p95": "95th percentile"}


class Shift(NamedTuple):
    metric: str
    bucket: int
    usual_buckets: tuple[int, int]

    @property
    def is_increase(self) -> bool:
        return self.bucket > self.usual_buckets[1]


def find_shifts(
    comparison: Comparison, get_histogram: Callable[[DayStatistics], Histogram], min_distances: Distances
) -> Iterator[Shift]:
    """Yield each quantile that is over its `min_distances` buckets from its usual range, with enough values."""
    histogram = get_histogram(comparison.current)
    if (value_count := sum(histogram.values())) < MIN_SAMPLE_SIZE:
        return
    histograms = {day.day: get_histogram(day) for day in comparison.baseline}
    quantiles = {day: _get_quantiles(histogram) for day, histogram in histograms.items()}
    for metric, bucket in _get_quantiles(histogram).items():
        if not (series := comparison.get_series(lambda day: quantiles[day.day].get(metric))):  # noqa: B023
            return
        low, high = map(int, series.usual_range)
        fall, rise = min_distances[metric]
        if low - fall <= bucket <= high + rise:
            continue
        sign, bound, threshold = (1, high, high + rise) if bucket > high else (-1, low, low - fall)
        # A counter grows, and is reset. Only a change of unit moves it further.
        if _is_counter(series.values) and abs(bucket - bound) < _UNIT_CHANGE_DISTANCE:
            continue
        reference = bound
        if abs(bucket - bound) >= _OUTLIER_DISTANCE:  # Hardly any value is usually this far out, so fewer suffice.
            threshold = reference = bound + sign * _OUTLIER_DISTANCE * 3 // 4
        share = _get_tail_share(histogram, threshold, sign)
        shares = comparison.get_series(
            lambda day: _get_tail_share(histograms[day.day], reference, sign) if quantiles[day.day] else None  # noqa: B023
        )
        sample_size = min(value_count, comparison.current.record_count)
        if not shares or share <= shares.usual_range[1]:
            continue
        also_usual = () if metric == "median" else shares.values[-1:]  # A tail is reported on its first day only.
        if shares.is_unusual_share(share, sample_size, also_usual):
            yield Shift(metric, bucket, (low, high))


def _get_quantiles(histogram: Histogram) -> dict[str, int]:
    """Return the bucket of each quantile, or nothing for too few values."""
    buckets, totals = list(histogram), list(accumulate(histogram.values()))
    if not totals or totals[-1] < MIN_SAMPLE_SIZE:
        return {}
    return {
        metric: buckets[bisect_left(totals, quantile * totals[-1])] for metric, quantile in QUANTILES_BY_METRIC.items()
    }


def _get_tail_share(histogram: Histogram, bound: int, sign: int) -> float:
    """Return the share above the bucket `bound` or, with a negative `sign`, below it."""
    return sum(count for bucket, count in histogram.items() if sign * (bucket - bound) > 0) / sum(histogram.values())


def _is_counter(daily_buckets: list[float]) -> bool:
    changes = [later - earlier for earlier, later in pairwise(daily_buckets) if later != earlier]
    increase_count = sum(change > 0 for change in changes)
    return increase_count >= max(3, 0.8 * len(changes)) and max(daily_buckets) - min(daily_buckets) >= _MIN_COUNTER_RISE
