"""What is particular to xz and zip. The tests that all codecs share are in `test_jsonl_files`."""

import io
import lzma
import zipfile

import pytest

from readiness_tests.support.format_checks import split_file
from readiness_tests.support.workspace import DAY, encode_lines, make_record

LINE = b'{"n":1}\n'


class UnseekableFile(io.BytesIO):
    def seekable(self):
        return False


def encode_zip(*names, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name in names:
            archive.writestr(name, LINE)
    return file.getvalue()


def test_xz_streams_with_padding_are_all_read():
    file = split_file("a.jsonl.xz", (lzma.compress(LINE) + b"\0" * 200_000) * 2)
    assert (file.records, file.read.damaged_line_count) == ([{"n": 1}] * 2, 0)


def test_compressing_ingested_file_with_xz_changes_nothing(workspace):
    workspace.write_log(DAY, make_record("a"))
    counts = workspace.ingest().counts
    workspace.get_log_path(DAY).unlink()
    workspace.write_log(f"{DAY}.jsonl.xz", lzma.compress(encode_lines(make_record("a"))))
    report = workspace.ingest()
    assert (report.verdict, report.counts) == ("pass", counts)


@pytest.mark.parametrize("file_type", [io.BytesIO, UnseekableFile])
def test_only_data_file_in_zip_is_read(file_type):
    content = encode_zip("data/", "data/a.jsonl", "data/.DS_Store", "__MACOSX/data/._a.jsonl")
    assert split_file("a.jsonl.zip", lambda: file_type(content)).records == [{"n": 1}]


@pytest.mark.parametrize(
    ("content", "expected_state", "expected_hint"),
    [
        (encode_zip("a", "b"), "unreadable", "has 2 files"),
        (encode_zip("a", compression=zipfile.ZIP_BZIP2), "unreadable", "another codec"),
        (encode_zip("a")[:-30], "ok", "does not decompress as .zip"),
        (encode_zip("a", compression=zipfile.ZIP_STORED).replace(b'"n"', b'"m"'), "ok", "does not decompress as .zip"),
    ],
    ids=["two files", "bzip2", "cut", "wrong checksum"],
)
def test_unusable_zip_gives_no_record_and_names_cause(content, expected_state, expected_hint):
    read, lines = split_file("a.jsonl.zip", content)
    assert (lines, read.state, read.damaged_line_count) == ({}, expected_state, expected_state == "ok")
    assert expected_hint in read.hint
