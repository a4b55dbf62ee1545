"""The modes of a ledger's files, and `report` for a user who cannot write."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from readiness_tests.support.workspace import DAY, Workspace, make_record

# The first report imports every module, since the restricted user may be unable to read the installation.
RESTRICTED_REPORT_SCRIPT = """
import os, resource, sys, tempfile
import readiness
restriction, first_project, project, day = sys.argv[1:]
readiness.open(first_project)["events"].report(day=day)
tempfile.tempdir = None
if restriction == "full_disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
elif os.getuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
print(readiness.open(project)["events"].report(day=day).counts.kept)
"""


def ingest_records(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("a"), make_record("b"))
    workspace.ingest()
    return workspace


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("initial_mode", "directory_mode", "file_mode"), [(None, 0o700, 0o600), (0o770, 0o770, 0o660)])
def test_ledger_files_follow_mode_of_storage_directory(workspace, initial_mode, directory_mode, file_mode):
    storage = workspace.directory / ".readiness"
    if initial_mode:
        storage.mkdir()
        storage.chmod(initial_mode)
    workspace.write_settings(publish="published", end=DAY)
    ingest_records(workspace)
    paths = [storage, *storage.rglob("*")]
    assert {get_mode(path) for path in paths if path.is_dir()} == {directory_mode}
    assert {get_mode(path) for path in paths if path.is_file()} == {file_mode}
    published_modes = {get_mode(path) for path in workspace.directory.glob("published/*/*.parquet")}
    assert published_modes == {get_mode(workspace.directory / "readiness.yaml")}


def test_sqlite_file_outside_storage_is_private(tmp_path):
    workspace = ingest_records(Workspace(tmp_path, database="sqlite:///catalog.sqlite"))
    assert get_mode(workspace.directory / "catalog.sqlite") == 0o600


def test_write_ahead_log_is_left_once_no_other_connection_is_open(workspace):
    ingest_records(workspace)
    database_file = workspace.directory / ".readiness/ledger.sqlite"

    def get_journal_mode_after_report():
        workspace.reopen()
        assert workspace.events.report().counts.kept == 2
        with closing(sqlite3.connect(database_file)) as connection:
            return connection.execute("pragma journal_mode").fetchone()[0]

    with closing(sqlite3.connect(database_file)) as other_connection:
        other_connection.executescript("pragma journal_mode = wal; select * from ledger")
        assert get_journal_mode_after_report() == "wal"
    assert get_journal_mode_after_report() == "delete"


@pytest.mark.parametrize("restriction", ["read_only", "full_disk"])
def test_report_needs_no_write(workspace, restriction):
    ingest_records(workspace)
    with tempfile.TemporaryDirectory() as directory:  # Only its owner can enter `tmp_path`.
        shutil.rmtree(workspace.directory / ".readiness/data/events/cache")  # So that both reports run their queries.
        restricted_directory = shutil.copytree(workspace.directory, Path(directory, "project"))
        if restriction == "read_only":
            for path in [Path(directory), *Path(directory).rglob("*")]:
                path.chmod(0o555 if path.is_dir() else 0o444)
        arguments = [restriction, workspace.directory, restricted_directory, DAY]
        process = subprocess.run(
            [sys.executable, "-c", RESTRICTED_REPORT_SCRIPT, *arguments],
            capture_output=True,
            text=True,
            env=os.environ | {"TMPDIR": directory},
            timeout=300,
        )
    assert (process.stdout, process.stderr) == ("2\n", "")
