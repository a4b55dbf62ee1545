"""Source files, the ledger's object store and the `publish` directory on a real S3 server.

The *ledger* is the project's store: a SQL database (the *catalog*) and Parquet files. `publish` is a directory with a
Parquet copy of the valid, deduplicated (*kept*) records. A *read* is one attempt to read a source file, and ends in a
state such as `missing`. `workspace` is a temporary project with a clock that the test moves and one dataset, `events`,
whose records have a string `id` and an integer `n`. `s3_workspace` is the same on S3.
"""

import gzip
import itertools
from contextlib import suppress

import pyarrow.dataset
import pytest
from pyarrow.fs import FileSelector

from readiness.common.errors import SettingsError, StorageError, UsageError
from readiness_tests.support.fault_injection import SimulatedCrashError, inject_write_failure
from readiness_tests.support.order_feed import commit_contract, list_rekey_counts
from readiness_tests.support.processes import reserve_closed_port
from readiness_tests.support.workspace import (
    DAY,
    NEXT_DAY,
    Workspace,
    encode_lines,
    get_check_result,
    make_record,
    read_all_stored_bytes,
)


class S3Workspace(Workspace):
    """A workspace whose source files are in a bucket."""

    def __init__(self, directory, s3, **project_settings):
        self.s3_settings, self.filesystem, self.bucket = s3
        super().__init__(directory, s3=self.s3_settings, **project_settings)

    def write_settings(self, files="logs/{day}.jsonl", **dataset_settings):
        super().write_settings(files=f"s3://{self.bucket}/{files}", **dataset_settings)

    def override_s3_settings(self, **overrides):
        """Set the `s3` settings of the next `write_settings` to the valid ones with `overrides`."""
        self.project_settings["s3"] = self.s3_settings | overrides

    def put_object(self, key, content):
        with self.filesystem.open_output_stream(f"{self.bucket}/{key}", compression=None) as stream:
            stream.write(content)

    def list_objects(self, prefix):
        file_infos = self.filesystem.get_file_info(FileSelector(f"{self.bucket}/{prefix}", recursive=True))
        return [info.path for info in file_infos if info.is_file]

    def get_last_read_states(self):
        return [read["state"] for read in self.project.audit()[-1]["inputs"]]


@pytest.fixture
def s3_source_workspace(tmp_path, s3):
    return S3Workspace(tmp_path / "s3-source", s3)


@pytest.fixture
def s3_workspace(tmp_path, s3):
    """Both the source files and the ledger's object store are in the bucket."""
    _, _, bucket = s3
    return S3Workspace(tmp_path / "s3", s3, storage=f"s3://{bucket}/ledger")


def test_s3_sources_and_storage_match_local_results(workspace, s3_workspace):
    s3_workspace.write_settings(publish=f"s3://{s3_workspace.bucket}/kept")
    for day, record_ids in [(DAY, "ab"), (DAY, "abc"), (NEXT_DAY, "bd")]:
        content = encode_lines(*(make_record(record_id, int(day[-1])) for record_id in record_ids))
        workspace.write_log(day, content)
        s3_workspace.put_object(f"logs/{day}.jsonl", content)
        local_report, s3_report = workspace.ingest(day), s3_workspace.ingest(day)
        assert (s3_report.counts, s3_report.fingerprint) == (local_report.counts, local_report.fingerprint)
    s3_rows = s3_workspace.read_rows()
    assert s3_rows == workspace.read_rows()
    assert sorted(row["id"] for row in s3_rows) == ["a", "c", "d"]  # `b` has different contents on the two days.
    assert not list(s3_workspace.directory.rglob("*.parquet"))
    assert not s3_workspace.project.verify().problems


@pytest.mark.parametrize("new_database", ["postgresql"], indirect=True)
@pytest.mark.extended
def test_commands_finish_after_crash_at_each_write(tmp_path, s3, new_database, monkeypatch):
    """Each attempt starts from what the last one left, and crashes one write later."""
    workspace = S3Workspace(tmp_path / "project", s3, database=new_database(), storage=f"s3://{s3[2]}/ledger")
    workspace.write_settings(publish=f"s3://{workspace.bucket}/published", end=DAY)
    workspace.put_object(f"logs/{DAY}.jsonl", encode_lines(make_record("a"), make_record("b")))
    workspace.ingest()
    for run_command, expected_ids in (
        (lambda: workspace.events.withdraw(1, why="test"), []),
        (lambda: workspace.events.restore(1, why="test"), ["a", "b"]),
        (lambda: workspace.events.erase("_rd_id = 'b'", why="test"), ["a"]),
    ):
        ids_before = workspace.read_kept_ids()
        for write_index in itertools.count():
            # A `withdraw` or `restore` that finds its own commit raises UsageError, once it has published.
            with (
                inject_write_failure(monkeypatch, write_index, True) as failed_functions,
                suppress(SimulatedCrashError, UsageError),
            ):
                run_command()
            workspace.reopen()
            assert workspace.read_kept_ids() in (ids_before, expected_ids)
            if not failed_functions:
                break
        published = pyarrow.dataset.dataset(f"{workspace.bucket}/published", filesystem=workspace.filesystem)
        assert (published.to_table()["id"].to_pylist(), workspace.project.verify().problems) == (expected_ids, [])
        assert write_index > 4


def test_erase_reaches_ledger_and_published_objects_and_verify_reports_missing_object(s3_workspace, tmp_path):
    s3_workspace.write_settings(publish=f"s3://{s3_workspace.bucket}/kept")
    s3_workspace.put_object(f"logs/{DAY}.jsonl", encode_lines(make_record("zq7retained"), make_record("zq7erased")))
    s3_workspace.ingest()
    s3_workspace.events.erase("id = 'zq7erased'", why="test")
    published_dataset = pyarrow.dataset.dataset(
        f"{s3_workspace.bucket}/kept", filesystem=s3_workspace.filesystem, partitioning="hive"
    )
    assert published_dataset.to_table()["id"].to_pylist() == ["zq7retained"]
    download_directory = tmp_path / "download"
    download_directory.mkdir()
    for index, path in enumerate(s3_workspace.list_objects("ledger")):
        (download_directory / str(index)).write_bytes(s3_workspace.filesystem.open_input_file(path).read())
    assert b"zq7retained" in read_all_stored_bytes(download_directory)
    assert b"zq7erased" not in read_all_stored_bytes(download_directory)
    deleted_path = s3_workspace.list_objects("ledger/data")[0]
    s3_workspace.filesystem.delete_file(deleted_path)
    assert deleted_path.rpartition("/")[2] in str(s3_workspace.project.verify().problems)


@pytest.mark.parametrize("kind", ["rows", "index"])
def test_damaged_object_is_refused_and_then_rebuilt_by_ingest(s3_workspace, kind):
    s3_workspace.put_object(f"logs/{DAY}.jsonl", encode_lines(make_record("a"), make_record("b")))
    s3_workspace.ingest()
    expected_rows = s3_workspace.read_rows()
    (path,) = (path for path in s3_workspace.list_objects("ledger/data") if f"/{kind}-" in path)
    content = s3_workspace.filesystem.open_input_file(path).read()
    s3_workspace.put_object(path.partition("/")[2], content[::-1])
    with pytest.raises(StorageError, match="was changed"):
        s3_workspace.read_rows()
    s3_workspace.ingest()
    assert s3_workspace.read_rows() == expected_rows


@pytest.mark.parametrize(
    ("file_pattern", "expected_ids"),
    [
        ("logs/{day}/a.jsonl", ["a"]),
        ("logs/{day}/b b.jsonl", ["b"]),
        ("logs/{day}/*.jsonl", ["a", "b"]),
        ("logs/{day}/**/*.jsonl", ["a", "b", "c"]),
    ],
)
def test_file_pattern_matches_s3_keys_like_local_paths(s3_source_workspace, file_pattern, expected_ids):
    workspace = s3_source_workspace
    workspace.write_settings(file_pattern)
    workspace.put_object(f"logs/{DAY}/a.jsonl", encode_lines(make_record("a")))
    workspace.put_object(f"logs/{DAY}/b b.jsonl.gz", gzip.compress(encode_lines(make_record("b"))))
    workspace.put_object(f"logs/{DAY}/nested/c.jsonl", encode_lines(make_record("c")))
    skipped_names = [store.store.rpartition(f"{DAY}/")[2] for store in workspace.ingest().stores]
    assert skipped_names == (["nested/c.jsonl"] if file_pattern == "logs/{day}/*.jsonl" else [])
    assert workspace.read_kept_ids() == expected_ids


@pytest.mark.parametrize("file_pattern", ["logs/{day}.jsonl", "logs/{day}/*.jsonl"])
def test_absent_key_is_missing_and_other_s3_errors_are_unreadable(s3_source_workspace, file_pattern):
    workspace = s3_source_workspace

    def ingest_and_get_states(bucket=workspace.bucket, **s3_overrides):
        workspace.bucket = bucket
        workspace.override_s3_settings(**s3_overrides)
        workspace.write_settings(file_pattern)
        assert "wrong-s3cret" not in workspace.ingest().model_dump_json()
        return workspace.get_last_read_states()

    assert ingest_and_get_states() == ["missing"]
    assert ingest_and_get_states(secret_key="wrong-s3cret") == ["unreadable"]
    assert ingest_and_get_states(bucket=f"{workspace.bucket}-absent")[0] == "unreadable"
    with reserve_closed_port() as port:
        assert ingest_and_get_states(endpoint=f"http://127.0.0.1:{port}")[0] == "unreadable"


@pytest.mark.parametrize("file_pattern", ["logs/{day}/*.jsonl", "logs/*/*.jsonl"])
def test_failed_listing_does_not_mark_known_files_missing(s3_source_workspace, file_pattern):
    workspace = s3_source_workspace
    day = DAY if "{day}" in file_pattern else "2026-09-10"

    def ingest_with_settings(**s3_overrides):
        workspace.override_s3_settings(**s3_overrides)
        workspace.write_settings(file_pattern, end=None)
        return workspace.ingest(day)

    workspace.put_object(f"logs/{DAY}/a.jsonl", encode_lines(make_record("a")))
    initial_report = ingest_with_settings()
    assert get_check_result(ingest_with_settings(secret_key="wrong"), "reads_usable") == "fail"
    assert workspace.get_last_read_states() == ["unreadable"]
    final_report = ingest_with_settings()
    assert (final_report.verdict, final_report.counts) == (initial_report.verdict, initial_report.counts)


def test_storage_access_denied_stops_ingest_without_showing_secret_key(s3_workspace):
    s3_workspace.put_object(f"logs/{DAY}.jsonl", encode_lines(make_record("a")))
    s3_workspace.override_s3_settings(secret_key="wrong-s3cret")
    s3_workspace.write_settings()
    with pytest.raises(StorageError, match="ACCESS_DENIED") as raised:
        s3_workspace.ingest()
    assert "wrong-s3cret" not in str(raised.value)
    s3_workspace.override_s3_settings()
    s3_workspace.write_settings()
    assert s3_workspace.ingest().counts.kept == 1


def test_access_key_without_secret_key_is_settings_error(tmp_path):
    with pytest.raises(SettingsError, match="both `access_key` and `secret_key`"):
        Workspace(tmp_path / "project", s3={"access_key": "tests"})


def test_change_of_id_and_erasure_rewrite_every_epoch_in_the_bucket(s3_workspace):
    workspace = s3_workspace
    records = [make_record("a", note="x"), make_record("b", "text", note="y"), make_record("c", 2, note="x")]
    workspace.put_object(f"logs/{DAY}.jsonl", encode_lines(*records))
    old_commit = workspace.ingest().commit
    workspace.write_contract(version="2.0.0", id="note", duplicates={"latest_by": "n"})
    commit_contract(workspace)
    assert list_rekey_counts(workspace) == [{"rekeyed": 3, "not_rekeyed": 0}]
    assert (workspace.read_kept_ids(), workspace.read_kept_ids(commit=old_commit)) == (["c"], ["a", "c"])
    assert workspace.events.erase("_rd_id = 'x'", why="test").records == 1
    assert (workspace.ingest().counts.deleted, workspace.read_kept_ids(commit=old_commit)) == (2, [])
    assert workspace.project.verify().problems == []
