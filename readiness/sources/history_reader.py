"""Import history: read a past day's files as if they had been ingested a fixed delay after the day ended.

A *read* (`Read`) is the stored result of one attempt to read a source. An imported read is labelled as supplied, since
the caller chose its `ingested_at`. It has a file checkpoint like any other, so a later ingest resumes from it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from readiness.common import timestamps
from readiness.common.errors import Refused, UsageError
from readiness.model.read import Read
from readiness.sources.base import BatchGenerator, IngestRequest, ReadContext, SourceEnvironment, SourceOutput
from readiness.sources.file_reader import FileCheckpoint, FileReader


@dataclass
class HistoryReader(FileReader):
    available_at: int = field(kw_only=True)

    def read(self, checkpoint: FileCheckpoint, context: ReadContext) -> BatchGenerator:
        # Another writer may have ingested the day since the import was planned.
        if _is_already_imported((known.latest_read for known in checkpoint.known_files), self.available_at):
            return SourceOutput(day=self.day)
        output = yield from super().read(checkpoint, context)
        reads = [
            replace(read, is_supplied=True, ingested_at=self.available_at) if read.change == "new" else read
            for read in output.reads
        ]
        return replace(output, reads=reads)


def list_importable_days(
    environment: SourceEnvironment, days: Sequence[date], delay: timedelta, *, is_last_day_required: bool
) -> list[date]:
    """Return the `days` that ended at least `delay` ago, or raise `UsageError` if a required day did not."""
    if not environment.settings.has_dated_files:
        raise UsageError(
            "`available_after` needs `files` with {day}; pass other history as supplied reads, with `reads`",
            parameters=["available_after", "reads"],
        )
    current_time = environment.clock()
    past_days = [day for day in days if _get_available_at(environment, day, delay) <= current_time]
    if not past_days or (is_last_day_required and len(past_days) < len(days)):
        raise UsageError(
            f"with this `available_after`, {days[len(past_days)]} would become available in the future; "
            "end the range before that day. Nothing was imported",
            parameters=["available_after"],
        )
    return past_days


def plan_import(
    environment: SourceEnvironment, request: IngestRequest, delay: timedelta, earlier_reads: Sequence[Read]
) -> list[HistoryReader]:
    """Return a reader for each day, except for the days that the same import has committed already.

    Raises:
        Refused: If one of `earlier_reads`, which are those of the requested days, ingested records at another time.
    """
    environment = replace(environment, file_lister=environment.file_lister.with_cache(environment.clock))
    reads_by_day: dict[date | None, list[Read]] = {day: [] for day in request.days}
    for read in earlier_reads:
        reads_by_day[read.day].append(read)
    times = {day: _get_available_at(environment, day, delay) for day in request.days}
    return [
        HistoryReader(environment, day, request.manifest_file, len(request.days) > 1, available_at=available_at)
        for day, available_at in times.items()
        if not _is_already_imported(reads_by_day[day], available_at)
    ]


def _get_available_at(environment: SourceEnvironment, day: date, delay: timedelta) -> int:
    return timestamps.get_day_end(day, environment.settings.zone) + delay // timestamps.MICROSECOND


def _is_already_imported(day_reads: Iterable[Read], available_at: int) -> bool:
    """Return whether a day's first records were imported at `available_at`. Raise `Refused` if they came otherwise."""
    first_read = next((read for read in day_reads if read.parsed_line_count), None)
    if first_read and not (first_read.is_imported and first_read.ingested_at == available_at):
        raise Refused(
            f"{first_read.day} was already ingested, by read {first_read.id} at "
            f"{timestamps.format_timestamp(first_read.effective_at)}. Availability never moves, so an import would "
            "leave earlier snapshots without its records. Import only days that were never ingested, or use a new "
            "dataset"
        )
    return first_read is not None
