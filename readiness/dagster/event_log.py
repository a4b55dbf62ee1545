"""Refreshes many days by writing their events directly to Dagster's event log, instead of launching a run for each.

To *refresh* a day (a partition) is to materialize its assets from stored data, without ingesting. A `DatasetBinding`
has one dataset's settings and Dagster names. An `Overview` has an asset's totals over all days.
"""

import logging
import time
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import dagster as dg
from dagster._core.definitions import data_version
from dagster._core.events import StepMaterializationData
from dagster._core.storage.event_log import EventLogStorage

from readiness.common.errors import ReadinessError
from readiness.dagster.asset_results import AssetResult, compute_asset_results
from readiness.dagster.check_evaluations import build_evaluations, fetch_latest_record
from readiness.dagster.dataset_binding import OVERVIEW_CHECK_IDS, DatasetBinding
from readiness.dagster.event_storage import open_event_storage
from readiness.dagster.overview import Overview
from readiness.dagster.tags import LEDGER_ONLY_TAG
from readiness.model.report import VALIDATOR_VERSION


class BulkRefresh(NamedTuple):
    written_days: list[date]
    errors: dict[date, ReadinessError]  # Of the days that could not be read from the ledger.


def write_day_events(
    instance: dg.DagsterInstance, binding: DatasetBinding, days: list[date], deadline: float
) -> BulkRefresh:
    """Write materializations and check results, up to the first day after `deadline` in `time.monotonic()`."""
    dataset, refresh = binding.open_dataset(), BulkRefresh([], {})

    def compute_days() -> Iterator[tuple[date, dict[dg.AssetKey, AssetResult]]]:
        for day in days:
            try:
                tables = compute_asset_results(binding, dataset, day)
            except ReadinessError as error:
                refresh.errors[day] = error
            else:
                yield day, {binding.get_asset_key(table_name): result for table_name, result in tables.items()}
            if time.monotonic() > deadline:
                return

    computed_days = compute_days()
    if not (next_item := next(computed_days, None)):
        return refresh
    # The events need a run: without one, Dagster accepts only one result ever for a check and partition.
    run = instance.add_run(
        dg.DagsterRun(
            binding.qualify_name("refresh"), status=dg.DagsterRunStatus.SUCCESS, tags={LEDGER_ONLY_TAG: "true"}
        )
    )
    overviews = {binding.get_asset_key(name): Overview.load(instance, binding, name) for name in OVERVIEW_CHECK_IDS}
    with open_event_storage(instance) as storage:
        while next_item:
            (day, results), next_item = next_item, next(computed_days, None)
            for asset_key, overview in overviews.items():
                overview.set_day(str(day), results[asset_key].metadata)
            _write_day(storage, run, str(day), results, {} if next_item else overviews)
            refresh.written_days.append(day)
    return refresh


def _write_day(
    storage: EventLogStorage,
    run: dg.DagsterRun,
    partition_key: str,
    results: dict[dg.AssetKey, AssetResult],
    overviews: dict[dg.AssetKey, Overview],
) -> None:
    def write_event(event_type: dg.DagsterEventType, data: StepMaterializationData | dg.AssetCheckEvaluation) -> None:
        event = dg.DagsterEvent(event_type.value, run.job_name, event_specific_data=data)
        storage.store_event(
            dg.EventLogEntry(  # type: ignore[no-untyped-call]
                None, logging.INFO, "", run.run_id, time.time(), job_name=run.job_name, dagster_event=event
            )
        )

    upstream_tags: dict[str, str] = {}
    for asset_key, result in results.items():
        overview = overviews.get(asset_key)
        metadata = (overview.build_metadata() if overview else {}) | result.metadata
        tags = upstream_tags | {
            data_version.CODE_VERSION_TAG: VALIDATOR_VERSION,
            data_version.DATA_VERSION_TAG: result.data_version,
            data_version.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        }
        materialization = dg.AssetMaterialization(asset_key, partition=partition_key, metadata=metadata, tags=tags)
        write_event(dg.DagsterEventType.ASSET_MATERIALIZATION, StepMaterializationData(materialization))

        record = fetch_latest_record(storage, asset_key, partition_key)
        assert record is not None
        evaluations = build_evaluations(asset_key, partition_key, result.checks, record)
        evaluations += build_evaluations(asset_key, None, overview.build_checks() if overview else [], record)
        for evaluation in evaluations:
            write_event(dg.DagsterEventType.ASSET_CHECK_EVALUATION, evaluation)
        # Without these tags, Dagster would show the next asset in the chain as unsynced with this one.
        upstream_tags = {
            data_version.get_input_data_version_tag(asset_key): result.data_version,
            data_version.get_input_event_pointer_tag(asset_key): str(record.storage_id),
        }
