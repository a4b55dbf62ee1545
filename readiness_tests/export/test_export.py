"""`export` to a Parquet file, a JSON Lines file and a partitioned directory."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from readiness import Refused, UsageError
from readiness_tests.export.partitioned_outputs import read_ids_and_days
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, make_record

SOURCE_OVERLAP_MESSAGE = r"overlaps `datasets\.events\.files`"


def test_failed_day_is_exported_only_with_allow_failed(two_day_workspace):
    two_day_workspace.append_log(NEXT_DAY, make_record("d", "text"))
    two_day_workspace.ingest(NEXT_DAY)
    output_file = two_day_workspace.directory / "out.parquet"
    with pytest.raises(Refused, match=f"{NEXT_DAY}: records_valid"):
        two_day_workspace.events.kept()
    assert two_day_workspace.run_cli("export", "-o", output_file.name).returncode == 1
    assert not output_file.exists()
    assert two_day_workspace.events.kept(day=DAY).read_all().num_rows == 2
    process = two_day_workspace.run_cli("export", "-o", output_file.name, "--allow-failed", "--json")
    assert json.loads(process.stdout)["rows"] == 3
    assert pq.read_schema(output_file).metadata[b"readiness.commit"] == b"3"


def test_json_lines_export_has_original_values_and_metadata_keys(two_day_workspace):
    two_day_workspace.events.export(two_day_workspace.directory / "out.jsonl", day=DAY)
    first_record = json.loads((two_day_workspace.directory / "out.jsonl").read_text().splitlines()[0])
    assert len(first_record.pop("_rd_digest")) == 64
    assert first_record == make_record("a", at=f"{DAY}T14:00:00+02:00") | {
        "_rd_id": "a", "_rd_day": DAY, "_rd_read": 1, "_rd_line": 1, "_rd_event_time": f"{DAY}T12:00:00Z",
        "_rd_available_at": "2026-09-10T00:00:00Z", "_rd_complete": True,
    }  # fmt: skip


def test_empty_export_has_full_schema(two_day_workspace):
    for output_path in (two_day_workspace.directory / "empty.parquet", two_day_workspace.directory / "empty"):
        assert two_day_workspace.events.export(output_path, day=THIRD_DAY, allow_failed=True).rows == 0
        assert pq.read_table(output_path, partitioning=None).schema == two_day_workspace.events.kept().schema


def test_directory_export_replaces_only_earlier_export(two_day_workspace):
    output_directory = two_day_workspace.directory / "out"
    two_day_workspace.events.export(output_directory)
    assert read_ids_and_days(output_directory) == [("a", DAY), ("b", DAY), ("c", NEXT_DAY)]
    two_day_workspace.events.export(output_directory, day=NEXT_DAY)
    assert read_ids_and_days(output_directory) == [("c", NEXT_DAY)]
    with pytest.raises(UsageError, match=SOURCE_OVERLAP_MESSAGE):
        two_day_workspace.events.export(two_day_workspace.directory / "logs")


def test_export_follows_symlink_and_preserves_file_mode(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    symlink, target_file = workspace.directory / "latest.jsonl", workspace.directory / "private.jsonl"
    target_file.touch(mode=0o600)
    symlink.symlink_to(target_file)
    workspace.events.export(symlink, day=DAY)
    assert symlink.is_symlink() and json.loads(target_file.read_text())["id"] == "a"
    workspace.events.export(target_file, day=DAY)
    assert target_file.stat().st_mode & 0o777 == 0o600


def test_interrupt_during_directory_swap_restores_earlier_export(workspace, monkeypatch):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    output_directory = workspace.directory / "out"
    workspace.events.export(output_directory, day=DAY)
    original_rename = Path.rename

    def rename_and_interrupt(source, target):
        original_rename(source, target)
        if source == output_directory:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        workspace.events.export(output_directory, day=DAY)
    assert read_ids_and_days(output_directory) == [("a", DAY)]


@pytest.mark.parametrize(
    ("file_pattern", "matching_path", "other_path"),
    [
        ("logs/{day}.jsonl", f"logs/{NEXT_DAY}.jsonl", "logs/kept.jsonl"),
        ("{day:%Y/%b/%d}/*.jsonl", "2026/Sep/02/a.jsonl", "2026/a.jsonl"),
        ("logs/app*", "other/../logs/app.jsonl", "app.jsonl"),
    ],
)
def test_output_path_matching_source_pattern_is_rejected(workspace, file_pattern, matching_path, other_path):
    workspace.write_settings(files=file_pattern)
    with pytest.raises(UsageError, match=SOURCE_OVERLAP_MESSAGE):
        workspace.events.export(workspace.directory / matching_path, allow_failed=True)
    with pytest.raises(UsageError, match=SOURCE_OVERLAP_MESSAGE):
        workspace.events.report(rejected=workspace.directory / matching_path)
    assert workspace.events.export(workspace.directory / other_path, allow_failed=True).rows == 0


@pytest.mark.parametrize("file_pattern", ["*/inbound/*.yaml", "*/inbound/*.json"])
def test_release_whose_contract_files_would_match_source_pattern_is_rejected(workspace, file_pattern):
    workspace.write_settings(files=file_pattern)
    with pytest.raises(UsageError, match=SOURCE_OVERLAP_MESSAGE):
        workspace.events.release(workspace.directory / "release", key="unused")


@pytest.mark.parametrize("key", ["plain", 'a "quoted" \\ key\n'])
def test_json_lines_keep_required_nulls_and_omit_absent_keys(workspace, key):
    properties = {f"{key} 1": {"type": ["integer", "null"]}, f"{key} 2": {"type": "integer"}}
    inner_schema = {"type": "object", "properties": properties, "required": [f"{key} 1"]}
    workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | {"inner": inner_schema}})
    inner_objects = [{f"{key} 1": None}, {f"{key} 1": 0, f"{key} 2": 0}]
    workspace.write_log(DAY, *(make_record(f"{key}{index}", inner=inner) for index, inner in enumerate(inner_objects)))
    workspace.ingest()
    workspace.events.export(path := workspace.directory / "out.jsonl", day=DAY)
    records = list(map(json.loads, path.read_bytes().splitlines()))
    assert [(record["_rd_id"], record["inner"]) for record in records] == [
        (f"{key}{index}", inner) for index, inner in enumerate(inner_objects)
    ]
