"""The Dagster schedules of a dataset, and the days (partitions) for which they request runs.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. Its days run from `DAY` to `THIRD_DAY`. `deployment` runs the project's Dagster
definitions in the test process, with one partition for each day. A day is *pending* until `grace` after its end.
`retain` is the age at which records are deleted. A record's *availability* is the time of its first ingestion.
"""

from datetime import UTC, datetime, timedelta

import pytest

import readiness.dagster
from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness_tests.dagster.deployment import get_error_text
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, get_noon_timezone, make_record


def get_partition_keys(requests):
    return [request.partition_key for request in requests]


def parse_utc_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_hourly_schedule_ingests_pending_days_and_each_ended_day_once(workspace, deployment):
    workspace.write_settings(grace="2h")

    def run_tick(tick_time):
        due_days = get_partition_keys(deployment.evaluate_schedule("events_hourly", parse_utc_time(tick_time)))
        workspace.set_time(f"{tick_time}:00Z")
        for day in due_days:
            workspace.ingest(day)
        return due_days

    workspace.write_log(DAY, make_record("a"))
    assert run_tick(f"{DAY}T23:00") == [DAY]
    assert run_tick(f"{NEXT_DAY}T01:00") == [DAY, NEXT_DAY]
    assert run_tick(f"{NEXT_DAY}T02:00") == [DAY, NEXT_DAY]
    assert run_tick(f"{NEXT_DAY}T03:00") == [NEXT_DAY]
    # Dagster was down when the second day ended.
    assert run_tick("2026-09-07T09:00") == [NEXT_DAY]
    assert run_tick("2026-09-07T10:00") == []


def test_hourly_schedule_uses_dataset_time_zone(workspace, deployment):
    workspace.write_settings(timezone="Asia/Tokyo")
    for tick_time, expected_days in [(f"{DAY}T14:00", [DAY]), (f"{DAY}T15:00", [DAY, NEXT_DAY])]:
        requests = deployment.evaluate_schedule("events_hourly", parse_utc_time(tick_time))
        assert get_partition_keys(requests) == expected_days


def test_hourly_schedule_ingests_redis_stream(workspace, deployment, redis_url, tmp_path):
    import redis

    stream_key = str(tmp_path)
    stream_settings = {"url": redis_url, "key": stream_key}
    workspace.write_settings(files=None, end=None, timezone=get_noon_timezone(), stream=stream_settings)
    with redis.Redis.from_url(redis_url) as client:
        client.xadd(stream_key, {"record": '{"id": "a", "n": 1}'})
        for request in deployment.evaluate_schedule("events_hourly", datetime.now(UTC)):
            assert deployment.run_request("events_ingest", request).success
        client.delete(stream_key)
    workspace.now = timestamps.get_current_time()
    assert workspace.read_kept_ids() == ["a"]


def test_backfill_schedule_ingests_late_files_and_preserves_availability(workspace, deployment):
    deployment.definitions = readiness.dagster.definitions(workspace.directory, backfill_days=2)
    workspace.write_log(NEXT_DAY, make_record("early"))
    workspace.ingest(NEXT_DAY)
    availability_before = workspace.read_availability()
    workspace.write_log(THIRD_DAY, make_record("late"))
    requests = deployment.evaluate_schedule("events_backfill", parse_utc_time("2026-09-04T03:30"))
    assert get_partition_keys(requests) == [NEXT_DAY, THIRD_DAY]
    assert all(deployment.run_request("events_ingest", request).success for request in requests)
    availability_after = workspace.read_availability()
    assert availability_after["early"] == availability_before["early"] < availability_after["late"]


def test_backfill_schedule_of_ended_dataset_ingests_its_last_days(workspace, deployment):
    deployment.definitions = readiness.dagster.definitions(workspace.directory, backfill_days=2)
    requests = deployment.evaluate_schedule("events_backfill", parse_utc_time("2026-12-01T03:30"))
    assert get_partition_keys(requests) == [NEXT_DAY, THIRD_DAY]


def test_backfill_days_must_be_positive(workspace):
    with pytest.raises(UsageError, match="at least 1"):
        readiness.dagster.definitions(workspace.directory, backfill_days=0)


def test_expiry_schedule_deletes_records_past_retain(workspace, deployment):
    workspace.sync_clock()
    workspace.advance_clock(days=-2)
    workspace.write_log(DAY, make_record("old", at=(workspace.get_time() - timedelta(days=9)).isoformat()))
    workspace.ingest()
    schedules_without_retain = readiness.dagster.definitions(workspace.directory).schedules
    assert [schedule.name for schedule in schedules_without_retain] == ["events_hourly", "events_backfill"]
    workspace.write_settings(retain="10d")
    (request,) = deployment.evaluate_schedule("events_expiry", datetime.now(UTC))
    job_name = deployment.definitions.resolve_schedule_def("events_expiry").job_name
    assert "`retain` was unset" in get_error_text(deployment.run_request(job_name, request))
    assert workspace.read_kept_ids() == ["old"]
    workspace.events.expire(yes=True)  # At the workspace's time, the record is still within `retain`.
    run = deployment.run_request(job_name, request)
    assert (workspace.read_kept_ids(), workspace.project.audit()[-1]["run_id"]) == ([], run.run_id)
