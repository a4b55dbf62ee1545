"""`DatasetInspector`: the read-only queries that an orchestrator needs to schedule and display a dataset's days.

A day is a partition, and is *pending* until it has ended and the dataset's `grace` period has elapsed. A *read* is one
recorded attempt to read a source (a file, stream or request). A day's *tables* are the contents of its Dagster assets.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

from readiness.api.dataset_context import DatasetContext
from readiness.model.anomalies import DayAssessment
from readiness.model.report import Report
from readiness.query.day_assessor import assess_all_days
from readiness.query.day_tables import DayTables, open_day_tables
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.catalog import CatalogReader


class DayVersion(NamedTuple):
    """A value that changes whenever a day's report or rows may have changed."""

    commit: int = 0  # The last commit that affected the day, or 0 if there is none.
    is_pending: bool = False  # The day, or its grace period, has not ended.
    assessment_hash: str = ""  # Of the comparison with earlier days, which a commit to one of those can change.


class DatasetInspector:
    def __init__(self, context: DatasetContext) -> None:
        self._context = context

    def get_first_day(self) -> date | None:
        """Return the earliest day that has a read, or None if nothing has been ingested."""
        with self._context.repository.read_catalog() as catalog:
            return catalog.get_first_day()

    def list_unread_days(self, days: list[date]) -> list[date]:
        """Return those of `days` that have no read, not even a failed or a withdrawn one."""
        with self._context.repository.read_catalog() as catalog:
            days_with_reads = {read.day for read in catalog.list_reads_of_days(days)}
        return [day for day in days if day not in days_with_reads]

    def get_last_file_read_times(self, first_day: date) -> dict[date, int]:
        """Return, for each day from `first_day` on, when its files were last read, in microseconds since 1970."""
        with self._context.repository.read_catalog() as catalog:
            return catalog.get_last_file_read_times(first_day)

    def get_last_erase_time(self) -> int | None:
        """Return the time of the dataset's last `erase` commit, in microseconds since 1970."""
        with self._context.repository.read_catalog() as catalog:
            commit = catalog.get_last_commit_of_actions("erase")
            return catalog.get_commit_times([commit]).get(commit)

    def get_day_versions(self) -> dict[date, DayVersion]:
        """Return the current version of each day that a commit has affected."""
        repository = self._context.repository
        with repository.read_catalog() as catalog:
            return self._get_day_versions(catalog, repository.ledger.clock())

    @contextmanager
    def open_day_tables(self, day: date, report: Report | None = None) -> Iterator[DayTables]:
        """Yield the day's tables. `report`, from an ingest that has just finished, is reused if it is still current."""
        with self._context.open_snapshot({"day": day}) as snapshot:
            is_pending = self._context.settings.is_pending(day, snapshot.current_time)
            if not report or report.commit != snapshot.commit or (report.days[0].status == "pending") != is_pending:
                report = build_snapshot_report(snapshot)
            with open_day_tables(snapshot.with_all_copies(), report) as tables:
                yield tables

    def get_tables_version(self, tables: DayTables) -> DayVersion:
        """Return the version of the day in the snapshot that `tables` were read from."""
        snapshot = tables.snapshot
        return self._get_day_versions(snapshot.catalog, snapshot.current_time).get(tables.day, DayVersion())

    def _get_day_versions(self, catalog: CatalogReader, current_time: int) -> dict[date, DayVersion]:
        """A day can change with a commit that invalidates it, with the contract or its baseline, and at its end."""
        if not catalog.last_commit:
            return {}
        first_commit_of_contract = catalog.get_last_commit_under_other_contract() + 1
        assessments = assess_all_days(self._context.repository, catalog)
        return {
            day: DayVersion(
                max(commit, first_commit_of_contract),
                self._context.settings.is_pending(day, current_time),
                _hash_assessment(assessments[day]) if day in assessments else "",
            )
            for day, commit in catalog.get_invalidating_commits().items()
        }


def _hash_assessment(assessment: DayAssessment) -> str:
    text = repr([assessment.signature, sorted(assessment.skip_reasons.items())])
    return hashlib.sha256(text.encode()).hexdigest()[:8]
