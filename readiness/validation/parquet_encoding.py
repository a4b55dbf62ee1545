"""Parquet encoding of validated rows and of the source text of rejected lines."""

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.parquet_columns import list_column_paths


def encode_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # The default, which tries dictionary encoding on every column, takes a third longer and produces larger files.
    encodings = dict.fromkeys(list_column_paths(table.schema, "INT64"), "DELTA_BINARY_PACKED")
    pq.write_table(
        table, sink, compression="zstd", use_dictionary=False, column_encoding=encodings, write_statistics=False
    )
    return bytes(sink.getvalue())
