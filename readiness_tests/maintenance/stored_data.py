"""Reads everything that a project has stored, so that a test can assert that a marker value is not in it."""

from hashlib import sha256

import pyarrow.parquet as pq
from sqlalchemy import inspect

from readiness_tests.support.workspace import read_all_stored_bytes


def read_stored_data(workspace):
    """Return the ledger's files (including SQLite's pages), the published files and every catalog row, as bytes."""
    with workspace.events.context.repository.read_catalog() as catalog:
        table_names = inspect(catalog.connection).get_table_names()
        rows = [catalog.connection.exec_driver_sql(f"select * from {name}").all() for name in table_names]
    file_contents = read_all_stored_bytes(workspace.directory / ".readiness", workspace.directory / "published")
    return file_contents + repr(rows).encode()


def confirms_id(project_directory, record_id):
    """Return True if a Parquet file of the ledger has the unkeyed id hash or lookup key of `record_id`."""
    id_hash = sha256(record_id.encode()).digest()[:16]
    guesses = {"id_hash": id_hash, "key": int.from_bytes(id_hash[:8], "little", signed=True)}
    tables = [pq.ParquetFile(path).read() for path in (project_directory / ".readiness").rglob("*.parquet")]
    return any(
        guess in table[name].to_pylist()
        for table in tables
        for name, guess in guesses.items()
        if name in table.schema.names
    )
