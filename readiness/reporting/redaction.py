"""Remove what comes from records from a report, before it goes where `erase` cannot reach: to Dagster or a webhook."""

from readiness.model.report import Report
from readiness.reporting.formatting import get_group_label


def remove_record_values(report: Report) -> Report:
    """Return `report` without record ids, the values in the anomalies' `group`, and the aggregates' examples."""
    findings = [
        finding.model_copy(
            update={"examples": [example.model_copy(update={"id": None}) for example in finding.examples]}
        )
        for finding in report.findings
    ]
    anomalies = [
        anomaly.model_copy(update={"group": None}) if get_group_label(anomaly) == "value" else anomaly
        for anomaly in report.anomalies
    ]
    aggregates = [violation.model_copy(update={"examples": []}) for violation in report.aggregates]
    return report.model_copy(update={"findings": findings, "anomalies": anomalies, "aggregates": aggregates})
