"""How a day's check results and verdict appear in Dagster, and the totals of all days.

`workspace` is a temporary project with one dataset, `events`, whose records have a string `id` and an integer `n`, so
`make_record("b", "text")` is invalid. `deployment` runs its Dagster definitions in the test process, with one partition
for each day. Dagster paints a day red if its status is FAILED or SKIPPED.
"""

import re

from readiness_tests.dagster.deployment import get_check_evaluations, get_check_metadata, get_metadata_value
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record


def test_only_failed_checks_are_red_and_each_names_its_problem(workspace, deployment):
    workspace.write_settings(tolerate={"lines_open": 0.5}, provenance="measured")
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"), b"{broken\n", make_record("c"))
    run = deployment.materialize_day()
    assert run.success
    statuses = {
        f"{table_name}.{check.check_name}": deployment.get_check_statuses(table_name, check.check_name).get(DAY, "gray")
        for check in run.get_asset_check_evaluations()
        if check.partition and (table_name := check.asset_key.path[-1])
    }
    assert statuses == {
        "raw_reads.provenance": "SUCCEEDED",
        "parsed_stores.reads_usable": "SUCCEEDED",
        "parsed_stores.lines_open": "SUCCEEDED",
        "validated_records.registry": "gray",
        "validated_records.records_valid": "FAILED",
        "conflict_index.no_conflicts": "SUCCEEDED",
        "kept_set.records_complete": "SUCCEEDED",
        "kept_set.availability": "SUCCEEDED",
        "kept_set.volume": "gray",
        "kept_set.drift": "gray",
        "kept_set.freshness": "gray",
        "kept_set.verdict": "FAILED",
        "readiness_report.verdict": "FAILED",
    }
    assert get_check_metadata(run, "validated_records", "registry") == {
        "result": "not_assessed",
        "seen": "the contract has no registry",
    }

    damage = get_check_metadata(run, "parsed_stores", "lines_open")
    assert (damage["result"], damage["1.2 location"]) == ("warn", f"logs/{DAY}.jsonl, line 3")
    assert f"`readiness ingest events --day {DAY}`" in damage["1.3 next step"]
    for table_name, check_id in [("validated_records", "records_valid"), ("kept_set", "verdict")]:
        rejection = get_check_metadata(run, table_name, check_id)
        assert rejection["1.1 problem"].startswith("RD-TYPE: 1 ")
        assert rejection["1.2 location"] == f"logs/{DAY}.jsonl, line 2"
        assert "2.1 problem" not in rejection


def test_hint_says_what_to_do_about_damaged_line_and_rewrite(workspace, deployment):
    def load_hint():
        workspace.ingest()
        (hint,) = deployment.load_tables("parsed_stores")["parsed_stores"]["hint"].to_pylist()
        return hint

    workspace.write_log(DAY, make_record("a"), b"{broken\n", make_record("b"))
    assert "Repair the damaged lines" in load_hint()
    workspace.write_log(DAY, make_record("c"))
    assert "--replace" in load_hint()


def test_overview_has_totals_of_all_days_whichever_is_materialized_last(workspace, deployment):
    workspace.write_settings(tolerate={"lines_open": 0.5})
    workspace.write_log(NEXT_DAY, make_record("a"), b"{broken\n", make_record("b"))
    workspace.write_log(THIRD_DAY, make_record("c"))
    workspace.sync_clock()
    deployment.materialize_range(DAY, NEXT_DAY)  # The first day's file is missing.
    assert "dagster/partition_row_count" not in deployment.fetch_latest_materialization("kept_set", DAY).metadata
    run = deployment.materialize_day(THIRD_DAY)

    row_counts = [get_metadata_value(run, "kept_set", f"dagster/{key}") for key in ("row_count", "partition_row_count")]
    assert row_counts == [3, 1]
    for key, expected_link in [
        ("failed_days", (DAY, "reads_usable")),
        ("days_with_warnings", (NEXT_DAY, "lines_open")),
    ]:
        assert re.findall(r"partition=(\S+)\) (\w+)", get_metadata_value(run, "readiness_report", key)) == [
            expected_link
        ]
    evaluations = get_check_evaluations(run)
    assert evaluations["verdict"].passed
    for check_id, expected_severity in [("no_failed_days", "ERROR"), ("no_warnings", "WARN")]:
        evaluation = evaluations[check_id]
        assert (evaluation.passed, evaluation.severity.value, evaluation.partition) == (False, expected_severity, None)
