"""A condition that DuckDB would widen by an implicit cast is refused, before `erase` deletes anything."""

import pytest

import readiness
from readiness_tests.support.workspace import DAY, Workspace, make_record


@pytest.fixture(scope="module")
def ingested_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("template") / "project")
    notes = ["42", "042", "41.6"]
    workspace.write_log(DAY, *(make_record(note, 42 + index, note=note) for index, note in enumerate(notes)))
    workspace.ingest()
    return workspace


@pytest.fixture
def ingested_workspace(ingested_template, tmp_path):
    return ingested_template.copy_to(tmp_path / "project")


@pytest.mark.parametrize(
    ("condition", "expected_message"),
    [
        ("n = 42 or 44", "must be true or false"),
        ("not n", "must be true or false"),
        ("note = 'x' or 'true'", "must be true or false"),
        ("len(list_filter([n], lambda x: x = 1 or 2)) > 0", "must be true or false"),
        ("note = 42", "in quotes"),
        ("-42 <> note", "in quotes"),
        ("note in (41.6, 7)", "in quotes"),
        ("n = '42.4'", "remove the quotes"),
        ("\"at\" > timestamp '2026-09-01T10:00:00-05:00'", "timestamptz"),
    ],
)
def test_coercing_condition_is_refused_in_erase_and_in_rule(ingested_workspace, condition, expected_message):
    with pytest.raises(readiness.UsageError, match=expected_message):
        ingested_workspace.events.erase(condition, why="request")
    assert len(ingested_workspace.read_kept_ids()) == 3
    with pytest.raises(readiness.ContractError, match=expected_message):
        ingested_workspace.write_contract(rules=[{"name": "some", "check": condition}])
        assert ingested_workspace.events.contract


@pytest.mark.parametrize(
    "condition", ["note = '42'", "n = '42'", "n = 42 or null", "n = 42 and starts_with(note, '4')"]
)
def test_exact_condition_erases_one_record(ingested_workspace, condition):
    ingested_workspace.events.erase(condition, why="request")
    assert ingested_workspace.read_kept_ids() == ["042", "41.6"]
