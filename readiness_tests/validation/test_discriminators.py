"""Findings under a `oneOf` or `anyOf` whose branches a `const` or `enum` field, the discriminator, tells apart."""

import json
from random import Random

import pytest

import readiness
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records

TEXT, INTEGER = {"type": "string"}, {"type": "integer", "minimum": 0}
CLICK = make_object_schema(type={"enum": ["click", "tap"]}, url=TEXT, state={"enum": ["new"]})
PURCHASE = make_object_schema(type={"const": "purchase"}, cents=INTEGER, state={"enum": ["paid", "refunded", "open"]})
BRANCHES = [CLICK | {"required": ["type", "url"]}, PURCHASE | {"required": ["type", "cents"]}]


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
@pytest.mark.parametrize(
    ("record", "expected_codes"),
    [
        ({"type": "purchase", "cents": "5"}, {"cents": "RD-TYPE"}),
        ({"type": "tap"}, {"url": "RD-MISSING"}),
        ({"type": "purchase", "cents": 5, "state": "new"}, {"state": "RD-VALUE"}),  # Valid in the other branch.
        ({"type": "scroll", "url": "/"}, {"type": "RD-VALUE"}),
        ({"type": 1}, {"type": "RD-TYPE"}),
        ({"cents": 5}, {"type": "RD-MISSING"}),
    ],
)
def test_finding_names_field_in_matching_branch(keyword, record, expected_codes):
    assert validate_record(make_contract({keyword: BRANCHES}), record).codes_by_path == expected_codes


def test_unknown_discriminator_value_lists_options_of_every_branch():
    (finding,) = validate_record(make_contract({"oneOf": BRANCHES}), {"type": "scroll"}).findings
    assert finding.expected == 'one of "click", "tap", "purchase"'


def test_referenced_branches_of_nullable_list_items_are_selected():
    items = {"oneOf": [{"type": "null"}, {"$ref": "#/$defs/click"}, {"$ref": "#/$defs/purchase"}]}
    schema = make_object_schema(events={"items": items}) | {"$defs": {"click": BRANCHES[0], "purchase": BRANCHES[1]}}
    record = {"events": [None, {"type": "purchase", "cents": -1}]}
    assert validate_record(make_contract(schema), record).codes_by_path == {"events[].cents": "RD-VALUE"}


def test_branches_without_discriminator_give_one_finding_for_the_value():
    contract = make_contract({"anyOf": [{"required": ["email"]}, {"required": ["phone"]}]})
    (finding,) = validate_record(contract, {}).findings
    assert finding.expected == "what the schema's anyOf allows"


def test_findings_equal_those_of_the_matching_branch_alone():
    def make_branch(name, version, field_schema):
        metadata = make_object_schema(name={"const": name}, version={"const": version})
        return make_object_schema(meta=metadata, value=field_schema) | {"required": ["value"]}

    branches = {("a", 1): TEXT, ("a", 2): INTEGER, ("b", 1): {"enum": ["x", 7]}, ("c", 3): {"enum": ["y"]}}
    branches = {key: make_branch(*key, field_schema) for key, field_schema in branches.items()}
    contract, random = make_contract({"oneOf": list(branches.values())}), Random(1)
    for (name, version), branch in branches.items():
        members = [{"value": random.choice(["x", "y", 7, -1, None, []])} for _ in range(20)] + [{}]
        records = [{"meta": {"name": name, "version": version}} | member for member in members]
        actual, expected = (
            [record.codes_by_path for record in validate_records(tested_contract, records)]
            for tested_contract in (contract, make_contract(branch))
        )
        assert actual == expected
        assert any(expected)


def test_snowplow_schema_loads_as_draft_4(tmp_path):
    schema = {
        "$schema": "http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#",
        "self": {"vendor": "com.example", "name": "purchase", "format": "jsonschema", "version": "1-0-0"},
        **make_object_schema(cents={"type": "integer", "minimum": 0, "exclusiveMinimum": True}),
    }
    (tmp_path / "1-0-0").write_text(json.dumps(schema))
    contract = readiness.load_contract(tmp_path / "1-0-0")
    assert [record.valid for record in validate_records(contract, [{"cents": 1}, {"cents": 0}])] == [True, False]
    assert (contract.schemas[0].draft, contract.schemas[0].warnings) == ("4", ())
