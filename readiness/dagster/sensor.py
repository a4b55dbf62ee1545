"""The sensor that keeps Dagster in sync with the ledger, which other processes also write to.

To refresh a day is to materialize its assets from the ledger, without ingesting.

The *ledger* is the project's store: a SQL catalog and Parquet files. A day is a partition, and is *pending* until it
has ended and the dataset's `grace` period has elapsed. Its *version* is the last commit that affected it, with a
hash of its anomalies, and it is *stale* if Dagster shows another version.
"""

import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import islice

import dagster as dg
import msgspec
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES

from readiness.api.inspector import DayVersion
from readiness.common.text import format_count
from readiness.dagster.check_evaluations import fetch_latest_record
from readiness.dagster.dataset_binding import OVERVIEW_CHECK_IDS, DatasetBinding
from readiness.dagster.erasure import delete_explain_runs
from readiness.dagster.event_log import write_day_events
from readiness.dagster.overview import find_day_with_outdated_overview
from readiness.dagster.staleness import commit_edited_settings, find_stale_days, read_ledger_versions
from readiness.dagster.tags import LEDGER_ONLY_TAG, REFRESH_ID_TAG, format_day_version

# A run takes seconds to start. For more days than this, the sensor writes the events itself.
_MAX_RUNS_PER_TICK = 10
_WRITE_TIMEOUT_SECONDS = 20  # Below Dagster's time limit for a tick.
# An unfinished run with no update for this long has probably lost its worker.
_RUN_INACTIVITY_TIMEOUT = timedelta(hours=1)


class _Cursor(msgspec.Struct):
    # A day whose version is at or below this commit is neither stale nor pending. It is compared again only if an
    # earlier day changes or its materializations are deleted.
    commit: int = 0
    storage_id: int = (
        0  # The latest actual or planned materialization when the overviews were last compared with the days.
    )


def build_ledger_sensor(binding: DatasetBinding) -> dg.SensorDefinition:
    refresh_job = dg.define_asset_job(
        binding.qualify_name("refresh"),
        binding.asset_keys,
        description="Materializes a day from the ledger. It reads no source and commits nothing.",
        run_tags={LEDGER_ONLY_TAG: "true"},
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(
        name=binding.qualify_name("ledger"),
        job=refresh_job,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Refreshes each day that changed in the ledger, as by a conflict, a withdrawal or another ingest.",
    )
    def refresh_stale_days(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        # Runs are listed first. Otherwise a run that finishes during the tick would leave its day looking both stale
        # and idle.
        active_partitions = _find_active_partitions(context.instance, binding)
        commit_edited_settings(binding)
        delete_explain_runs(context.instance, binding)
        versions, cursor = read_ledger_versions(binding), _Cursor()
        with suppress(msgspec.DecodeError):  # Without a valid cursor, every day is compared.
            cursor = msgspec.json.decode(context.cursor or "", type=_Cursor)
        stale_days = _find_stale_days_and_update_cursor(context.instance, binding, versions, cursor)
        if not stale_days and not active_partitions:
            _repair_overviews(context.instance, binding, cursor)
        context.update_cursor(msgspec.json.encode(cursor).decode())
        due_days = [day for day in stale_days if str(day) not in active_partitions]
        skip_reason = "No day is due for a refresh."
        if len(due_days) > _MAX_RUNS_PER_TICK:
            refresh = write_day_events(context.instance, binding, due_days, time.monotonic() + _WRITE_TIMEOUT_SECONDS)
            written_days = format_count(len(refresh.written_days), "day")
            skip_reason = f"Refreshed {written_days} of {len(due_days):,} without launching runs."
            due_days = list(refresh.errors)  # A run of its own shows each error, and is retried with a backoff.
        requests = (_build_run_request(context.instance, binding, day, versions[day]) for day in due_days)
        return list(islice(filter(None, requests), _MAX_RUNS_PER_TICK)) or dg.SkipReason(skip_reason)

    return refresh_stale_days


def _find_stale_days_and_update_cursor(
    instance: dg.DagsterInstance, binding: DatasetBinding, versions: dict[date, DayVersion], cursor: _Cursor
) -> list[date]:
    latest_commit = max((version.commit for version in versions.values()), default=0)
    cursor_commit = cursor.commit if cursor.commit <= latest_commit else 0  # Otherwise the ledger was replaced.
    # A commit to one day can change the anomalies of every later day.
    first_changed_day = min((day for day, version in versions.items() if version.commit > cursor_commit), default=None)
    materialized_keys = set.intersection(
        *(set(instance.get_materialized_partitions(key)) for key in binding.asset_keys)
    )
    changed_versions = {
        day: version
        for day, version in versions.items()
        if (first_changed_day and day >= first_changed_day) or str(day) not in materialized_keys
    }
    stale_days = find_stale_days(instance, binding, changed_versions)
    # The cursor stays below every day that a later tick must compare again.
    cursor_limits = [version.commit - 1 for day, version in versions.items() if version.is_pending or day in stale_days]
    cursor.commit = min(cursor_limits, default=latest_commit)
    return stale_days


def _repair_overviews(instance: dg.DagsterInstance, binding: DatasetBinding, cursor: _Cursor) -> None:
    """Refresh the latest day if a concurrent run made its totals wrong, or a canceled run left its checks skipped."""
    events = [
        event
        for key in map(binding.get_asset_key, OVERVIEW_CHECK_IDS)
        for event in (fetch_latest_record(instance, key), instance.get_latest_planned_materialization_info(key))
    ]
    storage_id = max((event.storage_id for event in events if event), default=0)
    if storage_id != cursor.storage_id and (partition_key := find_day_with_outdated_overview(instance, binding)):
        write_day_events(instance, binding, [date.fromisoformat(partition_key)], deadline=0)
    cursor.storage_id = storage_id


def _find_active_partitions(instance: dg.DagsterInstance, binding: DatasetBinding) -> set[str | None]:
    """Return the partition keys of the dataset's unfinished runs."""
    updated_after = datetime.now(UTC) - _RUN_INACTIVITY_TIMEOUT
    job_names, asset_keys = (binding.qualify_name("ingest"), binding.qualify_name("refresh")), set(binding.asset_keys)
    partition_keys: set[str | None] = set()
    for run in instance.get_runs(dg.RunsFilter(statuses=NOT_FINISHED_STATUSES, updated_after=updated_after)):
        if run.job_name in job_names or not asset_keys.isdisjoint(run.asset_selection or ()):
            first_key, last_key = (run.tags.get(f"dagster/asset_partition_range_{end}") for end in ("start", "end"))
            if first_key and last_key:
                partition_keys.update(
                    key for key in binding.partitions.get_partition_keys() if first_key <= key <= last_key
                )
            else:
                partition_keys.add(run.tags.get("dagster/partition"))
    return partition_keys


def _build_run_request(
    instance: dg.DagsterInstance, binding: DatasetBinding, day: date, version: DayVersion
) -> dg.RunRequest | None:
    """Return None during the backoff after earlier attempts, which lasts 0, 1, 4, 9 minutes and so on."""
    refresh_id = f"{binding.name}.{day}.{format_day_version(version)}"
    attempts = instance.get_run_records(dg.RunsFilter(tags={REFRESH_ID_TAG: refresh_id}))  # Newest first.
    if attempts and datetime.now(UTC) - attempts[0].update_timestamp < timedelta(minutes=(len(attempts) - 1) ** 2):
        return None
    # Dagster never launches a run key twice, even after a failure, so the key includes the attempt number.
    return dg.RunRequest(
        run_key=f"{refresh_id}.{len(attempts) + 1}",
        partition_key=str(day),
        tags={REFRESH_ID_TAG: refresh_id, LEDGER_ONLY_TAG: "true"},
    )
