"""Catalog queries about a dataset's earlier deletions, and about the `retain` settings that they ran under.

The catalog is the SQL database of commits and file metadata, and the audit log has one entry for each commit. A cutoff
is a time minus `retain`: older records expire. Times are microseconds since 1970 in UTC.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import msgspec
from sqlalchemy import select

from readiness.common import timestamps
from readiness.model.check_settings import CheckSettings
from readiness.storage.catalog import CatalogReader
from readiness.storage.clock import correct_time_column
from readiness.storage.tables import audit, commits, settings

_DAY_MICROS = timedelta(days=1) // timestamps.MICROSECOND


def list_retention_periods(catalog: CatalogReader, first_commit: int) -> list[timedelta | None]:
    """Return the committed value of `retain` that was in force at `first_commit`, if any, and each later one."""
    statement = select(settings.c.body).where(settings.c.dataset == catalog.dataset_name)
    earlier_statement = statement.where(settings.c.commit <= first_commit).order_by(settings.c.commit.desc()).limit(1)
    bodies = [
        catalog.connection.scalar(earlier_statement) or catalog.get_format_1_settings(),
        *catalog.connection.scalars(statement.where(settings.c.commit > first_commit)),
    ]
    return [CheckSettings.from_json(body).retain for body in bodies if body]


def count_commit_days(catalog: CatalogReader, after_commit: int, current_time: int) -> int:
    """Count the UTC days on which the dataset has a commit after `after_commit`, including that of `current_time`."""
    statement = select(correct_time_column(commits.c.committed_at, catalog.clock_corrections) // _DAY_MICROS).where(
        commits.c.dataset == catalog.dataset_name, commits.c.commit > after_commit
    )
    return len({*catalog.connection.scalars(statement.distinct()), current_time // _DAY_MICROS})


def list_commit_times(catalog: CatalogReader, first_commit: int) -> list[int]:
    """Return the times of the commits to any dataset, from `first_commit` on."""
    commit_time = correct_time_column(commits.c.committed_at, catalog.clock_corrections)
    statement = select(commit_time).where(commits.c.commit >= first_commit).order_by(commits.c.commit)
    return list(catalog.connection.scalars(statement))


def has_commits_after(catalog: CatalogReader, commit: int) -> bool:
    """Return True if the dataset has a commit after `commit`, other than a correction of the clock."""
    statement = select(commits.c.commit).where(
        commits.c.dataset == catalog.dataset_name, commits.c.commit > commit, commits.c.action != "clock"
    )
    return catalog.connection.scalar(statement.limit(1)) is not None


def estimate_format_1_cutoffs(catalog: CatalogReader) -> dict[date, int]:
    """Return a cutoff for each day on which a commit of storage format 1 may have expired records.

    Format 1 did not record `retain`, so this assumes the value that it had when the ledger was migrated.
    """
    body = catalog.get_format_1_settings()
    retain = (body and CheckSettings.from_json(body).retain) or timedelta(0)
    return {day: time - retain // timestamps.MICROSECOND for day, time in _list_format_1_deletions(catalog)}


def _list_format_1_deletions(catalog: CatalogReader) -> Iterator[tuple[date, int]]:
    """Yield, oldest first, each day and time of the ingests and expiries whose audit entry counts deleted records."""
    statement = (
        select(audit.c.entry, commits.c.committed_at)
        .join_from(commits, audit, commits.c.commit == audit.c.commit)
        .where(commits.c.dataset == catalog.dataset_name, commits.c.format.is_(None))
        .where(commits.c.action.in_(["ingest", "expire"]), audit.c.entry.contains('"deleted"'))
        .order_by(commits.c.commit)
    )
    for entry_json, committed_at in catalog.connection.execute(statement):
        entry = msgspec.json.decode(entry_json)
        if entry["decisions"].get("deleted"):
            yield from ((date.fromisoformat(day), committed_at) for day in entry["days"])
