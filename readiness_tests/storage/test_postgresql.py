"""A catalog on PostgreSQL, in databases whose encoding and timeouts are not the defaults."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, make_url

import readiness
from readiness.storage.dataset_lock import lock_dataset
from readiness_tests.support.processes import wait_until
from readiness_tests.support.requirements import require_server
from readiness_tests.support.workspace import DAY, Workspace, make_record

LOCKS = {
    "ledger": lambda workspace: workspace.events.context.repository.lock_catalog(),
    "dataset": lambda workspace: lock_dataset(workspace.events.context.repository),
}


@pytest.fixture
def admin():
    """A connection to the server's own database."""
    url = make_url(require_server("POSTGRES")).set(drivername="postgresql+psycopg")
    with create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        yield connection


def recreate_database(admin, url, encoding):
    name = make_url(url).database
    admin.exec_driver_sql(f"drop database {name}")
    admin.exec_driver_sql(f"create database {name} template template0 locale 'C' encoding '{encoding}'")


def show_setting(connection, name):
    return connection.exec_driver_sql(f"show {name}").scalar_one()


@pytest.mark.parametrize(
    ("encoding", "url_query", "text"),
    [("SQL_ASCII", "", "é日本"), ("LATIN1", "", "é"), ("UTF8", "?client_encoding=LATIN1", "é日本")],
)
def test_text_is_preserved_in_any_encoding(tmp_path, new_postgres, admin, encoding, url_query, text):
    recreate_database(admin, url := new_postgres(), encoding)
    workspace = Workspace(tmp_path / "project", database=url + url_query)
    workspace.write_settings(files="logs/{day}/*")
    workspace.write_log(f"{DAY}/{text}.jsonl", make_record("a"))
    workspace.ingest(why=text)
    workspace.reopen()
    assert [source.store for source in workspace.events.explain("a").copies] == [f"logs/{DAY}/{text}.jsonl"]
    assert workspace.project.audit()[0]["why"] == text
    assert workspace.project.verify().problems == []


def test_text_outside_database_encoding_is_storage_error(tmp_path, new_postgres, admin):
    recreate_database(admin, url := new_postgres(), "LATIN1")
    workspace = Workspace(tmp_path / "project", database=url)
    with pytest.raises(readiness.StorageError, match="LATIN1"):
        workspace.ingest(why="日本")
    assert workspace.project.audit() == []


@pytest.mark.parametrize("open_lock", LOCKS.values(), ids=LOCKS)
def test_server_timeouts_end_neither_lock_wait_nor_lock(tmp_path, new_postgres, admin, open_lock):
    workspace = Workspace(tmp_path / "project", database=(url := new_postgres()))
    workspace.write_log(DAY, make_record("a"))
    workspace.project.audit()  # This creates the tables.
    database_name = make_url(url).database
    timeout_names = "'statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout'"
    for name in admin.exec_driver_sql(f"select name from pg_settings where name in ({timeout_names})").scalars():
        admin.exec_driver_sql(f"alter database {database_name} set {name} = '1s'")
    select_long_waits = f"""select from pg_stat_activity where datname = '{database_name}'
        and wait_event = 'advisory' and query_start < now() - interval '1.2s'"""
    with ThreadPoolExecutor() as executor:
        with open_lock(workspace) as catalog:
            ingest = executor.submit(workspace.ingest)
            wait_until(lambda: ingest.done() or admin.exec_driver_sql(select_long_waits).rowcount)
            assert show_setting(catalog.connection, "statement_timeout") == "1s"
        assert ingest.result().counts.kept == 1


@pytest.mark.parametrize("open_lock", LOCKS.values(), ids=LOCKS)
def test_both_ends_of_lock_connection_have_keepalives(tmp_path, new_postgres, open_lock):
    workspace = Workspace(tmp_path / "project", database=f"{new_postgres()}?keepalives_count=7")
    with open_lock(workspace) as catalog:
        names = ("tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_keepalives_count", "tcp_user_timeout")
        assert [show_setting(catalog.connection, name) for name in names] == ["30", "10", "3", "60000"]
        descriptor = catalog.connection.connection.driver_connection.fileno()
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as client_socket:
            options = (socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
            assert [client_socket.getsockopt(socket.IPPROTO_TCP, option) for option in options] == [10, 7]


def test_ingest_survives_the_loss_of_its_connection_during_a_read(postgres_workspace, admin):
    database_name = make_url(postgres_workspace.project_settings["database"]).database
    client_backends = f"pg_stat_activity where datname = '{database_name}' and backend_type = 'client backend'"
    terminated_counts = []

    def terminate_connections(*_):
        if not terminated_counts:
            # The backend of a closed connection exits asynchronously.
            wait_until(lambda: admin.exec_driver_sql(f"select count(*) from {client_backends}").scalar() <= 1)
            sql = f"select count(pg_terminate_backend(pid)) from {client_backends}"
            terminated_counts.append(admin.exec_driver_sql(sql).scalar())
            time.sleep(1.1)  # A connection that was used more recently is trusted.

    postgres_workspace.write_log(DAY, make_record("a"))
    report = postgres_workspace.ingest(progress=terminate_connections)
    assert (terminated_counts, report.counts.kept) == ([1], 1)
