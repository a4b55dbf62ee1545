"""Stream the kept records as Arrow tables or JSON Lines, and list the excluded copies.

A record is kept if it is valid and no other content has its id. A copy is one occurrence of a record, located by its
read (one attempt to read a source) and line. A rows file stores valid records: `part` is the file's id, and `ordinal`
identifies a row in it.
"""

import binascii
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.python_values import to_python_values
from readiness.contract.column_names import ADDED_COLUMN_NAMES, assign_column_names
from readiness.contract.schema_tree import TIMESTAMP_TYPE, SchemaNode
from readiness.formats.arrow.json_encoding import EncodingOptions, encode_rows
from readiness.formats.arrow.text_arrays import get_content
from readiness.model.finding import CONFLICT_FINDING
from readiness.query.output_columns import OutputColumns
from readiness.query.resolved_records import ResolvedRecords
from readiness.validation.row_decoding import encode_records

ReadPart = Callable[[int], pa.Table]  # Returns the content of the rows file with this part id.

# The columns that follow the record's fields.
_METADATA_COLUMNS = {
    "_rd_id": pa.string(),
    "_rd_digest": pa.string(),
    "_rd_day": pa.date32(),
    "_rd_read": pa.int64(),
    "_rd_line": pa.int64(),
    "_rd_event_time": TIMESTAMP_TYPE,
    "_rd_available_at": TIMESTAMP_TYPE,
    "_rd_complete": pa.bool_(),
}
_HISTORY_METADATA_COLUMNS = _METADATA_COLUMNS | {"_rd_kept_from": TIMESTAMP_TYPE, "_rd_kept_until": TIMESTAMP_TYPE}
_COLUMN_ENCODER = msgspec.json.Encoder(decimal_format="number")
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# In JSON, keys are case-sensitive and `rd_day` is not added.
_ADDED_KEYS = ADDED_COLUMN_NAMES - {"rd_day"}


def get_kept_columns(schema_tree: SchemaNode, *, history: bool = False) -> OutputColumns:
    metadata_columns = _HISTORY_METADATA_COLUMNS if history else _METADATA_COLUMNS
    return OutputColumns(schema_tree, trailing_fields=pa.schema({"_rd_json": pa.string()} | metadata_columns))


def get_kept_schema(schema_tree: SchemaNode) -> pa.Schema:
    return get_kept_columns(schema_tree).schema


def scan_kept_rows(resolved: ResolvedRecords, read_part: ReadPart, *, history: bool = False) -> Iterator[pa.Table]:
    """Yield the kept rows in order of day, read and line.

    No table spans two days. A table has the stored columns and the metadata columns; `get_kept_columns` converts it.
    """
    metadata_columns = _HISTORY_METADATA_COLUMNS if history else _METADATA_COLUMNS
    for run, rows in take_stored_rows(resolved.scan_kept(history=history), read_part, "_rd_day"):
        for name, arrow_type in metadata_columns.items():
            column = _format_digests(run[name]) if name == "_rd_digest" else run[name].cast(arrow_type)
            rows = rows.append_column(name, column)
        yield rows


def _format_digests(digests: pa.Array) -> pa.Array:
    """Return each of `digests`, which are SHA-256 hashes, in hexadecimal."""
    content = pa.py_buffer(binascii.hexlify(get_content(digests.cast(pa.large_binary()))))
    return pa.Array.from_buffers(pa.binary(64), len(digests), [None, content]).cast(pa.string())


def take_stored_rows(
    batches: Iterable[pa.RecordBatch], read_part: ReadPart, *split_columns: str
) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
    """Yield each run of `batches` with equal `part` and `split_columns`, and the stored rows at its `ordinal`."""
    part, part_rows = None, pa.table({})
    for batch in batches:
        for start, end in pairwise(_find_run_boundaries(batch, "part", *split_columns)):
            run = batch[start:end]
            if run["part"][0].as_py() != part:
                part = run["part"][0].as_py()
                part_rows = read_part(part)
            yield run, _select_ordinals(part_rows, run["ordinal"]).drop_columns("_rd_ordinal")


def _find_run_boundaries(batch: pa.RecordBatch, *column_names: str) -> list[int]:
    """Return the offsets, with 0 and the length, at which any of the columns changes its value."""
    boundaries = {0, len(batch)}
    for name in column_names:
        changes = pc.indices_nonzero(pc.not_equal(batch[name][1:], batch[name][:-1]))
        boundaries.update(index + 1 for index in changes.to_pylist())
    return sorted(boundaries)


def _select_ordinals(part_rows: pa.Table, ordinals: pa.Array) -> pa.Table:
    stored_ordinals = part_rows["_rd_ordinal"].combine_chunks()
    is_numbered_by_index = stored_ordinals.equals(pa.arange(0, len(part_rows)))  # Unless some lines were rejected.
    indexes = ordinals if is_numbered_by_index else pc.index_in(ordinals, stored_ordinals)
    is_contiguous = not pc.not_equal(pc.pairwise_diff(indexes), 1).true_count
    return part_rows.slice(indexes[0].as_py(), len(indexes)) if is_contiguous else part_rows.take(indexes)


def encode_rows_as_objects(rows: pa.Table) -> list[bytes]:
    """Return each row as a JSON object of its columns, with times in RFC 3339."""
    names = rows.column_names
    columns = [to_python_values(format_times(column)) for column in rows.columns]
    return [_COLUMN_ENCODER.encode(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


def format_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format in Arrow, because creating a `datetime` for each value would take longer than the rest of an export."""
    if column.type == TIMESTAMP_TYPE:
        texts = column.cast(pa.timestamp("us")).cast(pa.string())  # With its time zone, each value takes a lookup.
        texts = pc.replace_substring(pc.binary_replace_slice(texts, 10, 11, "T"), ".000000", "")
        return pc.binary_join_element_wise(texts, "Z", "")
    return column.cast(pa.string()) if column.type == pa.date32() else column


def encode_json_lines(schema_tree: SchemaNode, rows: pa.Table) -> bytes:
    """Return each record's original JSON value, with the metadata columns as further keys."""
    records = encode_records(schema_tree, rows)
    # Only a stored text can have an added key, and any letter of a key can be escaped.
    may_have_added_keys = pc.match_substring_regex(rows["_rd_json"], r'"_rd_|\\u00')
    for index in pc.indices_nonzero(may_have_added_keys).to_pylist():
        records[index] = _rename_added_keys(schema_tree, records[index])
    names = [name for name in _HISTORY_METADATA_COLUMNS if name in rows.column_names]
    metadata = pa.record_batch([format_times(rows[name]).combine_chunks() for name in names], names)
    parts: list[bytes] = []
    for record, metadata_line in zip(records, encode_rows(metadata, EncodingOptions()).splitlines(), strict=True):
        unclosed_record = record[:-1].rstrip()
        parts += unclosed_record, b"" if unclosed_record == b"{" else b",", metadata_line[1:], b"\n"
    return b"".join(parts)


def _rename_added_keys(schema_tree: SchemaNode, record_text: bytes) -> bytes:
    """Give their column names to the record's own keys that an export adds too, as when one is ingested again."""
    members = _decode_members(record_text)
    if _ADDED_KEYS.isdisjoint(members):
        return record_text
    names = assign_column_names(schema_tree.fields | members, ADDED_COLUMN_NAMES)
    return msgspec.json.encode({names[key] if key in _ADDED_KEYS else key: value for key, value in members.items()})


def describe_excluded_copies(resolved: ResolvedRecords, source_names: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    """Yield the location and the reasons of each excluded copy, and none of its content."""
    for (read_id, line), record_id, is_conflict, findings in resolved.scan_excluded():
        reasons = [finding for finding in findings if finding.level == "reject"]
        if is_conflict:
            reasons.append(CONFLICT_FINDING)
        yield {
            "store": source_names[read_id],
            "line": line,
            "read": read_id,
            "id": record_id,
            "findings": [finding._asdict() for finding in reasons],
        }
