"""The table `expirations`, which tells an ingest that a source file has records that are within `retain` again.

A row says that its commit left records of a day (a partition) unstored or deleted, for being older than `cutoff`. A
read is one attempt to read a source, and a source generation is a sequence of reads between which the source only grew.
A read whose `change` is `judged_again` validated the whole file again, and so stored all that was within `retain` then.
"""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, func, select

from readiness.model.read import CHANGES_WITHOUT_RECORDS, Read
from readiness.model.read_state import USABLE_STATES
from readiness.storage.tables import commits, expirations, is_in, reads

if TYPE_CHECKING:
    from readiness.storage.transaction import Transaction


class ReadCutoffs(NamedTuple):
    token: int  # Identifies the read.
    cutoff: int  # Its older records are deleted.
    arrival_cutoff: int | None  # Its older records were too old on arrival, and were never stored.


def record_cutoffs(transaction: Transaction, cutoffs: Mapping[date, int]) -> None:
    """Add a row for each day in `cutoffs` that has none in `transaction` yet."""
    rows = transaction.extra_rows[expirations]
    recorded_days = {row["day"] for row in rows}
    rows += [{"day": day, "cutoff": cutoff} for day, cutoff in cutoffs.items() if day not in recorded_days]


def list_applied_cutoffs(
    connection: Connection, dataset_name: str, day: date, day_reads: Iterable[Read]
) -> list[ReadCutoffs]:
    """Return the cutoffs that commits have applied to the records of `day_reads`, for each read that had any."""
    columns = expirations.c
    rows = connection.execute(
        select(columns.commit, columns.cutoff, commits.c.action)
        .join_from(expirations, commits, commits.c.commit == columns.commit)
        .where(columns.dataset == dataset_name, columns.day == day)
    ).all()
    # An ingest applies its cutoff only to its own reads.
    arrival_cutoffs = {commit: cutoff for commit, cutoff, action in rows if action == "ingest"}
    expiry_cutoffs = {commit: cutoff for commit, cutoff, action in rows if action != "ingest"}
    read_cutoffs = []
    for read in day_reads:
        cutoffs = [cutoff for commit, cutoff in expiry_cutoffs.items() if commit > read.commit]
        if (arrival_cutoff := arrival_cutoffs.get(read.commit)) is not None:
            cutoffs.append(arrival_cutoff)
        if cutoffs:
            read_cutoffs.append(ReadCutoffs(read.token, max(cutoffs), arrival_cutoff))
    return read_cutoffs


def find_expired_generations(
    connection: Connection, dataset_name: str, day: date | None, cutoff: int | None
) -> frozenset[int]:
    """Return the ids of the file generations that may have expired records which are not older than `cutoff`.

    Args:
        day: The day on which the files were read, or None for any day.
        cutoff: The current time minus `retain`, or None without `retain`.
    """
    columns = expirations.c
    statement = select(columns.day, func.max(columns.commit)).where(columns.dataset == dataset_name)
    if day:
        statement = statement.where(columns.day == day)
    if cutoff is not None:
        statement = statement.where(columns.cutoff > cutoff)
    if not (expiry_commits := dict(connection.execute(statement.group_by(columns.day)).all())):
        return frozenset()

    generation_id = reads.c.source_generation_id
    is_file_read = (
        reads.c.dataset == dataset_name,
        reads.c.idempotency_key.is_(None),
        is_in(reads.c.state, USABLE_STATES),
    )
    first_commits = connection.execute(
        select(reads.c.day, generation_id, func.min(reads.c.commit))
        .where(*is_file_read, is_in(reads.c.day, expiry_commits), reads.c.change.not_in(CHANGES_WITHOUT_RECORDS))
        .group_by(reads.c.day, generation_id)
    ).all()
    revalidations = select(generation_id, func.max(reads.c.commit)).where(
        *is_file_read, reads.c.day >= min(expiry_commits), reads.c.change == "judged_again"
    )
    revalidation_commits = dict(connection.execute(revalidations.group_by(generation_id)).all())
    return frozenset(
        generation
        for read_day, generation, first_commit in first_commits
        if max(first_commit, revalidation_commits.get(generation, 0)) <= expiry_commits[read_day]
    )
