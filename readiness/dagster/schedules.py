"""The schedules of a dataset: the hourly ingest, the nightly backfill, and expiry.

A day is pending until it has ended and the dataset's `grace` period has elapsed. A day is a partition; with
*dated files*, the `files` pattern has `{day}`, so each day has its own files.
"""

from datetime import date, timedelta

import dagster as dg

from readiness.common import timestamps
from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.redaction import redact_exceptions

_MICROSECONDS_PER_HOUR = timedelta(hours=1) // timestamps.MICROSECOND
# If Dagster was down when a day stopped being pending, the day still gets its final ingest within this period.
_CATCH_UP_PERIOD = timedelta(days=7)


def build_schedules(binding: DatasetBinding, backfill_days: int) -> list[dg.ScheduleDefinition]:
    """Return the schedules that apply to the dataset's settings."""
    settings = binding.settings
    ingest_job = dg.define_asset_job(
        binding.qualify_name("ingest"),
        binding.asset_keys,
        description="Reads a day's sources and commits them. Repeating it never changes a record's availability.",
        executor_def=dg.in_process_executor,
    )

    @dg.schedule(
        "0 * * * *",
        name=binding.qualify_name("hourly"),
        job=ingest_job,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Ingests each pending day, and each day once more after it has ended.",
    )
    def request_hourly_runs(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        days = _list_due_days(binding, timestamps.to_micros(context.scheduled_execution_time))
        return _build_run_requests(binding, context, days)

    @dg.schedule(
        "30 3 * * *",
        name=binding.qualify_name("backfill"),
        job=ingest_job,
        execution_timezone=settings.timezone,
        description=f"Ingests the dataset's last {backfill_days} days again, for files that arrived late or changed.",
    )
    def request_backfill_runs(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        yesterday = settings.get_day(timestamps.to_micros(context.scheduled_execution_time)) - timedelta(days=1)
        last_day = min(yesterday, settings.end or yesterday)
        days = timestamps.list_days(last_day - timedelta(days=backfill_days - 1), last_day)
        return _build_run_requests(binding, context, days)

    schedules = []
    if settings.files or settings.stream:
        schedules.append(request_hourly_runs)
    if settings.has_dated_files:  # A source without a date in its path has only its current content.
        schedules.append(request_backfill_runs)
    if settings.retain or settings.quarantine:
        schedules.append(_build_expiry_schedule(binding))
    return schedules


def _build_run_requests(
    binding: DatasetBinding, context: dg.ScheduleEvaluationContext, days: list[date]
) -> list[dg.RunRequest] | dg.SkipReason:
    partition_keys = binding.partitions.get_partition_keys(context.scheduled_execution_time)
    requests = [dg.RunRequest(run_key=key, partition_key=key) for key in map(str, days) if key in partition_keys]
    return requests or dg.SkipReason("No day between the dataset's `start` and `end` is due.")


@redact_exceptions
def _list_due_days(binding: DatasetBinding, tick_time: int) -> list[date]:
    """Return the pending days, and those that have not been read since they stopped being pending."""
    dataset = binding.open_dataset()
    settings = dataset.settings
    today = settings.get_day(tick_time)
    days = timestamps.list_days(today - settings.grace - _CATCH_UP_PERIOD, today)
    last_read_times = dataset.inspector.get_last_file_read_times(days[0])

    def is_due(day: date) -> bool:
        if not settings.has_dated_files:  # Due up to the first tick after the day stops being pending.
            return settings.is_pending(day, tick_time - _MICROSECONDS_PER_HOUR)
        if day not in last_read_times:  # Due for 24 more hours; after that, it needs a backfill.
            return settings.is_pending(day, tick_time - 24 * _MICROSECONDS_PER_HOUR)
        return settings.is_pending(day, min(last_read_times[day], tick_time))

    return [day for day in days if is_due(day)]


def _build_expiry_schedule(binding: DatasetBinding) -> dg.ScheduleDefinition:
    description = "Deletes the records that are past `retain`, and the quarantined lines that are past `quarantine`."

    @dg.op(name=binding.qualify_name("delete_overdue"), out=dg.Out(dg.Nothing))
    def delete_expired_records(context: dg.OpExecutionContext) -> None:
        dataset = redact_exceptions(binding.open_dataset)()
        result = redact_exceptions(dataset.expire)(run_id=context.run_id)
        context.add_output_metadata({"records": result.records, "commit": result.commit})

    @dg.job(name=binding.qualify_name("expire"), description=description, executor_def=dg.in_process_executor)
    def expire_records() -> None:
        delete_expired_records()

    return dg.ScheduleDefinition(
        name=binding.qualify_name("expiry"),
        job=expire_records,
        cron_schedule="30 4 * * *",
        execution_timezone=binding.settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=description,
    )
