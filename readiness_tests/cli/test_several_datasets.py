"""`--all`, and the relative days `today` and `yesterday`. The commands run in this process."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from readiness import UsageError
from readiness.cli.app import app
from readiness_tests.support.workspace import DAY, make_record


@pytest.fixture
def run_command(workspace):
    """The project has the datasets `first`, `second` and `third`, each with one valid record on one day."""
    datasets = {}
    for name in ("first", "second", "third"):
        datasets[name] = {"contract": "contract", "files": f"logs/{name}-{{day}}.jsonl", "start": DAY, "end": DAY}
        workspace.write_log(f"{name}-{DAY}.jsonl", make_record(name))
    (workspace.directory / "readiness.yaml").write_text(yaml.safe_dump({"datasets": datasets}))
    return lambda *arguments: CliRunner().invoke(app, [*arguments, "--project", str(workspace.directory)])


def test_all_reports_every_dataset_and_exits_with_worst_status(workspace, run_command):
    assert run_command("ingest", "--all", "--available-after", "1h", "--why", "backfill").exit_code == 0
    workspace.append_log(f"second-{DAY}.jsonl", make_record("invalid", "text"))
    result = run_command("ingest", "--all")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "Datasets: PASS first, FAIL second, PASS third")
    result = run_command("report", "--all", "--json", "--as-of", "2026-09-02T01:00:00Z")
    kept_counts = {name: report["counts"]["kept"] for name, report in json.loads(result.stdout).items()}
    assert (result.exit_code, kept_counts) == (0, {"first": 1, "second": 1, "third": 1})
    assert run_command("verify", "--all").exit_code == 0


def test_error_in_one_dataset_does_not_stop_the_others(workspace, run_command):
    settings_path = workspace.directory / "readiness.yaml"
    settings_path.write_text(settings_path.read_text().replace("contract: contract", "contract: absent", 1))
    result = run_command("ingest", "--all", "--json")
    verdicts = [report and report["verdict"] for report in json.loads(result.stdout).values()]
    assert (result.exit_code, verdicts) == (2, [None, "pass", "pass"])
    assert result.stderr.startswith("first: error: ")


@pytest.mark.parametrize(
    "arguments", [["ingest", "first"], ["ingest", "-"], ["ingest", "--follow"], ["report", "--html", "report.html"]]
)
def test_all_rejects_arguments_for_one_dataset(run_command, arguments):
    error = run_command(*arguments, "--all").exception
    assert isinstance(error, UsageError)
    assert "--all" in str(error)


def test_relative_days_are_in_the_dataset_zone(workspace):
    workspace.write_settings(timezone="America/New_York")
    workspace.set_time("2026-09-03T02:00:00Z")
    workspace.write_log(DAY, make_record("a"))
    assert workspace.ingest("yesterday").counts.kept == 1
    report = workspace.events.report(start="yesterday", end="today")
    assert [str(day.day) for day in report.days] == [DAY, "2026-09-02"]
