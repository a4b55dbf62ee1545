"""Scripted scenarios that assert the required result where the product gives a wrong one.

Each is a strict expected failure, and has an exclusion in model_exclusions.py.
"""

import pytest

from readiness_tests.reference_model.scenario_steps import get_values, write_migration
from readiness_tests.support.workspace import DAY, make_record


def mark_known_fault(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


@mark_known_fault("an expired record stays deleted if a migration lies between its first read and its return")
def test_expired_record_returns_through_later_migration(workspace):
    workspace.write_settings(retain="10d")
    workspace.write_contract(fields={"n": {"unit": "s"}})
    workspace.write_log(DAY, make_record("a", 1, at=f"{DAY}T12:00:00Z"), make_record("b", 2))
    workspace.ingest()
    workspace.advance_clock(days=2)
    workspace.events.expire(yes=True)
    write_migration(workspace, "2.0.0", 1000)
    workspace.write_settings(retain="90d")
    workspace.ingest()
    assert get_values(workspace) == {"a": 1000, "b": 2000}
