"""An ingest compares its records with those of every other day.

A record is *kept* if it is valid and no record with its id has other content (a *conflict*). A later conflict
*retracts* a kept record. A report's `fingerprint` is a hash of its kept records. `as_of` and `commit` select a past
snapshot. *Key files* index the ids of all days.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. `postgres_workspace` is the same on
PostgreSQL.
"""

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

RECORD_A, RECORD_B = make_record("a"), make_record("b")


def test_later_conflict_retracts_record_but_not_from_past_snapshots(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_log(DAY, RECORD_A, RECORD_B)
    first_report, first_time = workspace.ingest(), workspace.get_time()
    workspace.write_log(THIRD_DAY, make_record("a", 2))
    workspace.advance_clock(days=7)
    workspace.ingest_without_report(THIRD_DAY)

    report = workspace.events.report(day=DAY)
    assert (report.verdict, report.counts.excluded, workspace.read_kept_ids()) == ("fail", 1, ["b"])
    assert report.fingerprint != first_report.fingerprint
    assert workspace.events.report(day=DAY, as_of=first_time).fingerprint == first_report.fingerprint
    assert workspace.read_kept_ids(commit=first_report.commit) == ["a", "b"]
    intervals = [(row["id"], row["_rd_kept_from"], row["_rd_kept_until"]) for row in workspace.read_rows(history=True)]
    assert intervals == [("a", first_time, workspace.get_time()), ("b", first_time, None)]

    history = workspace.events.explain("a")
    assert (history.status, history.kept[0].ended_by) == ("retracted", "commit 2")
    assert [copy.status for copy in history.copies] == ["conflict", "conflict"]
    assert workspace.project.audit()[-1]["decisions"]["retracted"] == 1


def test_conflicts_are_detected_after_key_files_are_merged(workspace):
    workspace.set_tuning(max_unmerged_index_files=1, key_sort_size=2)
    for number in range(9):
        workspace.append_log(DAY, make_record(str(number)))
        workspace.ingest_without_report()
    assert workspace.events.report(day=DAY).counts.kept == 9  # The conflicts must invalidate this cached report.
    with workspace.events.context.repository.read_catalog() as catalog:
        assert 1 <= len(catalog.list_files("keys")) <= 3
    for first_number, day in enumerate([NEXT_DAY, THIRD_DAY]):
        workspace.write_log(day, *(make_record(str(number), 2) for number in range(first_number, 9, 2)))
        assert workspace.ingest(day).counts.kept == 0
    assert workspace.events.report(day=DAY).counts.conflict_groups == 9
    assert workspace.project.verify().ok


def test_check_and_ingest_return_same_fingerprint_and_counts(workspace):
    workspace.write_log(DAY, RECORD_A, RECORD_B, make_record("c"))
    workspace.write_log(NEXT_DAY, RECORD_B, make_record("c", 2), make_record("d", "text"))
    ingest_report = workspace.events.ingest(end=NEXT_DAY)
    paths = [workspace.get_log_path(NEXT_DAY), workspace.get_log_path(DAY)]
    check_report = readiness.check(paths, contract=workspace.directory / "contract")
    assert (check_report.fingerprint, check_report.counts) == (ingest_report.fingerprint, ingest_report.counts)
