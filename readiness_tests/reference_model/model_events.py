"""The events of the reference model's log, and the values that they refer to.

A *copy* is one occurrence of a record in a source. A *generation* of a source is a run of reads between which it only
grew. An event's *effective time* is the first as-of time whose snapshot includes it.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple


class Record(NamedTuple):
    id: str
    n: object  # Every contract rejects a value that is not an integer.
    at: datetime | None = None  # The contract's `event_time`.
    written: datetime | None = None  # The contract's `assembled_at`.
    note: str | None = None
    size: int | None = None  # Rejected above `Contract.max_size`.
    amount: Decimal | None = None  # Every digit counts, also one that a float loses.
    account: str | None = None  # Another field that can be the id.
    revision: object = None  # A field that can be `latest_by`. This and `received` are rejected unless integers.
    received: object = None  # A field that can be in `ignore_fields`.


class Identity(NamedTuple):
    """The contract's `id` and `duplicates`. model_versions.py resolves those that are not the default."""

    id_field: str = "id"
    ignores_received: bool = False
    latest_by: str | None = None  # `revision` or `arrival`.

    @property
    def has_duplicates(self):
        return self.ignores_received or bool(self.latest_by)


class Contract(NamedTuple):
    major_version: int = 1
    max_size: int = 0
    patch_version: int = 0  # Each PATCH version of MAJOR version 2 edits the migration.
    identity: Identity = Identity()

    def accepts_record(self, record):
        integers = record.n, record.revision or 0, record.received or 0
        return all(isinstance(value, int) for value in integers) and (record.size or 0) <= self.max_size


class Settings(NamedTuple):
    is_tolerant: bool = False
    retention: timedelta = timedelta(days=30)


class Commit(NamedTuple):
    number: int
    time: datetime
    contract: Contract
    migration_factor: int  # The migration to MAJOR version 2 multiplies `n` by this.
    settings: Settings


@dataclass(eq=False)
class Source:
    """A file, a supplied read, a batch of pushed lines or a batch of stream entries."""

    day: str
    file_name: str | None = None
    lines: list = field(default_factory=list)  # For a file: a unique header line, then the records.
    contract: Contract | None = None  # The contract of the latest read.
    generation: int | None = None  # The number of the commit that began the latest generation.


class Copy(NamedTuple):
    source: Source
    record: Record
    occurrence: int  # Distinguishes identical lines of one source.


def list_copies(source, records):
    occurrences, copies = Counter(), []
    for record in records:
        copies.append(Copy(source, record, occurrences[record]))
        occurrences[record] += 1
    return copies


@dataclass(eq=False)
class Event:
    commit: Commit

    @property
    def effective_time(self):
        return self.commit.time


@dataclass(eq=False)
class Read(Event):
    source: Source
    generation: int
    copies: list  # Everything that the source contained. Empty for a quarantine replay.
    validated_copies: set  # The copies that this read validated.
    is_supplied: bool = False  # If True, `supplied_time` replaces the commit's time as the ingestion time.
    supplied_time: datetime | None = None  # None gives no availability.
    replaces: bool = False
    expired_copies: set = field(default_factory=set)  # The validated copies that were deleted for their age.
    too_old_copies: set = field(default_factory=set)  # Of those, the ones that were past `retain` on arrival.
    number: int | None = None  # The product's read id, which orders the files of one commit.

    @property
    def key(self):
        """Identifies the read in a copy of the log that has corrected commit times."""
        return self.commit.number, self.source, self.is_supplied

    @property
    def ingested_at(self):
        return self.supplied_time if self.is_supplied else self.commit.time

    @property
    def effective_time(self):
        """Only the first read of a supplied source is backdated. A revalidation takes effect at its commit."""
        is_first_read = self.generation == self.commit.number
        return (is_first_read and self.ingested_at) or self.commit.time

    @cached_property
    def records(self):
        return {copy.record for copy in self.copies}

    @cached_property
    def validated_records(self):
        return {copy.record for copy in self.validated_copies}


@dataclass(eq=False)
class Withdrawal(Event):
    read: Read


@dataclass(eq=False)
class Restoration(Event):
    read: Read


@dataclass(eq=False)
class MigrationOverride(Event):
    """`ingest(new_form=True)`: `records` are in the unit of the commit's contract."""

    records: set


@dataclass(eq=False)
class ClockCorrection(Event):
    """`ingest(accept_clock=True)`."""

    corrected_times: dict  # By commit number.


def select_events(events, event_type):
    return [event for event in events if isinstance(event, event_type)]
