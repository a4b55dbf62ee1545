"""Tests of the I/O manager, through which a user's Dagster assets load a dataset's tables.

`kept_set` is the asset with a day's valid, deduplicated records. A day has *failed* if one of its checks failed, such
as `records_valid`. Loading a failed day raises an error, unless the input's metadata is `ALLOW_FAILED`.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. `deployment` runs the project's Dagster
definitions in the test process, with one partition for each day.
"""

import re
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import dagster as dg
import pyarrow as pa
from dagster._core.workspace.autodiscovery import loadable_targets_from_python_file

from readiness.profiles.timing.generator import GUARD, encode_compact_lines, generate_record
from readiness.scaffold.demo.project import write_project
from readiness_tests.dagster.deployment import ALLOW_FAILED, get_asset_key, get_error_text
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

DOWNSTREAM_EXAMPLE = Path(__file__).parents[2] / "examples/downstream.py"
DOCS_PAGE = Path(__file__).parents[2] / "docs/dagster.md"


def load_definitions(python_file):
    """Load `python_file` as `dagster dev -f` does."""
    (target,) = loadable_targets_from_python_file(str(python_file), str(python_file.parent))
    dg.Definitions.validate_loadable(target.target_definition)
    return target.target_definition


def test_loading_failed_day_requires_allow_failed(workspace, deployment):
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"))
    workspace.ingest()
    run, tables = deployment.run_downstream_asset("kept_set")
    assert (run.success, tables) == (False, {})
    assert "records_valid" in get_error_text(run)
    assert 'metadata={"allow_failed": True}' in get_error_text(run)
    assert deployment.load_tables("kept_set", metadata=ALLOW_FAILED)["kept_set"]["id"].to_pylist() == ["a"]


def test_loading_several_partitions_skips_unselected_days(workspace, deployment):
    last_day = "2026-09-04"
    workspace.write_settings(end=last_day)
    for day in (DAY, NEXT_DAY, THIRD_DAY, last_day):
        workspace.write_log(day, make_record(day))
    workspace.events.ingest()
    selected_days = [DAY, NEXT_DAY, last_day]
    mapping = dg.SpecificPartitionsPartitionMapping(selected_days)

    @dg.asset(ins={"kept_rows": dg.AssetIn(get_asset_key("kept_set"), partition_mapping=mapping)})
    def kept_ids(kept_rows: pa.Table):
        return kept_rows["id"].to_pylist()

    user_definitions = dg.Definitions([kept_ids], jobs=[dg.define_asset_job("downstream", [kept_ids])])
    run = deployment.run_job("downstream", dg.Definitions.merge(deployment.definitions, user_definitions))
    assert run.output_for_node("kept_ids") == selected_days


def test_downstream_example_merges_definitions_and_loads_kept_set(tmp_path, monkeypatch, deployment):
    write_project(tmp_path / "readiness-demo")
    log_directory = tmp_path / "readiness-demo/logs/timing-rough"
    log_directory.mkdir(parents=True)
    records = [generate_record(Random(seed), seed, datetime(2026, 9, 1, tzinfo=UTC)) for seed in range(1, 6)]
    for record, http_status in zip(records, [200, 500, 503, 200, 200], strict=True):
        record["server"]["http_status"] = http_status
    # The dataset's logs are JSON Lines in .php files. `GUARD` is their first line, which stops PHP from serving them.
    # The unparsable last line makes the second day fail.
    (log_directory / f"{DAY}.php").write_bytes(GUARD + encode_compact_lines(records[:3]))
    (log_directory / f"{NEXT_DAY}.php").write_bytes(GUARD + encode_compact_lines(records[3:]) + b"{broken\n")
    monkeypatch.chdir(tmp_path)
    docs_example = tmp_path / "docs_example.py"
    docs_example.write_text(re.search(r"```python\n(.*?)```", DOCS_PAGE.read_text(), re.DOTALL)[1])
    assert load_definitions(docs_example).resolve_assets_def("server_errors")
    definitions = load_definitions(DOWNSTREAM_EXAMPLE)
    job = dg.define_asset_job("all_assets", dg.AssetSelection.assets("server_errors", "request_count").upstream())
    definitions = dg.Definitions.merge(definitions, dg.Definitions(jobs=[job]))

    passed_day_run = deployment.run_job("all_assets", definitions, partition_key=DAY)
    assert passed_day_run.output_for_node("server_errors") == 2
    assert passed_day_run.output_for_node("request_count") == 3

    # The example sets `allow_failed` on the input of `request_count`, and not on that of `server_errors`.
    failed_day_run = deployment.run_job("all_assets", definitions, partition_key=NEXT_DAY)
    assert [event.step_key for event in failed_day_run.get_step_failure_events()] == ["server_errors"]
    assert failed_day_run.output_for_node("request_count") == 2
