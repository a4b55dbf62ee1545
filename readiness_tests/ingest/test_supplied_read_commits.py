"""Ingesting supplied reads, which the caller made and timestamped.

A *supplied read* is a dict with the records and the state of a file that the caller read itself. `store` names the
file, and `ingested_at` becomes the `available_at` of its records. The day is `day`, or else that of `ingested_at`.
`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `postgres_workspace` is the same on PostgreSQL.
"""

import pytest

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record


def test_supplied_read_keeps_its_timestamp_and_is_idempotent(postgres_workspace):
    read = {"state": "ok", "ingested_at": f"{NEXT_DAY}T00:05:00Z", "records": [make_record("a")]}
    for _ in range(2):
        report = postgres_workspace.events.ingest(reads=[read, read])
    assert (report.commit, report.counts.processed, str(report.days[0].day)) == (1, 1, NEXT_DAY)
    (copy,) = postgres_workspace.events.explain("a").copies
    assert (copy.supplied, copy.available_at) == (True, f"{NEXT_DAY}T00:05:00Z")


@pytest.mark.parametrize(
    ("read_fields", "expected_message"),
    [({}, "needs a `day`"), ({"ingested_at": "2030-01-01T00:00:00Z"}, "in the future")],
)
def test_supplied_read_without_valid_day_aborts_whole_batch(workspace, read_fields, expected_message):
    valid_read = {"state": "ok", "day": DAY, "records": [make_record("a")]}
    with pytest.raises(readiness.UsageError, match=expected_message):
        workspace.events.ingest(reads=[valid_read, {"state": "missing"} | read_fields])
    assert workspace.project.audit() == []


def test_supplied_source_has_state_of_its_latest_read(workspace):
    source = {"store": "one", "day": THIRD_DAY}
    assert workspace.events.ingest(reads=[source | {"state": "missing"}]).verdict == "fail"
    usable_read = source | {"state": "ok", "ingested_at": f"{THIRD_DAY}T23:00:00Z", "records": [make_record("a")]}
    assert workspace.events.ingest(reads=[usable_read]).verdict == "pass"
