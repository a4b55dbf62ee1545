"""The `consumers` of a field: who a path or a contract change affects."""

import json

import pytest
import yaml
from typer.testing import CliRunner

import readiness
from readiness.cli.app import app
from readiness.contract.consumers import list_consumers
from readiness.contract.versions import diff_contracts
from readiness_tests.support.validation import make_contract, make_object_schema
from readiness_tests.support.workspace import get_check_result

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
PROPERTIES = {
    "id": STRING,
    "user": make_object_schema(email=STRING, age=INTEGER),
    "username": STRING,
    "items": {"type": "array", "items": make_object_schema(price=INTEGER)},
}
SCHEMA = make_object_schema(**PROPERTIES)
FIELDS = {
    "user": {"consumers": "crm"},
    "user.email": {"consumers": ["newsletter"]},
    "items[].price": {"consumers": ["billing"]},
}
EVERY_CONSUMER = ["billing", "crm", "newsletter"]


@pytest.mark.parametrize(
    ("paths", "expected_consumers"),
    [
        (["user.email"], ["crm", "newsletter"]),
        (["user.age", "user.unlisted"], ["crm"]),
        (["user"], ["crm", "newsletter"]),
        (["items"], ["billing"]),
        (["username", "id"], []),
        ([None], EVERY_CONSUMER),
        ([], []),
    ],
)
def test_consumers_of_ancestors_and_descendants_apply(paths, expected_consumers):
    assert list_consumers(make_contract(SCHEMA, fields=FIELDS), paths) == expected_consumers


@pytest.mark.parametrize(
    ("properties", "keys", "expected_consumers"),
    [
        ({"user": make_object_schema(age=INTEGER)}, {"fields": {}}, ["crm", "newsletter"]),
        ({"id": STRING | {"maxLength": 3}}, {}, []),
        ({"user": PROPERTIES["user"] | {"description": "The buyer"}}, {}, []),
        ({}, {"id": "id"}, EVERY_CONSUMER),
        ({}, {"limits": {"depth": 100}}, []),
        ({}, {"rules": [{"name": "priced", "each": "items[]", "check": "price > 0"}]}, ["billing"]),
        ({}, {"aggregates": [{"name": "adults", "check": "avg(user.age) > 18"}]}, ["crm"]),
        ({}, {"aggregates": [{"name": "size", "check": "count(*) > 1"}]}, EVERY_CONSUMER),
        ({}, {"fields": FIELDS | {"user.age": {"role": "meta"}}}, ["crm"]),
    ],
)
def test_diff_names_affected_consumers(properties, keys, expected_consumers):
    new = make_contract(make_object_schema(**PROPERTIES | properties), **{"fields": FIELDS} | keys)
    diff = diff_contracts(make_contract(SCHEMA, fields=FIELDS), new)
    assert diff.changes and diff.consumers == expected_consumers


def test_changing_consumers_is_patch():
    new = make_contract(SCHEMA, fields={"user": {"consumers": "support"}, "id": {"consumers": "audit"}})
    diff = diff_contracts(make_contract(SCHEMA, fields=FIELDS), new)
    assert (diff.step, diff.consumers) == ("patch", [])


@pytest.mark.parametrize(
    ("fields", "expected_result"),
    [
        (FIELDS, "not_assessed"),
        (FIELDS | {"id": None}, "fail"),
        (FIELDS | {"id": None, "username": None, "user.age": None}, "pass"),
    ],
)
def test_consumers_alone_do_not_require_complete_registry(fields, expected_result):
    report = readiness.check([{"id": "a"}], contract=make_contract(SCHEMA, fields=fields))
    assert get_check_result(report, "registry") == expected_result


def test_diff_command_prints_consumers(tmp_path):
    for name, price_schema in (("old", INTEGER), ("new", STRING)):
        items = {"type": "array", "items": make_object_schema(price=price_schema)}
        (tmp_path / f"{name}.json").write_text(json.dumps(make_object_schema(**PROPERTIES | {"items": items})))
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump({"schema": f"{name}.json", "fields": FIELDS}))
    arguments = ["contract", "diff", str(tmp_path / "old.yaml"), str(tmp_path / "new.yaml")]
    assert "(affects billing)" in CliRunner().invoke(app, arguments).stdout
    diff = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert diff["consumers"] == diff["changes"][0]["consumers"] == ["billing"]
