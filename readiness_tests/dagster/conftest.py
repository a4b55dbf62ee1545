"""The `deployment` fixture, which runs a project's Dagster definitions in the test process.

`workspace` is a temporary project with one dataset, `events`.
"""

import dagster as dg
import pytest

from readiness_tests.dagster.deployment import Deployment


@pytest.fixture
def deployment(workspace):
    """The workspace's definitions, which are loaded on first use, with an ephemeral instance."""
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield Deployment(workspace.directory, instance)
