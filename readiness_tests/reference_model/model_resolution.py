"""The status rules in plain Python, written from the documented rules and not from the SQL.

A *live* copy is one that is neither replaced nor withdrawn. model_events.py defines the other terms.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from readiness_tests.reference_model.model_events import (
    MigrationOverride,
    Read,
    Record,
    Restoration,
    Withdrawal,
    select_events,
)
from readiness_tests.reference_model.model_exclusions import exclude_return_across_migration

COUNT_NAMES = ("kept", "excluded", "repeats", "superseded", "deleted")
COUNTED_AS = {"conflict": "excluded", "too_old": "deleted", "invalid_repeat": "repeats"}


class Row(NamedTuple):
    record: Record
    day: str
    available_at: datetime | None


class Snapshot(NamedTuple):
    rows: set
    statuses: list  # A (day, status) pair for each live copy. A status is in `COUNT_NAMES` or `COUNTED_AS`.

    @property
    def counts(self):
        counts = Counter(COUNTED_AS.get(status, status) for _, status in self.statuses)
        return {name: counts[name] for name in COUNT_NAMES}

    def has_status(self, expected_status):
        return any(status == expected_status for _, status in self.statuses)

    def select_days(self, days):
        return Snapshot(
            {row for row in self.rows if row.day in days},
            [(day, status) for day, status in self.statuses if day in days],
        )


def select_as_of_events(events, as_of_time):
    """Return the events in effect at `as_of_time`.

    A read that was committed later is backdated, and loses each copy whose id had a committed live copy by then.
    """
    committed_events = [event for event in events if event.commit.time <= as_of_time]
    committed_ids = {copy.record.id for copy in Resolver(committed_events).live_copies}
    return committed_events + [
        replace(
            read,
            copies=[copy for copy in read.copies if copy.record.id not in committed_ids],
            validated_copies={copy for copy in read.validated_copies if copy.record.id not in committed_ids},
        )
        for read in select_events(events, Read)
        if read.effective_time <= as_of_time < read.commit.time
    ]


class Resolver:
    """Derives the snapshot of `events`, which are in commit order.

    `later_reads` were ingested or committed after the snapshot's as-of time. They add no copy, but one of them can be
    the first read by commit that gives a record an availability.
    """

    def __init__(self, events, erased_ids=frozenset(), later_reads=()):
        self.reads, self.erased_ids, self.later_reads = select_events(events, Read), erased_ids, later_reads
        self.commits = [event.commit for event in events]
        self.overrides = select_events(events, MigrationOverride)
        self.withdrawals = {}  # Those that were not undone, by `Read.key`.
        for event in events:
            if isinstance(event, Withdrawal):
                self.withdrawals[event.read.key] = event
            elif isinstance(event, Restoration):
                del self.withdrawals[event.read.key]

    def is_withdrawn(self, read, record):
        """Return True if a withdrawal covers `record` in the generation of `read`."""
        return any(
            withdrawal.read.source is read.source
            and read.generation < withdrawal.commit.number
            and record in withdrawal.read.validated_records
            for withdrawal in self.withdrawals.values()
        )

    def find_latest_validation(self, copy):
        return next((read for read in reversed(self.reads) if copy in read.validated_copies), None)

    def is_expired(self, copy):
        return copy in self.find_latest_validation(copy).expired_copies

    def get_deleted_status(self, record):
        """Return "deleted", "too_old" or None. Identical live copies share the result of their latest validation."""
        if record.id in self.erased_ids:
            return "deleted"
        copies = {copy for copy in self.live_copies if copy.record == record}
        reads = [
            read for read in self.reads if record in read.validated_records and not self.is_withdrawn(read, record)
        ]
        read = [read for read in reads if copies & read.validated_copies][-1]
        read = exclude_return_across_migration(read, reads, self.get_source_version(record))
        if any(copy.record == record for copy in read.too_old_copies):
            return "too_old"
        return "deleted" if any(copy.record == record for copy in read.expired_copies) else None

    def is_deleted(self, copy):
        return copy.record.id in self.erased_ids or self.is_expired(copy)

    @cached_property
    def live_copies(self):
        copies_by_source = defaultdict(dict)
        for read in self.reads:
            if read.replaces:
                copies_by_source[read.source].clear()
            copies_by_source[read.source] |= {
                copy: None for copy in read.copies if not self.is_withdrawn(read, copy.record)
            }
        return [copy for copies in copies_by_source.values() for copy in copies]

    def get_availability(self, record):
        """Return the timestamp of the first read that contained `record`, by commit and then by timestamp.

        A read before the record's `assembled_at` does not count. A backdated read in a later commit never moves it.
        For pushed lines and stream entries, the first commit from that time on counts instead.
        """
        ingestions = []
        for read in (*self.reads, *self.later_reads):
            if not read.ingested_at or record not in read.records:
                continue
            if read.key in self.withdrawals or self.is_withdrawn(read, record):
                continue
            if read.ingested_at >= (record.written or read.ingested_at):
                ingestions.append((read.commit.number, read.ingested_at))
            elif not read.is_supplied and not read.source.file_name:
                ingestions += [(commit.number, commit.time) for commit in self.commits if commit.time >= record.written]
        return min(ingestions)[1] if ingestions else None

    def find_accepting_reads(self, record):
        """Return the reads that validated `record` and accepted it, without those whose copy is withdrawn."""
        return [
            read
            for read in self.reads
            if record in read.validated_records and read.commit.contract.accepts_record(record)
            if not self.is_withdrawn(read, record)
        ]

    def is_valid(self, record):
        """Return True if a read accepted a live copy of `record`."""
        copies = {copy for copy in self.live_copies if copy.record == record}
        return any(copies & read.validated_copies for read in self.find_accepting_reads(record))

    def get_source_version(self, record):
        """Return the MAJOR version whose unit `record` has: that of the latest override or the first accepting read."""
        overrides = [override for override in self.overrides if record in override.records]
        # A read that is not itself withdrawn shows the unit, even if another withdrawal covers its copy.
        defining_events = overrides[-1:] or [
            read
            for read in self.reads
            if record in read.validated_records and read.commit.contract.accepts_record(record)
            if read.key not in self.withdrawals
        ]
        return defining_events[0].commit.contract.major_version if defining_events else None

    def migrate_record(self, record, commit):
        """Convert `n` to the unit of `commit`."""
        source_version = self.get_source_version(record)
        if source_version < commit.contract.major_version:
            return record._replace(n=record.n * commit.migration_factor)
        if source_version > commit.contract.major_version:
            return record._replace(n=record.n // commit.migration_factor)
        return record

    def resolve_snapshot(self, commit, withheld_days=()):
        """Return the snapshot under the contract and the migration of `commit`. `withheld_days` rank last."""
        rows, statuses, copies_by_id = set(), [], defaultdict(list)
        for copy in sorted(self.live_copies, key=lambda copy: (copy.source.day in withheld_days, copy.source.day)):
            copies_by_id[copy.record.id].append(copy)
        for copies in copies_by_id.values():
            deleted_statuses = [(copy.source.day, self.get_deleted_status(copy.record)) for copy in copies]
            statuses += [(day, status) for day, status in deleted_statuses if status]
            stored_days = [day for day, status in deleted_statuses if not status]
            if len({copy.record for copy in copies}) > 1:
                statuses += [(day, "conflict") for day in stored_days]
            elif stored_days:
                record, (first_day, *repeat_days) = copies[0].record, stored_days
                statuses += [(day, "repeats" if self.is_valid(record) else "invalid_repeat") for day in repeat_days]
                if self.is_valid(record):
                    statuses.append((first_day, "kept"))
                    rows.add(Row(self.migrate_record(record, commit), first_day, self.get_availability(record)))
                else:
                    statuses.append((first_day, "excluded"))
        return Snapshot(rows, statuses)
