"""Detect that another thread is blocked on the ledger's write lock."""

from readiness.storage import database

LOCK_WAITER_COUNT_SQL = """
    select count(*) from pg_locks join pg_database on database = pg_database.oid
    where not granted and datname = current_database()"""


def watch_lock_waiters(monkeypatch, catalog):
    """Return a function that returns True once a writer waits for the lock that `catalog` holds."""
    if catalog.connection.dialect.name == "postgresql":
        return lambda: catalog.connection.exec_driver_sql(LOCK_WAITER_COUNT_SQL).scalar() > 0
    # SQLite has no wait queue: a writer retries after each SQLITE_BUSY.
    is_lock_unavailable, results = database._is_lock_unavailable, []

    def record_result(error):
        results.append(result := is_lock_unavailable(error))
        return result

    monkeypatch.setattr(database, "_is_lock_unavailable", record_result)
    return lambda: any(results)
