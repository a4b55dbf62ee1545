"""Fail each write of a commit in turn. The ledger stays valid, and running the command again completes it.

The *ledger* is the project's store: a SQL database (the *catalog*) and Parquet files. A `Workspace` is a temporary
project with one dataset, `events`, whose records have a string `id` and an integer `n`. `publish` is a directory with a
Parquet copy of the records, and `quarantine` retains rejected lines. `erase` permanently deletes the records that match
a SQL condition.
"""

import itertools
import shutil
from contextlib import suppress

import pytest

import readiness
from readiness_tests.storage.recovery_assertions import assert_matches_reference
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.workspace import DAY, NEXT_DAY, Workspace, make_record, read_all_stored_bytes

COMMANDS = {
    "ingest": lambda workspace: workspace.ingest(NEXT_DAY),
    "restore": lambda workspace: restore_unless_done(workspace),
    "erase": lambda workspace: workspace.events.erase("note = 'SECRET'", why="test"),
}
# `assert_matches_reference` follows each retry, and computes the report of both days.
RETRY_COMMANDS = COMMANDS | {"ingest": lambda workspace: workspace.ingest_without_report(NEXT_DAY)}


def restore_unless_done(workspace):
    """A `restore` that is run again after its commit finishes the publishing, and then reports a usage error."""
    with suppress(readiness.UsageError):
        workspace.events.restore(1, why="test")


def create_workspace(directory, database_url, command_name, *, has_conflict):
    """Return a workspace with files for two days, of which the first is ingested. A conflict changes both."""
    workspace = Workspace(directory, database=database_url)
    workspace.write_settings(end=NEXT_DAY, publish="published", quarantine="1d")
    workspace.write_log(DAY, make_record("a"), make_record("b", note="SECRET"))
    workspace.write_log(
        NEXT_DAY, make_record("a" if has_conflict else "e", 2), make_record("c"), make_record("d", "text")
    )
    workspace.ingest(DAY)
    if command_name == "restore":
        workspace.events.withdraw(1, why="test")
    return workspace


# PostgreSQL sees a crash as a lost connection. test_writer_processes.py kills real processes on it.
@pytest.mark.parametrize(
    ("new_database", "command_name", "is_crash"),
    [
        ("sqlite", "ingest", False),
        ("postgresql", "ingest", False),
        ("sqlite", "ingest", True),
        ("sqlite", "erase", True),
        ("sqlite", "restore", True),
    ],
    indirect=["new_database"],
)
@pytest.mark.extended_with("postgresql", "restore")
def test_commit_is_atomic_when_any_write_fails(tmp_path, new_database, monkeypatch, command_name, is_crash):
    run_command = COMMANDS[command_name]
    database_url = new_database()
    workspace = create_workspace(tmp_path / "project", database_url, command_name, has_conflict=is_crash)
    initial_directory, initial_time = shutil.copytree(workspace.directory, tmp_path / "initial"), workspace.now
    initial_report = workspace.events.report()
    run_command(workspace)
    reference_report = workspace.events.report()
    for write_index in itertools.count():
        shutil.rmtree(workspace.directory)
        if database_url:
            workspace = create_workspace(workspace.directory, new_database(), command_name, has_conflict=is_crash)
        else:
            shutil.copytree(initial_directory, workspace.directory)
            workspace.now = initial_time
            workspace.reopen()
        with inject_write_failure(
            monkeypatch, write_index, is_crash, includes_files=not database_url
        ) as failed_functions:
            try:
                run_command(workspace)
            except SimulatedCrashError:
                pass
            except readiness.StorageError as error:
                assert "No space left" in str(error) or "connection was lost" in str(error)
            else:
                assert not failed_functions
                break
        workspace.reopen()
        assert workspace.events.report().counts in (initial_report.counts, reference_report.counts)
        # Until it is run again, `verify` reports what an interrupted `erase` has left.
        problems = workspace.project.verify().problems
        assert all(command_name == "erase" and "have records that commit" in problem for problem in problems)
        RETRY_COMMANDS[command_name](workspace)
        assert_matches_reference(workspace, reference_report)
        if command_name == "erase":
            stored_bytes = read_all_stored_bytes(workspace.directory / ".readiness", workspace.directory / "published")
            assert b"SECRET" not in stored_bytes
    assert write_index > 7  # Shows that the patches intercepted the command's writes.
