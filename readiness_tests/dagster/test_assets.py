"""The six assets of a dataset: their tables, metadata, checks and data versions.

In the order of `TABLE_NAMES`, the assets have one row for each attempt to read a file (`raw_reads`), source file
(`parsed_stores`), parsed record (`validated_records`), record that shares its id (`conflict_index`), valid and
deduplicated record (`kept_set`) and check (`readiness_report`).

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. Two records with one id are a *repeat* if they
are identical, and otherwise a *conflict* that excludes both. `deployment` runs the project's Dagster definitions in the
test process, with one partition for each day.
"""

import json
import shutil
from datetime import date
from pathlib import Path

import dagster as dg
import pytest
import yaml

from readiness.dagster.asset_results import compute_asset_results
from readiness.dagster.dataset_binding import load_dataset_bindings
from readiness.profiles.inbound.generator import generate_delivery, write_contract
from readiness.profiles.inbound.manifest_files import MANIFEST_NAME
from readiness.query.day_table_schemas import TABLE_NAMES, get_table_columns
from readiness_tests.dagster.deployment import (
    ALLOW_FAILED,
    get_asset_key,
    get_check_evaluations,
    get_error_text,
    get_materializations,
    get_metadata_value,
)
from readiness_tests.scaffold.test_real_logs import ZEEK_SCHEMA
from readiness_tests.support.format_checks import encode_parquet
from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

DOCS_PAGE = Path(__file__).parents[2] / "docs/dagster.md"


def test_materialization_makes_one_commit_and_tables_match_their_metadata(workspace, deployment):
    workspace.write_log(
        DAY, make_record("a"), make_record("b"), make_record("a"), make_record("c", "text"), b"{broken\n"
    )
    run = deployment.materialize_day()
    (audit_entry,) = workspace.project.audit()
    assert audit_entry["run_id"] == run.run_id == get_metadata_value(run, "raw_reads", "audit_entry")["run_id"]

    tables = deployment.load_tables(*TABLE_NAMES, metadata=ALLOW_FAILED)
    assert [len(tables[name]) for name in TABLE_NAMES] == [1, 1, 4, 2, 2, 11]
    for name, table in tables.items():
        assert get_metadata_value(run, name, "dagster/partition_row_count") == len(table)
        declared_columns = get_metadata_value(run, name, "dagster/column_schema").columns
        assert [(column.name, column.type) for column in declared_columns] == [
            (field.name, str(field.type)) for field in table.schema
        ]
        lineage = get_metadata_value(run, name, "dagster/column_lineage").deps_by_column
        dependencies = [dependency for column_dependencies in lineage.values() for dependency in column_dependencies]
        assert bool(dependencies) == (name != "raw_reads")
        for dependency in dependencies:
            assert dependency.column_name in tables[dependency.asset_key.path[-1]].column_names
    assert tables["raw_reads"]["sha256"].to_pylist() == [audit_entry["inputs"][0]["sha256"]]
    assert tables["parsed_stores"].select(["lines_opened", "lines_damaged"]).to_pylist() == [
        {"lines_opened": 4, "lines_damaged": 1}
    ]
    assert tables["validated_records"]["valid"].to_pylist() == [True, True, True, False]
    assert tables["conflict_index"]["relation"].to_pylist() == ["first", "repeat"]
    preview = [record.data for record in get_materializations(run)["kept_set"].metadata["preview"].records]
    assert [(row["_rd_read"], row["_rd_line"]) for row in preview] == [(1, 1), (1, 2)]
    assert "RD-TYPE" in get_metadata_value(run, "readiness_report", "report")


def test_tables_have_the_records_of_every_format_and_their_versions(workspace, deployment):
    workspace.write_contract(duplicates={"latest_by": "n"})
    workspace.write_settings(files="logs/{day}.*")
    workspace.write_log(f"{DAY}.csv", b"id,n\na,1\nb,1\n")
    workspace.write_log(f"{DAY}.json", json.dumps([make_record("a", 2)], indent=2).encode())
    workspace.write_log(f"{DAY}.parquet", encode_parquet([make_record("b"), make_record("c")]))
    run = deployment.materialize_day()
    assert get_metadata_value(run, "conflict_index", "superseded") == 1
    tables = deployment.load_tables("parsed_stores", "conflict_index", "kept_set")
    assert tables["parsed_stores"]["lines_opened"].to_pylist() == [2, 1, 2]
    assert sorted(tables["conflict_index"]["relation"].to_pylist()) == ["first", "latest", "repeat", "superseded"]
    assert tables["kept_set"].select(["id", "n"]).sort_by("id").to_pydict() == {"id": ["a", "b", "c"], "n": [2, 1, 1]}


def test_quality_gates_of_contract_are_asset_checks(workspace, deployment):
    """The gates G1 to G8 are the extra checks of measurement data. G1 requires a manifest for each data file."""
    write_contract(workspace.directory / "bench-7")
    workspace.write_settings(contract="bench-7", files="logs/{day}/*.jsonl")
    for file_name, content in generate_delivery(1, date.fromisoformat(DAY), 20).items():
        workspace.write_log(f"{DAY}/{file_name}", content)
    gate_results = {
        check_id: (check.asset_key.path[-1], check.passed)
        for check_id, check in get_check_evaluations(deployment.materialize_day()).items()
        if check_id.startswith("G")
    }
    assert gate_results == {
        f"G{number}": ("validated_records" if number < 8 else "conflict_index", True) for number in range(1, 9)
    }
    (workspace.directory / "logs" / DAY / MANIFEST_NAME).unlink()
    workspace.append_log(f"{DAY}/data.jsonl", b"{}\n")
    failed_gate = get_check_evaluations(deployment.materialize_day())["G1"]
    assert (failed_gate.passed, failed_gate.severity.value) == (False, "ERROR")


def test_data_version_changes_if_and_only_if_table_changes(workspace):
    (binding,) = load_dataset_bindings(workspace.directory)

    def capture_state():
        workspace.ingest(DAY)
        results = compute_asset_results(binding, workspace.events, date.fromisoformat(DAY))
        with workspace.events.inspector.open_day_tables(date.fromisoformat(DAY)) as day_tables:
            tables = {name: day_tables.read_table(name) for name in TABLE_NAMES if name != "kept_set"}
        tables["kept_set"] = workspace.events.kept(day=DAY, allow_failed=True).read_all()
        return {name: result.data_version for name, result in results.items()}, tables

    def find_changed_tables():
        states.append(capture_state())
        (old_versions, old_tables), (new_versions, new_tables) = states[-2:]
        changed_names = {name for name in TABLE_NAMES if old_versions[name] != new_versions[name]}
        assert changed_names == {name for name in TABLE_NAMES if old_tables[name] != new_tables[name]}
        return changed_names

    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.sync_clock()
    states = [capture_state()]

    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.ingest(NEXT_DAY)
    assert find_changed_tables() == set()

    workspace.append_log(DAY, make_record("d", "text"))
    assert find_changed_tables() == set(TABLE_NAMES) - {"conflict_index", "kept_set"}

    workspace.write_log(THIRD_DAY, make_record("a", 2))
    workspace.ingest(THIRD_DAY)
    assert find_changed_tables() == {"conflict_index", "kept_set", "readiness_report"}


def test_only_raw_reads_ingests_and_other_assets_refuse_unread_day(workspace, deployment):
    workspace.write_log(DAY, make_record("a"))
    unread_run = deployment.materialize_day(table_names=["kept_set"])
    assert get_materializations(unread_run) == {}
    assert f"events has no read of {DAY}. Include `raw_reads`" in get_error_text(unread_run)
    assert list(get_materializations(deployment.materialize_day(table_names=["raw_reads"]))) == ["raw_reads"]
    workspace.append_log(DAY, make_record("b"))
    derived_run = deployment.materialize_day(table_names=TABLE_NAMES[1:])
    assert (get_metadata_value(derived_run, "kept_set", "dagster/row_count"), len(workspace.project.audit())) == (1, 1)


def test_run_over_range_gives_each_day_its_own_results(workspace, deployment):
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.write_log(NEXT_DAY, make_record("c"), make_record("d"))
    workspace.write_log(THIRD_DAY, make_record("a", 2))
    workspace.sync_clock()
    run = deployment.materialize_range(DAY, THIRD_DAY)
    assert deployment.get_check_statuses("kept_set", "verdict") == {
        DAY: "FAILED",
        NEXT_DAY: "SUCCEEDED",
        THIRD_DAY: "FAILED",
    }
    row_counts = [
        deployment.fetch_latest_materialization("kept_set", day).metadata["dagster/partition_row_count"].value
        for day in (DAY, NEXT_DAY, THIRD_DAY)
    ]
    assert (row_counts, get_metadata_value(run, "kept_set", "dagster/row_count")) == ([1, 2, 0], 3)
    assert not deployment.evaluate_sensor().run_requests


def test_dataset_name_may_start_with_digit(workspace, deployment):
    settings_file = workspace.directory / "readiness.yaml"
    settings = yaml.safe_load(settings_file.read_text())
    settings["datasets"]["5xx-events"] = settings["datasets"]["events"] | {"retain": "10d"}
    settings_file.write_text(yaml.safe_dump(settings))
    dg.Definitions.validate_loadable(deployment.definitions)
    assert deployment.run_job("dataset_5xx_events_ingest", partition_key=DAY).success


def test_invalid_contract_does_not_affect_other_datasets(workspace, deployment):
    settings_file = workspace.directory / "readiness.yaml"
    settings = yaml.safe_load(settings_file.read_text())
    settings["datasets"]["broken"] = settings["datasets"]["events"] | {"contract": "invalid"}
    settings_file.write_text(yaml.safe_dump(settings))
    shutil.copytree(workspace.directory / "contract", workspace.directory / "invalid")
    (workspace.directory / "invalid/contract.yaml").write_text("schema: schema.json\nidd: id\n")
    workspace.write_log(DAY, make_record("a"))
    descriptions = {spec.key: spec.description for spec in deployment.definitions.resolve_all_asset_specs()}
    assert "contract.yaml:2" in descriptions[get_asset_key("kept_set", "broken")]
    assert "contract.yaml:2" in get_error_text(deployment.materialize_day(dataset_name="broken"))
    assert deployment.materialize_day().success
    assert deployment.explain_record("a").success


@pytest.mark.parametrize(("id_fields", "kept_count"), [(["uid", "ts"], 3000), (["uid"], 0)])
def test_zeek_logs_give_expected_kept_and_conflict_counts(workspace, deployment, id_fields, kept_count):
    """Each `uid` in the DNS log has several different records, so with that id alone all of them conflict."""
    workspace.write_contract(ZEEK_SCHEMA, id=id_fields, event_time="ts", assembled_at=None)
    workspace.write_log(DAY, get_outside_path("events/zeek/dns.jsonl").read_bytes())
    run = deployment.materialize_day()
    assert get_check_evaluations(run)["no_conflicts"].passed == bool(kept_count)
    tables = deployment.load_tables("kept_set", "conflict_index", metadata=ALLOW_FAILED)
    assert (len(tables["kept_set"]), len(tables["conflict_index"])) == (kept_count, 0 if kept_count else 3000)


@pytest.mark.parametrize("table_name", TABLE_NAMES)
def test_docs_list_columns_of_each_table(workspace, table_name):
    section = DOCS_PAGE.read_text().partition(f"### `{table_name}`")[2].partition("###")[0]
    for column in get_table_columns(table_name, workspace.events.contract):
        if table_name != "kept_set" or column.name.startswith("_rd_"):
            assert f"| `{column.name}` | `{column.type}` | {column.description} |" in section
