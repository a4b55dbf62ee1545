"""`erase` and `expire` reach every directory that a dataset has published to, despite crashes and other writers."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import readiness
from readiness.export.publish_verification import list_publish_problems
from readiness_tests.export.partitioned_outputs import (
    PUBLISH_DIRECTORY,
    get_partition_file,
    ingest_two_days,
    read_ids_and_days,
    read_statuses,
)
from readiness_tests.support.fault_injection import SimulatedCrashError
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record, read_all_stored_bytes

REMAINING_ROWS = [("b", DAY), ("c", NEXT_DAY)]


def intercept_publishing(monkeypatch, callback):
    """Call `callback` before each rename to a published file."""
    original_replace = os.replace

    def replace_file(source, target):
        if os.fspath(target).endswith("data.parquet"):
            callback()
        original_replace(source, target)

    monkeypatch.setattr(os, "replace", replace_file)


def raise_crash_error(*_, **__):
    raise SimulatedCrashError


@pytest.mark.parametrize("new_location", ["elsewhere", None])
def test_erase_removes_rows_from_former_location_and_adds_none(two_day_workspace, new_location):
    two_day_workspace.write_settings(end=NEXT_DAY, publish=new_location)
    two_day_workspace.append_log(DAY, make_record("later"))
    two_day_workspace.ingest()
    two_day_workspace.events.erase("id = 'a'", why="test")
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == REMAINING_ROWS
    assert read_statuses(two_day_workspace)[DAY] == ("read", "pass", False, 1)
    assert two_day_workspace.project.verify().problems == []

    two_day_workspace.write_settings(end=NEXT_DAY, publish=f"./{PUBLISH_DIRECTORY}/")
    two_day_workspace.ingest(NEXT_DAY)
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == [*REMAINING_ROWS, ("later", DAY)]


def test_expire_reaches_former_location(two_day_workspace):
    two_day_workspace.write_settings(end=NEXT_DAY, retain="30d")
    two_day_workspace.set_time("2026-10-03T00:00:00Z")
    assert two_day_workspace.events.expire(yes=True).records == 1
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == REMAINING_ROWS


def test_erase_reaches_former_target_of_symlink(workspace):
    symlink = workspace.directory / PUBLISH_DIRECTORY
    symlink.parent.mkdir()
    symlink.symlink_to(workspace.directory / "old-target")
    ingest_two_days(workspace)
    symlink.unlink()
    symlink.symlink_to(workspace.directory / "new-target")
    workspace.events.erase("id = 'a'", why="test")
    for name in ("old-target", "new-target"):
        assert read_ids_and_days(workspace.directory / name) == REMAINING_ROWS


def test_erase_deletes_damaged_file_in_former_location(two_day_workspace):
    two_day_workspace.write_settings(end=NEXT_DAY)
    damaged_file = get_partition_file(two_day_workspace, DAY)
    damaged_file.write_bytes(damaged_file.read_bytes()[:-20])
    two_day_workspace.events.erase("id = 'a'", why="test")
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == [("c", NEXT_DAY)]


def test_unwritable_former_location_fails_erase_and_does_not_stop_ingest(two_day_workspace, monkeypatch, caplog):
    def raise_permission_error():
        raise PermissionError(13, "Permission denied")

    two_day_workspace.write_settings(end=NEXT_DAY)
    with monkeypatch.context() as patch:
        intercept_publishing(patch, raise_permission_error)
        with pytest.raises(readiness.StorageError, match=f"{PUBLISH_DIRECTORY}, where events was published"):
            two_day_workspace.events.erase("id = 'a'", why="test")
        two_day_workspace.reopen()
        caplog.clear()
        two_day_workspace.ingest()
    assert caplog.text.count("may have deleted records") == 1
    two_day_workspace.reopen()
    two_day_workspace.ingest()
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == REMAINING_ROWS


@pytest.mark.parametrize("location", [PUBLISH_DIRECTORY, None])
def test_verify_names_file_that_killed_erase_left_and_second_run_finishes(two_day_workspace, monkeypatch, location):
    two_day_workspace.write_settings(end=NEXT_DAY, publish=location)
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        intercept_publishing(patch, raise_crash_error)
        two_day_workspace.events.erase("id = 'a'", why="test")
    two_day_workspace.reopen()
    (problem,) = list_publish_problems(two_day_workspace.events.context.repository)
    assert f"{get_partition_file(two_day_workspace, DAY)} may still have records" in problem
    assert problem in two_day_workspace.project.verify().problems
    two_day_workspace.events.erase("id = 'a'", why="test")
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == REMAINING_ROWS
    assert two_day_workspace.project.verify().problems == []


def test_killed_withdraw_finishes_publishing_when_it_is_run_again(two_day_workspace, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        intercept_publishing(patch, raise_crash_error)
        two_day_workspace.events.withdraw(1, why="test")
    two_day_workspace.reopen()
    with pytest.raises(readiness.UsageError):
        two_day_workspace.events.withdraw(1, why="test")
    assert read_ids_and_days(two_day_workspace.directory / PUBLISH_DIRECTORY) == [("c", NEXT_DAY)]


def test_erase_deletes_temporary_file_of_killed_first_publisher(workspace, monkeypatch):
    workspace.write_settings(publish=PUBLISH_DIRECTORY)
    workspace.write_log(DAY, make_record("a", note="SECRET"))
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        intercept_publishing(patch, lambda: (patch.setattr(os, "unlink", raise_crash_error), raise_crash_error()))
        workspace.ingest()
    assert b"SECRET" in read_all_stored_bytes(workspace.directory / "warehouse")
    workspace.write_settings()
    workspace.events.erase("id = 'a'", why="test")
    assert b"SECRET" not in read_all_stored_bytes(workspace.directory / "warehouse")


@pytest.mark.parametrize("pause_before", ["staging", "rename"])
def test_erase_commits_during_slow_publisher_and_its_record_is_never_left(any_workspace, monkeypatch, pause_before):
    """The erasing process has no `publish`, and the publisher is writing to its location for the first time."""
    workspace, paused_event, resume_event = any_workspace, threading.Event(), threading.Event()
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.ingest()
    erasing_project = workspace.project
    workspace.write_settings(publish=PUBLISH_DIRECTORY)

    def pause_once():
        if not paused_event.is_set():
            paused_event.set()
            resume_event.wait()

    if pause_before == "rename":
        intercept_publishing(monkeypatch, pause_once)
    else:
        write_table = pq.ParquetWriter.write_table
        monkeypatch.setattr(
            pq.ParquetWriter, "write_table", lambda *args, **options: (pause_once(), write_table(*args, **options))
        )
    with ThreadPoolExecutor() as executor:
        try:
            publisher = executor.submit(workspace.events.writer.post_commit_runner.run_immediate_tasks)
            wait_until(paused_event.is_set)
            eraser = executor.submit(erasing_project["events"].erase, "id = 'a'", why="test")
            wait_until(lambda: erasing_project.audit()[-1]["action"] == "erase")
            if pause_before == "staging":
                eraser.result()
        finally:
            resume_event.set()
        eraser.result()
        assert "a" not in [
            row["id"] for path in workspace.directory.glob("warehouse/*/*/*") for row in pq.read_table(path).to_pylist()
        ]
        publisher.result()
    assert read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) == [("b", DAY)]
