"""Retries and updates under a contract's `duplicates`, through the library."""

from datetime import date

import pyarrow.parquet as pq
import pytest

import readiness
from readiness.reporting.markdown import render_markdown
from readiness.reporting.record_history import render_record_history
from readiness.reporting.text import render_text
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, get_check_result, make_record

BY_NUMBER, BY_ARRIVAL = {"latest_by": "n"}, {"latest_by": {"arrival": True}}


def ingest_days(workspace, duplicates, *records_by_day):
    """Ingest one list of records on each day, one minute apart, and return the times of the ingests."""
    workspace.write_contract(duplicates=duplicates)
    times = []
    for day, records in zip((DAY, NEXT_DAY, THIRD_DAY), records_by_day, strict=False):
        workspace.write_log(day, *records)
        workspace.ingest_without_report(day)
        times.append(workspace.get_time())
    return times


def read_values(workspace, **selection):
    return [(row["n"], str(row["_rd_day"])) for row in workspace.read_rows(**selection)]


def test_first_retry_is_kept_whole_with_its_availability(workspace):
    retries = [make_record("a", note="first")], [make_record("a", note="second"), make_record("a")]
    first_time, _ = ingest_days(workspace, {"ignore_fields": ["note"]}, *retries)
    (row,) = workspace.read_rows()
    assert (row["note"], row["_rd_available_at"]) == ("first", first_time)
    report = workspace.events.report(end=NEXT_DAY)
    problem_check_ids = [check.id for check in report.checks if check.result in ("warn", "fail")]
    assert (problem_check_ids, report.counts.repeats) == (["volume"], 2)  # The second day has only repeats.


def test_check_counts_superseded_versions_and_conflicts_only_at_the_highest(workspace):
    workspace.write_contract(duplicates=BY_NUMBER)
    updated = [make_record("a", 3), make_record("a", 1, note="x"), make_record("a", 1), make_record("a", 3)]
    tied = [make_record("b", 1), make_record("b", 2), make_record("b", 2, note="x")]
    report = readiness.check([*updated, *tied], contract=workspace.directory / "contract")
    counts = report.counts
    assert (counts.kept, counts.repeats, counts.superseded, counts.excluded, counts.conflict_groups) == (1, 1, 3, 2, 1)
    assert counts.processed == 7


@pytest.mark.parametrize("duplicates", [BY_NUMBER, BY_ARRIVAL])
def test_rejected_copy_fails_its_day_until_it_is_sent_again_corrected(workspace, duplicates):
    ingest_days(workspace, duplicates, [make_record("a", 1)], [make_record("a", 2, note=5)])
    assert (workspace.events.report(day=NEXT_DAY).verdict, read_values(workspace)) == ("fail", [(1, DAY)])
    workspace.write_log(THIRD_DAY, make_record("a", 2, note="5"))
    workspace.ingest_without_report(THIRD_DAY)
    report = workspace.events.report(day=NEXT_DAY)
    assert (report.verdict, report.findings, report.counts.superseded, report.counts.valid) == ("pass", [], 1, 0)
    assert read_values(workspace) == [(2, THIRD_DAY)]
    assert workspace.project.audit()[-1]["decisions"] == {
        "valid": 1, "refused": 0, "retracted": 0, "restored": 0, "superseded": 1
    }  # fmt: skip


def test_rejected_copy_is_not_superseded_by_a_lower_version(workspace):
    ingest_days(workspace, BY_NUMBER, [make_record("a", 2, note=5)], [make_record("a", 1)])
    assert get_check_result(workspace.events.report(day=DAY), "records_valid") == "fail"


def test_content_that_returns_is_a_new_version_with_its_own_interval(workspace):
    first, second, third = ingest_days(workspace, BY_ARRIVAL, *([make_record("a", n)] for n in (1, 2, 1)))
    history = workspace.read_rows(history=True)
    assert [(row["n"], row["_rd_available_at"], row["_rd_kept_from"], row["_rd_kept_until"]) for row in history] == [
        (1, first, first, second),
        (2, second, second, third),
        (1, third, third, None),
    ]
    assert read_values(workspace, as_of=second) == [(2, NEXT_DAY)]


def test_corrected_line_does_not_supersede_later_lines_of_its_file(workspace):
    ingest_days(workspace, BY_ARRIVAL, [make_record("a", "invalid"), make_record("a", 2)])
    workspace.write_log(DAY, make_record("a", 1), make_record("a", 2))
    workspace.ingest_without_report(decision="replace")
    assert read_values(workspace) == [(2, DAY)]


def test_withdrawal_restores_the_previous_version(workspace):
    ingest_days(workspace, BY_NUMBER, [make_record("a", 1)], [make_record("a", 2)])
    result = workspace.events.withdraw(2, why="test")
    assert (result.retracted, result.restored, read_values(workspace)) == (1, 1, [(1, DAY)])


def test_expiry_of_the_latest_version_does_not_restore_the_previous_one(workspace):
    workspace.write_settings(retain="30d")
    ingest_days(workspace, BY_NUMBER, [make_record("a", 1)], [make_record("a", 2, at="2026-08-20T00:00:00Z")])
    workspace.advance_clock(days=15)
    workspace.events.expire(yes=True)
    counts = workspace.events.report().counts
    assert (counts.kept, counts.superseded, counts.deleted) == (0, 1, 1)
    assert workspace.events.explain("a").status == "expired"


@pytest.mark.parametrize("expires_first", [False, True])
def test_content_that_returns_by_arrival_outlives_its_first_copy(workspace, expires_first):
    workspace.write_settings(retain="30d")
    ingest_days(workspace, BY_ARRIVAL, [make_record("a", 1)], [make_record("a", 2)])
    workspace.advance_clock(days=31)
    if expires_first:
        workspace.events.expire(yes=True)
    workspace.write_log(THIRD_DAY, make_record("a", 1))
    workspace.ingest_without_report(THIRD_DAY)
    workspace.events.expire(yes=True)
    assert (read_values(workspace), workspace.events.report().counts.deleted) == ([(1, THIRD_DAY)], 2)


def test_erasure_of_an_earlier_version_removes_every_version_and_its_value(workspace):
    ingest_days(workspace, BY_NUMBER, [make_record("a", 1, note="private")], [make_record("a", 2)])
    workspace.events.erase("note = 'private'", why="test")
    workspace.write_log(THIRD_DAY, make_record("a", 3))
    workspace.ingest_without_report(THIRD_DAY)
    assert (workspace.read_rows(history=True), workspace.events.report().counts.deleted) == ([], 3)
    index_files = list(workspace.directory.rglob("index-*.parquet"))
    assert [pq.ParquetFile(file).read()["version"].to_pylist() for file in index_files] == [[None]] * 3


def test_erased_line_over_a_limit_does_not_return_with_an_ignored_field(workspace):
    workspace.write_contract(duplicates={"ignore_fields": ["note"]}, limits={"text": 10})
    workspace.write_log(DAY, make_record("a", 7, note="longer than the limit"))
    workspace.ingest()
    assert workspace.events.erase("n = 7", why="test").records == 1
    workspace.write_contract(version="1.1.0", duplicates={"ignore_fields": ["note"]})
    assert workspace.ingest().counts.kept == 0


def test_explain_lists_each_version_with_its_interval_by_page(workspace):
    records = [make_record("a", at=f"2026-09-01T0{hour}:00:00Z") for hour in (1, 3, 2)]
    ingest_days(workspace, {"latest_by": "at"}, *([record] for record in records))
    history = workspace.events.explain("a")
    assert [(copy.status, copy.version) for copy in history.copies] == [
        (status, record["at"]) for status, record in zip(("superseded", "kept", "superseded"), records, strict=True)
    ]
    assert [interval.ended_by for interval in history.kept] == ["commit 2", None]
    assert f"{NEXT_DAY}.jsonl:1 kept from {history.available_at}" in render_record_history(history)
    first_page = workspace.events.explain("a", limit=1)
    assert (first_page.status, first_page.copies, first_page.kept) == ("kept", history.copies[:1], history.kept[:1])


def test_every_renderer_and_the_conflict_index_show_superseded_versions(workspace):
    ingest_days(workspace, BY_NUMBER, [make_record("a", 1)] * 2, [make_record("a", 2)])
    report = workspace.events.report(html=workspace.directory / "report.html")
    assert "1 repeat, 1 superseded" in render_text(report)
    assert "1 repeat, 1 superseded" in render_markdown(report)
    assert "replaced by a later version" in (workspace.directory / "report.html").read_text()
    relations = []
    for day in (DAY, NEXT_DAY):
        with workspace.events.inspector.open_day_tables(date.fromisoformat(day)) as tables:
            rows = tables.read_table("conflict_index").to_pylist()
        relations += [(row["relation"], str(row["other_day"]), row["other_line"]) for row in rows]
    assert relations == [("superseded", NEXT_DAY, 1), ("repeat", DAY, 1), ("latest", DAY, 1)]
