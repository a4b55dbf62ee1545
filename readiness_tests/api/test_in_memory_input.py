"""`check` and `assert_valid` on dicts and on Arrow streams."""

import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pytest

import readiness
from readiness.formats.arrow.json_encoding import MAX_COLUMN_COUNT, EncodingOptions, encode_rows
from readiness.formats.arrow.object_encoding import encode_object
from readiness.testing import assert_valid
from readiness_tests.support.validation import make_contract
from readiness_tests.support.workspace import CONTRACT_KEYS, SCHEMA, make_record

CONTRACT = make_contract(SCHEMA, **CONTRACT_KEYS)
RECORDS = [make_record("a", at="2026-09-01T10:00:00Z"), make_record("b", 2, note="é")]
COLUMNS = {"id": ["a", "b"], "n": [1, 2], "at": [datetime(2026, 9, 1, 10), None], "note": [None, "é"]}


@pytest.mark.parametrize(
    "create_input",
    [
        lambda: iter(RECORDS),
        lambda: pa.table(COLUMNS),
        lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
        lambda: polars.DataFrame(COLUMNS).cast({"id": polars.Categorical}),
        lambda: duckdb.from_arrow(pa.table(COLUMNS)),
        # As pandas exports a filtered frame whose integers became floats.
        lambda: pa.table(COLUMNS | {"n": [1.0, 2.0], "__index_level_0__": [4, 9]}),
    ],
)
def test_every_form_passes_with_same_fingerprint(create_input):
    assert assert_valid(create_input(), CONTRACT).fingerprint == readiness.check(RECORDS, contract=CONTRACT).fingerprint


def test_python_value_has_same_text_as_its_arrow_type():
    record = {
        "aware": datetime(2026, 9, 1, 0, 0, 0, 120_000, timezone(timedelta(hours=2))),
        "early": datetime(1, 1, 1, tzinfo=UTC),
        "nested": [{"date": date(2026, 9, 1), "time": time(1, 2, 3, 4000), "duration": timedelta(days=-1.5)}],
        "decimal": Decimal("1234567890.1234567891"),
        "bytes": b"a\xff\n",
        "uuid": uuid.UUID(int=7),
        "nan": float("nan"),
    }
    assert encode_object(record) + b"\n" == encode_rows(pa.RecordBatch.from_pylist([record]), EncodingOptions(1000))


def test_findings_have_record_numbers_and_none_is_null():
    records = [make_record("a"), make_record("b", float("nan")), None, make_record("d", note=None), "a.jsonl"]
    report = readiness.check(records, contract=CONTRACT)
    assert report.counts.kept == 1
    assert sorted(example.line for finding in report.findings for example in finding.examples) == [2, 3, 4, 5]


def test_single_dict_is_one_record_and_generator_of_paths_is_still_paths(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id":"a","n":1}')
    reports = [readiness.check(records, contract=CONTRACT) for records in (make_record("a"), tmp_path.glob("*"))]
    assert reports[0].fingerprint == reports[1].fingerprint
    assert reports[0].counts.kept == 1


def make_circular_record():
    record = {}
    record["self"] = record
    return record


@pytest.mark.parametrize(
    ("create_input", "expected_hint"),
    [
        (lambda: [*[make_record("a")] * 10_000, make_record("b", {1})], "record 10,001 has a value of type `set`"),
        (lambda: [make_circular_record()], "record 1 contains itself"),
        (lambda: pa.table({str(index): pa.nulls(1) for index in range(MAX_COLUMN_COUNT + 1)}), "10,000 columns"),
    ],
)
def test_input_without_json_form_is_unreadable_with_cause(create_input, expected_hint):
    report = readiness.check(create_input(), contract=CONTRACT)
    assert (report.verdict, report.counts.kept, report.stores[0].state) == ("fail", 0, "unreadable")
    assert expected_hint in report.stores[0].hint


def test_arrow_stream_that_is_no_table_is_usage_error():
    with pytest.raises(readiness.UsageError, match="does not convert to an Arrow table"):
        readiness.check(pa.chunked_array([[1]]), contract=CONTRACT)


@pytest.mark.parametrize(
    ("records", "expected_message"),
    [
        ([make_record("a"), make_record("b", "2")], "RD-TYPE"),
        ([make_record("a"), make_record("a", 2)], "conflict"),
        ([], "at least one record"),
        (iter([]), "at least one record"),
        (pa.table(COLUMNS).slice(0, 0), "at least one record"),
    ],
)
def test_assert_valid_fails_with_report(records, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        assert_valid(records, CONTRACT)
