"""The geometry of the charts of scores. As in `charts`, all coordinates are percentages."""

from collections.abc import Sequence
from datetime import date, timedelta
from math import ceil, floor, log10
from typing import NamedTuple

from readiness.common.text import format_count
from readiness.model.scores import (
    LOSS_NAMES,
    MAX_DAYS_BY_PERIOD,
    CalibrationBin,
    IntervalCoverage,
    Period,
    PeriodScore,
    Score,
    ScoreResult,
)
from readiness.reporting.charts import Chart, ChartColumn, build_plot
from readiness.reporting.formatting import format_percent
from readiness.reporting.score_tables import format_metric, format_series_name

_LABEL_FORMATS = {"day": "{0.day} {0:%b}", "week": "{0.day} {0:%b %Y}", "month": "{0:%b %Y}", "year": "{0.year}"}


class CalibrationPoint(NamedTuple):
    x: float
    y: float
    y_interval: tuple[float, ...]  # Empty if the point has no interval.
    tooltip: str


def build_calibration_points(score: Score) -> list[CalibrationPoint]:
    """Plot the observed rate against the mean probability or, for quantiles, against the interval's level."""
    rates: list[tuple[float, CalibrationBin | IntervalCoverage]] = [
        *((rate.mean_probability, rate) for rate in score.calibration or ()),
        *((rate.level, rate) for rate in score.interval_coverage or ()),
    ]
    return [
        CalibrationPoint(
            x=round(100 * nominal_rate, 1),
            y=round(100 - 100 * rate.observed_rate, 1),
            y_interval=tuple(round(100 - 100 * bound, 1) for bound in rate.interval or ()),
            tooltip=f"predicted {format_percent(nominal_rate)}, observed {format_percent(rate.observed_rate)}, "
            f"in {format_count(rate.row_count, 'forecast')}",
        )
        for nominal_rate, rate in rates
    ]


def build_score_charts(result: ScoreResult, scores: Sequence[Score]) -> list[Chart]:
    """Plot the first loss of each of `scores` by period. The charts have the same axes."""
    period_scores = [period_score for score in scores for period_score in score.over_time]
    if len(starts := {period_score.start for period_score in period_scores}) < 2:
        return []
    all_starts = _list_period_starts(min(starts), max(starts), result.period)
    y_max = _round_up(max(period_score.value for period_score in period_scores))
    charts = []
    for score in scores:
        scores_by_start = {period_score.start: period_score for period_score in score.over_time}
        columns = [_build_column(result, start, scores_by_start.get(start)) for start in all_starts]
        charts.append(Chart(columns, [build_plot(format_series_name(score), columns, [["score"]], y_max)]))
    return charts


def _build_column(result: ScoreResult, start: date, score: PeriodScore | None) -> ChartColumn:
    label = _LABEL_FORMATS[result.period].format(start)
    if score is None:
        return ChartColumn(label, f"{label}: no scored forecast", None)
    metric = f"{LOSS_NAMES[result.forecast_type][0]} {format_metric(score.value)}"
    tooltip = f"{label}: {metric} in {format_count(score.row_count, 'forecast')}"
    return ChartColumn(label, tooltip, {"score": score.value})


def _list_period_starts(first_start: date, last_start: date, period: Period) -> list[date]:
    starts = [first_start]
    while starts[-1] < last_start:
        start = starts[-1] + timedelta(days=MAX_DAYS_BY_PERIOD[period])
        starts.append(start.replace(day=1) if period in ("month", "year") else start)
    return starts


def _round_up(value: float) -> float:
    """Return an upper bound of two significant digits, the second of which is even."""
    if value < 1e-300:
        return 1
    step = 2 * 10.0 ** (floor(log10(value)) - 1)
    return ceil(value / step) * step
