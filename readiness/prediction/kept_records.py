"""Load chosen fields of a snapshot's kept records into a DuckDB table, one batch at a time.

The *kept* records are the valid ones, without repeats and without ids that have conflicting contents. A *column reader*
computes one column from a batch. The functions that make one raise ValueError for a path or SQL that does not fit the
contract.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.output_files import concatenate_tables
from readiness.contract import Contract
from readiness.contract.schema_tree import TIMESTAMP_TYPE, FieldPath, NodeKind, SchemaNode, get_innermost_item_path
from readiness.contract.spec import TimeField
from readiness.model.index import VERSION_TYPE
from readiness.model.report import Report
from readiness.query.kept_rows import take_stored_rows
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.duckdb_session import DuckDBSession
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import get_record_array
from readiness.validation.time_columns import parse_time_values

_BATCH_BYTES = 4 << 20
_METADATA_COLUMNS = {
    "id": pa.string(),
    "digest": pa.binary(),
    "day": pa.date32(),
    "read": pa.int64(),
    "line": pa.int64(),
    "event_time": pa.int64(),
    "available_at": pa.int64(),
    "version": VERSION_TYPE,
}


class KeptBatch(RecordScopes):
    """Records, and their `rows`, which also have the `_rd_` columns with times as microseconds."""

    def __init__(self, root: SchemaNode, rows: pa.Table) -> None:
        super().__init__(get_record_array(root, rows))
        self.rows = rows


ColumnReader = Callable[[KeptBatch], pa.Array]


def load_kept_records(
    session: DuckDBSession, table_name: str, snapshot: Snapshot, readers: Mapping[str, ColumnReader]
) -> Report:
    """Run `create_record_table` for the kept records, and return the snapshot's report."""
    with snapshot.resolve_statuses() as resolved:
        create_record_table(session, table_name, snapshot, resolved.scan_versions("kept"), readers)
        return build_snapshot_report(snapshot, resolved)


def create_record_table(
    session: DuckDBSession,
    table_name: str,
    snapshot: Snapshot,
    copies: Iterable[pa.RecordBatch],
    readers: Mapping[str, ColumnReader],
    first_row_index: int = 0,
) -> None:
    """Create or replace a table of `copies`, which come from `ResolvedRecords.scan_versions`.

    It has `row_index`, `_METADATA_COLUMNS`, and a column for each of `readers`. Times are microseconds since 1970.
    """
    root = snapshot.contract.schema_tree
    metadata_types = {f"_rd_{name}": arrow_type for name, arrow_type in _METADATA_COLUMNS.items()}
    schema = pa.schema({name: node.arrow_type for name, node in root.columns.items()} | metadata_types)

    def read_columns(rows: pa.Table, first_index: int) -> pa.Table:
        batch = KeptBatch(root, rows)
        columns = {"row_index": pa.arange(first_index, first_index + len(rows))}
        columns |= {name: rows[f"_rd_{name}"] for name in _METADATA_COLUMNS}
        return pa.table(columns | {name: read_column(batch) for name, read_column in readers.items()})

    session.execute(f"drop table if exists {table_name}")
    session.create_table(table_name, read_columns(schema.empty_table(), 0))
    tables = (
        pa.table([*rows.select(root.columns).columns, *run.select(_METADATA_COLUMNS).columns], schema.names).cast(
            schema
        )
        for run, rows in take_stored_rows(copies, snapshot.read_part)
    )
    for rows in concatenate_tables(tables, _BATCH_BYTES):
        session.insert_rows(table_name, read_columns(rows, first_row_index))
        first_row_index += len(rows)


def parse_scalar_path(contract: Contract, path_text: str) -> tuple[FieldPath, NodeKind]:
    """Return the path and the kind of a field that has one scalar value in each record."""
    path = contract.parse_path(path_text)
    kind = contract.schema_tree.get_node(path).kind
    if get_innermost_item_path(path) or kind in ("struct", "list", "map"):
        raise ValueError(f"`{path_text}` must be a single value, not an object, a list or the items of one")
    return path, kind


def make_field_reader(contract: Contract, path_text: str) -> ColumnReader:
    path, _ = parse_scalar_path(contract, path_text)
    return lambda batch: batch.get_values(path)


def make_number_reader(contract: Contract, path_text: str) -> ColumnReader:
    """The column is a double."""
    path, kind = parse_scalar_path(contract, path_text)
    if kind not in ("integer", "number"):
        raise ValueError(f"`{path_text}` must be a number, and its type in the schema is {kind}")
    return lambda batch: batch.get_values(path).cast(pa.float64(), safe=False)


def make_text_reader(contract: Contract, path_text: str) -> ColumnReader:
    """The column is text, so that the integer 5 and the string "5" are equal, as they are in an id."""
    path, kind = parse_scalar_path(contract, path_text)
    if kind != "json":
        return lambda batch: batch.get_values(path).cast(pa.string())

    def read_texts(batch: KeptBatch) -> pa.Array:
        texts = batch.get_values(path).to_pylist()
        return pa.array([json.loads(text) if text and text[0] == '"' else text for text in texts], pa.string())

    return read_texts


def make_key_reader(readers: Sequence[ColumnReader]) -> ColumnReader:
    """Combine text columns into one, which is null if any of them is."""

    def read_keys(batch: KeptBatch) -> pa.Array:
        escaped_parts = (pc.replace_substring(read_part(batch), ",", ",0") for read_part in readers)
        return pc.binary_join_element_wise(*escaped_parts, ",1")

    return read_keys


def make_time_reader(contract: Contract, path_text: str) -> ColumnReader:
    """The column has microseconds since 1970, and null for a value that is not a time.

    Text that the contract does not describe may be RFC 3339, or in the zone and the format of the event time.
    """
    path, kind = parse_scalar_path(contract, path_text)
    if kind == "time":
        return lambda batch: batch.get_values(path).cast(TIMESTAMP_TYPE).cast(pa.int64())
    time_fields = filter(None, (contract.spec.event_time, contract.spec.assembled_at, contract.version_field))
    field = next((field for field in time_fields if contract.parse_path(field.path) == path), None)
    if kind not in ("text", "json") and not (field and field.unit):
        raise ValueError(f"`{path_text}` must be a time, and its type in the schema is {kind}")
    unit, source = field.unit if field else None, field or contract.spec.event_time or TimeField(path=path_text)
    time_formats = dict.fromkeys([source.format] if field else [None, source.format])

    def read_times(batch: KeptBatch) -> pa.Array:
        values: list[Any] = batch.get_values(path).to_pylist()
        if kind == "json":
            values = [text and json.loads(text) for text in values]
        zone = source.zone or contract.spec.zone
        return pc.coalesce(*(parse_time_values(values, unit, zone, time_format)[0] for time_format in time_formats))

    return read_times
