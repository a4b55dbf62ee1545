"""The `publish` directory equals the kept records after each commit."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
import pytest

from readiness_tests.export.partitioned_outputs import (
    PUBLISH_DIRECTORY,
    get_partition_file,
    ingest_two_days,
    read_ids_and_days,
    read_statuses,
)
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record


def test_conflict_removes_rows_from_earlier_published_days(two_day_workspace):
    two_day_workspace.write_settings(publish={"path": PUBLISH_DIRECTORY, "include_failed": True})
    two_day_workspace.write_log(THIRD_DAY, make_record("a", 2), make_record("c", 2), make_record("d"))
    two_day_workspace.ingest(THIRD_DAY)
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == [("b", DAY), ("d", THIRD_DAY)]


def test_ingest_republishes_deleted_file_and_skips_unchanged_day(two_day_workspace):
    unchanged_file, deleted_file = sorted((two_day_workspace.directory / PUBLISH_DIRECTORY).glob("*/*.parquet"))
    initial_inode = unchanged_file.stat().st_ino
    deleted_file.unlink()
    two_day_workspace.events.ingest()
    assert (unchanged_file.stat().st_ino, deleted_file.exists()) == (initial_inode, True)


def test_open_project_publishes_to_new_target_of_symlink(workspace):
    symlink = workspace.directory / PUBLISH_DIRECTORY
    old_target, new_target = workspace.directory / "old-target", workspace.directory / "new-target"
    for directory in (symlink.parent, old_target, new_target):
        directory.mkdir()
    symlink.symlink_to(old_target)
    ingest_two_days(workspace)
    symlink.unlink()
    symlink.symlink_to(new_target)
    workspace.events.ingest()
    assert read_ids_and_days(new_target) == [("a", DAY), ("b", DAY), ("c", NEXT_DAY)]


def test_concurrent_reader_sees_only_complete_files(two_day_workspace):
    observations, stop_event = set(), threading.Event()  # Each observation is a row count or an error.

    def poll_row_count():
        while not stop_event.wait(0.002):
            files = [path for path in (two_day_workspace.directory / PUBLISH_DIRECTORY).rglob("*") if path.is_file()]
            try:
                observations.add(sum(pq.ParquetFile(path).read().num_rows for path in files))
            except Exception as error:
                observations.add(repr(error))

    def wait_for_row_count(row_count):
        wait_until(lambda: row_count in observations or reader_future.done())

    expected_counts = [3 + 2000 * batch_count for batch_count in range(6)]
    with ThreadPoolExecutor() as executor:
        reader_future = executor.submit(poll_row_count)
        try:
            for batch_index in range(5):
                two_day_workspace.append_log(DAY, *(make_record(f"{batch_index}-{index}") for index in range(2000)))
                wait_for_row_count(expected_counts[batch_index])
                two_day_workspace.ingest()
            wait_for_row_count(expected_counts[-1])
        finally:
            stop_event.set()
    reader_future.result()
    assert observations == set(expected_counts)


@pytest.mark.parametrize("byte_offset", [40, -1], ids=["page", "footer"])
def test_verify_names_damaged_file_and_ingesting_its_day_rebuilds_it(two_day_workspace, byte_offset):
    damaged_file = get_partition_file(two_day_workspace, DAY)
    content = bytearray(damaged_file.read_bytes())
    content[byte_offset] ^= 1
    damaged_file.write_bytes(content)
    assert two_day_workspace.project.verify().problems == [
        f"the published file {damaged_file} is damaged; run `readiness ingest events --day {DAY}` to rebuild it"
    ]
    two_day_workspace.ingest(DAY)
    assert two_day_workspace.project.verify().problems == []
    published_rows = read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY)
    assert published_rows == [("a", DAY), ("b", DAY), ("c", NEXT_DAY)]


def test_verify_names_missing_file_and_damaged_status_table_and_any_ingest_rebuilds_them(two_day_workspace):
    expected_statuses = read_statuses(two_day_workspace)
    get_partition_file(two_day_workspace, DAY).unlink()
    (two_day_workspace.directory / f"{PUBLISH_DIRECTORY}.status.parquet").write_bytes(b"PAR1")
    file_problem, table_problem = two_day_workspace.project.verify().problems
    assert "data.parquet is missing" in file_problem
    assert "events.status.parquet is damaged" in table_problem
    two_day_workspace.ingest(NEXT_DAY)
    assert (two_day_workspace.project.verify().problems, read_statuses(two_day_workspace)) == ([], expected_statuses)


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="there is no /dev/shm")
def test_publish_to_another_file_system_than_the_ledger(workspace):
    with TemporaryDirectory(dir="/dev/shm") as directory:
        workspace.write_settings(publish=f"{directory}/events")
        workspace.write_log(DAY, make_record("a"))
        workspace.ingest()
        assert read_ids_and_days(f"{directory}/events") == [("a", DAY)]
        assert sorted(path.name for path in Path(directory).iterdir()) == ["events", "events.status.parquet"]


def test_publish_to_mount_point_leaves_only_data_files_in_it(workspace, monkeypatch):
    mount_point, original_replace = workspace.directory / PUBLISH_DIRECTORY, os.replace

    def replace_within_mount(source, target):
        if Path(source).is_relative_to(mount_point) != Path(target).is_relative_to(mount_point):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        original_replace(source, target)

    monkeypatch.setattr(os, "replace", replace_within_mount)
    ingest_two_days(workspace)
    workspace.events.erase("id = 'a'", why="test")
    assert read_ids_and_days(mount_point) == [("b", DAY), ("c", NEXT_DAY)]
    assert sorted(path.name for path in mount_point.parent.rglob("*") if path.is_file()) == [
        "data.parquet",
        "data.parquet",
        "events.status.parquet",
    ]
