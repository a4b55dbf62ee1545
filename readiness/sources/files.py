"""The source for a dataset's `files`: which days to read in an ingest, and which to read again in a follower.

A *follower* is a long-running process that polls for new data. It compares file names, sizes and modification times
only to decide whether to read; `FileReader` detects changes by content. A *read* (`Read`) is the stored result of one
attempt to read a source. A day is *pending* until it and its grace period have ended. Files are *dated* if their
pattern has `{day}`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from readiness.common import timestamps
from readiness.contract import Contract
from readiness.model.read import Read
from readiness.sources.base import IngestRequest, SourceEnvironment
from readiness.sources.extension import get_manifest_extension
from readiness.sources.file_listing import FileLister
from readiness.sources.file_reader import FileReader

# Repairing a file's permissions changes nothing in a listing, so an unreadable file is retried by time.
_UNREADABLE_RETRY_MICROS = timedelta(minutes=1) // timestamps.MICROSECOND


class _ListingState(NamedTuple):
    """Everything that a read's result depends on, other than file content."""

    file_stats: tuple[tuple[str, int, float | None, int | None], ...]
    contract_sha256: str
    pending_days: tuple[date, ...]


class FileSource:
    """Implements `Source`. A day of None stands for the files of a pattern without `{day}`."""

    rereads_content = True

    def __init__(self, environment: SourceEnvironment) -> None:
        self.is_configured = bool(environment.settings.files)
        self._environment, self._settings = environment, environment.settings
        self._acknowledged_states: dict[date | None, _ListingState] = {}
        self._retry_times: dict[date | None, int] = {}
        self._last_polled: tuple[date | None, _ListingState, Callable[[], Contract]] | None = None

    def plan_ingest(self, request: IngestRequest) -> Iterator[FileReader]:
        """Yield a reader even without `files`, because its commit also validates stored rejected lines again."""
        environment = self._environment
        if self._settings.has_dated_files:
            environment = replace(environment, file_lister=environment.file_lister.with_cache(environment.clock))
            for day in request.days:
                yield FileReader(environment, day, request.manifest_file, len(request.days) > 1)
        elif environment.get_today() in request.days:  # Undated files can only be read as they are today.
            yield FileReader(environment, None, request.manifest_file)

    def poll(
        self, get_contract: Callable[[], Contract], first_day: date | None, last_day: date | None
    ) -> Iterator[FileReader]:
        # The first poll reads the whole range. A later one needs a new listing for each read.
        environment = self._environment
        if not self._acknowledged_states:
            environment = replace(environment, file_lister=environment.file_lister.with_cache(environment.clock))
        for day in self._list_watched_days(first_day, last_day):
            # Taken before the read, so that a write during the read is noticed by the next poll.
            state = self._get_listing_state(environment.file_lister, day, get_contract())
            is_retry_due = self._retry_times.get(day, timestamps.MAX_TIMESTAMP) <= self._environment.clock()
            if is_retry_due or state != self._acknowledged_states.get(day):
                self._last_polled = day, state, get_contract
                yield FileReader(environment, day)

    def acknowledge(self, committed_reads: Sequence[Read]) -> list[str]:
        assert self._last_polled
        day, state, get_contract = self._last_polled
        state = state._replace(contract_sha256=get_contract().sha256)  # It may have been reloaded since the poll.
        previous_state = self._acknowledged_states.get(day)
        reads = [read for read in committed_reads if not read.idempotency_key]
        messages = [_describe_read(read) for read in reads if read.change != "unchanged" or not previous_state]
        if previous_state and previous_state.pending_days and not state.pending_days:
            messages.append(f"the end of {day}")
        self._acknowledged_states[day] = state
        self._retry_times[day] = min(map(_get_retry_time, reads), default=timestamps.MAX_TIMESTAMP)
        return messages

    def close(self) -> None:
        pass

    def _list_watched_days(self, first_day: date | None, last_day: date | None) -> list[date | None]:
        current_time = self._environment.clock()
        today = self._settings.get_day(current_time)
        first_day, last_day = first_day or today, min(last_day or today, today)
        if not self._settings.has_dated_files:
            return [None] if first_day <= today == last_day else []
        return [
            day
            for day in timestamps.list_days(first_day, last_day)
            if day not in self._acknowledged_states
            or self._acknowledged_states[day].pending_days
            # A producer may write to a day's file after midnight, so poll it until the next day has ended too.
            or self._settings.is_pending(day + timedelta(days=1), current_time)
        ]

    def _get_listing_state(self, lister: FileLister, day: date | None, contract: Contract) -> _ListingState:
        settings, list_files, current_time = (
            self._settings,
            lister.list_files,
            lister.get_listing_time(self._environment.clock()),
        )
        today = settings.get_day(current_time)
        pending_days: tuple[date, ...]
        if day:
            pending_days = (day,) if settings.is_pending(day, current_time) else ()
        else:
            pending_days = (settings.get_day(current_time - settings.grace // timestamps.MICROSECOND), today)
        files = list_files(str(settings.files).format(day=day or today))
        if get_manifest_extension().is_required(contract.spec):
            files += get_manifest_extension().list_companion_files(files, list_files)
        file_stats = tuple((file.name, file.size_bytes, file.modified_at, file.inode) for file in files)
        return _ListingState(file_stats, contract.sha256, pending_days)


def _get_retry_time(read: Read) -> int:
    """Return when to read an unchanged file again, or `MAX_TIMESTAMP` for never. `effective_at` is the read's time."""
    if read.state == "unreadable":
        return read.effective_at + _UNREADABLE_RETRY_MICROS
    # `max_assembled_at` is the latest write time that the records state. If the producer's clock is ahead, they count
    # as available only after a read at or after that time.
    if read.max_assembled_at and read.max_assembled_at > read.effective_at:
        return read.max_assembled_at
    return timestamps.MAX_TIMESTAMP


def _describe_read(read: Read) -> str:
    if not read.is_usable:
        return f"{read.source_name}: {'gone' if read.change == 'gone' else read.state}"
    line_count = read.parsed_line_count + read.damaged_line_count
    return f"{read.source_name}: {line_count} {'line' if line_count == 1 else 'lines'}"
