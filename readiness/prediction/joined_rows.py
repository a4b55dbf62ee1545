"""Run a point-in-time join for a caller's entities, and stream them in their order with the added columns.

Only their keys and times enter DuckDB. The entities wait in a temporary file, so that they keep their Arrow types.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import msgspec
import pyarrow as pa

from readiness.common.output_files import PathLike, concatenate_tables
from readiness.common.user_paths import expand_user
from readiness.config.format_settings import FormatSettings
from readiness.export.row_stream import RowStream, get_snapshot_metadata
from readiness.formats.arrow.json_encoding import EncodingOptions, encode_rows
from readiness.model.join_counts import JoinCounts
from readiness.prediction.entities import parse_time_columns, require_columns, to_micros
from readiness.prediction.entity_files import read_entity_file
from readiness.prediction.join import PointInTimeJoin
from readiness.sources.in_memory import ArrowStream, import_arrow_stream
from readiness.storage.duckdb_session import open_session
from readiness.storage.temporary_directories import open_temporary_directory

_BATCH_BYTES = 4 << 20


@contextmanager
def open_joined_rows(
    join: PointInTimeJoin, entities: PathLike | ArrowStream, time_column: str, settings: FormatSettings
) -> Iterator[tuple[RowStream, JoinCounts]]:
    """Yield the result and its counts. `settings` apply if `entities` is a path."""
    tables = _read_entities(join, entities, settings)
    first_table = next(tables)
    require_columns(first_table.schema, [time_column, *join.key_kinds], join.schema.names)
    time_columns = {time_column, *(column for column, kind in join.key_kinds.items() if kind == "time")}
    tables = parse_time_columns(chain([first_table], tables), time_columns)
    key_columns = [f"key_{index}" for index in range(len(join.key_kinds))]
    with open_temporary_directory() as directory, open_session() as session:
        path = directory / "entities.arrow"
        row_count = 0
        for index, table in enumerate(_store_tables(tables, path)):
            columns = [pa.arange(row_count, row_count + len(table)), to_micros(table[time_column])]
            keys = pa.table([*columns, *table.select(join.key_kinds).columns], ["row_index", "time", *key_columns])
            (session.insert_rows if index else session.create_table)("entities", keys)
            row_count += len(table)
        counts = join.create_matches(session, "entities", "time", "matches", key_columns)
        matches = session.fetch_batches(
            f"""select * exclude (row_index) from range({row_count:d}) indexes (row_index)
                left join matches using (row_index) order by row_index"""
        )
        with pa.OSFile(str(path)) as file, pa.ipc.open_stream(file) as reader:
            metadata = get_snapshot_metadata(join.snapshot) | {"readiness.join": msgspec.json.encode(asdict(counts))}
            schema = pa.schema([*reader.schema, *join.schema], metadata)
            joined_tables = _append_columns(reader, (batch.cast(join.schema) for batch in matches), schema)
            yield RowStream(schema, joined_tables, lambda table: table, _encode_json_lines), counts


def _read_entities(
    join: PointInTimeJoin, entities: PathLike | ArrowStream, settings: FormatSettings
) -> Iterator[pa.Table]:
    if not isinstance(entities, ArrowStream):
        text_columns = [column for column, kind in join.key_kinds.items() if kind == "text"]
        return read_entity_file(Path(expand_user(entities)), settings, text_columns)
    reader = import_arrow_stream(entities)
    return chain([reader.schema.empty_table()], map(pa.table, reader))


def _store_tables(tables: Iterator[pa.Table], path: Path) -> Iterator[pa.Table]:
    """Write `tables` to an Arrow stream at `path`, and yield them again in larger pieces."""
    first_table = next(tables)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, first_table.schema) as writer:
        for table in concatenate_tables(chain([first_table], tables), _BATCH_BYTES):
            writer.write_table(table)
            yield table


def _append_columns(
    batches: Iterable[pa.RecordBatch], added_batches: Iterator[pa.RecordBatch], schema: pa.Schema
) -> Iterator[pa.Table]:
    """Put two streams of equal length side by side, wherever their batches end."""
    added = pa.record_batch({})
    for batch in batches:
        while len(batch):
            added = added if len(added) else next(added_batches)
            length = min(len(batch), len(added))
            yield pa.table([*batch[:length].columns, *added[:length].columns], schema=schema)
            batch, added = batch[length:], added[length:]


def _encode_json_lines(table: pa.Table) -> bytes:
    return b"".join(encode_rows(batch, EncodingOptions()) for batch in table.to_batches())
