"""The cache of statistics and of unique values: hits, invalidation, damage, failed writes and erasure."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

from readiness.query.snapshot_report import build_snapshot_report
from readiness.query.statistics_cache import list_cache_problems
from readiness.storage.cache import clear_cache, get_cache_directory, list_cache_files
from readiness.storage.cache_entries import CacheEntries
from readiness_tests.support.workspace import (
    DAY,
    NEXT_DAY,
    SCHEMA,
    THIRD_DAY,
    Workspace,
    get_check_result,
    make_record,
)


def get_repository(workspace):
    return workspace.events.context.repository


def read_cache(workspace):
    return {path.name: path.read_bytes() for path in list_cache_files(get_repository(workspace))}


def compute_report(workspace, **selection):
    with workspace.events.context.open_snapshot(selection) as snapshot:
        return build_snapshot_report(snapshot, stored_snapshot=snapshot)


def ingest_records(workspace, day, *records):
    workspace.write_log(day, *records)
    return workspace.ingest(day)


def delete_stored_files(workspace, name_prefix):
    store = get_repository(workspace).ledger.object_store
    for path in store.list_paths("data"):
        if name_prefix in path:
            store.delete_file(path)


def write_checksum_contract(workspace):
    schema = {"properties": {"id": {"type": "string"}, "checksum": {"type": "string"}}}
    workspace.write_contract(schema, event_time=None, assembled_at=None, quality_gates=["G8"])


@pytest.fixture(scope="module")
def checksum_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("checksum"))
    write_checksum_contract(workspace)
    ingest_records(workspace, DAY, make_record("a", checksum="x"))
    return workspace


@pytest.fixture
def checksum_workspace(checksum_template, tmp_path):
    """A project with one record, and a cache entry of each kind."""
    return checksum_template.copy_to(tmp_path / "project")


def test_hit_reads_no_index_file(postgres_workspace):
    ingest_records(postgres_workspace, DAY, make_record("a"), make_record("a"), make_record("b"))
    expected = postgres_workspace.events.report()
    delete_stored_files(postgres_workspace, "/index-")
    assert postgres_workspace.events.report() == expected
    assert (expected.counts.kept, expected.counts.repeats) == (2, 1)


def test_cache_of_s3_storage_is_local_and_private(tmp_path, s3, monkeypatch):
    s3_settings, _, bucket = s3
    workspace = Workspace(tmp_path / "project", storage=f"s3://{bucket}/ledger", s3=s3_settings)
    expected = ingest_records(workspace, DAY, make_record("a"))
    delete_stored_files(workspace, "/index-")
    assert workspace.events.report(day=DAY).fingerprint == expected.fingerprint
    (path,) = (tmp_path / "cache").rglob("statistics-*")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_hit_has_example_ids_and_coverage_although_cache_has_no_ids(workspace):
    (workspace.directory / "totals.csv").write_text(f"day,total\n{DAY},4\n")
    workspace.write_settings(totals="totals.csv")
    ingest_records(workspace, DAY, make_record("person-1", "text"), make_record("person-2"), make_record("person-2", 2))
    workspace.events.report()
    cache = read_cache(workspace)
    report = workspace.events.report()
    assert report == compute_report(workspace)
    assert {example.id for finding in report.findings for example in finding.examples} == {"person-1", "person-2"}
    assert report.coverage.seen == 2
    assert cache and not any(b"person" in content for content in cache.values())
    assert list_cache_problems(get_repository(workspace)) == []


def test_report_follows_each_change_and_earlier_snapshots_do_not(workspace):
    def get_kept_count(**selection):
        report = workspace.events.report(day=DAY, **selection)
        assert report == compute_report(workspace, day=DAY, **selection)
        return report.counts.kept

    first_commit = ingest_records(workspace, DAY, make_record("a"), make_record("b")).commit
    first_time = workspace.get_time()
    ingest_records(workspace, NEXT_DAY, make_record("a", 2))
    assert (get_kept_count(), get_kept_count(commit=first_commit), get_kept_count(as_of=first_time)) == (1, 2, 2)
    assert get_kept_count() == 1
    workspace.events.withdraw(2, why="test")
    assert get_kept_count() == 2
    workspace.events.erase("id = 'b'", why="test")
    assert get_kept_count() == 1


def test_commit_to_unrelated_day_keeps_entry_valid(workspace):
    expected = ingest_records(workspace, DAY, make_record("a"))
    ingest_records(workspace, NEXT_DAY, make_record("b"))
    delete_stored_files(workspace, "/index-")
    assert workspace.events.report(day=DAY).fingerprint == expected.fingerprint


def test_preview_neither_reads_nor_writes_entry_for_other_contract(workspace):
    ingest_records(workspace, DAY, make_record("a"))
    cache = read_cache(workspace)
    workspace.write_contract(SCHEMA | {"required": ["id", "note"]}, version="2.0.0")
    preview = workspace.events.preview(workspace.directory / "contract", day=DAY)
    assert (preview.now.kept, preview.then.kept) == (1, 0)
    assert read_cache(workspace) == cache


def test_damaged_or_partial_entry_is_rebuilt(workspace):
    ingest_records(workspace, DAY, make_record("a"))
    expected, (path,) = workspace.events.report(day=DAY), list_cache_files(get_repository(workspace))
    content = path.read_bytes()
    for damaged_content in (b"", content[:20], content[:-1], content.replace(b"kept\x01", b"kept\x02")):
        assert damaged_content != content
        path.write_bytes(damaged_content)
        assert list_cache_problems(get_repository(workspace)) == []
        assert workspace.events.report(day=DAY) == expected
        assert path.read_bytes() == content


@pytest.mark.parametrize("kind", ["statistics", "values"])
def test_list_cache_problems_names_wrong_entry_with_valid_checksum(checksum_workspace, kind):
    repository = get_repository(checksum_workspace)
    assert list_cache_problems(repository) == []
    with repository.read_catalog() as catalog:
        entries = CacheEntries(repository, catalog, kind)
        (name,) = entries.list_names()
        payload = entries.read_payload(name)
        wrong_payloads = {"statistics": payload.replace(b"kept\x01", b"kept\x02"), "values": payload[:-8] + bytes(8)}
        entries.write_payload(name, wrong_payloads[kind])
    (problem,) = list_cache_problems(repository)
    assert str(entries.get_path(name)) in problem


@pytest.mark.parametrize("step", ["mkdir", "unlink", "open", "chmod", "write"])
def test_failure_at_each_write_step_does_not_fail_report(checksum_workspace, monkeypatch, step):
    workspace = checksum_workspace
    repository, expected = get_repository(workspace), compute_report(workspace)
    directory, failed_paths = get_cache_directory(repository), []
    clear_cache(repository)
    shutil.rmtree(directory)
    method_name = "open" if step == "write" else step
    method = getattr(Path, method_name)

    def fail_in_cache(path, *arguments, **options):
        if not path.is_relative_to(directory) or (method_name == "open" and arguments != ("xb",)):
            return method(path, *arguments, **options)
        failed_paths.append(path)
        if step != "write":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        method(path, "xb").close()
        return method(path, "rb")  # Writing to it raises an OSError.

    with monkeypatch.context() as patch:
        patch.setattr(Path, method_name, fail_in_cache)
        assert workspace.events.report() == expected
    assert failed_paths
    assert read_cache(workspace) == {}
    assert workspace.events.report() == expected
    assert len(read_cache(workspace)) == 2


def test_reader_that_started_before_erasure_stores_nothing(workspace):
    ingest_records(workspace, DAY, make_record("a"), make_record("b"))
    repository = get_repository(workspace)
    with repository.read_catalog() as catalog:
        workspace.events.erase("id = 'a'", why="test")
        cache = read_cache(workspace)
        entries = CacheEntries(repository, catalog, "statistics")
        assert not entries.list_names()
        entries.write_payload(f"{DAY}.{DAY}", b"derived from the erased record")
    assert read_cache(workspace) == cache


def test_entries_from_before_erasure_on_other_machine_are_deleted_by_next_write(workspace):
    ingest_records(workspace, DAY, make_record("a"), make_record("b"))
    old_cache = read_cache(workspace)
    workspace.events.erase("id = 'a'", why="test")
    for name, content in old_cache.items():
        (get_cache_directory(get_repository(workspace)) / name).write_bytes(content)
    assert workspace.events.report().counts.kept == 1
    assert not old_cache.keys() & read_cache(workspace).keys()


def test_entry_count_is_bounded_and_files_are_private(workspace):
    workspace.set_tuning(max_cached_ranges=2)
    for day in (DAY, NEXT_DAY, THIRD_DAY):
        ingest_records(workspace, day, make_record(day))
    paths = list_cache_files(get_repository(workspace))
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600, 0o600]


def test_unique_field_check_reads_no_rows_file_of_day_without_shared_value(workspace):
    write_checksum_contract(workspace)
    ingest_records(workspace, DAY, make_record("a", checksum="checksum-1"))
    ingest_records(workspace, NEXT_DAY, make_record("b", checksum="checksum-2"))
    delete_stored_files(workspace, f"{DAY}/rows-")
    assert (
        get_check_result(ingest_records(workspace, THIRD_DAY, make_record("c", checksum="checksum-2")), "G8") == "fail"
    )
    assert not any(b"checksum-" in content for content in read_cache(workspace).values())
    workspace.events.withdraw(2, why="test")
    assert get_check_result(workspace.events.report(day=THIRD_DAY), "G8") != "fail"
