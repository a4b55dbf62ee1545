"""The columns of the six tables that show one day in Dagster, from its reads to its report.

A read is one attempt to read a source, which the columns call a `store`. A copy is one occurrence of a record.
"""

from typing import Literal, NamedTuple, get_args

import pyarrow as pa

from readiness.contract import Contract
from readiness.contract.schema_tree import TIMESTAMP_TYPE
from readiness.model.finding import Finding
from readiness.query.kept_rows import get_kept_schema

TableName = Literal["raw_reads", "parsed_stores", "validated_records", "conflict_index", "kept_set", "readiness_report"]
TABLE_NAMES: tuple[TableName, ...] = get_args(TableName)
FINDINGS_TYPE = pa.list_(pa.struct([(name, pa.string()) for name in Finding._fields]))


class TableColumn(NamedTuple):
    name: str
    type: pa.DataType
    description: str
    upstream_columns: str = ""  # The column lineage: `table.column` names, separated by spaces.


_POSITION_COLUMNS = "validated_records.read validated_records.line"
_CONTENT_COLUMNS = "validated_records.id validated_records.digest"
_CHECKED_COLUMNS = (
    "raw_reads.provenance parsed_stores.state parsed_stores.lines_damaged validated_records.findings "
    "conflict_index.relation kept_set._rd_complete kept_set._rd_available_at"
)
_COLUMNS: dict[TableName, list[TableColumn]] = {
    "raw_reads": [
        TableColumn("read", pa.int64(), "The read's number in the ledger."),
        TableColumn("store", pa.string(), "The file, or the name of a pushed batch."),
        TableColumn("state", pa.string(), "The read state."),
        TableColumn("change", pa.string(), "How the source differs from its previous read."),
        TableColumn("start_byte", pa.int64(), "Where validation began, in the decompressed content."),
        TableColumn("end_byte", pa.int64(), "Where it ended."),
        TableColumn("sha256", pa.string(), "Of the content up to end_byte."),
        TableColumn("ingested_at", TIMESTAMP_TYPE, "The ingestion time."),
        TableColumn("provenance", pa.string(), "The supplier's label, which is not verified."),
        TableColumn("supplied", pa.bool_(), "Whether a caller made the read, and gave its time."),
        TableColumn("withdrawn", pa.bool_(), "Whether it has been withdrawn."),
        TableColumn("commit", pa.int64(), "The commit that recorded it."),
    ],
    "parsed_stores": [
        TableColumn("store", pa.string(), "The source's latest name.", "raw_reads.store"),
        TableColumn("read", pa.int64(), "The read that first found this state.", "raw_reads.read"),
        TableColumn("state", pa.string(), "Its read state.", "raw_reads.state"),
        TableColumn("lines_opened", pa.int64(), "Lines that are one JSON value.", "raw_reads.sha256"),
        TableColumn("lines_damaged", pa.int64(), "Lines that are not.", "raw_reads.sha256"),
        TableColumn("awaits_decision", pa.bool_(), "Whether a rewrite needs --replace or --add.", "raw_reads.change"),
        TableColumn("hint", pa.string(), "What is wrong with it, and what to do.", "raw_reads.state"),
    ],
    "validated_records": [
        TableColumn("read", pa.int64(), "The read that first held the copy.", "parsed_stores.read"),
        TableColumn("line", pa.int64(), "Its line in the source, from 1.", "parsed_stores.lines_opened"),
        TableColumn("id", pa.string(), "Its id, if that passed the schema.", "parsed_stores.lines_opened"),
        TableColumn("digest", pa.string(), "Equal for identical copies.", "parsed_stores.lines_opened"),
        TableColumn("valid", pa.bool_(), "Whether it met the limits, schema and rules.", "parsed_stores.lines_opened"),
        TableColumn("deleted", pa.bool_(), "Whether it has expired or been erased."),
        TableColumn("findings", FINDINGS_TYPE, "Its own findings, without conflicts.", "parsed_stores.lines_opened"),
    ],
    "conflict_index": [
        TableColumn("id", pa.string(), "The id, if it passed the schema.", "validated_records.id"),
        TableColumn("read", pa.int64(), "The copy's read.", "validated_records.read"),
        TableColumn("line", pa.int64(), "Its line.", "validated_records.line"),
        TableColumn("digest", pa.string(), "Its digest.", "validated_records.digest"),
        TableColumn(
            "relation",
            pa.string(),
            "conflict, repeat, superseded, latest (the version that supersedes), or else first.",
            _CONTENT_COLUMNS,
        ),
        TableColumn("copies", pa.int64(), "How many copies the id has, on all days.", "validated_records.id"),
        TableColumn(
            "other_day",
            pa.date32(),
            "The day of the earliest copy that it conflicts with, equals, supersedes or is superseded by.",
            _CONTENT_COLUMNS,
        ),
        TableColumn("other_read", pa.int64(), "That copy's read.", "validated_records.read"),
        TableColumn("other_line", pa.int64(), "That copy's line.", "validated_records.line"),
        TableColumn("other_digest", pa.string(), "That copy's digest.", "validated_records.digest"),
    ],
    "readiness_report": [
        TableColumn("check", pa.string(), "The check's id."),
        TableColumn("result", pa.string(), "pass, warn, fail or not_assessed.", _CHECKED_COLUMNS),
        TableColumn("seen", pa.string(), "What the check found.", _CHECKED_COLUMNS),
    ],
}
_KEPT_METADATA_COLUMNS = {
    "_rd_json": ("The record's text, where the columns cannot hold all of it.", _POSITION_COLUMNS),
    "_rd_id": ("The id, as text.", "validated_records.id conflict_index.relation"),
    "_rd_digest": ("The record's digest.", "validated_records.digest"),
    "_rd_day": ("The day of its read.", "raw_reads.read"),
    "_rd_read": ("The read that first held it.", "raw_reads.read validated_records.read"),
    "_rd_line": ("Its line in that read's source.", "validated_records.line"),
    "_rd_event_time": ("When it happened, according to the record.", _POSITION_COLUMNS),
    "_rd_available_at": ("When it could first be known.", "raw_reads.ingested_at"),
    "_rd_complete": ("False if it has an incomplete finding.", "validated_records.findings"),
}


def get_table_columns(table: TableName, contract: Contract | None) -> list[TableColumn]:
    """Return the columns of `table`. Only `kept_set` depends on `contract`, and has no columns without one."""
    if table != "kept_set":
        return _COLUMNS[table]
    record_field = ("The record's own field.", _POSITION_COLUMNS)
    return [
        TableColumn(field.name, field.type, *_KEPT_METADATA_COLUMNS.get(field.name, record_field))
        for field in (get_kept_schema(contract.schema_tree) if contract else ())
    ]


def get_table_schema(table: TableName, contract: Contract | None = None) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in get_table_columns(table, contract)])
