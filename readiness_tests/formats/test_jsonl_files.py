"""JSON Lines files as producers write them, and every state in which a read of one can end.

A *read* is the result of one attempt to read a file. A line is *damaged* if it is not one JSON value. The state is
`partial` if some lines are damaged and `corrupt` if all are, and `hint` is the probable cause. A *guard* is a required
first line, such as `<?php exit`, which stops a PHP server from serving a log file. A *member* is one of the
concatenated streams of a compressed file.
"""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
from codecs import BOM_UTF8
from itertools import chain, repeat

import pytest

from readiness.common.compression import zstd
from readiness.formats.jsonl.diagnostics import diagnose_content
from readiness.ingest.pipeline import run_pipeline
from readiness.model.read import Read
from readiness.sources.base import ReadContext, SourceOutput
from readiness.sources.file_content import read_file_batches
from readiness.sources.source_file import SourceFile
from readiness.validation.batch_validator import ValidationOptions
from readiness_tests.support.validation import make_contract, validate_records

PLAIN_CONTRACT, GUARD_CONTRACT = make_contract({}), make_contract({}, guard="<?php exit")
LINE_1, LINE_2 = b'{"n":1}\n', b'{"n":2}\n'
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".zst": zstd.compress, ".xz": lzma.compress}


@pytest.fixture
def read_file(tmp_path):
    """Return a function that returns a file's final read, and the `n` of each valid record by line number."""

    def read_file(content, name="a.jsonl", contract=PLAIN_CONTRACT):
        file = content if isinstance(content, SourceFile) else SourceFile(name, lambda: io.BytesIO(content))

        def read_batches():
            read = yield from read_file_batches(file, file.open_stream(), Read(file.name), contract)
            return SourceOutput([read])

        result = run_pipeline(read_batches(), ReadContext(contract, 0), tmp_path, ValidationOptions(), 1)
        return result.source_output.reads[0], {
            line_number: json.loads(record.exported_line)["n"]
            for batch in read_batches()
            for line_number, record in enumerate(validate_records(contract, batch.data.split(b"\n")), batch.first_line)
            if record and record.valid
        }

    return read_file


@pytest.mark.parametrize(
    ("content", "expected_values"),
    [
        (BOM_UTF8 + LINE_1 + LINE_2, {1: 1, 2: 2}),
        (BOM_UTF8 + LINE_1 + BOM_UTF8 + LINE_2, {1: 1, 2: 2}),
        (b'\r\n{"n":1}\r\n \t\r\n\n{"n":2}\r\n\r\n', {2: 1, 5: 2}),
        (LINE_1 + LINE_2.strip(), {1: 1, 2: 2}),
        ('{"n":"a\u2028b\u2029c\x85"}\n'.encode() + LINE_2, {1: "a\u2028b\u2029c\x85", 2: 2}),
        (b'{"n":1,\r"m":2}\n', {1: 1}),
    ],
)
def test_records_have_physical_line_numbers(read_file, content, expected_values):
    read, values = read_file(content)
    assert (read.state, read.damaged_line_count, read.hint, values) == ("ok", 0, None, expected_values)


@pytest.mark.parametrize(
    "damaged_line", [b'{"n":', b'{"n":3}{"n":4}', b'{"n":3},', b'{"n":"\xe9"}', b"\0\0\0", b'{"n":03}']
)
def test_damaged_line_is_located_and_yields_no_record(read_file, damaged_line):
    read, values = read_file(LINE_1 + damaged_line + b"\n" + LINE_2)
    assert (read.state, read.damaged_line_numbers, values) == ("partial", [2], {1: 1, 3: 2})


def test_truncated_last_line_after_guard_is_damaged_with_hint(read_file):
    read, values = read_file(b"<?php exit; ?>\n" + LINE_1 + LINE_2[:4], contract=GUARD_CONTRACT)
    assert (read.state, read.damaged_line_numbers, values) == ("partial", [3], {2: 1})
    assert "truncated" in read.hint


@pytest.mark.parametrize(
    ("content", "contract", "expected_state"),
    [
        (BOM_UTF8 + b"<?php exit;\r\n" + LINE_1, GUARD_CONTRACT, "ok"),
        (b"<?php exit; ?>", GUARD_CONTRACT, "no_records"),
        (b"\n\r\n", PLAIN_CONTRACT, "no_records"),
        (b"not json\n", PLAIN_CONTRACT, "corrupt"),
        (b"", GUARD_CONTRACT, "empty"),
        (LINE_1, GUARD_CONTRACT, "wrong_guard"),
        (b"\n<?php exit\n" + LINE_1, GUARD_CONTRACT, "wrong_guard"),
    ],
)
def test_content_determines_read_state(read_file, content, contract, expected_state):
    read, values = read_file(content, contract=contract)
    assert (read.state, bool(values)) == (expected_state, expected_state == "ok")


def test_nonexistent_file_is_missing_and_directory_is_unreadable(read_file, tmp_path):
    assert read_file(SourceFile.from_path(tmp_path / "none.gz"))[0].state == "missing"
    assert read_file(SourceFile.from_path(tmp_path))[0].state == "unreadable"


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_all_members_of_compressed_file_are_read(read_file, suffix):
    members = map(COMPRESSORS[suffix], [LINE_1[:3], LINE_1[3:], b"", LINE_2])
    read, values = read_file(b"".join(members), f"a.jsonl{suffix.upper()}")
    assert (read.state, values) == ("ok", {1: 1, 2: 2})


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_zero_bytes_before_or_after_decompression_is_empty(read_file, suffix):
    assert [read_file(content, f"a{suffix}")[0].state for content in (b"", COMPRESSORS[suffix](b""))] == ["empty"] * 2


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("corrupt_member", [lambda member: member[:12], lambda member: member[:4] + b"\xff" * 40])
def test_corrupt_member_keeps_earlier_lines_and_counts_one_damaged_line(read_file, suffix, corrupt_member):
    compress = COMPRESSORS[suffix]
    read, values = read_file(compress(LINE_1) + corrupt_member(compress(LINE_2)), f"a{suffix}")
    assert (read.state, read.damaged_line_numbers, values) == ("partial", [2], {1: 1})


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_uncompressed_file_with_compression_suffix_is_corrupt_with_hint(read_file, suffix):
    read, _ = read_file(LINE_1, f"a{suffix}")
    assert read.state == "corrupt"
    assert f"does not decompress as {suffix}" in read.hint


@pytest.mark.parametrize(
    ("content", "expected_hint"),
    [
        ((LINE_1 + LINE_2).decode().encode("utf-16"), "iconv -f UTF-16"),
        (json.dumps({"n": 1}, indent=2).encode(), "set `format` to json"),
        (json.dumps([{"n": 1}], indent=2).encode(), "set `format` to json"),
        (json.dumps([{"n": 1}]).encode(), "set `format` to json"),
        (b"n;m\r\n1;2\r\n", "CSV"),
        (gzip.compress(LINE_1, mtime=0), "ends in .gz"),
        ((LINE_1 + LINE_2).replace(b"\n", b"\r"), "CR alone"),
        (b'{"n":"caf\xe9"}\n', "CP1252"),
        (b"<?php exit\n" + LINE_1, "`guard:`"),
    ],
)
def test_wrong_format_gets_conversion_hint(read_file, content, expected_hint):
    assert expected_hint in read_file(content)[0].hint


@pytest.mark.parametrize("repeated_bytes", [b",", b"a,", b"} ", b" ", b"{", b"\t"])
def test_long_repetitive_first_line_gets_no_hint(repeated_bytes):
    assert diagnose_content(repeated_bytes * (1 << 18)) is None  # A pattern that backtracks takes minutes here.


class LongLineFile(io.BufferedIOBase):
    """Generates a valid line, a line that repeats `byte`, and another valid line."""

    def __init__(self, byte, megabyte_count):
        self._chunks = chain([LINE_1], repeat(byte * (1 << 20), megabyte_count), [b"\n" + LINE_2])
        self._current_chunk = io.BytesIO()

    def read1(self, size):
        if not (data := self._current_chunk.read(size)):
            self._current_chunk = io.BytesIO(next(self._chunks, b""))
        return data or self._current_chunk.read(size)


@pytest.mark.parametrize(("byte", "megabyte_count"), [(b"x", 1024), (b"[", 3), (b" ", 64)])
def test_overlong_line_is_rejected_in_bounded_memory(read_file, byte, megabyte_count):
    file = SourceFile("a.jsonl", lambda: LongLineFile(byte, megabyte_count))
    tracemalloc.start()
    try:
        read, values = read_file(file)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (read.state, read.parsed_line_count, values) == ("ok", 3, {1: 1, 3: 2})
    assert peak_bytes < 50 << 20
