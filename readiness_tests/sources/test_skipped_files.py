"""A file that looks like part of a delivery, and that no pattern matches, makes its day warn."""

import pytest
import yaml

from readiness_tests.support.workspace import DAY, make_record

DIRECTORY_PATTERN, FILE_PATTERN = "logs/{day}/*.jsonl", "logs/{day}.jsonl"
READ_NAMES = {DIRECTORY_PATTERN: f"{DAY}/a.jsonl", FILE_PATTERN: f"{DAY}.jsonl", "logs/app.log": "app.log"}


def ingest_with_files(workspace, pattern, *names, **settings):
    workspace.write_settings(files=pattern, end=None, **settings)
    for name in (READ_NAMES[pattern], *names):
        workspace.write_log(name, make_record(name))
    return workspace.ingest(DAY if "{day}" in pattern else workspace.get_time().date())


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        (DIRECTORY_PATTERN, ["b.jsonl.lz4", "c.JSONL", "d.ndjson", "e.json", "f.zip", "g.tar.gz", "h.csv"]),
        (DIRECTORY_PATTERN, ["a.jsonl.lz4", "b.jsonl.part", "c.jsonl.1", "d.jsonl.gz.gpg", "late/e.jsonl"]),
        (FILE_PATTERN, [f"{DAY} (1).jsonl", f"{DAY}-2.jsonl", f"{DAY}.jsonl.1.gz", f"{DAY}_part2.jsonl"]),
        (FILE_PATTERN, [f"{DAY}-retry.jsonl", f"{DAY}.jsonl._COPYING_", f"{DAY}T12.jsonl", f"{DAY}_v2.jsonl"]),
        ("logs/app.log", ["app.1.log", "app.log-20260901.gz", "app.log.1"]),
    ],
)
def test_unmatched_data_files_make_day_warn(workspace, pattern, names):
    names = [f"{DAY}/{name}" if pattern == DIRECTORY_PATTERN else name for name in names]
    report = ingest_with_files(workspace, pattern, *names)
    assert (report.verdict, report.counts.kept) == ("warn", 1)
    assert [(store.store, store.state) for store in report.stores] == [(f"logs/{name}", "skipped") for name in names]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        (DIRECTORY_PATTERN, ["_SUCCESS", ".a.jsonl.crc", "a.jsonl.sha256", "a.jsonl.bak", "a.jsonl~", "README.md"]),
        (DIRECTORY_PATTERN, ["manifest.json", "a.schema.json", "a.parquet", "_temporary/_b.jsonl", ".b.jsonl"]),
        (FILE_PATTERN, [f"{DAY}-clicks.jsonl", "2026-09-02.jsonl.lz4", f"{DAY}.csv"]),
        ("logs/app.log", ["app.json", "application.log", "app.log.pos"]),
    ],
)
def test_other_files_are_no_warning(workspace, pattern, names):
    names = [f"{DAY}/{name}" if pattern == DIRECTORY_PATTERN else name for name in names]
    assert ingest_with_files(workspace, pattern, *names).verdict == "pass"


@pytest.mark.parametrize("remedy", ["unpack", "delete", "ignore", "other_dataset"])
def test_warning_ends_with_its_cause(workspace, remedy):
    early_commit = ingest_with_files(workspace, DIRECTORY_PATTERN, f"{DAY}/b.jsonl.lz4").commit
    path, settings_path = workspace.get_log_path(f"{DAY}/b.jsonl.lz4"), workspace.directory / "readiness.yaml"
    match remedy:
        case "unpack":
            path.rename(path.with_suffix(""))
        case "delete":
            path.unlink()
        case "ignore":
            workspace.write_settings(files=DIRECTORY_PATTERN, ignore_files=["./logs/{day}/*.lz4"])
        case "other_dataset":
            settings = yaml.safe_load(settings_path.read_text())
            settings["datasets"]["other"] = settings["datasets"]["events"] | {
                "files": f"{path.parent}/../{{day}}/*.lz4"
            }
            settings_path.write_text(yaml.safe_dump(settings))
            workspace.reopen()
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept) == ("pass", 2 if remedy == "unpack" else 1)
    assert workspace.events.report(day=DAY, commit=early_commit).verdict == "warn"


def test_marker_and_ignored_files_are_not_read_although_pattern_matches(workspace):
    workspace.write_settings(files="logs/{day}/*", ignore_files=["logs/*/*.md"])
    for name, content in {"part-0.json": make_record("a"), "_SUCCESS": b"", "README.md": b"text\n"}.items():
        workspace.write_log(f"{DAY}/{name}", content)
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept) == ("pass", 1)


def test_transfer_in_progress_is_no_warning_on_pending_day(workspace):
    workspace.set_time(f"{DAY}T10:00:00Z")
    assert ingest_with_files(workspace, DIRECTORY_PATTERN, f"{DAY}/b.jsonl.part").verdict == "pass"


def test_file_that_was_moved_to_subdirectory_after_its_read_is_no_warning(workspace):
    ingest_with_files(workspace, DIRECTORY_PATTERN)
    path = workspace.get_log_path(f"{DAY}/a.jsonl")
    (path.parent / "done").mkdir()
    path.rename(path.parent / "done/a.jsonl")
    assert workspace.ingest().verdict == "pass"
