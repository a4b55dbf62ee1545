"""Rebuild the rows that have an integer past 64 bits with a wider column, so that SQL reads the value and not null.

A value is *unrepresentable* if its column cannot hold it. The column then has null, and `_rd_json` has the record.
"""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.model.exact_numbers import decode_exact_json
from readiness.validation.column_builders import build_column, make_row_table
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import encode_records, get_record_array

Unrepresentable = dict[FieldPath, set[int]]  # By path, the indexes of the rows that have such a value there.


@dataclass(frozen=True)
class WidenedRows:
    source_indexes: list[int]  # The index of each row in the table that it was rebuilt from.
    schema_tree: SchemaNode
    rows: pa.Table
    unrepresentable: Unrepresentable  # What the wider columns cannot hold either.


def widen_rows(root: SchemaNode, rows: pa.Table, unrepresentable: Unrepresentable) -> WidenedRows | None:
    """Rebuild the `rows` that have an unrepresentable integer. Return None if there are none."""
    nodes = root.walk() if unrepresentable else ()
    if not (paths := [path for path, node in nodes if node.kind == "integer" and path in unrepresentable]):
        return None
    source_indexes = sorted(set[int]().union(*(unrepresentable[path] for path in paths)))
    schema_tree, texts = root.widen_integers(paths), encode_records(root, rows.take(source_indexes))
    column = build_column(schema_tree, list(map(decode_exact_json, texts)))
    column.lossy_rows = set(range(len(texts)))  # `_rd_json` stays as it was.
    return WidenedRows(source_indexes, schema_tree, make_row_table(column, texts.__getitem__), column.unrepresentable)


def find_unrepresentable(root: SchemaNode, rows: pa.Table, is_selected: Callable[[FieldPath], bool]) -> Unrepresentable:
    """Find the unrepresentable values of stored `rows`, at the paths for which `is_selected` is true."""
    if rows["_rd_json"].null_count == len(rows):
        return {}
    lossy_indexes = pc.indices_nonzero(rows["_rd_json"].is_valid())
    scopes, candidates = RecordScopes(get_record_array(root, rows.take(lossy_indexes))), set[int]()
    for path, _ in root.walk():
        if path and is_selected(path):
            candidates |= scopes.find_records(path, scopes.get_values(path).is_null())
    if not candidates:
        return {}
    row_indexes = lossy_indexes.take(sorted(candidates)).to_pylist()
    column = build_column(root, list(map(decode_exact_json, encode_records(root, rows.take(row_indexes)))))
    return {
        path: {row_indexes[index] for index in indexes}
        for path, indexes in column.unrepresentable.items()
        if is_selected(path)
    }
