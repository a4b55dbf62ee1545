"""Computes what Dagster records for one day of an asset: its metadata, versions and check results.

A day is a partition, and each asset is one table that is derived from the ledger (the project's SQL catalog and Parquet
files). A `DatasetBinding` has one dataset's settings and Dagster names. `CheckReport.seen` is a check's description of
its result.
"""

from collections.abc import Collection
from datetime import date
from typing import Any, NamedTuple

from readiness.api.dataset import Dataset
from readiness.dagster.check_details import build_check_details, list_verdict_causes
from readiness.dagster.check_evaluations import DetailedCheck
from readiness.dagster.dataset_binding import OVERVIEW_CHECK_IDS, VERDICT_CHECK, DatasetBinding
from readiness.dagster.metadata import build_column_metadata, build_content_metadata
from readiness.dagster.redaction import redact_exceptions
from readiness.dagster.tags import DAY_VERSION_KEY, format_day_version
from readiness.model.report import CheckReport, Report
from readiness.query.day_table_schemas import TABLE_NAMES, TableName, get_table_columns
from readiness.query.day_tables import DayTables
from readiness.reporting.formatting import format_headline, format_identifier, has_known_counts
from readiness.reporting.redaction import remove_record_values

_MISSING_CHECK_REASON = (
    "the ledger's contract does not have this check; materialize raw_reads to ingest under the new contract"
)


class AssetResult(NamedTuple):
    metadata: dict[str, Any]
    data_version: str  # A hash of the table's rows.
    checks: list[DetailedCheck]


@redact_exceptions
def compute_asset_results(
    binding: DatasetBinding,
    dataset: Dataset,
    day: date,
    table_names: Collection[TableName] = TABLE_NAMES,
    ingest_report: Report | None = None,
) -> dict[TableName, AssetResult]:
    """Return results from one snapshot, in dependency order. `ingest_report` is reused if it is still current."""
    with dataset.inspector.open_day_tables(day, ingest_report) as tables:
        day_version = format_day_version(dataset.inspector.get_tables_version(tables))
        return {
            name: _compute_result(binding, tables, name, day_version) for name in TABLE_NAMES if name in table_names
        }


def _compute_result(binding: DatasetBinding, tables: DayTables, table_name: TableName, day_version: str) -> AssetResult:
    report, summary = remove_record_values(tables.report), tables.summarize_table(table_name)
    checks, metadata = _select_checks(report, binding.list_check_ids(table_name)), dict[str, Any]()
    if table_name in OVERVIEW_CHECK_IDS:
        verdict_check, reason = _summarize_checks(report)
        checks.append(verdict_check)
        metadata = {"day": str(tables.day), "verdict": verdict_check.result, "reason": reason}
        metadata |= build_check_details(report, verdict_check)
    if summary.row_count or has_known_counts(report):  # A day without a usable read is not plotted as 0.
        metadata["dagster/partition_row_count"] = summary.row_count
    metadata |= {
        **build_content_metadata(tables, table_name),
        **{f"{check.id} not assessed": check.seen for check in checks if check.result == "not_assessed"},
        "commit": tables.snapshot.commit,
        DAY_VERSION_KEY: day_version,
        **build_column_metadata(binding, get_table_columns(table_name, tables.snapshot.contract)),
    }
    detailed_checks = [DetailedCheck(check, build_check_details(report, check)) for check in checks]
    return AssetResult(metadata, summary.content_hash, detailed_checks)


def _summarize_checks(report: Report) -> tuple[CheckReport, str]:
    """Return the verdict as a check, and its reason: the checks that fail, or else warn, or else the day's status."""
    (day,) = report.days
    causes = list_verdict_causes(report)
    reason = ", ".join(check.id for check in causes)
    reason = reason or (format_headline(report) if day.verdict == "pass" else format_identifier(day.status))
    description = ". ".join(f"{check.id}: {check.seen}" for check in causes) or format_headline(report)
    return CheckReport(id=VERDICT_CHECK, result=day.verdict, seen=description), reason


def _select_checks(report: Report, check_ids: list[str]) -> list[CheckReport]:
    """`check_ids` come from the contract on disk, which can be newer than the contract of `report`."""
    checks_by_id = {check.id: check for check in report.checks}
    return [
        checks_by_id.get(check_id) or CheckReport(id=check_id, result="not_assessed", seen=_MISSING_CHECK_REASON)
        for check_id in check_ids
    ]
