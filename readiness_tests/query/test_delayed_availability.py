"""A pushed record whose `assembled_at` is ahead of the clock gets its availability from the first commit after it.

*Pushed* records come from a pipe, a stream or HTTP, and are read only once. `assembled_at` is the field `written`.
`workspace` is a temporary project with a clock that the test moves, and `postgres_workspace` is the same on PostgreSQL.
"""

import os
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from readiness.server.app import ServerTuning
from readiness_tests.api.test_follower import run_follower
from readiness_tests.server.test_app import run_server_thread
from readiness_tests.sources.test_redis_stream import producer
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import encode_lines, make_record

__all__ = ["producer"]  # A fixture.
UNDATED_SETTINGS = {"files": None, "start": None, "end": None}


@pytest.fixture
def workspace(workspace):
    workspace.write_settings(**UNDATED_SETTINGS)
    return workspace


def make_future_record(workspace, record_id, **lead_time):
    return make_record(record_id, written=(workspace.get_time() + timedelta(**lead_time)).isoformat())


def push_records(workspace, *records):
    return workspace.events.writer.ingest_content(encode_lines(*records), source_name="request")


def list_actions(workspace):
    return [entry["action"] for entry in workspace.project.audit()]


def test_first_commit_after_assembled_at_gives_availability_and_keeps_old_snapshots(tmp_path, postgres_workspace):
    workspace = postgres_workspace
    workspace.write_settings(**UNDATED_SETTINGS, publish="published")
    push_records(workspace, make_future_record(workspace, "a", seconds=60))
    workspace.advance_clock(seconds=30)
    push_records(workspace, make_record("b"))
    early_time, early_report = workspace.get_time(), workspace.events.report()
    early_rows = workspace.read_rows()
    assert early_report.verdict == "fail"
    assert [row["_rd_available_at"] for row in early_rows if row["id"] == "a"] == [None]

    workspace.advance_clock(seconds=45)
    push_records(workspace, make_record("c"))
    available_at = workspace.get_time()
    assert workspace.events.report().verdict == "pass"
    workspace.advance_clock(seconds=45)
    push_records(workspace, make_record("d"))

    availability = workspace.read_availability()
    assert availability["a"] == available_at
    published_rows = pq.read_table(workspace.directory / "published").to_pylist()
    assert {row["id"]: row["_rd_available_at"] for row in published_rows} == availability
    assert workspace.read_kept_ids(as_of=available_at - timedelta(microseconds=1)) == ["b"]
    assert workspace.read_kept_ids(as_of=available_at) == ["a", "b", "c"]
    assert workspace.read_availability(history=True)["a"] == available_at > early_time
    assert workspace.events.explain("a").kept[0].since == workspace.events.explain("c").available_at
    assert (workspace.events.report(commit=2), workspace.read_rows(commit=2)) == (early_report, early_rows)
    assert workspace.project.verify(recompute=True).problems == []


def test_commits_to_later_days_invalidate_day_only_when_a_record_is_due(workspace):
    lead_days = {"a": 1.5, "b": 3.5, "c": 30_000}
    start_time = workspace.get_time()
    day = push_records(
        workspace, *(make_future_record(workspace, key, days=days) for key, days in lead_days.items())
    ).day
    for index in range(5):
        workspace.advance_clock(days=1)
        push_records(workspace, make_record(str(index)))
        workspace.events.report(day=day)  # This fills the statistics cache.
    expected = {"a": start_time + timedelta(days=2), "b": start_time + timedelta(days=4), "c": None}
    assert workspace.read_availability(day=day) == expected
    assert [entry["commit"] for entry in workspace.project.audit() if str(day) in entry["days"]] == [1, 3, 5]
    assert workspace.project.verify(recompute=True).problems == []


def test_availability_reaches_repeat_on_other_day(workspace):
    record = make_future_record(workspace, "a", days=2)
    push_records(workspace, record)
    workspace.advance_clock(days=1)
    push_records(workspace, record, make_record("b"))
    assert workspace.events.report().verdict == "fail"
    workspace.advance_clock(days=1)
    push_records(workspace, make_record("c"))
    assert workspace.events.report().verdict == "pass"
    workspace.events.withdraw(1, why="test")
    assert workspace.read_availability()["a"] == workspace.get_time()


def test_commit_of_other_action_gives_availability_that_survives_withdrawal(workspace):
    push_records(workspace, make_future_record(workspace, "a", seconds=60))
    workspace.advance_clock(minutes=2)
    workspace.events.withdraw(1, why="test")
    available_at = workspace.get_time()
    workspace.advance_clock(minutes=2)
    workspace.events.restore(1, why="test")
    assert workspace.read_availability() == {"a": available_at}


def test_availability_from_wrong_clock_is_given_again_after_correction(workspace):
    push_records(workspace, make_future_record(workspace, "a", hours=2))
    workspace.advance_clock(hours=5)
    push_records(workspace, make_record("b"))
    workspace.advance_clock(hours=-4)
    assert workspace.ingest(None, accept_clock=True, why="test").verdict == "fail"
    workspace.advance_clock(hours=2)
    assert workspace.ingest(None).verdict == "pass"
    assert workspace.read_availability()["a"] == workspace.get_time()


def test_supplied_read_keeps_its_own_timestamp(workspace):
    record = make_future_record(workspace, "a", seconds=60)
    workspace.events.ingest(
        reads=[{"state": "ok", "ingested_at": workspace.get_time().isoformat(), "records": [record]}]
    )
    workspace.advance_clock(minutes=2)
    push_records(workspace, make_record("b"))
    assert workspace.read_availability()["a"] is None


def test_ingest_of_idle_stream_commits_due_availability_once(workspace, producer):
    workspace.write_settings(**UNDATED_SETTINGS, stream={"url": producer.url, "key": producer.key})
    producer.client.xadd(producer.key, {"json": encode_lines(make_future_record(workspace, "a", seconds=150))})
    assert [workspace.ingest(None).verdict for _ in range(4)] == ["fail", "fail", "pass", "pass"]
    assert list_actions(workspace) == ["ingest", "availability"]


def test_follower_of_idle_pipe_commits_due_availability(workspace):
    read_descriptor, write_descriptor = os.pipe()
    with run_follower(workspace, read_descriptor) as follower:
        os.write(write_descriptor, encode_lines(make_future_record(workspace, "a", seconds=60)))
        follower.wait_for_message("committed")
        workspace.advance_clock(minutes=2)
        wait_until(lambda: "availability" in list_actions(workspace))
        os.close(write_descriptor)
        wait_until(follower.future.done)
    os.close(read_descriptor)
    assert (follower.report.verdict, workspace.read_availability()) == ("pass", {"a": workspace.get_time()})


def test_idle_server_commits_due_availability(workspace):
    with run_server_thread(workspace.project, tuning=ServerTuning(sink_interval_seconds=0.02)) as client:
        content = encode_lines(make_future_record(workspace, "a", seconds=60))
        assert client.post("/ingest?dataset=events", content=content).json()["verdict"] == "fail"
        workspace.advance_clock(minutes=2)
        wait_until(lambda: "availability" in list_actions(workspace))
    assert workspace.events.report().verdict == "pass"


def test_commits_of_storage_format_1_give_no_availability(workspace):
    push_records(workspace, make_future_record(workspace, "a", seconds=60))
    workspace.advance_clock(minutes=2)
    push_records(workspace, make_record("b"))
    with workspace.project.ledger.database.connect() as connection:
        connection.exec_driver_sql("update ledger set last_format_1_commit = 2")
        connection.exec_driver_sql("update reads set future_assembly_ranges = null")
    workspace.reopen()
    assert workspace.read_availability()["a"] is None
    assert workspace.ingest(None).verdict == "pass"
    assert workspace.read_availability()["a"] == workspace.get_time()
    assert workspace.read_availability(commit=2)["a"] is None
