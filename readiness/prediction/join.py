"""The point-in-time join: give each entity the latest record of its key that was known at the entity's time.

An *entity* is a row with a key and a time. A record is *kept* from when it became available until it was retracted or
superseded, so the join reads a snapshot's history. Its stages are in `sql/join/`. A rows file stores records: `part`
is the file's id, and `ordinal` identifies a row in it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import UsageError
from readiness.common.output_files import concatenate_tables, write_parquet
from readiness.common.timestamps import MAX_TIMESTAMP, MICROSECOND
from readiness.contract import Contract
from readiness.contract.column_names import get_column_names
from readiness.contract.expressions.engine import quote_identifier
from readiness.contract.paths import FieldPathError
from readiness.contract.schema_tree import TIMESTAMP_TYPE, SchemaNode
from readiness.model.join_counts import JoinCounts
from readiness.query.kept_rows import take_stored_rows
from readiness.query.output_columns import OutputColumns
from readiness.query.snapshot import Snapshot
from readiness.storage.duckdb_session import DuckDBSession, load_query
from readiness.storage.temporary_directories import open_temporary_directory

_METADATA_COLUMNS = {"id": pa.string(), "event_time": TIMESTAMP_TYPE, "available_at": TIMESTAMP_TYPE}
_INSERT_BYTES = 16 << 20
_WORK_TABLES = ("entities", "points", "ranges", "blocks", "matches")
_INTEGER_TYPES = {
    f"{sign}{name}" for sign in ("", "u") for name in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}
_NUMBER_TYPES = _INTEGER_TYPES | {"float", "double", "decimal"}
# By the kind of a key field: its DuckDB type, and the ids of the types that an entity's column may have.
_KEY_TYPES = {
    "text": ("varchar", _INTEGER_TYPES | {"varchar", "enum", "uuid", "date"}),
    "integer": ("hugeint", _NUMBER_TYPES),
    "number": ("double", _NUMBER_TYPES),
    "boolean": ("boolean", {"boolean"}),
    "time": ("timestamptz", {"timestamp with time zone"}),
}


@dataclass(frozen=True)
class _Field:
    path_text: str
    key: str  # Of the top-level field that is or contains it.
    column_path: tuple[str, ...]  # Its names in an output.
    node: SchemaNode


class PointInTimeJoin:
    """A join to the records of `snapshot`. It does not check for failed days.

    Args:
        on: The field path that each key column of the entities must equal.
        columns: The paths of the fields to add; by default all top-level fields.
        max_age: How long before an entity's time its record's event time may be.

    Attributes:
        schema: The added columns.
        key_kinds: By key column, the kind of its field.

    Raises:
        UsageError: If a path is not in the schema, or a key is not a scalar.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        on: Mapping[str, str],
        columns: Sequence[str] | None = None,
        max_age: timedelta | None = None,
    ) -> None:
        self.snapshot, self._max_age = snapshot, max_age
        contract, dataset_name = snapshot.contract, snapshot.repository.name
        if not on:
            raise UsageError("`on` needs at least one key", parameters=["on"])
        self._keys = {column: _resolve_field(contract, dataset_name, path) for column, path in on.items()}
        self.key_kinds = {column: field.node.kind for column, field in self._keys.items()}
        for field in self._keys.values():
            if field.node.kind not in _KEY_TYPES:
                raise UsageError(f"{dataset_name}: `{field.path_text}` cannot be a key: it is not a scalar of one type")
        root = contract.schema_tree
        if columns is None:
            fields = [_Field(key, key, (name,), root.fields[key]) for key, name in get_column_names(root).items()]
        else:
            fields = [_resolve_field(contract, dataset_name, path) for path in dict.fromkeys(columns)]
        self._key_projection = _Projection(root, self._keys.values())
        self._projection = _Projection(root, fields)
        types = {".".join(field.column_path): self._projection.get_type(field) for field in fields}
        types |= {f"_rd_{name}": arrow_type for name, arrow_type in _METADATA_COLUMNS.items()}
        self.schema = pa.schema({f"{dataset_name}__{name}": arrow_type for name, arrow_type in types.items()})

    def create_matches(
        self, session: DuckDBSession, entities: str, time_column: str, output: str, key_columns: Sequence[str] = ()
    ) -> JoinCounts:
        """Create the temporary table `output`, with `row_index` and `schema` for each entity that has a match.

        Args:
            entities: A table or view with a unique `row_index`, the key columns and `time_column` in microseconds.
            key_columns: The names of the key columns in `entities`, if they are not those in `on`.

        Raises:
            UsageError: If the type of a key column cannot be compared with that of its field.
        """
        time = quote_identifier(time_column)
        key_names = dict(zip(self._keys, map(quote_identifier, key_columns or self._keys), strict=True))
        has_key = " and ".join(f"{name} is not null" for name in key_names.values())
        ((row_count, null_time_count, null_key_count),) = session.fetch_rows(
            f"""select count(*), count(*) filter ({time} is null),
                       count(*) filter ({time} is not null and not ({has_key})) from {entities}"""
        )
        key = _pack_key([self._cast_key_column(session, entities, column, name) for column, name in key_names.items()])
        session.execute(
            f"""create temp table join_entities as select row_index, {key} as key, {time}::bigint as time
                from {entities} where {time} is not null and {has_key}"""
        )
        self._load_records(session)
        _match_records(session, self._max_age)
        too_old_count = session.fetch_value("select count(*) from join_matches where is_too_old")
        matched_count = self._create_output(session, output)
        session.execute("; ".join(f"drop table join_{name}" for name in _WORK_TABLES))
        no_record_count = row_count - matched_count - null_time_count - null_key_count - too_old_count
        return JoinCounts(row_count, matched_count, null_time_count, null_key_count, no_record_count, too_old_count)

    def _cast_key_column(self, session: DuckDBSession, entities: str, column: str, name: str) -> str:
        """Return SQL for the key `column`, quoted as `name`, in the type of its field. It is null if that rounds."""
        field = self._keys[column]
        sql_type, comparable_types = _KEY_TYPES[field.node.kind]
        (column_type,) = session.connection.sql(f"select {name} from {entities}").types
        if column_type.id not in comparable_types and session.fetch_value(f"select count({name}) from {entities}"):
            raise UsageError(
                f"cannot join the column `{column}`, of type {str(column_type).lower()}, to the {field.node.kind} "
                f"field `{field.path_text}` of {self.snapshot.repository.name}"
            )
        value = f"try_cast({name} as {sql_type})"
        may_round = sql_type == "hugeint" and column_type.id in _NUMBER_TYPES - _INTEGER_TYPES
        return f"if({name} = trunc({name}), {value}, null)" if may_round else value

    def _load_records(self, session: DuckDBSession) -> None:
        """Create `join_records`, with each interval in which a record that has a key was kept."""
        key_names = [f"key_{index}" for index in range(len(self._keys))]
        sql_types = [_KEY_TYPES[kind][0] for kind in self.key_kinds.values()]
        key = _pack_key([f"{name}::{sql_type}" for name, sql_type in zip(key_names, sql_types, strict=True)])
        has_key = " and ".join(f"{name} is not null" for name in key_names)
        session.execute(
            """create temp table join_records as
               select key, time as visible_from, time as kept_until, time as event_time, time as available_at,
                      time as read, time as line, time as part, time as ordinal, '' as id
               from join_entities limit 0"""
        )
        read_keys = partial(self.snapshot.read_part, keys=[field.key for field in self._keys.values()])
        with self.snapshot.resolve_statuses(history=True) as resolved:
            tables = (
                pa.table([*intervals.columns, *self._key_projection.select(rows)], intervals.schema.names + key_names)
                for intervals, rows in take_stored_rows(resolved.scan_kept_intervals(), read_keys)
            )
            for table in concatenate_tables(tables, _INSERT_BYTES):
                session.connection.register("join_batch", table)
                session.execute(
                    f"""insert into join_records by name
                        select * exclude ({", ".join(key_names)}), {key} as key from join_batch where {has_key}"""
                )
                session.connection.unregister("join_batch")

    def _create_output(self, session: DuckDBSession, output: str) -> int:
        schema = self.schema.insert(0, pa.field("row_index", pa.int64()))
        batches = session.fetch_batches("from join_matches where not is_too_old order by part, ordinal")

        def iterate_tables() -> Iterator[pa.Table]:
            for matches, rows in take_stored_rows(batches, self.snapshot.read_part):
                metadata = matches.select(list(_METADATA_COLUMNS)).columns
                yield pa.table([matches["row_index"], *self._projection.select(rows), *metadata], schema.names)

        with open_temporary_directory() as directory:
            with (path := directory / "matches.parquet").open("wb") as file:
                row_count = write_parquet(file, schema, iterate_tables())
            session.create_parquet_view("join_output", [path], None)
            session.execute(f"create temp table {output} as from join_output; drop view join_output")
        return row_count


class _Projection:
    """Selects fields, which may be nested, from stored rows."""

    def __init__(self, root: SchemaNode, fields: Iterable[_Field]) -> None:
        self._fields = list(fields)
        keys = dict.fromkeys(field.key for field in self._fields)
        self._columns = OutputColumns(root, [pa.field(key, root.fields[key].arrow_type) for key in keys])

    def get_type(self, field: _Field) -> pa.DataType:
        return _select_field(self._columns.schema.empty_table(), field).type

    def select(self, rows: pa.Table) -> list[pa.ChunkedArray]:
        table = self._columns.convert_rows(rows)
        return [_select_field(table, field) for field in self._fields]


def _select_field(table: pa.Table, field: _Field) -> pa.ChunkedArray:
    column_name, *nested_names = field.column_path
    return pc.struct_field(table[column_name], nested_names) if nested_names else table[column_name]


def _resolve_field(contract: Contract, dataset_name: str, path_text: str) -> _Field:
    try:
        path = contract.parse_path(path_text)
    except FieldPathError as error:
        raise UsageError(f"{dataset_name}: {error}") from None
    node, names = contract.schema_tree, []
    for segment in path:
        if not isinstance(segment, str):
            raise UsageError(f"{dataset_name}: `{path_text}` is inside a list or a map, so a record has many of it")
        names.append(get_column_names(node)[segment])
        node = node.fields[segment]
    return _Field(path_text, str(path[0]), tuple(names), node)


def _pack_key(values: Sequence[str]) -> str:
    """Return SQL for one value that compares as all of `values` do."""
    if len(values) == 1:
        return values[0]
    return f"struct_pack({', '.join(f'key_{index} := {value}' for index, value in enumerate(values))})"


def _match_records(session: DuckDBSession, max_age: timedelta | None) -> None:
    """Create `join_matches` from `join_entities` and `join_records`."""

    def create_table(name: str, stage: str, parameters: dict[str, int | None] | None = None) -> None:
        session.execute(f"create or replace temp table {name} as {load_query(f'join/{stage}')}", parameters)

    create_table("join_points", "entity_points")
    create_table("join_ranges", "visible_ranges", {"max_timestamp": MAX_TIMESTAMP})
    create_table("join_ranges", "best_ranges")
    session.execute("drop table join_records")
    session.execute("create temp table join_blocks (point bigint, priority bigint)")
    max_length = session.fetch_value("select coalesce(max(range_end - range_start), 0) from join_ranges")
    for level in reversed(range(max_length.bit_length())):
        create_table("join_blocks", "split_blocks", {"size": 1 << level})
    create_table("join_matches", "matches", {"max_age": None if max_age is None else max_age // MICROSECOND})
