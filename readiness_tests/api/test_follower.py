"""`Follower` in a thread, on the workspace's clock. test_follower_process.py has the tests that need a subprocess.

A *follower* polls its sources or a pipe, and commits new lines until it is stopped. `workspace` is a temporary project
with a clock that the test moves and one dataset, `events`, whose records have a string `id` and an integer `n`. Its
days run from `DAY` to `THIRD_DAY`. A file is *dated* if its name has its day. The dataset's *kept* records are the
valid, deduplicated ones. A record's *availability* is the time of its first ingestion. It cannot precede the record's
`assembled_at` time, which is the field `written`.
"""

import gzip
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, make_url

from readiness.api.follower import Follower
from readiness_tests.support.processes import TIMEOUT_SECONDS, WebhookServer, wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, Workspace, encode_lines, make_record

UNDATED_SETTINGS = {"files": None, "start": None, "end": None}  # Removes the daily files and the range of days.


class FollowerHandle:
    """Observes and stops a follower. `report` is set once it has stopped."""

    def __init__(self):
        self.messages, self.stop_event, self.stop_check_count = [], threading.Event(), 0
        self.future = self.report = None

    def should_stop(self):
        self.stop_check_count += 1
        return self.stop_event.is_set()

    def wait_for_message(self, text):
        wait_until(lambda: any(text in message for message in self.messages) or self.future.done())
        assert any(text in message for message in self.messages), (self.messages, self.future.result())

    def wait_for_several_polls(self):
        target_count = self.stop_check_count + 20
        wait_until(lambda: self.stop_check_count > target_count)


@contextmanager
def run_follower(workspace, file_descriptor=None):
    handle = FollowerHandle()
    follower = Follower(workspace.events, 0.02, handle.messages.append, handle.should_stop)
    with ThreadPoolExecutor() as executor:
        if file_descriptor:
            handle.future = executor.submit(follower.follow_pipe, file_descriptor)
        else:
            handle.future = executor.submit(follower.follow_sources)
        try:
            yield handle
        finally:
            handle.stop_event.set()
    handle.report = handle.future.result()


@contextmanager
def run_pipe_follower(workspace):
    """Yield the follower's handle, and the write end of its pipe."""
    read_descriptor, write_descriptor = os.pipe()
    with run_follower(workspace, read_descriptor) as handle:
        with os.fdopen(write_descriptor, "wb", buffering=0) as pipe:
            yield handle, pipe
        # Until it sees EOF, the follower's reader thread could read from a file that reuses `read_descriptor`.
        handle.future.result(TIMEOUT_SECONDS)
    os.close(read_descriptor)


def test_dated_files_are_followed_across_midnight_until_last_day_ends(workspace):
    workspace.set_time(f"{NEXT_DAY}T23:00:00Z")
    workspace.write_log(DAY, make_record("old"))
    workspace.write_log(NEXT_DAY, make_record("a"), b'{"id": "b", ')
    with run_follower(workspace) as follower:
        follower.wait_for_message(f"committed logs/{NEXT_DAY}.jsonl: 1 line")
        assert workspace.events.report().verdict == "pass"
        workspace.advance_clock(hours=2)
        follower.wait_for_message(f"committed the end of {NEXT_DAY}")
        assert workspace.events.report(day=NEXT_DAY).counts.damaged_lines == 1
        workspace.append_log(NEXT_DAY, b'"n": 1}\n')
        workspace.write_log(THIRD_DAY, make_record("c"))
        follower.wait_for_message(f"committed logs/{THIRD_DAY}.jsonl: 1 line")
        # That poll may have checked NEXT_DAY before the append, and no poll checks it after THIRD_DAY has ended.
        wait_until(lambda: "b" in workspace.read_kept_ids())
        workspace.advance_clock(days=1)
        wait_until(follower.future.done)
    assert follower.report.verdict == "pass"
    assert workspace.read_kept_ids() == ["a", "b", "c", "old"]


def test_idle_follower_commits_nothing(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    with run_follower(workspace) as follower:
        follower.wait_for_message(f"committed logs/{DAY}.jsonl: missing")
        follower.wait_for_several_polls()
        workspace.get_log_path(DAY).parent.mkdir()
        temporary_path = workspace.directory / "temporary"
        temporary_path.write_bytes(encode_lines(make_record("a")))
        temporary_path.rename(workspace.get_log_path(DAY))
        follower.wait_for_message("1 line")
        follower.wait_for_several_polls()
    assert follower.report.commit == 2


def test_undated_files_are_followed_across_rotation_and_midnight(workspace):
    workspace.write_settings(**UNDATED_SETTINGS | {"files": "logs/app.log*"})
    workspace.write_contract(id=None)
    workspace.write_log("app.log", make_record("a"))
    with run_follower(workspace) as follower:
        follower.wait_for_message("app.log: 1 line")
        workspace.append_log("app.log", make_record("b"))
        workspace.get_log_path("app.log").rename(workspace.get_log_path("app.log.1"))
        workspace.write_log("app.log", make_record("c"), make_record("d"), make_record("e"))
        follower.wait_for_message("app.log: 3 lines")
        workspace.advance_clock(days=1)
        workspace.write_log("app.log.1.gz", gzip.compress(workspace.get_log_path("app.log.1").read_bytes()))
        workspace.get_log_path("app.log.1").unlink()
        workspace.append_log("app.log", make_record("f"))
        follower.wait_for_message("app.log: 4 lines")
    assert [day.counts.kept for day in follower.report.days] == [5, 1]
    assert follower.report.verdict == "pass"


def test_record_with_future_assembled_at_gets_availability_while_idle(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_log(DAY, make_record("a", written=f"{DAY}T12:01:00Z"))
    with run_follower(workspace) as follower:
        follower.wait_for_message("1 line")
        assert workspace.read_availability() == {"a": None}
        workspace.advance_clock(minutes=2)
    assert workspace.read_availability() == {"a": workspace.get_time()}


def test_follower_retries_invalid_contract_and_reloads_corrected_one(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_log(DAY, make_record("a", extra=1))
    with run_follower(workspace) as follower:
        follower.wait_for_message("1 line")
        extended_schema = SCHEMA | {"properties": SCHEMA["properties"] | {"extra": {"type": "integer"}}}
        workspace.write_contract(extended_schema)
        follower.wait_for_message("1.1.0")  # The error names the version that the change requires.
        workspace.write_contract(extended_schema, version="1.1.0")
        follower.wait_for_message("resumed")
    assert (follower.report.contract.version, follower.report.counts.kept) == ("1.1.0", 1)


def test_idle_follower_retries_alert(workspace):
    with WebhookServer() as webhook:
        webhook.status = 503
        workspace.write_settings(**UNDATED_SETTINGS, alert={"webhook": webhook.url})
        with run_pipe_follower(workspace) as (follower, pipe):
            pipe.write(encode_lines(make_record("a", "wrong")))
            follower.wait_for_message("committed")
            webhook.status = 200
            assert wait_until(lambda: webhook.accepted_alerts)[0]["verdict"] == "fail"


def test_pipe_keeps_equal_batches_and_numbers_lines_across_batches(workspace):
    workspace.write_settings(**UNDATED_SETTINGS)
    # A `guard` is a required first line. It is not JSON, so it counts as a damaged line anywhere else.
    workspace.write_contract(id=None, guard="<?php exit")
    with run_pipe_follower(workspace) as (follower, pipe):
        for line_number, line in enumerate([b"<?php exit\n", make_record("a"), make_record("a"), b"<?php exit\n"], 1):
            pipe.write(encode_lines(line))
            follower.wait_for_message(f"committed standard input: {line_number} line")
    assert follower.report.counts.kept == 2
    assert [source.first_damaged_lines for source in follower.report.stores] == [[4]]


def test_pipe_follower_recovers_from_database_outage(tmp_path, new_postgres):
    url = make_url(new_postgres())
    workspace = Workspace(tmp_path / "project", database=url.render_as_string(hide_password=False))
    workspace.write_settings(**UNDATED_SETTINGS)
    workspace.write_contract(id=None)
    admin_url = url.set(drivername="postgresql+psycopg", database="postgres")
    with create_engine(admin_url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as admin_connection:
        with run_pipe_follower(workspace) as (follower, pipe):
            pipe.write(encode_lines(make_record("a")))
            follower.wait_for_message("1 line")
            admin_connection.exec_driver_sql(f"alter database {url.database} allow_connections false")
            pipe.write(encode_lines(make_record("b")))
            follower.wait_for_message("waiting: the database")
            pipe.write(encode_lines(make_record("c")))
            admin_connection.exec_driver_sql(f"alter database {url.database} allow_connections true")
            follower.wait_for_message("3 lines")
        assert workspace.read_kept_ids() == ["a", "b", "c"]
