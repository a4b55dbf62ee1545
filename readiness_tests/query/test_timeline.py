"""`timeline`, which counts kept records by event time and by ingestion time.

*Kept* records are the valid, deduplicated ones. A record is `late`, and counted in `misdated`, if it was ingested in a
later bucket than that of its event time. `workspace` is a temporary project with one dataset, `events`, and a clock
that the test moves. Its event-time field is `at`.
"""

import json

import pytest

from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

# The hours 09:00 to 17:00 of a day with a backlog. A late record is ingested in the hour after its event.
FIRST_HOUR = 9
COUNTS_BY_EVENT_TIME = [41_000, 44_000, 46_000, 52_000, 58_000, 55_000, 47_000, 43_000, 0]
LATE_COUNTS = [0, 0, 3_000, 26_000, 58_000, 55_000, 31_000, 4_000, 0]
COUNTS_BY_INGESTION_TIME = [41_000, 44_000, 43_000, 29_000, 26_000, 58_000, 71_000, 70_000, 4_000]


@pytest.mark.extended
def test_timeline_of_backlog_day_matches_reference_counts(workspace):
    delayed_lines = []
    for hour, (event_count, late_count) in enumerate(zip(COUNTS_BY_EVENT_TIME, LATE_COUNTS, strict=True), FIRST_HOUR):
        lines = [
            b'{"id":"%d-%d","n":1,"at":"2026-09-01T%02d:%02d:00Z"}\n' % (hour, index, hour, index * 58 // event_count)
            for index in range(event_count)
        ]
        workspace.set_time(f"{DAY}T{hour:02}:58:00Z")
        workspace.append_log(DAY, *delayed_lines, *lines[late_count:])
        workspace.ingest()
        delayed_lines = lines[:late_count]
    timeline = json.loads(workspace.run_cli("timeline", "--day", DAY, "--by", "hour", "--json").stdout)
    buckets = timeline["buckets"]
    assert [bucket["start"] for bucket in buckets] == [f"{DAY}T{hour:02}:00:00Z" for hour in range(FIRST_HOUR, 18)]
    assert [bucket["by_event_time"] for bucket in buckets] == COUNTS_BY_EVENT_TIME
    assert [bucket["late"] for bucket in buckets] == LATE_COUNTS
    assert [bucket["by_ingestion_time"] for bucket in buckets] == COUNTS_BY_INGESTION_TIME
    assert (timeline["records"], timeline["misdated"], timeline["future_dated"]) == (386_000, 177_000, 0)
    assert "177,000 (45.9%)" in workspace.run_cli("timeline", "--day", DAY).stdout


def test_buckets_use_dataset_timezone_and_outlier_adds_only_one_bucket(workspace):
    workspace.write_settings(timezone="Asia/Kolkata")
    event_times = [f"{DAY}T18:29:00Z", f"{DAY}T18:31:00Z", "0001-01-01T00:00:00Z", "2030-01-01T00:00:00Z"]
    workspace.write_log(DAY, *(make_record(time, at=time) for time in event_times), make_record("undated"))
    workspace.ingest_without_report()
    timeline = workspace.events.timeline(by="day")
    event_bucket_starts = [bucket.start for bucket in timeline.buckets if bucket.by_event_time]
    assert event_bucket_starts[1:3] == [f"{DAY}T00:00:00+05:30", f"{NEXT_DAY}T00:00:00+05:30"]
    assert (len(timeline.buckets), timeline.future_dated, timeline.without_event_time) == (12, 1, 1)


@pytest.mark.parametrize(
    ("timezone", "granularity", "expected_starts"),
    [
        ("UTC", "day", ["0001-01-01T00:00:00Z", "9999-12-31T00:00:00Z"]),
        ("UTC", "hour", ["0001-01-01T00:00:00Z", "9999-12-31T23:00:00Z"]),
        # The local date of one of the two times is out of range, so its bucket is one of UTC.
        ("Etc/GMT+5", "day", ["0001-01-01T00:00:00Z", "9999-12-31T00:00:00-05:00"]),
        ("Etc/GMT-14", "hour", ["0001-01-01T14:00:00+14:00", "9999-12-31T23:00:00Z"]),
    ],
)
def test_first_and_last_representable_times_are_in_their_own_buckets(workspace, timezone, granularity, expected_starts):
    workspace.write_settings(timezone=timezone)
    event_times = ["0001-01-01T00:00:00Z", "0001-01-02T12:00:00Z", "9999-12-30T00:00:00Z", "9999-12-31T23:59:59Z"]
    workspace.write_log(DAY, *(make_record(time, at=time) for time in event_times))
    workspace.ingest_without_report()
    buckets = workspace.events.timeline(by=granularity).buckets
    assert [buckets[0].start, buckets[-1].start] == expected_starts
    assert [bucket.by_event_time for bucket in buckets if bucket.by_event_time] == [1] * 4
    workspace.events.report(html=workspace.directory / "report.html")
    assert "9999-12-31T" in (workspace.directory / "report.html").read_text(encoding="utf-8")
