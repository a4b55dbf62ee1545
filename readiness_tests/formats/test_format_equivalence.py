"""The same records give the same findings, fingerprint and rows in every format, and support the same operations."""

import csv
import io
import json
import lzma
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import readiness
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.storage.test_s3 import S3Workspace
from readiness_tests.support.format_checks import encode_parquet
from readiness_tests.support.validation import make_contract, make_object_schema
from readiness_tests.support.workspace import DAY, SCHEMA, encode_lines, make_record, read_all_stored_bytes

CONTRACT = make_contract(
    make_object_schema(
        id={"type": "string"},
        count={"type": "integer", "minimum": -(2**62)},
        amount={"type": ["number", "null"]},
        paid={"type": "boolean"},
        at={"type": "string", "format": "date-time"},
        note={"type": "string", "maxLength": 8},
        address=make_object_schema(zip={"type": "string"}) | {"required": ["zip"]},
    )
    | {"required": ["id", "count", "amount"], "additionalProperties": False},
    id="id",
    event_time="at",
    rules=[{"name": "paid-has-amount", "check": "not paid or amount is not null"}],
)
ARROW_SCHEMA = pa.schema(
    {
        "note": pa.string(), "id": pa.string(), "count": pa.int64(), "amount": pa.float64(), "paid": pa.bool_(),
        "at": pa.timestamp("ns", "Europe/Oslo"), "address": pa.struct({"zip": pa.string()}),
    }
)  # fmt: skip
texts = st.sampled_from(["", "007", " a ", "null", "NA", "TRUE", "=1"]) | st.text('a,;\t"\\\r\n é😀[', max_size=10)
times = st.datetimes(datetime(1900, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC))
record_lists = st.lists(
    st.fixed_dictionaries(
        {
            "id": st.text("ab01", min_size=1, max_size=3),
            "count": st.integers(-(2**63), 2**63 - 1),
            "amount": st.none() | st.floats(allow_nan=False, allow_infinity=False),
        },
        optional={"paid": st.booleans(), "at": times, "note": texts, "address": st.fixed_dictionaries({"zip": texts})},
    ),
    min_size=20,
    max_size=40,
)


def format_time(time):
    timespec = "milliseconds" if time.microsecond and not time.microsecond % 1000 else "auto"
    return time.isoformat(timespec=timespec).replace("+00:00", "Z")


def encode_csv(records, delimiter):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_STRINGS)
    names = ["amount", "id", "count", "paid", "at", "note"]
    writer.writerow([*names, "address.zip"])
    writer.writerows([*map(record.get, names), record.get("address", {}).get("zip")] for record in records)
    return file.getvalue().encode()


@settings(max_examples=3, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(record_lists, st.integers(1, 50))
def test_same_records_give_same_result_in_every_format(tmp_path, records, row_group_size):
    table = pa.Table.from_pylist(records, ARROW_SCHEMA)
    json_records = json.loads(json.dumps(records, default=format_time))
    contents = {
        "a.jsonl.xz": lzma.compress(encode_lines(*json_records)),
        "array.json": json.dumps(json_records, indent=1, ensure_ascii=False).encode(),
        "nested.json": json.dumps({"data": {"items": json_records}}).encode(),
        "a.csv": encode_csv(json_records, ","),
        "a.tsv": encode_csv(json_records, "\t"),
        "a.parquet": encode_parquet(table, row_group_size=row_group_size),
    }

    def summarize_input(source, **options):
        report = readiness.check(source, contract=CONTRACT, kept=tmp_path / "kept.parquet", **options)
        rows = pq.read_table(tmp_path / "kept.parquet", columns=ARROW_SCHEMA.names).to_pylist()
        findings = {(finding.code, finding.path, finding.count) for finding in report.findings}
        return report.fingerprint, report.verdict, report.counts, findings, rows

    expected_summary = summarize_input(records)
    assert expected_summary[2].processed == len(records)
    assert summarize_input(table) == expected_summary
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        records_path = "data.items" if name == "nested.json" else None
        assert summarize_input(tmp_path / name, records_path=records_path) == expected_summary, name


ENCODERS = {
    "parquet": lambda records: encode_parquet(pa.Table.from_struct_array(pa.array(records))),
    "json": lambda records: json.dumps({"items": records}, indent=2).encode(),
}
RECORDS = [make_record("a"), make_record("b", note="private", extra=1), make_record("c", note="third")]
WIDER_SCHEMA = SCHEMA | {"properties": SCHEMA["properties"] | {"extra": {"type": "integer"}}}
each_format = pytest.mark.parametrize("suffix", ENCODERS)


def ingest_records(workspace, suffix):
    workspace.write_settings(files=f"logs/{{day}}.{suffix}", records_path="items", quarantine="7d")
    workspace.write_log(f"{DAY}.{suffix}", ENCODERS[suffix](RECORDS))
    assert workspace.ingest().counts.kept == 2


@pytest.mark.parametrize(("suffix", "is_source_deleted"), [("parquet", True), ("json", False)])
def test_rejected_record_is_kept_under_suggested_contract(workspace, suffix, is_source_deleted):
    ingest_records(workspace, suffix)
    assert "extra" in repr(workspace.events.suggest())
    if is_source_deleted:
        workspace.get_log_path(f"{DAY}.{suffix}").unlink()
    workspace.write_contract(WIDER_SCHEMA, version="1.1.0")
    workspace.ingest()
    assert {row["id"]: row["_rd_line"] for row in workspace.read_rows()} == {"a": 1, "b": 2, "c": 3}


@each_format
def test_damaged_ledger_file_is_repaired_from_source(workspace, suffix):
    ingest_records(workspace, suffix)
    expected_rows = workspace.read_rows()
    for path in list_stored_files(workspace, "rows"):
        flip_bit(path)
    workspace.ingest()
    assert workspace.read_rows() == expected_rows


@each_format
def test_erase_removes_rejected_record_from_quarantine(workspace, suffix):
    ingest_records(workspace, suffix)
    assert b"private" in read_all_stored_bytes(workspace.directory / ".readiness")
    workspace.events.erase("note = 'private'", why="request")
    assert b"private" not in read_all_stored_bytes(workspace.directory / ".readiness")


@each_format
def test_object_on_s3_is_read(tmp_path, s3, suffix):
    workspace = S3Workspace(tmp_path / "s3", s3)
    workspace.write_settings(files=f"logs/{{day}}.{suffix}", records_path="items")
    workspace.put_object(f"logs/{DAY}.{suffix}", ENCODERS[suffix](RECORDS))
    assert [workspace.ingest().counts.kept for _ in range(2)] == [2, 2]
