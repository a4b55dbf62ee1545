"""`expire`: delete the records that are older than the dataset's `retain` setting.

A record expires when its event time or its availability (the time of its first ingestion) is before the cutoff, which
is the current time minus `retain`. An index row describes one validated line. `token` identifies its read (one attempt
to read a source), and `key` is a hash that identifies the record.
"""

from datetime import timedelta
from itertools import pairwise

import pyarrow.compute as pc

from readiness.common import timestamps
from readiness.common.errors import Refused
from readiness.common.text import format_count
from readiness.maintenance.deletion import DeletionContext, DeletionResult, has_commits, open_deletion, replace_files
from readiness.model.ledger_rows import CommitMetadata
from readiness.query.resolution_input import load_resolution_input
from readiness.query.resolved_records import resolve_statuses
from readiness.storage import deletion_history, expirations
from readiness.storage.duckdb_session import load_query
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction

_DAY_MICROS = timedelta(days=1) // timestamps.MICROSECOND
_MAX_ROUTINE_GAP = timedelta(days=32)  # Between two commits, as of a monthly ingest with a short `retain`.


def expire_records(
    repository: DatasetRepository, metadata: CommitMetadata, *, dry_run: bool, yes: bool = False
) -> DeletionResult:
    """Raise `Refused` if the expiry looks like the result of a mistake in `retain` or in the clock, unless `yes`."""
    if not has_commits(repository):
        return DeletionResult(0)
    with open_deletion(repository, "expire", metadata, dry_run=dry_run) as context:
        transaction = context.transaction
        current_time = transaction.current_time if transaction else repository.ledger.clock()
        cutoff = repository.settings.check_settings.get_retention_cutoff(current_time)
        record_count = 0 if cutoff is None else _select_expired_rows(context, cutoff)
        if transaction:
            transaction.audit_counts["deleted"] = record_count
        if transaction and record_count and cutoff is not None:
            if not yes:
                _require_routine_expiry(transaction, context, record_count)
            replace_files(transaction, context)
            days = context.session.fetch_rows("select distinct day from tombstones")
            expirations.record_cutoffs(transaction, {day: cutoff for (day,) in days})
    return DeletionResult(record_count, context.commit)


def _select_expired_rows(context: DeletionContext, cutoff: int) -> int:
    """Create the session's table `tombstones`, and return the number of records in it."""
    repository, catalog, session = context.repository, context.catalog, context.session
    context.load_index()
    session.execute(load_query("deletion/content_scope"))
    session.execute(load_query("deletion/select_expiry_candidates"), {"cutoff": cutoff})
    # The availability can be later than the candidate's read, as when a backfill repeats a recent record with an old
    # timestamp. Compute it for the candidates whose event time has not expired, and drop the recently available ones.
    if unconfirmed_rows := session.fetch_table("select key, day from candidates where depends_on_availability"):
        days = set(pc.unique(unconfirmed_rows["day"]).to_pylist())
        related_days = days | catalog.get_days_sharing_keys(days)
        resolution_input = load_resolution_input(
            repository, catalog, context.directory, (), related_days, unconfirmed_rows["key"]
        )
        with resolve_statuses(resolution_input) as resolved:
            session.create_table("recently_available", resolved.get_available_since(cutoff))
        session.execute(
            """delete from candidates where depends_on_availability
               and (token, line) in (select token, line from recently_available join reads using (read))"""
        )
    session.execute(load_query("deletion/select_expired_copies"))
    return int(session.fetch_value("select count(distinct coalesce(id_hash, digest)) from tombstones"))


def _require_routine_expiry(transaction: Transaction, context: DeletionContext, record_count: int) -> None:
    catalog, retain = context.catalog, context.repository.settings.retain
    assert retain
    last_expiry_commit = catalog.get_last_commit_of_actions("expire")
    earlier_periods = deletion_history.list_retention_periods(catalog, last_expiry_commit)
    commit_day_count = deletion_history.count_commit_days(catalog, last_expiry_commit, transaction.current_time)
    ((first_time, last_time),) = context.session.fetch_rows(
        "select min(retained_from), max(retained_from) from tombstones"
    )
    expired_day_count = last_time // _DAY_MICROS - first_time // _DAY_MICROS + 1
    if None in earlier_periods:
        cause = f"`retain` was unset, and is now {_format_period(retain)}"
    elif (longest_period := max(filter(None, earlier_periods), default=retain)) > retain:
        cause = f"`retain` has shrunk from {_format_period(longest_period)} to {_format_period(retain)}"
    elif expired_day_count > 2 * commit_day_count + 1:
        cause = (
            f"they span {expired_day_count:,} days, but only {format_count(commit_day_count, 'day')} had a commit "
            f"since the last expiry. The clock says {timestamps.format_timestamp(transaction.current_time)}"
        )
    elif last_expiry_commit and (gap := _find_commit_gap(transaction, last_expiry_commit, retain)):
        start, end = map(timestamps.format_timestamp, gap)
        cause = f"the ledger has no commit from {start} to {end}, which is longer than `retain`. Check the clock"
    else:
        return
    raise Refused(
        f"{format_count(record_count, 'record')} of {context.repository.name} would expire, and {cause}. "
        "Nothing was deleted. If that is correct, run it again with `yes`.",
        parameters=["yes"],
    )


def _find_commit_gap(transaction: Transaction, first_commit: int, retain: timedelta) -> tuple[int, int] | None:
    """Return the start and end of a period without commits that suggests a jump of the clock."""
    times = deletion_history.list_commit_times(transaction.catalog, first_commit)
    for index, (start, end) in enumerate(pairwise([*times, transaction.current_time]), 1):
        max_gap = retain if index == len(times) else max(retain, _MAX_ROUTINE_GAP)
        if end - start > max_gap // timestamps.MICROSECOND:
            return start, end
    return None


def _format_period(period: timedelta) -> str:
    return str(period).removesuffix(", 0:00:00")
