"""The terminal renderers for a report and for a timeline.

A *stop* is a check failure that blocks a release (a signed export). A *finding* is a coded problem in a record. A
*read* is one recorded attempt to read a source (a file, stream or request). In the report's fields, a `store` is a
source, and `seen` is a check's description of its result.
"""

from collections.abc import Iterator
from functools import partial
from math import ceil

from readiness.common.text import format_count
from readiness.model.aggregates import AggregateViolation
from readiness.model.report import CheckReport, FindingReport, Report, SourceProblem, Timeline
from readiness.reporting import calendar, formatting
from readiness.reporting.advice import Advisor, describe_conflicts
from readiness.reporting.anomalies import AnomalyPeriod, group_anomalies, sort_violations
from readiness.reporting.formatting import escape_control_characters, format_duration, sanitize_text

_MAX_SECTION_ENTRIES = 12
_MAX_EXAMPLES = 2
_MIN_LISTED_ANOMALIES = 2  # For each period, if the periods together have more than `_MAX_SECTION_ENTRIES`.
_MAX_BAR_LENGTH = 20
_FINDING_INDENT = " " * 9  # Aligns a finding's details with its code.
_ANOMALY_INDENT = " " * 13  # Aligns an anomaly's details with its message.
_ANSI_CODES = {"pass": "32", "warn": "33", "fail": "31", "not_assessed": "2", "heading": "1", "dim": "2"}
_RESULT_LABELS = {"pass": "pass", "warn": "WARN", "fail": "FAIL", "not_assessed": "n/a"}


def render_text(report: Report, *, use_color: bool = False) -> str:
    """Render the verdict, the counts, the checks, the sections that are not empty, and the fingerprint.

    The report's fixed disclaimers (`notes`) are omitted; the JSON and the HTML page have them.
    If `use_color` is true, the text contains ANSI escape codes.
    """

    apply_style = partial(apply_ansi_style, use_color=use_color)
    lines = [
        f"{apply_style(report.verdict.upper(), report.verdict)}  {escape_control_characters(_format_subject(report))}",
        f"      {_format_totals(report)}",
        "",
        *format_check_lines(report.checks, use_color=use_color),
    ]
    for title, entries in _build_sections(report).items():
        if entries:
            lines += ["", apply_style(title, "heading"), *_format_entries(entries)]
    return "\n".join([*lines, "", apply_style(f"Fingerprint {report.fingerprint}", "dim")])


def apply_ansi_style(text: str, style: str, *, use_color: bool) -> str:
    return f"\033[{_ANSI_CODES[style]}m{text}\033[0m" if use_color else text


def format_check_lines(checks: list[CheckReport], *, use_color: bool = False) -> Iterator[str]:
    for check in checks:
        result = apply_ansi_style(f"{_RESULT_LABELS[check.result]:<4}", check.result, use_color=use_color)
        name = formatting.format_check_name(check.id)
        yield f"  {result}  {name:<16}  {escape_control_characters(check.seen)}"


def _build_sections(report: Report) -> dict[str, list[list[str]]]:
    """Return the entries of each section by title. An entry is a list of lines."""
    advisor = Advisor(report)
    periods = group_anomalies(report.anomalies)
    max_anomaly_count = max(_MAX_SECTION_ENTRIES // max(len(periods), 1), _MIN_LISTED_ANOMALIES)
    day_groups = sorted(calendar.group_problem_days(report.days), key=lambda group: group.days[0].day)
    has_coverage = report.coverage.status != "not_known"
    return {
        "Stops, which block a release": [[formatting.format_stop(stop_id)] for stop_id in report.stops],
        "Usable days": [[formatting.format_usable_days(report)]] if len(report.days) > 1 and report.failed_days else [],
        "Days": [[_format_day_group(group)] for group in day_groups] if len(report.days) > 1 else [],
        "Sources": [list(_format_source(source, advisor)) for source in report.stores],
        "Aggregates not met": [list(_format_violation(violation)) for violation in sort_violations(report.aggregates)],
        "Anomalies": [list(_format_period(period, max_anomaly_count)) for period in periods],
        "Findings": [list(_format_finding(finding, report)) for finding in report.findings],
        "Coverage": [[formatting.format_coverage(report)]] if has_coverage else [],
        "Predictive readiness": [[formatting.format_task_status(task)] for task in report.predictive_readiness.tasks],
        "Next steps": [[command] for command in _suggest_commands(advisor, periods)],
    }


def _format_entries(entries: list[list[str]]) -> list[str]:
    lines = [f"  {escape_control_characters(line)}" for entry in entries[:_MAX_SECTION_ENTRIES] for line in entry]
    if len(entries) > _MAX_SECTION_ENTRIES:
        lines.append(f"  and {len(entries) - _MAX_SECTION_ENTRIES:,} more; use --json to list all")
    return lines


def _format_subject(report: Report) -> str:
    parts = [
        report.dataset,
        formatting.format_day_range(report.days),
        f"contract {report.contract.name} {report.contract.version or ''}".strip(),
        report.as_of and f"as of {report.as_of}",
        f"commit {report.commit}" if report.commit else None,
    ]
    return ", ".join(filter(None, parts))


def _format_totals(report: Report) -> str:
    counts, read_states = report.counts, formatting.format_read_states(report)
    if not formatting.has_known_counts(report):
        return f"no source was read successfully, so the record count is unknown; reads: {read_states}"
    dropped_counts = formatting.format_dropped_counts(counts)
    return f"{counts.kept:,} kept of {counts.processed:,}; {dropped_counts}; reads: {read_states}"


def _format_day_group(group: calendar.DayGroup) -> str:
    problems = ", ".join([*group.outcome.notes, *group.outcome.problem_checks])
    return f"{formatting.format_day_range(group.days):<24}  {_RESULT_LABELS[group.outcome.verdict]}  {problems}"


def _suggest_commands(advisor: Advisor, periods: list[AnomalyPeriod]) -> Iterator[str]:
    report = advisor.report
    if advisor.is_historical:
        return
    if unread_days := [day for day in report.days if day.status == "not_read"]:
        yield from advisor.get_day_advice(unread_days).commands
    if first_rejection := next((finding for finding in report.findings if finding.level == "reject"), None):
        advice = advisor.get_finding_advice(first_rejection)
        yield from advice.commands
        if first_rejection.code == "RD-CONFLICT" and report.conflicts and report.conflicts.causes:
            yield from advice.next_steps[0].commands  # The other remedies apply only after a decision.
    if periods:
        yield from advisor.get_anomaly_advice(periods[0]).commands


def _format_source(source: SourceProblem, advisor: Advisor) -> Iterator[str]:
    heading = f"{source.store}: {formatting.format_identifier(source.state)}"
    if source.damaged_lines:
        heading += f", damaged: {formatting.format_damaged_lines(source)}"
    yield f"{heading} [read {source.read}]" if source.day else heading
    if source.hint:
        yield f"    {source.hint}"
    # A hint is more specific than the generic advice, and a historical problem may already be fixed.
    if source.awaits_decision or not (source.hint or advisor.report.as_of):
        advice = advisor.get_source_advice(source)
        if advice.text:
            yield f"    {advice.text}"
        yield from (f"      {command}" for command in advice.commands)


def _format_violation(violation: AggregateViolation) -> Iterator[str]:
    yield "  ".join(map(str, filter(None, [_RESULT_LABELS[violation.result], violation.day, violation.message])))
    yield f"      expected {sanitize_text(violation.expected)}"
    yield from (f"      {description}" for description in formatting.list_failing_groups(violation, _MAX_EXAMPLES))
    if violation.consumers:
        yield f"      consumers: {sanitize_text(', '.join(violation.consumers))}"


def _format_period(period: AnomalyPeriod, max_anomaly_count: int) -> Iterator[str]:
    yield period.title
    for anomaly in period.anomalies[:max_anomaly_count]:
        yield f"  {anomaly.check:<9}  {sanitize_text(anomaly.message)}{' [acknowledged]' * anomaly.acknowledged}"
        if anomaly.group is not None:
            yield f"{_ANOMALY_INDENT}{formatting.get_group_label(anomaly)}: {sanitize_text(anomaly.group)}"
        if anomaly.consumers:
            yield f"{_ANOMALY_INDENT}consumers: {sanitize_text(', '.join(anomaly.consumers))}"
    if len(period.anomalies) > max_anomaly_count:
        yield f"  and {len(period.anomalies) - max_anomaly_count:,} more; use --json to list all"


def _format_finding(finding: FindingReport, report: Report) -> Iterator[str]:
    subject = " ".join(filter(None, [finding.path, finding.rule and f"(rule {finding.rule})"]))
    yield f"{finding.count:>7,}  {finding.code}  {subject}".rstrip()
    details = [finding.expected and f"expected {finding.expected}", finding.got and f"got {finding.got}"]
    yield _FINDING_INDENT + ", ".join(filter(None, details))
    if finding.examples:
        locations = ", ".join(f"{example.store}:{example.line}" for example in finding.examples[:_MAX_EXAMPLES])
        days = formatting.format_finding_days(finding)
        yield f"{_FINDING_INDENT}at {locations}{days and f'; {days}'}"
    if finding.code == "RD-CONFLICT" and report.conflicts:
        lines = [*map(formatting.format_conflict_pair, report.conflicts.pairs[:_MAX_EXAMPLES])]
        yield from (_FINDING_INDENT + line for line in [*lines, describe_conflicts(report.conflicts)] if line)


def render_timeline(timeline: Timeline) -> str:
    """Render histograms of the kept records by event time and by ingestion time, then the ingestion lag."""
    max_count = max((max(bucket.by_event_time, bucket.by_ingestion_time) for bucket in timeline.buckets), default=0)

    def format_bar(count: int) -> str:
        return "#" * ceil(count * _MAX_BAR_LENGTH / max(max_count, 1))

    time_heading = f"{timeline.by} ({timeline.timezone})"
    lines = [f"{time_heading:<27}{'by event time':>14}{'':22}{'by ingestion time':>17}"]
    for bucket in timeline.buckets:
        event_count = "unknown" if timeline.is_event_count_unknown(bucket) else f"{bucket.by_event_time:,}"
        event_column = f"{event_count:>14} {format_bar(bucket.by_event_time):<21}"
        ingestion_column = f"{bucket.by_ingestion_time:>17,} {format_bar(bucket.by_ingestion_time)}"
        lines.append(f"{bucket.start:<27}{event_column}{ingestion_column}".rstrip())
    late_share = f" ({timeline.misdated / timeline.records:.1%})" if timeline.records else ""
    lines += [
        "",
        f"Ingested in a later {timeline.by} than their event time: {timeline.misdated:,}{late_share} "
        f"of {format_count(timeline.records, 'kept record')}.",
        f"Event time after ingestion time: {timeline.future_dated:,}.",
    ]
    if lag := timeline.lag_seconds:
        lines.append(
            f"Ingestion lag: median {format_duration(lag.median)}, 95th percentile {format_duration(lag.p95)}, "
            f"maximum {format_duration(lag.max)}."
        )
    if timeline.without_event_time or timeline.without_availability:
        lines.append(
            f"Without an event time: {timeline.without_event_time:,}. "
            f"Without an availability: {timeline.without_availability:,}."
        )
    return "\n".join(lines)
