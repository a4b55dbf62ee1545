"""Find the periods for which a dataset's events are completely known, so that the absence of one is an outcome.

A *read* is one attempt to read a source. With dated files or pushed records, a usable day covers itself once it is
over, but not past its last read unless it was pushed. A file without `{day}` and a stream are read from a checkpoint,
so a read covers all the time since the previous one, up to its start minus the dataset's `grace`.
"""

from collections.abc import Iterator
from datetime import timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

from readiness.common import timestamps
from readiness.model.pushed_reads import is_pushed
from readiness.model.report import DayReport, Report
from readiness.query.snapshot import Snapshot

_SCHEMA = pa.schema(dict.fromkeys(("start_time", "end_time", "contiguous_from", "read"), pa.int64()))


def build_coverage_table(snapshot: Snapshot, report: Report, first_event_time: int | None) -> pa.Table:
    """Return one row for each covered period, from `start_time` to the exclusive `end_time`.

    `contiguous_from` is the start of the run of adjacent periods that it belongs to, and `read` its day's first read.
    """
    rows: list[dict[str, int]] = []
    for day, start_time, end_time in _list_periods(snapshot, report, first_event_time):
        if day.verdict != "fail" and day.status not in ("not_read", "withdrawn"):
            is_adjacent = rows and rows[-1]["end_time"] >= start_time
            contiguous_from = rows[-1]["contiguous_from"] if is_adjacent else start_time
            values = start_time, end_time, contiguous_from, snapshot.reads_by_day[day.day][0].id
            rows.append(dict(zip(_SCHEMA.names, values, strict=True)))
    return pa.Table.from_pylist(rows, _SCHEMA)


def _list_periods(
    snapshot: Snapshot, report: Report, first_event_time: int | None
) -> Iterator[tuple[DayReport, int, int]]:
    """Yield each day that has reads, with the period that they cover if the day is usable."""
    settings, zone, one_day = snapshot.settings, ZoneInfo(snapshot.settings.timezone), timedelta(days=1)
    # A checkpointed source is taken to begin on the day of its first event or of its first read.
    first_day = min(day.day for day in report.days if snapshot.reads_by_day[day.day] or day is report.days[-1])
    if first_event_time is not None and first_event_time > 0:
        first_day = min(first_day, settings.get_day(min(first_event_time, snapshot.current_time)))
    previous_end = timestamps.get_day_end(first_day - one_day, zone)
    for day in report.days:
        reads = snapshot.reads_by_day[day.day]
        checkpoint_times = [
            read.start_time
            for read in reads
            if not settings.has_dated_files and (read.checkpoint or not read.idempotency_key)
            if read.change != "replayed"
        ]
        if checkpoint_times:
            start_time, end_time = previous_end, max(checkpoint_times) - settings.grace // timestamps.MICROSECOND
        elif reads and not settings.is_pending(day.day, snapshot.current_time):
            start_time, end_time = (timestamps.get_day_end(date, zone) for date in (day.day - one_day, day.day))
            if not any(map(is_pushed, reads)):
                end_time = min(end_time, max(read.start_time for read in reads))
        else:
            continue
        if start_time < end_time:
            yield day, start_time, end_time
            previous_end = end_time
