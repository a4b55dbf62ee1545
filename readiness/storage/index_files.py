"""Write an index file, which has one row for each validated line, from the result of a query."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.model.index import INDEX_SCHEMA, INDEX_WRITE_OPTIONS
from readiness.model.read import generate_token


def write_index_file(batches: Iterable[pa.RecordBatch], directory: Path) -> Path:
    """Write `batches`, which have the columns of `INDEX_SCHEMA`, to a new file in `directory`."""
    path = directory / f"index-{generate_token()}.parquet"
    with pq.ParquetWriter(path, INDEX_SCHEMA, **INDEX_WRITE_OPTIONS) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(INDEX_SCHEMA))
    return path
