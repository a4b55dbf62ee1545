"""The check `freshness`: event times that are unusual for their day, and hours without their usual events."""

from collections.abc import Iterator
from itertools import groupby

from readiness.checks.anomalies.baseline import MIN_SAMPLE_SIZE, Comparison, Series, format_share, format_usual
from readiness.checks.anomalies.distribution import QUANTILE_NAMES, find_shifts
from readiness.common.text import format_count
from readiness.model.anomalies import Anomaly
from readiness.model.day_statistics import get_age_hours

_MIN_HOUR_DISTANCES = {"median": (12, 12), "p5": (3, 3), "p95": (3, 3)}


def find_freshness_anomalies(comparison: Comparison, path: str) -> Iterator[Anomaly]:
    """`path` is that of the event time. Empty hours move the quantiles too, but only within the day."""
    empty_hours = list(_find_empty_hours(comparison, path))
    shifts = find_shifts(comparison, lambda day: day.age_counts, _MIN_HOUR_DISTANCES)
    if not (shift := next((shift for shift in shifts if not (empty_hours and 0 <= shift.bucket < 24)), None)):
        yield from empty_hours
        return
    hours, low, high = map(get_age_hours, (shift.bucket, *shift.usual_buckets))
    message = (
        f"{path}: {'newer' if shift.is_increase else 'older'} than usual; the {QUANTILE_NAMES[shift.metric]} of "
        f"{format_count(comparison.current.record_count, 'record')} is {_format_hours(hours)} from the start of the "
        f"day; {format_usual((low, high), _format_hours)}"
    )
    yield comparison.make_anomaly("freshness", f"{shift.metric}_hours", hours, (low, high), path=path, message=message)


def _format_hours(hours: float) -> str:
    return f"{hours:+.0f} h" if abs(hours) < 72 else f"{hours / 24:+,.0f} days"


def _find_empty_hours(comparison: Comparison, path: str) -> Iterator[Anomaly]:
    """Yield the longest run of hours without events that usually has some."""
    current = comparison.current
    runs = [
        list(run)
        for is_empty, run in groupby(current.hour_counts, lambda hour: not current.hour_counts[hour])
        if is_empty
    ]
    for hours in sorted(runs, key=len, reverse=True):
        # A clock change in the producer's time zone moves the start or end of its active hours by one.
        usual_hours = [hour for hour in hours if (series := _get_shares(comparison, [hour])) and series.usual_range[0]]
        if not usual_hours or (len(usual_hours) == 1 and usual_hours != hours):
            continue
        series = _get_shares(comparison, usual_hours)
        if series and series.has_vanished(current.record_count):
            message = (
                f"{path}: no event from {usual_hours[0]:02}:00 to {usual_hours[-1] + 1:02}:00; "
                f"{format_usual(series.usual_range, format_share)} of a day's records"
            )
            yield comparison.make_anomaly("freshness", "empty_hours", 0, series.usual_range, path=path, message=message)
            return


def _get_shares(comparison: Comparison, hours: list[int]) -> Series | None:
    return comparison.get_series(
        lambda day: (
            sum(day.hour_counts.get(hour, 0) for hour in hours) / day.record_count
            if day.record_count >= MIN_SAMPLE_SIZE
            else None
        )
    )
