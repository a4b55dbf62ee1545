"""The audit log: a hash chain with one entry for each commit. An entry hashes the SQL rows of its commit."""

import getpass
import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, insert, select

from readiness.storage import tables

AuditEntry = dict[str, Any]
_SELECT_ENTRY_HASH = select(tables.audit.c.sha256).filter_by(commit=bindparam("commit"))


def get_operator() -> str:
    try:
        return os.environ.get("READINESS_OPERATOR") or getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"


def hash_entry(entry_json: str) -> str:
    return hashlib.sha256(entry_json.encode()).hexdigest()


def hash_rows(table: Table, rows: Iterable[Mapping[str, Any]]) -> str:
    """Hash rows that are keyed by Python name, under their stored column names and in any order.

    Nulls are left out, so that a migration can add a column without breaking the chain.
    """
    stored_names = {column.key: str(column.name) for column in table.columns}
    stored_rows = ({stored_names[key]: value for key, value in row.items() if value is not None} for row in rows)
    encoded_rows = sorted(msgspec.json.encode(row, order="sorted") for row in stored_rows)
    return hashlib.sha256(b"\n".join(encoded_rows)).hexdigest()


def append_entry(connection: Connection, entry: AuditEntry) -> None:
    entry_json = msgspec.json.encode(entry).decode()
    row = {"commit": entry["commit"], "entry": entry_json, "sha256": hash_entry(entry_json)}
    connection.execute(insert(tables.audit), row)


def get_entry_hash(connection: Connection, commit: int) -> str | None:
    sha256: str | None = connection.scalar(_SELECT_ENTRY_HASH, {"commit": commit})
    return sha256


def read_entries(connection: Connection, commits: Iterable[int] | None = None) -> list[AuditEntry]:
    """Return the entries, oldest first. Each gets the key `sha256`, the hash of its compact JSON without that key."""
    statement = select(tables.audit.c.entry, tables.audit.c.sha256).order_by(tables.audit.c.commit)
    if commits is not None:
        statement = statement.where(tables.is_in(tables.audit.c.commit, commits))
    return [
        msgspec.json.decode(entry_json) | {"sha256": sha256} for entry_json, sha256 in connection.execute(statement)
    ]
