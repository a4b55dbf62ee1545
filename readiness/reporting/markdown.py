"""The Markdown renderer, which produces a compact report for Dagster's metadata panel.

A *stop* is a check failure that blocks a release (a signed export). A *finding* is a coded problem in a record. A
*read* is one recorded attempt to read a source (a file, stream or request). In the report's fields, a `store` is a
source, and `seen` is a check's description of its result.
"""

import re
from collections.abc import Callable, Sequence

from readiness.common.text import format_count, join_truncated
from readiness.model.aggregates import AggregateViolation
from readiness.model.anomalies import Anomaly
from readiness.model.report import CheckReport, FindingReport, Report, SourceProblem
from readiness.reporting import calendar, formatting, glossary
from readiness.reporting.advice import Advice, Advisor, describe_conflicts
from readiness.reporting.anomalies import AnomalyPeriod, group_anomalies, sort_violations

_MAX_SECTION_ITEMS = 10
_MAX_EXAMPLES = 2
_RESULT_LABELS = {"pass": "✓ pass", "warn": "**! warn**", "fail": "**✕ fail**", "not_assessed": "_not assessed_"}
# A word, or one punctuation character that may be Markdown syntax.
_TOKEN_PATTERN = re.compile(r"[\w.+:/@-]+|[^\w\s,;%'?]")
_AUTOLINK_PATTERN = re.compile(r"://|www\.|@", re.IGNORECASE)
# Markdown syntax within a word: a bullet, an emphasis underscore, the dot of a list number, or an :emoji: code.
_WORD_SYNTAX_PATTERN = re.compile(r"^[-+]|(?<![^\W_])_|_(?![^\W_])|(?<=\d)\.$|:(?=[\w+-]+:)")


def escape_markdown(text: str) -> str:
    """Escape `text` so that it renders literally, on one line, in a paragraph, heading, list or table cell."""
    # Markdown treats indented text as a code block, and strips a leading or trailing space.
    return re.sub(r"^ | $", "&#32;", _escape_inline(text))


def _escape_inline(text: str) -> str:
    return _TOKEN_PATTERN.sub(_escape_token, formatting.escape_control_characters(text))


def _escape_token(match: re.Match[str]) -> str:
    token = match.group()
    if _AUTOLINK_PATTERN.search(token):
        return f"`{token}`"  # GitHub Flavored Markdown links a URL or email address even if it is escaped.
    if len(token) == 1 and token.isascii() and not token.isalnum() and token not in ".:/":
        return f"\\{token}"
    return _WORD_SYNTAX_PATTERN.sub(r"\\\g<0>", token)


def format_code(text: str) -> str:
    """Return `text` as a code span. Do not use it in a table cell, which a `|` ends even inside a code span."""
    text = formatting.sanitize_text(text) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if text.strip(" ") and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def render_markdown(report: Report) -> str:
    """Render `report` as Markdown, with a limited number of items in each section."""
    advisor = Advisor(report)
    day_groups = calendar.group_problem_days(report.days) if len(report.days) > 1 else []
    paragraphs = [
        f"### {report.verdict.upper()}: {formatting.format_headline(report)}",
        _format_subject(report),
        _format_totals(report),
        f"**Usable days:** {formatting.format_usable_days(report)}." if len(report.days) > 1 else "",
        _format_advice(advisor.get_day_advice(report.days)) if len(report.days) == 1 else "",
        _format_check_table(report.checks),
        _format_section("Stops", report.stops, lambda stop_id: [formatting.format_stop(stop_id)]),
        _format_section("Days with problems", day_groups, lambda group: _format_day_group(group, advisor)),
        _format_section("Aggregates not met", sort_violations(report.aggregates), _format_violation),
        _format_section("Anomalies", group_anomalies(report.anomalies), lambda period: _format_period(period, advisor)),
        _format_section("Findings", report.findings, lambda finding: _format_finding(finding, advisor)),
        _format_section("Sources with problems", report.stores, lambda source: _format_source(source, advisor)),
        f"**Request coverage.** {_format_message(formatting.format_coverage(report))}",
        f"**Predictive readiness.** {_format_predictive_readiness(report)}",
        " ".join(map(_format_message, report.notes)),
        f"Fingerprint {format_code(report.fingerprint)}",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _format_predictive_readiness(report: Report) -> str:
    statuses = " ".join(map(formatting.format_task_status, report.predictive_readiness.tasks))
    return _format_message(statuses or f"Not assessed. It requires {report.predictive_readiness.needs}.")


def _format_subject(report: Report) -> str:
    parts = [report.dataset and format_code(report.dataset), formatting.format_day_range(report.days)]
    if len(report.days) == 1 and report.days[0].status != "read":
        parts.append(formatting.format_identifier(report.days[0].status))
    parts += [
        f"contract {format_code(report.contract.name)} {escape_markdown(report.contract.version or '')}".rstrip(),
        report.as_of and f"as of {escape_markdown(report.as_of)}",
        f"commit {report.commit}" if report.commit else None,
    ]
    return " · ".join(filter(None, parts))


def _format_totals(report: Report) -> str:
    counts, read_states = report.counts, formatting.format_read_states(report)
    if not formatting.has_known_counts(report):
        return f"**No source was read successfully.** Reads: {read_states}."
    dropped_counts = formatting.format_dropped_counts(counts)
    if counts.damaged_lines:
        dropped_counts += f", {format_count(counts.damaged_lines, 'damaged line')}"
    return f"**{counts.kept:,} kept** of {counts.processed:,}; {dropped_counts}. Reads: {read_states}."


def _format_check_table(checks: Sequence[CheckReport]) -> str:
    rows = ["| Result | Check | Details |", "|---|---|---|"]
    for check in checks:
        name = escape_markdown(formatting.format_check_name(check.id))
        details = escape_markdown(formatting.sanitize_text(check.seen))
        rows.append(f"| {_RESULT_LABELS[check.result]} | {name} | {details} |")
    return "\n".join(rows)


def _format_section[Item](title: str, items: Sequence[Item], format_item: Callable[[Item], list[str]]) -> str:
    """Format a titled list. `format_item` returns an item's bullet, then its nested bullets; empty ones are skipped."""
    if not items:
        return ""
    bullets = _format_truncated(items, lambda item: "\n  - ".join(filter(None, format_item(item))))
    return "\n- ".join([f"#### {title}\n", *bullets])


def _format_truncated[Item](items: Sequence[Item], format_item: Callable[[Item], str]) -> list[str]:
    bullets = list(map(format_item, items[:_MAX_SECTION_ITEMS]))
    if len(items) > _MAX_SECTION_ITEMS:
        bullets.append(f"and {len(items) - _MAX_SECTION_ITEMS:,} more; run `readiness report --json` to list all")
    return bullets


def _format_day_group(group: calendar.DayGroup, advisor: Advisor) -> list[str]:
    reasons = ", ".join([*group.outcome.notes, *map(format_code, group.outcome.problem_checks)])
    return [
        f"{_RESULT_LABELS[group.outcome.verdict]} {formatting.format_day_range(group.days)}: {reasons}",
        _format_advice(advisor.get_day_advice(group.days)),
    ]


def _format_violation(violation: AggregateViolation) -> list[str]:
    day = f" {violation.day}" if violation.day else ""
    return [
        f"{_RESULT_LABELS[violation.result]}{day} {escape_markdown(formatting.sanitize_text(violation.message))}",
        f"expected {format_code(violation.expected)}",
        *map(format_code, formatting.list_failing_groups(violation, _MAX_EXAMPLES)),
        _format_consumers(violation.consumers) if violation.consumers else "",
    ]


def _format_consumers(consumers: list[str]) -> str:
    return f"consumers {join_truncated(list(map(format_code, consumers)), _MAX_SECTION_ITEMS)}"


def _format_period(period: AnomalyPeriod, advisor: Advisor) -> list[str]:
    bullets = _format_truncated(period.anomalies, _format_anomaly)
    return [f"**{period.title}**", *bullets, _format_advice(advisor.get_anomaly_advice(period))]


def _format_anomaly(anomaly: Anomaly) -> str:
    parts = [f"{format_code(anomaly.check)} {escape_markdown(formatting.sanitize_text(anomaly.message))}"]
    if anomaly.group is not None:
        parts.append(f"{formatting.get_group_label(anomaly)} {format_code(anomaly.group)}")
    if anomaly.consumers:
        parts.append(_format_consumers(anomaly.consumers))
    return " · ".join([*parts, "_acknowledged_"] if anomaly.acknowledged else parts)


def _format_finding(finding: FindingReport, advisor: Advisor) -> list[str]:
    title = f"**{escape_markdown(finding.code)}**"
    if finding.path:
        title += f" at {format_code(finding.path)}"
    if finding.rule:
        title += f" by rule {format_code(finding.rule)}"
    details = [
        f"{label} {escape_markdown(formatting.sanitize_text(text))}"
        for label, text in (("expected", finding.expected), ("got", finding.got))
        if text
    ]
    locations = []
    for example in finding.examples[:_MAX_EXAMPLES]:
        location = f"{format_code(example.store)} line {example.line}"
        locations.append(location if example.id is None else f"{location} (id {format_code(example.id)})")
    conflict_details = []
    if finding.code == "RD-CONFLICT" and (diagnosis := advisor.report.conflicts):
        pairs = map(formatting.format_conflict_pair, diagnosis.pairs[:_MAX_EXAMPLES])
        conflict_details = [*map(escape_markdown, pairs), _format_message(describe_conflicts(diagnosis))]
    effect = f"{finding.count:,} {glossary.LEVEL_DESCRIPTIONS[finding.level]}"
    return [
        f"{title}: {effect} {formatting.format_finding_days(finding)}".rstrip(),
        ", ".join(details),
        "; ".join(locations),
        *conflict_details,
        *map(_format_advice, advisor.get_finding_advice(finding).list_steps()),
    ]


def _format_source(source: SourceProblem, advisor: Advisor) -> list[str]:
    state = formatting.format_source_state(source)
    if source.damaged_lines:
        state += f"; damaged: {formatting.format_damaged_lines(source)}"
    return [
        f"{format_code(source.store)}: {state}",
        _format_message(source.hint or ""),
        _format_advice(advisor.get_source_advice(source)),
    ]


def _format_advice(advice: Advice) -> str:
    return f"{_format_message(advice.text)} {' · '.join(map(format_code, advice.commands))}".strip()


def _format_message(message: str) -> str:
    """Escape one of readiness's own messages, keeping the text between backticks as code."""
    spans = formatting.split_code_spans(message)
    return "".join(format_code(span.text) if span.is_code else _escape_inline(span.text) for span in spans)
