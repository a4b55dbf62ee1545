"""The findings that the limits and schema steps produce, and the extraction of ids and event times.

Validation has three steps: size limits, the JSON Schema and SQL rules. A *finding* is one violation, with a code and a
field path. RD-SHAPE is a wrong structure or an exceeded limit, RD-UNKNOWN a disallowed key, RD-IDENT text outside an
enum that may be personal data, and RD-CONSISTENCY a violated rule. `validate_record` returns a result (a `copy`), or
None for a *damaged* line, which is not JSON.
"""

import json

import pytest

from readiness.common.timestamps import format_timestamp
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records

STRING_SCHEMA, INTEGER_SCHEMA = {"type": "string"}, {"type": "integer"}


def make_nested_line(depth):
    return b'{"a":' * (depth - 1) + b"1" + b"}" * (depth - 1)


@pytest.mark.parametrize(
    ("schema", "value", "expected_codes"),
    [
        (STRING_SCHEMA, ["a"], {"v": "RD-SHAPE"}),
        ({"type": "array"}, "a", {"v": "RD-SHAPE"}),
        ({"maxItems": 1}, [1, 2], {"v": "RD-SHAPE"}),
        ({"maxProperties": 0}, {"a": 1}, {"v": "RD-SHAPE"}),
        ({"additionalProperties": False}, {"a": 1}, {"v.*": "RD-UNKNOWN"}),
        ({"unevaluatedProperties": False}, {"a": 1}, {"v.*": "RD-UNKNOWN"}),
        ({"propertyNames": {"maxLength": 1}, "additionalProperties": STRING_SCHEMA}, {"ab": 1}, {"v.*": "RD-UNKNOWN"}),
        *[({"enum": ["a"]}, text, {"v": "RD-IDENT"}) for text in ("a@b", "x://y", "n123", "KDEN")],
        ({"const": "a"}, "AB 12", {"v": "RD-VALUE"}),
        ({"required": ["a", "b"]}, {}, {"v.a": "RD-MISSING", "v.b": "RD-MISSING"}),
        ({"enum": ["a"]}, None, {"v": "RD-NULL"}),
        ({"type": "integer", "enum": [1]}, True, {"v": "RD-TYPE"}),
        ({"anyOf": [INTEGER_SCHEMA, {"type": "null"}]}, "1", {"v": "RD-TYPE"}),
        ({"anyOf": [make_object_schema(n=INTEGER_SCHEMA), {"type": "null"}]}, {"n": "1"}, {"v.n": "RD-TYPE"}),
        ({"oneOf": [{}, {}]}, 1, {"v": "RD-VALUE"}),
        ({"items": {"minimum": 1}}, [0, 1, 0], {"v[]": "RD-VALUE"}),
        ({"format": "date-time"}, "yesterday", {"v": "RD-TIME-FORMAT"}),
        ({"format": "uuid"}, "1", {"v": "RD-VALUE"}),
        ({"type": "number", "maximum": 5}, float("nan"), {"v": "RD-VALUE"}),
        ({}, [float("-inf")], {"v[]": "RD-VALUE"}),
        ({}, "\ud800", {"v": "RD-VALUE"}),
        ({}, {"\ud800": 1}, {"v.*": "RD-VALUE"}),
    ],
)
def test_each_invalid_path_gets_exactly_one_code(schema, value, expected_codes):
    copy = validate_record(make_contract(make_object_schema(v=schema)), {"v": value})
    assert (copy.valid, copy.codes_by_path, len(copy.findings)) == (False, expected_codes, len(expected_codes))


@pytest.mark.parametrize("line", [b"[]", b"1", b'"a"', b"null", b"NaN"])
def test_non_object_value_is_parsed_and_rejected(line):
    assert validate_record(make_contract(True), line).codes == ["RD-SHAPE"]


@pytest.mark.parametrize(
    ("line", "expected_codes"),
    [
        (b'{"a":1,"a":1}', []),
        (b'{"a":{"x":1.50,"y":2},"a":{"y":2,"x":1.5}}', []),
        (b'{"a":1,"a":2}', ["RD-SHAPE"]),
        (b'{"a":1,"a":1.0}', ["RD-SHAPE"]),
        (b'{"a":1,"\\u0061":true}', ["RD-SHAPE"]),
        (b'{"a":1,"a":"\\u003a"}', ["RD-SHAPE"]),
        (b'{"b":[{"c":1,"c":2}]}', ["RD-SHAPE"]),
        (b'{"b":1e999}', ["RD-VALUE"]),
    ],
)
def test_duplicate_key_is_rejected_only_if_values_differ(line, expected_codes):
    assert validate_record(make_contract(make_object_schema(a={})), line).codes == expected_codes


def test_validation_stops_at_first_rejecting_step():
    rules = [{"name": "never", "check": "false"}]
    contract = make_contract(
        make_object_schema(id=STRING_SCHEMA, n=INTEGER_SCHEMA), id="id", limits={"text": 5}, rules=rules
    )
    copies = validate_records(contract, [{"id": "a", "n": "too long"}, {"id": "b", "n": "x"}, {"id": "c", "n": 1}])
    assert [(copy.id, copy.codes) for copy in copies] == [
        (None, ["RD-SHAPE"]),
        ("b", ["RD-TYPE"]),
        ("c", ["RD-CONSISTENCY"]),
    ]


@pytest.mark.parametrize(
    ("limit", "line_at_limit", "line_over_limit"),
    [
        ({"line_bytes": 10}, b'{"a":1234}\r', b'{"a":12345}'),
        ({"line_bytes": 10}, b"\xef\xbb\xbf" + b'{"a":1234}', b" " * 11),
        ({"depth": 3}, b'{"a":[1]}', b'{"a":[[1]]}'),
        ({"depth": 200}, make_nested_line(200), make_nested_line(201)),
        ({"nodes": 4}, b'{"a":[1,2]}', b'{"a":[1,2,3]}'),
        ({"text": 3}, '{"a":"ééé"}'.encode(), b'{"a":"abcd"}'),
        ({"text": 3}, b'{"abc":1}', b'{"abcd":1}'),
        ({}, b'{"a":%b}' % (b"9" * 4300), b'{"a":%b}' % (b"9" * 4301)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_record_at_limit_is_valid_and_record_over_limit_is_rejected(limit, line_at_limit, line_over_limit):
    copies = validate_records(
        make_contract({"additionalProperties": {"$ref": "#"}}, limits=limit), [line_at_limit, line_over_limit]
    )
    assert [copy.codes for copy in copies] == [[], ["RD-SHAPE"]]


def test_concatenated_truncated_lines_are_damaged_regardless_of_depth():
    assert validate_record(make_contract({}, limits={"depth": 3}), b'{"a":[{"b":{"a":[{"b":1}]}') is None


def test_object_with_many_rejected_keys_is_reported_without_an_error_per_key():
    contract = make_contract(make_object_schema(id=STRING_SCHEMA, tags={"propertyNames": {"pattern": "^k"}}), id="id")
    allowed_entries, rejected_entries = ({f"{prefix}{index}": 1 for index in range(5000)} for prefix in "kx")
    copy = validate_record(contract, {"tags": allowed_entries | rejected_entries, "id": 7})
    assert (copy.codes_by_path, copy.id) == ({"tags.*": "RD-UNKNOWN", "id": "RD-TYPE"}, None)


@pytest.mark.parametrize(
    ("line", "expected_id", "expected_codes"),
    [
        (b'{"id":"007"}', "007", []),
        (b'{"id":18446744073709551617}', "18446744073709551617", []),
        (b"{}", None, ["RD-MISSING"]),
        (b'{"id":1.5}', None, ["RD-TYPE"]),
        (b'{"id":true}', None, ["RD-TYPE"]),
        (b'{"id":["a"]}', None, ["RD-SHAPE"]),
        (b'{"id":"too long"}', None, ["RD-VALUE"]),
        (b'{"id":"a","id":"b"}', None, ["RD-SHAPE"]),
    ],
)
def test_id_must_be_string_or_integer_and_is_stored_only_if_valid(line, expected_id, expected_codes):
    copy = validate_record(make_contract(make_object_schema(id={"maxLength": 3}), id="id"), line)
    assert (copy.id, copy.codes) == (expected_id, expected_codes)


@pytest.mark.parametrize(
    ("time_options", "value", "expected_timestamp"),
    [
        ({}, "2026-09-01T00:30:00+02:00", "2026-08-31T22:30:00Z"),
        ({}, "2026-09-01 12:00:00+0000", "2026-09-01T12:00:00Z"),
        ({}, "2026-09-01T23:59:59.999999999Z", "2026-09-01T23:59:59.999999Z"),
        ({"zone": "America/Denver"}, "2026-09-01 12:00:00", "2026-09-01T18:00:00Z"),
        ({"zone": "America/Denver"}, "2026-09-01T12:00:00Z", "2026-09-01T12:00:00Z"),
        ({"unit": "s"}, 1788264000.1, "2026-09-01T12:00:00.100000Z"),
        ({"unit": "ms"}, 1788264000123, "2026-09-01T12:00:00.123000Z"),
        ({"unit": "ns"}, 1788264000999999999, "2026-09-01T12:00:00.999999Z"),
    ],
)
def test_event_time_is_converted_to_utc_and_rounded_down(time_options, value, expected_timestamp):
    copy = validate_record(
        make_contract(make_object_schema(t={}), event_time={"path": "t"} | time_options), {"t": value}
    )
    assert format_timestamp(copy.event_time) == expected_timestamp
    assert json.loads(copy.exported_line)["t"] == value


@pytest.mark.parametrize(
    ("time_options", "value", "expected"),
    [
        ({}, "2026-09-01T12:00:00", "`zone:`"),
        ({}, "2026-02-30T12:00:00Z", "a real date"),
        ({}, 1788264000, "a time as text"),
        ({"zone": "America/Denver"}, "2026-11-01T01:30:00", "the clocks changed"),
        ({"unit": "s"}, 1788264000123, "the years 1 to 9999"),
        ({"unit": "s"}, True, "a number of s"),
    ],
)
def test_ambiguous_or_invalid_event_time_is_rejected(time_options, value, expected):
    (finding,) = validate_record(
        make_contract(make_object_schema(t={}), event_time={"path": "t"} | time_options), {"t": value}
    ).findings
    assert finding.code == "RD-TIME-FORMAT"
    assert expected in finding.expected
