"""The check `volume`: the number of new records, in all and by group, and the files that come every day."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from statistics import median, median_high, median_low

from readiness.checks.anomalies.baseline import Comparison, Series, format_usual
from readiness.common.text import format_count, join_truncated
from readiness.model.anomalies import Anomaly
from readiness.model.day_statistics import DayStatistics

_MIN_LOG_RATIO = math.log(1 / 0.6)  # 40% fewer, or 67% more.
_MIN_Z_SCORE = 4
_MAD_TO_STANDARD_DEVIATION = 1.4826
_MIN_PREDICTABLE_COUNT = 80  # Below it, noise hides the trend and the weekday, so any usual count is plausible.
_MAX_REPORTED_GROUPS = 3


def find_repeated_day(comparison: Comparison) -> Iterator[Anomaly]:
    """This needs no baseline."""
    if count := comparison.current.repeat_count:
        message = f"no new record: {'all ' * (count > 1)}{format_count(count, 'copy', 'copies')} came on earlier days"
        yield comparison.make_anomaly("volume", "repeat_share", 1, (0, 0), message=message)


def find_volume_anomalies(comparison: Comparison, group_paths: Sequence[str]) -> Iterator[Anomaly]:
    """An absent file or group explains a low total, which is then left out."""
    counts = {day.day: day.record_count + day.deleted_count for day in _list_days(comparison)}
    total = _find_unusual_count(comparison, counts)
    details = list(_find_absent_files(comparison)) if comparison.current.record_count else []
    for path in group_paths:
        details += _find_unusual_groups(comparison, path, total)
    if total and not (total.observed < total.expected_low and any(not detail.observed for detail in details)):
        yield total
    yield from details


def _list_days(comparison: Comparison) -> list[DayStatistics]:
    return [*comparison.baseline, comparison.current]


def _find_unusual_count(
    comparison: Comparison, counts: dict[date, int], path: str | None = None, group: str | None = None
) -> Anomaly | None:
    if not (series := comparison.get_series(lambda day: math.log1p(counts[day.day]) if day.day in counts else None)):
        return None
    count, (low, high, deviation) = counts[comparison.current.day], _predict_log_count(series)
    if math.expm1(low) < _MIN_PREDICTABLE_COUNT:
        low, high = min(low, series.usual_range[0]), max(high, series.usual_range[1])
    bound = min(max(math.log1p(count), low), high)
    # On the square-root scale, a Poisson count has a standard deviation of 1/2.
    if (
        abs(math.log1p(count) - bound) < max(_MIN_LOG_RATIO, _MIN_Z_SCORE * deviation)
        or 2 * abs(math.sqrt(count + 1) - math.exp(bound / 2)) < _MIN_Z_SCORE + 1
    ):
        return None
    expected = max(round(math.expm1(low - deviation)), 0), round(math.expm1(high + deviation))
    records = format_count(count, "new record")
    message = f"{f'{path}: one group has {records}' if path else records}; {format_usual(expected, '{:,}'.format)}"
    return comparison.make_anomaly("volume", "record_count", count, expected, path=path, group=group, message=message)


def _predict_log_count(series: Series) -> tuple[float, float, float]:
    """Return the lowest and highest plausible prediction for the day, and the standard deviation of a day's noise."""
    changes = series.weekly_changes
    slope = median(changes) / 7 if len(changes) >= 7 else 0
    last_day = max(series.values_by_day)
    levels = Series(
        series.day, {day: value + slope * (last_day - day).days for day, value in series.values_by_day.items()}
    )
    typical_level, weekday_levels = median(levels.values), levels.weekday_values
    if len(weekday_levels) >= 3:
        predictions = [median_low(weekday_levels), median_high(weekday_levels)]
    else:  # Either of one or two may have been an incident.
        predictions = [typical_level, *weekday_levels] if weekday_levels else [min(levels.values), max(levels.values)]
    if len(changes) >= 7:
        deviation = median(abs(change - 7 * slope) for change in changes) / math.sqrt(2)
    else:
        deviation = median(abs(level - typical_level) for level in levels.values)
    # The trend may or may not have continued, and the last week may have set a new level.
    residuals = [
        level - median(replace(levels, day=day).weekday_values) for day, level in [*levels.values_by_day.items()][-7:]
    ]
    offsets = [0, slope * (series.day - last_day).days, median(residuals)]
    return min(predictions) + min(offsets), max(predictions) + max(offsets), _MAD_TO_STANDARD_DEVIATION * deviation


def _find_unusual_groups(comparison: Comparison, path: str, total: Anomaly | None) -> list[Anomaly]:
    fields = {day.day: day.rows.fields.get(path) for day in _list_days(comparison) if day.is_whole}
    counts_by_day = {
        day: field.category_counts if field else {}
        for day, field in fields.items()
        if not field or field.has_all_categories
    }
    if comparison.current.day not in counts_by_day:
        return []
    anomalies = [
        anomaly
        for group in sorted(set().union(*counts_by_day.values()))
        if (
            anomaly := _find_unusual_count(
                comparison, {day: counts.get(group, 0) for day, counts in counts_by_day.items()}, path, group
            )
        )
        and not (total and _follows_total(anomaly, total))
    ]
    anomalies.sort(key=lambda anomaly: abs(anomaly.observed - _get_expected_count(anomaly)), reverse=True)
    return anomalies[:_MAX_REPORTED_GROUPS]


def _get_expected_count(anomaly: Anomaly) -> float:
    return (anomaly.expected_low + anomaly.expected_high) / 2


def _follows_total(group: Anomaly, total: Anomaly) -> bool:
    """Return True if the group's count changed by about the same factor as the total."""
    predicted_count = _get_expected_count(group) * total.observed / max(_get_expected_count(total), 1)
    return abs(math.log((group.observed + 10) / (predicted_count + 10))) < _MIN_LOG_RATIO


def _find_absent_files(comparison: Comparison) -> Iterator[Anomaly]:
    names_by_day = {day.day: set(day.file_names) for day in comparison.baseline}
    candidates = {name for day in comparison.baseline[:2] for name in day.file_names}
    absent_names = [
        name
        for name in sorted(candidates.difference(comparison.current.file_names))
        if (series := comparison.get_series(lambda day: name in names_by_day[day.day]))  # noqa: B023
        and series.get_regular_minimum()
    ]
    is_renamed = comparison.current.file_names and candidates.isdisjoint(comparison.current.file_names)
    if absent_names and not is_renamed:
        files = format_count(len(absent_names), "file that came every day is", "files that came every day are")
        message = f"{files} absent: {join_truncated(absent_names, _MAX_REPORTED_GROUPS)}"
        yield comparison.make_anomaly("volume", "file_records", 0, (1, 1), group=absent_names[0], message=message)
