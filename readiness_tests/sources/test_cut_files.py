"""An incomplete last record is damage once no writer can complete it, and NULs or blank lines cost no record."""

import gzip
import zipfile
from io import BytesIO

import pytest

from readiness_tests.support.workspace import encode_lines, make_record

LINES = encode_lines(*(make_record(f"old-{index}", index) for index in range(1000)))
TORN_LINES = LINES[:-9]
CUT_GZIP = gzip.compress(LINES)[:2000]


@pytest.fixture
def log_workspace(workspace):
    workspace.write_settings(files="logs/app*", start=None, end=None)
    return workspace


def ingest_today(workspace):
    workspace.advance_clock(minutes=1)
    return workspace.events.ingest().days[-1]


@pytest.mark.parametrize(
    ("name", "content", "successor_name"),
    [
        ("app.log.1.gz", CUT_GZIP, "app.log"),
        ("app.log.2.gz", CUT_GZIP, "app.log.1"),
        ("app.log.1", TORN_LINES, "app.log"),
        ("app.log-20260909", TORN_LINES, "app.log"),
        ("app.1.log", TORN_LINES, "app.log"),
        ("app-2026-09-09.log", TORN_LINES, "app-2026-09-10.log"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cut_file_with_successor_is_damaged(log_workspace, name, content, successor_name):
    log_workspace.write_log(name, content)
    assert ingest_today(log_workspace).counts.damaged_lines == 0
    log_workspace.write_log(successor_name, make_record("new"))
    day = ingest_today(log_workspace)
    assert (day.status, day.verdict, day.counts.damaged_lines) == ("damaged", "fail", 1)


def test_half_written_line_of_concurrent_writer_is_not_damage(log_workspace):
    log_workspace.write_log("app-1.log", TORN_LINES)
    log_workspace.advance_clock(seconds=1)
    log_workspace.write_log("app-2.log", make_record("new"))
    assert ingest_today(log_workspace).verdict == "pass"


def test_rotated_file_that_its_writer_completes_is_no_longer_damaged(log_workspace):
    log_workspace.write_log("app.log.1", TORN_LINES)
    log_workspace.write_log("app.log", make_record("new"))
    assert ingest_today(log_workspace).verdict == "fail"
    log_workspace.append_log("app.log.1", LINES[len(TORN_LINES) :])
    day = ingest_today(log_workspace)
    assert (day.verdict, day.counts.kept) == ("pass", 1001)


@pytest.mark.parametrize(("name", "content"), [("app.log", TORN_LINES), ("app.gz", CUT_GZIP)], ids=["plain", "gzip"])
def test_cut_file_that_is_unchanged_on_later_day_is_damaged_whatever_its_mtime(log_workspace, name, content):
    log_workspace.write_log(name, content)
    ingest_today(log_workspace)
    log_workspace.advance_clock(days=1)
    log_workspace.write_log(name, content)
    assert [ingest_today(log_workspace).counts.damaged_lines for _ in range(2)] == [1, 1]


def test_wrong_gzip_checksum_is_damage_at_once(log_workspace):
    content = gzip.compress(LINES)
    log_workspace.write_log("app.gz", content[:-8] + bytes(4) + content[-4:])
    assert ingest_today(log_workspace).status == "damaged"


def test_cut_file_that_is_deleted_before_its_damage_counts_fails_its_day(log_workspace):
    log_workspace.write_log("app.gz", CUT_GZIP)
    log_workspace.write_log("app-other.log", make_record("new"))
    ingest_today(log_workspace)
    log_workspace.get_log_path("app.gz").unlink()
    day = ingest_today(log_workspace).day
    log_workspace.advance_clock(days=1)
    report = log_workspace.events.report(day=day)
    assert report.verdict == "fail"
    assert "last line was incomplete" in report.stores[0].hint


def test_archive_without_newline_is_not_taken_for_half_written_line(log_workspace):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), "{}")
    log_workspace.write_log("app.log.1.jar", buffer.getvalue().replace(b"\n", b"?"))
    assert ingest_today(log_workspace).status == "damaged"


@pytest.mark.parametrize(("on_rewrite", "expected_verdict"), [(None, "fail"), ("add", "pass")])
def test_file_that_is_emptied_without_matched_rotation_fails(log_workspace, on_rewrite, expected_verdict):
    log_workspace.write_settings(files="logs/app*", start=None, end=None, on_rewrite=on_rewrite)
    log_workspace.write_log("app.log", make_record("a"))
    ingest_today(log_workspace)
    log_workspace.write_log("app.log")
    assert ingest_today(log_workspace).verdict == expected_verdict


@pytest.mark.parametrize("hole_bytes", [2, 4096, 5_000_000])
def test_leading_nuls_cost_no_record(log_workspace, hole_bytes):
    log_workspace.write_log("app.log", bytes(hole_bytes), make_record("a"))
    ingest_today(log_workspace)
    log_workspace.append_log("app.log", make_record("b"))
    day = ingest_today(log_workspace)
    assert (day.verdict, day.counts.kept, day.counts.processed) == ("pass", 2, 2)


def test_file_of_only_nuls_is_corrupt(workspace):
    workspace.write_log("2026-09-01", bytes(4096))
    assert workspace.ingest().read_states["corrupt"] == 1


def test_line_numbers_count_skipped_blocks_of_empty_lines(workspace):
    workspace.set_tuning(read_size_bytes=1000)
    workspace.write_log("2026-09-01", b"\n" * 70_000, make_record("a"), b"\r\n" * 5000, b"damaged\n")
    report = workspace.ingest()
    assert (report.counts.kept, report.stores[0].first_damaged_lines) == (1, [75_002])
