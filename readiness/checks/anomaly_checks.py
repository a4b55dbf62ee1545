"""The checks `volume`, `drift` and `freshness`, which report what `checks.anomalies` found on each day."""

from functools import partial

from readiness.checks.context import Check, CheckContext, CheckOutcome
from readiness.common.text import format_count, join_truncated
from readiness.contract import Contract
from readiness.contract.paths import FieldPathError
from readiness.contract.schema_tree import get_innermost_item_path
from readiness.model.anomalies import ANOMALY_CHECKS, AnomalyCheck

_MAX_LISTED_MESSAGES = 3
_MAX_LISTED_DAYS = 5


def _check_anomalies(check_id: AnomalyCheck, context: CheckContext) -> CheckOutcome:
    assessments = context.assessments or ()
    anomalies = [anomaly for day in assessments for anomaly in day.anomalies if anomaly.check == check_id]
    if open_anomalies := [anomaly for anomaly in anomalies if not anomaly.acknowledged]:
        if len(assessments) == 1:
            description = join_truncated([anomaly.message for anomaly in open_anomalies], _MAX_LISTED_MESSAGES, ". ")
        else:
            days = list(dict.fromkeys(str(anomaly.day) for anomaly in open_anomalies))
            count = format_count(len(open_anomalies), "anomaly", "anomalies")
            description = f"{count}, on {join_truncated(days, _MAX_LISTED_DAYS)}"
        return CheckOutcome("fail" if context.policy.anomalies.level == "fail" else "warn", description)
    if anomalies:
        return CheckOutcome("pass", format_count(len(anomalies), "acknowledged anomaly", "acknowledged anomalies"))
    reasons = [day.skip_reasons[check_id] for day in assessments if check_id in day.skip_reasons]
    if len(reasons) == len(assessments):
        return CheckOutcome("not_assessed", max(reasons, key=reasons.count))
    if len(assessments) == 1:
        return CheckOutcome("pass", "as on the days before")
    return CheckOutcome("pass", f"as usual on {len(assessments) - len(reasons):,} of {len(assessments):,} days")


def describe_invalid_group_path(contract: Contract, text: str) -> str | None:
    """Return why `anomalies.by` cannot have `text`, if it cannot."""
    try:
        path = contract.parse_path(text)
    except FieldPathError as error:
        return str(error)
    kind = contract.schema_tree.get_node(path).kind
    if get_innermost_item_path(path) or kind in ("struct", "list", "map", "time"):
        return f"`{text}` must be one text, number or boolean in each record"
    return None if text == contract.format_path(path) else f"write `{contract.format_path(path)}`"


ANOMALY_CHECKS_BY_ID: dict[str, Check] = {check_id: partial(_check_anomalies, check_id) for check_id in ANOMALY_CHECKS}
