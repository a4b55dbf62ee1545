"""Check the columns of entities, the rows that a point-in-time join adds records to, and parse their times."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness.common.text import format_suggestion
from readiness.contract.schema_tree import TIMESTAMP_TYPE

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def require_columns(schema: pa.Schema, required_names: Iterable[str], added_names: Collection[str]) -> None:
    """Raise UsageError unless `schema` has `required_names`, and no name twice or in `added_names`."""
    for name in required_names:
        if name not in schema.names:
            raise UsageError(f"the entities have no column `{name}`{format_suggestion(name, schema.names)}")
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise UsageError(f"the entities have {count} columns named `{name}`")
        if name in added_names:
            raise UsageError(f"the entities already have the column `{name}`, which the join adds; rename it")


def parse_time_columns(tables: Iterable[pa.Table], names: Collection[str]) -> Iterator[pa.Table]:
    """Yield `tables` with a timestamp with a time zone in each of the columns `names`, or raise UsageError."""
    first_row = 1
    for table in tables:
        for name in names:
            table = table.set_column(table.column_names.index(name), name, _parse_times(table[name], name, first_row))
        first_row += len(table)
        yield table


def to_micros(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Round down, so that an entity never sees a record from after its time."""
    if times.type.unit == "ns":
        times = pc.floor_temporal(times.cast(pa.timestamp("ns")), unit="microsecond")
    return times.cast(pa.timestamp("us")).cast(pa.int64())


def _parse_times(column: pa.ChunkedArray, name: str, first_row: int) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        if column.type.tz is None:
            raise UsageError(f"the entities' column `{name}` has no time zone; convert it to a timestamp that has one")
        return column
    if column.type not in (*_TEXT_TYPES, pa.null()):
        raise UsageError(f"the entities' column `{name}` is {column.type}; expected times with a time zone")
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return column.cast(TIMESTAMP_TYPE)
    micros = []
    for row_number, text in enumerate(column.to_pylist(), first_row):
        try:
            micros.append(None if text is None else timestamps.parse_timestamp(text))
        except timestamps.TimestampError:
            raise UsageError(
                f"row {row_number} of the entities: `{name}` is not a time with a time zone, "
                "like 2026-09-01T12:00:00Z or 2026-09-01 14:00:00+02:00"
            ) from None
    return pa.chunked_array([micros], TIMESTAMP_TYPE)
