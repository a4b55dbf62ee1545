"""A commit that is dated in the future by a wrong clock, and the bound on retries."""

import itertools
import logging
import os
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, encode_lines, make_record


def ingest_second_day_in_future(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("b"))
    workspace.ingest()
    workspace.advance_clock(days=60)
    workspace.ingest(NEXT_DAY)
    workspace.advance_clock(days=-60)


def test_writers_stop_with_both_times_when_last_commit_is_in_future(workspace):
    workspace.write_settings(end=None)
    ingest_second_day_in_future(workspace)
    for write in (
        workspace.events.ingest,
        lambda: workspace.events.withdraw(1, why="test"),
        lambda: workspace.events.writer.ingest_content(encode_lines(make_record("c")), source_name="request"),
    ):
        with pytest.raises(readiness.StorageError, match=r"(?s)2026-11-09T00:02.*2026-09-10T00:02.*--accept-clock"):
            write()
    assert len(workspace.project.audit()) == 2


def test_accept_clock_corrects_availability_and_keeps_earlier_snapshots(any_workspace):
    workspace = any_workspace
    workspace.write_settings(publish="published")
    ingest_second_day_in_future(workspace)
    wrong_availability, now = workspace.read_availability(), workspace.get_time()
    with pytest.raises(readiness.UsageError, match="reason"):
        workspace.events.ingest(accept_clock=True)
    workspace.events.ingest(day=DAY, accept_clock=True, why="NTP failed")
    assert workspace.read_availability() == wrong_availability | {"b": now}
    assert workspace.read_kept_ids(as_of=now) == ["a", "b"]
    assert workspace.read_availability(commit=2) == wrong_availability
    published = pq.read_table(workspace.directory / f"published/rd_day={NEXT_DAY}/data.parquet")
    assert published["_rd_available_at"].to_pylist() == [now]
    (entry,) = workspace.project.audit(3)
    assert (entry["action"], entry["why"], entry["decisions"]) == ("clock", "NTP failed", {"corrected_commits": 1})
    workspace.write_log(THIRD_DAY, make_record("c"))
    workspace.ingest(THIRD_DAY)
    assert (workspace.read_availability()["c"], workspace.project.verify().problems) == (workspace.get_time(), [])


def test_small_step_back_across_midnight_is_clamped_and_day_comes_from_clock(workspace):
    workspace.write_settings(files=None, end=None)
    workspace.events.writer.ingest_content(encode_lines(make_record("a")), source_name="request")
    first_time = workspace.get_time()
    workspace.advance_clock(minutes=-5)
    result = workspace.events.writer.ingest_content(encode_lines(make_record("b")), source_name="request")
    assert str(result.day) == "2026-09-09"
    assert workspace.read_availability() == {"b": first_time + timedelta(microseconds=1)}


def test_file_that_is_always_replaced_during_read_fails_after_logged_retries(workspace, caplog):
    def replace_file(*_):
        # The link keeps the old inode in use, so that the new file cannot get its number.
        os.link(workspace.get_log_path(DAY), workspace.directory / f"old-{next(counter)}")
        workspace.write_log("next", make_record("a"))
        workspace.get_log_path("next").replace(workspace.get_log_path(DAY))

    counter = itertools.count()
    workspace.write_log(DAY, make_record("a"))
    with caplog.at_level(logging.INFO), pytest.raises(readiness.StorageError, match="gave up after 20 attempts"):
        workspace.ingest(progress=replace_file)
    assert (caplog.text.count("Reading again"), workspace.project.audit()) == (19, [])
