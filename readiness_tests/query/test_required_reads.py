"""A snapshot of an undated file loads only the reads of other days that it depends on."""

from readiness.common import timestamps
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


def ingest_each_day(workspace, first_record, day_count):
    workspace.write_settings(files="logs/app.log", end=None)
    workspace.set_time(f"{DAY}T12:00:00Z")
    for record in [first_record, *(make_record(f"id-{number}") for number in range(1, day_count))]:
        workspace.append_log("app.log", record)
        workspace.ingest_without_report(day=None)
        workspace.advance_clock(days=1)


def list_loaded_read_ids(workspace, day):
    with workspace.events.context.open_snapshot({"day": day}) as snapshot:
        return [read.id for read in snapshot.resolution_input.reads]


def test_snapshot_loads_own_first_latest_and_withdrawn_reads(workspace):
    ingest_each_day(workspace, make_record("a"), 6)
    assert list_loaded_read_ids(workspace, "2026-09-03") == [1, 3, 6]
    assert list_loaded_read_ids(workspace, "2026-09-06") == [1, 6]
    workspace.events.withdraw(4, why="test")
    assert list_loaded_read_ids(workspace, "2026-09-03") == [1, 3, 4, 6]


def test_record_takes_availability_from_read_on_later_day(workspace):
    ingest_each_day(workspace, make_record("a", written=f"{NEXT_DAY}T00:00:00Z"), 4)
    expected = timestamps.to_datetime(timestamps.parse_timestamp(f"{NEXT_DAY}T12:02:00Z"))  # The second ingest.
    assert workspace.read_availability(day=DAY) == {"a": expected}
