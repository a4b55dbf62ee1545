"""No command returns or rewrites stored bytes that fail their checksum, and a replaced file is not called damaged."""

import pytest

import readiness
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

COMMANDS = {
    "kept": lambda workspace: workspace.read_rows(),
    "export": lambda workspace: workspace.events.export(workspace.directory / "kept.parquet", day=DAY),
    "erase": lambda workspace: workspace.events.erase("id = 'a'", why="test"),
}


@pytest.mark.parametrize("kind", ["rows", "index"])
@pytest.mark.parametrize("command_name", COMMANDS)
def test_command_refuses_file_that_was_damaged_after_earlier_use(workspace, kind, command_name):
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a", "b"]
    (path,) = list_stored_files(workspace, kind)
    flip_bit(path)
    with pytest.raises(readiness.StorageError, match=rf"(?s){path.name} was changed.*ingest events --day {DAY}"):
        COMMANDS[command_name](workspace)
    assert not (workspace.directory / "kept.parquet").exists()
    (problem,) = workspace.project.verify().problems
    assert f"{path.name} was changed" in problem


@pytest.fixture
def running_reader(workspace):
    """A `kept()` reader that has returned the first day, and has not yet opened the rows file of the second."""
    workspace.write_settings(retain="30d", end=NEXT_DAY)
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("b", at="2026-08-12T00:00:00Z"), make_record("c"))
    workspace.events.ingest()
    reader = workspace.events.kept(allow_failed=True)
    assert reader.read_next_batch()["id"].to_pylist() == ["a"]
    return reader


def test_expire_does_not_break_running_reader(workspace, running_reader):
    workspace.advance_clock(days=2)
    assert workspace.events.expire().records == 1
    assert running_reader.read_all()["id"].to_pylist() == ["b", "c"]


def test_reader_whose_file_erase_deleted_is_told_to_retry(workspace, running_reader):
    workspace.events.erase("id = 'b'", why="test")
    with pytest.raises(readiness.StorageError, match="while it was being read; retry"):
        running_reader.read_all()
    assert workspace.read_kept_ids() == ["a", "c"]
