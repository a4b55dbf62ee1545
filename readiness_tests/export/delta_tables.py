"""Helpers for the tests of `publish` with `format: delta`."""

import polars
from deltalake import DeltaTable

from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

TABLE_DIRECTORY = "warehouse/events"
DELTA_PUBLISH = {"path": TABLE_DIRECTORY, "format": "delta"}
INITIAL_ROWS = [("a", DAY), ("b", DAY), ("c", NEXT_DAY)]


def publish_two_days(workspace, **dataset_settings):
    """Publish INITIAL_ROWS as versions 0 and 1."""
    workspace.write_settings(end=NEXT_DAY, publish=DELTA_PUBLISH, **dataset_settings)
    workspace.write_log(DAY, make_record("a", at=f"{DAY}T12:00:00Z", note="zq7secret"), make_record("b"))
    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.ingest(DAY)
    workspace.ingest(NEXT_DAY)


def get_table_path(workspace):
    return workspace.directory / TABLE_DIRECTORY


def open_table(workspace):
    return DeltaTable(get_table_path(workspace))


def read_table(workspace, version=None):
    return polars.read_delta(get_table_path(workspace), version=version).sort("rd_day", "_rd_read", "_rd_line")


def read_ids_and_days(workspace, version=None):
    return sorted((row["id"], str(row["rd_day"])) for row in read_table(workspace, version).to_dicts())


def read_export(workspace, **selection):
    """Return an export with the table's partition column."""
    path = workspace.directory / "export.parquet"
    workspace.events.export(path, allow_failed=True, **selection)
    return polars.read_parquet(path).with_columns(rd_day="_rd_day")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
