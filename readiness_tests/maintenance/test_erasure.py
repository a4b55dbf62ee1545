"""`erase`. The values that must not remain in storage contain the marker `MARK`."""

import json
import os
import pty
import subprocess
import sys
from hashlib import sha256

import pyarrow.parquet as pq
import pytest
import yaml

import readiness
from readiness.common import timestamps
from readiness.storage.cache import get_cache_directory
from readiness_tests.maintenance.stored_data import confirms_id, read_stored_data
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, THIRD_DAY, make_record, read_all_stored_bytes

LOOSER_SCHEMA = SCHEMA | {"properties": SCHEMA["properties"] | {"n": {"type": ["integer", "string"]}}}


def count_matching_records(workspace, where):
    return workspace.events.erase(where, why="", dry_run=True).records


@pytest.mark.extended_with("sqlite")
def test_erase_deletes_every_copy_including_those_ingested_later(any_workspace):
    workspace = any_workspace
    workspace.write_settings(publish={"path": "published", "include_failed": True}, quarantine="14d")
    workspace.write_log(
        DAY, make_record("MARK-kept", note="MARK"), make_record("MARK-retracted", note="MARK"), make_record("other")
    )
    workspace.write_log(
        NEXT_DAY,
        make_record("MARK-retracted", 2),
        make_record("MARK-rejected", "text", note="MARK"),
        make_record("rejected", "text"),
    )
    workspace.write_log(THIRD_DAY, make_record("MARK-withdrawn", note="MARK"))
    commit_before_erase = workspace.events.ingest().commit
    workspace.events.withdraw(3, why="incorrect delivery")
    assert count_matching_records(workspace, "note = 'MARK'") == 4
    assert b"MARK" in read_stored_data(workspace)

    assert workspace.events.erase("note = 'MARK'", why="erasure request").records == 4
    workspace.append_log(THIRD_DAY, make_record("MARK-kept", 3, note="MARK again"), make_record("new"))
    workspace.write_log(DAY, make_record("other"), make_record("MARK-kept", note="MARK"))
    report = workspace.events.ingest()
    counts = report.counts
    assert b"MARK" not in read_stored_data(workspace)
    assert (workspace.read_kept_ids(), counts.deleted, report.verdict) == (["new", "other"], 5, "fail")
    assert counts.processed == counts.kept + counts.excluded + counts.repeats + counts.deleted
    assert workspace.events.report(commit=commit_before_erase).counts.deleted == 5
    assert workspace.events.explain("MARK-kept").status == "erased"
    assert workspace.project.verify().ok


def test_rejected_copy_can_be_erased_by_id(workspace):
    workspace.write_log(DAY, make_record("MARK", "text"), make_record("other", "text"))
    workspace.ingest()
    workspace.get_log_path(DAY).unlink()
    result = workspace.events.erase("note is null", why="", dry_run=True)
    assert (result.records, result.untested) == (0, 2)
    assert workspace.events.erase("_rd_id = 'MARK'", why="erasure request").records == 1
    assert b"MARK" not in read_stored_data(workspace)


def test_invalid_condition_raises_usage_error_and_commits_nothing(workspace):
    workspace.write_log(DAY, make_record("a", note="MARK"))
    workspace.ingest()
    for where, expected_message in [
        ("nte = 'x'", "did you mean `note`"),
        ("n", "true or false"),
        ("n = 1; drop table x", "one SQL expression"),
        ("note::int = 1", "raises an error"),
    ]:
        with pytest.raises(readiness.UsageError, match=expected_message) as error_info:
            workspace.events.erase(where, why="erasure request")
        assert "MARK" not in str(error_info.value), where
        assert len(workspace.project.audit()) == 1, where
    assert workspace.read_kept_ids() == ["a"]


@pytest.mark.parametrize(("answer", "expected_status", "expected_ids"), [(b"n\n", 1, ["a"]), (b"y\n", 0, [])])
def test_erase_command_prompts_for_confirmation_on_terminal(workspace, answer, expected_status, expected_ids):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    controller_fd, terminal_fd = pty.openpty()
    os.write(controller_fd, answer)
    command = [sys.executable, "-m", "readiness", "erase", "--where", "n = 1", "--why", "erasure request"]
    process = subprocess.run(command, cwd=workspace.directory, stdin=terminal_fd, capture_output=True, text=True)
    os.close(controller_fd)
    os.close(terminal_fd)
    assert "Erase 1 record of events" in process.stderr
    assert (process.returncode, workspace.read_kept_ids()) == (expected_status, expected_ids)


def test_erase_coerces_types_in_quarantined_lines_and_counts_untested_lines(workspace):
    workspace.write_settings(quarantine="14d")
    workspace.write_log(
        DAY,
        make_record("a", 7),
        make_record("b", "7", note="MARK"),
        make_record("c", "8"),
        make_record("d", [7]),
        make_record("e", note=5),
        b"[7]\n",
    )
    workspace.ingest()
    result = workspace.events.erase("n = 7", why="erasure request")
    assert (result.records, result.untested) == (2, 2)
    assert b"MARK" not in read_all_stored_bytes(workspace.directory / ".readiness")
    assert count_matching_records(workspace, "note = '5'") == 1
    assert count_matching_records(workspace, "_rd_json ->> 'n' = '[7]'") == 1


def test_parquet_files_confirm_no_guess_at_erased_id_or_content(workspace):
    workspace.set_tuning(max_unmerged_index_files=1)
    workspace.write_settings(retain="30d")
    records = [make_record("123456"), make_record("123456", 2, at="2020-01-01T00:00:00Z"), make_record("654321")]
    for day, record in zip((DAY, NEXT_DAY, THIRD_DAY), records, strict=True):
        workspace.write_log(day, record)
    workspace.events.ingest()
    assert list(workspace.directory.rglob("data/events/keys/*.parquet"))
    assert confirms_id(workspace.directory, "123456")

    workspace.events.erase("id = '123456' and n = 1", why="erasure request")
    workspace.append_log(THIRD_DAY, *records[:2], make_record("123456", 3))
    assert workspace.ingest(THIRD_DAY).counts.deleted == 3
    assert not confirms_id(workspace.directory, "123456")
    assert confirms_id(workspace.directory, "654321")
    index_files = workspace.directory.rglob("index-*.parquet")
    stored_digests = {digest for path in index_files for digest in pq.ParquetFile(path).read()["digest"].to_pylist()}
    assert sha256(b'{"id":"654321","n":1}').digest() in stored_digests
    assert sha256(b'{"id":"123456","n":1}').digest() not in stored_digests
    assert [copy.status for copy in workspace.events.explain("123456").copies] == ["erased"] * 5
    assert workspace.project.verify().problems == []


def test_erase_changes_only_erased_copies_at_earlier_commits(workspace):
    workspace.write_log(DAY, make_record("erased"), make_record("conflict"), make_record("repeat"))
    workspace.write_log(NEXT_DAY, make_record("erased"), make_record("conflict", 2), make_record("repeat"))
    workspace.write_log(THIRD_DAY, make_record("erased", 2))
    commits = [workspace.ingest(day).commit for day in (DAY, NEXT_DAY, THIRD_DAY)]
    workspace.events.erase("_rd_id = 'erased'", why="erasure request")
    all_counts = [workspace.events.report(commit=commit).counts for commit in commits]
    assert [(counts.kept, counts.repeats, counts.excluded, counts.deleted) for counts in all_counts] == [
        (2, 0, 0, 1),
        (1, 1, 2, 2),
        (1, 1, 2, 3),
    ]


def test_bars_apply_when_they_outnumber_arriving_records(any_workspace):
    workspace = any_workspace
    workspace.write_log(DAY, *(make_record(f"MARK-{number}") for number in range(10)))
    workspace.ingest()
    assert workspace.events.erase("n = 1", why="erasure request").records == 10
    assert workspace.events.erase("n = 1", why="repeated request").records == 0
    workspace.write_log(NEXT_DAY, make_record("MARK-7", 2), make_record("new"))
    workspace.ingest(NEXT_DAY)
    assert workspace.read_kept_ids() == ["new"]


def test_record_without_id_is_barred_by_content(workspace):
    workspace.write_contract(id=None)
    workspace.write_log(DAY, make_record("MARK"), make_record("other"))
    workspace.ingest()
    workspace.events.erase("id = 'MARK'", why="erasure request")
    workspace.write_log(NEXT_DAY, make_record("MARK"))
    workspace.ingest(NEXT_DAY)
    assert workspace.read_kept_ids() == ["other"]
    assert b"MARK" not in read_stored_data(workspace)


def test_rejected_copy_is_tested_from_source_file_and_does_not_return_under_looser_contract(workspace):
    workspace.write_settings(files="logs/{day}*.jsonl")
    workspace.write_log(DAY, make_record("other", "text"), b"\n", make_record("MARK", "text", note="private"))
    workspace.ingest()
    workspace.get_log_path(DAY).rename(workspace.get_log_path(f"{DAY}-rotated.jsonl"))
    result = workspace.events.erase("note = 'private'", why="erasure request")
    assert (result.records, result.untested) == (1, 0)
    workspace.write_contract(LOOSER_SCHEMA, version="2.0.0")
    workspace.ingest()
    assert workspace.read_kept_ids() == ["other"]
    assert b"MARK" not in read_stored_data(workspace)


def test_line_over_limit_does_not_return_under_higher_limit(workspace):
    workspace.write_contract(limits={"text": 10})
    workspace.write_log(DAY, make_record("MARK", note="private" * 5), make_record("other", note="public" * 5))
    assert workspace.ingest().counts.excluded == 2
    assert workspace.events.erase("note like 'private%'", why="erasure request").records == 1
    workspace.write_contract(version="1.1.0", limits={"text": 100})
    workspace.ingest()
    assert workspace.read_kept_ids() == ["other"]


@pytest.mark.parametrize(
    "where",
    ["note = 'private'", "_rd_id like 'MA%'", "_rd_id in ('MARK', 'it''s')", "year(_rd_event_time) = 2020"],
)
def test_erased_expired_record_does_not_return_under_longer_retention(workspace, where):
    workspace.write_settings(retain="30d")
    workspace.write_log(
        DAY,
        make_record("other", at="2021-01-01T00:00:00Z"),
        make_record("MARK", at="2020-01-01T00:00:00Z", note="private"),
    )
    workspace.ingest()
    result = workspace.events.erase(where, why="erasure request")
    assert (result.records, result.untested) == (1, 0)
    assert not confirms_id(workspace.directory, "MARK")
    workspace.write_settings()
    workspace.ingest()
    assert workspace.read_kept_ids() == ["other"]


def test_unstored_lines_are_tested_through_migration(workspace):
    workspace.write_settings(retain="30d")
    workspace.write_contract(fields={"n": {"unit": "s"}})
    workspace.write_log(
        DAY,
        make_record("expired", 2, at="2020-01-01T00:00:00Z"),
        make_record("rejected", 2, unlisted=True),
        make_record("other", 2000, at="2020-01-01T00:00:00Z"),
    )
    workspace.ingest()
    migration = {"forward": {"n": "n * 1000"}, "rollback": {"n": "n // 1000"}}
    workspace.write_contract(version="2.0.0", fields={"n": {"unit": "ms"}}, migration=migration)
    workspace.ingest(NEXT_DAY)
    workspace.events.erase("n = 2000", why="erasure request")
    statuses = [workspace.events.explain(record_id).status for record_id in ("expired", "rejected", "other")]
    assert statuses == ["erased", "erased", "expired"]


def test_erase_clears_cache_even_without_matches(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    cache_file = get_cache_directory(workspace.events.context.repository) / f"statistics-{'0' * 16}.json"
    cache_file.parent.mkdir(exist_ok=True)
    cache_file.write_text("MARK")
    assert workspace.events.erase("id = 'MARK'", why="run again after a crash").records == 0
    assert not cache_file.exists()


def test_erase_all_covers_each_dataset_that_has_the_fields(workspace):
    workspace.now = timestamps.get_current_time() - 3_600_000_000  # The subprocess uses the real clock.
    settings_path = workspace.directory / "readiness.yaml"
    settings = yaml.safe_load(settings_path.read_text())
    events_settings = settings["datasets"]["events"]
    settings["datasets"] |= {"mirror": events_settings, "plain": events_settings | {"contract": "plain.json"}}
    settings_path.write_text(yaml.safe_dump(settings))
    (workspace.directory / "plain.json").write_text(json.dumps({"properties": {"id": {"type": "string"}}}))
    workspace.reopen()
    workspace.write_log(DAY, make_record("a", note="private"), make_record("b"))
    for dataset in workspace.project.values():
        dataset.ingest(day=DAY)
    with pytest.raises(readiness.UsageError, match="applies to no dataset"):
        workspace.project.erase("nte = 'private'", why="erasure request")

    process = workspace.run_cli("erase", "--all", "--where", "note = 'private'", "--why", "erasure request")
    assert process.stdout.splitlines() == [
        "Erased 1 record of events in commit 4.",
        "Erased 1 record of mirror in commit 5.",
        "Skipped plain: never ingested, or without a field of the condition.",
    ]
    assert [dataset.report(day=DAY).counts.kept for dataset in workspace.project.values()] == [1, 1, 2]


def test_damaged_line_is_counted_as_untested(workspace):
    workspace.write_log(DAY, make_record("a"), b'{"id": "person", "n":\n')
    workspace.ingest()
    result = workspace.events.erase("_rd_id = 'person'", why="test")
    assert (result.records, result.untested) == (0, 1)
