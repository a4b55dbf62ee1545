"""The descriptions of a contract's fields and of what validation does under it."""

import pytest

from readiness.reporting.contract_summary import list_fields, list_gate_topics, list_tolerances


@pytest.mark.parametrize(
    ("schema", "allowed_values", "empty_forms"),
    [
        ({"type": "string"}, [], ["empty text"]),
        ({"type": "string", "pattern": "^a*$"}, ["text that matches ^a*$"], ["empty text"]),
        ({"type": "string", "format": "date-time"}, ["the format date-time"], []),
        ({"enum": ["a", 1, None]}, ['"a"', "1"], ["null"]),
        ({"allOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, ["2"], []),
        ({"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, ["at least 1"], ["null"]),
        ({"oneOf": [{"const": "n/a"}, {"type": "integer"}]}, ['"n/a"', "any whole number"], []),
        ({"type": "array", "maxItems": 2, "items": {"type": "integer"}}, ["at most 2 items"], ["no items"]),
    ],
)
def test_required_field_has_allowed_values_and_empty_forms(workspace, schema, allowed_values, empty_forms):
    properties = {"value": schema}
    workspace.write_contract(
        {"required": ["value"], "properties": properties}, id=None, event_time=None, assembled_at=None
    )
    field = list_fields(workspace.events.contract)[0]
    assert (field.path, field.allowed_values, field.empty_forms) == ("value", allowed_values, empty_forms)


def test_optional_fields_may_be_absent_but_the_id_may_not(workspace):
    number = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    parent = {"type": "object", "required": ["b"], "properties": {"a": number, "b": number}}
    schema = {"properties": {"id": number, "parent": parent}}
    workspace.write_contract(schema, draft=4, event_time=None, assembled_at=None)
    fields = list_fields(workspace.events.contract)
    assert [field.empty_forms for field in fields] == [[], ["absent"], ["absent with its parent"]]
    assert fields[0].allowed_values == ["more than 0"]


def test_topics_follow_the_contract(workspace):
    rules = [{"name": "positive", "check": "n > 0", "code": "LOW"}]
    workspace.write_contract(duplicates={"latest_by": "n"}, rules=rules, codes={"LOW": {"level": "warn"}})
    effects = {topic.name: topic.effect for topic in list_gate_topics(workspace.events.contract)}
    assert effects["Consistency"] == "A record that violates a rule is kept with a warning."
    assert "latest valid version is kept" in effects["Duplicates"]
    assert effects["Allowlist"].startswith("The record is excluded,")


def test_tolerances_follow_the_settings(workspace):
    workspace.write_settings(tolerate={"records_valid": 0.001}, missing="ok", grace="2h", expect={"min_records": 5})
    text = " ".join(list_tolerances(workspace.events.settings.check_settings).values())
    for expected in ("up to 0.1% only warns", "does not fail", "2 h after its end", "at least 5 records"):
        assert expected in text
