"""Dagster assets that depend on a dataset's kept records, merged with the project's definitions. To run them:

    readiness demo
    dagster dev -f examples/downstream.py

`timing-rough` is a demo dataset of web request telemetry, with one partition for each day. Its asset `kept_set` has the
valid, deduplicated records. A day has *failed* if one of its data quality checks failed, as after an invalid record or
an unparsable line. Loading a failed day raises `readiness.Refused`, unless the input sets `allow_failed`.
"""

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc

import readiness.dagster

KEPT_SET_KEY = dg.AssetKey(["timing-rough", "kept_set"])

# Dagster loads only a module with one `Definitions`, so the merged ones replace these under the same name.
defs = readiness.dagster.definitions("readiness-demo", backfill_days=3)
daily_partitions = defs.resolve_assets_def(KEPT_SET_KEY).partitions_def


@dg.asset(partitions_def=daily_partitions, ins={"kept_rows": dg.AssetIn(KEPT_SET_KEY)})
def server_errors(kept_rows: pa.Table) -> int:
    """Count the requests with a 5xx status. On a failed day, loading the input raises `Refused`."""
    statuses = pc.struct_field(kept_rows["server"], "http_status")
    return len(statuses.filter(pc.greater_equal(statuses, 500)))


@dg.asset(
    partitions_def=daily_partitions,
    ins={"kept_rows": dg.AssetIn(KEPT_SET_KEY, metadata={"allow_failed": True})},
)
def request_count(kept_rows: pa.RecordBatchReader) -> int:
    """Count the day's kept records as a stream. Because of `allow_failed`, this also succeeds on a failed day."""
    return sum(len(batch) for batch in kept_rows)


defs = dg.Definitions.merge(defs, dg.Definitions(assets=[server_errors, request_count]))
