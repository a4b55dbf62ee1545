"""Compute each model's metrics in DuckDB, from the table `predictions`.

The table `timely_forecasts` has one row for each forecast that is scored, censored or without an outcome:

- `forecast_id` is unique. `series_id` identifies a model and a group, and `example_hash` an example.
- `day` is the unit of the bootstrap.
- `prediction` is the probability or the value. A quantile forecast has instead `levels_hash`.
- `label` is the outcome, or null if `is_censored` or `is_missing`. Each loss has a column.
- `entry_duration` and `exit_duration` are the inputs of `sql/scoring/censoring_weights.sql`.

The table `series` has `series_id`, `model` and `group_values`, which is a JSON list.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from readiness.model.scores import (
    CALIBRATION_BIN_COUNT,
    LOSS_NAMES,
    MAX_DAYS_BY_PERIOD,
    CalibrationBin,
    ForecastType,
    GroupValues,
    IntervalCoverage,
    MetricComparison,
    ModelComparison,
    Period,
    PeriodScore,
    Score,
)
from readiness.prediction.bootstrap import Estimates, MetricFormulas, estimate_metrics, format_finite_sql
from readiness.storage.duckdb_session import DuckDBSession, load_query

_MAX_PERIOD_COUNT = 120
_EPSILON = sys.float_info.epsilon  # The log loss of a wrong 0 or 1 would be infinite.

_CREATE_SERIES = """create temp table series as
    select model, group_values,
        row_number() over (order by try_cast(group_values::json as double[]), group_values, model) - 1 as series_id
    from (select distinct model, group_values from predictions where cause is null)"""
# By metric, the loss of one prediction if the outcome is `{label}`.
_LOSS_EXPRESSIONS = {
    "brier": "(prediction - {label}) ** 2",
    "log_loss": f"-ln(least(greatest(if({{label}} = 1, prediction, 1 - prediction), {_EPSILON}), 1 - {_EPSILON}))",
    "mae": "abs(prediction - {label})",
    "rmse": "(prediction - {label}) ** 2",
    # The weighted interval score is twice the mean pinball loss.
    "wis": "2 * (({label} < prediction)::integer - level) * (prediction - {label})",
}
# Ranking each replicate again would cost a pass over every forecast. This is the first-order expansion of that AUC in
# the days' multiplicities, and equals the AUC on the original sample.
_AUC = "sum_positive_placement / sum_positives + sum_negative_deviation / sum_negatives"
_PROBABILITY_FORMULAS = MetricFormulas(
    sums={
        "positives": "weight * label",
        "negatives": "weight * (1 - label)",
        "positive_placement": "weight * label * placement",
        "negative_deviation": "weight * (1 - label) * (placement - series_auc)",
    },
    metrics={
        "auc": f"if(isfinite({_AUC}), least(greatest({_AUC}, 0), 1), null)",
        "base_rate": "sum_positives / sum_weight",
        "skill": "1 - sum_brier * sum_weight / (sum_positives * sum_negatives)",
    },
)
_RATE_FORMULAS = MetricFormulas(
    {"weight": "weight", "hits": "weight * hit"}, {"observed_rate": "sum_hits / sum_weight"}
)
# The input of `_estimate_rates`, for probabilities and for quantiles.
_CALIBRATION_ROWS = f"""select series_id, day, weight, label as hit, prediction as nominal_rate,
    greatest(ceil(round(prediction * {CALIBRATION_BIN_COUNT}, 9)) - 1, 0) as bin from forecasts"""
# Only a duration can be censored, so quantiles have no weights.
_COVERAGE_ROWS = """select series_id, day, 1 as weight, round(abs(1 - 2 * level), 9) as bin, bin as nominal_rate,
        bool_and(if(level < 0.5, prediction <= label, label <= prediction))::integer as hit
    from timely_predictions where label is not null
    group by series_id, forecast_id, day, bin having min(level) < 0.5 and max(level) > 0.5"""
_QUANTILE_FORECASTS = """select * exclude (prediction, level, wis), avg(wis) as wis, sum(hash(level)) as levels_hash
    from timely_predictions group by all"""


def _format_mean(metric_name: str, loss_sum: str, weight_sum: str = "sum_weight") -> str:
    """Return the SQL for a metric, given that for the sums of its losses and of their weights."""
    mean = f"({loss_sum}) / ({weight_sum})"
    return f"sqrt({mean})" if metric_name == "rmse" else mean


class MetricCalculator:
    """Creates the table `forecasts`, which has the scored forecasts with their `weight`."""

    def __init__(self, session: DuckDBSession, forecast_type: ForecastType, group_paths: Sequence[str]) -> None:
        self._session, self._forecast_type, self._loss_names = session, forecast_type, LOSS_NAMES[forecast_type]
        session.execute(_CREATE_SERIES)
        losses = ", ".join(f"{_LOSS_EXPRESSIONS[name].format(label='label')} as {name}" for name in self._loss_names)
        rows_query = f"select *, {losses} from ({load_query('scoring/timely_predictions')})"
        if forecast_type == "quantile":
            session.execute(f"create temp view timely_predictions as {rows_query}")
            rows_query = _QUANTILE_FORECASTS
        session.execute(f"create temp table timely_forecasts as {rows_query}")
        self._series: dict[int, tuple[str | None, GroupValues]] = {
            series_id: (model, dict(zip(group_paths, json.loads(values), strict=True)))
            for series_id, model, values in session.fetch_rows(
                "select series_id, model, group_values from series order by series_id"
            )
        }
        weighted_rows = "select *, 1::double as weight from timely_forecasts"
        if session.fetch_value("select exists (from timely_forecasts where is_censored)"):
            weighted_rows = load_query("scoring/censoring_weights")
        session.execute(f"create temp table forecasts as from ({weighted_rows}) where label is not null")
        day_span = session.fetch_value("select coalesce(max(day) - min(day), 0) from forecasts")
        self.period: Period = next(
            (period for period, days in MAX_DAYS_BY_PERIOD.items() if day_span < days * _MAX_PERIOD_COUNT), "year"
        )

    def compute_scores(self) -> list[Score]:
        """Return the score of each series, in order of group and model."""
        estimates, bounds, over_time = self._estimate_scores(), self._compute_bounds(), self._compute_over_time()
        details: dict[str, dict[int, Any]] = {}
        if self._forecast_type == "probability":
            details["calibration"] = self._compute_calibration()
        elif self._forecast_type == "quantile":
            details["interval_coverage"] = self._compute_interval_coverage()
        scores = []
        for series_id, row_count, day_count, censored_count, missing_count in self._session.fetch_rows(
            """select series_id, count(label), count(distinct day) filter (label is not null),
                      count(*) filter (is_censored), count(*) filter (is_missing)
               from timely_forecasts group by series_id order by series_id"""
        ):
            model, group = self._series[series_id]
            values, intervals = estimates.get(series_id, Estimates({}, {}))
            fields: dict[str, Any] = {name: lists[series_id] for name, lists in details.items()}
            fields |= values | bounds.get(series_id, {})
            scores.append(
                Score(
                    model=model,
                    group=group,
                    row_count=row_count,
                    day_count=day_count,
                    censored_count=censored_count,
                    missing_count=missing_count,
                    intervals=intervals,
                    over_time=over_time[series_id],
                    **fields,
                )
            )
        return scores

    def compare_models(self) -> list[ModelComparison]:
        """Compare each pair of a group's models. A model's forecasts of one example are averaged first."""
        session, names = self._session, self._loss_names
        session.execute(
            f"""create temp table example_losses as
                select series_id, example_hash, min(day) as day, avg(weight) as weight,
                       {", ".join(f"weighted_avg({name}, weight) as {name}" for name in names)}
                from forecasts group by series_id, example_hash"""
        )
        series_count = len(self._series)
        rows_query = f"""with losses as (from example_losses join series using (series_id))
            select one.series_id * {series_count} + other.series_id as series_id, least(one.day, other.day) as day,
                   (one.weight + other.weight) / 2 as weight,
                   {", ".join(f"one.{name} as {name}, other.{name} as other_{name}" for name in names)}
            from losses as one join losses as other using (group_values, example_hash)
            where one.series_id < other.series_id"""
        sums, metrics = {"weight": "weight", "examples": "1"}, {"example_count": "sum_examples"}
        for name in names:
            mean, other_mean = _format_mean(name, f"sum_{name}"), _format_mean(name, f"sum_other_{name}")
            sums |= {name: f"weight * {name}", f"other_{name}": f"weight * other_{name}"}
            metrics |= {name: mean, f"other_{name}": other_mean, f"{name}_difference": f"{mean} - {other_mean}"}
        comparisons = []
        for pair_id, (values, intervals) in estimate_metrics(
            session, rows_query, MetricFormulas(sums, metrics)
        ).items():
            (model, group), (other_model, _) = (self._series[series_id] for series_id in divmod(pair_id, series_count))
            comparisons.append(
                ModelComparison(
                    model=model,
                    other_model=other_model,
                    group=group,
                    example_count=round(values["example_count"] or 0),
                    metrics={
                        name: MetricComparison(
                            value=values[name],
                            other_value=values[f"other_{name}"],
                            difference=values[f"{name}_difference"],
                            interval=intervals.get(f"{name}_difference"),
                        )
                        for name in names
                    },
                )
            )
        return comparisons

    def _estimate_scores(self) -> dict[int, Estimates]:
        rows_query = "from forecasts"
        sums = {"weight": "weight"} | {name: f"weight * {name}" for name in self._loss_names}
        metrics = {name: _format_mean(name, f"sum_{name}") for name in self._loss_names}
        if self._forecast_type == "probability":
            rows_query = load_query("scoring/auc_placements")
            sums, metrics = {**sums, **_PROBABILITY_FORMULAS.sums}, {**metrics, **_PROBABILITY_FORMULAS.metrics}
        return estimate_metrics(self._session, rows_query, MetricFormulas(sums, metrics))

    def _compute_bounds(self) -> dict[int, dict[str, Any]]:
        """Return `best_case` and `worst_case` for each series that has missing outcomes.

        All forecasts of an example share its outcome. An unknown number can give any loss from 0 up.
        """
        bounds: dict[int, dict[str, Any]] = defaultdict(lambda: {"best_case": {}, "worst_case": {}})
        for name in self._loss_names:
            best_loss, worst_loss = "0", "null::double"
            if self._forecast_type == "probability":
                losses = ", ".join(f"sum({_LOSS_EXPRESSIONS[name].format(label=label)})" for label in (0, 1))
                best_loss, worst_loss = f"least({losses})", f"greatest({losses})"
            best_mean, worst_mean = (
                _format_mean(name, f"coalesce(known_loss, 0) + fsum({loss})", "coalesce(known_weight, 0) + sum(weight)")
                for loss in ("best_loss", "worst_loss")
            )
            for series_id, best_case, worst_case in self._session.fetch_rows(
                f"""select series_id, {format_finite_sql(best_mean)}, {format_finite_sql(worst_mean)}
                    from (
                        select series_id, count(*) as weight, {best_loss} as best_loss, {worst_loss} as worst_loss
                        from timely_forecasts where is_missing group by series_id, example_hash
                    ) left join (
                        select series_id, fsum(weight * {name}) as known_loss, fsum(weight) as known_weight
                        from forecasts group by series_id
                    ) using (series_id)
                    group by series_id, known_loss, known_weight"""
            ):
                bounds[series_id]["best_case"][name], bounds[series_id]["worst_case"][name] = best_case, worst_case
        return bounds

    def _compute_over_time(self) -> dict[int, list[PeriodScore]]:
        name = self._loss_names[0]
        scores = defaultdict(list)
        for series_id, start, row_count, value in self._session.fetch_rows(
            f"""select series_id, date_trunc('{self.period}', day)::date, count(*),
                       fsum(weight * {name}) / fsum(weight) as value
                from forecasts group by all having isfinite(value) order by all"""
        ):
            scores[series_id].append(PeriodScore(start=start, row_count=row_count, value=value))
        return scores

    def _compute_calibration(self) -> dict[int, list[CalibrationBin]]:
        bins = defaultdict(list)
        for series_id, index, mean_probability, fields in self._estimate_rates(_CALIBRATION_ROWS):
            lower, upper = index / CALIBRATION_BIN_COUNT, (index + 1) / CALIBRATION_BIN_COUNT
            bins[series_id].append(
                CalibrationBin(lower=lower, upper=upper, mean_probability=mean_probability, **fields)
            )
        return bins

    def _compute_interval_coverage(self) -> dict[int, list[IntervalCoverage]]:
        coverage = defaultdict(list)
        for series_id, level, _, fields in self._estimate_rates(_COVERAGE_ROWS):
            coverage[series_id].append(IntervalCoverage(level=level, **fields))
        return coverage

    def _estimate_rates(self, rows_query: str) -> list[tuple[int, float, float, dict[str, Any]]]:
        """Return, for each series and `bin`, those two, the mean `nominal_rate`, and the fields for the mean `hit`."""
        self._session.execute(
            f"""create temp table bins as
                select row_number() over (order by series_id, bin) as bin_id, series_id, bin, count(*) as row_count,
                       fsum(weight * nominal_rate) / fsum(weight) as nominal_rate
                from ({rows_query}) group by series_id, bin"""
        )
        estimates = estimate_metrics(
            self._session,
            f"select bin_id as series_id, day, weight, hit from ({rows_query}) join bins using (series_id, bin)",
            _RATE_FORMULAS,
        )
        rates = []
        for bin_id, series_id, bin_value, row_count, nominal_rate in self._session.fetch_rows("from bins order by all"):
            values, intervals = estimates[bin_id]
            fields = values | {"row_count": row_count, "interval": intervals.get("observed_rate")}
            rates.append((series_id, bin_value, nominal_rate, fields))
        return rates
