"""Importing history, from files with `available_after` or as supplied reads, and ingesting the same files afterwards.

The workspace's clock is at 2026-09-10, and its dataset has the days 2026-09-01 to 2026-09-03.
"""

from datetime import timedelta

import pytest

from readiness import Refused, UsageError
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

RECORDS = [make_record("a"), make_record("b"), make_record("b"), make_record("c")]
FIRST_TIME = f"{NEXT_DAY}T01:00:00Z"


def import_files(workspace, available_after="1h", **days):
    return workspace.events.ingest(available_after=available_after, why="backfill", **days)


def make_supplied_read(records, store="archive"):
    return {"store": store, "day": DAY, "state": "ok", "ingested_at": FIRST_TIME, "records": records}


def list_availability(workspace):
    return sorted(f"{row['id']} {row['_rd_available_at']:%d %H:%M}" for row in workspace.read_rows())


def test_each_day_is_available_after_its_end_in_the_dataset_zone(postgres_workspace):
    postgres_workspace.write_settings(timezone="Europe/Paris")
    postgres_workspace.write_log(DAY, make_record("a"))
    postgres_workspace.write_log(NEXT_DAY, make_record("b"), make_record("a"))
    postgres_workspace.write_log(THIRD_DAY, b"\n")
    report = import_files(postgres_workspace)
    assert (report.verdict, report.read_states["no_records"]) == ("pass", 1)
    assert list_availability(postgres_workspace) == ["a 01 23:00", "b 02 23:00"]
    assert postgres_workspace.read_kept_ids(as_of=f"{NEXT_DAY}T22:59:59Z") == ["a"]
    entry = postgres_workspace.project.audit()[0]
    assert (entry["why"], entry["inputs"][0]["supplied"]) == ("backfill", True)
    assert postgres_workspace.project.verify(recompute=True).ok


@pytest.mark.parametrize("id_path", ["id", None])
@pytest.mark.parametrize("is_supplied", [False, True])
def test_later_ingest_doubles_nothing_and_reads_appended_lines(workspace, id_path, is_supplied):
    workspace.write_contract(id=id_path)
    workspace.write_log(DAY, *RECORDS)
    if is_supplied:
        workspace.events.ingest(reads=[make_supplied_read(RECORDS[::-1])])
    else:
        import_files(workspace, day=DAY)
    availability = list_availability(workspace)
    assert len(availability) == (3 if id_path else 4)
    for _ in range(2):
        assert (workspace.ingest().verdict, list_availability(workspace)) == ("pass", availability)
    workspace.append_log(DAY, make_record("d"))
    assert (workspace.ingest().verdict, list_availability(workspace)) == ("pass", [*availability, "d 10 00:03"])
    workspace.write_contract(id=id_path, version="1.1.0", limits={"depth": 100})
    assert (workspace.ingest().verdict, list_availability(workspace)) == ("pass", [*availability, "d 10 00:03"])
    assert len(workspace.read_rows(as_of=FIRST_TIME)) == len(availability)
    assert workspace.project.verify(recompute=True).ok


def test_file_that_was_missing_continues_supplied_read(workspace):
    workspace.write_contract(id=None)
    workspace.ingest()
    workspace.events.ingest(reads=[make_supplied_read(RECORDS)])
    workspace.write_log(DAY, *RECORDS)
    report = workspace.ingest()
    assert (report.verdict, report.counts.kept) == ("pass", 4)


def test_records_erased_from_supplied_read_do_not_return_with_file(workspace):
    workspace.write_contract(id=None)
    workspace.events.ingest(reads=[make_supplied_read(RECORDS)])
    workspace.events.erase("id = 'b'", why="request")
    workspace.write_log(DAY, *RECORDS)
    workspace.ingest_without_report()
    assert workspace.read_kept_ids() == ["a", "c"]


@pytest.mark.parametrize(("store", "expected_count"), [("archive", 5), (f"{DAY}.jsonl", 4)])
def test_few_equal_records_are_the_same_only_under_the_file_name(workspace, store, expected_count):
    workspace.write_contract(id=None)
    workspace.events.ingest(reads=[make_supplied_read(RECORDS[:1], store)])
    workspace.write_log(DAY, *RECORDS)
    assert workspace.ingest().counts.kept == expected_count


@pytest.mark.parametrize(
    "supplied_reads",
    [
        [make_supplied_read(RECORDS[:3], "morning"), make_supplied_read(RECORDS[3:], "evening")],
        [make_supplied_read([*RECORDS, make_record("other file")])],
    ],
)
def test_file_that_matches_no_single_supplied_read_is_refused(workspace, supplied_reads):
    workspace.write_contract(id=None)
    kept_count = workspace.events.ingest(reads=supplied_reads).counts.kept
    workspace.write_log(DAY, *RECORDS)
    with pytest.raises(Refused, match="counted twice"):
        workspace.ingest()
    assert len(workspace.read_rows()) == kept_count


def test_import_over_ingested_day_is_refused_before_any_commit(workspace):
    workspace.write_log(DAY, *RECORDS)
    workspace.write_log(NEXT_DAY, make_record("d"))
    workspace.ingest_without_report(NEXT_DAY)
    with pytest.raises(Refused, match=f"{NEXT_DAY} was already ingested, by read 1"):
        import_files(workspace)
    assert len(workspace.project.audit()) == 1


@pytest.mark.parametrize("id_path", ["id", None])
def test_supplied_read_of_ingested_file_is_refused(workspace, id_path):
    workspace.write_contract(id=id_path)
    workspace.write_log(DAY, *RECORDS)
    workspace.ingest_without_report()
    with pytest.raises(Refused, match=f"already ingested from logs/{DAY}"):
        workspace.events.ingest(reads=[make_supplied_read(RECORDS)])


def test_import_can_be_resumed_only_with_the_same_delay(workspace):
    workspace.write_log(DAY, make_record("a"))
    assert import_files(workspace).verdict == "fail"
    workspace.write_log(NEXT_DAY, make_record("b"))
    assert import_files(workspace, timedelta(hours=1), end=NEXT_DAY).verdict == "pass"
    assert list_availability(workspace) == ["a 02 01:00", "b 03 01:00"]
    with pytest.raises(Refused):
        import_files(workspace, "2h")


def test_imported_file_may_be_deleted_although_it_was_available_within_grace(workspace):
    workspace.write_settings(grace="2h")
    workspace.write_log(DAY, *RECORDS)
    import_files(workspace, day=DAY)
    workspace.get_log_path(DAY).unlink()
    assert workspace.ingest().verdict == "pass"


def test_default_range_stops_at_last_day_that_is_available(workspace):
    workspace.write_settings(end=None, missing="ok")
    assert str(import_files(workspace).days[-1].day) == "2026-09-08"


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_message"),
    [
        ({"why": None}, {}, "needs `why`"),
        ({"available_after": "soon"}, {}, "expected a duration"),
        ({"available_after": timedelta(hours=-1)}, {}, "negative"),
        ({"replace": True}, {}, "either `available_after` or `replace`"),
        ({"end": "yesterday"}, {}, "2026-09-09 would become available in the future"),
        ({}, {"files": "logs/app.log*"}, "needs `files` with"),
    ],
)
def test_invalid_import_commits_nothing(workspace, arguments, settings, expected_message):
    workspace.write_settings(**settings)
    with pytest.raises(UsageError, match=expected_message):
        workspace.events.ingest(**{"available_after": "1h", "why": "backfill"} | arguments)
    assert workspace.project.audit() == []
