"""Tests of the command line, which run it in a subprocess.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. It expects logs/DAY.jsonl for three days, and
its schema and rules are in contract/. The exit status is 1 for a failed check and 2 for a usage error.
"""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from readiness.cli.errors import format_option
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, encode_lines, make_record, run_cli


def test_check_reads_stdin_and_exit_status_follows_verdict(workspace):
    for records, expected_status in (([make_record("a")], 0), ([make_record("a", "text")], 1)):
        result = workspace.run_cli("check", "-", "--contract", "contract", "--json", stdin=encode_lines(*records))
        assert (result.returncode, json.loads(result.stdout)["counts"]["processed"], result.stderr) == (
            expected_status,
            1,
            "",
        )


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [(["--help"], "pydantic pyarrow duckdb"), (["check", "-", "--contract", "timing"], "sqlalchemy dagster pint")],
)
def test_command_does_not_import_unneeded_libraries(arguments, forbidden_modules):
    imported_modules = {
        line.rpartition("|")[2].strip()
        for line in run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    }
    assert "typer" in imported_modules and not imported_modules & set(forbidden_modules.split())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["report", "--day", "01/09/2026"], "expected a date like"),
        (["report", "--from", NEXT_DAY, "--to", DAY], "before it starts"),
        (["report", "--as-of", "2026-09-03T00:00:00"], "with its offset"),
        (["report", "--commit", "7"], "no commit 7"),
        (["report", "evnts"], "did you mean `events`"),
        (["ingest", "--replace"], "needs --why"),
        (["export", "-o", "out.xlsx", "--allow-failed"], "an export is .parquet"),
        (["check", "x", "--contract", "nowhere"], "no such contract"),
        (["report", "--project", "logs"], "readiness.yaml: No such file"),
    ],
)
def test_invalid_argument_exits_2_with_message(workspace, arguments, expected_message):
    result = workspace.run_cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_message in result.stderr and len(result.stderr.splitlines()) <= 3


def test_project_is_found_from_subdirectory_or_project_option(workspace, tmp_path):
    workspace.write_log(DAY, make_record("a"))
    assert run_cli("ingest", "--day", DAY, cwd=workspace.directory / "logs").returncode == 0
    assert run_cli("explain", "a", "--project", workspace.directory, cwd=tmp_path).stdout.startswith(
        "a in events: kept"
    )
    assert run_cli("--project", workspace.directory, "explain", "b", cwd=tmp_path).returncode == 1


def test_control_characters_in_file_names_and_ids_are_escaped(workspace):
    workspace.write_settings(files="logs/{day}*")
    workspace.write_log(f"{DAY}\x1b[2J[bold].jsonl", make_record("\x1b[31m", "text"))
    output = workspace.run_cli("ingest", "--day", DAY).stdout + workspace.run_cli("explain", "\x1b[31m").stdout
    assert "\x1b" not in output and "\\x1b[2J[bold].jsonl:1" in output


def test_missing_day_is_not_reported_as_zero_records(workspace):
    output = workspace.run_cli("ingest", "--day", DAY).stdout
    assert "missing" in output and "0 kept" not in output


def test_report_of_unread_days_suggests_ingest_command(workspace):
    assert (
        f"Next steps\n  readiness ingest events --from {DAY} --to {NEXT_DAY}\n"
        in workspace.run_cli("report", "--to", NEXT_DAY).stdout
    )


def test_long_running_command_shows_progress_on_terminal(workspace):
    controller_fd, terminal_fd = pty.openpty()
    command = [sys.executable, "-m", "readiness", "check", "-", "--contract", "contract", "--json"]
    with subprocess.Popen(
        command,
        cwd=workspace.directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal_fd,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal_fd)
        os.set_blocking(controller_fd, False)
        terminal_output = b""
        for _ in range(2000):
            process.stdin.write(encode_lines(make_record("a", note="x" * 500_000)))
            try:
                terminal_output += os.read(controller_fd, 1 << 16)
            except BlockingIOError:
                continue
            if b"MB/s" in terminal_output:
                break
        process.stdin.close()
        # The command blocks if its progress output fills the terminal's buffer. Linux reports its exit as EIO.
        with os.fdopen(controller_fd, "rb", buffering=0) as controller, suppress(OSError):
            os.set_blocking(controller_fd, True)
            controller.read()
        output = process.stdout.read()
    assert b"standard input" in terminal_output and json.loads(output)["counts"]["kept"] == 1


def test_contract_diff_exits_1_if_version_increment_is_too_small(workspace, tmp_path):
    (tmp_path / "old").mkdir()
    for file in (workspace.directory / "contract").iterdir():
        (tmp_path / "old" / file.name).write_bytes(file.read_bytes())
    for version, expected_status in (("1.1.0", 1), ("2.0.0", 0)):
        workspace.write_contract(version=version, rules=[{"name": "positive", "check": "n > 0"}])
        result = workspace.run_cli("contract", "diff", tmp_path / "old", "contract", "--json")
        assert (result.returncode, json.loads(result.stdout)["step"]) == (expected_status, "major")


def test_counts_use_singular_and_plural_nouns(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    assert workspace.run_cli("verify").stdout.startswith("OK: 1 commit, 2 files")
    assert workspace.run_cli("export", "--day", DAY, "-o", "out.jsonl").stdout.startswith("Wrote 1 row to")
    workspace.set_time(f"{THIRD_DAY}T12:00:00Z")
    workspace.write_settings(grace="2d")
    assert "2 days pending (no failure)" in workspace.events.report().checks[1].seen


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["audit", "evnts"], "did you mean `events`"),
        (["explain", "\udcff"], "not UTF-8"),
    ],
)
def test_unknown_dataset_or_non_utf8_id_exits_2_with_message(workspace, arguments, expected_message):
    result = workspace.run_cli(*arguments)
    assert result.returncode == 2 and expected_message in result.stderr


@pytest.mark.parametrize(
    ("parameter_name", "expected_option"),
    [("why", "--why"), ("new_form", "--new-form"), ("start", "--from"), ("end", "--to")],
)
def test_format_option_maps_api_parameter_to_option(parameter_name, expected_option):
    assert format_option(parameter_name) == expected_option


@pytest.mark.parametrize("arguments", [("--project", "", "ingest"), ("ingest", "--project", "")])
def test_empty_project_does_not_select_working_directory(workspace, arguments):
    workspace.write_log(DAY, make_record("a"))
    process = workspace.run_cli(*arguments)
    assert (process.returncode, "--project" in process.stderr, workspace.project.audit()) == (2, True, [])
