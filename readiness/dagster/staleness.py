"""Finds stale days: those whose latest materializations do not have the ledger's current version of the day.

The *ledger* is the project's store: a SQL catalog and Parquet files. A day is a partition. Its *version* is the last
commit that affected it, whether it is still open for data, and a hash of its anomalies. A `DatasetBinding` has one
dataset's settings and Dagster names.
"""

from collections.abc import Iterator
from datetime import date
from itertools import batched
from typing import Any

import dagster as dg

from readiness.api.inspector import DayVersion
from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.redaction import redact_exceptions
from readiness.dagster.tags import DAY_VERSION_KEY, format_day_version

_FETCH_BATCH_SIZE = 100


@redact_exceptions
def read_ledger_versions(binding: DatasetBinding) -> dict[date, DayVersion]:
    """Return the current version of each day in the ledger that is also a partition."""
    versions = binding.open_dataset().inspector.get_day_versions()
    partition_keys = set(binding.partitions.get_partition_keys())
    return {day: version for day, version in versions.items() if str(day) in partition_keys}


@redact_exceptions
def commit_edited_settings(binding: DatasetBinding) -> None:
    """Commit edited check settings, which gives each day whose verdict may change a new version."""
    binding.open_dataset().writer.commit_settings()


def find_stale_days(
    instance: dg.DagsterInstance, binding: DatasetBinding, ledger_versions: dict[date, DayVersion]
) -> list[date]:
    """Return the days of `ledger_versions` that are stale in at least one asset, oldest first."""
    # By partition key, the version of each day that every asset so far has materialized.
    fresh_versions = {str(day): format_day_version(version) for day, version in ledger_versions.items()}
    for asset_key in binding.asset_keys:
        if not fresh_versions:
            break
        fresh_versions = {
            key: fresh_versions[key]
            for key, metadata in read_partition_metadata(instance, asset_key, set(fresh_versions))
            if metadata.get(DAY_VERSION_KEY) == fresh_versions[key]
        }
    return sorted(day for day in ledger_versions if str(day) not in fresh_versions)


def read_partition_metadata(
    instance: dg.DagsterInstance, asset_key: dg.AssetKey, partition_keys: set[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each of `partition_keys` that is materialized, with the metadata values of its latest materialization."""
    event_type = dg.DagsterEventType.ASSET_MATERIALIZATION
    storage_ids = instance.get_latest_storage_id_by_partition(asset_key, event_type, partition_keys).values()
    for batch in batched(storage_ids, _FETCH_BATCH_SIZE, strict=False):
        records_filter = dg.AssetRecordsFilter(asset_key, storage_ids=list(batch))
        for record in instance.fetch_materializations(records_filter, limit=len(batch)).records:
            if (materialization := record.asset_materialization) and materialization.partition:
                yield materialization.partition, {name: entry.value for name, entry in materialization.metadata.items()}
