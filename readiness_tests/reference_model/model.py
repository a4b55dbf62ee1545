"""Reference model of the ledger in plain Python, written from the documented rules and not from the SQL.

The model is an append-only event log (model_events.py). A snapshot is `Resolver` applied to a subset of that log: the
events up to a commit number and, of those, the ones whose effective time is at most an as-of time. Only deletion
changes an earlier snapshot.
"""

from dataclasses import replace
from datetime import timedelta

from readiness_tests.reference_model.model_events import (
    ClockCorrection,
    Event,
    MigrationOverride,
    Read,
    Restoration,
    Source,
    Withdrawal,
    list_copies,
    select_events,
)
from readiness_tests.reference_model.model_resolution import Resolver, select_as_of_events


class ReferenceModel:
    def __init__(self, *, has_quarantine):
        self.has_quarantine = has_quarantine
        self.commits = []
        self.sources = []
        self.events = []
        self.erased_ids = set()

    @property
    def reads(self):
        return select_events(self.events, Read)

    def add_commit(self, commit):
        self.commits.append(commit)
        self.events.append(Event(commit))

    # Snapshots

    def list_events(self, commit=None):
        """Return the events up to `commit`, by default the latest, with the clock corrections made by then applied."""
        events = [event for event in self.events if not commit or event.commit.number <= commit.number]
        corrected_times = {}
        for correction in select_events(events, ClockCorrection):
            corrected_times |= correction.corrected_times
        return [
            replace(event, commit=event.commit._replace(time=corrected_times[event.commit.number]))
            if event.commit.number in corrected_times
            else event
            for event in events
        ]

    def list_effective_times(self, commit=None):
        """Return each as-of time at which the snapshots of `commit` can change."""
        return sorted({event.effective_time for event in self.list_events(commit)})

    def create_resolver(self):
        return Resolver(self.list_events(), self.erased_ids)

    def get_snapshot(self, commit=None):
        return Resolver(self.list_events(commit), self.erased_ids).resolve_snapshot(commit or self.commits[-1])

    def get_as_of_rows(self, as_of_time, commit=None):
        """Return the rows that were kept and available at `as_of_time`, as known at `commit` and in its unit."""
        events = self.list_events(commit)
        reads = select_events(events, Read)
        later_reads = [read for read in reads if max(read.commit.time, read.ingested_at or as_of_time) > as_of_time]
        resolver = Resolver(select_as_of_events(events, as_of_time), self.erased_ids, later_reads)
        rows = resolver.resolve_snapshot(commit or self.commits[-1]).rows
        return {row for row in rows if row.available_at and row.available_at <= as_of_time}

    def get_published_rows(self, withheld_days):
        """A repeat stands in for a copy on a withheld day, unless it has no availability."""
        rows = self.create_resolver().resolve_snapshot(self.commits[-1], withheld_days).rows
        kept_rows = self.get_snapshot().rows
        return {row for row in rows if row.day not in withheld_days and (row.available_at or row in kept_rows)}

    def get_kept_contents(self):
        """Return the kept records as they were read, without any migration."""
        kept_ids = {row.record.id for row in self.get_snapshot().rows}
        return {copy.record for copy in self.create_resolver().live_copies if copy.record.id in kept_ids}

    # Reads

    def add_read(self, read):
        if read.source not in self.sources:
            self.sources.append(read.source)
        read.expired_copies = {copy for copy in read.validated_copies if self.is_too_old(copy.record, read.commit)}
        read.too_old_copies = {copy for copy in read.expired_copies if not self.was_deleted_by_expire(copy, read)}
        self.events.append(read)
        return read

    def ingest_batch(self, commit, source, records, *, is_supplied=False, supplied_time=None):
        """Add a read of `source`, which is a supplied read, pushed lines or stream entries."""
        source.contract, source.generation = commit.contract, source.generation or commit.number
        copies = list_copies(source, records)
        return self.add_read(Read(commit, source, source.generation, copies, set(copies), is_supplied, supplied_time))

    def ingest_day(self, commit, day, files, *, revalidated_names=(), replace=False, new_form=False):
        """Read `files` (lines by file name), replay the quarantine of `day`, and return the reads by file name.

        The files in `revalidated_names` are validated from their start. The product may do that to any file of a day
        with expired records, and a withdrawal of that read then covers the whole file.
        """
        matched_sources = self.match_files(day, files)
        for name in matched_sources.keys() & revalidated_names:
            matched_sources[name].contract = None
        reads = {
            name: self.read_file(commit, matched_sources.get(name) or Source(day), name, lines, replace)
            for name, lines in files.items()
        }
        for source in self.sources:
            if self.has_quarantine and source.day == day:
                self.replay_quarantine(commit, source)
        if new_form:
            self.events.append(MigrationOverride(commit, {record for lines in files.values() for record in lines[1:]}))
        return reads

    def read_file(self, commit, source, name, lines, replaces):
        """Validate the new lines of a file, or all of them if it was rewritten or the contract has changed.

        Expired copies that are within `retain` again are validated too.
        """
        copies = list_copies(source, lines[1:])
        has_only_grown = bool(source.lines) and lines[: len(source.lines)] == source.lines
        known_count = len(source.lines) - 1 if has_only_grown and source.contract == commit.contract else 0
        resolver = self.create_resolver()
        returning_copies = [
            copy
            for copy in copies[:known_count]
            if resolver.is_expired(copy) and not self.is_too_old(copy.record, commit)
        ]
        source.generation = source.generation if has_only_grown else commit.number
        source.file_name, source.lines, source.contract = name, list(lines), commit.contract
        validated_copies = {*returning_copies, *copies[known_count:]}
        return self.add_read(Read(commit, source, source.generation, copies, validated_copies, replaces=replaces))

    def match_files(self, day, files):
        """Identify each file with a known source: by name and content prefix, then by prefix, then by name."""
        unmatched_sources = [source for source in self.sources if source.day == day and source.file_name]
        last_read_indexes = {read.source: index for index, read in enumerate(self.reads) if read.ingested_at}
        unmatched_sources.sort(key=last_read_indexes.get)
        sources_by_name = {source.file_name: source for source in unmatched_sources}

        def is_prefix(source, name):
            return files[name][: len(source.lines)] == source.lines

        matched_sources = {}
        for is_match in (
            lambda source, name: sources_by_name.get(name) is source and is_prefix(source, name),
            lambda source, name: len(source.lines) > 1 and is_prefix(source, name),
            lambda source, name: sources_by_name.get(name) is source,
        ):
            for name in sorted(files.keys() - matched_sources.keys()):
                if candidates := [source for source in unmatched_sources if is_match(source, name)]:
                    matched_sources[name] = max(candidates, key=lambda source: len(source.lines))
                    unmatched_sources.remove(matched_sources[name])
        return matched_sources

    def replay_quarantine(self, commit, source):
        """Validate the stored copies of `source` that were last rejected, and that the contract of `commit` accepts."""
        resolver = self.create_resolver()
        latest_reads = {copy: read for read in self.reads if read.source is source for copy in read.validated_copies}
        copies_by_generation = {}
        for copy, read in latest_reads.items():
            was_rejected = not read.commit.contract.accepts_record(copy.record)
            if was_rejected and commit.contract.accepts_record(copy.record) and not resolver.is_deleted(copy):
                copies_by_generation.setdefault(read.generation, set()).add(copy)
        for generation, copies in copies_by_generation.items():
            self.add_read(Read(commit, source, generation, [], copies, is_supplied=True))

    # Decisions

    def withdraw_read(self, commit, read):
        self.events.append(Withdrawal(commit, read))

    def restore_read(self, commit, read):
        self.events.append(Restoration(commit, read))

    def correct_clock(self, commit, current_time):
        """Make the earlier commits that are dated after `current_time` count as made then, one microsecond apart."""
        future_numbers = {
            event.commit.number
            for event in self.list_events()
            if event.commit.time > current_time and event.commit.number < commit.number
        }
        corrected_times = {
            number: current_time + timedelta(microseconds=index) for index, number in enumerate(sorted(future_numbers))
        }
        self.events.append(ClockCorrection(commit, corrected_times))

    # Deletion

    def list_stored_records(self):
        """Return each record that is not deleted, including the rejected, replaced and withdrawn ones."""
        records = dict.fromkeys(
            copy.record
            for read in self.reads
            for copy in read.copies
            if copy in read.validated_copies - read.expired_copies
        )
        return [record for record in records if record.id not in self.erased_ids]

    def erase_id(self, record_id):
        self.erased_ids.add(record_id)

    def erase_records(self, predicate, file_records):
        """Erase the ids of the matching records whose content is in the ledger or in `file_records`."""
        testable_records = set(file_records)
        for read in self.reads:
            for copy in read.validated_copies - read.expired_copies:
                if self.has_quarantine or read.commit.contract.accepts_record(copy.record):
                    testable_records.add(copy.record)
        self.erased_ids |= {record.id for record in testable_records if predicate(record)}

    def get_retention_time(self, record):
        """Return the time that `retain` applies to: the event time, or the availability if that is earlier."""
        resolver = self.create_resolver()
        is_live = any(copy.record == record for copy in resolver.live_copies)
        first_read_time = min(read.effective_time for read in resolver.reads if record in read.records)
        available_at = (is_live and resolver.get_availability(record)) or first_read_time
        return min(record.at or available_at, available_at)

    def has_expired_copies(self, day):
        return any(read.expired_copies for read in self.reads if read.source.day == day)

    def is_too_old(self, record, commit):
        """Return True if `record` is not stored when it arrives in `commit`. Stored content is left to `expire`."""
        if record in self.list_stored_records():
            return False
        has_expired = any(copy.record == record for read in self.reads for copy in read.expired_copies)
        retention_time = self.get_retention_time(record) if has_expired else record.at or commit.time
        return retention_time < commit.time - commit.settings.retention

    def was_deleted_by_expire(self, copy, read):
        """Return True if `read` validates a line again that `expire` has deleted, which is no arrival."""
        latest_read = self.create_resolver().find_latest_validation(copy)
        if not latest_read or latest_read.generation != read.generation:
            return False
        return copy in latest_read.expired_copies - latest_read.too_old_copies

    def expire_records(self, cutoff):
        records = {record for record in self.list_stored_records() if self.get_retention_time(record) < cutoff}
        for read in self.reads:
            read.expired_copies |= {copy for copy in read.validated_copies if copy.record in records}
