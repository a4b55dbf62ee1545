"""A field of several types, or of none, is stored as JSON text. Rules, migrations and `erase` read it by value."""

import json

import pytest

from readiness import ContractError, UsageError
from readiness_tests.support.validation import make_contract, make_object_schema, validate_records
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, Workspace, make_record

RULE_SCHEMA = make_object_schema(
    x={},
    y={"type": ["string", "number"]},
    note={"type": "string"},
    n={"type": "integer"},
    at={"type": "string", "format": "date-time"},
    tags={"type": "array"},
    attributes={"type": "object", "additionalProperties": {"type": ["string", "integer"]}},
    items={"type": "array", "items": make_object_schema(code={}, price={"type": "integer"})},
)
LARGE_INTEGER = 17000000000000000001


def make_rule_contract(check, each=None):
    return make_contract(RULE_SCHEMA, rules=[{"name": "r", "check": check, "each": each}])


def get_outcomes(contract, records):
    """Return `pass`, `violation` or `error` for each record."""
    return [
        "pass" if copy.valid else "error" if copy.findings[0].got else "violation"
        for copy in validate_records(contract, records)
    ]


@pytest.mark.parametrize(
    ("check", "passing_values", "violating_values", "error_values"),
    [
        ("x <> 'void'", ["paid", 7, ["void"], '"void"', None], ["void"], []),
        ("x = 42", [42, 42.0], ["42", 42.5, True, [42]], []),
        ("x = '42'", ["42"], [42], []),
        ("x = 'é\n\\'", ["é\n\\"], ["e"], []),
        ("x = true", [True], ["true", 1], []),
        (f"x = {LARGE_INTEGER}", [LARGE_INTEGER], [LARGE_INTEGER + 1, float(LARGE_INTEGER)], []),
        (f"x > {LARGE_INTEGER}", [LARGE_INTEGER + 1, 10**50], [LARGE_INTEGER], []),
        ("x in ('a', 1)", ["a", 1.0], ["1", "b"], []),
        ("x not in ('a', 1)", ["1"], ["a", 1], []),
        ("x is not distinct from 'a'", ["a"], [None, 1], []),
        ("x > 9", [10, 9.5], [9, -100], ["10", True, [10]]),
        ("x >= 'b'", ["b", "b!"], ["a", "B"], [5]),
        ("x between 2 and 10", [2, 10], [1, 11], ["5"]),
        ("x", [True, None], [False], ["true", 1]),
        ("not x", [False], [True], [0]),
        ("x * 2 = 5", [2.5], [2], ["2.5", LARGE_INTEGER]),
        ("abs(x) < 2", [-1], [-2], ["a"]),
        ("greatest(x, 9) = 10", [10], [8], ["10"]),
        ("lower(x) = 'oslo'", ["OSLO"], ["Bergen", 1], []),
        ("x.upper() like 'C%'", ["c7"], ["d7", 42], []),
        ("x || '!' = 'a!'", ["a"], ["b"], []),
        ("len(x) = 2", ["ab", [1, 2], {"a": 1, "b": 2}], ["", [1], {}], []),
        ("'a' in x", ["cab", ["a"], {"a": 1}], ["b", ["ab"], {"b": "a"}], []),
        ("x::text = 'c7'", ["c7"], ["c8"], []),
        ("x::int = 42", [42, "42"], [41], ["a"]),
        ("coalesce(x, 'none') = 'none'", [None, "none"], ["a", 1], []),
        ("nullif(x, 'n/a') is null", ["n/a", None], ["a"], []),
        ("case x when 'a' then true when 1 then true else false end", ["a", 1], ["1"], []),
        ("if(x = 1, 'one', x) = 'one'", [1, "one"], [2], []),
        ("x.city = 'Oslo' and x['zip'] > 9", [{"city": "Oslo", "zip": 10}], [{"city": "Rome"}], []),
        ("x.k is not null and x['k'] is not null", [{"k": "null"}], [{"k": None}, {}], []),
        ("x[1] = 'a'", [["a", "b"]], [["b", "a"]], []),
        ("list_sum(x) = 3", [[1, 2]], [[1]], [["a"], 3]),
        ("[v for v in x if v <> 'a'] = [1]", [["a", 1.0]], [["b", 1]], []),
        ("x = {'b': 1, 'a': ['1.0']}", [{"a": ["1.0"], "b": 1.0}], [{"a": ["1"], "b": 1}], []),
        ("x = '[]'::json", [[]], ["[]"], []),
        ("x = to_json('[]')", ["[]"], [[]], []),
        ("x < timestamptz '2026-09-01 09:00Z'", ["2026-09-01T10:00:00+02:00"], ["2026-09-01T08:00:00-02:00"], ["a"]),
        ("json_type(x) <> 'VARCHAR' or x > 'a'", [1, "b"], ["a"], []),
        ("x::json::text = '\"a\"'", ["a"], ["b"], []),
    ],
)
def test_rule_reads_untyped_field_by_value(check, passing_values, violating_values, error_values):
    records = [{"x": value} for value in (*passing_values, *violating_values, *error_values)]
    expected = ["pass"] * len(passing_values) + ["violation"] * len(violating_values) + ["error"] * len(error_values)
    assert get_outcomes(make_rule_contract(check), records) == expected


@pytest.mark.parametrize(
    ("check", "each", "passing_record", "violating_record"),
    [
        ("x = y", None, {"x": 1, "y": 1.0}, {"x": 1, "y": "1"}),
        ("x < y", None, {"x": 9, "y": 10}, {"x": 10, "y": 9}),
        ("x = note and n = y", None, {"x": "a", "note": "a", "n": 1, "y": 1}, {"x": 1, "note": "1"}),
        ("record.x = 'a'", None, {"x": "a"}, {"x": "b"}),
        ("repeat(note, x) = 'aa'", None, {"note": "a", "x": 2}, {"note": "a", "x": 3}),
        ("'a' in tags", None, {"tags": [1, "a"]}, {"tags": ["b"]}),
        ("list_contains(tags, x)", None, {"tags": [1.0], "x": 1}, {"tags": ["1"], "x": 1}),
        ("list_contains(['a', 'b'], x)", None, {"x": "b"}, {"x": 1}),
        ("list_has_all(['a', 'b'], tags)", None, {"tags": ["b"]}, {"tags": ["b", 1]}),
        ("list_unique(tags) = len(tags)", None, {"tags": [1, "1"]}, {"tags": [1, 1.0]}),
        ("list_max(tags) = 10", None, {"tags": [9, 10]}, {"tags": [9]}),
        ("array_to_string(tags, '-') = 'a-1'", None, {"tags": ["a", 1]}, {"tags": ["a"]}),
        ("tags::text[] = ['a', '1']", None, {"tags": ["a", 1]}, {"tags": ["a"]}),
        ("coalesce(tags, ['a'])[1] = 'a'", None, {}, {"tags": ["b"]}),
        ("list_bool_and([lower(t) = t for t in tags])", None, {"tags": ["a"]}, {"tags": ["a", "B"]}),
        ("attributes['k'] = 'v'", None, {"attributes": {"k": "v"}}, {"attributes": {"k": 1}}),
        ("'v' in map_values(attributes)", None, {"attributes": {"k": "v"}}, {"attributes": {"v": 1}}),
        ("len([1 for i in items if i.code = 'a']) = 1", None, {"items": [{"code": "a"}]}, {"items": [{"code": 1}]}),
        ("item <> 'void'", "tags[]", {"tags": ["a", 1]}, {"tags": [1, "void"]}),
        ("item > previous", "tags[]", {"tags": [9, 10]}, {"tags": [10, 9]}),
        ("item <> key", "attributes.*", {"attributes": {"1": 1}}, {"attributes": {"a": "a"}}),
        ("code = record.x", "items[]", {"x": "a", "items": [{"code": "a"}]}, {"x": "a", "items": [{"code": "b"}]}),
    ],
)
def test_rule_reads_nested_and_paired_values_by_value(check, each, passing_record, violating_record):
    records = [passing_record, violating_record, passing_record]
    assert get_outcomes(make_rule_contract(check, each), records) == ["pass", "violation", "pass"]


@pytest.mark.parametrize(("operator", "expected_outcome"), [("=", "violation"), ("<", "pass")])
def test_decimals_that_differ_past_17_digits_are_not_equal(operator, expected_outcome):
    lines = [b'{"x": 1234567890.1234567891}']
    assert get_outcomes(make_rule_contract(f"x {operator} 1234567890.1234567892"), lines) == [expected_outcome]
    assert get_outcomes(make_rule_contract("x = 1234567890.12345678910"), lines) == ["pass"]


@pytest.mark.parametrize("check", ["x <> '\"void\"'", "x in ('a', '[]')"])
def test_literal_that_may_mean_json_text_is_refused(check):
    with pytest.raises(ContractError, match=r"is ambiguous; write `'.*'::json`"):
        make_rule_contract(check)


def make_schema(**properties):
    return SCHEMA | {"properties": SCHEMA["properties"] | properties}


@pytest.fixture(scope="module")
def customer_template(tmp_path_factory):
    """A project whose field `customer` has strings and integers, after an `erase` that fails on their types."""
    workspace = Workspace(tmp_path_factory.mktemp("customers") / "project")
    workspace.write_contract(make_schema(customer={"type": ["string", "integer"]}))
    customers = {"a": "c7", "b": 42, "c": "42", "d": LARGE_INTEGER}
    workspace.write_log(DAY, *(make_record(name, customer=customer) for name, customer in customers.items()))
    workspace.ingest()
    with pytest.raises(UsageError, match="a value of another type; nothing was erased"):
        workspace.events.erase("customer < 50", why="request")
    return workspace


@pytest.mark.parametrize(
    ("where", "expected_ids"),
    [
        ("customer = 'c7'", ["b", "c", "d"]),
        ("customer = 42", ["a", "c", "d"]),
        ("customer = '42'", ["a", "b", "d"]),
        ("customer::text = '42'", ["a", "d"]),
        (f"customer in ('c7', {LARGE_INTEGER})", ["b", "c"]),
        ("try(customer < 50)", ["a", "c", "d"]),
    ],
)
def test_erase_matches_field_of_several_types_by_value(customer_template, tmp_path, where, expected_ids):
    workspace = customer_template.copy_to(tmp_path / "project")
    workspace.events.erase(where, why="request")
    assert workspace.read_kept_ids() == expected_ids


@pytest.mark.parametrize(
    ("sql", "target_schema", "expected_values"),
    [
        ("old", {}, ["c7", 42]),
        ("old", {"type": "string"}, ["c7", "42"]),
        ("to_json(old)", {"type": "string"}, ['"c7"', "42"]),
        ("old = 'c7'", {"type": "boolean"}, [True, False]),
        ("[old, 'z']", {"type": "array"}, [["c7", "z"], [42, "z"]]),
        ("{'v': old, 'w': 'z'}", make_object_schema(v={}, w={}), [{"v": "c7", "w": "z"}, {"v": 42, "w": "z"}]),
    ],
)
def test_migration_reads_untyped_field_by_value(workspace, sql, target_schema, expected_values):
    workspace.write_contract(make_schema(old={}))
    workspace.write_log(DAY, make_record("a", old="c7"), make_record("b", old=42))
    workspace.ingest()
    migration = {"forward": {"new": sql}, "rollback": {"old": "null"}}
    workspace.write_contract(make_schema(new=target_schema), version="2.0.0", migration=migration)
    workspace.ingest(NEXT_DAY)
    output_path = workspace.directory / "out.jsonl"
    workspace.events.export(output_path, day=DAY, allow_failed=True)
    assert [json.loads(line)["new"] for line in output_path.read_text().splitlines()] == expected_values
