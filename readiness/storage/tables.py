"""The catalog's tables, which `sql/migrations` creates.

The catalog is the SQL database of commits and file metadata. `reads` has one row for each attempt to read a source, and
`decisions` the user's choices about reads. `links` pairs the days that share a record id, `touched` lists the days that
a commit may have changed, and `progress` has the cursors of post-commit tasks.

Column and table names are input to the audit hash, so they never change. A column's `key` is its Python name.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, ColumnElement, Date, MetaData, Table, Text, bindparam

_METADATA = MetaData()
_JSON = JSON(none_as_null=True)


def _make_history_table(name: str, *columns: Column[Any]) -> Table:
    """Return an append-only table, each of whose rows belongs to one commit of one dataset."""
    return Table(name, _METADATA, Column("commit", BigInteger), Column("dataset", Text), *columns)


def _make_decision_table(name: str) -> Table:
    return _make_history_table(
        name,
        Column("read", BigInteger, key="read_id"),
        Column("kind", Text),
        Column("at", BigInteger, key="decided_at"),
        Column("lineage", BigInteger, key="source_id"),
        Column("edition", BigInteger, key="source_generation_id"),
    )


ledger = Table(
    "ledger",
    _METADATA,
    Column("id", Text),
    Column("format", BigInteger),
    Column("secret", Text),
    Column("last_format_1_commit", BigInteger),
)
audit = Table("audit", _METADATA, Column("commit", BigInteger), Column("entry", Text), Column("sha256", Text))
commits = _make_history_table(
    "commits",
    Column("at", BigInteger, key="committed_at"),
    Column("action", Text),
    Column("contract", Text, key="contract_sha256"),
    Column("format", BigInteger),
)
settings = _make_history_table("settings", Column("body", Text))
format_1_settings = Table("format_1_settings", _METADATA, Column("dataset", Text), Column("body", Text))
clock_corrections = _make_history_table(
    "clock_corrections", Column("first_commit", BigInteger), Column("at", BigInteger, key="corrected_at")
)
contracts = _make_history_table(
    "contracts", Column("sha256", Text), Column("parent", Text, key="parent_sha256"), Column("body", Text)
)
reads = _make_history_table(
    "reads",
    Column("id", BigInteger),
    Column("day", Date),
    Column("store", Text, key="source_name"),
    Column("state", Text),
    Column("hint", Text),
    Column("provenance", Text),
    Column("token", BigInteger),
    Column("contract", Text, key="contract_sha256"),
    Column("ingested_at", BigInteger),
    Column("effective_at", BigInteger),
    Column("lineage", BigInteger, key="source_id"),
    Column("edition", BigInteger, key="source_generation_id"),
    Column("change", Text),
    Column("dropped", BigInteger, key="dropped_copy_count"),
    Column("start", BigInteger, key="start_byte"),
    Column("size", BigInteger, key="end_byte"),
    Column("sha256", Text),
    Column("resume_byte", BigInteger),
    Column("resume_line", BigInteger),
    Column("resume_sha256", Text),
    Column("head_sha256", Text),
    Column("opened", BigInteger, key="parsed_line_count"),
    Column("damaged", BigInteger, key="damaged_line_count"),
    Column("damaged_at", _JSON, key="damaged_line_numbers"),
    Column("torn", Boolean, key="has_truncated_last_line"),
    Column("damaged_earlier", BigInteger, key="inherited_damaged_line_count"),
    Column("assembled_until", BigInteger, key="max_assembled_at"),
    Column("future_assembly_ranges", _JSON),
    Column("timed", BigInteger, key="event_time_count"),
    Column("out_of_order", BigInteger, key="out_of_order_count"),
    Column("future_dated", BigInteger, key="future_dated_count"),
    Column("supplied", Boolean, key="is_supplied"),
    Column("delivery", Text, key="idempotency_key"),
    Column("position", Text, key="checkpoint"),
    Column("manifest", _JSON),
    Column("started_at", BigInteger),
    Column("original_source_id", BigInteger),
    Column("format_settings", _JSON),
)
decisions = _make_decision_table("decisions")
withdrawals = _make_decision_table("withdrawals")  # The `withdraw` and `restore` decisions since format 2.
files = _make_history_table(
    "files",
    Column("path", Text),
    Column("day", Date),
    Column("kind", Text),
    Column("part", BigInteger),
    Column("contract", Text, key="contract_sha256"),
    Column("created_at", BigInteger),
    Column("size", BigInteger, key="size_bytes"),
    Column("sha256", Text),
    Column("footer_sha256", Text),
    Column("identity_epoch", BigInteger),
)
file_removals = _make_history_table("removals", Column("path", Text))
day_links = _make_history_table("links", Column("day", Date), Column("other", Date, key="other_day"))
repeat_links = _make_history_table("repeat_links", Column("day", Date), Column("first_day", Date))
erasures = _make_history_table("erasures", Column("prefix", BigInteger), Column("hmac", Text))
expirations = _make_history_table("expirations", Column("day", Date), Column("cutoff", BigInteger))
acknowledgements = _make_history_table(
    "acknowledgements",
    Column("day", Date),
    Column("anomalies", _JSON, key="changes"),
    Column("is_new_baseline", Boolean),
)
day_invalidations = _make_history_table("touched", Column("day", Date), Column("rows_too", Boolean, key="affects_rows"))
cursors = Table(
    "progress",
    _METADATA,
    Column("dataset", Text),
    Column("task", Text),
    Column("subject", Text),
    Column("commit", BigInteger),
    Column("note", Text, key="state"),
)

# The tables that a commit writes and its audit entry hashes, in an order that satisfies the foreign keys.
HISTORY_TABLES = (
    commits,
    settings,
    clock_corrections,
    contracts,
    reads,
    decisions,
    withdrawals,
    files,
    file_removals,
    day_links,
    repeat_links,
    erasures,
    expirations,
    acknowledgements,
    day_invalidations,
)


def is_in(column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """Return `column IN values` with literals, since there can be more values than a driver takes as parameters."""
    return column.in_(bindparam(None, sorted(values), column.type, expanding=True, literal_execute=True))


def is_in_parameter(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """Like `is_in`, with the values in the statement's parameter `name`."""
    return column.in_(bindparam(name, type_=column.type, expanding=True, literal_execute=True))
