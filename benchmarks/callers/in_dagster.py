"""Execute one Dagster job in process, for the project in the working directory.

Usage: in_dagster.py OPERATION DAY_OR_ID

Only the execution is timed, because a code location imports Dagster and loads its definitions before any run.
"""

import sys
import time

import dagster as dg
import pyarrow as pa

import readiness.dagster

operation, argument = sys.argv[1:]
project_definitions = readiness.dagster.definitions()
KEPT_SET_KEY = dg.AssetKey(["events", "kept_set"])
REPORT_KEY = dg.AssetKey(["events", "readiness_report"])


@dg.asset(
    partitions_def=project_definitions.resolve_all_asset_specs()[0].partitions_def,
    ins={"kept_rows": dg.AssetIn(KEPT_SET_KEY)},
)
def count_kept_rows(kept_rows: pa.RecordBatchReader) -> None:
    print(f"{sum(map(len, kept_rows)):,}")


job_name, run_options = {
    "ingest": ("events_ingest", {"partition_key": argument}),
    "report": ("events_ingest", {"partition_key": argument, "asset_selection": [KEPT_SET_KEY, REPORT_KEY]}),
    "export": ("load", {"partition_key": argument}),
    "explain": ("explain_record", {"run_config": {"ops": {"explain": {"config": {"id": argument}}}}}),
}[operation]
consumer_definitions = dg.Definitions([count_kept_rows], jobs=[dg.define_asset_job("load", [count_kept_rows])])
job = dg.Definitions.merge(project_definitions, consumer_definitions).resolve_job_def(job_name)
with dg.DagsterInstance.ephemeral() as instance:
    start_time = time.perf_counter()
    result = job.execute_in_process(instance=instance, **run_options)
    elapsed_seconds = time.perf_counter() - start_time
for event in result.get_asset_materialization_events():
    if event.asset_key == KEPT_SET_KEY:
        print(f" {event.materialization.metadata['dagster/partition_row_count'].value:,} kept")
print("succeeded", elapsed_seconds)
