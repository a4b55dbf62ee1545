"""DuckDB sessions for the package's own queries over index files. Users' SQL never runs here."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.errors import StorageError
from readiness.model.index import INDEX_SCHEMA
from readiness.storage.temporary_directories import open_temporary_directory

# Past this DuckDB spills to disk, so memory does not grow with the number of rows.
_MEMORY_BYTES_PER_THREAD = 100_000_000
_FETCH_BATCH_ROWS = 20_000
_ENGINE_CONFIG: dict[str, Any] = {
    "threads": 1,
    "async_threads": 0,  # The files are local, so handing a read to another thread only delays it.
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "preserve_insertion_order": False,
}
# Starting an engine takes as long as a small day's queries. An idle engine holds no data and no thread.
_idle_engines: SimpleQueue[duckdb.DuckDBPyConnection] = SimpleQueue()


@cache
def load_query(name: str) -> str:
    """Return the text of `sql/NAME.sql`."""
    return files("readiness").joinpath("sql", f"{name}.sql").read_text(encoding="utf-8")


@lru_cache(maxsize=512)
def _get_statement_cache(sql: str) -> list[duckdb.Statement]:
    """Return the list that holds the parsed statements of `sql`. Parsing takes a fifth of a small query's time."""
    return []


class DuckDBSession:
    """A connection to an empty in-memory database."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._memory_limit_bytes = 0

    def raise_memory_limit(self, limit_bytes: int) -> None:
        if limit_bytes > self._memory_limit_bytes:
            self._memory_limit_bytes = limit_bytes
            self.execute(f"set memory_limit = '{limit_bytes:d} bytes'")

    def execute(self, sql: str, parameters: Any = None) -> None:
        if not (statements := _get_statement_cache(sql)):
            statements[:] = self.connection.extract_statements(sql)
        for statement in statements:
            self.connection.execute(statement, parameters)

    def fetch_rows(self, sql: str, parameters: Any = None) -> list[Any]:
        self.execute(sql, parameters)
        return self.connection.fetchall()

    def fetch_value(self, sql: str, parameters: Any = None) -> Any:
        ((value,),) = self.fetch_rows(sql, parameters)
        return value

    def fetch_table(self, sql: str, parameters: Any = None) -> pa.Table:
        return self.connection.sql(sql, params=parameters).to_arrow_table()

    def fetch_batches(self, sql: str, parameters: Any = None) -> Iterator[pa.RecordBatch]:
        yield from self.connection.sql(sql, params=parameters).to_arrow_reader(_FETCH_BATCH_ROWS)

    def create_table(self, name: str, table: pa.Table) -> None:
        self.connection.from_arrow(table).create(name)

    def insert_rows(self, name: str, table: pa.Table) -> None:
        self.connection.from_arrow(table).insert_into(name)

    def create_parquet_view(self, name: str, paths: Sequence[Path], schema: pa.Schema | None = INDEX_SCHEMA) -> None:
        """Create or replace a view of Parquet files.

        It has the columns of `schema`, which are null where a file lacks them. With None, it has the first file's.
        """
        patterns = [glob.escape(str(path)) for path in paths]
        if schema is not None and not paths:
            self.connection.from_arrow(schema.empty_table()).create_view(name)
        elif schema is None or all(_read_column_names(path).issuperset(schema.names) for path in paths):
            literals = ", ".join("'{}'".format(pattern.replace("'", "''")) for pattern in patterns)
            # A view takes no parameters.
            self.connection.execute(
                f"create or replace view {name} as from read_parquet([{literals}], hive_partitioning = false)"
            )
        else:  # Only for files of storage format 1, because it slows down every query.
            merged = self.connection.read_parquet(patterns, hive_partitioning=False, union_by_name=True)
            empty = self.connection.from_arrow(schema.empty_table())
            columns = zip(empty.columns, empty.types, strict=True)
            merged.select(
                ", ".join(
                    name if name in merged.columns else f"null::{sql_type} as {name}" for name, sql_type in columns
                )
            ).create_view(name)


def _read_column_names(path: Path) -> set[str]:
    try:
        return set(pq.read_metadata(path).schema.names)
    except OSError, pa.ArrowException:  # The query reports it.
        return set()


@contextmanager
def open_session(thread_count: int = 2) -> Iterator[DuckDBSession]:
    """Yield a session. It has few threads, since each needs its own memory."""
    try:
        with _acquire_engine(thread_count) as engine, engine.cursor() as connection:
            session = DuckDBSession(connection)
            session.execute("use work; set enable_progress_bar = false")
            session.raise_memory_limit(_MEMORY_BYTES_PER_THREAD * thread_count)
            yield session
    except (duckdb.IOException, duckdb.InvalidInputException) as error:
        cause = str(error).splitlines()[0]
        raise StorageError(
            f"{cause}\nIf `erase` was running, retry the command. Otherwise run `readiness verify`."
        ) from None


@contextmanager
def _acquire_engine(thread_count: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield an engine with an empty database `work`."""
    try:
        engine = _idle_engines.get_nowait()
    except Empty:
        engine = duckdb.connect(config=_ENGINE_CONFIG)
    with open_temporary_directory() as spill_directory, ExitStack() as cleanup:
        cleanup.callback(engine.close)
        engine.execute("set temp_directory = ?", [str(spill_directory)])
        engine.execute(f"set threads = {thread_count:d}; attach ':memory:' as work")
        yield engine
        engine.execute("detach work; set threads = 1")
        if not any(spill_directory.glob("*")):  # An engine that has spilled cannot change its directory.
            cleanup.pop_all()
            _idle_engines.put(engine)
