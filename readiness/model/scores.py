"""The result of `score`. The field names of these models are the keys that `--json` prints.

A *prediction* is one record of the task's predictions dataset. A *forecast* is what one model said of one example at
one time: one prediction, or one for each quantile. An example is *censored* if its record was written while it was
still running, before its outcome was determined.
"""

from datetime import date
from typing import Literal

from readiness.common.documents import FrozenModel
from readiness.model.assessment import Assessment
from readiness.model.report import CheckReport

SEED = 0
REPLICATE_COUNT = 1000
CONFIDENCE_LEVEL = 0.95
CALIBRATION_BIN_COUNT = 10

ForecastType = Literal["probability", "value", "quantile"]
Period = Literal["day", "week", "month", "year"]
Interval = tuple[float, float]
MAX_DAYS_BY_PERIOD: dict[Period, int] = {"day": 1, "week": 7, "month": 31, "year": 366}
GroupValues = dict[str, str | int | float | bool | None]  # By each path of `predictions.by`.

# By forecast type, the metrics for which lower is better, starting with the one that is shown over time.
LOSS_NAMES: dict[ForecastType, tuple[str, ...]] = {
    "probability": ("brier", "log_loss"),
    "value": ("mae", "rmse"),
    "quantile": ("wis",),
}


class PredictionCounts(FrozenModel):
    """Each prediction of the holdout is in exactly one count. The last, `no_prediction`, counts examples instead."""

    scored: int = 0
    pending: int = 0  # Its example has no outcome yet, or is censored.
    predicted_late: int = 0
    ended_before_decision: int = 0
    outcome_missing: int = 0  # No record has its example's id.
    outcome_excluded: int = 0  # Its example's record is invalid, in conflict or deleted, or gives no valid outcome.
    prediction_excluded: int = 0
    no_prediction: int = 0  # The running examples of the holdout that no kept prediction names.

    @property
    def prediction_count(self) -> int:
        return sum(count for name, count in self if name != "no_prediction")


class ProofCounts(FrozenModel):
    """The scored predictions, by the strongest evidence that they preceded their outcome."""

    witnessed: int = 0  # The ledger read it before the outcome happened.
    before_ingest: int = 0  # The ledger read it before it read the outcome.
    declared: int = 0  # Only its own timestamp, or a supplied read, says so.


class ExampleCoverage(FrozenModel):
    """The examples that have a record (`seen`), as a share of those that the holdout's predictions name (`total`)."""

    seen: int
    total: int
    share: float | None


class CalibrationBin(FrozenModel):
    """The forecasts with a probability above `lower` and up to `upper`. The first bin includes 0."""

    lower: float
    upper: float
    row_count: int
    mean_probability: float
    observed_rate: float
    interval: Interval | None  # Of `observed_rate`.


class IntervalCoverage(FrozenModel):
    """The share of outcomes within the central interval whose nominal coverage is `level`."""

    level: float
    row_count: int
    observed_rate: float
    interval: Interval | None


class PeriodScore(FrozenModel):
    start: date
    row_count: int
    value: float  # Of the first of `LOSS_NAMES`.


class Score(FrozenModel):
    """The metrics of one model on one group. A metric that does not apply, or is undefined, is None."""

    model: str | None
    group: GroupValues
    row_count: int  # Scored forecasts.
    day_count: int
    censored_count: int  # Forecasts of censored examples, whose weight the scored ones carry.
    missing_count: int  # Forecasts whose outcome is missing or excluded.
    brier: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    base_rate: float | None = None
    skill: float | None = None  # 1 - `brier` / the Brier score of always predicting `base_rate`.
    mae: float | None = None
    rmse: float | None = None
    wis: float | None = None
    intervals: dict[str, Interval]  # By metric. Empty for fewer than two days.
    # By metric, its bounds over every value of the missing outcomes. A bound that is infinite is None.
    best_case: dict[str, float | None] | None = None
    worst_case: dict[str, float | None] | None = None
    calibration: list[CalibrationBin] | None = None
    interval_coverage: list[IntervalCoverage] | None = None
    over_time: list[PeriodScore]


class MetricComparison(FrozenModel):
    value: float | None
    other_value: float | None
    difference: float | None  # Negative if `model` is better than `other_model`.
    interval: Interval | None


class ModelComparison(FrozenModel):
    """Two models on the scored examples that both have, each of which weighs the same."""

    model: str | None
    other_model: str | None
    group: GroupValues
    example_count: int
    metrics: dict[str, MetricComparison]


class BootstrapSettings(FrozenModel):
    seed: int = SEED
    replicates: int = REPLICATE_COUNT
    level: float = CONFIDENCE_LEVEL


class ScoreResult(FrozenModel):
    """How the predictions of a task's holdout did."""

    task: str
    status: Literal["scored", "ready", "not_ready"]  # `scored` if the task is ready and a prediction was scored.
    commit: int | None  # It applies to every dataset of the task.
    as_of: str | None
    forecast_type: ForecastType
    checks: list[CheckReport]
    counts: PredictionCounts
    exclusion_causes: dict[str, int]  # The parts of `prediction_excluded`.
    outside_holdout: int  # The predictions that are in no count: before `holdout_from`, or outside the range of days.
    coverage: ExampleCoverage
    frozen: ProofCounts
    scores: list[Score]
    comparisons: list[ModelComparison]
    period: Period  # Of `over_time`.
    bootstrap: BootstrapSettings = BootstrapSettings()
    synthetic: bool
    notes: list[str]
    assessment: Assessment
