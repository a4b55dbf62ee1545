"""Ingesting a source file again, after it was appended to, compressed, rotated or deleted.

A *read* is one attempt to read a file. The audit log lists it under `inputs`, with the file as `store`. A *repeat* is
an identical duplicate, and a *damaged* line is not JSON. A day is *pending* until it ends, and a file is *undated* if
its name has no day.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `postgres_workspace` is the same on PostgreSQL. `workspace.ingest()` advances the clock
by a minute and ingests `DAY`. With `id=None` nothing is deduplicated, so a line that is read twice is counted twice.
"""

import errno
import gzip
import hashlib
import io
from dataclasses import replace

import pytest

from readiness.sources.source_file import SourceFile
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, encode_lines, make_record

RECORD_A, RECORD_B, RECORD_C = make_record("a"), make_record("b"), make_record("c")


def list_last_changes(workspace):
    """Return the file name and the `change` of each read in the last commit."""
    return [(read["store"].rpartition("/")[2], read["change"]) for read in workspace.project.audit()[-1]["inputs"]]


def test_unchanged_file_is_audited_and_changes_no_rows(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_log(DAY, RECORD_A, RECORD_B, b"{damaged\n")
    first_report, first_rows = workspace.ingest(), workspace.read_rows()
    report = workspace.ingest()
    assert (report.counts, report.read_states) == (first_report.counts, first_report.read_states)
    assert workspace.read_rows() == first_rows
    (read,) = workspace.project.audit()[-1]["inputs"]
    expected_sha256 = hashlib.sha256(workspace.get_log_path(DAY).read_bytes()).hexdigest()
    assert (read["change"], read["sha256"]) == ("unchanged", expected_sha256)


def test_only_appended_lines_are_validated(postgres_workspace):
    postgres_workspace.write_log(DAY, RECORD_A, b"\n", RECORD_B)
    postgres_workspace.ingest()
    postgres_workspace.append_log(DAY, RECORD_C, RECORD_A)
    report = postgres_workspace.ingest()
    assert (report.counts.kept, report.counts.repeats) == (3, 1)
    assert postgres_workspace.project.audit()[-1]["decisions"]["valid"] == 2
    assert [(row["_rd_read"], row["_rd_line"]) for row in postgres_workspace.read_rows()] == [(1, 1), (1, 3), (2, 4)]


def test_truncated_last_line_is_not_damaged_while_day_is_pending(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_log(DAY, RECORD_A, encode_lines(RECORD_B)[:9])
    assert workspace.ingest().counts.damaged_lines == 0
    workspace.set_time(f"{NEXT_DAY}T00:00:00Z")
    for _ in range(2):
        assert workspace.ingest().counts.damaged_lines == 1
    workspace.append_log(DAY, encode_lines(RECORD_B)[9:])
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept, report.counts.damaged_lines) == ("pass", 2, 0)


def test_last_line_without_newline_is_not_read_twice(workspace):
    workspace.write_contract(id=None)
    workspace.write_log(DAY, encode_lines(RECORD_A)[:-1])
    workspace.ingest()
    workspace.append_log(DAY, b"\r\n", RECORD_B)
    assert workspace.ingest().counts.processed == 2
    assert [row["_rd_line"] for row in workspace.read_rows()] == [1, 2]


def test_compressed_file_resumes_from_checkpoint_even_while_original_exists(workspace):
    compressed_name = f"{DAY}.jsonl.gz"
    workspace.write_contract(id=None)
    workspace.write_log(DAY, RECORD_A, RECORD_A)
    workspace.ingest()
    workspace.write_log(compressed_name, gzip.compress(encode_lines(RECORD_A, RECORD_A)))
    assert workspace.ingest().counts.kept == 2
    workspace.get_log_path(DAY).unlink()
    workspace.append_log(compressed_name, gzip.compress(encode_lines(RECORD_B)))
    report = workspace.ingest()
    assert (report.counts.kept, report.read_states["ok"]) == (3, 1)
    assert list_last_changes(workspace) == [(compressed_name, "grown")]


def test_second_file_with_same_content_is_separate_source(workspace):
    workspace.write_settings(files="logs/{day}*")
    workspace.write_log(f"{DAY}-b", RECORD_A)
    workspace.ingest()
    workspace.write_log(f"{DAY}-a", RECORD_A)
    report = workspace.ingest()
    assert (report.counts.kept, report.counts.repeats, report.read_states["ok"]) == (1, 1, 2)


@pytest.mark.parametrize("file_pattern", ["logs/{day}.jsonl", "logs/{day}*"])
def test_deleted_file_keeps_its_records_and_read_state(workspace, file_pattern):
    workspace.write_settings(files=file_pattern)
    workspace.write_log(DAY, RECORD_A)
    first_report = workspace.ingest()
    workspace.get_log_path(DAY).unlink()
    for _ in range(2):
        report = workspace.ingest()
        assert report.verdict == "pass"
        assert (report.counts, report.read_states) == (first_report.counts, first_report.read_states)
        assert list_last_changes(workspace) == [(f"{DAY}.jsonl", "gone")]


@pytest.mark.parametrize("file_pattern", ["logs/{day}.jsonl", "logs/{day}*"])
def test_missing_day_fails_until_its_file_exists(workspace, file_pattern):
    workspace.write_settings(files=file_pattern)
    for _ in range(2):
        report = workspace.ingest()
        assert (report.verdict, report.days[0].status, report.read_states["missing"]) == ("fail", "missing", 1)
    workspace.write_log(DAY, RECORD_A)
    report = workspace.ingest()
    assert (report.verdict, report.read_states["missing"], report.read_states["ok"]) == ("pass", 0, 1)


@pytest.mark.parametrize("uses_copytruncate", [False, True])
def test_logrotate_neither_loses_nor_duplicates_records(postgres_workspace, uses_copytruncate):
    workspace = postgres_workspace
    workspace.write_contract(id=None)
    workspace.write_settings(files="logs/app.log*", end=None)
    current_path, rotated_path = workspace.get_log_path("app.log"), workspace.get_log_path("app.log.1")
    expected_ids = []
    for day in (DAY, NEXT_DAY, THIRD_DAY, "2026-09-04"):
        early_id, late_id = f"{day} read before rotation", f"{day} read after rotation"
        expected_ids += [early_id, late_id]
        workspace.set_time(f"{day}T08:00:00Z")
        workspace.append_log("app.log", make_record(early_id))
        assert workspace.ingest(day).verdict == "pass"
        workspace.append_log("app.log", make_record(late_id))

        if rotated_path.exists():
            workspace.write_log("app.log.2.gz", gzip.compress(rotated_path.read_bytes()))
        if uses_copytruncate:
            workspace.write_log("app.log.1", current_path.read_bytes())
        else:
            current_path.replace(rotated_path)
        workspace.write_log("app.log")
        report = workspace.ingest(day)
        assert (report.verdict, report.counts.kept) == ("pass", 2)
    assert workspace.read_kept_ids() == sorted(expected_ids)
    workspace.set_time("2026-09-09T00:00:00Z")
    assert workspace.events.report().verdict == "pass"


def test_damaged_line_in_undated_file_fails_only_day_of_its_first_read(workspace):
    workspace.write_settings(files="logs/app.log*", end=None)
    workspace.set_time(f"{DAY}T08:00:00Z")
    workspace.write_log("app.log", RECORD_A, b"{damaged\n")
    assert workspace.ingest(DAY).verdict == "fail"
    workspace.set_time(f"{NEXT_DAY}T08:00:00Z")
    workspace.append_log("app.log", RECORD_B)
    workspace.ingest(NEXT_DAY)
    workspace.ingest(NEXT_DAY)
    assert [day.verdict for day in workspace.events.report().days] == ["fail", "pass"]


class FailingFile(io.BytesIO):
    """Raises an I/O error for any read that starts after byte 100,000."""

    def read1(self, size=-1):
        if self.tell() > 100_000:
            raise OSError(errno.EIO, "Input/output error")
        return super().read1(size)


def test_io_error_after_first_batches_makes_file_unreadable_and_stores_no_rows(workspace, monkeypatch):
    workspace.set_tuning(read_size_bytes=70_000)
    workspace.write_log(DAY, *(make_record(str(number), note="x" * 100) for number in range(2000)))
    make_source_file = SourceFile.from_path

    def make_failing_source_file(path, name=None):
        return replace(make_source_file(path, name), open=lambda: FailingFile(path.read_bytes()))

    with monkeypatch.context() as patch:
        patch.setattr(SourceFile, "from_path", make_failing_source_file)
        report = workspace.ingest()
    assert (report.read_states["unreadable"], report.counts.processed) == (1, 0)
    assert not list(workspace.directory.rglob("*.parquet"))
    assert (workspace.ingest().verdict, len(workspace.read_kept_ids())) == ("pass", 2000)
