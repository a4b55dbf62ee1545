"""Validation of third-party schemas, examples and logs. Every valid record must round-trip through Parquet.

`get_outside_path` locates this data outside the repository, and the expected counts are those of its files. Here a
*verdict* is whether a record is valid. Two outcomes of the JSON Schema Test Suite differ by design: remote references
are never fetched, and `format` is always asserted. Records with one id and different contents *conflict*, and are
excluded.
"""

import csv
import json
from collections import Counter, defaultdict
from functools import cache

import pytest

import readiness
from readiness import ContractError, load_contract
from readiness.common.documents import Document
from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.validation import (
    encode_line,
    make_contract,
    make_object_schema,
    normalize_json,
    validate_records,
)

DRAFTS = {"draft4": "4", "draft7": "7", "draft2020-12": "2020-12"}


def get_verdicts(contract, records):
    """Return whether each record is valid, and assert that the valid ones round-trip."""
    copies = validate_records(contract, records)
    for record, copy in zip(records, copies, strict=True):
        if copy.valid:
            assert normalize_json(copy.exported_line) == normalize_json(encode_line(record))
    return [copy.valid for copy in copies]


def read_index_file(directory):
    with (directory / "index.tsv").open(encoding="utf-8") as index_file:
        return list(csv.DictReader(index_file, delimiter="\t"))


def test_mozilla_examples_get_expected_verdicts():
    directory = get_outside_path("mozilla")
    rows_by_schema = defaultdict(list)
    for row in read_index_file(directory):
        rows_by_schema[row["schema"]].append(row)
    verdict_counts = Counter()
    for schema, rows in rows_by_schema.items():
        # The raw bytes are used, because five examples have a duplicate key that re-encoding would remove.
        lines = [(directory / row["example"]).read_bytes().replace(b"\n", b" ") for row in rows]
        for row, is_valid in zip(rows, get_verdicts(load_contract(directory / schema), lines), strict=True):
            assert is_valid == (row["expected"] == "pass"), row["example"]
            verdict_counts[is_valid] += 1
    assert verdict_counts == {True: 150, False: 52}


def test_wikimedia_examples_are_valid():
    directory = get_outside_path("wikimedia")
    verdicts = []
    for row in read_index_file(directory):
        examples = Document.load(directory / row["path"], ContractError).data.get("examples", [])
        verdicts += get_verdicts(load_contract(directory / row["path"]), examples)
    assert verdicts == [True] * 85


def wrap_schema(schema, draft):
    """Return a schema for `{"value": ...}`. The original gets an id, so that `#` still refers to it."""
    if not isinstance(schema, dict) or not any(marker in json.dumps(schema) for marker in ('Ref"', '"$ref"')):
        return make_object_schema(value=schema) | {"required": ["value"]}
    if draft == "2020-12":
        return make_object_schema(value={"$id": "https://example.com/wrapped"} | schema) | {"required": ["value"]}
    # The older drafts ignore the siblings of `$ref`, including the id.
    id_keyword = "id" if draft == "4" else "$id"
    if "$ref" in schema:
        root_keywords = {name: schema[name] for name in (id_keyword, "definitions") if name in schema}
        schema = root_keywords | {"allOf": [{"$ref": schema["$ref"]}]}
    return make_object_schema(value={id_keyword: "https://example.com/wrapped"} | schema) | {"required": ["value"]}


def run_suite_group(file, group, draft):
    """Yield an outcome for each test of one group. Non-object data is wrapped, because a record is an object."""
    schema, tests = group["schema"], group["tests"]
    get_contract = cache(
        lambda is_wrapped: make_contract(wrap_schema(schema, draft) if is_wrapped else schema, draft=draft)
    )
    if "localhost:1234" in str(isinstance(schema, dict) and schema.get("$schema")):
        yield from ["remote reference"] * len(tests)
        return
    for is_wrapped in (False, True):
        selected_tests = [test for test in tests if isinstance(test["data"], dict) != is_wrapped]
        records = [{"value": test["data"]} if is_wrapped else test["data"] for test in selected_tests]
        try:
            verdicts = get_verdicts(get_contract(is_wrapped), records) if records else []
        except ContractError as error:
            is_remote = "localhost:1234" in json.dumps(schema) and "not a file in the contract's directory" in str(
                error
            )
            yield from ["remote reference" if is_remote else f"{file.name}: {group['description']}: {error}"] * len(
                selected_tests
            )
            continue
        for test, is_valid in zip(selected_tests, verdicts, strict=True):
            if is_valid == test["valid"]:
                yield "pass"
            elif file.name == "format.json" and "only an annotation" in test["description"]:
                yield "format is asserted"
            else:
                yield f"{file.name}: {group['description']}: {test['description']}"


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ("draft4", {"pass": 634, "remote reference": 17}),
        ("draft7", {"pass": 1018, "remote reference": 23}),
        ("draft2020-12", {"pass": 1373, "remote reference": 49, "format is asserted": 19}),
    ],
)
def test_json_schema_test_suite_passes_through_batch_validator(directory, expected):
    outcomes = Counter()
    for file in sorted(get_outside_path(f"json-schema-test-suite/tests/{directory}").rglob("*.json")):
        for group in json.loads(file.read_bytes()):
            outcomes.update(run_suite_group(file, group, DRAFTS[directory]))
    assert dict(outcomes) == expected


def infer_schema(values):
    """Return a schema that lists every key in `values` with its observed types."""
    type_names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
    schema = {"type": sorted({type_names.get(type(value), "null") for value in values})}
    members = defaultdict(list)
    for value in values:
        for key, member in value.items() if isinstance(value, dict) else ():
            members[key].append(member)
    items = [item for value in values if isinstance(value, list) for item in value]
    properties = {key: infer_schema(member_values) for key, member_values in members.items()}
    return schema | {"properties": properties} | ({"items": infer_schema(items)} if items else {})


@pytest.mark.parametrize(
    ("log_pattern", "record_count"), [("zeek/dns", 3000), ("zeek/ntp", 904), ("zeek/ssl", 2500), ("dbt/*", 1515)]
)
def test_real_logs_round_trip_under_open_and_inferred_schemas(log_pattern, record_count):
    lines = [
        line
        for file in get_outside_path("events").glob(f"{log_pattern}.jsonl")
        for line in file.read_bytes().splitlines()
    ]
    for schema in ({"type": "object"}, infer_schema([json.loads(line) for line in lines])):
        assert get_verdicts(make_contract(schema), lines) == [True] * record_count


@pytest.mark.parametrize(
    ("log_name", "id_paths", "kept_count", "excluded_count"),
    [("ssl", "uid", 2500, 0), ("dns", ["uid", "ts"], 3000, 0), ("dns", "uid", 0, 3000)],
)
def test_zeek_records_are_kept_or_conflict_depending_on_id(log_name, id_paths, kept_count, excluded_count):
    contract = make_contract(
        make_object_schema(uid={"type": "string"}, ts={"type": "string"}), id=id_paths, event_time="ts"
    )
    counts = readiness.check(get_outside_path(f"events/zeek/{log_name}.jsonl"), contract=contract).counts
    assert (counts.kept, counts.excluded) == (kept_count, excluded_count)
