"""The layout of a report's days as calendar months, and the grouping of consecutive days that have a problem.

A day is a partition. Its *status* says whether it was read (`read` means with records), and its *verdict* is the
combined result of its checks. *Coverage* is its distinct ids divided by an externally counted total.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from readiness.common.text import format_count
from readiness.model.report import DayReport, DayStatus, Verdict
from readiness.reporting.formatting import format_identifier, format_percent


class CalendarMonth(NamedTuple):
    title: str
    # Whole weeks, starting on Monday. A plain date is outside the report's range, and None is outside the month.
    cells: list[DayReport | date | None]


class DayOutcome(NamedTuple):
    """The properties by which consecutive days are grouped."""

    status: DayStatus
    verdict: Verdict
    problem_checks: list[str]  # The ids of the checks that failed or warned.
    coverage_problem: str  # Empty if the coverage is unknown or plausible.
    is_deleted: bool

    @property
    def notes(self) -> list[str]:
        """What is unusual about the days, apart from their checks."""
        status = "" if self.status == "read" else format_identifier(self.status)
        return list(filter(None, [status, self.coverage_problem, "deleted" if self.is_deleted else ""]))


class DayGroup(NamedTuple):
    """Consecutive days with the same outcome."""

    days: list[DayReport]
    outcome: DayOutcome

    def list_check_messages(self, check_id: str) -> list[str]:
        """Return what the check observed on each day."""
        return [check.seen for day in self.days for check in day.checks if check.id == check_id]


def group_usable_days(days: Sequence[DayReport]) -> list[list[DayReport]]:
    """Return the longest ranges that `export` accepts."""
    return [list(group) for is_usable, group in groupby(days, attrgetter("is_usable")) if is_usable]


def format_short_range(days: Sequence[DayReport], *, has_year: bool) -> str:
    """Return a range such as `9-11 Sep` or `30 Sep - 2 Oct`."""
    first_day, last_day = days[0].day, days[-1].day
    month_format = "%b %Y" if has_year else "%b"
    end = f"{last_day.day} {last_day:{month_format}}"
    if first_day.replace(day=1) != last_day.replace(day=1):
        return f"{first_day.day} {first_day:{month_format}} \N{EN DASH} {end}"
    return end if first_day == last_day else f"{first_day.day}\N{EN DASH}{end}"


def build_months(days: Sequence[DayReport]) -> list[CalendarMonth]:
    """Lay out `days` by month, including only the weeks that contain one of them."""
    months = []
    for month_start, month_days in groupby(days, lambda day: day.day.replace(day=1)):
        reports_by_date = {day.day: day for day in month_days}
        first_date, last_date = min(reports_by_date), max(reports_by_date)
        first_monday = first_date - timedelta(first_date.weekday())
        week_count = (last_date - first_monday).days // 7 + 1
        cell_dates = [first_monday + timedelta(offset) for offset in range(week_count * 7)]
        cells = [
            reports_by_date.get(cell_date, cell_date) if cell_date.month == month_start.month else None
            for cell_date in cell_dates
        ]
        months.append(CalendarMonth(f"{month_start:%B %Y}", cells))
    return months


def group_problem_days(days: Sequence[DayReport]) -> list[DayGroup]:
    """Group the days that need attention. Failed groups sort first, and then the most recent."""
    groups = [
        DayGroup(list(group_days), outcome)
        for outcome, group_days in groupby(days, _get_day_outcome)
        if outcome.notes or outcome.verdict != "pass"
    ]
    return sorted(groups, key=lambda group: (group.outcome.verdict == "fail", group.days[0].day), reverse=True)


def _get_day_outcome(day: DayReport) -> DayOutcome:
    problem_checks = [check.id for check in day.checks if check.result in ("fail", "warn")]
    coverage_problem = "coverage over 100%" if day.coverage.status == "over_100" else ""
    return DayOutcome(
        day.status,
        day.verdict,
        problem_checks,
        "low coverage" if day.has_low_coverage else coverage_problem,
        day.is_deleted,
    )


def has_known_count(day: DayReport) -> bool:
    """Return False if the record count is unknown. A count of zero is real only on a `quiet` (read but empty) day."""
    return day.status == "quiet" or day.counts.processed > 0


def describe_day(day: DayReport) -> str:
    """Return a one-line summary of `day`, for a tooltip."""
    parts = [f"{day.day}: {format_identifier(day.status)}", day.verdict]
    if has_known_count(day):
        parts += [f"{day.counts.kept:,} kept", f"{day.counts.excluded:,} excluded"]
    if day.counts.superseded:
        parts.append(f"{day.counts.superseded:,} superseded")
    if day.counts.damaged_lines:
        parts.append(format_count(day.counts.damaged_lines, "damaged line"))
    if day.coverage.share is not None:
        parts.append(f"coverage {format_percent(day.coverage.share)}")
    return ", ".join(parts)
