"""The connection options and lock statements for a PostgreSQL catalog, whatever the server's own defaults are."""

from sqlalchemy import URL, Connection

# With these, either end of a connection detects within a minute that the other's machine or network is gone.
_KEEPALIVE_IDLE_SECONDS, _KEEPALIVE_INTERVAL_SECONDS, _KEEPALIVE_COUNT = 30, 10, 3
# Keepalives are not sent while data is unacknowledged, so that case needs its own timeout.
_TCP_USER_TIMEOUT_MILLIS = (_KEEPALIVE_IDLE_SECONDS + _KEEPALIVE_INTERVAL_SECONDS * _KEEPALIVE_COUNT) * 1000
_CLIENT_DEFAULTS = {
    "keepalives_idle": str(_KEEPALIVE_IDLE_SECONDS),
    "keepalives_interval": str(_KEEPALIVE_INTERVAL_SECONDS),
    "keepalives_count": str(_KEEPALIVE_COUNT),
    "tcp_user_timeout": str(_TCP_USER_TIMEOUT_MILLIS),
}
_LOCK_HOLDER_SETTINGS = {
    "tcp_keepalives_idle": _KEEPALIVE_IDLE_SECONDS,
    "tcp_keepalives_interval": _KEEPALIVE_INTERVAL_SECONDS,
    "tcp_keepalives_count": _KEEPALIVE_COUNT,
    "tcp_user_timeout": _TCP_USER_TIMEOUT_MILLIS,
    "idle_in_transaction_session_timeout": 0,  # The holder sends no SQL while it processes and uploads files.
}


def add_connection_options(url: URL) -> URL:
    """Return `url` with the driver, the UTF-8 client encoding, and the keepalive options that it does not set."""
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    # By default the client has the database's encoding, and for SQL_ASCII the driver returns text as bytes.
    return url.set(query={**_CLIENT_DEFAULTS, **url.query, "client_encoding": "utf8"})


def build_lock_statement(connection: Connection, keys: tuple[int, ...], timeout_seconds: int) -> str:
    """Return the SQL that begins a transaction and takes the advisory lock `keys`, or fails with a lock timeout.

    The settings are local to the transaction, so they also work through a connection pooler.
    """
    settings = _LOCK_HOLDER_SETTINGS | {"statement_timeout": 0, "lock_timeout": timeout_seconds * 1000}
    if (connection.dialect.server_version_info or ()) >= (17,):
        settings["transaction_timeout"] = 0
    statements = [
        "begin isolation level read committed",
        *(f"set local {name} = {value}" for name, value in settings.items()),
        f"select pg_advisory_xact_lock({', '.join(map(str, keys))})",
        "set local lock_timeout to default",
        "set local statement_timeout to default",
    ]
    return "; ".join(statements)
