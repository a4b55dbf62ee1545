"""The fixtures that the tests of alerts, exports and published tables share."""

import pytest

from readiness_tests.export.delta_tables import publish_two_days
from readiness_tests.export.partitioned_outputs import ingest_two_days
from readiness_tests.support.processes import WebhookServer
from readiness_tests.support.workspace import Workspace


@pytest.fixture
def webhook_server():
    with WebhookServer() as server:
        yield server


@pytest.fixture(scope="session")
def two_day_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("two_days") / "project")
    ingest_two_days(workspace)
    return workspace


@pytest.fixture
def two_day_workspace(two_day_template, tmp_path):
    """A workspace that has ingested and published the records `a` and `b` on DAY, and `c` on NEXT_DAY."""
    return two_day_template.copy_to(tmp_path / "project")


@pytest.fixture(scope="session")
def delta_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("delta") / "project")
    publish_two_days(workspace)
    return workspace


@pytest.fixture
def delta_workspace(delta_template, tmp_path):
    """A workspace whose Delta table has INITIAL_ROWS at version 1. A URL must escape its path."""
    workspace = delta_template.copy_to(tmp_path / "my project")
    workspace.advance_clock(hours=1)
    return workspace
