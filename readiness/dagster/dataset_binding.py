"""`DatasetBinding`: the names, asset keys and partitions that the Dagster definitions of one dataset share."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import dagster as dg

import readiness
from readiness.api.dataset import Dataset
from readiness.checks.builtin import BUILTIN_CHECKS
from readiness.checks.extension import get_check_extensions
from readiness.checks.runner import get_checks
from readiness.common import timestamps
from readiness.common.errors import ReadinessError
from readiness.common.output_files import PathLike
from readiness.config.loading import find_settings_file
from readiness.config.settings import DatasetSettings
from readiness.contract import Contract
from readiness.model.aggregates import AGGREGATES_CHECK
from readiness.model.anomalies import ANOMALY_CHECKS
from readiness.query.day_table_schemas import TABLE_NAMES, TableName

VERDICT_CHECK, FAILED_DAYS_CHECK, WARNINGS_CHECK = "verdict", "no_failed_days", "no_warnings"
# The assets that have `VERDICT_CHECK` for each day, with their unpartitioned checks of all days.
OVERVIEW_CHECK_IDS: dict[TableName, tuple[str, ...]] = {
    "kept_set": (FAILED_DAYS_CHECK,),
    "readiness_report": (FAILED_DAYS_CHECK, WARNINGS_CHECK),
}
# The asset that shows each check. A dataset has one asset for each of the tables that are derived for a day.
_TABLES_BY_CHECK_ID: dict[str, TableName] = {
    "provenance": "raw_reads",
    "reads_usable": "parsed_stores",
    "lines_open": "parsed_stores",
    "no_conflicts": "conflict_index",
    "records_complete": "kept_set",
    "availability": "kept_set",
    **dict.fromkeys([AGGREGATES_CHECK, *ANOMALY_CHECKS], "kept_set"),
}


@dataclass(frozen=True)
class DatasetBinding:
    """A dataset as it was when the definitions were loaded. Runs and ticks use `open_dataset`."""

    settings_file: Path
    name: str
    settings: DatasetSettings
    partitions: dg.DailyPartitionsDefinition
    contract: Contract | None  # None if there is a `load_error`.
    load_error: str | None  # Why the contract or the stored data failed to load.

    @property
    def group_name(self) -> str:
        return self.name.replace("-", "_")

    @property
    def io_manager_key(self) -> str:
        return self.qualify_name("readiness_tables")

    @property
    def asset_keys(self) -> list[dg.AssetKey]:
        return [self.get_asset_key(table_name) for table_name in TABLE_NAMES]

    def open_dataset(self) -> Dataset:
        """Reopen the project, so that Dagster's long-running processes use the current settings and contract."""
        return readiness.open(self.settings_file)[self.name]

    def qualify_name(self, name: str) -> str:
        """Prefix the name of an op, job, schedule, sensor or resource, to make it unique among datasets."""
        prefix = "dataset_" if self.name[0].isdigit() else ""  # A resource key must start with a letter.
        return f"{prefix}{self.group_name}_{name}"

    def get_asset_key(self, table_name: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, table_name])

    def list_check_ids(self, table_name: TableName) -> list[str]:
        """Return the ids of the report's checks that are attached to the asset of `table_name`."""
        checks = get_checks(self.contract) if self.contract else BUILTIN_CHECKS
        return [check_id for check_id in checks if _get_checked_table(check_id) == table_name]


def load_dataset_bindings(project: PathLike | None) -> list[DatasetBinding]:
    """Return a binding for each dataset of `project`, including those that fail to load."""
    settings_file = find_settings_file(project).absolute()
    return [_bind_dataset(settings_file, dataset) for dataset in readiness.open(settings_file).values()]


def _bind_dataset(settings_file: Path, dataset: Dataset) -> DatasetBinding:
    first_day, contract, load_error = dataset.settings.start, None, None
    try:
        first_day = first_day or dataset.inspector.get_first_day()
        contract = dataset.contract
    except ReadinessError as error:
        load_error = str(error)
    partitions = _build_partitions(dataset.settings, first_day)
    return DatasetBinding(settings_file, dataset.name, dataset.settings, partitions, contract, load_error)


def _build_partitions(settings: DatasetSettings, first_day: date | None) -> dg.DailyPartitionsDefinition:
    first_day = first_day or settings.get_day(timestamps.get_current_time())
    return dg.DailyPartitionsDefinition(
        start_date=str(min(first_day, settings.end or first_day)),
        end_date=str(settings.end + timedelta(days=1)) if settings.end else None,  # Exclusive.
        timezone=settings.timezone,
        end_offset=1,  # Today is a partition.
    )


def _get_checked_table(check_id: str) -> TableName:
    if any(check_id in extension.duplicate_check_ids for extension in get_check_extensions()):
        return "conflict_index"
    # The remaining checks are about individual records.
    return _TABLES_BY_CHECK_ID.get(check_id, "validated_records")
