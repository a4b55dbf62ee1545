"""Fixtures: temporary projects whose dataset has the `inbound` contract for measurement data."""

import pytest

from readiness_tests.profiles.inbound.deliveries import InboundWorkspace


@pytest.fixture
def inbound_workspace(tmp_path):
    return InboundWorkspace(tmp_path / "project")


@pytest.fixture(scope="module")
def shared_workspace(tmp_path_factory):
    """One workspace for the tests that only call `readiness.check`, which stores nothing. Its contract loads once."""
    return InboundWorkspace(tmp_path_factory.mktemp("shared") / "project")
