"""What the ledger stores about a task: its audited definitions, and the status that reports show.

Days are numbers in September 2026, and each is ingested at 01:00 on the next.
"""

import sqlite3
from contextlib import closing

import pytest

from readiness import SettingsError
from readiness.reporting.markdown import render_markdown
from readiness.reporting.text import render_text
from readiness_tests.support.task_project import DURATION, TaskProject, make_request


def list_audited_limits(project):
    entries = [entry for entry in project.open().audit() if entry["action"] == "task"]
    return [entry["task"]["definition"]["duration"]["longer_than"] for entry in entries]


def test_definition_is_audited_when_first_used_and_when_changed(tmp_path, new_postgres):
    project = TaskProject(tmp_path, new_postgres())

    def assess_with(**duration):
        project.define_task(duration=DURATION | duration, holdout_from="2026-09-03")
        return project.assess().definition

    project.ingest(1, make_request("a", 1, ms=1))
    first = assess_with()
    assert assess_with(longer_than="2000ms") == first and first.commit == 2
    assert not assess_with(longer_than="3s").changed_after_holdout_began

    project.ingest(2)
    with pytest.raises(SettingsError):
        assess_with(path="misspelt")
    assert not assess_with(longer_than="3s").changed_after_holdout_began
    assert assess_with(longer_than="4s").changed_keys == ["duration"]
    assert assess_with(longer_than="3s").changed_after_holdout_began
    assert project.assess(commit=1).definition.changed_after_holdout_began
    assert list_audited_limits(project) == ["PT2S", "PT3S", "PT4S", "PT3S"]
    assert project.open().verify().ok


def test_ledger_that_refuses_writes_is_assessed_and_shows_an_unrecorded_change(tmp_path):
    project = TaskProject(tmp_path)
    project.ingest(1, make_request("a", 1, ms=1))
    project.assess()
    project.define_task(duration=DURATION | {"longer_than": "3s"})
    with closing(sqlite3.connect(tmp_path / ".readiness/ledger.sqlite")) as connection:
        for table in ("commits", "progress"):  # Unlike file permissions, a trigger also stops root.
            connection.execute(
                f"create trigger read_only_{table} before insert on {table} begin select raise(abort, 'read-only'); end"
            )
    (tmp_path / ".readiness/ledger.sqlite").chmod(0o444)
    assessment = project.assess()
    assert (assessment.status, assessment.definition.commit) == ("ready", None)
    assert assessment.definition.changed_after_holdout_began


def test_report_shows_the_last_assessment_of_the_current_definition(tmp_path):
    project = TaskProject(tmp_path)

    def get_status(dataset="requests", **selection):
        return project.open()[dataset].report(**selection).predictive_readiness.status

    unassessed = project.ingest(1, make_request("a", 1, ms=1)).predictive_readiness
    assert (unassessed.status, unassessed.needs) == ("not_ready", "`readiness assess slow`")
    project.assess(day="2026-09-01")
    assert get_status() == "not_ready"
    project.assess()
    assert (get_status(), get_status(commit=1), get_status("clicks")) == ("ready", "not_ready", "not_assessed")
    report = project.open()["requests"].report(html=tmp_path / "report.html")
    for text in (render_text(report), render_markdown(report), (tmp_path / "report.html").read_text()):
        assert "is ready" in text

    project.ingest(1, make_request("rejected", 1, ms="text"))
    assert get_status() == "not_ready"
    project.assess()
    project.define_task(duration=DURATION, group="user")
    assert get_status() == "not_ready"


def test_assessment_changes_no_report_of_a_pinned_commit(tmp_path):
    project = TaskProject(tmp_path)
    project.ingest(1, make_request("a", 1, ms=1))
    project.assess()
    requests = project.open()["requests"]
    commit = project.ingest(2, make_request("b", 2, ms=1)).commit
    report = requests.report(commit=commit)
    project.assess()
    assert requests.report().predictive_readiness.tasks[0].commit == commit
    assert requests.report(commit=commit) == report and report.predictive_readiness.status == "ready"
