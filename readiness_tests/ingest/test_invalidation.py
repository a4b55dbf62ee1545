"""A commit invalidates (marks for a new report and publish) only the days that it changes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from readiness.model.ledger_rows import CommitMetadata
from readiness.storage.transaction import open_transaction
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, make_record

FOURTH_DAY = "2026-09-04"


@pytest.fixture(scope="module")
def recurring_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("recurring"))
    workspace.write_settings(end=FOURTH_DAY)
    for day in (DAY, NEXT_DAY, THIRD_DAY):
        workspace.write_log(day, make_record("recurring"), make_record(day))
        workspace.ingest(day)
    return workspace


@pytest.fixture
def recurring_workspace(recurring_template, tmp_path):
    """A project in which three days have the record `recurring`, and the report of each day is cached."""
    return recurring_template.copy_to(tmp_path / "project")


def get_invalidated_days(workspace):
    return [entry["days"] for entry in workspace.project.audit()]


def count_kept_by_day(workspace):
    return [workspace.events.report(day=day).counts.kept for day in (DAY, NEXT_DAY, THIRD_DAY)]


def test_repeat_invalidates_only_its_own_day_and_loads_only_first_day(recurring_workspace):
    workspace = recurring_workspace
    assert get_invalidated_days(workspace) == [[DAY], [NEXT_DAY], [THIRD_DAY]]
    assert count_kept_by_day(workspace) == [2, 1, 1]
    with workspace.events.context.open_snapshot({"day": THIRD_DAY}) as snapshot:
        assert {str(read.day) for read in snapshot.resolution_input.reads} == {DAY, THIRD_DAY}


def test_withdrawing_first_copy_makes_only_next_repeat_kept(recurring_workspace):
    workspace = recurring_workspace
    workspace.events.withdraw(1, why="test")
    assert count_kept_by_day(workspace) == [0, 2, 1]
    assert set(get_invalidated_days(workspace)[-1]) >= {DAY, NEXT_DAY}


def test_first_conflict_invalidates_every_day_with_that_id_and_later_one_only_its_own(recurring_workspace):
    workspace = recurring_workspace
    workspace.append_log(THIRD_DAY, make_record("recurring", 2))
    workspace.ingest_without_report(THIRD_DAY)
    workspace.write_log(FOURTH_DAY, make_record("recurring", 3))
    workspace.ingest_without_report(FOURTH_DAY)
    assert get_invalidated_days(workspace)[-2:] == [[DAY, NEXT_DAY, THIRD_DAY], [FOURTH_DAY]]
    assert [workspace.events.report(day=day).verdict for day in (DAY, NEXT_DAY)] == ["fail", "fail"]


def test_unchanged_range_makes_one_commit_that_invalidates_only_missing_day(recurring_workspace):
    workspace = recurring_workspace
    workspace.ingest_without_report(FOURTH_DAY)
    report = workspace.events.ingest()
    (entry,) = workspace.project.audit()[4:]
    assert (len(entry["inputs"]), entry["days"], report.counts.kept) == (4, [FOURTH_DAY], 4)


def test_other_dataset_commits_while_one_prepares_its_commit(any_workspace):
    workspace = any_workspace
    settings_file = workspace.directory / "readiness.yaml"
    settings = yaml.safe_load(settings_file.read_text())
    settings["datasets"]["other"] = dict(settings["datasets"]["events"])
    settings_file.write_text(yaml.safe_dump(settings))
    workspace.reopen()
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    repository = workspace.events.context.repository
    with open_transaction(repository, "withdraw", CommitMetadata()) as transaction, ThreadPoolExecutor() as executor:
        transaction.add_decision("withdraw", transaction.catalog.get_read(1))
        assert executor.submit(workspace.project["other"].ingest, day=DAY).result(timeout=60).commit == 2
    assert (transaction.commit, workspace.read_kept_ids(), workspace.project.verify().problems) == (3, [], [])
