"""The typed decoder and the reference validator give the same verdict, digest and row, and rows round-trip.

The *typed decoder* is the fast path: a msgspec type compiled from the schema. The *reference validator* is
jsonschema-rs. Here a *verdict* is whether a record is valid, and its *digest* is the hash of its canonical JSON. A
*row* is its Parquet form, whose `_rd_json` is null if the columns alone reproduce the record. `timing` is the bundled
contract for web request telemetry. Its PHP producer writes an empty map as `[]`.
"""

import json
from datetime import UTC, datetime
from random import Random

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from readiness.common.timestamps import parse_timestamp
from readiness.formats.jsonl.decoder import JsonLinesDecoder
from readiness.profiles.timing.generator import generate_record
from readiness.validation.time_columns import cast_plain_timestamps
from readiness_tests.support.validation import (
    encode_line,
    load_timing_contract,
    make_contract,
    make_object_schema,
    normalize_json,
    validate_records,
)
from readiness_tests.validation.random_inputs import generate_contract, generate_mutated_line, generate_value

HYPOTHESIS_SETTINGS = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
SEEDS = st.integers(0, 2**32)


def validate_with_both_decoders(contract, lines):
    """Assert that the results are equal with and without the typed decoder, and return them."""
    typed_results, reference_results = (
        validate_records(contract, lines, use_typed_decoder=is_enabled) for is_enabled in (True, False)
    )
    for line, typed_result, reference_result in zip(lines, typed_results, reference_results, strict=True):
        assert repr(typed_result) == repr(reference_result), line  # `repr` distinguishes 0.0 from -0.0.
        if typed_result and typed_result.valid:
            assert normalize_json(typed_result.exported_line) == normalize_json(line)
    return typed_results


def count_typed_records(contract, lines):
    chunk = JsonLinesDecoder(contract).decode_chunk(b"\n".join(lines))
    return sum(len(group.records) for group in chunk.groups if group.is_typed)


def assert_equivalence_on_timing_records(seed):
    random = Random(seed)
    records = [generate_record(random, index, datetime(2026, 9, 1, tzinfo=UTC)) for index in range(20)]
    lines = [encode_line(records[0]), *(generate_mutated_line(random, record) for record in records[1:])]
    assert validate_with_both_decoders(load_timing_contract(), lines)[0].valid


def assert_equivalence_on_generated_schema(seed):
    random = Random(seed)
    schema, spec = generate_contract(random)
    records = [generate_value(random, schema) for _ in range(30)]
    lines = [*map(encode_line, records[:15]), *(generate_mutated_line(random, record) for record in records[15:])]
    validate_with_both_decoders(make_contract(schema, **spec), lines)


@settings(HYPOTHESIS_SETTINGS, max_examples=25)
@given(SEEDS)
def test_decoders_agree_on_valid_and_mutated_timing_records(seed):
    assert_equivalence_on_timing_records(seed)


@settings(HYPOTHESIS_SETTINGS, max_examples=300)
@given(SEEDS)
def test_decoders_agree_on_generated_schemas(seed):
    assert_equivalence_on_generated_schema(seed)


@pytest.mark.parametrize("first_record", [{"inner": {"n": 1, "other": 1}}, {"inner": {"n": 1}}])
def test_rows_do_not_depend_on_whether_the_first_lines_have_unlisted_keys(first_record):
    inner_schema = {"type": "object", "properties": {"n": {"type": "integer"}, "any": {}}}
    contract = make_contract({"type": "object", "properties": {"inner": inner_schema}})
    inners = [{"n": 2}, {"n": "text"}, {"other": None}, {"any": [None, "null"]}, {"any": "null"}, 5]
    records = [*[first_record] * 4, *({"inner": inner} for inner in inners), {"other": 1}, []]
    results = validate_with_both_decoders(contract, list(map(encode_line, records)))
    assert [index for index, result in enumerate(results) if not result.valid] == [5, 9, 11]


@pytest.mark.parametrize("text_limit", [100, 1 << 16])
def test_text_limit_applies_to_keys_and_values_of_any_json_value(text_limit):
    contract = make_contract({"type": "object", "properties": {"any": {}}}, limits={"text": text_limit})
    texts = ["x" * text_limit, "x" * (text_limit + 1)]
    records = [record for text in texts for record in ({"any": [text]}, {"any": {text: 1}}, {"other": text})]
    results = validate_with_both_decoders(contract, list(map(encode_line, records)))
    assert [result.valid for result in results] == [True] * 3 + [False] * 3


def test_generated_schemas_exercise_typed_decoder():
    typed_schema_count = 0
    for random in map(Random, range(50)):
        schema, spec = generate_contract(random)
        lines = [encode_line(generate_value(random, schema)) for _ in range(10)]
        typed_schema_count += count_typed_records(make_contract(schema, **spec), lines) > 0
    assert typed_schema_count >= 15


@pytest.mark.parametrize(
    ("extra_keywords", "spec", "record", "is_valid"),
    [
        ({}, {}, {"count": 1, "other": [{"a": 1.0}]}, True),
        ({}, {}, {"count": None}, True),
        ({}, {"closed": True}, {"count": 1, "other": 1}, False),
        ({"additionalProperties": {"type": "string"}}, {}, {"other": 1}, False),
        ({"patternProperties": {"^o": False}}, {}, {"other": 1}, False),
        ({"unevaluatedProperties": False}, {}, {"other": 1}, False),
        ({}, {"limits": {"text": 5}}, {"other": "too long"}, False),
        ({}, {}, {"count": True, "other": 1}, False),
    ],
)
def test_typed_decoder_accepts_unlisted_keys_and_optional_nulls_only_if_valid(extra_keywords, spec, record, is_valid):
    contract = make_contract(
        {"type": "object", "properties": {"count": {"type": ["integer", "null"]}}} | extra_keywords, **spec
    )
    lines = [encode_line(record)]
    assert (
        validate_with_both_decoders(contract, lines)[0].valid == bool(count_typed_records(contract, lines)) == is_valid
    )


@pytest.mark.parametrize("empty_map", [{}, []])
def test_empty_php_map_uses_typed_decoder_and_round_trips(empty_map):
    record = generate_record(Random(1), 1, datetime(2026, 9, 1, tzinfo=UTC))
    record["fetch_groups"][0]["sources"] = empty_map
    assert count_typed_records(load_timing_contract(), [encode_line(record)]) == 1
    (copy,) = validate_with_both_decoders(load_timing_contract(), [encode_line(record)])
    assert (copy.row["fetch_groups"][0]["sources"], copy.row["_rd_json"]) == ([], None)


@pytest.mark.parametrize(
    ("value_schema", "value"), [({"type": "array", "items": {"type": "string"}}, ["a"]), ({"type": "number"}, 1)]
)
def test_php_map_round_trips_for_any_value_type(value_schema, value):
    contract = make_contract(
        make_object_schema(map={"type": ["object", "array"], "maxItems": 0, "additionalProperties": value_schema})
    )
    lines = [encode_line({"map": mapping}) for mapping in ([], {"key": value}, {})]
    assert [copy.row["_rd_json"] for copy in validate_with_both_decoders(contract, lines)] == [None] * 3


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "pattern": "^a$"}, "a\n"),
        ({"type": "string", "pattern": "^\\d$"}, "٣"),
        ({"type": "string", "format": "date-time"}, "2026-09-01 12:00:00Z"),
        ({"type": "integer", "maximum": 2**53}, 2**53 + 1),
        ({"type": "number", "exclusiveMinimum": 0}, -0.0),
        ({"enum": [1, 2]}, True),
        ({"anyOf": [make_object_schema(a={"type": "string"}), {"type": "null", "properties": {"a": {}}}]}, {"a": 1}),
        ({"anyOf": [{"type": "string"}, {"type": "null"}], "not": {"type": "null"}}, None),
    ],
)
def test_typed_decoder_rejects_values_that_violate_schema(schema, value):
    contract = make_contract(make_object_schema(value=schema) | {"required": ["value"]})
    assert not validate_with_both_decoders(contract, [json.dumps({"value": value}).encode()])[0].valid


@pytest.mark.parametrize(
    ("draft", "schema", "value"),
    [
        ("4", {"type": "string", "const": "a"}, "b"),
        ("4", {"type": "object", "additionalProperties": {"type": "integer"}, "propertyNames": False}, {"a": 1}),
        ("6", {"if": {}, "then": {"properties": 5, "type": "null"}}, {"a": 1}),
        ("7", {"type": "object", "dependentSchemas": {"a": {"allOf": 3, "type": "null"}}}, {"a": 1}),
        ("2019-09", {"type": "array", "prefixItems": [False, 5]}, [1]),
        ("7", {"$ref": "#", "required": ["absent"]}, {"value": {"other": 1}}),
    ],
)
def test_keywords_ignored_by_draft_do_not_change_verdict_or_value(draft, schema, value):
    contract = make_contract(make_object_schema(value=schema), draft=draft)
    assert validate_with_both_decoders(contract, [encode_line({"value": value})])[0].valid


@settings(HYPOTHESIS_SETTINGS, max_examples=300)
@given(
    st.tuples(
        st.sampled_from(["1000-01-01", "2024-02-29", "2026-02-29", "2026-13-01", "2026-04-31", "8999-12-31"]),
        st.sampled_from(["T00:00:00", " 23:59:59", "T24:00:00", "T23:60:00", "T23:59:60"]),
        st.sampled_from(["", ".1", ".999999"]),
        st.sampled_from(["Z", "+00:00", "-0000", "+23:59", "-24:00", "+00:60", "+0530"]),
    ).map("".join)
)
def test_column_timestamp_cast_matches_parse_timestamp(timestamp):
    column = cast_plain_timestamps(pa.array([timestamp]))
    assert column is None or column[0].value == parse_timestamp(timestamp)
