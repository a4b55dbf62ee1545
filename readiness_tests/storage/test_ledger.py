"""A ledger's database connection, its staging directories, and the pairing of its database and object store.

The *ledger* is the project's store: a SQL database (the *catalog*) and an object store of Parquet files. A writer
prepares its files in a locked *staging directory* before it commits them. `workspace` is a temporary project with one
dataset, `events`.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import readiness
from readiness.model.ledger_rows import Cursor
from readiness.storage.staging import open_staging_directory
from readiness_tests.support.lock_waits import watch_lock_waiters
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import DAY, THIRD_DAY, Workspace, make_record


def test_terminated_connection_is_reported_without_password(tmp_path, new_postgres):
    workspace = Workspace(tmp_path, database=new_postgres().replace("readiness@", "readiness:hunter2@"))
    with (
        pytest.raises(readiness.StorageError, match="run the same command again") as raised,
        workspace.events.context.repository.lock_catalog() as catalog,
    ):
        catalog.connection.exec_driver_sql("select pg_terminate_backend(pg_backend_pid())")
    assert "hunter2" not in str(raised.value)
    workspace.write_log(THIRD_DAY, make_record("a"))
    assert workspace.ingest(THIRD_DAY).verdict == "pass"


def test_held_write_lock_blocks_writer_and_not_reader(any_workspace, monkeypatch):
    any_workspace.write_log(DAY, make_record("a"))
    any_workspace.ingest()
    repository, has_lock = any_workspace.events.context.repository, threading.Event()

    def take_lock():
        with repository.lock_catalog():
            has_lock.set()

    with ThreadPoolExecutor() as executor, repository.lock_catalog() as catalog:
        # More than SQLite's page cache holds.
        catalog.set_cursor("test", "", Cursor(1, "x" * 4_000_000))
        has_lock_waiter = watch_lock_waiters(monkeypatch, catalog)
        second_writer = executor.submit(take_lock)
        wait_until(lambda: has_lock_waiter() or second_writer.done())
        assert any_workspace.read_kept_ids() == ["a"]
        assert not has_lock.is_set()
    second_writer.result()
    assert has_lock.is_set()


def test_staging_cleanup_deletes_abandoned_directory_and_keeps_locked_one(workspace):
    workspace.write_log(DAY, make_record("a"))
    staging_root = workspace.project.ledger.object_store.staging_root
    # A killed writer leaves a directory and a lock file that no process holds.
    (staging_root / "0123456789abcdef").mkdir()
    (staging_root / "0123456789abcdef.lock").touch()
    with open_staging_directory(staging_root) as locked_directory:
        workspace.ingest()
        assert [path for path in staging_root.iterdir() if path.is_dir()] == [locked_directory]


def test_mismatched_database_and_storage_are_rejected_without_changes(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    initial_paths = sorted((workspace.directory / ".readiness/data").rglob("*"))
    for project_settings in ({"database": "sqlite:///other.sqlite"}, {"storage": "other-storage"}):
        workspace.project_settings = project_settings
        workspace.write_settings()
        with pytest.raises(readiness.StorageError, match="does not belong to this database"):
            workspace.ingest()
    assert sorted((workspace.directory / ".readiness/data").rglob("*")) == initial_paths
