"""Tests of the version step that each contract change requires, and of when a migration is required.

A *contract* is a JSON Schema plus a `contract.yaml` with the id field, time fields, limits and SQL rules. The *step* is
the SemVer component that must increase. A *migration* is SQL that converts stored records to a new MAJOR version
(`forward`) and back (`rollback`). In a diff, `needs` is the lowest acceptable version, and `obstacles` are problems
that no version number resolves, such as a missing migration.
"""

import json
from itertools import count

import pytest
import yaml

from readiness.common.errors import ContractError
from readiness.contract import load_contract
from readiness.contract.contract import Contract
from readiness.contract.schema_tree import Wildcard
from readiness.contract.spec import ContractSpec
from readiness.contract.versions import diff_contracts, parse_migration_steps, require_valid_successor

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
TIMESTAMP = STRING | {"format": "date-time"}


def make_object_schema(required=(), **fields):
    return {"type": "object", "properties": fields} | ({"required": list(required)} if required else {})


def make_tagged_schema(tag, **fields):
    return make_object_schema(["tag"], tag={"const": tag}, **fields)


ORDER_SCHEMA = make_object_schema(
    id=STRING,
    ts=TIMESTAMP,
    at=INTEGER,
    total=NUMBER,
    items={"type": "array", "items": make_object_schema(price=NUMBER)},
)


@pytest.fixture
def make_contract(tmp_path):
    """Return a function that writes a contract to a new directory and loads it."""
    directory_indexes = count()

    def make_contract(schema=ORDER_SCHEMA, version="1.0.0", **spec):
        directory = tmp_path / str(next(directory_indexes))
        directory.mkdir()
        (directory / "schema.json").write_text(json.dumps(schema))
        spec = {"name": "orders", "version": version, "schema": "schema.json"} | spec
        (directory / "contract.yaml").write_text(yaml.safe_dump(spec))
        return load_contract(directory)

    return make_contract


@pytest.mark.parametrize(
    ("old", "new", "expected_step"),
    [
        (STRING, STRING, "none"),
        (STRING, STRING | {"description": "d", "default": "x", "examples": ["x"], "x-owner": "me"}, "patch"),
        (STRING, {"allOf": [{"type": ["string"]}]}, "patch"),
        ({"enum": ["a", "b"]}, {"enum": ["b", "a"]}, "patch"),
        (STRING, STRING | {"format": "unknown-format"}, "patch"),
        (make_object_schema(a=STRING), make_object_schema(a=STRING, b=STRING), "minor"),
        (make_object_schema(a=STRING), make_object_schema(a=STRING, b=make_object_schema(["c"], c=STRING)), "minor"),
        (make_object_schema(a=STRING) | {"additionalProperties": False}, make_object_schema(a=STRING), "minor"),
        ({"const": "a"}, {"enum": ["a", "b"]}, "minor"),
        (INTEGER | {"maximum": 5}, INTEGER | {"maximum": 6}, "minor"),
        (INTEGER | {"exclusiveMinimum": 0}, INTEGER | {"minimum": 0}, "minor"),
        (INTEGER | {"multipleOf": 10}, INTEGER | {"multipleOf": 5}, "minor"),
        (STRING | {"pattern": "^a", "minLength": 1}, STRING, "minor"),
        (
            {"oneOf": [make_tagged_schema("a"), make_tagged_schema("b")]},
            {"oneOf": [make_tagged_schema("b"), make_tagged_schema("a", n=INTEGER), make_tagged_schema("c")]},
            "minor",
        ),
        (
            {"allOf": [make_object_schema(a=STRING)], "unevaluatedProperties": False},
            {"allOf": [make_object_schema(a=STRING, b=STRING)], "unevaluatedProperties": False},
            "minor",
        ),
        (make_object_schema(a=STRING, b=STRING), make_object_schema(a=STRING), "major"),
        (make_object_schema(a=STRING), make_object_schema(["b"], a=STRING, b=STRING), "major"),
        (make_object_schema(a=STRING), make_object_schema(["a"], a=STRING), "major"),
        (make_object_schema(["a"], a=STRING), make_object_schema(a=STRING), "major"),
        (make_object_schema(a=STRING), make_object_schema(a=STRING, b=False), "major"),
        (INTEGER, NUMBER, "major"),
        (STRING, {"type": ["string", "null"]}, "major"),
        (TIMESTAMP, STRING, "major"),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "major"),
        ({"enum": [1, "a"]}, {"enum": [True, "a"]}, "major"),
        (INTEGER | {"minimum": 0}, INTEGER | {"exclusiveMinimum": 0}, "major"),
        (STRING | {"pattern": "^a"}, STRING | {"pattern": "^b"}, "major"),
        ({"type": "object"}, make_object_schema(a=STRING), "major"),
        (
            make_object_schema(a=STRING) | {"additionalProperties": STRING},
            make_object_schema(a=STRING, b=INTEGER),
            "major",
        ),
        (
            {"allOf": [make_object_schema(a=STRING), make_object_schema(b=STRING)]},
            {"allOf": [make_object_schema(a=STRING), make_object_schema(a={"maxLength": 1}, b=STRING)]},
            "major",
        ),
        ({"not": {"maximum": 5}}, {"not": {"maximum": 6}}, "major"),
        ({"oneOf": [{"maximum": 5}, {"minimum": 7}]}, {"oneOf": [{"maximum": 8}, {"minimum": 7}]}, "major"),
        ({"if": {"maximum": 5}, "then": {"multipleOf": 2}}, {"if": {"maximum": 9}, "then": {"multipleOf": 2}}, "major"),
        (
            make_object_schema(a=STRING, b=STRING),
            make_object_schema(a=STRING, b=STRING) | {"dependentRequired": {"a": ["b"]}},
            "major",
        ),
    ],
)
def test_schema_change_has_expected_step(make_contract, old, new, expected_step):
    old_contract, new_contract = make_contract(make_object_schema(x=old)), make_contract(make_object_schema(x=new))
    assert diff_contracts(old_contract, new_contract).step == expected_step


RULE = {"name": "positive", "check": "total > 0"}
WARNING_RULE_SPEC = {"codes": {"W": {"level": "warn"}}, "rules": [RULE | {"code": "W"}]}


@pytest.mark.parametrize(
    ("old", "new", "expected_step"),
    [
        ({}, {"name": "other", "version": "1.0.1"}, "none"),
        ({}, {"fields": {"total": {"unit": "EUR", "meaning": "net"}}}, "patch"),
        ({"rules": [RULE]}, {"rules": [RULE | {"check": "total>0 -- why", "meaning": "m"}]}, "patch"),
        ({}, {"limits": {"depth": 100}}, "minor"),
        ({"closed": True}, {}, "minor"),
        ({"whole_numbers": "strict"}, {}, "minor"),
        ({}, WARNING_RULE_SPEC, "minor"),
        ({"rules": [RULE]}, {}, "minor"),
        ({"rules": [RULE]}, {"rules": [RULE | {"name": "above-zero"}]}, "minor"),
        ({}, {"rules": [RULE]}, "major"),
        ({"rules": [RULE]}, {"rules": [RULE | {"check": "total > 1"}]}, "major"),
        (WARNING_RULE_SPEC, WARNING_RULE_SPEC | {"codes": {"W": {"level": "reject"}}}, "major"),
        ({}, {"limits": {"depth": 10}}, "major"),
        ({}, {"closed": True}, "major"),
        ({}, {"whole_numbers": "strict"}, "major"),
        ({}, {"guard": "<?php"}, "major"),
        ({}, {"id": "id"}, "major"),
        ({}, {"assembled_at": "ts"}, "major"),
        ({"event_time": "ts"}, {"event_time": "ts", "zone": "Europe/Paris"}, "major"),
        ({"event_time": {"path": "at", "unit": "s"}}, {"event_time": {"path": "at", "unit": "ms"}}, "major"),
        ({"fields": {"total": {"unit": "EUR"}}}, {"fields": {"total": {"unit": "USD"}}}, "major"),
        ({"fields": {"total": {"meaning": "net"}}}, {"fields": {"total": {"meaning": "gross"}}}, "major"),
        ({"fields": {"total": {"role": "meta"}}}, {}, "major"),
    ],
)
def test_spec_change_has_expected_step(make_contract, old, new, expected_step):
    assert diff_contracts(make_contract(**old), make_contract(**new)).step == expected_step


def test_spec_key_without_comparator_is_major(make_contract):
    class ExtendedSpec(ContractSpec):
        sampling: float = 1.0

    schemas = make_contract().schemas
    old, new = (Contract("orders", ExtendedSpec(sampling=rate), schemas) for rate in (1.0, 0.5))
    assert [(change.path, change.step) for change in diff_contracts(old, new).changes] == [("sampling", "major")]


@pytest.mark.parametrize(
    ("old_draft", "old", "new_draft", "new", "expected_step"),
    [
        ("7", STRING, "2020-12", STRING, "patch"),
        ("4", {"minimum": 0, "exclusiveMinimum": True}, "7", {"exclusiveMinimum": 0}, "patch"),
        (
            "7",
            {"items": [STRING], "additionalItems": False},
            "2020-12",
            {"prefixItems": [STRING], "items": False},
            "patch",
        ),
        ("4", INTEGER, "7", INTEGER, "minor"),
        ("7", INTEGER, "4", INTEGER, "major"),
        ("6", {"if": STRING, "then": {"minLength": 1}}, "7", {"if": STRING, "then": {"minLength": 1}}, "major"),
    ],
)
def test_draft_change_step_depends_on_validation_semantics(
    make_contract, old_draft, old, new_draft, new, expected_step
):
    old_contract = make_contract(make_object_schema(x=old), draft=old_draft)
    new_contract = make_contract(make_object_schema(x=new), draft=new_draft)
    assert diff_contracts(old_contract, new_contract).step == expected_step


@pytest.mark.parametrize(("max_length", "expected_step"), [(9, "minor"), (3, "major")])
def test_recursive_schema_change_is_detected(make_contract, max_length, expected_step):
    def make_recursive_schema(limit):
        node = make_object_schema(
            name=STRING | {"maxLength": limit}, children={"type": "array", "items": {"$ref": "#/$defs/node"}}
        )
        return make_object_schema(top={"$ref": "#/$defs/node"}) | {"$defs": {"node": node}}

    diff = diff_contracts(make_contract(make_recursive_schema(5)), make_contract(make_recursive_schema(max_length)))
    assert (diff.step, diff.changes[0].path) == (expected_step, "top.name")


def test_loosening_recursive_schema_under_not_is_major(make_contract):
    def make_recursive_schema(limit):
        return make_object_schema(size={"maximum": limit}, other={"not": {"$ref": "#"}})

    old, new = make_contract(make_recursive_schema(5)), make_contract(make_recursive_schema(9))
    assert diff_contracts(old, new).step == "major"


def test_listing_first_property_of_closed_object_is_major(make_contract):
    old = make_contract({"type": "object"}, closed=True)
    new = make_contract(make_object_schema(a=STRING), closed=True)
    assert diff_contracts(old, new).step == "major"


@pytest.mark.parametrize(
    ("old", "new", "required_version", "sufficient"),
    [
        ("1.2.3", "1.2.4", "1.3.0", False),
        ("1.2.3", "1.3.0", "1.3.0", True),
        ("1.9.0", "1.10.0-rc.1", "1.10.0", True),
        ("1.2.3", "2.0.0", "1.3.0", True),
        ("0.1.0", "0.1.1", "0.2.0", False),
        (None, None, None, True),
        (None, "1.0.0", None, True),
    ],
)
def test_version_must_increase_by_required_step(make_contract, old, new, required_version, sufficient):
    diff = diff_contracts(
        make_contract(make_object_schema(a=STRING), old), make_contract(make_object_schema(a=STRING, b=STRING), new)
    )
    assert (diff.needs, diff.sufficient) == (required_version, sufficient)


def test_insufficient_version_error_lists_changes_and_required_version(make_contract):
    with pytest.raises(ContractError, match=r"(?s)needs version 2\.0\.0.*MAJOR  a: may now be null.*MINOR  b: added"):
        require_valid_successor(
            make_contract(make_object_schema(a=STRING)),
            make_contract(make_object_schema(a={"type": ["string", "null"]}, b=STRING), "1.1.0"),
        )


def test_version_decrease_is_rejected(make_contract):
    with pytest.raises(ContractError, match="cannot decrease"):
        require_valid_successor(make_contract(version="1.2.0"), make_contract(version="1.1.0"))


@pytest.mark.parametrize(
    ("new_keys", "expected_path"),
    [
        ({"id": ["id", "at"]}, "id"),
        ({"id": "id", "duplicates": {"ignore_fields": ["ts"]}}, "duplicates.ignore_fields"),
        ({"id": "id", "duplicates": {"latest_by": {"arrival": True}}}, "duplicates.latest_by"),
    ],
)
def test_change_of_id_or_duplicates_is_major(make_contract, new_keys, expected_path):
    diff = diff_contracts(make_contract(id="id"), make_contract(version="2.0.0", **new_keys))
    assert ([(change.path, change.step) for change in diff.changes], diff.obstacles) == ([(expected_path, "major")], [])


def test_order_of_ignored_fields_is_no_change_of_key(make_contract):
    old, new = (make_contract(id="id", duplicates={"ignore_fields": paths}) for paths in (["ts", "at"], ["at", "ts"]))
    assert diff_contracts(old, new).step == "patch"


def test_migration_cannot_convert_the_version_field(make_contract):
    keys = {"id": "id", "duplicates": {"latest_by": "at"}}
    migration = {"forward": {"at": "at // 1000"}, "rollback": {"at": "at * 1000"}}
    with pytest.raises(ContractError, match="cannot convert `at`"):
        require_valid_successor(make_contract(**keys), make_contract(version="2.0.0", migration=migration, **keys))


@pytest.mark.parametrize("path", ["ts", "at"])
@pytest.mark.parametrize("meaning", ["when it arrived", None])
def test_time_field_meaning_change_is_rejected_in_major_version(make_contract, path, meaning):
    spec = {"event_time": {"path": "at", "unit": "s"}}
    old = make_contract(fields={path: {"meaning": "when it happened"}}, **spec)
    with pytest.raises(ContractError, match="new name"):
        require_valid_successor(old, make_contract(version="2.0.0", fields={path: {"meaning": meaning}}, **spec))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (make_object_schema(n=INTEGER), make_object_schema(n={"type": ["integer", "string"]})),
        (make_object_schema(n=INTEGER), make_object_schema(n=NUMBER)),
        (make_object_schema(n=TIMESTAMP), make_object_schema(n=STRING)),
        (make_object_schema(n={}), make_object_schema(n=STRING)),
        (
            make_object_schema(n=make_object_schema(a=STRING)),
            make_object_schema(n=make_object_schema(a=STRING) | {"type": ["object", "string"]}, other=STRING),
        ),
        (make_object_schema(n=INTEGER, removed=STRING), make_object_schema(n=INTEGER)),
    ],
)
def test_change_that_decodes_old_records_requires_no_migration(make_contract, old, new):
    diff = diff_contracts(make_contract(old), make_contract(new, "2.0.0"))
    assert (diff.step, diff.sufficient, diff.obstacles) == ("major", True, [])


DEGREES_CONTRACT = {"schema": make_object_schema(angle=NUMBER), "fields": {"angle": {"unit": "deg"}}}
RADIANS_CONTRACT = {
    "schema": make_object_schema(angle=NUMBER),
    "fields": {"angle": {"unit": "rad"}},
    "version": "2.0.0",
}
RADIANS_MIGRATION = {"forward": {"angle": "radians(angle)"}, "rollback": {"angle": "degrees(angle)"}}


@pytest.mark.parametrize(
    ("new", "expected_message"),
    [
        (RADIANS_CONTRACT, "unit from deg to rad"),
        (RADIANS_CONTRACT | {"migration": RADIANS_MIGRATION | {"rollback": {}}}, "`migration.rollback` has no SQL"),
        (RADIANS_CONTRACT | {"migration": RADIANS_MIGRATION | {"forward": {"angle": "angel"}}}, "did you mean `angle`"),
        (
            RADIANS_CONTRACT | {"migration": RADIANS_MIGRATION | {"rollback": {"unknown": "angle"}}},
            "`unknown` is not in the schema",
        ),
        ({"schema": make_object_schema(angle=STRING), "version": "2.0.0"}, "from number to string"),
        ({"schema": make_object_schema(angle_rad=NUMBER), "version": "2.0.0"}, "looks like a rename"),
    ],
)
def test_change_that_misreads_old_records_requires_valid_migration(make_contract, new, expected_message):
    with pytest.raises(ContractError, match=expected_message):
        require_valid_successor(make_contract(**DEGREES_CONTRACT), make_contract(**new))


def test_unit_change_with_forward_and_rollback_sql_has_no_obstacles(make_contract):
    new = make_contract(**RADIANS_CONTRACT, migration=RADIANS_MIGRATION)
    assert diff_contracts(make_contract(**DEGREES_CONTRACT), new).obstacles == []


def test_empty_migration_suppresses_rename_obstacle(make_contract):
    new = make_contract(make_object_schema(b=STRING), "2.0.0", migration={"forward": {}, "rollback": {}})
    assert diff_contracts(make_contract(make_object_schema(a=STRING)), new).obstacles == []


def test_unchanged_migration_is_rejected_in_next_major_version(make_contract):
    version_2 = RADIANS_CONTRACT | {"migration": RADIANS_MIGRATION}
    require_valid_successor(
        make_contract(**version_2), make_contract(**version_2 | {"version": "2.1.0", "limits": {"depth": 99}})
    )
    with pytest.raises(ContractError, match="second time"):
        require_valid_successor(
            make_contract(**version_2), make_contract(**version_2 | {"version": "3.0.0", "closed": True})
        )


def test_migration_inside_list_is_scoped_to_item(make_contract):
    new = make_contract(
        make_object_schema(items={"type": "array", "items": make_object_schema(cents=INTEGER)}), "2.0.0"
    )
    [(path, expression)] = parse_migration_steps({"items[].cents": "price * 100"}, make_contract(), new)
    assert (path, expression.scope) == (("items", Wildcard.ITEM, "cents"), ("items", Wildcard.ITEM))
    assert [column.path for column in expression.inputs] == [("items", Wildcard.ITEM, "price")]
