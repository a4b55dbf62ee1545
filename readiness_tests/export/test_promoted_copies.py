"""`publish` resolves repeats and versions among the published days only."""

import pytest

from readiness_tests.export.partitioned_outputs import (
    PUBLISH_DIRECTORY,
    get_partition_file,
    read_ids_and_days,
    read_statuses,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record

INVALID_RECORD, OTHER_RECORD = make_record("invalid", "text"), make_record("other")


@pytest.fixture(autouse=True)
def configure_publishing(workspace):
    workspace.write_settings(publish=PUBLISH_DIRECTORY)


def append_and_ingest(workspace, day, *records):
    """Return the id of the read."""
    workspace.append_log(day, *records)
    workspace.ingest(day)
    return workspace.project.audit()[-1]["inputs"][0]["read"]


def read_published_days(workspace):
    return [day for record_id, day in read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) if record_id == "a"]


def test_first_published_repeat_stands_in_while_the_first_day_is_withheld(workspace):
    read_ids = {day: append_and_ingest(workspace, day, make_record("a")) for day in (DAY, NEXT_DAY, THIRD_DAY)}
    invalid_read_id = append_and_ingest(workspace, DAY, INVALID_RECORD)
    assert read_published_days(workspace) == [NEXT_DAY]
    assert [row_count for *_, row_count in read_statuses(workspace).values()] == [0, 1, 0]

    inode = get_partition_file(workspace, NEXT_DAY).stat().st_ino
    workspace.ingest(THIRD_DAY)
    assert get_partition_file(workspace, NEXT_DAY).stat().st_ino == inode

    workspace.events.withdraw(read_ids[NEXT_DAY], why="test")
    assert read_published_days(workspace) == [THIRD_DAY]
    workspace.events.withdraw(invalid_read_id, why="test")
    assert read_published_days(workspace) == [DAY]


@pytest.mark.parametrize("latest_by", ["n", {"arrival": True}])
def test_latest_published_version_stands_in_for_one_on_a_withheld_day(workspace, latest_by):
    workspace.write_contract(duplicates={"latest_by": latest_by})
    append_and_ingest(workspace, DAY, make_record("a", 1))
    append_and_ingest(workspace, THIRD_DAY, make_record("a", 3), INVALID_RECORD)
    assert read_published_days(workspace) == [DAY]
    append_and_ingest(workspace, NEXT_DAY, make_record("a", 2))
    assert read_published_days(workspace) == [NEXT_DAY]
    append_and_ingest(workspace, THIRD_DAY, make_record("invalid", 1))
    assert read_published_days(workspace) == [THIRD_DAY]


def test_repeat_of_the_record_that_fails_its_first_day_is_not_published(workspace):
    workspace.write_contract(
        codes={"X-EMPTY": {"level": "incomplete"}}, rules=[{"name": "positive", "check": "n > 0", "code": "X-EMPTY"}]
    )
    append_and_ingest(workspace, DAY, make_record("a", 0))
    append_and_ingest(workspace, NEXT_DAY, make_record("a", 0), OTHER_RECORD)
    assert read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) == [("other", NEXT_DAY)]


def test_tolerated_conflict_with_a_withheld_day_is_not_published(workspace):
    workspace.write_settings(publish=PUBLISH_DIRECTORY, tolerate={"no_conflicts": 1.0})
    append_and_ingest(workspace, DAY, make_record("a", 1), INVALID_RECORD)
    append_and_ingest(workspace, NEXT_DAY, make_record("a", 2), OTHER_RECORD)
    assert read_ids_and_days(workspace.directory / PUBLISH_DIRECTORY) == [("other", NEXT_DAY)]
