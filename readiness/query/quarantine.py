"""Read the quarantine: rejected lines that a dataset stores temporarily, to revalidate them under a later schema.

A quarantine file has the raw `text` of each line that failed validation, and its row id `_rd_ordinal`. Index files have
one row for each validated line: `part` (the file's id) and `ordinal` refer to the quarantined line, and `token`
identifies its read (one attempt to read a source).
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.contract.spec import MAX_DEPTH, RecordLimits
from readiness.formats.jsonl.line_parser import DamagedLineError, LimitExceededError, parse_line
from readiness.model.ledger_rows import DataFile
from readiness.storage.duckdb_session import open_session
from readiness.storage.repository import DatasetRepository
from readiness.validation.column_builders import build_column, make_row_table


class QuarantinedLine(NamedTuple):
    read_token: int
    line_number: int
    text: bytes


def read_quarantined_lines(
    repository: DatasetRepository, file: DataFile, index_files: Sequence[Path]
) -> list[QuarantinedLine]:
    """Return the lines of a quarantine file in order. Read tokens and line numbers come from `index_files`."""
    with open_session() as session:
        session.create_parquet_view("index_rows", index_files)
        session.create_table("lines", repository.read_table(file))
        sql = "select token, line, text from index_rows join lines on ordinal = _rd_ordinal where part = ? order by all"
        return list(map(QuarantinedLine._make, session.fetch_rows(sql, [file.part])))


def convert_lines_to_rows(lines: pa.Table, schema_tree: SchemaNode) -> tuple[pa.Table, dict[FieldPath, set[int]]]:
    """Parse the quarantine table `lines` into the columns of `schema_tree`, so that `erase` can filter it with SQL.

    Returns:
        The table, whose column `_rd_json` always has the whole line; and, by field path, the indexes of the rows whose
        value cannot be represented in that field's column type.
    """
    texts = [text.decode(errors="replace").encode() for text in lines["text"].to_pylist()]
    # Use the highest limits, because a line may have been rejected for exceeding the configured ones.
    max_limits = RecordLimits(depth=MAX_DEPTH, line_bytes=2**31, nodes=2**31, text=2**31)
    # A line that does not parse keeps this placeholder. A list is not a record, so it is reported as unrepresentable.
    records: list[object] = [[] for _ in texts]
    for index, text in enumerate(texts):
        with suppress(DamagedLineError, LimitExceededError):
            records[index] = _coerce_types(schema_tree, parse_line(text, max_limits).value)
    column = build_column(schema_tree, records)
    column.lossy_rows = set(range(len(texts)))  # `make_row_table` stores the original text of lossy rows.
    rows = make_row_table(column, texts.__getitem__)
    return rows.append_column("_rd_ordinal", lines["_rd_ordinal"]), column.unrepresentable


def _coerce_types(node: SchemaNode, value: Any) -> Any:
    """Convert scalars to the schema's types, so that `n = 42` matches a line that was rejected for having `"42"`."""
    match value, node.kind:
        case dict(), "struct" | "map":
            return {key: _coerce_types(node.fields.get(key, node.values), item) for key, item in value.items()}
        case list(), "list":
            return [_coerce_types(node.items, item) for item in value]
        case str(), "integer" | "number" | "boolean":
            with suppress(ValueError):
                return msgspec.json.decode(value, type=int | float | bool)
        case int() | float(), "text":
            return msgspec.json.encode(value).decode()
    return value
