"""Converts check results to Dagster's evaluations, so that only a failure is red.

Dagster's partition bar is red for a skipped check and for every evaluation that did not pass, whatever its severity.
`CheckReport.seen` is a check's description of its result.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.storage.event_log import EventLogStorage

from readiness.model.report import CheckReport, CheckResult

# One page renders a description as Markdown and another as plain text, so it has no text from a project.
_DESCRIPTIONS: dict[CheckResult, str] = {
    "pass": "Passed.",
    "warn": "Warning. The data can be used.",
    "fail": "Failed.",
    "not_assessed": "Not assessed. This is not a failure.",
}


class DetailedCheck(NamedTuple):
    check: CheckReport
    details: Mapping[str, Any] = {}  # Additional metadata.


def fetch_latest_record(
    storage: dg.DagsterInstance | EventLogStorage, asset_key: dg.AssetKey, partition_key: str | None = None
) -> dg.EventLogRecord | None:
    """Return the latest materialization of `partition_key`, or of any partition if it is None."""
    records_filter = dg.AssetRecordsFilter(asset_key, [partition_key] if partition_key else None)
    return next(iter(storage.fetch_materializations(records_filter, limit=1).records), None)


def build_evaluations(
    asset_key: dg.AssetKey, partition_key: str | None, checks: Iterable[DetailedCheck], record: dg.EventLogRecord | None
) -> list[dg.AssetCheckEvaluation]:
    """Return evaluations of the materialization `record`. `partition_key` is None for unpartitioned checks."""
    target = None
    if record:
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    # An unpartitioned check has no partition bar, so Dagster shows its warning in yellow.
    failing_results = ("fail",) if partition_key else ("fail", "warn")
    return [
        dg.AssetCheckEvaluation(
            asset_key=asset_key,
            check_name=check.id,
            partition=partition_key,
            passed=check.result not in failing_results,
            # Dagster colors a check's failures on all days by the severity of its latest evaluation.
            severity=dg.AssetCheckSeverity("WARN" if check.result == "warn" and not partition_key else "ERROR"),
            description=_DESCRIPTIONS[check.result],
            metadata={"result": check.result, "seen": check.seen, **details},
            # Without a target, the evaluation replaces the day's earlier one, and the day is gray in the bar.
            target_materialization_data=None if check.result == "not_assessed" else target,
        )
        for check, details in checks
    ]
