"""The advice and the shell commands that a report suggests for a problem.

`check_report` is the report on two records: `a` is valid, and `b` has the string `SECRET` in the integer field `total`.
`make_ledger_report` makes it a report on the stored dataset `orders`. A *finding* is a kind of violation, with a code
such as RD-TYPE. A *read state* is the outcome of reading a source file. A rewritten file `awaits_decision` until the
user chooses to replace its earlier records or add to them. G1 to G8 are the checks that the `inbound` profile adds.
"""

import shlex

import pytest

import readiness
from readiness.model.codes import CORE_CODES
from readiness.model.read_state import READ_STATES
from readiness.model.report import FindingExample
from readiness.reporting import glossary
from readiness.reporting.advice import Advisor
from readiness.reporting.calendar import group_problem_days
from readiness_tests.reporting.builders import DAY_STATUSES, make_ledger_report, make_source_problem
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


@pytest.mark.parametrize(
    ("record_id", "expected_arguments"),
    [
        ("a b; $(c)", ["a b; $(c)"]),
        ("it's", ["it's"]),
        ("-1", ["--", "-1"]),
        ("two\nlines", None),
        pytest.param("x" * 5000, None, id="long id"),
    ],
)
def test_explain_command_has_exact_id_or_is_omitted(check_report, record_id, expected_arguments):
    finding = check_report.findings[0].model_copy(
        update={"examples": [FindingExample(store="a", line=1, id=record_id)]}
    )
    commands = Advisor(make_ledger_report(check_report, dataset=None)).get_finding_advice(finding).commands
    arguments = [shlex.split(command)[2:] for command in commands if command.startswith("readiness explain")]
    assert arguments == ([expected_arguments] if expected_arguments else [])


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ('{"id": "a", "total": [1]}', "expected structure"),
        ('{"id": "a", "total": 1, "total": 2}', "each key once"),
        ('{"id": "a", "other": ' + "[" * 70 + "]" * 70 + "}", "raise this limit"),
    ],
    ids=["list for a number", "duplicate key", "depth"],
)
def test_shape_advice_names_a_limit_only_if_one_was_exceeded(contract, tmp_path, line, expected_text):
    (tmp_path / "in.jsonl").write_text(f"{line}\n")
    report = readiness.check(tmp_path / "in.jsonl", contract=contract)
    (finding,) = report.findings
    text = Advisor(report).get_finding_advice(finding).text
    assert (finding.code, expected_text in text, "limit" in text) == ("RD-SHAPE", True, "limit" in expected_text)


def test_ingest_command_for_undated_file_selects_no_day(workspace):
    workspace.write_settings(files="logs/events.jsonl", start="2026-09-09", end=None)
    workspace.write_log("events.jsonl", make_record("a"), b"damaged\n")
    workspace.events.ingest()
    workspace.advance_clock(days=1)
    report = workspace.events.report()
    assert Advisor(report).get_source_advice(report.stores[0]).commands == ("readiness ingest events",)
    assert (report.days[0].status, Advisor(report).get_day_advice(report.days[:1]).commands) == ("not_read", ())


def test_withdrawn_day_has_restore_command_and_erased_day_is_reviewed(workspace):
    workspace.write_settings(end=NEXT_DAY)
    for day in (DAY, NEXT_DAY):
        workspace.write_log(day, make_record(day))
        workspace.ingest(day)
    workspace.events.withdraw(1, why="test")
    workspace.events.erase(f"id = '{NEXT_DAY}'", why="test")
    report = workspace.events.report()
    withdrawn_group, erased_group = group_problem_days(report.days)
    assert Advisor(report).get_day_advice(withdrawn_group.days).commands[-1].startswith("readiness restore 1 --why")
    assert erased_group.outcome.notes == ["deleted"]


def test_rewritten_source_advice_has_replace_and_add_commands(check_report):
    source = make_source_problem("a", "ok", awaits_decision=True)
    advice = Advisor(make_ledger_report(check_report)).get_source_advice(source)
    ingest_command = "readiness ingest orders --day 2026-09-01"
    assert advice.commands == (f"{ingest_command} --replace --why 'the file was corrected'", f"{ingest_command} --add")


def test_every_problem_read_state_and_core_code_has_advice(check_report):
    advisor = Advisor(check_report)
    for state in set(READ_STATES) - {"ok", "no_records"}:
        assert advisor.get_source_advice(make_source_problem("a", state)).text
    for code, definition in CORE_CODES.items():
        finding = check_report.findings[0].model_copy(update={"code": code, "level": definition.level})
        assert advisor.get_finding_advice(finding).text


def test_glossary_describes_every_read_state_day_status_check_and_limit(check_report, contract):
    assert set(glossary.READ_STATE_DESCRIPTIONS) == set(READ_STATES)
    assert set(glossary.DAY_STATUS_DESCRIPTIONS) == set(DAY_STATUSES)
    assert all(glossary.get_check_description(check.id) for check in check_report.checks)
    assert set(glossary.LIMIT_DESCRIPTIONS) == set(dict(contract.spec.limits))


def test_profile_extension_supplies_gate_descriptions_and_code_advice(check_report):
    assert all(glossary.get_check_description(f"G{number}") for number in range(1, 9))
    finding = check_report.findings[0].model_copy(update={"code": "RD-CITATION"})
    assert "cite a fixed version" in Advisor(check_report).get_finding_advice(finding).text
