"""The migration of a catalog from storage format 1, which is atomic and locks out older processes."""

import itertools
from contextlib import suppress

import pytest
from sqlalchemy.exc import DBAPIError

import readiness
from readiness.maintenance.tombstone_upgrade import upgrade_tombstones
from readiness_tests.storage.test_format_1 import EXPECTED, LAST_COMMIT, closed_port, open_project, project_directory
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure

__all__ = ["closed_port", "project_directory"]  # Fixtures.


def test_migration_is_atomic_when_any_write_fails(project_directory, monkeypatch):
    for write_index in itertools.count():
        with (
            inject_write_failure(monkeypatch, write_index, False) as failed_functions,
            suppress(readiness.StorageError),
        ):
            open_project(project_directory).audit()
        if not failed_functions:
            break
    assert write_index > 5
    verification = open_project(project_directory).verify()
    assert (verification.head, verification.problems) == (EXPECTED["audit head"], [])


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_upgrade_of_tombstones_keeps_id_erased_after_crash_at_each_write(project_directory, monkeypatch):
    for write_index in itertools.count():
        repository = open_project(project_directory)["events"].context.repository
        with inject_write_failure(monkeypatch, write_index, True) as failed_functions, suppress(SimulatedCrashError):
            upgrade_tombstones(repository)
        assert open_project(project_directory)["events"].explain("c").status == "erased"
        if not failed_functions:
            break
    project = open_project(project_directory)
    assert write_index > 5 and [entry["action"] for entry in project.audit()[LAST_COMMIT:]] == ["upgrade"]


def test_commit_of_format_1_process_is_refused_after_migration(project_directory):
    with open_project(project_directory).ledger.database.connect() as connection:
        statement = f"""insert into commits ("commit", dataset, at, action, contract)
                        values ({LAST_COMMIT + 1}, 'events', 0, 'ingest', '')"""
        with pytest.raises(DBAPIError, match="upgraded by a later version"):
            connection.exec_driver_sql(statement)


def test_format_1_commits_keep_settings_from_time_of_migration(project_directory):
    report_before = open_project(project_directory)["events"].report(commit=LAST_COMMIT)
    settings_file = project_directory / "readiness.yaml"
    settings_file.write_text(settings_file.read_text().replace("lines_open: 0.5", "lines_open: 0"))
    events = open_project(project_directory)["events"]
    assert events.report(commit=LAST_COMMIT) == report_before
    assert events.report().checks != report_before.checks
