"""Comparison of a dataset's rows and reports with a snapshot of the reference model."""

import json
from collections import Counter
from decimal import Decimal

import pyarrow.dataset

from readiness_tests.reference_model.model_events import Record
from readiness_tests.reference_model.model_resolution import Row

COMPARED_CHECKS = ("records_valid", "no_conflicts")


def convert_record(row):
    """The column `amount` is a float, so `_rd_json` has the exact value if that differs."""
    if row["_rd_json"]:
        amount = json.loads(row["_rd_json"], parse_float=Decimal).get("amount")
    else:
        amount = row.get("amount") and Decimal(repr(row["amount"]))
    return Record(*map(row.get, Record._fields))._replace(amount=amount)


def convert_rows(rows):
    return [Row(convert_record(row), str(row["_rd_day"]), row["_rd_available_at"]) for row in rows]


def format_rows(row_counts):
    return [f"{row.record.id} n={row.record.n} on {row.day} at {row.available_at}" for row in row_counts.elements()]


def assert_rows_equal(rows, expected_rows, view_name):
    actual, expected = Counter(convert_rows(rows)), Counter(expected_rows)
    if actual != expected:
        raise AssertionError(
            f"{view_name}: unexpected {format_rows(actual - expected)}, missing {format_rows(expected - actual)}"
        )


def assert_report_matches(report, snapshot, settings):
    """Compare the counts and the check results of each day of `report`, and of its whole range."""
    days = [str(day_report.day) for day_report in report.days]
    for day, day_report in zip(days, report.days, strict=True):
        view_name = f"day {day} in the report of {days[0]} to {days[-1]} at commit {report.commit}"
        assert_counts_and_checks_match(day_report, snapshot.select_days([day]), settings, view_name)
    view_name = f"report of {days[0]} to {days[-1]} at commit {report.commit}"
    assert_counts_and_checks_match(report, snapshot.select_days(days), settings, view_name)


def assert_counts_and_checks_match(report, snapshot, settings, view_name):
    """A violated check warns if `settings.is_tolerant`, and fails otherwise."""
    counts = report.counts.model_dump(include=set(snapshot.counts))
    assert counts == snapshot.counts, f"{view_name}: {counts}, expected {snapshot.counts}"
    violation_result, impossible_result = ("warn", "fail") if settings.is_tolerant else ("fail", "warn")
    results = {check.id: check.result for check in report.checks if check.id in COMPARED_CHECKS}
    message = f"{view_name}: {results}, {counts}, {settings}, statuses={set(snapshot.statuses)}"
    assert (results["no_conflicts"] == violation_result) == snapshot.has_status("conflict"), message
    if snapshot.has_status("too_old"):  # Whatever `tolerate` says, these copies make their day warn or fail.
        assert results["records_valid"] in ("warn", "fail"), message
        return
    assert impossible_result not in results.values(), message
    assert (violation_result in results.values()) == (
        counts["excluded"] > 0 or snapshot.has_status("invalid_repeat")
    ), message


def read_published_rows(directory):
    return pyarrow.dataset.dataset(directory).to_table().to_pylist() if directory.exists() else []


def select_history_rows(history_rows, as_of_time):
    """Return the rows whose interval [`_rd_kept_from`, `_rd_kept_until`) contains `as_of_time`."""
    return [
        row
        for row in history_rows
        if row["_rd_kept_from"] and row["_rd_kept_from"] <= as_of_time
        if not row["_rd_kept_until"] or as_of_time < row["_rd_kept_until"]
    ]
