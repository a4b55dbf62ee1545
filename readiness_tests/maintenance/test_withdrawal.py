"""`withdraw`, after which the records or the failure of one read no longer count, and `restore`."""

import re
import shlex

import pytest

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

RECORD_A, RECORD_B = make_record("a"), make_record("b")


def test_withdrawal_resolves_conflicts_and_holds_while_file_is_not_rewritten(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest()
    availability = workspace.read_availability()
    workspace.write_log(NEXT_DAY, make_record("a", 2), RECORD_B)
    workspace.ingest(NEXT_DAY)
    result = workspace.events.withdraw(2, why="incorrect delivery")
    assert (result.retracted, result.restored, workspace.read_availability()) == (1, 1, availability)
    workspace.append_log(NEXT_DAY, make_record("c"))
    assert (workspace.ingest(NEXT_DAY).verdict, workspace.read_kept_ids()) == ("pass", ["a", "c"])
    assert {copy.status for copy in workspace.events.explain("b").copies} == {"withdrawn"}


def test_invalid_withdrawal_raises_usage_error(workspace):
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest()
    workspace.ingest()
    with pytest.raises(readiness.UsageError, match=r"came with read 1.*`readiness withdraw 1 --why REASON`"):
        workspace.events.withdraw(2, why="x")
    with pytest.raises(readiness.UsageError, match="no read 9"):
        workspace.events.withdraw(9, why="x")
    with pytest.raises(readiness.UsageError, match="reason"):
        workspace.events.withdraw(1, why=" ")


@pytest.mark.parametrize(("missing", "expected_verdict"), [("fail", "fail"), ("ok", "warn")])
def test_day_with_only_withdrawn_records_fails_as_missing_day_does(workspace, missing, expected_verdict):
    workspace.write_settings(missing=missing)
    workspace.write_log(DAY, RECORD_A, RECORD_B)
    workspace.ingest()
    workspace.events.withdraw(1, why="incorrect delivery")
    report = workspace.ingest()
    assert [(day.status, day.verdict) for day in report.days] == [("withdrawn", expected_verdict)]
    assert "readiness restore 1" in report.stores[0].hint


def test_corrected_file_counts_after_withdrawal_and_its_next_rewrite_needs_decision(workspace):
    workspace.write_log(DAY, RECORD_A, RECORD_B, make_record("c", "invalid"))
    workspace.ingest()
    workspace.events.withdraw(1, why="incorrect delivery")
    workspace.write_log(DAY, RECORD_A, RECORD_B, make_record("c"))
    report = workspace.ingest()
    assert (report.verdict, report.stores) == ("pass", [])
    assert workspace.read_availability() == dict.fromkeys("abc", workspace.get_time())
    workspace.write_log(DAY, RECORD_B, make_record("c"))
    assert workspace.ingest().stores[0].awaits_decision


def test_restore_returns_original_availability_and_keeps_past_snapshots(postgres_workspace):
    workspace, expected_ids = postgres_workspace, {}
    workspace.write_log(DAY, RECORD_A, RECORD_B)
    workspace.ingest()
    availability = workspace.read_availability()
    for _ in range(2):
        workspace.advance_clock(hours=1)
        workspace.events.withdraw(1, why="mistake")
        expected_ids[workspace.get_time()] = []
        workspace.advance_clock(hours=1)
        assert workspace.events.restore(1, why="it was right").restored == 2
        expected_ids[workspace.get_time()] = ["a", "b"]
    assert (workspace.read_availability(), workspace.events.report(day=DAY).verdict) == (availability, "pass")
    assert {time: workspace.read_kept_ids(as_of=time) for time in expected_ids} == expected_ids
    assert (len(workspace.read_rows(history=True)), workspace.project.verify().problems) == (6, [])
    with pytest.raises(readiness.UsageError, match="not withdrawn"):
        workspace.events.restore(1, why="again")


def test_commands_count_dry_run_then_withdraw_and_restore(workspace):
    workspace.write_log(DAY, RECORD_A)
    workspace.write_log(NEXT_DAY, make_record("a", 2), RECORD_B, make_record("c"))
    workspace.events.ingest(end=NEXT_DAY)
    dry_run = workspace.run_cli("withdraw", 2, "--dry-run")
    assert "2 records no longer kept, 1 kept again" in dry_run.stdout
    assert len(workspace.project.audit()) == 2
    assert workspace.run_cli("withdraw", 2).returncode == 2
    assert "commit 3: 2 records no longer kept, 1 kept again" in workspace.run_cli("withdraw", 2, "--why", "x").stdout
    assert "commit 4: 2 records kept again, 1 no longer kept" in workspace.run_cli("restore", 2, "--why", "x").stdout


def test_hint_for_deleted_corrupt_file_gives_working_withdraw_command(workspace):
    workspace.write_settings(files="logs/{day}-*.jsonl")
    workspace.write_log(f"{DAY}-00.jsonl", RECORD_A)
    workspace.write_log(f"{DAY}-01.jsonl", b"not JSON\n")
    workspace.ingest()
    workspace.get_log_path(f"{DAY}-01.jsonl").unlink()
    (problem,) = workspace.ingest().stores
    command = re.search(r"run `readiness (.+?)`", problem.hint)[1]
    assert command == f"withdraw {problem.read} --why REASON"
    assert workspace.run_cli(*shlex.split(command)).returncode == 0
    assert workspace.run_cli("ingest", "--day", DAY).stdout.startswith("PASS")


def test_deleted_corrupt_file_fails_day_until_withdrawn(workspace):
    workspace.write_settings(files="logs/{day}*")
    workspace.write_log(f"{DAY}-1", RECORD_A)
    workspace.write_log(f"{DAY}-2", b"not JSON\n")
    workspace.ingest()
    workspace.get_log_path(f"{DAY}-2").unlink()
    workspace.ingest()
    (problem,) = workspace.ingest().stores
    assert (problem.store, problem.state) == (f"logs/{DAY}-2", "missing")
    workspace.events.withdraw(problem.read, why="not a data file")
    assert workspace.ingest().verdict == "pass"
