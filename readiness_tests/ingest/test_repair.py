"""Ingesting a day again rebuilds its lost or damaged files from the source, and changes no snapshot."""

import gzip
import itertools
import sqlite3
from contextlib import closing, suppress
from datetime import date
from functools import partial
from pathlib import Path

import pytest

import readiness
from readiness.ingest import ingester
from readiness.ingest.repair import repair_day
from readiness.model.ledger_rows import CommitMetadata
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.workspace import (
    DAY,
    NEXT_DAY,
    SCHEMA,
    encode_lines,
    make_record,
    read_all_stored_bytes,
)

each_file_kind = pytest.mark.parametrize("kind", ["rows", "index"])
LOOSER_SCHEMA = SCHEMA | {"required": ["id"]}


def read_snapshots(workspace, commits):
    return [
        (workspace.read_rows(commit=commit), workspace.events.report(commit=commit).model_dump()) for commit in commits
    ]


def list_commits(workspace, action):
    return [entry["commit"] for entry in workspace.project.audit() if entry["action"] == action]


def damage_files(workspace, kind):
    for path in list_stored_files(workspace, kind):
        flip_bit(path)


def test_repair_keeps_every_snapshot_of_file_that_grew_under_two_contracts(workspace, tmp_path):
    workspace.write_settings(quarantine="7d")
    workspace.write_contract(guard="<?php")
    workspace.set_tuning(task_line_count=2, read_size_bytes=64)
    workspace.write_log(DAY, b"<?php exit;\n", make_record("a"), b"damaged\n\n", {"id": "b"}, b'{"id": "c", ')
    workspace.ingest_without_report()
    workspace.append_log(DAY, b'"n": 3}\n', make_record("a"), make_record("d", "text"), b'{"id": "e", "n": 5}')
    workspace.ingest_without_report()
    workspace.write_contract(LOOSER_SCHEMA, guard="<?php", version="2.0.0")
    workspace.append_log(DAY, b"\n", make_record("f"))
    workspace.ingest_without_report()
    commits = list_commits(workspace, "ingest")
    expected_snapshots, expected_rows = read_snapshots(workspace, commits), workspace.read_rows()
    assert [row["id"] for row in expected_rows] == list("abcef")
    for kind in ("rows", "index", "quarantine"):
        damaged_workspace = workspace.copy_to(tmp_path / kind)
        damage_files(damaged_workspace, kind)
        damaged_workspace.ingest()
        assert len(list_commits(damaged_workspace, "repair")) == 1, kind
        assert damaged_workspace.project.verify().problems == [], kind
        assert read_snapshots(damaged_workspace, commits) == expected_snapshots, kind
        assert damaged_workspace.read_rows() == expected_rows, kind


@each_file_kind
def test_one_lost_file_is_rebuilt_from_source_that_was_compressed_and_grew(postgres_workspace, kind):
    workspace = postgres_workspace
    for record_id in "abc":
        workspace.append_log(DAY, make_record(record_id))
        workspace.ingest_without_report()
    expected_rows = workspace.read_rows()
    list_stored_files(workspace, kind)[1].unlink()
    workspace.get_log_path(DAY).unlink()
    workspace.write_log(f"{DAY}.jsonl.gz", gzip.compress(encode_lines(*map(make_record, "abcd"))))
    assert workspace.ingest().counts.kept == 4
    assert workspace.read_rows()[:3] == expected_rows
    (entry,) = workspace.project.audit(*list_commits(workspace, "repair"))
    assert entry["decisions"] == {"repaired_files": 1}


@each_file_kind
def test_earlier_day_of_rotated_undated_file_is_repaired(workspace, kind):
    workspace.write_settings(files="logs/app.log*")
    for day, record_id in ((DAY, "a"), (NEXT_DAY, "b")):
        workspace.set_time(f"{day}T12:00:00Z")
        workspace.append_log("app.log", make_record(record_id))
        workspace.ingest_without_report(day)
    expected_rows = workspace.read_rows()
    workspace.get_log_path("app.log").rename(workspace.get_log_path("app.log.1"))
    damage_files(workspace, kind)
    workspace.ingest_without_report(DAY)
    workspace.ingest_without_report(NEXT_DAY)
    assert workspace.read_rows() == expected_rows


def test_compacted_file_is_repaired(workspace, tmp_path):
    workspace.set_tuning(compaction_min_files=3)
    for record_id in "abcd":
        workspace.append_log(DAY, make_record(record_id), make_record(f"rejected-{record_id}", "text"))
        workspace.ingest_without_report()
    assert list_commits(workspace, "compact")
    expected_rows = workspace.read_rows()
    for kind in ("rows", "index"):
        damaged_workspace = workspace.copy_to(tmp_path / kind)
        damage_files(damaged_workspace, kind)
        damaged_workspace.ingest_without_report()
        assert damaged_workspace.read_rows() == expected_rows, kind


def test_repair_does_not_bring_back_erased_or_expired_records(workspace, tmp_path):
    workspace.write_settings(retain="30d", quarantine="60d")
    workspace.write_log(
        DAY,
        make_record("zq7erased"),
        make_record("zq7erased", "text"),
        make_record("zq7expired", at="2026-08-12T00:00:00Z"),
        make_record("overdue", at="2026-08-14T00:00:00Z"),
        make_record("kept"),
    )
    workspace.ingest()
    workspace.events.erase("id = 'zq7erased'", why="test")
    workspace.advance_clock(days=2)
    assert workspace.events.expire().records == 1
    workspace.advance_clock(days=2)
    expected_rows, expected_counts = workspace.read_rows(), workspace.events.report(day=DAY).counts
    assert [row["id"] for row in expected_rows] == ["overdue", "kept"]
    for kind in ("rows", "index"):
        damaged_workspace = workspace.copy_to(tmp_path / kind)
        for path in list_stored_files(damaged_workspace, kind):
            path.unlink()
        assert damaged_workspace.ingest().counts == expected_counts, kind
        assert damaged_workspace.read_rows() == expected_rows, kind
        assert b"zq7erased" not in read_all_stored_bytes(damaged_workspace.directory / ".readiness"), kind


def test_rebuilt_index_does_not_bring_back_expired_quarantine(workspace):
    workspace.write_settings(quarantine="1d")
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"))
    workspace.ingest_without_report()
    workspace.advance_clock(days=2)
    workspace.events.expire()
    damage_files(workspace, "index")
    workspace.ingest_without_report()
    repair_commit = list_commits(workspace, "repair")[0]
    assert not list(workspace.directory.rglob(f"quarantine-{repair_commit}-*"))


@each_file_kind
@pytest.mark.parametrize("change_source", [Path.unlink, flip_bit])
def test_without_source_nothing_is_replaced_and_backup_repairs_file(workspace, kind, change_source):
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.ingest_without_report()
    expected_rows, source = workspace.read_rows(), workspace.get_log_path(DAY).read_bytes()
    (path,) = list_stored_files(workspace, kind)
    backup = path.read_bytes()
    flip_bit(path)
    change_source(workspace.get_log_path(DAY))
    with pytest.raises(readiness.StorageError, match=rf"(?s){path.name}: the source .* has changed .* from a backup"):
        workspace.ingest()
    assert not list_commits(workspace, "repair")
    path.write_bytes(backup)
    workspace.write_log(DAY, source)
    assert workspace.project.verify().problems == []
    assert workspace.read_rows(commit=1) == expected_rows


def test_unrepairable_pushed_content_stops_neither_other_repairs_nor_new_data(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.events.writer.ingest_content(encode_lines(make_record("pushed")), source_name="stdin")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    damage_files(workspace, "rows")
    workspace.append_log(DAY, make_record("b"))
    with pytest.raises(readiness.StorageError, match="read 1 did not come from a file"):
        workspace.ingest()
    assert workspace.events.report(day=DAY).counts.kept == 3
    assert len(workspace.project.verify().problems) == 1


def test_range_ingest_repairs_day_that_earlier_day_is_linked_to(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("a", 2), make_record("b"))
    workspace.ingest_without_report(day=None)
    flip_bit(*list_stored_files(workspace, "index", NEXT_DAY))
    workspace.append_log(DAY, make_record("c"))
    workspace.events.ingest()
    assert workspace.read_kept_ids() == ["b", "c"]


def test_repair_completes_after_crash_at_any_write(workspace, monkeypatch):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    expected_rows, repository = workspace.read_rows(), workspace.events.context.repository
    for write_index in itertools.count():
        (index_file,) = list_stored_files(workspace, "index")
        index_file.unlink(missing_ok=True)
        with inject_write_failure(monkeypatch, write_index, True) as failed_functions, suppress(SimulatedCrashError):
            repair_day(repository, date.fromisoformat(DAY), CommitMetadata())
        if not failed_functions:
            break
    assert write_index > 7
    assert workspace.read_rows() == expected_rows
    assert workspace.project.verify().problems == []


@pytest.mark.parametrize("kind", ["index", "quarantine"])
def test_repair_rejects_the_times_that_an_earlier_storage_format_rejected(workspace, monkeypatch, kind):
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"at": {"type": "string"}}}
    workspace.write_contract(schema, zone="UTC")
    workspace.write_settings(quarantine="30d")
    times = [f"{DAY} 10:00:00,123", f"{DAY} 10:00:00 UTC", f"{DAY} 10:00:00 +0200", DAY]
    workspace.write_log(
        DAY, make_record("old", at=f"{DAY} 10:00:00+02:00"), *(make_record(time, at=time) for time in times)
    )
    with monkeypatch.context() as patch:
        patch.setattr(ingester, "ValidationOptions", partial(ingester.ValidationOptions, reject_format_3_times=True))
        workspace.ingest_without_report()
    with closing(sqlite3.connect(workspace.directory / ".readiness/ledger.sqlite", autocommit=True)) as connection:
        connection.execute("update commits set format = 2")
    workspace.append_log(DAY, make_record("new", at=DAY), make_record("invalid", "text"))
    old_counts = workspace.ingest().counts
    for path in list_stored_files(workspace, kind):
        flip_bit(path)
    assert (workspace.ingest().counts, workspace.read_kept_ids()) == (old_counts, ["new", "old"])
