"""Find when each copy was kept under `latest_by: {arrival: true}`, in one pass over a record's copies by time.

A copy is one occurrence of a record, and its `day_position` sorts by day, read and line. The current version is the
last *run* of identical valid copies in that order, and its first stored copy is kept. A day that is ingested late can
extend or split that run, so a copy can have several intervals, which no window function yields.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa


class _Copy(NamedTuple):
    record_identity: int
    available_at: int
    day_position: int
    row_position: int
    content_hash: int
    is_deleted: bool


class _KeptCopy(NamedTuple):
    row_position: int
    available_at: int  # The earliest of its run.


COPY_COLUMNS = _Copy._fields
_INTERVAL_SCHEMA = pa.schema(dict.fromkeys((*_KeptCopy._fields, "kept_from", "kept_until"), pa.int64()))


def compute_arrival_intervals(copies: pa.Table) -> pa.Table:
    """Return the intervals of the valid `copies`, which have `COPY_COLUMNS` and are sorted by the first two."""
    intervals: list[tuple[int | None, ...]] = []
    rows = map(_Copy, *(column.to_pylist() for column in copies.columns), strict=True)
    for _, record_copies in groupby(rows, attrgetter("record_identity")):
        kept_copy, kept_from = None, 0
        for time, next_copy in _iterate_kept_copies(record_copies):
            if next_copy != kept_copy:
                if kept_copy:
                    intervals.append((*kept_copy, kept_from, time))
                kept_copy, kept_from = next_copy, time
        if kept_copy:
            intervals.append((*kept_copy, kept_from, None))
    return (
        pa.table(list(zip(*intervals, strict=True)), _INTERVAL_SCHEMA) if intervals else _INTERVAL_SCHEMA.empty_table()
    )


def _iterate_kept_copies(copies: Iterable[_Copy]) -> Iterator[tuple[int, _KeptCopy | None]]:
    """Yield each time at which one of a record's `copies` took effect, with the copy that was then kept."""
    last_position, last_hash = -1, None
    run_boundary = -1  # The last position before the run. It never decreases, so a copy that has left cannot return.
    run_by_time = deque[_Copy]()
    stored_positions: list[tuple[int, int]] = []  # A heap of `day_position` and `row_position`.
    for time, new_copies in groupby(copies, attrgetter("available_at")):
        for copy in new_copies:
            if copy.content_hash != last_hash:
                run_boundary = max(run_boundary, min(copy.day_position, last_position))
            if copy.day_position > last_position:
                last_position, last_hash = copy.day_position, copy.content_hash
            run_by_time.append(copy)
            if not copy.is_deleted:
                heapq.heappush(stored_positions, (copy.day_position, copy.row_position))
        while run_by_time[0].day_position <= run_boundary:
            run_by_time.popleft()
        while stored_positions and stored_positions[0][0] <= run_boundary:
            heapq.heappop(stored_positions)
        yield time, _KeptCopy(stored_positions[0][1], run_by_time[0].available_at) if stored_positions else None
