"""`publish` leaves out the days that fail, and its status table says so."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import readiness
from readiness_tests.export.partitioned_outputs import (
    PUBLISH_DIRECTORY,
    get_partition_file,
    read_ids_and_days,
    read_published_ids,
    read_statuses,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

INVALID_RECORD = make_record("invalid", "text")


def test_status_table_distinguishes_withheld_quiet_and_missing_days(workspace):
    workspace.write_settings(end="2026-09-04", publish=PUBLISH_DIRECTORY)
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("b"), INVALID_RECORD)
    workspace.write_log(THIRD_DAY, b"\n")
    report = workspace.events.ingest()
    assert read_published_ids(workspace) == ["a"]
    table = pq.read_table(workspace.directory / f"{PUBLISH_DIRECTORY}.status.parquet")
    assert table.drop_columns("day").to_pydict() == {
        "status": ["read", "read", "quiet", "missing"],
        "verdict": [day.verdict for day in report.days],
        "withheld": [False, True, False, True],
        "commit": [1, 2, 3, 4],
        "row_count": [1, 0, 0, 0],
    }
    assert table["day"].to_pylist() == [day.day for day in report.days]


def test_day_that_fails_later_keeps_an_empty_file_until_it_recovers(two_day_workspace):
    listed_file = get_partition_file(two_day_workspace, DAY)
    two_day_workspace.append_log(DAY, INVALID_RECORD)
    two_day_workspace.ingest()
    assert (read_published_ids(two_day_workspace), pq.read_table(listed_file).num_rows) == (["c"], 0)

    empty_file_inode = listed_file.stat().st_ino
    two_day_workspace.append_log(DAY, make_record("d"))
    two_day_workspace.ingest()
    assert listed_file.stat().st_ino == empty_file_inode

    two_day_workspace.events.withdraw(3, why="test")
    assert read_published_ids(two_day_workspace) == ["a", "b", "c", "d"]


def test_changed_settings_rewrite_only_the_days_whose_withheld_state_changes(two_day_workspace):
    two_day_workspace.append_log(DAY, INVALID_RECORD)
    two_day_workspace.ingest()
    other_inode = get_partition_file(two_day_workspace, NEXT_DAY).stat().st_ino
    for settings, expected_ids, expected_status in [
        ({"tolerate": {"records_valid": 0.5}}, ["a", "b", "c"], ("read", "warn", False, 2)),
        ({}, ["c"], ("read", "fail", True, 0)),
        ({"publish": {"path": PUBLISH_DIRECTORY, "include_failed": True}}, ["a", "b", "c"], ("read", "fail", False, 2)),
        ({}, ["c"], ("read", "fail", True, 0)),
    ]:
        two_day_workspace.write_settings(**{"end": NEXT_DAY, "publish": PUBLISH_DIRECTORY} | settings)
        two_day_workspace.ingest(NEXT_DAY)
        assert read_published_ids(two_day_workspace) == expected_ids
        assert read_statuses(two_day_workspace)[DAY] == expected_status
        assert get_partition_file(two_day_workspace, NEXT_DAY).stat().st_ino == other_inode


def test_pending_day_is_published_and_is_withheld_if_it_fails_at_its_end(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_settings(publish=PUBLISH_DIRECTORY, expect={"min_records": 2})
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    assert (read_published_ids(workspace), read_statuses(workspace)[DAY]) == (["a"], ("pending", "pass", False, 1))
    workspace.advance_clock(days=1)
    workspace.events.writer.post_commit_runner.run_periodic_tasks()
    assert (read_published_ids(workspace), read_statuses(workspace)[DAY]) == ([], ("not_read", "fail", True, 0))
    workspace.ingest()
    assert (read_published_ids(workspace), read_statuses(workspace)[DAY]) == ([], ("read", "fail", True, 0))


def test_failed_days_that_format_1_published_are_withheld_at_the_next_write(tmp_path, monkeypatch):
    monkeypatch.setenv("FIXTURE_REDIS_URL", f"unix://{tmp_path}/unused.sock")
    directory = shutil.copytree(Path(__file__).parents[1] / "storage/format_1/project", tmp_path / "project")
    (directory / "ledger").rename(directory / ".readiness")
    project = readiness.open(directory, clock=lambda: 1_789_002_000_000_000)
    days_before = {day for _, day in read_ids_and_days(directory / "published")}
    report = project["events"].report()
    failed_days = {str(day.day) for day in report.days if day.verdict == "fail"}
    assert days_before & failed_days
    project["events"].ingest(day=THIRD_DAY)
    assert {day for _, day in read_ids_and_days(directory / "published")} == days_before - failed_days
    assert project.verify().problems == []


def test_status_table_goes_to_configured_path_and_preserves_user_file(workspace):
    user_file = workspace.directory / "published.status.parquet"
    pq.write_table(pa.table({"user_column": [1]}), user_file)
    workspace.write_settings(publish="published")
    workspace.write_log(DAY, make_record("a"))
    with pytest.raises(readiness.StorageError, match=r"published\.status\.parquet was not published by"):
        workspace.ingest()
    workspace.write_settings(publish={"path": "published", "status": "tables/days.parquet"})
    workspace.ingest()
    assert pq.read_table(workspace.directory / "tables/days.parquet")["row_count"].to_pylist() == [1]
    assert pq.read_table(user_file).column_names == ["user_column"]


@pytest.mark.parametrize("prefix", ["/kept", ""])
def test_status_table_in_s3_is_beside_the_prefix_if_there_is_one(workspace, s3, prefix, caplog):
    workspace.project_settings["s3"], filesystem, bucket = s3
    workspace.write_settings(publish=f"s3://{bucket}{prefix}")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    assert pq.read_table(f"{bucket}{prefix}", filesystem=filesystem)["id"].to_pylist() == ["a"]
    assert workspace.project.verify().problems == []
    if prefix:
        assert pq.read_table(f"{bucket}/kept.status.parquet", filesystem=filesystem)["row_count"].to_pylist() == [1]
    else:
        assert caplog.text.count("Set `publish.status`") == 1
