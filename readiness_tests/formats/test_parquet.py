"""Parquet rows become the JSON values that they hold, and a damaged or hostile file is a read state with its cause."""

import csv
import io
import json
import math
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import readiness
from readiness.formats.arrow.json_encoding import MAX_COLUMN_COUNT
from readiness.formats.parquet import reader_process
from readiness_tests.support.format_checks import encode_parquet, split_file
from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.validation import make_contract, make_object_schema
from readiness_tests.support.workspace import DAY, SCHEMA, make_record

NOON = datetime(2026, 9, 1, 12, tzinfo=UTC)
NOON_NANOSECONDS = int(NOON.timestamp()) * 10**9
# From int96_from_spark.md.
SPARK_TIMESTAMPS = [
    "2024-01-01T20:34:56.123456Z", "2024-01-01T01:00:00Z", "9999-12-31T03:00:00Z", "2024-12-30T23:00:00Z", None,
    "+290000-12-30T23:00:00Z",
]  # fmt: skip


def split_parquet(table, *arguments, **write_options):
    return split_file("a.parquet", encode_parquet(table, **write_options), *arguments)


@pytest.mark.parametrize(
    ("value", "arrow_type", "expected_text"),
    [
        (2**64 - 1, pa.uint64(), "18446744073709551615"),
        (2.0, pa.float64(), "2.0"),
        (-0.0, pa.float64(), "-0.0"),
        (1e21, pa.float64(), "1e+21"),
        (1.1, pa.float32(), "1.100000023841858"),
        (float("nan"), pa.float64(), "NaN"),
        (float("-inf"), pa.float64(), "-Infinity"),
        (Decimal("12345678901234567890.123456789"), pa.decimal128(38, 9), "12345678901234567890.123456789"),
        ('é"\\\n\0', pa.string(), r'"é\"\\\n\u0000"'),
        ("a", pa.dictionary(pa.int8(), pa.string()), '"a"'),
        (b"text", pa.binary(), '"text"'),
        (b"a\xff", pa.binary(2), r'"a\udcff"'),
        (uuid.UUID(int=1).bytes, pa.uuid(), '"00000000-0000-0000-0000-000000000001"'),
        ('{"a":\n1}', pa.json_(), '{"a": 1}'),
        ('1,"other":2', pa.json_(), r'"1,\"other\":2"'),
        (NOON, pa.timestamp("ns", "Asia/Tokyo"), '"2026-09-01T12:00:00Z"'),
        (NOON_NANOSECONDS + 120_000_000, pa.timestamp("ns"), '"2026-09-01T12:00:00.120Z"'),
        (NOON_NANOSECONDS + 1, pa.timestamp("ns", "UTC"), '"2026-09-01T12:00:00.000000001Z"'),
        (-1, pa.timestamp("us", "UTC"), '"1969-12-31T23:59:59.999999Z"'),
        (253_402_300_800_000, pa.timestamp("ms", "UTC"), '"+010000-01-01T00:00:00Z"'),
        (date(1, 2, 3), pa.date32(), '"0001-02-03"'),
        (time(10, 0, 0, 500_000), pa.time64("us"), '"10:00:00.500"'),
        (timedelta(seconds=-90.5), pa.duration("ms"), '"-PT90.500S"'),
        ([[1, None], [], None], pa.list_(pa.list_(pa.int8())), "[[1,null],[],null]"),
        ([(1, {"b": True})], pa.map_(pa.int8(), pa.struct({"b": pa.bool_()})), '{"1":{"b":true}}'),
    ],
)
def test_value_becomes_exact_json_text(value, arrow_type, expected_text):
    lines = split_parquet({"x": pa.array([None, value, None], arrow_type)}).lines
    assert lines == {1: b'{"x":null}', 2: f'{{"x":{expected_text}}}'.encode(), 3: b'{"x":null}'}


def test_int96_keeps_nanoseconds_and_far_dates():
    columns = {"near": pa.array([NOON_NANOSECONDS + 1], pa.timestamp("ns")), "far": [datetime(9999, 12, 31)]}
    records = split_parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False).records
    assert records == [{"near": "2026-09-01T12:00:00.000000001Z", "far": "9999-12-31T00:00:00Z"}]


def test_null_is_absent_only_in_optional_field_that_is_not_nullable():
    schema = make_object_schema(
        optional={"type": "string"}, nullable={"type": ["string", "null"]}, id={"type": "string"}
    )
    schema["required"] = ["id"]
    nulls = dict.fromkeys(["optional", "nullable", "id", "unlisted"])
    contract = make_contract(schema | {"properties": schema["properties"] | {"items": {"items": schema}}})
    expected_record = dict.fromkeys(["nullable", "id", "unlisted"])
    assert split_parquet([nulls | {"items": [nulls]}], contract).records == [
        expected_record | {"items": [expected_record]}
    ]


def test_whole_float_in_integer_field_is_integer():
    contract = make_contract(make_object_schema(n={"type": "integer"}))
    assert list(split_parquet({"n": [3.0, 3.5]}, contract).lines.values()) == [b'{"n":3}', b'{"n":3.5}']


def test_timestamp_without_time_zone_is_local_in_field_that_has_zone():
    schema = make_object_schema(at={"type": "string"})
    contract = make_contract(schema, event_time={"path": "at", "zone": "Asia/Tokyo"})
    assert split_parquet({"at": [NOON.replace(tzinfo=None)]}, contract).records == [{"at": "2026-09-01T12:00:00"}]
    assert split_parquet({"at": [NOON]}, contract).records == [{"at": "2026-09-01T12:00:00Z"}]


def test_values_that_json_lacks_are_findings_at_their_row_numbers(tmp_path):
    columns = {"x": [1.0, float("nan"), 3.0, 4.0], "y": [b"a", b"b", b"c", b"\xff"]}
    (tmp_path / "a.parquet").write_bytes(encode_parquet(columns, row_group_size=3))
    report = readiness.check(tmp_path / "a.parquet", contract=make_contract(make_object_schema(x={}, y={})))
    assert (report.counts.kept, report.stores) == (2, [])
    assert {finding.path: finding.examples[0].line for finding in report.findings} == {"x": 2, "y": 4}


@pytest.mark.parametrize(
    ("damage_content", "expected_hint"),
    [
        (lambda content: content[:-20], "truncated"),
        (lambda content: content[:2], "truncated"),
        (lambda content: content[:-40] + b"\xff" * 32 + content[-8:], "footer is corrupt"),
        (lambda content: b"PARE" + content[4:], "encrypted"),
        (lambda content: b'{"n":1}\n', "does not start as Parquet"),
    ],
)
def test_file_without_readable_footer_is_corrupt(tmp_path, damage_content, expected_hint):
    (tmp_path / "a.parquet").write_bytes(damage_content(encode_parquet({"n": [1]})))
    (source,) = readiness.check(tmp_path / "a.parquet", contract=make_contract({})).stores
    assert (source.state, source.damaged_lines) == ("corrupt", 1)
    assert expected_hint in source.hint


def test_corrupt_row_group_is_damaged_lines_and_other_groups_are_read():
    content = encode_parquet(
        {"s": ["a", "b", "victim", "d", "e"]},
        row_group_size=2,
        compression="none",
        write_page_checksum=True,
        write_statistics=False,
    )
    read, lines = split_file("a.parquet", content.replace(b"victim", b"VICTIM"))
    assert (list(lines), read.damaged_line_numbers) == ([1, 2, 5], [3, 4])
    assert "row group is corrupt" in read.hint


def test_every_row_of_randomly_damaged_file_is_read_or_counted_as_damaged():
    records = [{"n": index, "tags": ["a"] * (index % 3), "at": NOON} for index in range(30)]
    content, generator = encode_parquet(records, row_group_size=10), random.Random(1)
    data_end = len(content) - pq.read_metadata(io.BytesIO(content)).serialized_size - 8
    for _ in range(100):
        damaged_content = bytearray(content)
        damaged_content[index := generator.randrange(len(content))] = generator.randrange(256)
        read, lines = split_file("a.parquet", bytes(damaged_content))
        assert index >= data_end or index < 4 or len(lines) + read.damaged_line_count == 30
        assert bool(read.hint) == bool(read.damaged_line_count)


def test_crash_of_reader_process_damages_remaining_rows(monkeypatch):
    def kill_before_reading(message, pipe):
        if not isinstance(message, tuple):
            process.kill()
            process.wait()
        send_message(message, pipe)

    process, send_message = reader_process._PROCESS_POOL.acquire_process(), reader_process.send_message
    reader_process._PROCESS_POOL.release_process(process)
    with monkeypatch.context() as patch:
        patch.setattr(reader_process, "send_message", kill_before_reading)
        read, lines = split_parquet({"n": [1, 2]})
    assert (lines, read.damaged_line_numbers, "crashed" in read.hint) == ({}, [1, 2], True)
    assert split_parquet({"n": [1]}).records == [{"n": 1}]


def test_too_many_columns_are_refused():
    read, lines = split_parquet({f"c{index}": pa.nulls(1) for index in range(MAX_COLUMN_COUNT + 1)})
    assert (lines, "more than 10,000 columns" in read.hint) == ({}, True)


def test_row_past_line_limit_is_rejected_alone(tmp_path):
    (tmp_path / "a.parquet").write_bytes(encode_parquet({"s": ["a", "é" * 3000, "c"]}))
    report = readiness.check(tmp_path / "a.parquet", contract=make_contract({}, limits={"line_bytes": 1001}))
    assert (report.counts.kept, [(item.code, item.examples[0].line) for item in report.findings]) == (
        2,
        [("RD-SHAPE", 2)],
    )


def test_value_past_memory_limit_damages_only_rest_of_its_row_group():
    item_count = 70_000_000  # 560 MB in memory, and a few bytes in the file.
    lists = pa.ListArray.from_arrays([0, 1, 2, 2 + item_count, 3 + item_count], pa.nulls(3 + item_count))
    read, lines = split_parquet({"x": lists}, row_group_size=3)
    assert (list(lines), read.damaged_line_numbers) == ([1, 2, 4], [3])
    assert "too large" in read.hint


def test_dictionary_that_expands_without_bound_is_refused():
    values = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["a" * 1_000_000])
    content = encode_parquet({"x": values}, compression="zstd", store_schema=False)
    read, lines = split_file("a.parquet", content, make_contract({}, limits={"line_bytes": 100}))
    assert len(lines) < 300
    assert (len(lines) + read.damaged_line_count, "decompression bomb" in read.hint) == (100_000, True)


def test_row_count_out_of_proportion_to_file_size_is_refused():
    read, lines = split_parquet(
        {"x": pa.nulls(20_000_000)}, row_group_size=20_000_000, compression="zstd", max_rows_per_page=20_000_000
    )
    assert (lines, "decompression bomb" in read.hint) == ({}, True)


def to_json_value(value, arrow_type):
    """Convert a value from `to_pylist` as the documentation says, without the code under test."""
    if value is None:
        return None
    if pa.types.is_struct(arrow_type):
        return {field.name: to_json_value(value[field.name], field.type) for field in arrow_type}
    if pa.types.is_map(arrow_type):
        return {str(key): to_json_value(item, arrow_type.item_type) for key, item in value}
    if pa.types.is_list(arrow_type):
        return [to_json_value(item, arrow_type.value_type) for item in value]
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S}Z"
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else repr(value)
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def test_files_of_other_writers_give_their_values():
    paths = sorted(get_outside_path("parquet-testing").glob("*.parquet"))
    assert len(paths) >= 30
    for path in paths:
        read, lines = split_file(path.name, path.read_bytes())
        assert (read.damaged_line_count, read.hint) == (0, None), path.name
        records = [json.loads(line, parse_float=Decimal, parse_constant=str.lower) for line in lines.values()]
        table = pq.ParquetFile(path).read()
        if path.stem == "int96_from_spark":  # Python's datetime cannot hold the far years of these two files.
            assert [record["a"] for record in records] == SPARK_TIMESTAMPS
            continue
        if path.stem == "nested_structs.rust":
            assert records[0].pop("ul_observation_date")["min"] == "+052951-07-27T10:00:00Z"
            table = table.drop_columns("ul_observation_date")
        assert records == [to_json_value(row, pa.struct(table.schema)) for row in table.to_pylist()], path.name


@pytest.mark.parametrize("name", ["delta_encoding_optional_column", "delta_encoding_required_column"])
def test_exported_rows_match_expected_csv_of_parquet_project(parquet_workspace, name):
    workspace, directory = parquet_workspace, get_outside_path("parquet-testing")
    workspace.write_contract({"type": "object"}, id=None, event_time=None, assembled_at=None)
    workspace.write_log(f"{DAY}.parquet", (directory / f"{name}.parquet").read_bytes())
    assert workspace.ingest().verdict == "pass"
    workspace.events.export(workspace.directory / "kept.jsonl", day=DAY)
    records = map(json.loads, (workspace.directory / "kept.jsonl").read_bytes().splitlines())
    names = pq.read_schema(directory / f"{name}.parquet").names
    rows = [["" if record[name] is None else str(record[name]) for name in names] for record in records]
    assert rows == list(csv.reader((directory / f"{name}_expect.csv").read_text().splitlines()))[1:]


def write_day(workspace, *records):
    workspace.write_log(f"{DAY}.parquet", encode_parquet(list(records)))


@pytest.fixture
def parquet_workspace(workspace):
    workspace.write_settings(files="logs/{day}.parquet")
    return workspace


def test_unchanged_file_adds_nothing_and_changed_file_is_rewrite(parquet_workspace):
    workspace = parquet_workspace
    workspace.write_contract(id=None)
    write_day(workspace, make_record("a"), make_record("b"))
    assert [workspace.ingest().counts.processed for _ in range(2)] == [2, 2]
    write_day(workspace, make_record("a"), make_record("b"), make_record("c"))
    assert (workspace.ingest().verdict, workspace.read_kept_ids()) == ("pass", ["a", "b", "c"])
    assert [row["_rd_line"] for row in workspace.read_rows()] == [1, 2, 3]
    write_day(workspace, make_record("a"))
    assert workspace.ingest().stores[0].awaits_decision


def test_cut_file_stays_corrupt_until_it_is_complete(parquet_workspace):
    content = encode_parquet([make_record("a")])
    parquet_workspace.write_log(f"{DAY}.parquet", content[:100])
    for _ in range(2):
        (source,) = parquet_workspace.ingest().stores
        assert (source.state, source.damaged_lines, "truncated" in source.hint) == ("corrupt", 1, True)
    parquet_workspace.write_log(f"{DAY}.parquet", content)
    assert (parquet_workspace.ingest().verdict, parquet_workspace.read_kept_ids()) == ("pass", ["a"])


def test_erased_row_stays_erased_when_its_null_is_no_longer_an_absent_field(parquet_workspace):
    workspace, erased_record = parquet_workspace, make_record("erased", note=None)
    workspace.write_contract(id=None, version=None)
    write_day(workspace, erased_record)
    workspace.ingest()
    workspace.events.erase("id = 'erased'", why="request")
    properties = SCHEMA["properties"] | {"note": {"type": ["string", "null"]}}
    workspace.write_contract(SCHEMA | {"properties": properties}, id=None, version=None)
    write_day(workspace, make_record("b", note=None), erased_record)
    workspace.ingest()
    assert workspace.read_kept_ids() == ["b"]
