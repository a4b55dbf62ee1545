"""Formatting of names, numbers and summary sentences, shared by the text, Markdown and HTML renderers.

A report's *verdict* is the combined result of its checks. A *read* is one recorded attempt to read a source (a file,
stream or request). Its state is *usable* if it is `ok`, `partial` or `no_records`. *Processed* records are the lines
that parsed as JSON.
"""

import re
from collections.abc import Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from readiness.common.text import format_count, join_truncated
from readiness.model.aggregates import AggregateViolation
from readiness.model.anomalies import Anomaly
from readiness.model.read_state import USABLE_STATES
from readiness.model.report import (
    MIN_COVERAGE_SHARE,
    ConflictPair,
    ConflictSide,
    DayCoverage,
    DayReport,
    FindingReport,
    Report,
    ReportCounts,
    SourceProblem,
    TaskReadiness,
)
from readiness.reporting.extension import get_reporting_extensions

MAX_TEXT_LENGTH = 400
_MAX_LISTED_RANGES = 6


class TextSpan(NamedTuple):
    text: str
    is_code: bool


def escape_control_characters(text: object) -> str:
    """Escape non-printable characters. Names and ids are user input, and must not control the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def sanitize_text(text: str) -> str:
    """Escape control characters, and truncate long text in the middle, because both ends of a path matter."""
    if len(text) > MAX_TEXT_LENGTH:
        text = f"{text[: MAX_TEXT_LENGTH // 2]}…{text[-MAX_TEXT_LENGTH // 2 + 1 :]}"
    return text if text.isprintable() else escape_control_characters(text)


def split_code_spans(message: str) -> list[TextSpan]:
    """Sanitize `message`, and split it into plain text and code, which is the text between backticks."""
    parts = re.split("`([^`]+)`", sanitize_text(message))
    return [TextSpan(part, is_code=index % 2 == 1) for index, part in enumerate(parts)]


def format_identifier(identifier: str) -> str:
    """Return a snake_case identifier as words."""
    return identifier.replace("_", " ")


def format_stop(stop_id: str) -> str:
    """Return the id and name of a stop, which is a check failure that blocks a release."""
    for extension in get_reporting_extensions():
        if stop_id in extension.stop_names:
            return f"{stop_id} {extension.stop_names[stop_id]}"
    return stop_id


def format_check_name(check_id: str) -> str:
    """Return `check_id`, followed by a name if the id alone is not descriptive."""
    for extension in get_reporting_extensions():
        if check_id in extension.check_names:
            return f"{check_id} {extension.check_names[check_id]}"
    return check_id


def get_group_label(anomaly: Anomaly) -> str:
    """Return what `anomaly.group` is: the name of a `file` or a `rule`, or a `value` from a record."""
    return {"file_records": "file", "rule_share": "rule"}.get(anomaly.metric, "value")


def list_failing_groups(violation: AggregateViolation, max_count: int) -> list[str]:
    """Describe at most `max_count` failing groups, followed by the number omitted."""
    descriptions = [sanitize_text(example.description) for example in violation.examples[:max_count]]
    if descriptions and violation.failing_groups > len(descriptions):
        descriptions.append(f"and {violation.failing_groups - len(descriptions):,} more")
    return descriptions


def format_day_range(days: Sequence[DayReport]) -> str:
    """Return `FIRST to LAST`, a single date, or an empty string if there are no days."""
    return _format_date_range(days[0].day, days[-1].day) if days else ""


def _format_date_range(first_day: date, last_day: date) -> str:
    return str(first_day) if first_day == last_day else f"{first_day} to {last_day}"


def format_dates(days: Sequence[date]) -> str:
    """List sorted `days`, with consecutive ones as a range."""
    runs = (list(run) for _, run in groupby(enumerate(days), lambda item: item[1].toordinal() - item[0]))
    return join_truncated([_format_date_range(run[0][1], run[-1][1]) for run in runs], _MAX_LISTED_RANGES)


def format_finding_days(finding: FindingReport) -> str:
    """Return when `finding` occurred, or an empty string if it has no day."""
    if len(finding.days) < 2:
        return f"on {finding.days[0]}" if finding.days else ""
    return f"on {len(finding.days):,} days, first {finding.days[0]}, last {finding.days[-1]}"


def format_usable_days(report: Report) -> str:
    usable_days = [day.day for day in report.days if day.is_usable]
    return f"{len(usable_days):,} of {len(report.days):,}: {format_dates(usable_days)}" if usable_days else "none"


def format_conflict_side(side: ConflictSide) -> str:
    location = f"{sanitize_text(side.store)}:{side.line}"
    return f"{location} ({side.day}, read {side.read})" if side.day else location


def format_conflict_pair(pair: ConflictPair) -> str:
    text = f"{format_conflict_side(pair.earlier)} differs from {format_conflict_side(pair.later)}"
    return f"{text}, as for {format_count(pair.id_count - 1, 'more id')}" if pair.id_count > 1 else text


def format_headline(report: Report) -> str:
    """Return the reason for the report's verdict."""
    results = [check.result for check in report.checks]
    if report.verdict == "pass":
        if not_assessed_count := results.count("not_assessed"):
            return f"{format_count(results.count('pass'), 'check')} passed, {not_assessed_count} not assessed"
        return f"All {len(results)} checks passed"
    if report.verdict not in results:
        return "No record was processed"
    verb = "failed" if report.verdict == "fail" else "warned"
    return f"{results.count(report.verdict)} of {format_count(len(results), 'check')} {verb}"


def has_known_counts(report: Report) -> bool:
    """Return False if no source was read successfully, in which case the record counts are unknown rather than zero."""
    return report.counts.processed > 0 or any(report.read_states.get(state) for state in USABLE_STATES)


def format_dropped_counts(counts: ReportCounts) -> str:
    """Return the counts of the records that were processed but not kept."""
    text = f"{counts.excluded:,} excluded, {format_count(counts.repeats, 'repeat')}"
    if counts.superseded:
        text += f", {counts.superseded:,} superseded"
    return f"{text}, {counts.deleted:,} deleted" if counts.deleted else text


def format_read_states(report: Report) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in report.read_states.items() if count) or "none"


def format_source_state(source: SourceProblem) -> str:
    if source.awaits_decision:
        return "rewritten"
    return "withdrawn" if source.withdrawn_read and source.state == "ok" else format_identifier(source.state)


def format_damaged_lines(source: SourceProblem) -> str:
    """Return the numbers of the unparsable lines, with their count if only the first few numbers are known."""
    line_numbers = ", ".join(map(str, source.first_damaged_lines))
    if len(source.first_damaged_lines) == source.damaged_lines:
        return f"line {line_numbers}" if source.damaged_lines == 1 else f"lines {line_numbers}"
    line_count = format_count(source.damaged_lines, "line")
    return f"{line_count}, starting with {line_numbers}" if line_numbers else line_count


def format_day_coverage(coverage: DayCoverage) -> str:
    share = "" if coverage.share is None else f"{format_percent(coverage.share)}: "
    return f"{share}{coverage.seen:,} of {format_count(coverage.total or 0, 'request')}"


def format_coverage(report: Report) -> str:
    """Describe the request coverage: the distinct record ids as a share of the requests in the `totals` file."""
    coverage = report.coverage
    if coverage.status == "not_known":
        return f"Unknown. It requires {coverage.needs}."
    text = format_day_coverage(coverage)
    text += f", known for {coverage.days_known:,} of {format_count(len(report.days), 'day')}."
    if coverage.status == "over_100":
        text += " It is over 100% on some days, so check the `totals` file."
    if low_days := [day.day for day in report.days if day.has_low_coverage]:
        text += f" It is under {MIN_COVERAGE_SHARE:.0%} on {format_dates(low_days)}."
    if coverage.needs:
        text += f" The full range requires {coverage.needs}."
    return text


def format_percent(share: float) -> str:
    """Format a fraction as a percentage, without rounding to exactly 0% or 100% from in between."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def format_compact_number(number: float) -> str:
    """Format `number` in at most five characters, for a calendar cell or a chart axis."""
    rounded = float(f"{number:.3g}")
    for magnitude, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if rounded >= magnitude:
            return f"{rounded / magnitude:g}{suffix}"
    return f"{rounded:g}"


def format_duration(seconds: float) -> str:
    for unit_seconds, unit, min_unit_count in ((86_400, "days", 2), (3600, "h", 1), (60, "min", 1)):
        if abs(seconds) >= unit_seconds * min_unit_count:
            return f"{round(seconds / unit_seconds, 1):,g} {unit}"
    return f"{round(seconds, 2):g} s"


def format_task_status(task: TaskReadiness) -> str:
    if task.commit is None:
        return f"`{task.task}` has not been assessed; run {task.needs}."
    needs = f"; it requires {task.needs}" if task.needs else ""
    return f"`{task.task}` is {format_identifier(task.status)} (assessed at commit {task.commit}){needs}."
