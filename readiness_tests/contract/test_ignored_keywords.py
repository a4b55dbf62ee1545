"""Warnings, when a contract loads, about schema constraints that the validator ignores."""

import json

import pytest

from readiness import load_contract
from readiness.contract.ignored_keywords import find_ignored_constraints
from readiness.contract.loading import list_bundled_contracts
from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.validation import make_contract
from readiness_tests.support.workspace import DAY, SCHEMA, make_record


@pytest.mark.parametrize(
    ("schema", "draft", "accepted_value", "expected_message"),
    [
        ({"requierd": ["a"]}, "2020-12", {}, "did you mean `required`"),
        ({"Maximum": 1}, "2020-12", 2, "did you mean `maximum`"),
        ({"max": 1}, "2020-12", 2, "did you mean `maximum`"),
        ({"maximum:1": None}, "2020-12", 2, "did you mean `maximum`"),
        ({"min_length": 1}, "2020-12", "", "did you mean `minLength`"),
        ({"tpye": "string"}, "2020-12", 1, "did you mean `type`"),
        ({"additionalproperties": False}, "2020-12", {"a": 1}, "did you mean `additionalProperties`"),
        ({"anyOf": [{"items": {"enmu": [1]}}]}, "2020-12", [2], "did you mean `enum`"),
        ({"format": "datetime"}, "2020-12", "soon", "did you mean `date-time`"),
        ({"format": "timestamp"}, "2020-12", "soon", "did you mean `date-time`"),
        ({"format": "UUID"}, "2020-12", "a", "did you mean `uuid`"),
        ({"format": "uuid"}, "7", "a", "needs draft 2019-09"),
        ({"const": 1}, "4", 2, "needs draft 6"),
        ({"prefixItems": [{"type": "string"}]}, "7", [1], "needs draft 2020-12"),
        ({"$ref": "#/definitions/any", "maximum": 1}, "7", 2, "beside `$ref`"),
        ({"type": ["array", "null"], "maxLength": 1}, "2020-12", [1, 2], "did you mean `maxItems`"),
        ({"properties": {"additionalProperties": False}}, "2020-12", {"a": 1}, "one level up"),
        ({"type": "object", "price": {"type": "number"}}, "2020-12", {"price": ""}, "move it under `properties`"),
    ],
)
def test_ignored_constraint_logs_warning(caplog, schema, draft, accepted_value, expected_message):
    contract = make_contract({"properties": {"x": schema}, "definitions": {"any": {}}}, draft=draft)
    assert contract.schemas[0].validator.is_valid({"x": accepted_value})
    (message,) = caplog.messages
    assert expected_message in message


def test_field_names_data_and_extensions_log_no_warning(caplog):
    properties = {
        "requierd": {"const": {"Maximum": 1}, "default": {"tpye": 1}, "examples": [{"max": 1}]},
        "max": {"type": "integer", "format": "decimal38", "x-maximum": 1, "unit": "ms", "nullable": True},
        "min": {"type": ["string", "integer"], "format": "int64", "minimum": 1, "minLength": 1},
    }
    make_contract({"properties": properties, "self": {"vendor": "a"}, "$defs": {"group": {"A": {"type": "null"}}}})
    for name in list_bundled_contracts():
        load_contract(name)
    assert caplog.messages == []


def test_specification_test_suite_has_no_misspelt_keyword():
    files = [file for file in get_outside_path("json-schema-test-suite").rglob("*.json") if "2020-12" in str(file)]
    documents = [json.loads(file.read_bytes()) for file in files]
    schemas = [group["schema"] for document in documents if isinstance(document, list) for group in document]
    messages = [message for schema in schemas for _, message in find_ignored_constraints(schema, "2020-12")]
    assert len(schemas) > 300
    assert not [message for message in messages if "did you mean" in message and "unknown" in message]


def test_warning_names_line_of_referenced_file_once(tmp_path, caplog):
    (tmp_path / "schema.json").write_text('{"properties": {"a": {"$ref": "part.yaml"}}}')
    (tmp_path / "part.yaml").write_text("type: integer\nMaximum: 5\n")
    for _ in range(2):
        load_contract(tmp_path / "schema.json")
    (message,) = caplog.messages
    assert f"{tmp_path / 'part.yaml'}:2: unknown keyword `Maximum`" in message


def test_command_prints_warning_on_standard_error(workspace):
    workspace.write_contract(SCHEMA | {"requierd": ["note"]})
    workspace.write_log(DAY, make_record("a"))
    process = workspace.run_cli("check", workspace.get_log_path(DAY), "--contract", "contract", "--json")
    assert "schema.json:1: unknown keyword `requierd`" in process.stderr
    assert json.loads(process.stdout)["counts"]["kept"] == 1
