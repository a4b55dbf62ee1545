"""The paths by which Parquet's write options name the leaf columns of a nested schema."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq


@lru_cache(maxsize=32)
def list_column_paths(schema: pa.Schema, physical_type: str) -> list[str]:
    """Return the paths of the leaf columns that are stored as `physical_type`, such as `INT64`."""
    sink = pa.BufferOutputStream()
    pq.write_table(schema.empty_table(), sink)
    parquet_schema = pq.ParquetFile(sink.getvalue()).schema
    columns = [parquet_schema.column(index) for index in range(len(parquet_schema))]
    # A key that contains a dot can have the same path as a nested column of another type.
    other_paths = {column.path for column in columns if column.physical_type != physical_type}
    return [column.path for column in columns if column.path not in other_paths]
