"""Ingesting under a changed contract, which validates the stored days again, and previewing such a change.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. Its contract (schema and rules) rejects other
keys such as `extra`. `postgres_workspace` is the same on PostgreSQL. A record's *availability* is the time of its first
ingestion. The `quarantine` setting retains the text of rejected lines for a duration. `as_of` and `commit` select a
past snapshot, and `history=True` returns the interval during which each row was in the dataset.
"""

import pyarrow.parquet as pq
import pytest

import readiness
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record


def extend_schema(**properties):
    return SCHEMA | {"properties": SCHEMA["properties"] | properties}


SCHEMA_WITH_EXTRA = extend_schema(extra={"type": "string"})


def test_contract_change_without_version_bump_is_rejected_before_reading(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    workspace.write_contract(SCHEMA_WITH_EXTRA)
    with pytest.raises(readiness.ContractError, match=r"(?s)extra.*1\.1\.0|1\.1\.0.*extra"):
        workspace.ingest()
    assert len(workspace.project.audit()) == 1


def test_revalidation_keeps_rejected_record_with_its_original_availability(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_log(DAY, make_record("a"), make_record("b", extra="x"))
    workspace.ingest()
    first_time = workspace.get_time()
    workspace.write_contract(SCHEMA_WITH_EXTRA, version="1.1.0")
    workspace.append_log(DAY, make_record("c"))
    report, second_time = workspace.ingest(), workspace.get_time()
    assert (report.verdict, report.counts.processed, report.contract.version) == ("pass", 3, "1.1.0")
    assert workspace.read_availability() == {"a": first_time, "b": first_time, "c": second_time}
    assert workspace.read_kept_ids(as_of=first_time) == ["a"]
    assert "extra" not in workspace.read_rows(commit=1)[0]
    interval_starts = [(row["id"], row["_rd_kept_from"]) for row in workspace.read_rows(history=True)]
    assert interval_starts == [("a", first_time), ("b", second_time), ("c", second_time)]


def test_line_over_limit_is_same_copy_after_limit_is_raised(workspace):
    workspace.write_contract(limits={"line_bytes": 40})
    workspace.write_log(DAY, make_record("a", note="x" * 50))
    assert workspace.ingest().counts.excluded == 1
    first_time = workspace.get_time()
    workspace.write_contract(version="1.1.0")
    assert (workspace.ingest().counts.processed, workspace.read_availability()) == (1, {"a": first_time})


@pytest.mark.parametrize(("quarantine", "expected_ids"), [(None, ["a"]), ("14d", ["a", "b", "d"])])
def test_deleted_source_file_is_revalidated_only_from_quarantine(workspace, quarantine, expected_ids):
    workspace.write_settings(quarantine=quarantine)
    workspace.write_log(
        DAY, make_record("a"), make_record("b", extra="x"), make_record("c", "text"), b"\n", make_record("d", extra="y")
    )
    workspace.ingest()
    first_time = workspace.get_time()
    workspace.get_log_path(DAY).unlink()
    workspace.write_contract(SCHEMA_WITH_EXTRA, version="1.1.0")
    for _ in range(2):
        report = workspace.ingest()
        assert (report.counts.processed, report.read_states["ok"]) == (4, 1)
        assert workspace.read_availability() == dict.fromkeys(expected_ids, first_time)
    if quarantine:
        schema = extend_schema(extra={"type": "string"}, n={"type": ["integer", "string"]})
        workspace.write_contract(schema, version="2.0.0")
        assert (workspace.ingest().verdict, workspace.read_availability()["c"]) == ("pass", first_time)


def test_day_that_was_not_revalidated_is_returned_with_new_columns(workspace):
    workspace.write_settings(publish="published")
    workspace.write_contract(SCHEMA | {"additionalProperties": True})
    workspace.write_log(DAY, make_record("a", extra="was unlisted"))
    workspace.ingest_without_report()
    workspace.write_contract(SCHEMA_WITH_EXTRA | {"additionalProperties": True}, version="1.1.0")
    workspace.write_log(NEXT_DAY, make_record("b", extra="listed"))
    workspace.ingest_without_report(NEXT_DAY)
    expected_values = ["was unlisted", "listed"]
    assert [row["extra"] for row in workspace.read_rows()] == expected_values
    assert pq.read_table(workspace.directory / "published")["extra"].to_pylist() == expected_values


def test_long_running_process_does_not_roll_back_contract(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    stale_dataset = workspace.events
    workspace.write_contract(SCHEMA_WITH_EXTRA, version="1.1.0")
    workspace.ingest()
    assert stale_dataset.ingest(day=DAY).contract.version == "1.1.0"


def test_preview_returns_revalidated_counts_and_commits_nothing(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("b", extra="x"), make_record("c", "text"))
    workspace.write_log(NEXT_DAY, make_record("d", extra="x"))
    workspace.events.ingest(end=NEXT_DAY)
    workspace.get_log_path(NEXT_DAY).unlink()
    workspace.append_log(DAY, make_record("not yet read"))
    workspace.write_contract(SCHEMA_WITH_EXTRA, version="1.1.0")
    preview = workspace.events.preview(workspace.directory / "contract")
    # `now` has the counts under the stored contract and `then` under the new one. `stores_gone` counts deleted files.
    assert (preview.diff.step, preview.stores_gone) == ("minor", 1)
    assert (preview.now.kept, preview.then.kept, preview.then.excluded) == (1, 2, 2)
    assert len(workspace.project.audit()) == 2


def test_report_suggest_and_ingest_recover_from_schema_drift_without_moving_availability(workspace):
    workspace.write_log(
        DAY,
        *(make_record(f"a{number}") for number in range(6)),
        make_record("b", "7"),
        *(make_record(f"c{number}", coupon="x") for number in range(3)),
    )
    workspace.ingest()
    first_time = workspace.get_time()
    assert "RD-UNKNOWN" in workspace.run_cli("report", "--day", DAY).stdout
    assert "coupon" in workspace.run_cli("contract", "suggest", "--day", DAY, "--write").stdout
    assert workspace.run_cli("ingest", "--day", DAY).returncode == 0
    assert list(workspace.read_availability().values()) == [first_time] * 10


def test_preview_counts_conflicts_that_remain(workspace):
    workspace.write_log(DAY, make_record("a", 1), make_record("a", 2), make_record("b"))
    workspace.ingest_without_report()
    workspace.write_contract(SCHEMA_WITH_EXTRA, version="1.1.0")
    counts = workspace.events.preview(workspace.directory / "contract").then
    assert (counts.kept, counts.conflict_groups) == (1, 1)
