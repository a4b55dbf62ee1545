"""`expire`, and the settings `retain` and `quarantine`. Values that must not remain contain the marker `MARK`."""

from datetime import timedelta

import pytest

import readiness
from readiness.common import timestamps
from readiness_tests.maintenance.stored_data import read_stored_data
from readiness_tests.support.workspace import (
    DAY,
    NEXT_DAY,
    SCHEMA,
    THIRD_DAY,
    encode_lines,
    get_check_result,
    make_record,
)


def format_relative_time(workspace, days):
    return timestamps.format_timestamp(workspace.now + timedelta(days=days) // timestamps.MICROSECOND)


def end_removal_grace_period(workspace):
    workspace.advance_clock(seconds=workspace.tuning.removal_grace_seconds + 1)
    workspace.events.expire()


def list_read_changes(workspace):
    """Return how each read of the last commit relates to the previous read of its source."""
    return [read["change"] for read in workspace.project.audit()[-1]["inputs"]]


def test_records_expired_on_arrival_are_counted_and_not_stored(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_settings(retain="90d", publish={"path": "published", "include_failed": True}, quarantine="14d")
    event_time = format_relative_time(workspace, days=-730)
    workspace.write_log(
        DAY, make_record("MARK-1", at=event_time, note="MARK"), make_record("MARK-2", "MARK", at=event_time)
    )
    report = workspace.ingest()
    assert (report.counts.processed, report.counts.deleted) == (2, 2)
    assert [(finding.code, finding.count) for finding in report.findings] == [("RD-W-RETAIN", 2)]
    assert b"MARK" not in read_stored_data(workspace)
    day_directory = workspace.directory / ".readiness/data/events" / DAY
    assert [path.name.partition("-")[0] for path in day_directory.iterdir()] == ["index"]


def test_expiry_uses_earlier_of_event_time_and_availability(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_settings(retain="90d", publish={"path": "published", "include_failed": True})
    workspace.write_log(
        DAY,
        make_record("MARK-old", at=format_relative_time(workspace, days=-80)),
        make_record("MARK-undated"),
        make_record("MARK-future", at=format_relative_time(workspace, days=500)),
    )
    workspace.ingest()
    workspace.advance_clock(days=11)
    assert (workspace.events.expire(dry_run=True).records, len(workspace.read_kept_ids())) == (1, 3)
    assert (workspace.events.expire().records, workspace.read_kept_ids()) == (1, ["MARK-future", "MARK-undated"])
    workspace.advance_clock(days=80)
    assert workspace.events.expire().records == 2
    workspace.write_log(NEXT_DAY, workspace.get_log_path(DAY).read_bytes())
    assert (workspace.events.ingest().counts.deleted, workspace.read_kept_ids()) == (6, [])
    end_removal_grace_period(workspace)
    assert b"MARK" not in read_stored_data(workspace)
    assert workspace.project.verify().ok


def test_correction_does_not_expire_with_misdated_record_that_it_replaces(workspace):
    workspace.write_settings(retain="90d")
    workspace.write_log(DAY, make_record("a", at="1970-01-01T00:00:00Z"))
    workspace.ingest()
    workspace.write_log(DAY, make_record("a", at=format_relative_time(workspace, days=-1)))
    workspace.ingest(replace=True, why="the producer's clock was unset")
    assert (workspace.events.expire().records, workspace.read_kept_ids()) == (0, ["a"])


def test_equal_line_without_id_in_another_source_does_not_expire(workspace):
    workspace.write_contract(id=None)
    workspace.write_settings(retain="1d")
    workspace.write_log(DAY, make_record("heartbeat"))
    workspace.ingest()
    workspace.advance_clock(days=2)
    workspace.write_log(NEXT_DAY, make_record("heartbeat"))
    workspace.ingest(NEXT_DAY)
    workspace.events.expire()
    workspace.write_log(THIRD_DAY, make_record("heartbeat"))
    assert [day.counts.kept for day in workspace.events.ingest().days] == [0, 1, 1]


def test_expire_deletes_lines_older_than_quarantine_setting(workspace):
    workspace.write_settings(quarantine="14d")
    workspace.write_log(DAY, make_record("a", "MARK"))
    workspace.ingest()
    assert b"MARK" in read_stored_data(workspace)
    workspace.advance_clock(days=15)
    workspace.events.expire()
    end_removal_grace_period(workspace)
    assert b"MARK" not in read_stored_data(workspace)
    assert workspace.project.verify().ok


@pytest.mark.parametrize("setting", ["retain", "quarantine"])
def test_ambiguous_unit_is_refused_and_min_means_minutes(workspace, setting):
    with pytest.raises(readiness.SettingsError, match="`6m` could mean minutes or months; write `6min`"):
        workspace.write_settings(**{setting: "6m"})
    workspace.write_settings(**{setting: "6min"})
    assert getattr(workspace.events.settings, setting) == timedelta(minutes=6)


@pytest.mark.parametrize(
    ("retain", "too_old_count", "tolerated_share", "expected_result"),
    [("30d", 2, 0, "warn"), ("30d", 3, 0, "fail"), ("30d", 3, 1, "fail"), ("5d", 3, 0, "warn")],
)
def test_too_old_records_warn_and_fail_if_most_of_day_within_retention(
    workspace, retain, too_old_count, tolerated_share, expected_result
):
    workspace.write_settings(retain=retain, tolerate={"records_valid": tolerated_share})
    old_records = [make_record(f"old-{number}", at="1970-01-01T00:00:00Z") for number in range(too_old_count)]
    workspace.write_log(DAY, make_record("a"), make_record("b"), *old_records)
    workspace.write_log(NEXT_DAY, *(make_record(f"new-{number}") for number in range(10)))
    report = workspace.events.ingest(end=NEXT_DAY)
    assert [get_check_result(part, "records_valid") for part in (report, *report.days)] == [
        expected_result,
        expected_result,
        "pass",
    ]


def test_too_old_record_does_not_hide_rejected_record(workspace):
    workspace.write_settings(retain="30d")
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"), make_record("c", at="1970-01-01T00:00:00Z"))
    assert get_check_result(workspace.ingest(), "records_valid") == "fail"


@pytest.mark.parametrize("corrected_retain", ["90d", None])
def test_next_ingest_keeps_too_old_record_after_retain_is_corrected(workspace, corrected_retain):
    workspace.write_settings(retain="1d")
    workspace.write_log(DAY, make_record("a", at=f"{DAY}T08:00:00Z"))
    first_commit = workspace.ingest().commit
    first_time = workspace.get_time()
    workspace.ingest()
    assert list_read_changes(workspace) == ["unchanged"]

    workspace.write_settings(retain=corrected_retain)
    report = workspace.ingest()
    assert (report.verdict, report.findings, workspace.read_availability()) == ("pass", [], {"a": first_time})
    assert workspace.events.report(commit=first_commit, day=DAY).counts.deleted == 1
    workspace.ingest()
    assert list_read_changes(workspace) == ["unchanged"]


def test_next_ingest_keeps_too_old_record_after_time_unit_is_corrected(workspace):
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"at": {"type": "integer"}}}
    workspace.write_settings(retain="30d")
    workspace.write_contract(schema, event_time={"path": "at", "unit": "ms"})
    workspace.write_log(DAY, make_record("a", at=workspace.now // 1_000_000))
    assert workspace.ingest().verdict == "fail"
    migration = {"forward": {"at": '"at"'}, "rollback": {"at": '"at"'}}
    workspace.write_contract(schema, version="2.0.0", event_time={"path": "at", "unit": "s"}, migration=migration)
    assert (workspace.ingest().verdict, workspace.read_kept_ids()) == ("pass", ["a"])


@pytest.mark.parametrize("first_retain", ["1d", "300d"], ids=["too_old_on_arrival", "expired_later"])
def test_resent_batch_restores_its_records_once_retain_has_grown(workspace, first_retain):
    def push_batch(retain):
        workspace.write_settings(retain=retain, files=None, end=None)
        workspace.advance_clock(minutes=1)
        return workspace.events.writer.ingest_content(content, source_name="request").committed_reads

    content = encode_lines(make_record("old", at=f"{DAY}T08:00:00Z"), make_record("recent"))
    (first_read,) = push_batch(first_retain)
    workspace.write_settings(retain="1d", files=None, end=None)
    workspace.events.expire(yes=True)
    assert (push_batch("1d"), workspace.read_kept_ids()) == ((), ["recent"])
    assert [read.change for read in push_batch("300d")] == ["judged_again"]
    assert workspace.read_kept_ids() == ["old", "recent"]
    assert (push_batch("300d"), workspace.events.report(day=first_read.day).counts.processed) == ((), 2)


def test_expired_record_returns_with_first_availability_and_expires_by_it(workspace):
    workspace.write_settings(retain="10d")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    availability = workspace.read_availability()
    workspace.advance_clock(days=20)
    assert workspace.events.expire().records == 1

    workspace.write_settings(retain="15d")
    report = workspace.ingest()
    assert (list_read_changes(workspace), report.counts.deleted, report.findings) == (["judged_again"], 1, [])
    workspace.ingest()
    assert list_read_changes(workspace) == ["unchanged"]

    workspace.write_settings(retain="30d")
    workspace.ingest()
    assert (workspace.read_availability(), workspace.events.explain("a").status) == (availability, "kept")
    assert workspace.events.expire().records == 0
    workspace.advance_clock(days=11)
    assert (workspace.events.expire().records, workspace.read_kept_ids()) == (1, [])


def test_record_that_expired_before_migration_returns_only_under_its_own_contract(workspace):
    old_keys = {"fields": {"n": {"unit": "s"}}}
    migration = {"forward": {"n": "n * 1000"}, "rollback": {"n": "n // 1000"}}
    new_keys = {"version": "2.0.0", "fields": {"n": {"unit": "ms"}}, "migration": migration}
    workspace.write_settings(retain="1d")
    workspace.write_contract(**old_keys)
    workspace.write_log(DAY, make_record("a", 2, at=f"{DAY}T08:00:00Z"))
    workspace.ingest()
    workspace.write_settings(retain="90d")
    for contract_keys, expected_values in ((new_keys, []), (old_keys, [2]), (new_keys, [2000])):
        workspace.write_contract(**contract_keys)
        workspace.ingest()
        assert [row["n"] for row in workspace.read_rows()] == expected_values


def test_file_that_was_absent_when_retain_was_corrected_returns_later(workspace):
    workspace.write_settings(retain="1d", files="logs/{day}-*.jsonl")
    for name in "ab":
        workspace.write_log(f"{DAY}-{name}.jsonl", make_record(name, at=f"{DAY}T08:00:00Z"))
    workspace.ingest()
    workspace.get_log_path(f"{DAY}-b.jsonl").unlink()
    workspace.write_settings(retain="90d", files="logs/{day}-*.jsonl")
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a"]
    workspace.write_log(f"{DAY}-b.jsonl", make_record("b", at=f"{DAY}T08:00:00Z"))
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a", "b"]


def test_expired_record_of_undated_file_returns_on_its_first_day(workspace):
    settings = {"files": "logs/app.jsonl", "start": None, "end": None}
    workspace.write_settings(retain="1d", **settings)
    workspace.write_log("app.jsonl", make_record("a"))
    workspace.events.ingest()
    expected_rows = workspace.read_rows()
    workspace.advance_clock(days=2)
    assert workspace.events.expire().records == 1
    workspace.write_settings(retain="90d", **settings)
    workspace.events.ingest()
    assert workspace.read_rows() == expected_rows
    workspace.advance_clock(days=1)
    workspace.events.ingest()
    assert list_read_changes(workspace) == ["unchanged"]


@pytest.mark.parametrize(
    ("earlier_retain", "expected_message"), [("90d", "shrunk from 90 days to 9 days"), (None, "`retain` was unset")]
)
def test_expire_requires_yes_once_after_retain_has_shrunk(workspace, earlier_retain, expected_message):
    workspace.write_settings(retain=earlier_retain)
    workspace.write_log(DAY, make_record("a", at=format_relative_time(workspace, days=-20)), make_record("b"))
    workspace.ingest()
    workspace.write_settings(retain="9d")
    workspace.ingest()  # It commits the shorter `retain`.
    with pytest.raises(readiness.Refused, match=expected_message):
        workspace.events.expire()
    assert (workspace.events.expire(dry_run=True).records, workspace.read_kept_ids()) == (1, ["a", "b"])
    assert workspace.events.expire(yes=True).records == 1
    for expected_count in (0, 1):
        workspace.advance_clock(days=5)
        assert workspace.events.expire().records == expected_count


def test_expire_requires_yes_after_clock_jump_and_not_after_days_with_commits(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_settings(retain="30d")
    workspace.write_log(DAY, *(make_record(str(age), at=format_relative_time(workspace, -age)) for age in range(30)))
    workspace.ingest()
    for _ in range(4):
        workspace.advance_clock(days=1)
        workspace.ingest()
    assert workspace.events.expire().records == 4
    workspace.advance_clock(days=60)
    with pytest.raises(readiness.Refused, match="span 26 days, but only 1 day had a commit"):
        workspace.events.expire()
    assert len(workspace.read_kept_ids()) == 26


def test_expire_requires_yes_when_clock_jumps_past_retain_between_commits(workspace):
    workspace.write_settings(retain="30d")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.events.expire()
    workspace.advance_clock(days=365)
    expected_message = r"no commit from 2026-09-10.* to 2027-09-10.* longer than `retain`"
    with pytest.raises(readiness.Refused, match=expected_message):
        workspace.events.expire()
    workspace.ingest()  # A commit after the jump does not make the clock plausible.
    with pytest.raises(readiness.Refused, match=expected_message):
        workspace.events.expire()
    assert workspace.read_kept_ids() == ["a"]


def test_expire_needs_no_yes_after_clock_jump_is_corrected(workspace):
    workspace.write_settings(retain="30d")
    workspace.write_log(DAY, make_record("a", at=format_relative_time(workspace, -29)))
    workspace.ingest()
    workspace.events.expire()
    workspace.advance_clock(days=365)
    workspace.ingest()
    workspace.advance_clock(days=-363)
    workspace.ingest(accept_clock=True, why="the clock was a year ahead")
    assert workspace.events.expire().records == 1


def test_nightly_ingest_and_expiry_need_no_yes_with_retain_under_a_day(workspace):
    workspace.write_settings(retain="12h")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.events.expire()
    workspace.advance_clock(days=1)
    workspace.ingest()
    assert workspace.events.expire().records == 1


def test_expire_command_names_yes_option(workspace):
    workspace.now = timestamps.get_current_time() - timedelta(days=3) // timestamps.MICROSECOND
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.write_settings(retain="1d")
    process = workspace.run_cli("expire")
    assert (process.returncode, "with --yes" in process.stderr) == (1, True)
    assert workspace.run_cli("expire", "--yes").stdout == "events: 1 record expired.\n"


@pytest.mark.parametrize("arguments", [["expire", ""], ["expire", "--dataset", ""], ["erase", "", "--where", "true"]])
def test_empty_dataset_name_selects_no_dataset(workspace, arguments):
    process = workspace.run_cli(*arguments, "--dry-run")
    assert (process.returncode, "name is empty" in process.stderr) == (2, True)
