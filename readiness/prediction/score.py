"""Score the predictions of a task's holdout."""

from readiness.common.errors import Refused
from readiness.common.output_files import PathLike
from readiness.model.assessment import SYNTHETIC_NOTE, Assessment
from readiness.model.scores import ExampleCoverage, PredictionCounts, ProofCounts, ScoreResult
from readiness.prediction import score_checks
from readiness.prediction.assessment import assess_examples
from readiness.prediction.examples import open_examples
from readiness.prediction.metrics import MetricCalculator
from readiness.prediction.predictions import PredictionColumns, create_predictions_table
from readiness.prediction.score_rows import write_score_rows
from readiness.prediction.task_view import TaskView
from readiness.storage.duckdb_session import DuckDBSession

_CENSORING_NOTE = (
    "Some examples were still running when they were recorded. The scored ones carry their weight, by Kaplan-Meier, "
    "which assumes that censoring is independent of the outcome and of the prediction."
)
_QUANTILE_LEVELS_NOTE = (
    "The forecasts do not all have the same quantile levels, so their `wis` is not comparable. "
    "The quantiles of one forecast need the same event time."
)
_CROSSED_QUANTILES_NOTE = "Some forecasts have a higher value at a lower quantile level. They are scored as they are."
_HAS_CROSSED_QUANTILES = """select exists (
    from timely_predictions qualify prediction < lag(prediction) over (partition by forecast_id order by level))"""
_HAS_MIXED_LEVELS = "select count(distinct levels_hash) > 1 from forecasts"
_COUNT_UNPREDICTED = """select count(*) from (from examples where is_holdout and is_running) as example
    anti join predictions on example.id = predictions.example_id"""
_COUNT_NAMED_EXAMPLES = """select count(record_state), count(*) from (
    select distinct example_key, record_state from predictions
    where status <> 'outside_holdout' and example_key is not null
        and (record_state is not null or status = 'outcome_missing'))"""


def score_task(view: TaskView, *, allow_failed: bool = False, rows_path: PathLike | None = None) -> ScoreResult:
    """Return the scores, and write a row for each prediction of the holdout to the Parquet file `rows_path`.

    Raises:
        SettingsError: If the task has no `predictions`, or they do not fit the contracts.
        Refused: If the task is not ready, unless `allow_failed`.
    """
    with view.locate_errors():
        if (settings := view.settings.predictions) is None:
            raise ValueError("it has no `predictions` to score; `readiness assess` needs none")
    with open_examples(view, with_unusable_copies=True) as examples:
        session, columns = examples.session, PredictionColumns(view, settings)
        with view.locate_errors("predictions", "value"):
            if examples.columns.is_binary and columns.forecast_type != "probability":
                raise ValueError("the outcome is a boolean, so its predictions need `probability` instead")
        assessment = assess_examples(examples)
        if not allow_failed:
            _require_ready(assessment)
        report = create_predictions_table(examples, columns)
        calculator = MetricCalculator(session, columns.forecast_type, settings.by)
        scores, status_counts = calculator.compute_scores(), _count_by(session, "status")
        outside_count = status_counts.pop("outside_holdout", 0)
        counts = PredictionCounts(**status_counts, no_prediction=session.fetch_value(_COUNT_UNPREDICTED))
        causes = _count_by(session, "if(status = 'prediction_excluded', cause, null)")
        frozen = ProofCounts(**_count_by(session, "proof"))
        seen_count, total_count = session.fetch_rows(_COUNT_NAMED_EXAMPLES)[0]
        has_quantiles = columns.forecast_type == "quantile"
        optional_notes = {
            SYNTHETIC_NOTE: report.provenance.get("synthetic"),
            _CENSORING_NOTE: any(score.censored_count for score in scores),
            _QUANTILE_LEVELS_NOTE: has_quantiles and session.fetch_value(_HAS_MIXED_LEVELS),
            _CROSSED_QUANTILES_NOTE: has_quantiles and session.fetch_value(_HAS_CROSSED_QUANTILES),
        }
        notes = list(dict.fromkeys([*assessment.notes, *(note for note, applies in optional_notes.items() if applies)]))
        result = ScoreResult(
            task=view.name,
            status="scored" if counts.scored and assessment.status == "ready" else assessment.status,
            commit=assessment.commit,
            as_of=assessment.as_of,
            forecast_type=columns.forecast_type,
            checks=[
                score_checks.check_scored(counts, assessment, outside_count),
                score_checks.check_predictions(counts, causes, report),
                score_checks.check_outcomes(counts),
                score_checks.check_frozen(frozen),
            ],
            counts=counts,
            exclusion_causes=causes,
            outside_holdout=outside_count,
            coverage=ExampleCoverage(
                seen=seen_count, total=total_count, share=seen_count / total_count if total_count else None
            ),
            frozen=frozen,
            scores=scores,
            comparisons=calculator.compare_models(),
            period=calculator.period,
            synthetic=SYNTHETIC_NOTE in notes,
            notes=notes,
            assessment=assessment,
        )
        if rows_path:
            write_score_rows(session, result, rows_path)
    return result


def _require_ready(assessment: Assessment) -> None:
    if assessment.status != "ready":
        lines = [f"the task `{assessment.task}` is not ready:"]
        lines += [f"  {check.id}: {check.seen}" for check in assessment.checks if check.result == "fail"]
        raise Refused("\n".join([*lines, "To score it anyway, use `allow_failed`."]), parameters=["allow_failed"])


def _count_by(session: DuckDBSession, expression: str) -> dict[str, int]:
    sql = f"select {expression} as name, count(*) from predictions where name is not null group by name order by name"
    return dict(session.fetch_rows(sql))
