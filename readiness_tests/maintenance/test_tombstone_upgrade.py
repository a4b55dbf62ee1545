"""The conversion of the format-1 fixture's tombstones: the record `c` was erased, and `expired` was too old."""

import json

import pytest

from readiness_tests.maintenance.stored_data import confirms_id
from readiness_tests.storage import test_format_1
from readiness_tests.storage.test_format_1 import EXPECTED, LAST_COMMIT, open_project, update_settings

closed_port = pytest.fixture(test_format_1.closed_port.__wrapped__)
project_directory = pytest.fixture(test_format_1.project_directory.__wrapped__)


def list_new_actions(project):
    return [entry["action"] for entry in project.audit()[LAST_COMMIT:]]


@pytest.mark.extended_with("postgresql")
def test_first_write_keys_erased_tombstones_once_and_changes_no_snapshot(project_directory):
    project = open_project(project_directory)
    events = project["events"]
    assert confirms_id(project_directory, "c")
    with (project_directory / "logs/2026-09-04.jsonl").open("a") as file:
        file.write(json.dumps({"id": "c", "duration": 1}) + "\n")
    for _ in range(2):
        events.ingest(day="2026-09-04")
    project["inbound"].ingest()
    assert list_new_actions(project) == ["upgrade", "ingest", "ingest", "ingest"]
    assert not confirms_id(project_directory, "c")
    assert {copy.status for copy in events.explain("c").copies} == {"erased"}
    assert project.verify(EXPECTED["audit head"]).problems == []
    for commit in (entry["commit"] for entry in EXPECTED["audit log"] if entry["dataset"] == "events"):
        report, expected_report = events.report(commit=commit), EXPECTED[f"report at commit {commit}"]
        assert report.fingerprint == expected_report["fingerprint"]
        assert expected_report["counts"].items() <= report.counts.model_dump().items()


@pytest.mark.extended_with("sqlite")
def test_format_1_expired_record_returns_when_retain_is_removed(project_directory):
    assert open_project(project_directory)["events"].explain("expired").status == "expired"
    update_settings(project_directory, lambda settings: settings["datasets"]["events"].pop("retain"))
    project = open_project(project_directory)
    events = project["events"]
    events.ingest(day="2026-09-01")
    assert [read["change"] for read in project.audit()[-1]["inputs"]] == ["judged_again"]
    # The fixture's file predates a migration, so its records are stored again and count once that is overruled.
    events.ingest(day="2026-09-01", new_form=True, why="test")
    assert [events.explain(record_id).status for record_id in ("expired", "c")] == ["kept", "erased"]
