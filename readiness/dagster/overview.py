"""What an asset's overview page shows about all days: the failed days, the days with warnings and the row count.

That page has only the latest materialization and each check's latest evaluation, whatever their partition. So each run
adds these totals to them. They are computed from the latest materialization of each day (partition), because a report
of the whole dataset would read the index of every day.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import dagster as dg

from readiness.common.text import format_count, join_truncated
from readiness.dagster.check_evaluations import DetailedCheck, fetch_latest_record
from readiness.dagster.dataset_binding import (
    FAILED_DAYS_CHECK,
    OVERVIEW_CHECK_IDS,
    WARNINGS_CHECK,
    DatasetBinding,
)
from readiness.dagster.staleness import read_partition_metadata
from readiness.model.report import CheckReport, CheckResult
from readiness.query.day_table_schemas import TableName
from readiness.reporting.markdown import escape_markdown

_MAX_LINKED_DAYS = 8  # Dagster puts Markdown of 1,000 characters or more behind a link.
_MAX_LISTED_DAYS = 31


class DayOutcome(NamedTuple):
    verdict: str
    reason: str  # The checks that have `verdict` as their result, or else the day's status.
    row_count: int


@dataclass
class Overview:
    """The outcome of each day, by partition key, as one of the assets in `OVERVIEW_CHECK_IDS` shows it."""

    table_name: TableName
    outcomes: dict[str, DayOutcome]

    @classmethod
    def load(cls, instance: dg.DagsterInstance, binding: DatasetBinding, table_name: TableName) -> Self:
        overview, partition_keys = cls(table_name, {}), set(binding.partitions.get_partition_keys())
        for key, metadata in read_partition_metadata(instance, binding.get_asset_key(table_name), partition_keys):
            if "reason" in metadata:  # Absent from a materialization that a user reported.
                overview.set_day(key, metadata)
        return overview

    def set_day(self, partition_key: str, metadata: Mapping[str, Any]) -> None:
        row_count = metadata.get("dagster/partition_row_count", 0)
        self.outcomes[partition_key] = DayOutcome(metadata["verdict"], metadata["reason"], row_count)

    def get_reasons(self, verdict: str) -> dict[str, str]:
        """Return the reason of each day with `verdict`, oldest first. Having no records yet is not a warning."""
        return {
            key: outcome.reason
            for key, outcome in sorted(self.outcomes.items())
            if outcome.verdict == verdict and outcome.reason != "pending"
        }

    def format_day_count(self, verdict: str) -> str:
        return f"{len(self.get_reasons(verdict)) or 'none'} of {format_count(len(self.outcomes), 'day')}"

    def build_metadata(self) -> dict[str, Any]:
        metadata = {"failed_days": self._build_links("fail"), "days_with_warnings": self._build_links("warn")}
        if self.table_name != "kept_set":
            return metadata
        return metadata | {"dagster/row_count": sum(outcome.row_count for outcome in self.outcomes.values())}

    def build_checks(self) -> list[DetailedCheck]:
        checks = [self._build_check(FAILED_DAYS_CHECK, "fail"), self._build_check(WARNINGS_CHECK, "warn")]
        return [detailed for detailed in checks if detailed.check.id in OVERVIEW_CHECK_IDS[self.table_name]]

    def _build_check(self, check_id: str, verdict: CheckResult) -> DetailedCheck:
        days = [f"{key} ({reason})" for key, reason in reversed(self.get_reasons(verdict).items())]
        check = CheckReport(id=check_id, result=verdict if days else "pass", seen=self.format_day_count(verdict))
        return DetailedCheck(check, {"days": join_truncated(days, _MAX_LISTED_DAYS)} if days else {})

    def _build_links(self, verdict: str) -> Any:
        """Return Markdown that links the latest days with `verdict` to their partitions of the same asset."""
        items = [
            f"[{key}]({format_partition_query(key)}) {escape_markdown(reason)}"
            for key, reason in reversed(self.get_reasons(verdict).items())
        ]
        if len(items) > _MAX_LINKED_DAYS:
            items[_MAX_LINKED_DAYS:] = [f"and {len(items) - _MAX_LINKED_DAYS:,} earlier"]
        return dg.MetadataValue.md("\n- ".join([f"**{self.format_day_count(verdict)}**", *items]))


def format_partition_query(partition_key: str) -> str:
    """Return the query string that opens `partition_key` on an asset's page."""
    return f"?view=partitions&partition={partition_key}"


def find_day_with_outdated_overview(instance: dg.DagsterInstance, binding: DatasetBinding) -> str | None:
    """Return the partition key of a latest materialization whose totals or checks are outdated."""
    for table_name in OVERVIEW_CHECK_IDS:
        asset_key = binding.get_asset_key(table_name)
        record = fetch_latest_record(instance, asset_key)
        if not record or not record.asset_materialization:
            continue
        check_key = dg.AssetCheckKey(asset_key, FAILED_DAYS_CHECK)
        execution = instance.get_latest_asset_check_evaluation_record(check_key)
        if execution and (run := instance.get_run_by_id(execution.run_id)) and run.is_failure:
            return None  # A refresh would hide the failure.
        expected = dg.AssetMaterialization(
            asset_key, metadata=Overview.load(instance, binding, table_name).build_metadata()
        )
        has_current_totals = expected.metadata.items() <= record.asset_materialization.metadata.items()
        if not (has_current_totals and execution and execution.run_id == record.run_id):
            return record.partition_key
    return None
