"""A snapshot is a commit with the check settings (`tolerate`, `expect` and the like) that were in force at it."""

import pyarrow.parquet as pq

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


def test_edited_settings_apply_at_once_and_join_next_commit(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("b", "invalid"))
    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.ingest()
    workspace.write_settings(tolerate={"records_valid": 0.5})
    assert workspace.events.report(day=DAY).verdict == "warn"
    workspace.ingest(NEXT_DAY)
    workspace.write_settings(expect={"min_records": 3})
    verdicts = [workspace.events.report(day=DAY, commit=commit).verdict for commit in (1, 2, None)]
    assert verdicts == ["fail", "warn", "fail"]
    (entry,) = workspace.project.audit(2)
    assert (entry["settings"]["policy"]["tolerated_shares"], entry["days"]) == ({"records_valid": 0.5}, [DAY, NEXT_DAY])


def test_pinned_commit_keeps_its_default_range(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.write_settings(start=NEXT_DAY)
    assert (workspace.read_kept_ids(), workspace.read_kept_ids(commit=1)) == ([], ["a"])


def test_long_running_process_does_not_commit_its_stale_settings(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("b", "invalid"))
    stale_dataset = readiness.open(workspace.directory, clock=lambda: workspace.now)["events"]
    stale_dataset.ingest(day=DAY)
    workspace.write_settings(tolerate={"records_valid": 0.5})
    workspace.ingest()
    assert stale_dataset.ingest(day=DAY).verdict == "warn"
    assert ["settings" in entry for entry in workspace.project.audit()] == [True, True, False]


def test_as_of_combines_with_commit_and_export_records_both(workspace, tmp_path):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    as_of = workspace.get_time()
    workspace.advance_clock(hours=1)
    backdated_read = {"day": DAY, "state": "ok", "ingested_at": "2026-09-02T00:00:00Z", "records": [make_record("b")]}
    workspace.events.ingest(reads=[backdated_read])
    assert workspace.read_kept_ids(as_of=as_of) == ["a", "b"]
    workspace.events.export(tmp_path / "out.parquet", day=DAY, as_of=as_of, commit=1)
    table = pq.read_table(tmp_path / "out.parquet")
    metadata = table.schema.metadata
    assert table["id"].to_pylist() == ["a"]
    assert (metadata[b"readiness.commit"], metadata[b"readiness.as_of"]) == (b"1", b"2026-09-10T00:01:00Z")
