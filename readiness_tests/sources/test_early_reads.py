"""A day with dated files passes only after a read that began after its end and its grace period."""

import pytest

import readiness
from readiness_tests.reference_model.model_assertions import read_published_rows
from readiness_tests.support.workspace import DAY, NEXT_DAY, encode_lines, make_record


def get_outcome(workspace, **selection):
    (day,) = workspace.events.report(day=DAY, **selection).days
    return day.status, day.verdict


def ingest_at_ten(workspace, file_name=DAY, **settings):
    workspace.write_settings(**settings)
    workspace.set_time(f"{DAY}T10:00:00Z")
    workspace.write_log(file_name, make_record("a"))
    return workspace.ingest()


def test_day_read_before_its_end_fails_until_it_is_read_again(workspace):
    early_commit = ingest_at_ten(workspace, tolerate={"reads_usable": 1}).commit
    workspace.append_log(DAY, make_record("b"), make_record("c"))
    assert get_outcome(workspace) == ("pending", "pass")
    assert workspace.events.kept(day=DAY).read_all().num_rows == 1

    workspace.set_time(f"{NEXT_DAY}T00:00:00Z")
    assert get_outcome(workspace) == ("not_read", "fail")
    with pytest.raises(readiness.Refused):
        workspace.events.kept(day=DAY)
    assert get_outcome(workspace, commit=early_commit) == ("pending", "pass")
    assert f"readiness ingest events --day {DAY}" in workspace.run_cli("report", "--day", DAY).stdout

    workspace.ingest()
    assert get_outcome(workspace) == ("read", "pass")
    assert workspace.events.kept(day=DAY).read_all().num_rows == 3


def test_read_within_grace_is_not_final(workspace):
    ingest_at_ten(workspace, grace="2h")
    workspace.set_time(f"{NEXT_DAY}T01:00:00Z")
    workspace.ingest()
    workspace.set_time(f"{NEXT_DAY}T02:00:00Z")
    assert get_outcome(workspace) == ("not_read", "fail")
    assert workspace.ingest().verdict == "pass"


def test_read_that_began_before_midnight_and_committed_after_it_is_not_final(workspace):
    ingest_at_ten(workspace)
    workspace.set_time(f"{DAY}T23:58:00Z")
    workspace.ingest(progress=lambda *_: workspace.set_time(f"{NEXT_DAY}T00:01:00Z"))
    assert get_outcome(workspace) == ("not_read", "fail")


def test_missing_file_that_was_looked_for_too_early_is_not_excused(workspace):
    workspace.write_settings(missing="ok")
    workspace.set_time(f"{DAY}T10:00:00Z")
    workspace.ingest()
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    assert get_outcome(workspace) == ("not_read", "fail")
    workspace.ingest()
    assert get_outcome(workspace) == ("missing", "warn")


def test_pushed_lines_do_not_count_as_read_of_day_files(workspace):
    workspace.set_time(f"{DAY}T10:00:00Z")
    workspace.write_log(DAY, make_record("a"))
    workspace.events.writer.ingest_content(encode_lines(make_record("b")), source_name="request")
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    assert get_outcome(workspace) == ("not_read", "fail")


def test_final_read_of_unchanged_file_publishes_withheld_day_again(workspace):
    ingest_at_ten(workspace, publish="out")
    assert len(read_published_rows(workspace.directory / "out")) == 1
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    workspace.ingest(NEXT_DAY)
    assert read_published_rows(workspace.directory / "out") == []
    workspace.ingest()
    assert len(read_published_rows(workspace.directory / "out")) == 1


@pytest.mark.parametrize("remedy", ["restore_file", "accept_loss"])
def test_day_file_deleted_before_final_read_fails(workspace, remedy):
    ingest_at_ten(workspace)
    workspace.get_log_path(DAY).unlink()
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    workspace.ingest()
    report = workspace.ingest()
    (problem,) = report.stores
    assert report.verdict == "fail"
    assert f"readiness withdraw {problem.read}" in problem.hint

    if remedy == "restore_file":
        workspace.write_log(DAY, make_record("a"))
    else:
        workspace.events.withdraw(problem.read, why="nothing was written after 10:00")
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept) == ("pass", 1)


@pytest.mark.parametrize(("missing", "expected_verdict"), [("fail", "fail"), ("ok", "pass")])
def test_files_that_are_deleted_after_each_ingest_pass_only_with_missing_ok(workspace, missing, expected_verdict):
    ingest_at_ten(workspace, f"{DAY}/10.jsonl", files="logs/{day}/*.jsonl", missing=missing)
    workspace.get_log_path(f"{DAY}/10.jsonl").unlink()
    workspace.ingest()
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept) == (expected_verdict, 1)


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, [], "ends on 2026-09-03"),
        ({}, ["--follow"], "ends on 2026-09-03"),
        ({"end": None}, ["--day", DAY], f"ends on {DAY}"),
        ({"start": "2999-01-01", "end": None}, [], "starts on 2999-01-01"),
    ],
)
def test_ingest_of_undated_files_outside_range_is_error(workspace, settings, arguments, cause):
    workspace.write_settings(files="logs/app.log", **settings)
    workspace.write_log("app.log", make_record("a"))
    process = workspace.run_cli("ingest", *arguments)
    assert process.returncode == 2
    assert "has no {day}" in process.stderr
    assert cause in process.stderr
