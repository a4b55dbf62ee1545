"""Tests of `infer_contract`, which derives a schema, an id, an event time and limits from sample records.

`closed=True` rejects keys that the schema does not list. The result's `spec` has the keys of contract.yaml, and its
`notes` are messages for the user. The real logs are third-party Zeek and dbt files from outside the repository.
"""

import json
import random
import uuid
from itertools import product

import pytest

from readiness.common.errors import UsageError
from readiness.contract import Contract
from readiness.contract.schemas import SchemaDocument
from readiness.scaffold.inference import infer_contract
from readiness_tests.support.outside_data import get_outside_path


def make_timestamp(seconds):
    return f"2026-09-01T12:{seconds // 60 % 60:02}:{seconds % 60:02}Z"


def accepts_records(inferred_contract, records):
    contract = Contract("c", inferred_contract.spec, (SchemaDocument(inferred_contract.schema, "2020-12"),))
    return all(schema.validator.is_valid(record) for schema in contract.enforced_schemas for record in records)


def infer_field_schema(*values):
    return infer_contract({"x": value} for value in values).schema["properties"]["x"]


def test_real_logs_get_their_documented_id_and_event_time():
    files = sorted(get_outside_path("events").rglob("*.jsonl"))
    assert len(files) == 14
    for file in files:
        records = [json.loads(line) for line in file.read_bytes().splitlines()]
        inferred_contract = infer_contract(records, closed=True)
        zeek_fields = (("uid",) if file.stem == "ssl" else ("uid", "ts"), "ts")
        expected = zeek_fields if file.parent.name == "zeek" else (("info.invocation_id", "info.ts"), "info.ts")
        assert (inferred_contract.spec.id, inferred_contract.spec.event_time.path) == expected
        assert accepts_records(inferred_contract, records)


@pytest.mark.parametrize(
    ("values", "expected_schema"),
    [
        ([1, 2.0], {"type": "number"}),
        ([1, True, None], {"type": ["integer", "boolean", "null"]}),
        ([None], {}),
        ([make_timestamp(1), None], {"type": ["string", "null"], "format": "date-time"}),
        (["2026-09-01"] * 1500 + ["soon"], {"type": "string"}),
        ([[], [1]], {"type": "array", "items": {"type": "integer"}}),
        ([{"1001": 1}, {"1002": 2}], {"type": "object", "additionalProperties": {"type": "integer"}}),
        (
            [{"p50": 1, "p99": 2}],
            {"type": "object", "properties": {key: {"type": "integer"} for key in ("p50", "p99")}},
        ),
        ([{"a": 1}, []], {"type": ["object", "array"], "properties": {"a": {"type": "integer"}}, "maxItems": 0}),
    ],
)
def test_field_gets_simplest_schema_that_accepts_its_values(values, expected_schema):
    assert infer_field_schema(*values) == expected_schema


def test_object_with_too_many_keys_becomes_map():
    keys = map("".join, product("ghijklmnopqrstuv", repeat=3))
    value_schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert infer_field_schema(*({key: {"n": 1}} for key in keys)) == {
        "type": "object",
        "additionalProperties": value_schema,
    }


def test_record_with_too_many_keys_lists_common_keys_and_allows_others():
    records = [{"id": index, str(uuid.UUID(int=index)): 1} for index in range(5000)]
    inferred_contract = infer_contract(records, closed=True)
    assert list(inferred_contract.schema["properties"]) == ["id"]
    assert accepts_records(inferred_contract, records)


def test_only_id_and_event_time_are_required():
    schema = infer_contract(
        {"meta": {"id": f"e{index}", "dt": make_timestamp(index), "host": "a"}, "n": index} for index in range(5)
    ).schema
    assert (schema["required"], schema["properties"]["meta"]["required"]) == (["meta"], ["id", "dt"])


def test_unlisted_keys_are_rejected_only_if_closed():
    samples, new_records = [{"a": {"b": 1}}], [{"a": {"b": 1, "c": 2}}]
    assert accepts_records(infer_contract(samples), new_records)
    assert not accepts_records(infer_contract(samples, closed=True), new_records)


@pytest.mark.parametrize(
    ("make_record", "expected_id"),
    [
        (lambda index: {"user_id": index, "eventId": f"e{index}"}, ("eventId",)),
        (lambda index: {"order_id": index}, ("order_id",)),
        (lambda index: {"id": index // 2}, ("id",)),  # Each record occurs twice.
        (lambda index: {"id": index // 2, "n": index}, ()),
        (lambda index: {"id": index // 2, "n": (1, 1.0)[index % 2]}, ()),
        (lambda index: {"id": index} if index < 1980 else {}, ("id",)),  # 1% of the records have no id.
        (lambda index: {"id": index} if index < 1979 else {}, ()),
        (lambda index: {"id": index if index < 1979 else None}, ()),
        (lambda index: {"user_id": index, "user": {"id": index}, "price": index, "valid": index}, ()),
        (lambda index: {"session_id": index // 10, "seq": index % 10}, ("session_id", "seq")),
        (lambda index: {"order_id": index // 10, "line_id": index % 10}, ("order_id", "line_id")),
        (lambda index: {"device_id": "d", "ts": 1790000000000 + index}, ("device_id", "ts")),
        (lambda index: {"device_id": "d", "ts": make_timestamp(index)}, ()),
    ],
)
def test_id_must_be_unique_and_named_like_an_id(make_record, expected_id):
    assert infer_contract(map(make_record, range(2000))).spec.id == expected_id


@pytest.mark.parametrize(
    ("records", "expected_path_and_unit"),
    [
        ([{"received_at": make_timestamp(1), "timestamp": make_timestamp(0)}], ("timestamp", None)),
        ([{"@timestamp": "2026-09-01 12:00:00+0200"}], ("@timestamp", None)),
        ([{"ts": 1790000000.25}, {"ts": 1790000001}], ("ts", "s")),
        ([{"createdAt": 1790000000000}], ("createdAt", "ms")),
        ([{"time_ns": 1790000000 * 10**9}], ("time_ns", "ns")),
        ([{"ts": 1790000000}, {"ts": 1790000000000}], None),
        ([{"bytes": 1790000000, "time": 12, "expires_at": make_timestamp(0)}], None),
        ([{"ts": make_timestamp(0)}, {"ts": "2026-02-30T00:00:00Z"}], None),
        ([{"ts": make_timestamp(0)}, {}], None),
    ],
)
def test_event_time_must_be_a_timestamp_in_every_record_of_small_sample(records, expected_path_and_unit):
    event_time = infer_contract(records).spec.event_time
    assert (event_time and (event_time.path, event_time.unit)) == expected_path_and_unit


def test_time_zone_of_naive_timestamps_is_not_guessed():
    inferred_contract = infer_contract([{"ts": "2026-09-01 12:00:00"}])
    assert (inferred_contract.spec.event_time, inferred_contract.proposed_spec.event_time.path) == (None, "ts")
    assert any("`zone:`" in note for note in inferred_contract.notes)


def test_limits_are_raised_to_fit_samples():
    nested_arrays = json.loads("[" * 80 + "]" * 80)
    limits = infer_contract([{"deep": nested_arrays, "long": "x" * 2_000_000}]).spec.limits
    assert limits.depth > 81
    assert limits.text > 2_000_000


def test_unacceptable_samples_are_counted_and_skipped():
    inferred_contract = infer_contract([{"a": 1}, [1], {"a": "\ud800"}])
    assert inferred_contract.schema["properties"] == {"a": {"type": "integer"}}
    assert sum("No contract can keep 1 sample" in note for note in inferred_contract.notes) == 2
    with pytest.raises(UsageError, match="not an object"):
        infer_contract([[1]])


def test_inferred_contract_accepts_its_random_samples():
    generator = random.Random(4)

    def generate_value(depth):
        kind = generator.choice(["scalar", "scalar", "array", "object"] if depth else ["scalar"])
        if kind == "scalar":
            return generator.choice([None, True, 1, 2.5, 2**70, "", "a", make_timestamp(1), "2026-09-01"])
        if kind == "array":
            return [generate_value(depth - 1) for _ in range(generator.randrange(3))]
        return generate_object(depth - 1)

    def generate_object(depth):
        keys = generator.sample(
            ["id", "ts", "a.b", "", "$ref", "properties", "10001", "10002", "_rd_id"], generator.randrange(4)
        )
        return {key: generate_value(depth) for key in keys}

    for _ in range(300):
        records = [generate_object(3) for _ in range(generator.randint(1, 8))]
        assert accepts_records(infer_contract(records, closed=generator.random() < 0.5), records), records


def make_event(index):
    return {"id": f"e{index}", "ts": make_timestamp(index)}


@pytest.mark.parametrize("bad_index", [0, 7, 1499])
@pytest.mark.parametrize(
    "bad_record",
    [
        {"level": "error"},
        {"id": None, "ts": make_timestamp(0)},
        {"id": {"a": 1}, "ts": 0},
        {"id": "x", "ts": "yesterday"},
        {"id": "x", "ts": "2026-09-01 12:00:00"},
    ],
)
def test_one_bad_sample_changes_neither_id_nor_event_time_nor_schema(bad_index, bad_record):
    records = list(map(make_event, range(max(10, bad_index))))
    clean_contract = infer_contract(records)
    inferred_contract = infer_contract([*records[:bad_index], bad_record, *records[bad_index:]])
    assert (inferred_contract.spec.id, inferred_contract.spec.event_time.path) == (("id",), "ts")
    assert inferred_contract.schema == clean_contract.schema
    assert any("Left out 1 sample" in note for note in inferred_contract.notes)


def test_sample_that_lacks_only_an_unchosen_candidate_is_profiled():
    records = [make_event(index) | {"user_id": index, "sent_at": make_timestamp(0)} for index in range(10)]
    inferred_contract = infer_contract([*records, make_event(10) | {"user_id": "guest"}])
    assert inferred_contract.schema["properties"]["user_id"] == {"type": ["string", "integer"]}
    assert not any("Left out" in note for note in inferred_contract.notes)
