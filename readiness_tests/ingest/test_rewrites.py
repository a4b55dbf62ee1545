"""Ingesting a source file whose earlier content has changed. Dropping a record requires `replace` or `add`.

These are the user's two *decisions*: `replace` discards the file's earlier records, and `add` retains them. Until one
is made, the check `reads_usable` fails and both versions count, so an id whose content changed is excluded as a
conflict. A record's *availability* is the time of its first ingestion. A report lists problem files under `stores`.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `postgres_workspace` is the same on PostgreSQL.
"""

import pytest

from readiness import UsageError
from readiness_tests.support.workspace import DAY, get_check_result, make_record

RECORD_A, RECORD_B, RECORD_C = make_record("a"), make_record("b"), make_record("c")


def test_repaired_file_passes_without_decision(workspace):
    workspace.write_log(DAY, RECORD_A, b"{damaged\n", RECORD_C)
    assert workspace.ingest().verdict == "fail"
    availability = workspace.read_availability()
    workspace.write_log(DAY, RECORD_A, RECORD_B, RECORD_C)
    report = workspace.ingest()
    assert (report.verdict, report.counts.processed) == ("pass", 3)
    assert workspace.read_availability() == availability | {"b": workspace.get_time()}


def test_rewrite_that_drops_copies_fails_until_decision(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_log(DAY, RECORD_A, RECORD_B, RECORD_C)
    workspace.ingest()
    availability = workspace.read_availability()
    workspace.write_log(DAY, make_record("b", 2), RECORD_A)
    for _ in range(2):
        report = workspace.ingest()
        assert get_check_result(report, "reads_usable") == "fail"
        assert report.stores[0].awaits_decision
        assert (report.counts.processed, workspace.read_kept_ids()) == (4, ["a", "c"])
    report = workspace.ingest(replace=True, why="correction")
    assert (report.verdict, report.counts.processed, workspace.read_kept_ids()) == ("pass", 2, ["a", "b"])
    assert workspace.read_availability()["a"] == availability["a"]
    audit_entry = workspace.project.audit()[-1]
    (read,) = audit_entry["inputs"]
    assert audit_entry["decisions"] == {"replace": [read["read"]], "retracted": 1, "restored": 1}


@pytest.mark.parametrize(("on_rewrite", "expected_ids"), [("replace", ["b"]), ("add", ["a", "b"])])
def test_on_rewrite_setting_makes_decision(workspace, on_rewrite, expected_ids):
    workspace.write_settings(on_rewrite=on_rewrite)
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest()
    workspace.write_log(DAY, RECORD_B)
    for _ in range(2):
        assert workspace.ingest().verdict == "pass"
    assert workspace.read_kept_ids() == expected_ids


def test_file_with_one_blank_line_replaces_all_its_records(workspace):
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest()
    workspace.write_log(DAY, b"\n")
    (day,) = workspace.ingest(replace=True, why="correction").days
    assert (day.status, day.is_usable, workspace.read_kept_ids()) == ("quiet", True, [])


def test_partially_copied_file_passes_without_decision_once_complete(workspace):
    workspace.write_log(DAY, RECORD_A, RECORD_B, RECORD_C)
    workspace.ingest()
    workspace.write_log(DAY, RECORD_A)
    assert workspace.ingest().verdict == "fail"
    workspace.append_log(DAY, RECORD_B, RECORD_C)
    report = workspace.ingest()
    assert (report.verdict, report.counts.processed) == ("pass", 3)


def test_replace_for_one_file_keeps_the_records_that_were_added_to_another(workspace):
    workspace.write_settings(files="logs/{day}-*.jsonl")
    workspace.write_log(f"{DAY}-1.jsonl", RECORD_A)
    workspace.write_log(f"{DAY}-2.jsonl", RECORD_C, make_record("wrong"))
    workspace.ingest()
    workspace.write_log(f"{DAY}-1.jsonl", RECORD_B)
    workspace.ingest(add=True)
    workspace.write_log(f"{DAY}-2.jsonl", RECORD_C)
    for _ in range(2):
        assert workspace.ingest(replace=True, why="correction").verdict == "pass"
        assert workspace.read_kept_ids() == ["a", "b", "c"]


@pytest.mark.parametrize("read_id", [1, 2], ids=["replaced read", "replacing read"])
def test_restore_undoes_replace_and_changes_no_earlier_snapshot(workspace, caplog, read_id):
    workspace.write_log(DAY, RECORD_A)
    workspace.ingest()
    availability = workspace.read_availability()
    workspace.write_log(DAY, RECORD_B)
    workspace.ingest(replace=True, why="mistake")
    replaced_at = workspace.get_time()
    assert "readiness restore 2" in caplog.text
    workspace.advance_clock(minutes=1)
    assert workspace.events.restore(read_id, why="it was new data").restored == 1
    restored_at = workspace.get_time()
    assert workspace.ingest().verdict == "pass"
    assert workspace.read_availability() == availability | {"b": replaced_at}
    with pytest.raises(UsageError, match="not withdrawn or replaced"):
        workspace.events.restore(read_id, why="again")

    workspace.ingest(replace=True, why="it was a correction")
    kept_ids = [workspace.read_kept_ids(as_of=time) for time in (replaced_at, restored_at, workspace.get_time())]
    assert kept_ids == [["b"], ["a", "b"], ["b"]]
    intervals = [
        (row["_rd_kept_from"], row["_rd_kept_until"]) for row in workspace.read_rows(history=True) if row["id"] == "a"
    ]
    assert sorted(intervals) == [(availability["a"], replaced_at), (restored_at, workspace.get_time())]
    assert workspace.project.verify(recompute=True).ok
