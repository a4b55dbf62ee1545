"""Run the tasks that follow a commit: delete the data files that it replaced, and sync the sinks.

A *sink* is an external system that follows the commits: the `publish` directory or the alert webhook. Each task stores
a *cursor*, the last commit that it processed, in the SQL catalog. `DatasetRepository` is one dataset's access to that
catalog and to its Parquet files.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date

from readiness.common.errors import StorageError
from readiness.export.former_locations import purge_former_locations
from readiness.export.registry import SINK_TYPES
from readiness.export.sink import RepairableSink, Sink, ThrottledSink
from readiness.storage.file_cleanup import delete_removed_files
from readiness.storage.repository import DatasetRepository

logger = logging.getLogger(__name__)


class PostCommitRunner:
    """Each task resumes from its cursor, so a run also processes the commits of a writer that crashed."""

    def __init__(self, repository: DatasetRepository) -> None:
        self._repository = repository
        self._sinks = [
            sink_type(repository) for sink_type in SINK_TYPES if sink_type.is_configured(repository.settings)
        ]
        self._is_throttled = False
        self._throttled_commit: int | None = None  # The head commit at the last complete run while throttled.
        self._failed_purge_commit: int | None = None

    def run_immediate_tasks(self) -> None:
        """Delete replaced files, and sync the sinks with `syncs_each_commit`. Call this after each commit."""
        if not self._is_throttled:
            self._run_immediate_tasks()
            return
        with self._repository.read_catalog() as catalog:
            head_commit = catalog.head_commit
        if head_commit != self._throttled_commit:  # What becomes due without a commit is left to the periodic tasks.
            self._run_immediate_tasks()
            self._throttled_commit = head_commit

    def run_deferred_tasks(self) -> None:
        """Sync the other sinks. Call this at the end of a command."""
        for sink in self._sinks:
            if not sink.syncs_each_commit:
                self._sync_sink(sink)

    def run_periodic_tasks(self) -> None:
        """In a long-running process, do the work that failed, was postponed, or became due without a commit."""
        try:
            self._run_immediate_tasks()
        finally:
            self.run_deferred_tasks()

    def repair_days(self, days: Collection[date]) -> None:
        """Rebuild the sinks' damaged output for `days`."""
        for sink in self._sinks:
            if isinstance(sink, RepairableSink):
                sink.repair_days(days)

    def require_deletions_published(self) -> None:
        """Raise StorageError if a location that the dataset no longer publishes to still has deleted records."""
        purge_former_locations(self._repository)

    @contextmanager
    def throttle_sinks(self) -> Iterator[None]:
        """Let sinks postpone costly work, in a process that commits often. They catch up when the block exits."""
        self._is_throttled = True
        try:
            yield
        except Exception:
            self._is_throttled = False
            with suppress(StorageError):  # The first error is the one to report.
                self._run_immediate_tasks()
            raise
        finally:
            self._is_throttled = False
        self.run_periodic_tasks()

    def _run_immediate_tasks(self) -> None:
        with self._repository.ledger.database.share_connection():
            delete_removed_files(self._repository)
            self._purge_former_locations()
            for sink in self._sinks:
                if sink.syncs_each_commit:
                    self._sync_sink(sink)

    def _sync_sink(self, sink: Sink) -> None:
        if self._is_throttled and isinstance(sink, ThrottledSink):
            sink.sync_due_commits()
        else:
            sink.sync_commits()

    def _purge_former_locations(self) -> None:
        """An unused location must not stop ingestion, so a failure is only logged, once for each deletion."""
        if self._failed_purge_commit is not None and self._failed_purge_commit == self._get_last_deletion_commit():
            return
        try:
            purge_former_locations(self._repository)
        except StorageError as error:
            self._failed_purge_commit = self._get_last_deletion_commit()
            logger.warning("%s", error)

    def _get_last_deletion_commit(self) -> int:
        with self._repository.read_catalog() as catalog:
            return catalog.get_last_commit_of_actions("erase", "expire")
