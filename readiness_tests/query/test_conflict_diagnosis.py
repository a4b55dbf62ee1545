"""A report names the fields in which the copies of a conflicting id differ, and shows none of their values."""

import pytest

import readiness
from readiness.contract.suggestions.writer import apply_suggestion
from readiness.reporting.advice import Advisor
from readiness.reporting.html import render_html
from readiness.reporting.markdown import render_markdown
from readiness.reporting.text import render_text
from readiness_tests.reporting.test_markdown import get_rendered_lines
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.support.order_feed import ingest_days, write_order_contract
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, make_record

RETRIES = [[make_record("a", receivedAt="SECRET-1")], [make_record("a", receivedAt="SECRET-2")]]


@pytest.fixture(scope="module")
def retry_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("retries"))
    write_order_contract(workspace, 1)
    ingest_days(workspace, RETRIES)
    return workspace


@pytest.fixture
def retry_workspace(retry_template, tmp_path):
    """A project in which `RETRIES` have been ingested, and no report is cached."""
    return retry_template.copy_to(tmp_path / "project")


def test_report_of_one_day_compares_copies_on_other_days(retry_workspace):
    workspace = retry_workspace
    report = workspace.events.report(day=NEXT_DAY)
    assert (report.conflicts.fields, report.conflicts.causes) == (["receivedAt"], ["retries"])
    for output in (render_text(report), render_html(report, workspace.events.contract)):
        assert "The conflicts look like retries" in output and "readiness contract suggest" in output
        assert "SECRET" not in output and "readiness withdraw" not in output


def test_unlisted_keys_are_not_named(workspace):
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[make_record("a", SECRET=1)], [make_record("a", SECRET=2)]])
    report = workspace.events.report()
    assert (report.conflicts.fields, report.conflicts.has_unlisted_fields, report.conflicts.causes) == ([], True, [])
    assert "keys that the schema does not list" in render_text(report) and "SECRET" not in report.model_dump_json()


def test_check_diagnoses_conflicts_like_a_report(retry_workspace, tmp_path):
    workspace = retry_workspace
    files, contract = [workspace.get_log_path(day) for day in (DAY, NEXT_DAY)], workspace.events.contract
    for kept_file in (None, tmp_path / "kept.parquet"):
        diagnoses = (
            readiness.check(files, contract=contract, kept=kept_file).conflicts,
            workspace.events.report().conflicts,
        )
        assert diagnoses[0].model_dump(exclude={"pairs"}) == diagnoses[1].model_dump(exclude={"pairs"})
        assert [(pair.earlier.store, pair.later.store) for pair in diagnoses[0].pairs] == [tuple(map(str, files))]


def test_pair_skips_identical_copy_and_counts_ids_of_the_same_reads(workspace):
    originals = [make_record("a"), make_record("b")]
    ingest_days(workspace, [originals, originals, [make_record("c"), make_record("a", 2), make_record("b", 2)]])
    report = workspace.events.report(day=DAY)
    (pair,) = report.conflicts.pairs
    sides = f"logs/{DAY}.jsonl:1 ({DAY}, read {pair.earlier.read}) differs from logs/{THIRD_DAY}.jsonl:2 ({THIRD_DAY}, "
    assert pair.id_count == 2
    assert sides in render_text(report) and sides in "".join(get_rendered_lines(render_markdown(report)))


def test_withdrawal_is_offered_last_and_only_for_the_rejected_side(workspace):
    ingest_days(workspace, [[make_record("a", "text")], [make_record("a")]])
    report = workspace.events.report()
    (finding,) = [finding for finding in report.findings if finding.code == "RD-CONFLICT"]
    last_step = Advisor(report).get_finding_advice(finding).list_steps()[-1]
    assert last_step.commands == (f"readiness withdraw {report.conflicts.pairs[0].earlier.read} --dry-run",)


def test_damaged_rows_file_does_not_fail_the_report(retry_workspace):
    workspace = retry_workspace
    flip_bit(*list_stored_files(workspace, "rows", DAY))
    report = workspace.events.report()
    assert (report.counts.conflict_groups, report.conflicts) == (1, None)


def test_suggestion_adds_to_the_current_duplicates(workspace):
    write_order_contract(workspace, 1, duplicates={"latest_by": "version"})
    ingest_days(workspace, [[record | {"version": 1}] for (record,) in RETRIES])
    suggestion, _ = workspace.events.suggest()
    apply_suggestion("contract", suggestion, workspace.directory)
    workspace.reopen()
    assert "has changed since the last ingest" in workspace.events.suggest()[1][0]
    contract = workspace.events.contract
    assert (contract.spec.version, contract.ignored_paths, contract.keep_rule) == (
        "2.0.0",
        [("receivedAt",)],
        "version",
    )
    assert workspace.events.ingest().counts.repeats == 1


@pytest.mark.parametrize(("current_id", "has_retries"), [(["id", "receivedAt"], True), (None, False)])
def test_id_is_proposed_only_if_retries_share_it(workspace, current_id, has_retries):
    write_order_contract(workspace, 1, id=current_id)
    ingest_days(workspace, [RETRIES[0], [make_record("a", 1 if has_retries else 2, receivedAt="later")]])
    suggestion, _ = workspace.events.suggest()
    assert (suggestion.duplicates and suggestion.duplicates.id) == (["id"] if has_retries else None)


def test_remedy_for_conflicts_leaves_the_schema_as_it_is(workspace):
    write_order_contract(workspace, 1)
    ingest_days(workspace, [RETRIES[0], [*RETRIES[1], make_record("b", "text")]])
    report = workspace.events.report()
    conflict = next(finding for finding in report.findings if finding.code == "RD-CONFLICT")
    assert Advisor(report).get_finding_advice(conflict).next_steps[0].commands[0].endswith("--duplicates-only")
    suggestion, _ = workspace.events.suggest(duplicates_only=True)
    assert suggestion.duplicates and not suggestion.edits and workspace.events.suggest()[0].edits


def test_cached_diagnosis_follows_withdrawal_on_another_day(workspace):
    for day, value in ((DAY, 1), (NEXT_DAY, 1), (THIRD_DAY, 2)):
        workspace.write_log(day, make_record("a", value))
        workspace.ingest(day)
    assert workspace.events.report(day=THIRD_DAY).conflicts.pairs[0].earlier.read == 1
    workspace.events.withdraw(1, why="sent in error")
    assert workspace.events.report(day=THIRD_DAY).conflicts.pairs[0].earlier.read == 2
    assert workspace.project.verify(recompute=True).problems == []
