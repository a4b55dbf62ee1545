"""Fixtures for the renderer tests: a contract (a schema with an id field), and a validation report under it."""

import pytest

import readiness
from readiness_tests.reporting.builders import write_contract


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    return write_contract(tmp_path_factory.mktemp("contract"), ["total"])


@pytest.fixture(scope="module")
def check_report(contract):
    """The report of `check` on one valid record and one record that has the wrong type."""
    records = [{"id": "a", "total": 1}, {"id": "b", "total": "SECRET"}]
    return readiness.check(reads=[{"store": "in.jsonl", "state": "ok", "records": records}], contract=contract)
