"""The tables of a score result, which the text and the HTML renderers share."""

from collections.abc import Iterable
from typing import NamedTuple

from readiness.model.scores import LOSS_NAMES, GroupValues, Interval, Score, ScoreResult
from readiness.reporting.formatting import format_percent

_COUNT_DESCRIPTIONS = {
    "scored": "made in time, with an outcome",
    "pending": "no outcome yet, or censored",
    "predicted_late": "made after the decision or the outcome",
    "ended_before_decision": "the example needed no prediction",
    "outcome_missing": "no record of the example",
    "outcome_excluded": "the example's record or label is invalid",
    "prediction_excluded": "invalid, repeated or in conflict",
    "no_prediction": "examples that no model predicted",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""


class Table(NamedTuple):
    title: str
    description: str
    headings: list[str]
    rows: list[list[Cell]]  # The first cell names the row, and the others are numbers.


def format_metric(value: float | None) -> str:
    if value is None:
        return "n/a"
    if value and not 0.0001 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{4 if abs(value) < 10 else 1}f}"


def format_series_name(score: Score) -> str:
    return _format_name([score.model], score.group)


def list_counts(result: ScoreResult) -> list[tuple[str, int, str]]:
    """Return the name, value and description of `scored`, and of each other count that is not zero."""
    return [(name, count, _COUNT_DESCRIPTIONS[name]) for name, count in result.counts if count or name == "scored"]


def build_tables(result: ScoreResult) -> list[Table]:
    """Return the tables that have rows."""
    losses, scores = LOSS_NAMES[result.forecast_type], result.scores
    metrics = [*losses, *(("auc", "skill", "base_rate") if result.forecast_type == "probability" else ())]
    tables = [
        Table(
            "Scores",
            f"With {result.bootstrap.level:.0%} intervals from a bootstrap over days. "
            f"Lower is better for {' and '.join(losses)}.",
            ["model", "forecasts", *metrics],
            [
                [Cell(format_series_name(score)), Cell(f"{score.row_count:,}")]
                + [_format_cell(getattr(score, name), score.intervals.get(name)) for name in metrics]
                for score in scores
            ],
        ),
        Table(
            "Interval coverage",
            "The share of outcomes within each central interval.",
            ["model", "level", "forecasts", "observed"],
            [
                [
                    Cell(format_series_name(score)),
                    Cell(format_percent(coverage.level)),
                    Cell(f"{coverage.row_count:,}"),
                    _format_cell(coverage.observed_rate, coverage.interval),
                ]
                for score in scores
                for coverage in score.interval_coverage or ()
            ],
        ),
        Table(
            "Best and worst case",
            "The bounds of each score over all values of the missing outcomes.",
            ["model", "missing", *(f"{case} {name}" for name in losses for case in ("best", "worst"))],
            [
                [Cell(format_series_name(score)), Cell(f"{score.missing_count:,}")]
                + [
                    Cell("unbounded" if case[name] is None else format_metric(case[name]))
                    for name in losses
                    for case in (score.best_case, score.worst_case)
                ]
                for score in scores
                if score.best_case and score.worst_case
            ],
        ),
        Table(
            "Differences on shared examples",
            "Below zero, the first model is better.",
            ["models", "examples", *losses],
            [
                [Cell(_format_name([pair.model, pair.other_model], pair.group)), Cell(f"{pair.example_count:,}")]
                + [_format_cell(pair.metrics[name].difference, pair.metrics[name].interval) for name in losses]
                for pair in result.comparisons
            ],
        ),
    ]
    return [table for table in tables if table.rows]


def _format_name(models: Iterable[str | None], group: GroupValues) -> str:
    model_names = " vs ".join("(unnamed)" if model is None else model for model in models)
    return ", ".join([model_names, *(f"{path}={'null' if value is None else value}" for path, value in group.items())])


def _format_cell(value: float | None, interval: Interval | None) -> Cell:
    return Cell(format_metric(value), " to ".join(map(format_metric, interval or ())))
