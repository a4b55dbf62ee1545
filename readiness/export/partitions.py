"""The layout of a Hive-partitioned output, and the Parquet metadata that identifies the writer of each file."""

from datetime import date
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

# Not `_rd_day`: PyArrow and Spark skip directories whose names start with an underscore.
PARTITION_KEY = "rd_day"
DELTA_LOG_DIRECTORY = "_delta_log"
_DATASET_KEY = b"readiness.dataset"
_DIRECTORY_OUTPUT_KEY = b"readiness.directory_output"


class FileOwner(NamedTuple):
    dataset: str
    directory_output: str | None  # `export`, or `publish LEDGER_ID`. None for a file that was exported by itself.


def get_partition_directory(day: date) -> str:
    return f"{PARTITION_KEY}={day}"


def get_partition_path(day: date) -> str:
    return f"{get_partition_directory(day)}/data.parquet"


def add_directory_output(schema: pa.Schema, directory_output: str) -> pa.Schema:
    return schema.with_metadata(schema.metadata | {_DIRECTORY_OUTPUT_KEY: directory_output})


def add_owner(schema: pa.Schema, dataset: str, directory_output: str) -> pa.Schema:
    return add_directory_output(schema.with_metadata({_DATASET_KEY: dataset}), directory_output)


def is_parquet_file(file: IO[bytes]) -> bool:
    return _read_footer_metadata(file) is not None


def read_file_owner(file: IO[bytes]) -> FileOwner | None:
    """Return the owner in the footer of a Parquet file, or None if readiness did not write the file."""
    metadata = _read_footer_metadata(file) or {}
    if _DATASET_KEY not in metadata:
        return None
    directory_output = metadata.get(_DIRECTORY_OUTPUT_KEY, b"").decode(errors="replace")
    return FileOwner(metadata[_DATASET_KEY].decode(errors="replace"), directory_output or None)


def _read_footer_metadata(file: IO[bytes]) -> dict[bytes, bytes] | None:
    try:
        return pq.read_metadata(file).metadata or {}
    except pa.ArrowException, OSError, UnicodeError:
        return None
