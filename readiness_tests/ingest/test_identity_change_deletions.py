"""Erasure and expiry in a dataset whose `id` or `duplicates` has changed.

`workspace` is a temporary project with a clock that the test moves, and one dataset with a file for each of three days.
`read_stored_data` returns every byte that it has stored.
"""

import pytest

import readiness
from readiness_tests.maintenance.stored_data import confirms_id, read_stored_data
from readiness_tests.support.order_feed import (
    ORDER_SCHEMA,
    commit_contract,
    ingest_days,
    read_kept_values,
    write_order_contract,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


def test_id_erased_under_an_earlier_key_stays_erased(postgres_workspace):
    workspace = postgres_workspace
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[make_record("a", order="SECRET-1"), make_record("b", order="y")]])
    workspace.events.erase("id = 'a'", why="test")
    write_order_contract(workspace, 2, id="order")
    later_records = [make_record("a", 2, order="SECRET-2"), make_record("a", "text", order="SECRET-3")]
    workspace.write_log(NEXT_DAY, *later_records, make_record("c", order="a"), make_record("d", "REJECTED", order="z"))
    counts = workspace.events.ingest(end=NEXT_DAY).counts
    assert (counts.deleted, counts.excluded, workspace.read_kept_ids()) == (3, 1, ["b", "c"])
    stored_data = read_stored_data(workspace)
    assert b"SECRET" not in stored_data and b"REJECTED" not in stored_data

    workspace.events.erase("id = 'c'", why="test")  # The same text, as an id in another field.
    workspace.append_log(NEXT_DAY, make_record("e", order="a"))
    assert workspace.ingest(NEXT_DAY).counts.kept == 0


def test_content_erased_without_an_id_stays_erased(workspace):
    write_order_contract(workspace, 1, id=None)
    ingest_days(workspace, [[make_record("a", note="SECRET", receivedAt="1"), make_record("b", receivedAt="1")]])
    workspace.events.erase("note = 'SECRET'", why="test")
    write_order_contract(workspace, 2, duplicates={"ignore_fields": ["receivedAt"]})
    preview = workspace.events.preview(workspace.events.contract, day=DAY)
    counts = workspace.ingest(DAY).counts
    assert preview.then == counts
    assert (counts.kept, counts.deleted, b"SECRET" in read_stored_data(workspace)) == (1, 1, False)


@pytest.mark.parametrize("day", [DAY, NEXT_DAY])
def test_line_over_a_limit_that_is_erased_after_a_change_of_ignore_fields_stays_erased(workspace, day):
    record, limits = make_record("a", note="SECRET" * 20, receivedAt="1"), {"text": 100}
    write_order_contract(workspace, 1, limits=limits)
    workspace.write_settings(quarantine="30d")
    ingest_days(workspace, [[record]])
    write_order_contract(workspace, 2, limits=limits, duplicates={"ignore_fields": ["receivedAt"]})
    commit_contract(workspace)
    assert workspace.events.erase("id = 'a'", why="test").records == 1
    workspace.write_log(day, record)
    assert (workspace.ingest(day).counts.deleted, b"SECRET" in read_stored_data(workspace)) == (1, False)


def test_line_that_is_erased_while_its_file_is_absent_stays_erased_under_new_ignore_fields(workspace):
    record = {"n": 1, "note": "SECRET", "receivedAt": "1"}
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[record]])
    workspace.get_log_path(DAY).unlink()
    write_order_contract(workspace, 2, duplicates={"ignore_fields": ["receivedAt"]})
    commit_contract(workspace)
    assert workspace.events.erase("_rd_line = 1", why="test").records == 1
    workspace.write_settings(quarantine="30d")
    workspace.write_log(DAY, record)
    assert (workspace.ingest(DAY).counts.deleted, b"SECRET" in read_stored_data(workspace)) == (1, False)


def test_erasure_reaches_earlier_epochs_and_survives_rollback(workspace):
    write_order_contract(workspace, 1)
    records = [make_record("SECRET-id", order="SECRET-order"), make_record("b", order="y")]
    ingest_days(workspace, [records])
    write_order_contract(workspace, 2, id="order")
    commit_contract(workspace)
    assert workspace.events.erase("_rd_id = 'SECRET-order'", why="test").records == 1
    assert workspace.read_kept_ids(commit=1) == ["b"]

    write_order_contract(workspace, 1)
    workspace.append_log(DAY, make_record("SECRET-other", order="SECRET-order"))
    assert (workspace.ingest(DAY).counts.deleted, workspace.read_kept_ids()) == (2, ["b"])
    assert b"SECRET" not in read_stored_data(workspace) and workspace.project.verify().problems == []
    assert not any(confirms_id(workspace.directory, record_id) for record_id in ("SECRET-id", "SECRET-order"))


def test_erasure_does_not_spread_through_an_earlier_id(workspace):
    write_order_contract(workspace, 1, id="order")
    ingest_days(workspace, [[make_record("a", 1, order="x"), make_record("b", 2, order="x")]])
    write_order_contract(workspace, 2)
    commit_contract(workspace)
    workspace.events.erase("id = 'a'", why="test")
    workspace.append_log(DAY, make_record("c", 3, order="x"))
    workspace.ingest_without_report(DAY)
    assert read_kept_values(workspace) == [("b", 2), ("c", 3)]


def test_copy_that_could_not_be_keyed_is_erased_by_its_earlier_id(workspace):
    write_order_contract(workspace, 1)
    ingest_days(workspace, [[make_record("SECRET", "text", order="x")]])
    workspace.get_log_path(DAY).unlink()
    write_order_contract(workspace, 2, id="order")
    commit_contract(workspace)
    assert workspace.events.erase("_rd_id = 'SECRET'", why="test").records == 1
    assert b"SECRET" not in read_stored_data(workspace)


@pytest.mark.parametrize("is_erased", [True, False])
def test_removing_an_earlier_id_field_is_refused_after_an_erasure(workspace, is_erased):
    write_order_contract(workspace, 1, id="order")
    ingest_days(workspace, [[make_record("a", order="x")]])
    workspace.events.erase(f"id = '{'a' if is_erased else 'absent'}'", why="test")
    properties = {name: schema for name, schema in ORDER_SCHEMA["properties"].items() if name != "order"}
    write_order_contract(workspace, 2, ORDER_SCHEMA | {"properties": properties})
    assert bool(workspace.events.preview(workspace.events.contract).diff.obstacles) == is_erased
    if is_erased:
        with pytest.raises(readiness.ContractError, match="`order` cannot be removed"):
            workspace.ingest()
    else:
        assert workspace.ingest().counts.kept == 1


def test_expiry_reaches_earlier_epochs_and_restores_no_older_version(workspace):
    write_order_contract(workspace, 1)
    workspace.write_settings(retain="30d")
    newest_version = make_record("OLD-id", order="x", version=2, at="2026-08-20T00:00:00Z")
    other_record = make_record("LATER-id", order="y", version=1, at="2026-08-25T00:00:00Z")
    ingest_days(workspace, [[make_record("a", order="x", version=1), newest_version, other_record]])
    workspace.set_time("2026-09-20T00:00:00Z")
    assert workspace.events.expire(yes=True).records == 1
    write_order_contract(workspace, 2, id="order", duplicates={"latest_by": "version"})
    commit_contract(workspace)
    assert workspace.read_kept_ids() == ["LATER-id"]

    workspace.set_time("2026-09-25T00:00:00Z")
    assert workspace.events.expire(yes=True).records == 1
    workspace.advance_clock(hours=2)  # Past the grace period of replaced files.
    commit_contract(workspace)
    assert workspace.read_kept_ids(commit=1) == ["a"] and b"-id" not in read_stored_data(workspace)
