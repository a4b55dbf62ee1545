"""Derive the state of a day's sources from its reads and from the user's decisions about them.

A read is one attempt to read a source, and is usable if it succeeded at least in part. A source's generation lasts
while it is only appended to, and a rewrite starts the next. A pushed batch, unlike a file, has an idempotency key. The
decision `withdraw` revokes a read; `replace` discards the records that a rewrite dropped, and `add` keeps them.
"""

from collections.abc import Iterable
from datetime import date

from readiness.model.check_settings import CheckSettings
from readiness.model.day_state import DayState
from readiness.model.ledger_rows import Decision
from readiness.model.read import Read
from readiness.model.withdrawal import Withdrawal, get_generation_commits


def get_decided_generation_ids(decisions: Iterable[Decision]) -> set[int]:
    """Return the rewrites that need no further decision. A withdrawal decides one, until it is undone by `restore`."""
    latest_decisions = {
        (decision.read_id, "withdraw" if decision.kind == "restore" else decision.kind): decision
        for decision in decisions
    }
    return {decision.source_generation_id for decision in latest_decisions.values() if decision.kind != "restore"}


def get_day_state(
    day: date,
    reads: list[Read],
    decisions: list[Decision],
    withdrawals: list[Withdrawal],
    settings: CheckSettings,
    current_time: int,
) -> DayState:
    """Return the state of `day` at `current_time`. `reads` are those of `day` by id, and `withdrawals` the active."""
    last_covered_commits = {withdrawal.read_id: withdrawal.last_covered_commit for withdrawal in withdrawals}
    withdrawn_ids = last_covered_commits.keys()
    last_commits = {read.source_id: read.commit for read in reads}

    def counts_toward_day(read: Read) -> bool:
        # An undated file that was corrupt yesterday, and has not changed, is yesterday's failure.
        if read.state == "corrupt" and not read.own_damaged_line_count:
            return False
        # A failed read stops counting once it is withdrawn or, if it was pushed, pushed again under its name.
        has_failed = not read.is_usable or (read.idempotency_key and read.damaged_line_count)
        was_pushed_again = read.idempotency_key and last_commits[read.source_id] > read.commit
        return not (has_failed and (read.id in withdrawn_ids or was_pushed_again))

    current_reads = list(filter(counts_toward_day, _get_latest_reads(reads)))
    decided_ids = get_decided_generation_ids(decisions)
    # A source whose latest generation began after the withdrawal has been corrected.
    generation_commits = get_generation_commits(reads)
    source_commits = {read.source_id: generation_commits[read.source_generation_id] for read in reads if read.is_usable}
    return DayState(
        day,
        current_reads,
        undecided_read_ids={
            read.id
            for read in current_reads
            if read.dropped_copy_count and read.source_generation_id not in decided_ids
        },
        is_pending=settings.is_pending(day, current_time),
        awaits_final_read=not settings.is_pending(day, current_time) and _lacks_final_read(day, reads, settings),
        has_dated_files=settings.has_dated_files,
        is_within_retention=settings.is_within_retention(day, current_time),
        withdrawn_read_ids={
            read.source_id: read.id
            for read in reads
            if read.id in withdrawn_ids
            and read.parsed_line_count
            and source_commits.get(read.source_id, 0) <= last_covered_commits[read.id]
        },
    )


def _lacks_final_read(day: date, reads: list[Read], settings: CheckSettings) -> bool:
    """Return True if `day` was ingested, and no read of its files began after it stopped being pending."""
    if not settings.has_dated_files or settings.policy.checks_version < 2:
        return False
    own_reads = [read for read in reads if not read.is_supplied and read.change != "replayed"]
    return bool(own_reads) and all(
        read.idempotency_key or settings.is_pending(day, read.start_time) for read in own_reads
    )


def _get_latest_reads(reads: list[Read]) -> Iterable[Read]:
    """Return the latest read of each file and of each pushed batch.

    A deleted file keeps its last usable read. If it was not read in full, the read that says so is returned too.
    """
    latest_reads: dict[tuple[int, int], Read] = {}
    early_deletions: dict[int, Read] = {}
    for read in reads:
        key = read.source_id, read.source_generation_id if read.idempotency_key else 0
        if read.change == "gone" and read.hint:
            early_deletions[read.source_id] = read
        elif read.change == "gone" and key in latest_reads and not latest_reads[key].is_usable:
            del latest_reads[key]
        elif read.change not in ("gone", "replayed") and not read.original_source_id:
            latest_reads[key] = read
            early_deletions.pop(read.source_id, None)
    return [*latest_reads.values(), *early_deletions.values()]
