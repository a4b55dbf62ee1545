"""Ingest processes that are killed or run concurrently give the same ledger as one uninterrupted process.

The *ledger* is the project's store: a SQL database (the *catalog*) and Parquet files. A `Workspace` is a temporary
project with one dataset, `events`, whose records have a string `id` and an integer `n`. Two records with one id are a
*repeat* if they are identical, and otherwise a *conflict*, which fails the ingest's verdict. `new_database()` returns a
database setting for SQLite or PostgreSQL.
"""

import json
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import Engine, event

from readiness.cli import main
from readiness_tests.storage.recovery_assertions import assert_matches_reference
from readiness_tests.support.workspace import Workspace, make_record

DAYS = [f"2026-09-{day_number:02}" for day_number in range(1, 6)]
KILL_POINTS = ("before os.rename", "before INSERT", "before commit", "after commit")


def ingest_until_killed(directory, environment, day, kill_point):
    """Run the command, which sends itself SIGKILL at `kill_point` once the commit of `day` has stored a file."""

    def kill_at(point):
        if point.startswith(kill_point) and any(directory.glob(f".readiness/data/events/{day}/*.parquet")):
            os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["readiness", "ingest", "--json", "--from", day]
    sys.addaudithook(lambda name, _: kill_at(f"before {name}"))
    event.listen(Engine, "before_cursor_execute", lambda _, __, statement, *___: kill_at(f"before {statement}"))
    event.listen(Engine, "after_cursor_execute", lambda _, __, statement, *___: kill_at(f"after {statement}"))
    main()


def create_workspace(directory, database_url=None, **dataset_settings):
    """Return a workspace in which consecutive days share 50 ids, some as repeats and some as conflicts."""
    workspace = Workspace(directory, database=database_url)
    workspace.write_settings(end=DAYS[-1], **dataset_settings)
    for day_index, day in enumerate(DAYS):
        ids = range(day_index * 150, day_index * 150 + 200)
        records = (make_record(str(record_id), day_index if record_id % 7 == 0 else 1) for record_id in ids)
        workspace.write_log(day, *records)
    return workspace


@pytest.fixture(scope="module")
def reference_report(tmp_path_factory):
    """The report of one uninterrupted ingest."""
    return create_workspace(tmp_path_factory.mktemp("reference")).events.ingest()


@pytest.mark.extended_with("postgresql")
def test_ingest_recovers_after_processes_are_killed_during_commit(tmp_path, new_database, reference_report):
    workspace = create_workspace(tmp_path / "killed", new_database())
    for day, kill_point in zip(DAYS[:4], KILL_POINTS, strict=True):
        arguments = workspace.directory, dict(os.environ), day, kill_point
        process = multiprocessing.get_context("forkserver").Process(target=ingest_until_killed, args=arguments)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL, kill_point
        assert workspace.project.verify().problems == []
        assert len(workspace.project.audit()) == (kill_point == "after commit")
    workspace.sync_clock()
    workspace.events.ingest()
    assert_matches_reference(workspace, reference_report)


@pytest.mark.extended_with("sqlite")
def test_four_concurrent_writers_match_one_writer(tmp_path, new_database, reference_report):
    assert reference_report.counts.conflict_groups and reference_report.counts.repeats
    workspace = create_workspace(tmp_path / "shared", new_database(), publish="published")
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(
                workspace.run_cli, "ingest", "--json", "--from", DAYS[first_index], "--to", DAYS[last_index]
            )
            for first_index, last_index in ((0, 4), (0, 2), (2, 4), (3, 4))
        ]
    for future in futures:
        process = future.result()
        assert (process.stderr, json.loads(process.stdout)["verdict"]) == ("", "fail")
    assert_matches_reference(workspace, reference_report)
    assert [day.counts for day in workspace.events.report().days] == [day.counts for day in reference_report.days]
