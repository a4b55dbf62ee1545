"""Scripted scenarios in which the product once disagreed with the reference model or the documented rules."""

from datetime import timedelta

from readiness_tests.reference_model.model_assertions import select_history_rows
from readiness_tests.reference_model.scenario_steps import get_values, ingest_record_in_seconds, write_migration
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record


def write_looser_contract(workspace):
    """Write a MINOR version that accepts the field `extra`."""
    properties = SCHEMA["properties"] | {"extra": {"type": "string"}}
    workspace.write_contract(SCHEMA | {"properties": properties}, version="1.1.0")


def test_migration_edit_does_not_change_pinned_rows(workspace):
    ingest_record_in_seconds(workspace)
    write_migration(workspace, "2.0.0", 100)
    workspace.write_log(NEXT_DAY, make_record("b", 5))
    commit = workspace.ingest(NEXT_DAY).commit
    write_migration(workspace, "2.0.1", 1000)
    workspace.ingest(NEXT_DAY)
    assert get_values(workspace) == {"a": 1000, "b": 5}
    assert get_values(workspace, commit=commit) == {"a": 100, "b": 5}


def test_backdated_conflict_does_not_remove_record_from_past_view(workspace):
    workspace.write_log(DAY, make_record("a", 1))
    workspace.ingest()
    as_of_time = workspace.get_time()
    workspace.advance_clock(hours=1)
    ingested_at = (as_of_time - timedelta(hours=1)).isoformat()
    workspace.events.ingest(
        reads=[{"day": DAY, "state": "ok", "ingested_at": ingested_at, "records": [make_record("a", 2)]}]
    )
    assert get_values(workspace, as_of=as_of_time) == {"a": 1}


def test_corrected_file_restores_records_after_withdrawal(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("b"), make_record("c", "invalid"))
    workspace.ingest()
    workspace.events.withdraw(1, why="test")
    workspace.write_log(DAY, make_record("a"), make_record("b"), make_record("c"))
    workspace.ingest(replace=True, why="test")
    assert workspace.read_kept_ids() == ["a", "b", "c"]


def test_erased_record_does_not_return_under_looser_contract(workspace):
    workspace.write_log(DAY, make_record("a"), make_record("b", note="private", extra="x"))
    workspace.ingest()
    workspace.events.erase("note = 'private'", why="test")
    write_looser_contract(workspace)
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a"]


def test_corrected_retain_restores_expired_record_with_first_availability(workspace):
    workspace.write_settings(retain="10d")
    workspace.write_log(DAY, make_record("a", at=f"{DAY}T12:00:00Z"))
    workspace.ingest()
    available_at = workspace.get_time()
    workspace.advance_clock(days=2)
    workspace.events.expire(yes=True)
    workspace.write_settings(retain="90d")
    workspace.ingest()
    assert workspace.read_availability() == {"a": available_at}


def test_quarantine_replay_does_not_restore_replaced_copy(workspace):
    workspace.write_settings(quarantine="14d")
    workspace.write_log(DAY, make_record("a"), make_record("b", extra="x"))
    workspace.ingest()
    workspace.write_log(DAY, make_record("a"), make_record("c"))
    workspace.ingest(replace=True, why="test")
    write_looser_contract(workspace)
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a", "c"]


def test_history_matches_as_of_view_after_new_form(workspace):
    ingest_record_in_seconds(workspace)
    write_migration(workspace, "2.0.0", 1000)
    workspace.ingest()
    as_of_time = workspace.get_time()
    workspace.ingest(new_form=True, why="test")
    history_values = {row["id"]: row["n"] for row in select_history_rows(workspace.read_rows(history=True), as_of_time)}
    assert history_values == get_values(workspace, as_of=as_of_time) == {"a": 1000}


def test_quarantine_replay_in_same_ingest_does_not_restore_replaced_copy(workspace):
    workspace.write_settings(quarantine="14d")
    workspace.write_log(DAY, make_record("a"), make_record("b", extra="x"))
    workspace.ingest()
    write_looser_contract(workspace)
    workspace.write_log(DAY, make_record("a"), make_record("c"))
    workspace.ingest(replace=True, why="test")
    assert workspace.read_kept_ids() == ["a", "c"]


def test_expired_record_that_was_erased_does_not_return(workspace):
    workspace.write_settings(retain="10d")
    event_time = f"{DAY}T12:00:00Z"
    workspace.write_log(
        DAY,
        make_record("a", at=event_time, note="private"),
        *(make_record(record_id, at=event_time) for record_id in "bc"),
    )
    workspace.ingest()
    workspace.advance_clock(days=2)
    workspace.events.expire(yes=True)
    workspace.events.erase("note = 'private'", why="test")
    workspace.events.erase("_rd_id = 'b'", why="test")
    workspace.write_settings(retain="90d")
    workspace.ingest()
    assert workspace.read_kept_ids() == ["c"]


def test_repeat_that_was_too_old_on_arrival_does_not_hide_stored_record(workspace):
    record = make_record("a", at=f"{DAY}T12:00:00Z")
    workspace.write_settings(retain="90d")
    workspace.write_log(DAY, record)
    workspace.ingest()
    workspace.write_settings(retain="1d")
    ingested_at = workspace.get_time().isoformat()
    workspace.events.ingest(reads=[{"day": NEXT_DAY, "state": "ok", "ingested_at": ingested_at, "records": [record]}])
    workspace.write_settings(retain="90d")
    workspace.ingest()
    assert workspace.read_kept_ids() == ["a"]
