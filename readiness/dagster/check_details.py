"""The metadata of a check that failed or warned on one day: each problem, its file and line, and the next step.

The entries are numbered text, because Dagster sorts a check's metadata by key and puts its Markdown behind a link. A
*finding* is a coded problem in a record. In the report's fields, a `store` is a source.
"""

from collections.abc import Iterator
from typing import NamedTuple

from readiness.common.text import join_truncated
from readiness.dagster.dataset_binding import VERDICT_CHECK
from readiness.model.aggregates import AGGREGATES_CHECK
from readiness.model.report import CheckReport, FindingReport, Report, SourceProblem
from readiness.reporting import formatting, glossary
from readiness.reporting.advice import Advice, Advisor
from readiness.reporting.anomalies import group_anomalies
from readiness.reporting.remedies import get_finding_check, get_source_checks

_MAX_PROBLEMS = 5
_MAX_LOCATIONS = 3


class _Problem(NamedTuple):
    description: str
    location: str
    advice: Advice


def list_verdict_causes(report: Report) -> list[CheckReport]:
    """Return the checks that fail or, if there are none, those that warn."""
    return [check for check in report.checks if check.result == report.verdict != "pass"]


def build_check_details(report: Report, check: CheckReport) -> dict[str, str]:
    """Return the metadata for `check`. `report` is of one day, and has no values of records."""
    if check.result not in ("warn", "fail"):
        return {}
    advisor = Advisor(report)
    check_ids = {cause.id for cause in list_verdict_causes(report)} if check.id == VERDICT_CHECK else {check.id}
    problems, details = list(_find_problems(advisor, check_ids)), {}
    if not problems:
        advice = advisor.get_day_advice(report.days) if check.id in (VERDICT_CHECK, "reads_usable") else Advice("")
        advice = advice if advice.text else advisor.get_check_advice(min(check_ids, default=check.id))
        problems = [_Problem(check.seen, "", advice)]
    for problem_number, problem in enumerate(problems[:_MAX_PROBLEMS], 1):
        entries = [("problem", problem.description), ("location", problem.location)]
        for step in problem.advice.list_steps():
            entries.append(("next step", " ".join([step.text, *(f"`{command}`" for command in step.commands)])))
        for entry_number, (label, text) in enumerate((entry for entry in entries if entry[1]), 1):
            details[f"{problem_number}.{entry_number} {label}"] = formatting.escape_control_characters(text)
    if len(problems) > _MAX_PROBLEMS:
        details["further problems"] = f"{len(problems) - _MAX_PROBLEMS:,}"
    return details | {"full report": advisor.build_query_command("report")}


def _find_problems(advisor: Advisor, check_ids: set[str]) -> Iterator[_Problem]:
    report = advisor.report
    for source in report.stores:
        if check_ids.intersection(get_source_checks(source)):
            yield _describe_source(source, advisor)
    for finding in report.findings:
        if get_finding_check(finding) in check_ids:
            yield _describe_finding(finding, advisor)
    for violation in report.aggregates if AGGREGATES_CHECK in check_ids else ():
        yield _Problem(violation.message, "", advisor.get_check_advice(AGGREGATES_CHECK))
    anomalies = [anomaly for anomaly in report.anomalies if anomaly.check in check_ids and not anomaly.acknowledged]
    for period in group_anomalies(anomalies):
        messages = [anomaly.message for anomaly in period.anomalies]
        yield _Problem(join_truncated(messages, _MAX_PROBLEMS, "; "), "", advisor.get_anomaly_advice(period))


def _describe_source(source: SourceProblem, advisor: Advisor) -> _Problem:
    state = formatting.format_source_state(source)
    location = f"{source.store}, {formatting.format_damaged_lines(source)}" if source.damaged_lines else source.store
    return _Problem(f"{state}: {source.hint}" if source.hint else state, location, advisor.get_source_advice(source))


def _describe_finding(finding: FindingReport, advisor: Advisor) -> _Problem:
    labelled_parts = (
        ("at", finding.path),
        ("by rule", finding.rule),
        ("expected", finding.expected),
        ("got", finding.got),
    )
    parts = [f"{label} {text}" for label, text in labelled_parts if text]
    description = ", ".join([f"{finding.code}: {finding.count:,} {glossary.LEVEL_DESCRIPTIONS[finding.level]}", *parts])
    locations = [f"{example.store}, line {example.line}" for example in finding.examples]
    conflicts = advisor.report.conflicts
    if finding.code == "RD-CONFLICT" and conflicts and conflicts.pairs:
        locations = list(map(formatting.format_conflict_pair, conflicts.pairs))
    return _Problem(description, "; ".join(locations[:_MAX_LOCATIONS]), advisor.get_finding_advice(finding))
