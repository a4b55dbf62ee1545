"""The rules of `id` and `duplicates` in plain Python, written from the documented rules and not from the SQL.

The identity is that of the snapshot's commit, and applies to every line that was ever read. A *content* is a record
without its ignored field. model_events.py defines the other terms. Migrations are not modelled here.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

from readiness_tests.reference_model.model import ReferenceModel
from readiness_tests.reference_model.model_events import Copy, Read, select_events
from readiness_tests.reference_model.model_resolution import Resolver, Row, Snapshot

PRESENT = datetime.max.replace(tzinfo=UTC)


@dataclass(eq=False)
class Line:
    """One line of one generation of a source."""

    copy: Copy
    number: int
    reads: list = field(default_factory=list)  # Those that contained it.
    validations: list = field(default_factory=list)  # The reads that validated it.

    @property
    def position(self):
        return self.copy.source.day, self.reads[0].number, self.number


@dataclass(eq=False)
class ResolvedCopy:
    """A copy at one as-of time. It is one line of each generation that has its content."""

    content: tuple
    ingestions: list  # The (commit number, time) of each read that can give it an availability.
    lines: list  # Those in effect, in the order in which they were read.
    validation: tuple | None  # The latest (read, model copy) in effect.
    is_live: bool
    status: str | None = None

    @property
    def record(self):
        return self.validation[1].record

    @property
    def day(self):
        return self.lines[0].copy.source.day

    @property
    def is_valid(self):
        return self.validation[0].commit.contract.accepts_record(self.record)

    @property
    def is_expired(self):
        return self.validation[1] in self.validation[0].expired_copies

    @property
    def arrival_position(self):
        return self.lines[-1].position

    @property
    def available_at(self):
        return min(self.ingestions)[1] if self.ingestions else None


def list_lines(reads):
    lines = {}
    for read in reads:
        for number, copy in enumerate(read.copies):
            lines.setdefault((read.generation, copy), Line(copy, number)).reads.append(read)
        for copy in read.validated_copies:
            lines[read.generation, copy].validations.append(read)
    return list(lines.values())


class VersionResolver:
    def __init__(self, events, identity, is_erased, as_of_time=PRESENT, withheld_days=()):
        self.reads, self.identity, self.is_erased = select_events(events, Read), identity, is_erased
        self.as_of_time, self.withheld_days = as_of_time, withheld_days
        self.withdrawals = Resolver([event for event in events if event.commit.time <= as_of_time]).withdrawals.values()

    def get_content(self, record):
        return record._replace(received=None) if self.identity.ignores_received else record

    def is_withdrawn(self, line):
        return any(
            withdrawal.read.source is line.copy.source
            and line.reads[0].generation < withdrawal.commit.number
            and self.get_content(line.copy.record) in map(self.get_content, withdrawal.read.validated_records)
            for withdrawal in self.withdrawals
        )

    def is_replaced(self, line):
        return any(
            read.replaces and read.source is line.copy.source and read.generation > line.reads[0].generation
            for read in self.reads
            if read.commit.time <= self.as_of_time
        )

    def list_copies(self):
        occurrences, lines_by_copy = Counter(), defaultdict(list)
        for line in list_lines(self.reads):
            if not self.is_withdrawn(line):
                key = line.copy.source, self.get_content(line.copy.record)
                occurrences[key, line.reads[0].generation] += 1
                lines_by_copy[key, occurrences[key, line.reads[0].generation]].append(line)
        return [self.merge_lines(lines) for lines in lines_by_copy.values()]

    def merge_lines(self, lines):
        record, withdrawn_keys = lines[0].copy.record, {withdrawal.read.key for withdrawal in self.withdrawals}
        ingestions = [
            (read.commit.number, read.ingested_at)
            for line in lines
            for read in line.reads
            if read.ingested_at and read.ingested_at >= (record.written or read.ingested_at)
            if read.key not in withdrawn_keys
        ]
        lines = [line for line in lines if line.reads[0].effective_time <= self.as_of_time]
        validations = [
            (read, line.copy) for line in lines for read in line.validations if read.effective_time <= self.as_of_time
        ]
        validation = max(validations, key=lambda pair: pair[0].commit.number, default=None)
        is_live = not all(map(self.is_replaced, lines))
        return ResolvedCopy(self.get_content(record), ingestions, lines, validation, is_live)

    def resolve_copies(self):
        """Return the live copies, each with its status."""
        copies_by_id, live_copies = defaultdict(list), []
        for copy in self.list_copies():
            if not self.is_erased(copy.content):
                copies_by_id[getattr(copy.content, self.identity.id_field)].append(copy)
            elif copy.is_live:
                copy.status = "deleted"
                live_copies.append(copy)
        for copies in copies_by_id.values():
            live_copies += self.resolve_record(copies)
        return live_copies

    def select_counted_copies(self, copies):
        """Until its commit, a backdated copy is dropped if there is a committed one that is no backdated version."""
        live_copies = [copy for copy in copies if copy.is_live]
        committed_copies = [copy for copy in live_copies if copy.lines[0].reads[0].commit.time <= self.as_of_time]
        first_reads = [copy.lines[0].reads[0] for copy in committed_copies]
        if any(not self.identity.latest_by or read.effective_time >= read.commit.time for read in first_reads):
            return committed_copies
        return live_copies

    def resolve_record(self, all_copies):
        copies = sorted(self.select_counted_copies(all_copies), key=lambda copy: copy.lines[0].position)
        for copy in copies:
            identical_copies = [other for other in all_copies if other.content == copy.content]
            copy.ingestions += [item for other in identical_copies if other not in copies for item in other.ingestions]
            if not self.identity.has_duplicates:  # Identical copies share their latest validation result.
                validations = [other.validation for other in identical_copies if other in copies]
                copy.validation = max(validations, key=lambda pair: pair[0].commit.number)
        versions = self.group_versions(copies)
        for _, version_copies in versions:
            ingestions = [item for copy in version_copies for item in copy.ingestions]
            for copy in version_copies:
                copy.ingestions = ingestions
        candidates = [
            (rank, copy)
            for rank, version_copies in versions
            for copy in version_copies
            if copy.is_valid and self.is_available(copy) and copy.day not in self.withheld_days
        ]
        for rank, version_copies in versions:
            for copy in version_copies:
                copy.status = self.get_status(copy, rank, versions, version_copies, candidates)
        return [copy for copy in copies if copy.status]

    def group_versions(self, copies):
        """Return (rank, identical copies) pairs. Without `latest_by`, every content has the same rank."""
        if self.identity.latest_by == "arrival":
            valid_copies = [copy for copy in copies if copy.is_valid and copy.day not in self.withheld_days]
            runs = groupby(sorted(valid_copies, key=lambda copy: copy.arrival_position), lambda copy: copy.content)
            other_copies = [(-math.inf, [copy]) for copy in copies if copy not in valid_copies]
            return [*enumerate(list(run) for _, run in runs), *other_copies]
        copies_by_content = defaultdict(list)
        for copy in copies:
            copies_by_content[copy.content].append(copy)
        return [(self.get_rank(content), identical_copies) for content, identical_copies in copies_by_content.items()]

    def get_rank(self, content):
        return content.revision if self.identity.latest_by and isinstance(content.revision, int) else -math.inf

    def is_available(self, copy):
        return self.as_of_time == PRESENT or bool(copy.available_at and copy.available_at <= self.as_of_time)

    def get_status(self, copy, rank, versions, version_copies, candidates):
        if copy.is_expired:
            return "deleted"
        latest_by = self.identity.latest_by
        if latest_by and not copy.is_valid:
            is_superseded = any(
                other_rank > rank > -math.inf or (other_rank >= rank and other.arrival_position > copy.arrival_position)
                for other_rank, other in candidates
            )
            return "superseded" if is_superseded else "excluded"
        current_rank = max((other_rank for other_rank, _ in candidates), default=rank)
        rivals = [
            others
            for other_rank, others in versions
            if other_rank == current_rank and (not latest_by or any(other.is_valid for other in others))
        ]
        if rank == current_rank and len(rivals) > 1:
            return "conflict"
        equals = [other for other in version_copies if other.is_valid == copy.is_valid and not other.is_expired]
        if copy is not min(equals, key=lambda other: (other.day in self.withheld_days, other.lines[0].position)):
            return "repeats" if copy.is_valid else "invalid_repeat"
        if not copy.is_valid:
            return "excluded"
        return "superseded" if rank < current_rank else "kept"


class VersionModel(ReferenceModel):
    def __init__(self, **options):
        super().__init__(**options)
        self.bars = set()  # The (id field, value) of each erasure.

    def is_erased(self, record):
        return any(getattr(record, id_field) == value for id_field, value in self.bars)

    def resolve_copies(self, commit=None, **options):
        identity = (commit or self.commits[-1]).contract.identity
        return VersionResolver(self.list_events(commit), identity, self.is_erased, **options).resolve_copies()

    def list_kept_copies(self, commit=None, **options):
        return [copy for copy in self.resolve_copies(commit, **options) if copy.status == "kept"]

    def get_snapshot(self, commit=None):
        copies = self.resolve_copies(commit)
        rows = {Row(copy.record, copy.day, copy.available_at) for copy in copies if copy.status == "kept"}
        return Snapshot(rows, [(copy.day, copy.status) for copy in copies])

    def get_as_of_rows(self, as_of_time, commit=None):
        copies = self.list_kept_copies(commit, as_of_time=as_of_time)
        rows = {Row(copy.record, copy.day, copy.available_at) for copy in copies}
        return {row for row in rows if row.available_at and row.available_at <= as_of_time}

    def get_published_rows(self, withheld_days):
        unavailable_positions = {
            copy.lines[0].position for copy in self.resolve_copies() if copy.status != "kept" and not copy.available_at
        }
        return {
            Row(copy.record, copy.day, copy.available_at)
            for copy in self.list_kept_copies(withheld_days=withheld_days)
            if copy.day not in withheld_days and copy.lines[0].position not in unavailable_positions
        }

    def get_kept_contents(self):
        return {copy.content for copy in self.list_kept_copies()}

    def erase_id(self, record_id):
        self.bars.add((self.commits[-1].contract.identity.id_field, record_id))

    def expire_records(self, cutoff):
        """Expire each content, or under `arrival` each line, that was read before `cutoff` and not available since."""
        identity = self.commits[-1].contract.identity
        get_content = VersionResolver([], identity, self.is_erased).get_content
        recent_positions = {
            copy.lines[0].position
            for copy in self.resolve_copies()
            if copy.available_at and copy.available_at >= cutoff
        }
        lines = list_lines(self.reads)
        old_lines = [
            line for line in lines if line.reads[0].effective_time < cutoff and line.position not in recent_positions
        ]
        if identity.latest_by != "arrival":
            old_contents = {get_content(line.copy.record) for line in old_lines}
            old_lines = [line for line in lines if get_content(line.copy.record) in old_contents]
        for line in old_lines:
            for read in line.validations:
                read.expired_copies.add(line.copy)
