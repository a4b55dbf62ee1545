"""Builders of contracts, reports and timelines for the renderer tests.

A report comes either from `readiness.check`, which stores nothing, or from a *ledger*, a project's stored data, which
adds days and commits. Records are `kept` or `excluded`. A check's `seen` is its message. In a `SourceProblem`, `store`
is the file name and `read` numbers the attempt to read it.
"""

import json
from datetime import UTC, date, datetime, timedelta
from typing import get_args

import readiness
from readiness.model import report as report_model

FIRST_DAY = date(2026, 9, 1)
DAY_STATUSES = get_args(report_model.DayStatus)


def write_contract(directory, integer_field_names):
    properties = {"id": {"type": "string"}} | {name: {"type": "integer"} for name in integer_field_names}
    (directory / "schema.json").write_text(json.dumps({"properties": properties}))
    (directory / "contract.yaml").write_text("name: orders\nschema: schema.json\nid: id\n")
    return readiness.load_contract(directory)


def make_day(day_offset, status="read", kept=100, excluded=0):
    kept = kept if status == "read" else 0
    if excluded or status in ("damaged", "missing", "not_read"):
        verdict = "fail"
        checks = [report_model.CheckReport(id="reads_usable", result="fail", seen=f"{excluded} rejected")]
    else:
        verdict = "pass" if kept else "warn"
        checks = []
    return report_model.DayReport(
        day=FIRST_DAY + timedelta(day_offset),
        status=status,
        verdict=verdict,
        counts=report_model.ReportCounts(processed=kept + excluded, kept=kept, excluded=excluded),
        read_states={},
        checks=checks,
    )


def make_day_per_status():
    return [make_day(day_offset, status) for day_offset, status in enumerate(DAY_STATUSES)]


def make_ledger_report(check_report, **overrides):
    """Return a copy of a report from `check` with a dataset, a commit and a day, as a ledger's report has."""
    return check_report.model_copy(update={"dataset": "orders", "commit": 7, "days": [make_day(0)]} | overrides)


def make_source_problem(name, state="missing", **overrides):
    defaults = {
        "day": FIRST_DAY,
        "read": 3,
        "damaged_lines": 0,
        "first_damaged_lines": [],
        "awaits_decision": False,
        "hint": None,
    }
    return report_model.SourceProblem(store=name, state=state, **defaults | overrides)


def make_timeline(counts_by_start, bucket_unit="hour"):
    """Build a timeline from {bucket start: (count by event time, late count, count by ingestion time)}."""
    buckets = [
        report_model.TimelineBucket(start=start, by_event_time=event, late=late, by_ingestion_time=ingestion)
        for start, (event, late, ingestion) in counts_by_start.items()
    ]
    return report_model.Timeline(
        by=bucket_unit,
        timezone="UTC",
        commit=7,
        records=sum(bucket.by_event_time for bucket in buckets),
        buckets=buckets,
        misdated=sum(bucket.late for bucket in buckets),
        future_dated=0,
        without_event_time=0,
        without_availability=0,
        lag_seconds=report_model.LagSummary(median=90, p95=5400, max=259_200) if buckets else None,
    )


def format_hour(hour_offset):
    return (datetime(2026, 9, 1, tzinfo=UTC) + timedelta(hours=hour_offset)).isoformat()


def make_backlog_timeline():
    """Build a timeline in which ingestion falls behind for a few hours and then catches up."""
    event_counts = [41, 44, 46, 52, 58, 55, 47, 43, 0]
    late_counts = [0, 0, 3, 26, 58, 55, 31, 4, 0]
    ingestion_counts = [41, 44, 43, 29, 26, 58, 71, 70, 4]
    rows = enumerate(zip(event_counts, late_counts, ingestion_counts, strict=True), 9)
    return make_timeline({format_hour(hour): [count * 1000 for count in row] for hour, row in rows})
