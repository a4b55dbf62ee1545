"""A JSON array, an indented document or a nested list gives the records that the same JSON lines give."""

import gzip
import io
import json
import random
import tracemalloc
from codecs import BOM_UTF8
from itertools import chain, repeat

import pytest

import readiness
from readiness.formats.json_document.detection import find_records_path, is_document
from readiness_tests.support.format_checks import split_file
from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.validation import make_contract
from readiness_tests.support.workspace import DAY, SCHEMA, make_record

RECORDS = [{"n": 1, "s": 'é"],\n{ '}, {"n": [2.5, {"m": None}]}]
ARRAY, INDENTED_ARRAY = json.dumps(RECORDS).encode(), json.dumps(RECORDS, indent=2, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("content", "records_path"),
    [
        (ARRAY, None),
        (BOM_UTF8 + INDENTED_ARRAY.replace(b"\n", b"\r\n") + b"\r\n", None),
        ("\n".join(json.dumps(record, indent="\t") for record in RECORDS).encode(), None),
        (b'{"meta":{"items":[1]},"data":{"x":[[]],"items":%s},"end":"]"}' % INDENTED_ARRAY, "data.items"),
        (b'{"a\\u002eb":%s}' % ARRAY, "a.b"),
        ("\n".join(json.dumps({"page": [record]}) for record in RECORDS).encode(), "page"),
    ],
)
@pytest.mark.parametrize("read_size_bytes", [1, 4096])
def test_records_are_numbered_in_document_order(content, records_path, read_size_bytes):
    file = split_file("a.json", content, read_size_bytes=read_size_bytes, records_path=records_path)
    assert (file.records, list(file.lines), file.read.damaged_line_count) == (RECORDS, [1, 2], 0)


@pytest.mark.parametrize(
    "content",
    [
        b'{"n":1}',
        b'{"n":1}\n{"n":2}\n',
        b'{"n":\n{"n":2}\n',
        b'{\n{"n":2}\n',
        b'[INFO] start\n{"n":2}\n',
        b'[]\n{"n":2}\n',
        b'{"n',
        b"",
    ],
)
def test_json_lines_are_no_document(content):
    assert not is_document(content)


@pytest.mark.parametrize(
    "content", [b"[]", b"[1, 2]\n", b'[{"n":', b'{"n": 1,\n "m": 2}', b'{\n  "n": oops\n}', b"{\n  'n': 1\n}"]
)
def test_array_or_value_of_several_lines_is_document(content):
    assert is_document(content)


def test_defects_and_long_decimals_give_same_report_as_in_json_lines(tmp_path):
    records = [b'{"n":\n NaN}', b'{"n":1,\n"n":2}', b'{"n":\n"\\ud800"}', b'{"n":\n"\xe9"}', b'{"n":"a\nb"}', b"7"]
    records += [b'{"n":\n1234567890.1234567891}', b'{"n":\n%s}' % (b"9" * 5000), b'{"n":\n1e999}']
    (tmp_path / "a.json").write_bytes(b"[%s]" % b",".join(records))
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(record.replace(b"\n", b"\t") for record in records))

    def summarize_file(name):
        report = readiness.check(tmp_path / name, contract=make_contract({"type": "object"}))
        findings = sorted((item.code, [example.line for example in item.examples]) for item in report.findings)
        return report.counts, report.fingerprint, findings, report.stores[0].first_damaged_lines

    assert summarize_file("a.json") == summarize_file("a.jsonl")


def test_document_that_is_cut_anywhere_keeps_its_complete_records_and_is_damaged():
    content = b'{"items":%s,"count":-1.5e3}' % INDENTED_ARRAY
    for length in range(1, len(content)):
        file = split_file("a.json", content[:length], read_size_bytes=7, records_path="items")
        assert file.records == RECORDS[: content[:length].count(b"\n  }")]
        assert (file.read.damaged_line_numbers, "truncated" in file.read.hint) == ([len(file.lines) + 1], True)


def test_scanner_accepts_exactly_what_json_module_accepts():
    generator, content = random.Random(1), b'{"a":[1,{"b":"c"}],"items":[{"n":-1.5e3},[true],"x",12],"z":{"y":null}}'
    for _ in range(1000):
        index, replacement = generator.randrange(len(content)), generator.choice([b"", *map(str.encode, '[]{},:" 1e')])
        changed_content = content[:index] + replacement + content[index + generator.randrange(2) :]
        file = split_file("a.json", changed_content, read_size_bytes=generator.randrange(1, 20), records_path="items")
        try:
            expected_records = json.loads(changed_content)["items"]
        except ValueError, KeyError:
            assert file.read.damaged_line_count == 1, changed_content
        else:
            assert (file.records, file.read.damaged_line_count) == (expected_records, 0)


@pytest.mark.parametrize(
    ("content", "records_path", "expected_hint"),
    [
        (b'[{"n":1},\n]', None, "trailing comma before text line 2"),
        (b'[{"n":1},\n// note\n{"n":2}]', None, "text line 2 has a comment"),
        (b'[{"n":1}\n\n{"n":2}]', None, "text line 3 has a syntax error. The rest of the file was not read"),
        (b'[{"n":1},' + b"[" * 500_000, None, "nested too deeply"),
        (b'{"items":[{"n":1}]}{"items":null}', "items", "no list at `records_path` (items)"),
    ],
    ids=range(5),
)
def test_error_ends_read_with_one_damaged_line_and_its_cause(content, records_path, expected_hint):
    file = split_file("a.json", content, records_path=records_path)
    assert (file.records, file.read.damaged_line_numbers) == ([{"n": 1}], [2])
    assert expected_hint in file.read.hint


def test_cut_compressed_document_has_one_damaged_line():
    file = split_file("a.json.gz", gzip.compress(b'[{"n":1},') + gzip.compress(b'{"n":2}]')[:12])
    assert (file.records, file.read.damaged_line_numbers, "compressed" in file.read.hint) == ([{"n": 1}], [2], True)


class GeneratedFile(io.BufferedIOBase):
    def __init__(self, chunks):
        self._chunks, self._current_chunk = chunks, io.BytesIO()

    def read1(self, size):
        if not (data := self._current_chunk.read(size)):
            self._current_chunk = io.BytesIO(next(self._chunks, b""))
        return data or self._current_chunk.read(size)


@pytest.mark.parametrize(
    ("start", "repeated_bytes"), [(b'{"s":"', b"x"), (b'{"s":[', b"[%s]," % (b" " * 13)), (b"", b" ")], ids=range(3)
)
def test_value_that_never_ends_is_refused_in_bounded_memory(start, repeated_bytes):
    chunks = chain([b'[{"n":1},' + start], repeat(repeated_bytes * ((1 << 20) // len(repeated_bytes)), 150))
    tracemalloc.start()
    try:
        file = split_file("a.json", lambda: GeneratedFile(chunks))
        assert tracemalloc.get_traced_memory()[1] < 60 << 20
    finally:
        tracemalloc.stop()
    assert (file.records, file.read.damaged_line_numbers) == ([{"n": 1}], [2])
    assert ("`limits.line_bytes`" if start else "truncated") in file.read.hint


def test_record_past_line_limit_is_rejected_alone_and_indentation_does_not_count(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"s": "x" * 90}, {"s": "x" * 100}, {"s": ""}], indent=20))
    report = readiness.check(tmp_path / "a.json", contract=make_contract({}, limits={"line_bytes": 100}))
    assert (report.counts.kept, [finding.code for finding in report.findings]) == (2, ["RD-SHAPE"])


@pytest.mark.parametrize(
    ("content", "expected_path"),
    [
        (b'{"tags":[{}],"data":{"items":%s}}' % ARRAY, "data.items"),
        (b'{"items":%s' % ARRAY[:-10], "items"),
        (b'{"items":%s}\n{"items":[]}' % ARRAY, None),
        (b'{"values":[1,2,3,4,5,6,7,8,9]}', None),
        (ARRAY, None),
    ],
)
def test_records_path_is_list_of_objects_that_dominates_single_object(content, expected_path):
    assert find_records_path(content) == expected_path


@pytest.mark.parametrize(("indent", "record_count"), [(None, 3), (2, 3), (None, 60_000)])
def test_document_that_wraps_its_records_gets_a_hint(tmp_path, indent, record_count):
    path, records = tmp_path / "a.json", [make_record("a")] * record_count
    path.write_text(json.dumps({"n": 1, "data": {"items": records}}, indent=indent))
    report = readiness.check(path, contract=make_contract(SCHEMA))
    assert (report.counts.excluded, "`records_path`" in report.stores[0].hint) == (1, True)


@pytest.mark.parametrize(
    "record", [make_record("a", items=[{"id": "x" * 99}]), make_record("a", listed=[make_record("x" * 99)])]
)
def test_record_with_a_list_of_its_own_gets_no_hint(tmp_path, record):
    (tmp_path / "a.json").write_text(json.dumps(record, indent=2))
    contract = make_contract({"required": ["id", "n"], "properties": {"id": {}, "n": {}, "listed": {}}})
    assert readiness.check(tmp_path / "a.json", contract=contract).stores == []


@pytest.mark.parametrize(("name", "records_path"), [("penguins.json", None), ("earthquakes.json", "features")])
def test_real_documents_come_back_with_their_values(workspace, name, records_path):
    content = get_outside_path(f"json-arrays/{name}").read_bytes()
    assert find_records_path(content) == records_path
    workspace.write_contract({"type": "object"}, id=None, event_time=None, assembled_at=None)
    workspace.write_settings(files="logs/{day}.json", records_path=records_path)
    workspace.write_log(f"{DAY}.json", content)
    assert workspace.ingest().verdict == "pass"
    workspace.events.export(workspace.directory / "kept.jsonl", day=DAY)
    expected_records = json.loads(content)[records_path] if records_path else json.loads(content)
    rows = map(json.loads, (workspace.directory / "kept.jsonl").read_bytes().splitlines())
    assert [{key: row[key] for key in row if not key.startswith("_rd_")} for row in rows] == expected_records


def test_longer_array_adds_only_its_new_records_and_json_lines_still_grow(workspace):
    workspace.write_contract(id=None)
    workspace.write_settings(files="logs/{day}-*.json")
    records = [make_record(name) for name in "abcd"]
    for count in (1, 1, 2):
        workspace.write_log(f"{DAY}-array.json", json.dumps(records[:count], indent=1).encode())
        workspace.write_log(f"{DAY}-lines.json", *records[2 : 2 + count])
        report = workspace.ingest()
        assert (report.verdict, report.counts.kept) == ("pass", 2 * count)
    assert workspace.read_kept_ids() == list("abcd")
