"""The availability of pushed records whose `assembled_at` was in the future when they were committed.

A read is one attempt to read a source. It gives no availability to a record whose `assembled_at` (the time at which the
record was produced) is later. A file's record then gets it from a later read. *Pushed* content, from a pipe, a stream
or HTTP, is read only once, so its record gets the time of the dataset's first commit at or after `assembled_at`.

That commit invalidates the record's day, so a snapshot finds it among the day's invalidations. Commits of storage
format 1 give no availability. Times are microseconds since 1970 in UTC.
"""

from collections.abc import Collection, Iterable
from datetime import date

from sqlalchemy import select

from readiness.model.pushed_reads import DayCommit, is_pushed
from readiness.model.read import Read
from readiness.storage import tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.clock import correct_time_column
from readiness.storage.tables import reads


def find_due_days(
    catalog: CatalogReader, commit_time: int, last_format_1_commit: int, invalidated_days: Collection[date] = ()
) -> set[date]:
    """Return the days in which the dataset's next commit may give an availability, if it is made at `commit_time`.

    `invalidated_days` are the days whose rows that commit changes for another reason.
    """
    if not (last_commit := catalog.last_commit):
        return set()
    previous_time = last_commit.committed_at if last_commit.commit > last_format_1_commit else 0
    columns = reads.c
    statement = select(columns.day, columns.future_assembly_ranges, columns.max_assembled_at).where(
        columns.dataset == catalog.dataset_name,
        columns.max_assembled_at > previous_time,
        columns.max_assembled_at > correct_time_column(columns.ingested_at, catalog.clock_corrections),
        columns.idempotency_key.is_not(None),
        ~columns.is_supplied,
    )
    due_days = set()
    for day, ranges, max_assembled_at in catalog.connection.execute(statement).all():
        # A read has no ranges if it is of format 1, or if only a clock correction put it before `max_assembled_at`.
        if ranges is None:
            is_due = not previous_time or day in invalidated_days or max_assembled_at <= commit_time
        else:
            is_due = any(first <= commit_time and last > previous_time for first, last in ranges)
        if is_due:
            due_days.add(day)
    return due_days


def list_day_commits(catalog: CatalogReader, day_reads: Iterable[Read], last_format_1_commit: int) -> list[DayCommit]:
    """Return the commits that can give an availability to the records that `day_reads` pushed too early."""
    early_reads = [
        read for read in day_reads if is_pushed(read) and (read.max_assembled_at or 0) > (read.ingested_at or 0)
    ]
    if not early_reads:
        return []
    invalidations, commits = tables.day_invalidations.c, tables.commits.c
    first_commit = max(last_format_1_commit, min(read.commit for read in early_reads)) + 1
    statement = (
        select(invalidations.day, commits.commit, correct_time_column(commits.committed_at, catalog.clock_corrections))
        .join_from(tables.day_invalidations, tables.commits, commits.commit == invalidations.commit)
        .where(invalidations.dataset == catalog.dataset_name, invalidations.affects_rows)
        .where(tables.is_in(invalidations.day, {read.day for read in early_reads}))
        .where(invalidations.commit.between(first_commit, catalog.max_commit))
    )
    return list(map(DayCommit._make, catalog.connection.execute(statement)))
