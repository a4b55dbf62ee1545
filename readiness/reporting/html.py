"""The HTML renderer. The page is one self-contained file that loads no resources and runs no script."""

from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.model.check_settings import CheckSettings
from readiness.model.read_state import USABLE_STATES
from readiness.model.report import CaseResult, Report, Timeline
from readiness.reporting import calendar, charts, contract_summary, formatting, glossary
from readiness.reporting.advice import Advisor, describe_conflicts
from readiness.reporting.anomalies import group_anomalies, sort_violations
from readiness.reporting.remedies import RemedyIndex, list_conflicting_days

MAX_PAGE_BYTES = 1_000_000
# Limits on the number of items in each list. They are tried in order until the page fits in `MAX_PAGE_BYTES`.
_LIST_ITEM_LIMITS = (400, 100, 25, 5)


def render_html(
    report: Report,
    contract: Contract,
    *,
    settings: CheckSettings | None = None,
    is_pinned: bool = False,
    timeline: Timeline | None = None,
    is_demo: bool = False,
    cases: Sequence[CaseResult] = (),
) -> str:
    """Render `report` as an HTML page.

    Args:
        report: The report to render.
        contract: The contract that validated the records. The page lists its limits, codes, rules and fields.
        settings: The dataset's settings, whose tolerances the page lists.
        is_pinned: Whether the user selected the report's commit, so that the page's commands must select it too.
        timeline: Record counts by event time and by ingestion time, to show as a chart.
        is_demo: Whether to state that the report is of the demo's synthetic data.
        cases: The results of the contract's example cases, which the demo shows.

    Returns:
        The page. Lists are truncated to keep it under `MAX_PAGE_BYTES`, and state how many items were omitted.
    """
    sources = report.stores[::-1] if report.days else report.stores
    violations, periods = sort_violations(report.aggregates), group_anomalies(report.anomalies)
    gates_by_rule: dict[str | None, str | None] = {rule.name: rule.gate for rule in contract.spec.rules}
    context = {
        "report": report,
        "contract": contract,
        "timeline": timeline,
        "is_demo": is_demo,
        "cases": cases,
        "advisor": Advisor(report, is_pinned),
        "remedies": RemedyIndex(report.findings, sources, periods, violations, gates_by_rule),
        "conflict_description": describe_conflicts(report.conflicts) if report.conflicts else "",
        "gate_topics": contract_summary.list_gate_topics(contract),
        "tolerances": contract_summary.list_tolerances(settings) if settings else {},
        "fields": contract_summary.list_fields(contract),
        "months": calendar.build_months(report.days),
        "usable_ranges": calendar.group_usable_days(report.days),
        "day_groups": calendar.group_problem_days(report.days),
        "sources": sources,
        "violations": violations,
        "anomaly_periods": periods,
        "volume_chart": charts.build_volume_chart(report.days) if len(report.days) > 1 else None,
        "timeline_chart": charts.build_timeline_chart(timeline) if timeline and timeline.buckets else None,
    }
    return render_page("report.html", context)


def render_page(template_name: str, context: Mapping[str, object]) -> str:
    """Render a template with the largest `max_items` that keeps the page under `MAX_PAGE_BYTES`."""
    template = _get_environment().get_template(template_name)
    for max_items in _LIST_ITEM_LIMITS:
        page = template.render(context, max_items=max_items)
        if len(page.encode()) < MAX_PAGE_BYTES:
            break
    return page


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("readiness.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        list_conflicting_days=list_conflicting_days,
        glossary=glossary,
        formatting=formatting,
        calendar=calendar,
        USABLE_STATES=USABLE_STATES,
    )
    environment.filters.update(
        format_number="{:,}".format,
        format_count=format_count,
        format_message=_format_message,
        format_day_coverage=formatting.format_day_coverage,
    )
    return environment


def _sanitize_value(value: object) -> object:
    """Sanitize every string that a template outputs, because any name may be huge or contain control characters."""
    return formatting.sanitize_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _format_message(message: str) -> Markup:
    """Convert the backticks in one of readiness's own messages to `<code>` elements. Do not pass user input."""
    spans = formatting.split_code_spans(message)
    return Markup().join(Markup("<code>{}</code>").format(span.text) if span.is_code else span.text for span in spans)
