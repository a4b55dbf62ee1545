"""`--junit`, read back with junitparser. The commands run in this process, in the `workspace` project."""

import pytest
import yaml
from junitparser import Error, Failure, JUnitXml, Skipped
from typer.testing import CliRunner

from readiness import UsageError
from readiness.cli.app import app
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, make_record

CHECK = ["check", f"logs/{DAY}.jsonl", "--contract", "contract"]
DIFF = ["contract", "diff", "contract", "new"]


@pytest.fixture
def run_command(workspace, monkeypatch):
    monkeypatch.chdir(workspace.directory)
    return lambda *arguments, output="junit.xml": CliRunner().invoke(app, [*arguments, "--junit", output])


def read_results(result_type):
    """Return the results of one type by `SUITE.CASE`, after comparing the file's counts with junitparser's."""
    document = JUnitXml.fromfile("junit.xml")
    stated_counts = [(part.tests, part.failures, part.errors, part.skipped) for part in (document, *document)]
    document.update_statistics()
    assert stated_counts == [(part.tests, part.failures, part.errors, part.skipped) for part in (document, *document)]
    cases = {f"{suite.name}.{case.name}": case for suite in document for case in suite}
    return {name: result for name, case in cases.items() for result in case.result if isinstance(result, result_type)}


def write_new_contract(workspace, schema, **keys):
    (workspace.directory / "new").mkdir()
    old_spec = yaml.safe_load((workspace.directory / "contract/contract.yaml").read_text())
    spec = {key: value for key, value in (old_spec | {"schema": "schema.yaml"} | keys).items() if value}
    (workspace.directory / "new/contract.yaml").write_text(yaml.safe_dump(spec))
    (workspace.directory / "new/schema.yaml").write_text(yaml.safe_dump(schema))


@pytest.mark.parametrize(
    ("records", "expected_failures"),
    [
        ([make_record("a")], []),
        ([], ["contract.reads_usable"]),
        ([make_record("a", "text")], ["contract.records_valid"]),
    ],
)
def test_check_has_failures_exactly_when_it_exits_1(workspace, run_command, records, expected_failures):
    workspace.write_log(DAY, *records)
    assert run_command(*CHECK).exit_code == len(expected_failures)
    assert list(read_results(Failure)) == expected_failures


def test_report_skips_checks_that_were_not_assessed_and_locates_failures(workspace, run_command):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("b"), make_record("c", "text"))
    workspace.write_log(THIRD_DAY, make_record("d"))
    workspace.events.ingest()
    for day, expected_status in ((DAY, 0), (NEXT_DAY, 1)):
        checks = workspace.events.report(day=day).checks
        assert run_command("report", "--day", day).exit_code == expected_status == len(read_results(Failure))
        assert list(read_results(Skipped)) == [f"events.{item.id}" for item in checks if item.result == "not_assessed"]
    assert read_results(Skipped)
    assert run_command("report").exit_code == 1
    assert f"{NEXT_DAY}.jsonl:2" in read_results(Failure)["events.records_valid"].text


def test_report_all_has_a_suite_for_each_dataset_and_its_errors(workspace, run_command):
    datasets = {
        name: {"contract": contract, "files": f"logs/{name}-{{day}}.jsonl", "start": DAY, "end": DAY}
        for name, contract in (("unread", "contract"), ("broken", "absent"))
    }
    (workspace.directory / "readiness.yaml").write_text(yaml.safe_dump({"datasets": datasets}))
    assert run_command("report", "--all").exit_code == 2
    assert "no such contract" in read_results(Error)["broken.report"].message
    assert {name.partition(".")[0] for name in read_results(Failure)} == {"unread"}


def test_any_text_stays_text_and_no_record_value_is_written(workspace, run_command):
    name = "a]]>&<b>\x01\x1b[31m\ufffe"
    aggregate = {"name": "small", "by": "note", "check": "max(n) < 0"}
    workspace.write_contract(name=name, rules=[{"name": name, "check": "n < 5"}], aggregates=[aggregate])
    records = [make_record("secret-id", 987654), make_record("b", "secret-text"), make_record("c", note="secret-note")]
    workspace.write_log(DAY, *records)
    result = run_command(*CHECK)
    assert "secret-note" in result.stdout
    escaped_name = r"a]]>&<b>\x01\x1b[31m\ufffe"
    assert f"(rule {escaped_name})" in read_results(Failure)[f"{escaped_name}.records_valid"].text
    content = (workspace.directory / "junit.xml").read_text()
    assert "secret" not in content and "987654" not in content


@pytest.mark.parametrize(
    ("keys", "failures", "skipped"),
    [
        ({"version": "1.1.0"}, ["new.version"], []),
        ({"version": "2.0.0"}, [], []),
        ({"version": None}, [], ["new.version"]),
        ({"version": "2.0.0", "migration": {"forward": {"n": "unknown"}, "rollback": {}}}, ["new.obstacles"], []),
    ],
)
def test_diff_has_failures_exactly_when_it_exits_1(workspace, run_command, keys, failures, skipped):
    write_new_contract(workspace, SCHEMA | {"required": ["id", "n", "note"]}, **keys)
    assert run_command(*DIFF).exit_code == len(failures)
    assert (list(read_results(Failure)), list(read_results(Skipped))) == (failures, skipped)
    assert "MAJOR  note" in (workspace.directory / "junit.xml").read_text()


@pytest.mark.parametrize("arguments", [CHECK, ["report"], ["report", "--all"], DIFF])
def test_output_replaces_only_an_earlier_junit_report(workspace, run_command, arguments):
    workspace.write_log(DAY, make_record("a"))
    write_new_contract(workspace, SCHEMA)
    (workspace.directory / "pom.xml").write_text("<project/>")
    for output in ("pom.xml", "contract/schema.json", f"logs/{NEXT_DAY}.jsonl", "readiness.yaml"):
        error = run_command(*arguments, output=output).exception
        assert isinstance(error, UsageError) and f"cannot write {output}" in str(error)
    assert (workspace.directory / "pom.xml").read_text() == "<project/>"
