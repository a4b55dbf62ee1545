"""The HTML page of `assess` and `score`."""

from readiness.model.assessment import CHECK_DESCRIPTIONS, Assessment
from readiness.model.scores import LOSS_NAMES, ScoreResult
from readiness.reporting import score_charts, score_tables
from readiness.reporting.html import render_page

_CHECK_DESCRIPTIONS = CHECK_DESCRIPTIONS | {
    "holdout_scored": "Does the holdout have a prediction that can be scored?",
    "forecasts_usable": "Is each prediction valid, and made in time?",
    "outcomes_present": "Does each predicted example have a valid record?",
    "forecasts_frozen": "Did the ledger read each prediction before its outcome?",
}


def render_prediction_html(assessment: Assessment, result: ScoreResult | None = None) -> str:
    """Render the assessment of a task as a self-contained page, with its scores if there is a `result`."""
    context = {
        "assessment": assessment,
        "result": result,
        "checks": [*(result.checks if result else ()), *assessment.checks],
        "check_descriptions": _CHECK_DESCRIPTIONS,
        "loss_name": result and LOSS_NAMES[result.forecast_type][0],
        "score_charts": score_charts,
        "score_tables": score_tables,
    }
    return render_page("prediction.html", context)
