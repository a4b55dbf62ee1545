"""Opens a Dagster instance's event log for writing thousands of events."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dagster as dg
from dagster._core.storage.event_log import EventLogStorage, SqliteEventLogStorage
from dagster._core.storage.sql import create_engine
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS


class _PooledSqliteStorage(SqliteEventLogStorage):
    """The base class opens, checkpoints and closes a database up to three times for each event."""

    def __init__(self, base_directory: str) -> None:
        self.engines: dict[str, Any] = {}  # By shard.
        super().__init__(base_directory)

    def _connect(self, shard: str) -> AbstractContextManager[Any]:  # type: ignore[override]
        if shard not in self.engines:
            with super()._connect(shard):  # Creates the shard's tables.
                options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
                self.engines[shard] = create_engine(self.conn_string_for_shard(shard), connect_args=options)
        return self.engines[shard].begin()  # type: ignore[no-any-return]


@contextmanager
def open_event_storage(instance: dg.DagsterInstance) -> Iterator[EventLogStorage]:
    """Yield the instance's event log storage, or for SQLite an equivalent that keeps its connections open."""
    if type(instance.event_log_storage) is not SqliteEventLogStorage:
        yield instance.event_log_storage
        return
    storage = _PooledSqliteStorage(instance.event_log_storage._base_dir)
    storage.register_instance(instance)
    try:
        yield storage
    finally:
        for engine in storage.engines.values():
            engine.dispose()
