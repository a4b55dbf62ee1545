"""Catalog queries for a range of days, whose cost does not depend on the number of days before the range.

A read is one attempt to read a source, and is usable if it succeeded at least in part. A source generation is a
sequence of reads between which the source was only appended to. A record's availability is its first ingestion time
that is not before the time at which it was assembled.
"""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from sqlalchemy import bindparam, func

from readiness.model.read import REVALIDATION_CHANGES, Read
from readiness.model.read_state import USABLE_STATES
from readiness.storage import tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.catalog_statements import SELECT_LAST_COMMIT_OF_ACTIONS, SELECT_LAST_READ_ID, select_visible
from readiness.storage.clock import correct_time_column
from readiness.storage.tables import is_in, is_in_parameter, reads

_IS_IN_DAYS = is_in_parameter(reads.c.day, "days")
_SELECT_SOURCE_IDS = select_visible(reads, reads.c.source_id)
_SELECT_READ_ON_OTHER_DAY = _SELECT_SOURCE_IDS.where(
    reads.c.source_id.in_(_SELECT_SOURCE_IDS.where(_IS_IN_DAYS).correlate(None)), ~_IS_IN_DAYS
).limit(1)
_SELECT_LAST_ROW_COMMIT = select_visible(tables.day_invalidations, func.max(tables.day_invalidations.c.commit)).where(
    tables.day_invalidations.c.day.between(bindparam("first_day"), bindparam("last_day")),
    tables.day_invalidations.c.affects_rows,
)


class EventOrderCounts(NamedTuple):
    day: date
    event_time_count: int
    irregular_count: int  # Out of order, or dated in the future.


def list_required_reads(catalog: CatalogReader, days: Collection[date]) -> list[Read]:
    """Return the reads of `days`, and those of their sources on other days that a snapshot of `days` depends on.

    These are the first and the latest read of each generation, each read that the user made a decision about, and the
    later reads of a generation with a record that had no availability when it was read.
    """
    day_reads = catalog.fetch_reads(is_in(reads.c.day, days))
    if catalog.execute(_SELECT_READ_ON_OTHER_DAY, days=list(days)).first() is None:
        return day_reads
    source_ids = {read.source_id for read in day_reads}
    generation_ids = {read.source_generation_id for read in day_reads}
    is_later = [is_in(reads.c.source_id, source_ids), reads.c.id > day_reads[0].id]
    latest_ids = SELECT_LAST_READ_ID.where(*is_later, is_in(reads.c.source_generation_id, generation_ids)).group_by(
        reads.c.source_generation_id,
        reads.c.state.in_(USABLE_STATES),
        reads.c.change,
        reads.c.resume_sha256.is_(None),
    )
    read_ids = {decision.read_id for decision in catalog.list_decisions() if decision.source_id in source_ids}
    read_ids.update(catalog.execute(latest_ids).scalars())
    read_ids -= {read.id for read in day_reads}
    other_reads = catalog.fetch_reads(is_in(reads.c.id, read_ids)) if read_ids else []
    # A generation's id is the token of its first read.
    if first_tokens := generation_ids - {read.token for read in day_reads}:
        other_reads += catalog.fetch_reads(is_in(reads.c.token, first_tokens))
    if waiting_ids := {read.source_generation_id for read in day_reads if _may_lack_availability(read)}:
        other_reads += catalog.fetch_reads(*is_later, is_in(reads.c.source_generation_id, waiting_ids))
    reads_by_id = {read.id: read for read in day_reads + other_reads}
    return [reads_by_id[read_id] for read_id in sorted(reads_by_id)]


def get_last_row_commit(catalog: CatalogReader, first_day: date, last_day: date) -> int:
    """Return the last commit that may have changed the status of a record in this range of days, or 0."""
    return catalog.execute(_SELECT_LAST_ROW_COMMIT, first_day=first_day, last_day=last_day).scalar() or 0


def get_last_erasure_commit(catalog: CatalogReader) -> int:
    """Return the last `erase` commit up to `head_commit`, or 0. An erasure applies to earlier snapshots too."""
    return (
        catalog.execute(SELECT_LAST_COMMIT_OF_ACTIONS, actions=["erase"], max_commit=catalog.head_commit).scalar() or 0
    )


def count_event_order(
    catalog: CatalogReader, first_day: date, last_day: date, as_of_time: int, earlier_day_count: int
) -> list[EventOrderCounts]:
    """Return in order the counts of the days that have event times: the range's, and `earlier_day_count` before it."""
    decisions = {
        decision.read_id: decision.kind
        for decision in catalog.list_decisions()
        if decision.kind in ("withdraw", "restore") and decision.decided_at <= as_of_time
    }
    conditions = [
        reads.c.event_time_count > 0,
        correct_time_column(reads.c.effective_at, catalog.clock_corrections) <= as_of_time,
        reads.c.change.not_in(REVALIDATION_CHANGES),
        ~is_in(reads.c.id, [read_id for read_id, kind in decisions.items() if kind == "withdraw"]),
    ]
    for _ in range(earlier_day_count):
        earlier_days = select_visible(reads, reads.c.day).where(*conditions, reads.c.day < first_day)
        first_day = catalog.execute(earlier_days.order_by(reads.c.day.desc()).limit(1)).scalar() or first_day
    irregular_count = func.sum(reads.c.out_of_order_count + reads.c.future_dated_count)
    statement = select_visible(reads, reads.c.day, func.sum(reads.c.event_time_count), irregular_count)
    statement = statement.where(*conditions, reads.c.day.between(first_day, last_day))
    rows = catalog.execute(statement.group_by(reads.c.day).order_by(reads.c.day))
    return [EventOrderCounts(day, int(total), int(irregular)) for day, total, irregular in rows]


def _may_lack_availability(read: Read) -> bool:
    return read.is_usable and (read.ingested_at is None or (read.max_assembled_at or 0) > read.ingested_at)
