"""Detect that a producer has started to write the time of receipt into the event-time field.

Real event times arrive slightly out of order, and some clocks are ahead. Receipt times are neither.
"""

from readiness.model.finding import make_core_finding
from readiness.model.statistics import RangeStatistics
from readiness.query.snapshot import Snapshot
from readiness.storage.snapshot_queries import count_event_order

MIN_RECORD_COUNT = 500
BASELINE_DAY_COUNT = 3
MIN_BASELINE_SHARE = 0.01


def add_time_meaning_findings(statistics: RangeStatistics, snapshot: Snapshot) -> None:
    """Add a finding for each day without irregular event times that follows days which all had some."""
    time_field, resolution_input = snapshot.contract.spec.event_time, snapshot.resolution_input
    if not time_field or not any(read.event_time_count for read in resolution_input.reads):
        return
    irregular_shares: list[float] = []
    for day, record_count, irregular_count in count_event_order(
        snapshot.catalog, snapshot.days[0], snapshot.days[-1], resolution_input.as_of_time, BASELINE_DAY_COUNT
    ):
        baseline = irregular_shares[-BASELINE_DAY_COUNT:]
        irregular_shares.append(min(irregular_count / record_count, 1))
        has_baseline = len(baseline) == BASELINE_DAY_COUNT and min(baseline) >= MIN_BASELINE_SHARE
        if day >= snapshot.days[0] and record_count >= MIN_RECORD_COUNT and not irregular_count and has_baseline:
            shares = ", ".join(f"{share:.1%}" for share in baseline)
            expected = f"some records out of order or dated in the future, as on the days before ({shares})"
            got = f"none among {record_count:,} on {day}"
            statistics.add_finding(
                day, make_core_finding("RD-W-TIME-MEANING", time_field.path, expected, got), record_count
            )
