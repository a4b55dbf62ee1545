"""Coverage: the number of distinct ids on a day, over the number of requests that the dataset's `totals` file gives.

A usable read is an attempt to read a source that succeeded at least in part. Without one, coverage is unknown.
"""

from collections.abc import Mapping
from datetime import date

from readiness.model.day_state import DayState
from readiness.model.report import DayCoverage


def compute_coverage(
    id_counts: Mapping[date, int], days: list[DayState], totals: Mapping[date, int]
) -> dict[date, DayCoverage]:
    """Return the coverage of each day that has both a total and a usable read."""
    coverage = {}
    for state in days:
        if state.day and state.day in totals and any(read.is_usable for read in state.reads):
            id_count, total = id_counts.get(state.day, 0), totals[state.day]
            coverage[state.day] = DayCoverage(
                status="over_100" if id_count > total else "known",
                seen=id_count,
                total=total,
                share=id_count / total if total else None,
            )
    return coverage
