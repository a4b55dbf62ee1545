"""The catalog's database, SQLite or PostgreSQL: connections, the write lock and schema migrations.

The catalog stores commits and file metadata. Together with the Parquet files that it lists, it forms a ledger.
"""

import logging
import secrets
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, insert, inspect, make_url, select, update
from sqlalchemy.exc import ArgumentError, OperationalError, SQLAlchemyError
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_fixed

from readiness.common.errors import RECOVERY_NOTE, SettingsError, StorageError
from readiness.common.user_paths import expand_user
from readiness.config.reserved_paths import DEFAULT_DATABASE_URL
from readiness.storage import permissions, postgresql, tables

# The ledger's format number is the number of these that were applied.
MIGRATIONS = ("0001_ledger", "0002_snapshots", "0003_feeds")
_ADVISORY_LOCK_KEY = 0x72656164  # Unlike a row lock, an advisory lock exists before the first migration.
# A SQLite commit waits for the running statements of readers, and they wait for it.
_BUSY_TIMEOUT_SECONDS = 60
_LOCK_WARNING_INTERVAL_SECONDS = 30
_MAX_IDLE_SECONDS = 1  # A server may have closed a connection that was idle for longer.
_POSTGRESQL_LOCK_NOT_AVAILABLE = "55P03"
logger = logging.getLogger(__name__)


class LedgerRow(NamedTuple):
    id: str
    secret: str  # The key, in hex, of the HMACs of erased records.
    last_format_1_commit: int  # 0 for a ledger that was created in a later format.


class _ThreadState(threading.local):
    shared_connection: Connection | None = None
    last_use_time = 0.0  # On the monotonic clock.


class Database:
    def __init__(self, url: str | None, project_directory: Path) -> None:
        try:
            parsed_url = make_url((url or DEFAULT_DATABASE_URL).replace("postgres://", "postgresql://", 1))
        except ArgumentError, ValueError:
            raise SettingsError(
                "`database` is not a SQLAlchemy URL, such as postgresql://user@host/name or sqlite:///ledger.sqlite"
            ) from None
        self._sqlite_file = None
        if parsed_url.get_backend_name() == "sqlite" and parsed_url.database not in (None, "", ":memory:"):
            self._sqlite_file = project_directory / expand_user(str(parsed_url.database))
            parsed_url = parsed_url.set(database=str(self._sqlite_file))
        elif parsed_url.get_backend_name() != "postgresql":
            raise SettingsError("`database` must be PostgreSQL or a SQLite file")
        else:
            parsed_url = postgresql.add_connection_options(parsed_url)
        self._thread_state = _ThreadState()
        self._display_name = parsed_url.set(query={}).render_as_string(hide_password=True)
        try:
            self._engine = _create_engine(parsed_url)
        except ImportError, ArgumentError:
            raise SettingsError(
                "the PostgreSQL driver is not installed; install readiness with its `postgres` extra"
            ) from None

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection without a transaction: history is append-only, and readers filter it by commit."""
        with self._translate_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def connect_for_reading(self) -> Iterator[Connection]:
        """Like `connect`, but the connection may be shared, so the caller must take no lock on it."""
        state = self._thread_state
        if not (connection := state.shared_connection):
            with self.connect() as connection:
                yield connection
            return
        with self._translate_errors():
            is_stale = not self._sqlite_file and time.monotonic() - state.last_use_time > _MAX_IDLE_SECONDS
            if is_stale or connection.invalidated:
                connection.invalidate()
                connection.rollback()  # The next statement connects again.
            state.last_use_time = time.monotonic()
            yield connection

    @contextmanager
    def share_connection(self) -> Iterator[None]:
        """Let this thread's reads in the block use one connection. Connecting takes longer than most queries."""
        state = self._thread_state
        with self.connect_for_reading() as connection:
            outer_connection, state.shared_connection = state.shared_connection, connection
            state.last_use_time = time.monotonic()
            try:
                yield
            finally:
                state.shared_connection = outer_connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StorageError(f"the database {self._display_name} failed: {cause}\n{RECOVERY_NOTE}") from None

    @contextmanager
    def lock_for_writing(self) -> Iterator[Connection]:
        """Yield a transaction that holds the ledger's one write lock, for which it waits without a timeout."""
        with self.connect() as connection:
            start_time = time.monotonic()
            if self._sqlite_file:
                _lock_sqlite(connection)
            else:
                acquire_advisory_lock(connection, _ADVISORY_LOCK_KEY)
            logger.debug("Acquired the write lock after %.3f s", time.monotonic() - start_time)
            yield connection  # On an error, closing the connection rolls back.
            connection.exec_driver_sql("commit")

    def create_sqlite_file(self, storage_directory: Path | None) -> None:
        """Create a missing SQLite file with the permissions of `storage_directory` or, without one, as private."""
        if not (file := self._sqlite_file) or file.exists():
            return
        file = file.resolve()
        if storage_directory and file.is_relative_to(storage_directory):
            permissions.create_directory(file.parent, storage_directory)
        else:
            permissions.create_directory(file.parent, file.parent)
        with suppress(FileExistsError):
            file.touch(0o600, exist_ok=False)
            if storage_directory and storage_directory.is_dir():
                permissions.inherit_file_mode(file, storage_directory)

    def migrate_schema(self, format_1_settings: Mapping[str, str]) -> LedgerRow:
        """Apply the missing migrations in one transaction.

        Args:
            format_1_settings: By dataset, the check settings as JSON that the commits of format 1 are to have.
        """
        with self.connect() as connection:
            format_number = self._read_format_number(connection)
            if self._sqlite_file:
                _use_rollback_journal(connection)
            if format_number == len(MIGRATIONS):
                return _read_ledger_row(connection)
        with self.lock_for_writing() as connection:
            for format_number in range(self._read_format_number(connection) + 1, len(MIGRATIONS) + 1):
                _apply_migration(connection, format_number, format_1_settings)
            return _read_ledger_row(connection)

    def _read_format_number(self, connection: Connection) -> int:
        """Return 0 for an empty database."""
        if not inspect(connection).has_table("ledger"):
            return 0
        format_number: int = connection.execute(select(tables.ledger.c.format)).scalar_one()
        if format_number > len(MIGRATIONS):
            raise StorageError(
                f"the ledger in {self._display_name} was written by a later version of readiness; upgrade readiness"
            )
        return format_number


@lru_cache(maxsize=16)
def _create_engine(url: URL) -> Engine:
    """Projects with one database share an engine, and so its compiled statements."""
    # No pool, so that an idle process holds no connection and survives a server restart.
    return create_engine(
        url,
        poolclass=NullPool,
        hide_parameters=True,
        json_deserializer=msgspec.json.decode,
        isolation_level="AUTOCOMMIT",
        connect_args={"timeout": _BUSY_TIMEOUT_SECONDS} if url.get_backend_name() == "sqlite" else {},
    )


def _read_ledger_row(connection: Connection) -> LedgerRow:
    return LedgerRow(*connection.execute(select(*(tables.ledger.c[name] for name in LedgerRow._fields))).one())


def _apply_migration(connection: Connection, format_number: int, format_1_settings: Mapping[str, str]) -> None:
    name = MIGRATIONS[format_number - 1]
    _execute_script(connection, f"{name}.sql")
    _execute_script(connection, f"{name}.{connection.dialect.name}.sql")
    if format_number == 1:
        connection.execute(insert(tables.ledger).values(id=str(uuid.uuid4()), format=1))
    elif format_number == 2:
        connection.execute(update(tables.ledger).values(secret=secrets.token_hex(32)))
        for dataset_name in format_1_settings.keys() & connection.scalars(select(tables.commits.c.dataset).distinct()):
            row = {"dataset": dataset_name, "body": format_1_settings[dataset_name]}
            connection.execute(insert(tables.format_1_settings).values(row))
    connection.execute(update(tables.ledger).values(format=format_number))


def _use_rollback_journal(connection: Connection) -> None:
    """Leave the write-ahead log of storage format 1, with which even a reader needs write access and disk space."""
    # The change fails while another connection is open, and is then made by a later command.
    with _disable_busy_timeout(connection), suppress(OperationalError):
        connection.exec_driver_sql("pragma journal_mode = delete").close()


@contextmanager
def _disable_busy_timeout(connection: Connection) -> Iterator[None]:
    connection.exec_driver_sql("pragma busy_timeout = 0").close()
    yield  # After an error or Ctrl-C the connection is discarded.
    connection.exec_driver_sql(f"pragma busy_timeout = {_BUSY_TIMEOUT_SECONDS * 1000}").close()


def _lock_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql("pragma foreign_keys = on")
    connection.exec_driver_sql("pragma synchronous = extra")  # The deletion of the journal is the commit, so sync it.
    connection.exec_driver_sql("pragma cache_spill = off")  # A spill would block readers until the commit.
    with _disable_busy_timeout(connection):  # Ctrl-C cannot interrupt SQLite's own wait.
        _wait_for_lock(connection, "begin immediate")


def acquire_advisory_lock(connection: Connection, *keys: int) -> None:
    """Begin a PostgreSQL transaction that holds the advisory lock `keys`, for which it waits without a timeout."""
    _wait_for_lock(connection, postgresql.build_lock_statement(connection, keys, _LOCK_WARNING_INTERVAL_SECONDS))


def _wait_for_lock(connection: Connection, statement: str) -> None:
    """Repeat `statement` until no other writer holds the lock, and log a long wait."""
    next_warning_seconds = _LOCK_WARNING_INTERVAL_SECONDS

    def prepare_retry(state: RetryCallState) -> None:
        nonlocal next_warning_seconds
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("rollback")
        if (elapsed_seconds := state.seconds_since_start or 0) >= next_warning_seconds:
            logger.warning("Waiting for another writer to release the write lock, for %d s so far", elapsed_seconds)
            next_warning_seconds += _LOCK_WARNING_INTERVAL_SECONDS

    Retrying(retry=retry_if_exception(_is_lock_unavailable), wait=wait_fixed(0.01), before_sleep=prepare_retry)(
        lambda: connection.exec_driver_sql(statement).close()
    )


def _is_lock_unavailable(error: BaseException) -> bool:
    cause = error.orig if isinstance(error, OperationalError) else None
    is_sqlite_busy = getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    return is_sqlite_busy or getattr(cause, "sqlstate", None) == _POSTGRESQL_LOCK_NOT_AVAILABLE


def _execute_script(connection: Connection, name: str) -> None:
    """Run a migration script, if it exists, inside the current transaction."""
    script_file = files("readiness").joinpath("sql", "migrations", name)
    if not script_file.is_file():
        return
    script = script_file.read_text(encoding="utf-8")
    # SQLite's `executescript` would commit the transaction first.
    for statement in _split_sqlite_script(script) if connection.dialect.name == "sqlite" else [script]:
        connection.exec_driver_sql(statement)


def _split_sqlite_script(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
