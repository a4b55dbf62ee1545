"""The JSON body of an alert. It names checks, fields, numbers and consumers, and has no text from a record."""

from datetime import date

from readiness.common.text import join_truncated
from readiness.model.aggregates import AggregateViolation
from readiness.model.anomalies import Anomaly
from readiness.model.report import Report
from readiness.reporting.formatting import sanitize_text
from readiness.reporting.redaction import remove_record_values

_MAX_TEXT_ITEMS = 5
# These end a code span, or are a mention or a link even inside one, so similar characters replace them.
_CHAT_REPLACEMENTS = str.maketrans(
    "`<>@", "'\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}\N{FULLWIDTH COMMERCIAL AT}"
)


def build_alert_payload(day: date, report: Report, *, has_recovered: bool) -> dict[str, object]:
    """Return the alert for the report of one day. `has_recovered` is true if it stopped failing, or stopped warning."""
    report = remove_record_values(report)
    anomalies = [anomaly for anomaly in report.anomalies if not anomaly.acknowledged]
    problems: list[AggregateViolation | Anomaly] = [*report.aggregates, *anomalies]
    consumers = sorted({consumer for problem in problems for consumer in problem.consumers})
    lines = [f"{report.dataset} {day} {_describe_verdict(report, has_recovered)}"]
    if problems:
        lines.append(join_truncated([_quote_for_chat(problem.message) for problem in problems], _MAX_TEXT_ITEMS, "\n"))
    if consumers:
        lines.append(f"Consumers: {join_truncated(list(map(_quote_for_chat, consumers)), _MAX_TEXT_ITEMS)}")
    return {
        "text": "\n".join(lines),
        "dataset": report.dataset,
        "day": str(day),
        "verdict": report.verdict,
        "checks": [check.model_dump() for check in report.checks if check.result in ("fail", "warn")],
        "stops": report.stops,
        "anomalies": [anomaly.model_dump(mode="json") for anomaly in anomalies],
        "aggregates": [violation.model_dump(mode="json", exclude={"examples"}) for violation in report.aggregates],
        "consumers": consumers,
        "commit": report.commit,
    }


def _describe_verdict(report: Report, has_recovered: bool) -> str:
    parts = [f"has recovered: {report.verdict}"] if has_recovered else []
    for result, verb in (("fail", "fails"), ("warn", "warns")):
        if check_ids := [check.id for check in report.checks if check.result == result]:
            parts.append(f"{verb} {', '.join(check_ids)}")
    if report.stops:
        parts.append(f"stops: {', '.join(report.stops)}")
    return "; ".join(parts)


def _quote_for_chat(text: str) -> str:
    """Return `text` as a code span, because chat tools interpret markup, and field names are user input."""
    return f"`{sanitize_text(text).translate(_CHAT_REPLACEMENTS)}`"
