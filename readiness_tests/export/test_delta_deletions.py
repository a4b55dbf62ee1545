"""`erase` and `expire` leave no byte of a record under a Delta table, despite crashes and a changed `publish`."""

import itertools
import shutil
from contextlib import suppress

import pytest

from readiness.export.delta_log import DeltaLog
from readiness.export.publish_sink import PublishSink
from readiness.export.publish_verification import list_publish_problems
from readiness.storage.object_store import LocalObjectStore
from readiness_tests.export.delta_tables import (
    DELTA_PUBLISH,
    INITIAL_ROWS,
    get_table_path,
    open_table,
    publish_two_days,
    read_ids_and_days,
    read_table,
)
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record, read_all_stored_bytes

REMAINING_ROWS = INITIAL_ROWS[1:]


def has_secret(workspace):
    """Search the table and its parent directory, where temporary files are."""
    return b"zq7secret" in read_all_stored_bytes(get_table_path(workspace).parent)


def erase_secret(workspace):
    workspace.events.erase("id = 'a'", why="test")


def raise_crash_error(*_):
    raise SimulatedCrashError


@pytest.mark.parametrize("publish", [DELTA_PUBLISH, None], ids=["current", "former"])
def test_erase_reaches_old_versions_and_checkpoints(delta_workspace, publish):
    delta_workspace.append_log(DAY, make_record("d"))
    delta_workspace.ingest()
    open_table(delta_workspace).create_checkpoint()
    digest = read_table(delta_workspace)["_rd_digest"][0]
    delta_workspace.write_settings(end=NEXT_DAY, publish=publish)
    assert has_secret(delta_workspace)
    erase_secret(delta_workspace)
    assert not has_secret(delta_workspace)
    assert digest.encode() not in read_all_stored_bytes(get_table_path(delta_workspace))
    assert (read_ids_and_days(delta_workspace), open_table(delta_workspace).version()) == (
        [*REMAINING_ROWS, ("d", DAY)],
        3,
    )
    assert delta_workspace.project.verify().problems == []


@pytest.mark.parametrize("publish", [DELTA_PUBLISH, None], ids=["current", "former"])
def test_erase_reaches_withdrawn_record_without_new_version(delta_workspace, publish):
    delta_workspace.events.withdraw(1, why="test")
    delta_workspace.write_settings(end=NEXT_DAY, publish=publish)
    assert has_secret(delta_workspace)
    erase_secret(delta_workspace)
    assert (has_secret(delta_workspace), open_table(delta_workspace).version()) == (False, 2)


def test_expire_reaches_old_versions(workspace):
    publish_two_days(workspace, retain="30d")
    workspace.set_time("2026-10-03T00:00:00Z")
    workspace.events.expire(yes=True)
    assert (has_secret(workspace), read_ids_and_days(workspace)) == (False, REMAINING_ROWS)


def test_verify_names_old_file_that_killed_erase_left(delta_workspace, monkeypatch):
    delete_file = LocalObjectStore.delete_file
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        patch.setattr(
            LocalObjectStore,
            "delete_file",
            lambda store, path: raise_crash_error() if path.startswith("rd_day") else delete_file(store, path),
        )
        erase_secret(delta_workspace)
    (problem,) = delta_workspace.project.verify().problems
    assert "may still have records" in problem
    delta_workspace.ingest()
    assert (has_secret(delta_workspace), delta_workspace.project.verify().problems) == (False, [])


def test_former_table_discards_uncommitted_schema_change(delta_workspace, monkeypatch):
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"n": {"type": "number"}}}
    delta_workspace.write_contract(schema, version="2.0.0")
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        patch.setattr(DeltaLog, "add_version", raise_crash_error)
        delta_workspace.ingest()
    delta_workspace.write_settings(end=NEXT_DAY)
    erase_secret(delta_workspace)
    assert (has_secret(delta_workspace), read_ids_and_days(delta_workspace)) == (False, REMAINING_ROWS)
    assert read_table(delta_workspace)["n"].dtype.is_integer()

    delta_workspace.write_settings(end=NEXT_DAY, publish=DELTA_PUBLISH)
    delta_workspace.ingest()
    assert (read_ids_and_days(delta_workspace), read_table(delta_workspace)["n"].dtype.is_float()) == (
        REMAINING_ROWS,
        True,
    )


def test_next_sync_creates_table_after_crash_before_first_version(workspace, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        patch.setattr(DeltaLog, "add_version", raise_crash_error)
        publish_two_days(workspace)
    erase_secret(workspace)
    assert (has_secret(workspace), read_ids_and_days(workspace)) == (False, [("b", DAY)])


def test_next_sync_repairs_crash_at_each_write(delta_workspace, tmp_path, monkeypatch):
    """Each crash starts from a copy of one project, whose table lacks only an erasure."""
    with monkeypatch.context() as patch:
        patch.setattr(PublishSink, "sync_commits", lambda _: None)
        erase_secret(delta_workspace)
    initial_directory = delta_workspace.directory
    for write_index in itertools.count():
        delta_workspace.directory = shutil.copytree(initial_directory, tmp_path / str(write_index))
        delta_workspace.reopen()
        sink = PublishSink(delta_workspace.events.context.repository)
        with inject_write_failure(monkeypatch, write_index, True) as failed_functions, suppress(SimulatedCrashError):
            sink.sync_commits()
        assert read_ids_and_days(delta_workspace) in (INITIAL_ROWS, REMAINING_ROWS)
        sink.sync_commits()
        assert (read_ids_and_days(delta_workspace), has_secret(delta_workspace)) == (REMAINING_ROWS, False)
        assert (
            open_table(delta_workspace).version(),
            list_publish_problems(delta_workspace.events.context.repository),
        ) == (2, [])
        if not failed_functions:
            break
    assert write_index > 8
