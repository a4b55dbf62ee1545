"""Keep erased ids out of Dagster's history, which is outside the ledger.

Assets store no record id there. Only the runs of `explain_record` have one, in their configuration and their log.
"""

from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from dagster._core.storage.dagster_run import FINISHED_STATUSES
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.runs import SqliteRunStorage

from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.explain_job import explain_record
from readiness.dagster.redaction import redact_exceptions


@redact_exceptions
def delete_explain_runs(instance: dg.DagsterInstance, binding: DatasetBinding) -> None:
    """Delete the finished runs of `explain_record` that began before the dataset's last `erase`, with their logs."""
    if erased_at := binding.open_dataset().inspector.get_last_erase_time():
        created_before = datetime.fromtimestamp(erased_at / 1e6, UTC)
        runs = dg.RunsFilter(job_name=explain_record.name, statuses=FINISHED_STATUSES, created_before=created_before)
        run_ids = instance.get_run_ids(runs)
        for run_id in run_ids:
            instance.compute_log_manager.delete_logs(prefix=[run_id])
            instance.delete_run(run_id)
            if isinstance(instance.event_log_storage, SqliteEventLogStorage):
                _vacuum_database(instance.event_log_storage.run_connection(run_id))
        if run_ids and isinstance(instance.run_storage, SqliteRunStorage):
            _vacuum_database(instance.run_storage.connect())


def _vacuum_database(connection_context: AbstractContextManager[Any]) -> None:
    """SQLite leaves deleted rows in the file's free pages."""
    with connection_context as connection:
        connection.exec_driver_sql("vacuum")
