"""`readiness ingest --follow` and `readiness ingest -` in a subprocess: arguments, signals and crashes.

A *follower* polls its sources or a pipe, and commits new lines until it is stopped. A line is *acknowledged* once the
follower has logged its commit. `workspace` is a temporary project with a clock that the test moves and one dataset,
`events`, whose records have a string `id` and an integer `n`. `any_workspace` is the same on SQLite and on PostgreSQL.
With `id=None` nothing is deduplicated, so a line that is ingested twice appears twice. Leaving a `BackgroundCommand`
block kills its process.
"""

import json
import re
import signal
import time
from functools import partial
from random import Random

import pytest

from readiness.common import timestamps
from readiness_tests.support.processes import BackgroundCommand, repeat_in_background
from readiness_tests.support.workspace import DAY, encode_lines, make_record

FOLLOW_ARGUMENTS = ("ingest", "--follow", "--every", 0.05, "--json")
UNDATED_SETTINGS = {"files": None, "start": None, "end": None}  # Removes the daily files and the range of days.


def read_kept_numbers(workspace):
    workspace.now = timestamps.get_current_time()  # The subprocess used the real clock.
    return sorted(row["n"] for row in workspace.read_rows())


def get_acknowledged_line_count(follower):
    return max(map(int, re.findall(r"committed .*: (\d+) line", follower.stderr_text)), default=0)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_prints_report_and_drops_incomplete_line(workspace, stop_signal):
    workspace.write_settings(**UNDATED_SETTINGS)
    workspace.write_contract(limits={"line_bytes": 100})
    with BackgroundCommand(*FOLLOW_ARGUMENTS, "-", cwd=workspace.directory) as follower:
        follower.write_stdin(
            encode_lines(make_record("a"), make_record("b", note="x" * 300_000), make_record("c"), b'{"id": ')
        )
        follower.wait_for_stderr("committed standard input: 3 lines")
        exit_status, output = follower.finish(stop_signal)
    counts = json.loads(output)["counts"]
    assert (exit_status, counts["kept"], counts["excluded"], counts["damaged_lines"]) == (1, 2, 1, 0)
    assert follower.stderr_text.endswith("line 4 was incomplete, and was left out\n")


def test_standard_input_without_follow_is_one_idempotent_commit(workspace):
    workspace.write_settings(**UNDATED_SETTINGS)
    workspace.write_contract(id=None)
    content = encode_lines(make_record("a"), make_record("a")).rstrip()
    for arguments in (["-"], ["events", "-"]):
        process = workspace.run_cli("ingest", *arguments, "--json", stdin=content)
        report = json.loads(process.stdout)
        assert (process.returncode, report["commit"], report["counts"]["kept"]) == (0, 1, 2)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--follow"], "add - to follow standard input"),
        (["-", "--day", DAY], "give no range"),
        (["--follow", "--add"], "--follow and - take none of"),
        (["events", "a.jsonl"], "its files are named in readiness.yaml"),
    ],
)
def test_incompatible_arguments_are_a_usage_error(workspace, arguments, expected_message):
    workspace.write_settings(**UNDATED_SETTINGS)
    process = workspace.run_cli("ingest", *arguments)
    assert process.returncode == 2
    assert expected_message in process.stderr


@pytest.mark.extended_with("sqlite")
def test_file_follower_ingests_exactly_once_despite_kills(any_workspace):
    workspace, random = any_workspace, Random(7)
    workspace.write_settings(**UNDATED_SETTINGS | {"files": "logs/app.log"})
    workspace.write_contract(id=None)
    workspace.now = timestamps.get_current_time()
    workspace.write_log("app.log")

    def append_record(number):
        workspace.append_log("app.log", make_record("a", number))

    with repeat_in_background(append_record, 0.005) as written_numbers:
        for _ in range(2):
            with BackgroundCommand(*FOLLOW_ARGUMENTS, cwd=workspace.directory) as follower:
                follower.wait_for_stderr(r"\d+ line")
                time.sleep(random.uniform(0, 0.6))
            kept_numbers = read_kept_numbers(workspace)
            assert kept_numbers == list(range(len(kept_numbers)))
            assert len(kept_numbers) >= get_acknowledged_line_count(follower)
    with BackgroundCommand(*FOLLOW_ARGUMENTS, cwd=workspace.directory) as follower:
        follower.wait_for_stderr(f"{len(written_numbers)} lines")
        assert follower.finish(signal.SIGINT)[0] == 0
    assert read_kept_numbers(workspace) == written_numbers
    assert not workspace.project.verify().problems


def test_killed_pipe_follower_stores_each_acknowledged_line_once(workspace):
    random, kept_numbers = Random(7), []
    workspace.write_settings(**UNDATED_SETTINGS)
    workspace.write_contract(id=None)

    def write_record(follower, first_number, index):
        follower.write_stdin(encode_lines(make_record("a", first_number + index)))

    for _ in range(3):
        previous_count = len(kept_numbers)
        with (
            BackgroundCommand(*FOLLOW_ARGUMENTS, "-", cwd=workspace.directory) as follower,
            repeat_in_background(partial(write_record, follower, previous_count), 0.005),
        ):
            follower.wait_for_stderr("committed")
            time.sleep(random.uniform(0, 0.6))
            follower.kill()
        kept_numbers = read_kept_numbers(workspace)
        assert kept_numbers == list(range(len(kept_numbers)))
        assert len(kept_numbers) >= previous_count + get_acknowledged_line_count(follower)
    assert not workspace.project.verify().problems
