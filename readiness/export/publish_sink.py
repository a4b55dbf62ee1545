"""Keep a dataset's `publish` directory equal to its kept records, with one Parquet file for each day.

The *kept* records are the valid ones, without repeats and without ids that have conflicting contents. A day (partition)
that fails a check is *withheld*: its records are left out, and `withheld_days` *promotes* other copies of them. The
*ledger* is the project's store: a SQL catalog and Parquet files. Each day has a *cursor* in the catalog, which records
what was last published. With `format: delta`, `delta_table` then commits the days' files as one version.
"""

import dataclasses
import logging
import time
from collections.abc import Collection
from contextlib import ExitStack
from datetime import date
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from readiness.common.errors import StorageError
from readiness.common.output_files import write_parquet
from readiness.config.settings import DatasetSettings
from readiness.export.delta_directory import open_publish_directory
from readiness.export.delta_table import PublishedTable, is_table_current
from readiness.export.failure_screening import may_have_started_failing
from readiness.export.partitions import DELTA_LOG_DIRECTORY
from readiness.export.publish_cursors import (
    LocationCursors,
    PublishedDay,
    PublishLocation,
    get_current_location,
    load_location,
)
from readiness.export.publish_directory import PublishDirectory
from readiness.export.publish_lock import run_under_publish_lock
from readiness.export.row_stream import stream_kept_rows
from readiness.export.status_table import StatusTable, get_status_table_path
from readiness.export.withheld_days import WithheldDays, resolve_with_promotions
from readiness.model.anomalies import get_anomaly_signature
from readiness.model.check_settings import CheckSettings
from readiness.query.day_assessor import assess_all_days
from readiness.query.kept_rows import get_kept_schema
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.catalog import CatalogReader
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.ledger import translate_os_errors
from readiness.storage.repository import DatasetRepository

_MAX_FAILED_DAYS = 5  # One bad file must not block the other days, but a location that is down fails for every day.
logger = logging.getLogger(__name__)


class _Job(NamedTuple):
    day: date
    is_deferrable: bool = False  # Publish the day only if it is now withheld.
    is_damaged: bool = False
    anomaly_signature: str | None = None  # Publish the day also if its cursor has another.


@dataclasses.dataclass(frozen=True)
class _Throttle:
    """When a day may be published again by a long-running process."""

    next_publish_time: float  # On the monotonic clock.
    screened_commit: int  # The day had not started to fail at this commit.


class PublishSink:
    """Implements `Sink`, `ThrottledSink` and `RepairableSink`."""

    syncs_each_commit = True

    def __init__(self, repository: DatasetRepository) -> None:
        assert repository.settings.publish
        self._repository, self._settings = repository, repository.settings.publish
        self._throttles: dict[date, _Throttle] = {}
        self._has_warned_of_status_table = False

    @staticmethod
    def is_configured(settings: DatasetSettings) -> bool:
        return bool(settings.publish)

    def sync_commits(self) -> None:
        """Publish each day that is stale or missing, after a commit, a crash, a changed setting or its end."""
        self._sync_days(is_throttled=False)

    def sync_due_commits(self) -> None:
        """Like `sync_commits`, but postpone recently published days, unless one starts to fail or had a deletion."""
        self._sync_days(is_throttled=True)

    def repair_days(self, days: Collection[date]) -> None:
        """Rebuild the files of `days` that differ from their recorded hashes."""
        self._sync_days(is_throttled=False, verified_days=days)

    def _sync_days(self, *, is_throttled: bool, verified_days: Collection[date] = ()) -> None:
        repository, errors = self._repository, list[StorageError]()
        location = get_current_location(repository)
        assert location
        try:
            with repository.read_catalog() as catalog:
                if not catalog.contract:
                    return
                cursors, planned_commit = load_location(repository, catalog, location), catalog.max_commit
                jobs = self._plan_days(catalog, cursors, is_throttled, verified_days)
            errors += self._run_jobs(location, jobs)
            if not errors and (not is_throttled or self._has_finished_day(jobs)):
                with repository.read_catalog() as catalog:
                    anomaly_jobs = self._plan_anomalies(catalog, load_location(repository, catalog, location))
                errors, jobs = self._run_jobs(location, anomaly_jobs), jobs + anomaly_jobs
            if len(errors) < min(len(jobs), _MAX_FAILED_DAYS):
                errors += self._run_jobs(location, self._plan_promotions(cursors, is_throttled))
            if location.is_delta:
                if errors:  # A version has all the changed days or none.
                    raise errors[0]
                self._sync_table(location, None if is_throttled else planned_commit)
            if len(errors) < len(jobs) or not jobs:
                self._sync_status_table(location, None if jobs else cursors)
        except StorageError as error:
            errors.append(error)
        if errors:
            cause = str(errors[0]).partition("\n")[0]
            raise StorageError(
                f"the ledger is up to date, but {self._settings.path} is not: {cause}\n"
                "Once that is corrected, the next ingest publishes it. Until then, erased records may remain in it."
            )

    def _sync_table(self, location: PublishLocation, planned_commit: int | None) -> None:
        """Commit the days' files to the Delta table. Every day is up to date with `planned_commit`, if it is given."""
        repository = self._repository

        def commit_files(catalog: CatalogReader) -> None:
            assert catalog.contract
            table = PublishedTable(repository, location.path)
            if catalog.max_commit != planned_commit:  # A version must have every day as of one commit.
                plan_days = partial(self._plan_days, is_throttled=False, verified_days=())
                for plan_jobs in (plan_days, self._plan_anomalies, plan_days):  # The last finds the promotions.
                    for job in plan_jobs(catalog, load_location(repository, catalog, location)):
                        self._publish_day(catalog, location, job)
            schema = get_kept_schema(catalog.contract.schema_tree)
            table.commit_files(catalog, load_location(repository, catalog, location), schema)

        with repository.read_catalog() as catalog:
            is_current = is_table_current(repository, catalog, load_location(repository, catalog, location))
        if not is_current:
            run_under_publish_lock(repository, commit_files)

    def _require_own_location(self, location: PublishLocation) -> None:
        """A Parquet directory may also have other files, so there each file is checked when it is replaced."""
        with translate_os_errors():
            if location.is_delta:
                PublishedTable(self._repository, location.path)
            elif self._repository.ledger.open_object_store(location.path).list_paths(DELTA_LOG_DIRECTORY):
                raise StorageError(
                    f"{location.path} is a Delta table, so nothing was written. Move it away, or change `publish`."
                )

    def _run_jobs(self, location: PublishLocation, jobs: list[_Job]) -> list[StorageError]:
        if jobs:
            self._require_own_location(location)
        errors = []
        for job in jobs:
            try:
                run_under_publish_lock(self._repository, self._publish_day, location, job)
            except StorageError as error:
                errors.append(error)
                if len(errors) == _MAX_FAILED_DAYS:
                    break
        return errors

    def _has_finished_day(self, jobs: list[_Job]) -> bool:
        """Only a day that is over can be in the baseline of another."""
        repository = self._repository
        return any(not repository.settings.is_pending(job.day, repository.ledger.clock()) for job in jobs)

    def _plan_anomalies(self, catalog: CatalogReader, cursors: LocationCursors) -> list[_Job]:
        """Return a job for each published day whose anomalies have changed, as they can with an earlier day."""
        return [
            _Job(day, anomaly_signature=assessment.signature)
            for day, assessment in assess_all_days(self._repository, catalog).items()
            if day in cursors.days and cursors.days[day].anomaly_signature != assessment.signature
        ]

    def _plan_promotions(self, old_cursors: LocationCursors, is_throttled: bool) -> list[_Job]:
        """Plan again if a day was withheld or has recovered since `old_cursors`. That changes no other verdict."""
        with self._repository.read_catalog() as catalog:
            cursors = load_location(self._repository, catalog, old_cursors.location)
            if cursors.withheld_days == old_cursors.withheld_days:
                return []
            return self._plan_days(catalog, cursors, is_throttled, ())

    def _plan_days(
        self, catalog: CatalogReader, cursors: LocationCursors, is_throttled: bool, verified_days: Collection[date]
    ) -> list[_Job]:
        """Return a job for each day to evaluate, first those that have deleted records.

        A commit can move a record between days, so the changed days are postponed together or not at all.
        """
        directory = open_publish_directory(self._repository, cursors.location)
        existing_paths, deletion_commits = set(directory.object_store.list_paths("")), get_deletion_commits(catalog)
        verified_days, urgent_jobs, other_jobs, throttled_days = set(verified_days), [], [], []
        withheld_days = WithheldDays(catalog, cursors)
        has_versions = bool(catalog.contract and catalog.contract.has_versions)
        # A later day's verdict decides whether its versions replace those that are published, so it comes first.
        for day, commit in sorted(catalog.get_invalidating_commits().items(), reverse=has_versions):
            published = cursors.days.get(day, PublishedDay())
            old_inputs = published.promotion_inputs
            new_inputs = None if published.is_withheld else withheld_days.get_promotion_inputs(day)
            has_other_withheld_days = (old_inputs and old_inputs.withheld_days) != (
                new_inputs and new_inputs.withheld_days
            )
            is_damaged = published.has_file and (
                directory.get_path(day, published) not in existing_paths
                or (day in verified_days and directory.is_damaged(day, published))
            )
            if published.may_have_deleted_records(deletion_commits.get(day, 0)):
                urgent_jobs.append(_Job(day, is_damaged=is_damaged))
            elif is_damaged or has_other_withheld_days or self._is_outdated(catalog, day, published):
                other_jobs.append(_Job(day, is_damaged=is_damaged))
            elif published.commit < commit or old_inputs != new_inputs:
                other_jobs.append(_Job(day))
                if is_throttled and day in self._throttles:
                    throttled_days.append(day)
        jobs = urgent_jobs + other_jobs
        is_due = all(self._throttles[day].next_publish_time <= time.monotonic() for day in throttled_days)
        if is_due or len(throttled_days) < len(jobs):
            return jobs
        failing_days = (
            day
            for day in throttled_days
            if self._may_need_withholding(catalog, day, cursors.days.get(day, PublishedDay()))
        )
        return [_Job(day, is_deferrable=True) for day in failing_days]

    def _is_outdated(self, catalog: CatalogReader, day: date, published: PublishedDay) -> bool:
        """Return True if `published` is stale for any reason but a commit that changed the day."""
        assert catalog.contract
        current_time, settings = self._repository.ledger.clock(), self._get_check_settings(catalog)
        return (
            published.is_replacing
            or not published.verdict
            or published.contract_sha256 != catalog.contract.sha256
            or published.is_withheld != self._is_withheld(published.verdict)
            or published.is_pending != settings.is_pending(day, current_time)
            or published.is_within_retention != settings.is_within_retention(day, current_time)
        )

    def _may_need_withholding(self, catalog: CatalogReader, day: date, published: PublishedDay) -> bool:
        if published.is_withheld or self._settings.include_failed:
            return False
        after_commit = max(published.commit, self._throttles[day].screened_commit)
        if may_have_started_failing(self._repository, catalog, day, after_commit):
            return True
        self._mark_screened(catalog, day)
        return False

    def _mark_screened(self, catalog: CatalogReader, day: date) -> None:
        self._throttles[day] = dataclasses.replace(self._throttles[day], screened_commit=catalog.max_commit)

    def _publish_day(self, catalog: CatalogReader, location: PublishLocation, job: _Job) -> None:
        """Evaluate the job's day, and bring its file and cursor up to date."""
        assert catalog.contract
        day, is_deferrable, is_damaged, anomaly_signature = job
        repository, start_time = self._repository, time.monotonic()
        cursors, directory = load_location(repository, catalog, location), open_publish_directory(repository, location)
        old_state = cursors.days.get(day, PublishedDay())
        inputs = WithheldDays(catalog, cursors).get_promotion_inputs(day)
        is_changed = old_state.commit < catalog.get_invalidating_commits()[day] or (
            not old_state.is_withheld and old_state.promotion_inputs != inputs
        )
        is_stale = is_changed or is_damaged or self._is_outdated(catalog, day, old_state)
        if not is_stale and anomaly_signature in (None, old_state.anomaly_signature):
            return  # Another process has published it.
        directory.delete_temporary_files()
        with open_snapshot(repository, catalog, catalog.contract, day, day) as snapshot:
            snapshot = dataclasses.replace(snapshot, settings=self._get_check_settings(catalog))
            with ExitStack() as sessions:
                resolved = sessions.enter_context(snapshot.resolve_statuses())
                new_state = self._evaluate_day(snapshot, resolved, old_state)
                if is_deferrable and not new_state.is_withheld:
                    self._mark_screened(catalog, day)
                    return
                if inputs and not new_state.is_withheld:
                    resolved = sessions.enter_context(resolve_with_promotions(snapshot, resolved, inputs))
                    new_state = replace(new_state, row_count=resolved.count_kept(), promotion_inputs=inputs)
                if is_damaged or _needs_new_file(catalog, day, old_state, new_state):
                    self._write_day(snapshot, resolved, directory, cursors, new_state)
                else:
                    with repository.lock_catalog() as locked_catalog:
                        cursors.save_day(locked_catalog, day, new_state)
        end_time = time.monotonic()
        pause_seconds = (end_time - start_time) * repository.ledger.tuning.publish_pause_ratio
        self._throttles[day] = _Throttle(end_time + pause_seconds, catalog.max_commit)

    def _evaluate_day(self, snapshot: Snapshot, resolved: ResolvedRecords, old_state: PublishedDay) -> PublishedDay:
        """Return the day's next cursor, which still describes the old file."""
        range_report = build_snapshot_report(snapshot, resolved)
        (report,) = range_report.days
        is_withheld = self._is_withheld(report.verdict)
        return replace(
            old_state,
            commit=snapshot.commit or 0,
            contract_sha256=snapshot.contract.sha256,
            row_count=0 if is_withheld else report.counts.kept,
            status=report.status,
            verdict=report.verdict,
            is_withheld=is_withheld,
            promotion_inputs=None,
            anomaly_signature=get_anomaly_signature(range_report.anomalies),
            is_pending=snapshot.settings.is_pending(report.day, snapshot.current_time),
            is_within_retention=snapshot.settings.is_within_retention(report.day, snapshot.current_time),
            is_replacing=False,
        )

    def _write_day(
        self,
        snapshot: Snapshot,
        resolved: ResolvedRecords,
        directory: PublishDirectory,
        cursors: LocationCursors,
        new_state: PublishedDay,
    ) -> None:
        # A day that never had rows gets no file, so that a missing day does not look like an empty one. A day that had
        # rows keeps an empty file, which a reader that has already listed it can still open.
        (day,), repository = snapshot.days, self._repository
        if directory.has_file(day, old_state := cursors.days.get(day, PublishedDay())):
            if not directory.is_own_partition(day, old_state):
                raise StorageError(
                    f"{directory.format_path(day, old_state)} was not published by dataset {repository.name} of this "
                    "ledger, so it was not replaced. Move it away, or change `publish`."
                )
        elif not new_state.row_count:
            with repository.lock_catalog() as catalog:
                cursors.save_day(catalog, day, new_state.without_file())
            return
        with repository.open_staging_directory() as staging_directory:
            rows, staged_file = stream_kept_rows(snapshot, resolved), staging_directory / "day"
            with staged_file.open("wb") as file:
                write_parquet(file, directory.get_file_schema(rows.schema), rows.tables if new_state.row_count else [])
            # The lock ends with its connection, so this query raises if another process may have published meanwhile.
            snapshot.catalog.get_head_commit_time()
            directory.replace_partition(cursors, day, staged_file, new_state)

    def _sync_status_table(self, location: PublishLocation, unchanged_cursors: LocationCursors | None) -> None:
        """Rewrite the table unless it matches the cursors. With `unchanged_cursors`, that test takes no lock."""
        repository = self._repository
        if not (path := get_status_table_path(repository)):
            if not self._has_warned_of_status_table:
                logger.warning("No status table can be written beside %s. Set `publish.status`.", self._settings.path)
            self._has_warned_of_status_table = True
            return
        table = StatusTable(repository, path)

        def write_table(catalog: CatalogReader) -> None:
            if not table.is_current(cursors := load_location(repository, catalog, location)):
                table.write(cursors)

        with translate_os_errors():
            if not (unchanged_cursors and table.is_current(unchanged_cursors)):
                run_under_publish_lock(repository, write_table)

    def _is_withheld(self, verdict: str) -> bool:
        return verdict == "fail" and not self._settings.include_failed

    def _get_check_settings(self, catalog: CatalogReader) -> CheckSettings:
        """Return the committed settings, since those of a long-running process may be stale."""
        return catalog.committed_settings or self._repository.settings.check_settings


def _needs_new_file(catalog: CatalogReader, day: date, old_state: PublishedDay, new_state: PublishedDay) -> bool:
    if old_state.is_replacing or not old_state.verdict or old_state.contract_sha256 != new_state.contract_sha256:
        return True
    if not old_state.row_count and not new_state.row_count:
        return False
    has_changed_rows = old_state.commit < catalog.get_invalidating_commits(rows_only=True).get(day, 0)
    has_changed_promotions = old_state.promotion_inputs != new_state.promotion_inputs
    return has_changed_rows or has_changed_promotions or old_state.row_count != new_state.row_count
