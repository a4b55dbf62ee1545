"""The checks of `score`. Each warns of a reason to doubt the scores, and none fails."""

from collections.abc import Mapping

from readiness.common.text import format_count, join_truncated
from readiness.model.assessment import Assessment
from readiness.model.report import CheckReport, Report
from readiness.model.scores import PredictionCounts, ProofCounts

_MAX_LISTED_DAYS = 3


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def check_scored(counts: PredictionCounts, assessment: Assessment, outside_count: int) -> CheckReport:
    seen = f"{counts.scored:,} of {format_count(counts.prediction_count, 'prediction')} scored"
    if not assessment.holdout.examples:
        seen += "; the holdout has no examples"
    if not counts.prediction_count and outside_count:
        seen += f"; {format_count(outside_count, 'prediction')} outside the holdout"
    if counts.no_prediction:
        seen += f"; {format_count(counts.no_prediction, 'example')} without a prediction"
    return CheckReport(id="holdout_scored", result="pass" if counts.scored else "warn", seen=seen)


def check_predictions(counts: PredictionCounts, exclusion_causes: Mapping[str, int], report: Report) -> CheckReport:
    """`report` is that of the predictions' dataset."""
    failed_days = [str(day.day) for day in report.days if day.verdict == "fail"]
    problems = [
        exclusion_causes and f"{counts.prediction_excluded:,} excluded: {_format_counts(exclusion_causes)}",
        counts.predicted_late and f"{counts.predicted_late:,} made too late",
        report.counts.deleted and f"{report.counts.deleted:,} erased or expired, and in no count",
        failed_days and f"{report.dataset} fails on {join_truncated(failed_days, _MAX_LISTED_DAYS)}",
    ]
    seen = "; ".join(problem for problem in problems if isinstance(problem, str))
    return CheckReport(id="forecasts_usable", result="warn" if seen else "pass", seen=seen or "0 excluded, 0 late")


def check_outcomes(counts: PredictionCounts) -> CheckReport:
    seen = f"{format_count(counts.outcome_missing, 'prediction')} without a record of the outcome"
    if counts.outcome_excluded:
        seen += f", {counts.outcome_excluded:,} with an excluded or invalid one"
    if not counts.outcome_missing + counts.outcome_excluded:
        return CheckReport(id="outcomes_present", result="pass", seen=seen)
    seen += "; outcomes are not missing at random, so see the best and the worst case"
    return CheckReport(id="outcomes_present", result="warn", seen=seen)


def check_frozen(frozen: ProofCounts) -> CheckReport:
    if not (seen := _format_counts(dict(frozen))):
        return CheckReport(id="forecasts_frozen", result="not_assessed", seen="no prediction was scored")
    if frozen.before_ingest or frozen.declared:
        seen += "; only a witnessed prediction is proven to precede its outcome"
        return CheckReport(id="forecasts_frozen", result="warn", seen=seen)
    return CheckReport(id="forecasts_frozen", result="pass", seen=seen)
