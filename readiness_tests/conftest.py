"""Fixtures for all tests: temporary projects, and PostgreSQL, Redis and S3 servers.

A *workspace* is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `require_server` returns the URL of a test server, and skips the test if there is none.
"""

import gc
import uuid
from collections import Counter

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from readiness_tests.support.requirements import require_server
from readiness_tests.support.workspace import Workspace


def pytest_configure():
    gc.set_threshold(100_000)  # As in the command.


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, since scanning them is slow."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `extended` each case that has one of the parameter values of its `extended_with` mark."""
    for item in items:
        for mark in item.iter_markers("extended_with"):
            if any(value in mark.args for value in item.callspec.params.values()):
                item.add_marker("extended")


def pytest_unconfigure(config):
    """End the output with one line that gives the number of skipped tests for each reason."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or hasattr(config, "workerinput") or config.option.collectonly:
        return
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reporter.stats.get("skipped", ()))
    summary = "; ".join(f"{count} because {reason}" for reason, count in reasons.most_common())
    reporter.write_line(f"Skipped {summary}. See .ci/install." if reasons else "Skipped nothing.")


@pytest.fixture
def new_postgres():
    """A function that creates an empty PostgreSQL database and returns its URL."""
    url = make_url(require_server("POSTGRES"))
    engine = create_engine(url.set(drivername="postgresql+psycopg"), poolclass=NullPool, isolation_level="AUTOCOMMIT")
    names = []

    def create():
        names.append(f"test_{uuid.uuid4().hex}")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"create database {names[-1]}")
        return url.set(database=names[-1]).render_as_string(hide_password=False)

    yield create
    with engine.connect() as connection:
        for name in names:
            connection.exec_driver_sql(f"drop database {name} with (force)")


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request):
    """A function that returns a project's `database` setting: a new PostgreSQL URL, or None for SQLite."""
    return request.getfixturevalue("new_postgres") if request.param == "postgresql" else lambda: None


@pytest.fixture
def redis_url():
    return require_server("REDIS")


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The project's `s3` settings, a filesystem and a new bucket. Explicit keys and region prevent any discovery."""
    from pyarrow.fs import S3FileSystem

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    keys = {"region": "us-east-1", "access_key": "tests", "secret_key": "tests-secret"}
    filesystem = S3FileSystem(endpoint_override=require_server("S3"), allow_bucket_creation=True, **keys)
    bucket = f"test-{uuid.uuid4().hex}"
    filesystem.create_dir(bucket)
    return {"endpoint": require_server("S3"), **keys}, filesystem, bucket


@pytest.fixture
def workspace(tmp_path):
    """A temporary project on SQLite."""
    return Workspace(tmp_path / "project")


@pytest.fixture
def any_workspace(tmp_path, new_database):
    """A temporary project. The test runs once on SQLite and once on PostgreSQL."""
    return Workspace(tmp_path / "project", database=new_database())


@pytest.fixture
def postgres_workspace(tmp_path, new_postgres):
    """A temporary project on PostgreSQL, for a feature whose other tests run on SQLite."""
    return Workspace(tmp_path / "project", database=new_postgres())
