"""A day's status and verdict, under the settings `grace`, `missing`, `expect` and `tolerate`.

A day's *status* says what was read (`quiet` means no records), and its *verdict* is the worst result of its checks. A
day is `pending` until `grace` after its end. `missing: ok` allows absent files, `expect` sets minimum counts, and
`tolerate` is the failing share up to which a check only warns. `provenance` labels data as measured or synthetic.
`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. Its days run from `DAY` to `THIRD_DAY`.
`workspace.ingest()` advances the clock by a minute and ingests `DAY`.
"""

import pytest

from readiness_tests.support.workspace import DAY, NEXT_DAY, get_check_result, make_record


def list_day_results(report):
    return [(day.status, day.verdict) for day in report.days]


def test_past_day_without_reads_fails(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, b"\n")
    workspace.events.ingest(start=DAY, end=NEXT_DAY)
    assert list_day_results(workspace.events.report()) == [("read", "pass"), ("quiet", "warn"), ("not_read", "fail")]


def test_day_is_pending_until_local_midnight_plus_grace(workspace):
    workspace.write_settings(timezone="America/Denver", grace="2h", expect={"min_records": 5})
    workspace.set_time(f"{NEXT_DAY}T07:58:00Z")
    assert list_day_results(workspace.ingest()) == [("pending", "warn")]
    workspace.advance_clock(minutes=1)
    assert list_day_results(workspace.events.report(day=DAY)) == [("not_read", "fail")]
    assert list_day_results(workspace.ingest()) == [("missing", "fail")]


def test_missing_ok_reports_missing_day_without_failing(workspace):
    workspace.write_settings(missing="ok", expect={"files": 1})
    workspace.write_log(DAY, make_record("a"))
    report = workspace.events.ingest()
    assert (report.verdict, report.read_states["missing"]) == ("pass", 2)
    assert list_day_results(report)[1] == ("missing", "warn")


@pytest.mark.parametrize(
    ("expect_setting", "expected_result"),
    [({"files": 2}, "pass"), ({"files": 3}, "fail"), ({"min_records": 2}, "pass"), ({"min_records": 3}, "fail")],
)
def test_expect_sets_minimum_file_and_record_counts(workspace, expect_setting, expected_result):
    workspace.write_settings(files="logs/{day:%Y/%m/%d}/*.jsonl", expect=expect_setting)
    for name in "ab":
        workspace.write_log(f"2026/09/01/{name}.jsonl", make_record(name))
    assert get_check_result(workspace.ingest(), "reads_usable") == expected_result


def test_tolerated_share_warns_and_applies_to_each_day_of_range(workspace):
    workspace.write_settings(tolerate={"records_valid": 0.1}, end=NEXT_DAY)
    valid_records = [make_record(str(number)) for number in range(90)]
    invalid_records = [make_record(f"x{number}", "text") for number in range(10)]
    workspace.write_log(DAY, *valid_records, *invalid_records)
    workspace.write_log(NEXT_DAY, make_record("y"), make_record("z", "text"))
    assert workspace.ingest(DAY).verdict == "warn"
    workspace.write_settings(tolerate={"records_valid": 0.2}, end=NEXT_DAY)
    report = workspace.events.ingest()
    assert (report.verdict, [day.verdict for day in report.days]) == ("fail", ["warn", "fail"])


def test_provenance_setting_does_not_relabel_earlier_reads(workspace):
    workspace.write_settings(provenance="synthetic")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.write_settings(provenance="measured")
    workspace.append_log(DAY, make_record("b"))
    assert workspace.ingest().provenance == {"measured": 1, "synthetic": 1, "undeclared": 0}
