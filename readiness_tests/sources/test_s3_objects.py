"""Listing and reading source objects on a real S3 server."""

from collections import Counter

import pyarrow.fs
import pytest

from readiness.config.settings import S3Settings
from readiness.sources.s3_objects import S3Filesystems
from readiness_tests.storage.test_s3 import S3Workspace
from readiness_tests.support.workspace import DAY, encode_lines, make_record


@pytest.fixture
def s3_workspace(tmp_path, s3):
    return S3Workspace(tmp_path / "s3", s3)


@pytest.mark.parametrize("new_count", [9000, 100], ids=["same_size", "shorter"])
def test_object_replaced_during_read_is_read_again(s3_workspace, new_count):
    def encode_version(version, count):
        return encode_lines(*(make_record(str(index), version, note="x" * 2000) for index in range(count)))

    key, replacements = f"logs/{DAY}.jsonl", iter([encode_version(2, new_count)])
    s3_workspace.put_object(key, encode_version(1, 9000))  # Over 16 MiB, so it takes two requests.

    def replace_once(*_):
        if content := next(replacements, None):
            s3_workspace.put_object(key, content)

    assert s3_workspace.ingest(progress=replace_once, workers=1).verdict == "pass"
    assert Counter(row["n"] for row in s3_workspace.read_rows(day=DAY)) == {2: new_count}


def test_glob_matches_same_names_as_on_disk(workspace, s3_workspace):
    for name in ("a.jsonl", ".b.jsonl", "c.jsonl.gz", "d/e.jsonl", "d/.f.jsonl", ".g/h.jsonl"):
        workspace.write_log(f"all/{name}")
        s3_workspace.put_object(f"logs/all/{name}", b"")

    def list_names(workspace, prefix, pattern):
        files = workspace.events.context.repository.list_source_files(f"{prefix}logs/all/{pattern}")
        return [file.name.removeprefix(prefix) for file in files]

    for pattern in ("*", "*.jsonl", "**/*.jsonl", "*/*", ".*", "[!_]*", "?.jsonl"):
        s3_names = list_names(s3_workspace, f"s3://{s3_workspace.bucket}/", pattern)
        assert s3_names == list_names(workspace, "", pattern) != [], pattern


def test_ingest_of_range_lists_shared_prefix_once(s3_workspace, monkeypatch):
    s3_workspace.write_settings(files="logs/{day}*.jsonl")
    for name in ("2026-09-01-a.jsonl", "2026-09-02-b.jsonl", "2026-09-02-c.jsonl.lz4", "2026-09-03-d.jsonl"):
        s3_workspace.put_object(f"logs/{name}", encode_lines(make_record(name)))
    prefixes, create_selector = [], pyarrow.fs.FileSelector

    def record_listing(prefix, **options):
        prefixes.append(prefix)
        return create_selector(prefix, **options)

    monkeypatch.setattr(pyarrow.fs, "FileSelector", record_listing)
    report = s3_workspace.events.ingest()
    assert [(day.verdict, day.counts.kept) for day in report.days] == [("pass", 1), ("warn", 1), ("pass", 1)]
    assert prefixes == [f"{s3_workspace.bucket}/logs"]


@pytest.mark.parametrize(
    ("configured_region", "expected_regions"), [(None, ["eu-north-1", "ap-south-1"]), ("us-west-2", ["us-west-2"] * 2)]
)
def test_region_is_that_of_each_bucket_unless_configured(monkeypatch, configured_region, expected_regions):
    """The lookup is replaced, since it asks AWS. Creating a filesystem with a region and keys sends no request."""
    monkeypatch.setattr(pyarrow.fs, "resolve_s3_region", {"north": "eu-north-1", "south": "ap-south-1"}.__getitem__)
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    filesystems = S3Filesystems(S3Settings(region=configured_region, access_key="key", secret_key="secret"))
    assert [filesystems.get_filesystem(f"s3://{name}/logs").region for name in ("north", "south")] == expected_regions
