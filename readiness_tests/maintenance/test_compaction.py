"""Compaction merges a day's small files, and changes no snapshot."""

import itertools
from contextlib import suppress

import pytest

from readiness.maintenance.compaction import compact_files
from readiness.storage.file_cleanup import delete_removed_files
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, Workspace, make_record, read_all_stored_bytes


def list_files(workspace, *kinds):
    with workspace.events.context.repository.read_catalog() as catalog:
        return catalog.list_files(*kinds)


def list_actions(workspace):
    return [entry["action"] for entry in workspace.project.audit()]


def ingest_each(workspace, *batches):
    """Commit each list of records to DAY."""
    for records in batches:
        workspace.append_log(DAY, *records)
        workspace.ingest_without_report()


def ingest_three_commits(workspace):
    ingest_each(workspace, *([make_record(record_id, note=f"NOTE-{record_id}")] for record_id in "abc"))


def compact(workspace):
    workspace.set_tuning(compaction_min_files=3)
    compact_files(workspace.events.context.repository)


def test_compaction_keeps_every_snapshot(workspace):
    workspace.write_settings(quarantine="1d")
    ingest_each(
        workspace,
        [make_record("a"), make_record("invalid", "text"), make_record("b", 2)],
        [make_record("c", 3, note="text"), make_record("erased")],
        [make_record("a"), make_record("b", 4), make_record("d", 5)],
        [make_record("also invalid", "text")],
    )
    commits = [entry["commit"] for entry in workspace.project.audit()]
    workspace.events.erase("id = 'erased'", why="test")

    def read_snapshots():
        reports = [workspace.events.report(commit=commit).model_dump() for commit in commits]
        rows = [workspace.read_rows(commit=commit) for commit in commits]
        return reports, rows, workspace.read_rows(history=True), workspace.events.explain("b")

    expected_snapshots, quarantine_files = read_snapshots(), list_files(workspace, "quarantine")
    compact(workspace)
    assert [file.kind for file in list_files(workspace, "index", "rows")] == ["index", "rows"]
    assert list_files(workspace, "quarantine") == quarantine_files
    assert read_snapshots() == expected_snapshots
    entry = workspace.project.audit()[-1]
    assert (entry["action"], entry["days"], entry["decisions"]) == ("compact", [], {"merged_files": 7, "new_files": 2})
    assert workspace.project.verify().problems == []

    assert workspace.events.erase("id in ('c', 'invalid')", why="test").records == 2
    assert [(row["id"], row["n"]) for row in workspace.read_rows()] == [("a", 1), ("d", 5)]


def test_ingest_compacts_automatically_and_rarely_rewrites_a_large_file(workspace):
    workspace.set_tuning(compaction_min_files=4)
    ingest_each(workspace, [make_record(f"large-{number}") for number in range(1000)])
    large_files = list_files(workspace, "index", "rows")
    ingest_each(workspace, *([make_record(str(number), number)] for number in range(10)))
    assert list_actions(workspace).count("compact") == 3
    files = list_files(workspace, "index", "rows")
    assert (files[:2], len(files)) == (large_files, 4)
    assert [(row["id"], row["n"]) for row in workspace.read_rows()[1000:]] == [(str(n), n) for n in range(10)]
    workspace.write_log(NEXT_DAY, make_record("3", 0))
    assert workspace.ingest(NEXT_DAY).counts.conflict_groups == 1


def test_day_of_format_1_is_compacted_together_with_a_current_day(workspace):
    ingest_three_commits(workspace)
    for record_id in "def":
        workspace.append_log(NEXT_DAY, make_record(record_id))
        workspace.ingest_without_report(NEXT_DAY)
    workspace.set_tuning(compaction_min_files=3)
    repository = workspace.events.context.repository
    repository.ledger.last_format_1_commit = 3
    compact_files(repository)
    assert [str(file.day) for file in list_files(workspace, "index")] == [NEXT_DAY, DAY]


def test_files_of_different_contracts_are_not_merged(workspace):
    ingest_three_commits(workspace)
    properties = SCHEMA["properties"] | {"extra": {"type": "string"}}
    workspace.write_contract(SCHEMA | {"properties": properties}, version="1.1.0")
    ingest_each(workspace, *([make_record(record_id, extra="text")] for record_id in "def"))
    expected_rows = workspace.read_rows()
    compact(workspace)
    assert len({file.contract_sha256 for file in list_files(workspace, "rows")}) == 2
    assert list_actions(workspace).count("compact") >= 1
    assert workspace.read_rows() == expected_rows


def test_compaction_is_discarded_if_an_erasure_replaces_an_input(workspace, monkeypatch):
    ingest_three_commits(workspace)
    workspace.set_tuning(compaction_min_files=3)
    repository = workspace.events.context.repository
    read_table, read_counter = repository.read_table, itertools.count(1)

    def erase_after_last_read(file):
        table = read_table(file)
        if next(read_counter) == 6:
            workspace.set_tuning()
            workspace.events.erase("id = 'b'", why="test")
        return table

    monkeypatch.setattr(repository, "read_table", erase_after_last_read)
    compact_files(repository)
    assert list_actions(workspace)[-1] == "erase"
    assert workspace.read_kept_ids() == ["a", "c"]
    assert b"NOTE-b" not in read_all_stored_bytes(workspace.directory / ".readiness")


def test_erasure_deletes_the_files_that_a_compaction_replaced(workspace):
    ingest_three_commits(workspace)
    compact(workspace)
    workspace.events.erase("id = 'b'", why="test")
    assert b"NOTE-b" not in read_all_stored_bytes(workspace.directory / ".readiness")


def test_damaged_file_is_not_compacted(workspace, caplog):
    ingest_three_commits(workspace)
    path = workspace.directory / ".readiness" / list_files(workspace, "rows")[0].path
    path.write_bytes(path.read_bytes()[:-1] + b"0")
    compact(workspace)
    assert "compact" not in list_actions(workspace)
    assert "were not compacted" in caplog.text


@pytest.mark.parametrize(
    ("new_database", "is_on_s3", "is_crash"),
    [("sqlite", False, True), ("postgresql", False, False), ("sqlite", True, False)],
    indirect=["new_database"],
)
def test_compaction_is_atomic_when_any_write_fails(tmp_path, new_database, request, monkeypatch, is_on_s3, is_crash):
    settings = {"database": new_database()}
    if is_on_s3:
        s3_settings, _, bucket = request.getfixturevalue("s3")
        settings |= {"s3": s3_settings, "storage": f"s3://{bucket}/ledger"}
    workspace = Workspace(tmp_path / "project", **settings)
    ingest_three_commits(workspace)
    expected_rows = workspace.read_rows()
    # Each attempt starts from what the failed one left, and gets one write further.
    for write_index in itertools.count():
        workspace.set_tuning(compaction_min_files=3)
        with inject_write_failure(monkeypatch, write_index, is_crash), suppress(SimulatedCrashError):
            compact_files(workspace.events.context.repository)
        workspace.reopen()
        assert workspace.read_rows() == expected_rows
        assert workspace.project.verify().problems == []
        if "compact" in list_actions(workspace):
            break
    assert write_index > 5
    workspace.advance_clock(hours=2)
    repository = workspace.events.context.repository
    delete_removed_files(repository)
    stored_paths = repository.ledger.object_store.list_paths(f"data/events/{DAY}")
    assert sorted(stored_paths) == [file.path for file in list_files(workspace, "index", "rows")]
