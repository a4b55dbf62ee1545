"""Flat records as a dlt user would load them under a schema contract. Usage: dlt_filesystem.py FILE OUTPUT_DIRECTORY

It checks column names and types only: no bounds, enum, rule or duplicate id.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
from dlt.sources.filesystem import filesystem, read_jsonl

TYPES = {
    "event_id": "text",
    "at": "timestamp",
    "user": "bigint",
    "kind": "text",
    "amount": "double",
    "discount": "double",
    "paid": "bool",
}

input_path, output_directory = (Path(argument).resolve() for argument in sys.argv[1:])
with tempfile.TemporaryDirectory() as state_directory:
    destination = dlt.destinations.filesystem(str(output_directory))
    pipeline = dlt.pipeline("events", pipelines_dir=state_directory, destination=destination)
    pipeline.run(
        filesystem(str(input_path.parent), file_glob=input_path.name) | read_jsonl(),
        table_name="events",
        columns={name: {"data_type": data_type} for name, data_type in TYPES.items()},
        schema_contract={"columns": "discard_row", "data_type": "discard_row"},
        loader_file_format="parquet",
    )
    print(pipeline.last_trace.last_normalize_info.row_counts["events"])
