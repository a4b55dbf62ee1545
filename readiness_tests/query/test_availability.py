"""A record's availability is the time of its first ingestion, and later reads never move it.

A *read* is one attempt to read a source, such as a file. It gives a record no availability if it precedes the record's
`assembled_at` time, which is the field `written`. `reads=` passes records with the caller's own ingestion time, and
`as_of` selects a past snapshot. `publish` is a directory with a Parquet copy of the dataset.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `postgres_workspace` is the same on PostgreSQL. `workspace.ingest()` advances the clock
by a minute and ingests `DAY`.
"""

import pyarrow.parquet as pq

from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

RECORD_A, RECORD_B = make_record("a"), make_record("b")


def test_backfill_does_not_move_availability(postgres_workspace):
    postgres_workspace.write_log(NEXT_DAY, RECORD_A)
    postgres_workspace.ingest_without_report(NEXT_DAY)
    availability = postgres_workspace.read_availability()
    postgres_workspace.write_log(DAY, RECORD_A)
    postgres_workspace.advance_clock(days=1)
    report = postgres_workspace.events.ingest()
    assert postgres_workspace.read_availability() == availability
    assert [(day.counts.kept, day.counts.repeats) for day in report.days] == [(1, 0), (0, 1), (0, 0)]


def test_supplied_earlier_timestamp_changes_neither_availability_nor_past_snapshot(workspace):
    workspace.events.ingest(reads=[{"state": "ok", "ingested_at": f"{DAY}T01:00:00Z", "records": [RECORD_B]}])
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest_without_report()
    availability = workspace.read_availability()
    workspace.events.ingest(reads=[{"state": "ok", "ingested_at": f"{DAY}T02:00:00Z", "records": [RECORD_A]}])
    assert workspace.read_availability() == availability
    assert workspace.read_kept_ids(as_of=f"{THIRD_DAY}T00:00:00Z") == ["b"]


def test_record_assembled_after_its_read_takes_availability_from_later_read(workspace):
    workspace.write_settings(publish="published")
    workspace.write_log(DAY, make_record("a", written="2026-09-10T00:30:00Z"))
    assert [finding.code for finding in workspace.ingest().findings] == ["RD-W-AVAIL-ORDER"]
    assert workspace.read_kept_ids(as_of=workspace.get_time()) == []
    workspace.advance_clock(hours=1)
    assert workspace.ingest().verdict == "pass"
    second_read_time = workspace.get_time()
    workspace.ingest()
    assert workspace.read_availability() == {"a": second_read_time}
    assert pq.read_table(workspace.directory / "published")["_rd_available_at"].to_pylist() == [second_read_time]


def test_availability_increases_when_clock_goes_backwards(workspace):
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest_without_report()
    workspace.advance_clock(minutes=-30)
    workspace.append_log(DAY, RECORD_B)
    workspace.ingest_without_report()
    availability = workspace.read_availability()
    assert availability["b"] > availability["a"]
