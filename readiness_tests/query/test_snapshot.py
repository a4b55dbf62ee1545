"""Snapshots of the present, of a commit and of a past time.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `workspace.ingest()` advances the clock by a minute and ingests `DAY`. A *snapshot*
derives each record's status (such as duplicate or conflicting) from the commits up to that point. It processes the
records in hash buckets of `resolution_bucket_size` rows, to limit memory. `withdraw(2)` revokes the second read of a
file.
"""

import shutil
from random import Random

import pytest

import readiness
from readiness.common import timestamps
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


def test_as_of_before_first_read_raises_usage_error(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    expected_message = f"before the first read of events, at {timestamps.format_timestamp(workspace.now)}"
    with pytest.raises(readiness.UsageError, match=expected_message):
        workspace.events.report(as_of="2026-09-05T00:00:00Z")


def test_report_of_commit_does_not_depend_on_current_time(workspace):
    workspace.write_settings(end=None)
    workspace.set_time(f"{DAY}T12:00:00Z")
    report = workspace.ingest()
    workspace.advance_clock(days=3)
    assert workspace.events.report(commit=report.commit) == report


def test_resolution_bucket_size_does_not_change_snapshots(workspace):
    random = Random(1)
    notes = ["", "", "", "longer than the first contract's limit"]
    workspace.write_contract(limits={"text": 30})
    for day in (DAY, NEXT_DAY):
        records = [make_record(f"r{random.randrange(40)}", note=random.choice(notes)) for _ in range(30)]
        workspace.write_log(day, *records)
        workspace.ingest_without_report(day)
    past_time = workspace.get_time()
    workspace.write_contract(version="1.1.0")  # The long lines now have an id, and so another lookup key.
    workspace.ingest_without_report(DAY)
    workspace.advance_clock(minutes=1)
    workspace.events.withdraw(2, why="incorrect delivery")

    def read_snapshots():
        history_rows = sorted(map(repr, workspace.read_rows(history=True)))
        return workspace.events.report(), workspace.events.report(as_of=past_time), history_rows

    expected = current_report, past_report, _ = read_snapshots()
    assert current_report.counts.processed == 30
    assert current_report.counts.conflict_groups and past_report.counts.repeats
    workspace.set_tuning(resolution_bucket_size=20)
    shutil.rmtree(workspace.directory / ".readiness/data/events/cache")  # So that the current report is computed again.
    assert read_snapshots() == expected
