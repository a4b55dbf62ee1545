"""The warning RD-W-TIME-MEANING, for a producer that starts to write receipt time into the event-time field.

Real event times are slightly out of order, and some are in the future. The warning is for a day of at least 500 records
that has neither, after three *baseline* days that had some. A *supplied read* is a dict with the records and the state
of a file that the caller read itself. `workspace` is a temporary project with one dataset, `events`, and a clock that
the test moves. Its event-time field is `at`.
"""

from random import Random

import pytest

from readiness.common import timestamps
from readiness_tests.support.workspace import DAY, make_record

HOUR_MICROS = 3_600_000_000
FIRST_MIDNIGHT = timestamps.parse_timestamp(f"{DAY}T00:00:00Z")


def generate_day_read(random, day_index, *, uses_receipt_time=False, record_count=520):
    """Return a supplied read. Events are received after a short random delay, and 0.5% have a clock 3 days ahead."""
    midnight = FIRST_MIDNIGHT + day_index * 24 * HOUR_MICROS
    receipt_times = sorted(midnight + random.randrange(23 * HOUR_MICROS) for _ in range(record_count))
    event_times = [
        receipt_time - int(random.expovariate(1 / 30e6)) + (72 * HOUR_MICROS if random.random() < 0.005 else 0)
        for receipt_time in receipt_times
    ]
    records = [
        make_record(f"{day_index}-{index}", at=timestamps.format_timestamp(timestamp))
        for index, timestamp in enumerate(receipt_times if uses_receipt_time else event_times)
    ]
    return {"state": "ok", "ingested_at": timestamps.format_timestamp(midnight + 23 * HOUR_MICROS), "records": records}


def list_warnings(report):
    return [finding for finding in report.findings if finding.code == "RD-W-TIME-MEANING"]


@pytest.mark.extended
def test_warning_has_no_false_positive_in_year_and_reports_first_day_of_receipt_times(workspace):
    random = Random(6)
    workspace.write_settings(end=None)
    workspace.write_contract(limits={"batch_records": 10**6})
    workspace.advance_clock(days=370)
    report = workspace.events.ingest(reads=[generate_day_read(random, day_index) for day_index in range(365)])
    assert (report.counts.kept, list_warnings(report)) == (365 * 520, [])
    reads = [generate_day_read(random, day_index, uses_receipt_time=True) for day_index in (365, 366)]
    (warning,) = list_warnings(workspace.events.ingest(reads=reads))
    assert (warning.path, warning.got) == ("at", "none among 520 on 2027-09-01")
    assert "%" in warning.expected


@pytest.mark.parametrize(
    ("baseline_day_count", "record_count", "expected_warning_count"), [(3, 500, 1), (3, 499, 0), (2, 500, 0)]
)
def test_warning_requires_500_records_and_three_baseline_days(
    workspace, baseline_day_count, record_count, expected_warning_count
):
    random = Random(1)
    workspace.advance_clock(days=1)
    reads = [generate_day_read(random, 2 * index) for index in range(baseline_day_count)]
    reads.append(generate_day_read(random, 8, uses_receipt_time=True, record_count=record_count))
    assert len(list_warnings(workspace.events.ingest(reads=reads))) == expected_warning_count
