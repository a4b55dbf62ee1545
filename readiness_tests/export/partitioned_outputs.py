"""Helpers for the tests of exported and published directories."""

import duckdb
import polars
import pyarrow.dataset
import pyarrow.parquet as pq

from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

PUBLISH_DIRECTORY = "warehouse/events"


def ingest_two_days(workspace):
    """Ingest and publish the records `a` and `b` on DAY, and `c` on NEXT_DAY."""
    workspace.write_settings(end=NEXT_DAY, publish=PUBLISH_DIRECTORY)
    workspace.write_log(DAY, make_record("a", at=f"{DAY}T14:00:00+02:00"), make_record("b"))
    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.events.ingest()


def read_ids_and_days(directory):
    """Return the sorted (id, day) pairs of a partitioned directory, on which DuckDB, Polars and PyArrow must agree."""
    duckdb_query = "select id, rd_day::text from read_parquet(?)"
    duckdb_rows = duckdb.sql(duckdb_query, params=[f"{directory}/*/*.parquet"]).fetchall()
    assert duckdb.sql(duckdb_query, params=[f"{directory}/**/*.parquet"]).fetchall() == duckdb_rows
    polars_rows = polars.scan_parquet(directory).select("id", polars.col("rd_day").cast(str)).collect().rows()
    arrow_rows = pyarrow.dataset.dataset(directory, partitioning="hive").to_table(["id", "rd_day"]).to_pylist()
    assert sorted(duckdb_rows) == sorted(polars_rows) == sorted(tuple(row.values()) for row in arrow_rows)
    return sorted(duckdb_rows)


def read_published_ids(workspace):
    return [record_id for record_id, _ in read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY)]


def read_statuses(workspace):
    """Return the status table's (status, verdict, withheld, row_count) by day."""
    rows = pq.read_table(workspace.directory / f"{PUBLISH_DIRECTORY}.status.parquet").to_pylist()
    return {str(row["day"]): (row["status"], row["verdict"], row["withheld"], row["row_count"]) for row in rows}


def get_partition_file(workspace, day):
    return workspace.directory / PUBLISH_DIRECTORY / f"rd_day={day}/data.parquet"
