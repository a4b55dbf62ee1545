"""A follower or a server postpones publishing a day again, unless the day fails or has erased records."""

import pytest

from readiness.api.follower import Follower
from readiness.common.tuning import Tuning
from readiness_tests.export.partitioned_outputs import (
    PUBLISH_DIRECTORY,
    read_ids_and_days,
    read_published_ids,
    read_statuses,
)
from readiness_tests.server.test_app import INGEST_URL, run_server_thread
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, encode_lines, make_record

ENDLESS_PAUSE_RATIO = 1e9


@pytest.fixture
def throttled_workspace(workspace):
    """Record `a` is published on DAY, and record `b` is committed and postponed."""
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_contract(
        codes={"TEST-ZERO": {"level": "incomplete"}},
        rules=[{"name": "has-count", "check": "n > 0", "code": "TEST-ZERO"}],
    )
    workspace.write_settings(files=None, publish=PUBLISH_DIRECTORY)
    workspace.set_tuning(publish_pause_ratio=ENDLESS_PAUSE_RATIO)
    with workspace.events.writer.post_commit_runner.throttle_sinks():
        for record_id in "ab":
            push_records(workspace, make_record(record_id))
        assert read_published_ids(workspace) == ["a"]
        yield workspace


def push_records(workspace, *records):
    workspace.events.writer.ingest_content(encode_lines(*records), source_name="test")


@pytest.mark.parametrize(
    "records",
    [
        pytest.param([make_record("c", "text")], id="invalid"),
        pytest.param([make_record("c"), b"{\n"], id="damaged"),
        pytest.param([make_record("a", 2)], id="conflict with stored record"),
        pytest.param([make_record("c", 1), make_record("c", 2)], id="conflict within batch"),
        pytest.param([make_record("c", 0)], id="incomplete"),
        pytest.param([make_record("c", written="2030-01-01T00:00:00Z")], id="no availability"),
    ],
)
def test_day_that_starts_to_fail_is_withheld_without_delay(throttled_workspace, records):
    push_records(throttled_workspace, *records)
    assert read_published_ids(throttled_workspace) == []
    assert read_statuses(throttled_workspace)[DAY][1:] == ("fail", True, 0)


def test_erased_record_is_removed_without_delay(throttled_workspace):
    throttled_workspace.events.erase("id = 'a'", why="test")
    assert read_published_ids(throttled_workspace) == ["b"]


def test_periodic_tasks_postpone_day_until_it_ends(throttled_workspace):
    runner = throttled_workspace.events.writer.post_commit_runner
    runner.run_periodic_tasks()
    assert read_published_ids(throttled_workspace) == ["a"]
    throttled_workspace.advance_clock(days=1)
    runner.run_periodic_tasks()
    assert read_published_ids(throttled_workspace) == ["a", "b"]


def test_day_is_published_again_once_its_pause_has_elapsed(workspace):
    workspace.write_settings(files=None, start=None, end=None, publish=PUBLISH_DIRECTORY)
    workspace.set_tuning(publish_pause_ratio=2)
    runner = workspace.events.writer.post_commit_runner
    with runner.throttle_sinks():
        for record_id in "ab":
            push_records(workspace, make_record(record_id))
        wait_until(lambda: runner.run_periodic_tasks() or read_published_ids(workspace) == ["a", "b"])


def test_server_publishes_postponed_day_at_shutdown(workspace):
    workspace.write_settings(files=None, start=None, end=None, publish=PUBLISH_DIRECTORY)
    workspace.set_tuning(publish_pause_ratio=ENDLESS_PAUSE_RATIO)
    with run_server_thread(workspace.project) as client:
        for record_id in "ab":
            client.post(INGEST_URL, content=encode_lines(make_record(record_id))).raise_for_status()
        assert read_published_ids(workspace) == ["a"]
    assert read_published_ids(workspace) == ["a", "b"]


def test_follower_publishes_postponed_day_at_shutdown(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_settings(publish=PUBLISH_DIRECTORY)
    workspace.set_tuning(publish_pause_ratio=ENDLESS_PAUSE_RATIO)
    workspace.write_log(DAY, make_record("a"))
    ids_after_commits = []

    def append_record_once(message):
        ids_after_commits.append(read_published_ids(workspace))
        if len(ids_after_commits) == 1:
            workspace.append_log(DAY, make_record("b"))

    Follower(workspace.events, 0.01, append_record_once, lambda: len(ids_after_commits) == 2).follow_sources()
    assert (ids_after_commits, read_published_ids(workspace)) == ([["a"], ["a"]], ["a", "b"])


@pytest.mark.parametrize("due_day", [DAY, NEXT_DAY])
def test_updated_record_is_published_once_while_only_one_of_its_days_is_due(workspace, due_day):
    workspace.write_contract(duplicates={"latest_by": "n"})
    workspace.write_settings(files=None, publish=PUBLISH_DIRECTORY)
    runner = workspace.events.writer.post_commit_runner
    ledger = workspace.events.context.repository.ledger
    with runner.throttle_sinks():
        for day, record_id in ((DAY, "a"), (NEXT_DAY, "b")):
            workspace.set_time(f"{day}T12:00:00Z")
            runner.run_periodic_tasks()  # The end of a day publishes it, with the pause ratio of that day.
            ledger.tuning = Tuning(publish_pause_ratio=0 if day == due_day else ENDLESS_PAUSE_RATIO)
            push_records(workspace, make_record(record_id))
        push_records(workspace, make_record("a", 2))
        assert read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) == [("a", DAY), ("b", NEXT_DAY)]
    assert read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) == [("a", NEXT_DAY), ("b", NEXT_DAY)]
