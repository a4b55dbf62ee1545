"""Anomalies and unmet aggregates in the text, Markdown and HTML reports."""

from datetime import timedelta

import pytest

from readiness.model.aggregates import AggregateViolation, FailingGroup
from readiness.model.anomalies import Anomaly
from readiness.reporting.html import render_html
from readiness.reporting.markdown import render_markdown
from readiness.reporting.text import render_text
from readiness_tests.reporting.builders import FIRST_DAY, make_ledger_report
from readiness_tests.reporting.test_html import NAMES_WITH_MARKUP, parse_html
from readiness_tests.reporting.test_markdown import get_rendered_lines, get_structure

MESSAGE = "discount: null in 100% of 9,412 records; usually 68% to 72%"


def make_anomaly(day_offset=0, **overrides):
    defaults = {"check": "drift", "path": "discount", "metric": "null_share", "message": MESSAGE}
    day = FIRST_DAY + timedelta(day_offset)
    return Anomaly(day=day, observed=1, expected_low=0.68, expected_high=0.72, **defaults | overrides)


def make_violation(key="web-3", **overrides):
    defaults = {"day": FIRST_DAY, "result": "fail", "expected": "count(*) < 9", "message": "per-host: not met"}
    defaults |= {"groups": 9, "failing_groups": 4, "by": ["host"], "paths": [], "consumers": []}
    examples = [FailingGroup(key=[key], observed={"count(*)": 61_203}, cause="false")]
    return AggregateViolation(name="per-host", examples=examples, **defaults | overrides)


@pytest.fixture(params=["text", "markdown", "html"])
def render_visible_text(request, check_report, contract):
    """Return a function from overrides of a report's fields to the text that a reader sees."""

    def render_report(**overrides):
        report = make_ledger_report(check_report, **overrides)
        if request.param == "html":
            return parse_html(render_html(report, contract)).text
        if request.param == "markdown":
            return "\n".join(get_rendered_lines(render_markdown(report)))
        return render_text(report)

    return render_report


def test_anomaly_shows_message_group_consumers_and_command(render_visible_text):
    text = render_visible_text(anomalies=[make_anomaly(3, group="web-3", consumers=["billing", "churn-model"])])
    for expected in (MESSAGE, "web-3", "billing, churn-model", "acknowledge orders --day 2026-09-04 --why '"):
        assert expected in text
    assert "' --new-baseline" not in text
    assert "acknowledged" not in text


def test_acknowledged_anomaly_is_marked_and_listed_last_without_command(render_visible_text):
    anomalies = [make_anomaly(), make_anomaly(1, message="accepted change", acknowledged=True)]
    text = render_visible_text(anomalies=anomalies)
    assert text.index(MESSAGE) < text.index("accepted change") < text.index("acknowledged")
    assert "--day 2026-09-02 --why" not in text


def test_historical_report_has_no_acknowledge_command(render_visible_text):
    assert "readiness acknowledge" not in render_visible_text(anomalies=[make_anomaly()], as_of="2026-09-02T00:00:00Z")


def test_lasting_shift_is_listed_once_with_its_first_day_as_new_baseline(render_visible_text):
    text = render_visible_text(anomalies=[make_anomaly(day_offset) for day_offset in range(1, 20)])
    assert text.count(MESSAGE) == 1
    assert "each day to 2026-09-20" in text
    assert "--day 2026-09-02 --why 'the change is intended' --new-baseline" in text


def test_unmet_aggregate_shows_expectation_groups_and_consumers(render_visible_text):
    text = render_visible_text(aggregates=[make_violation(consumers=["billing"])])
    for expected in ("per-host: not met", "count(*) < 9", "web-3: count(*) = 61,203", "and 3 more", "billing"):
        assert expected in text


def test_year_of_anomalies_is_truncated_and_starts_with_most_recent_day(check_report, contract):
    anomalies = [make_anomaly(day, path=f"field{day}.{index}") for day in range(365) for index in range(30)]
    report = make_ledger_report(check_report, anomalies=anomalies, aggregates=[make_violation()] * 365)
    text = render_text(report)
    assert "\nAnomalies\n  2027-08-31\n" in text
    assert "and 353 more" in text
    assert len(text.splitlines()) < 130
    assert len(render_markdown(report)) < 20_000
    assert len(render_html(report, contract).encode()) < 1_000_000


@pytest.mark.parametrize("name", [*NAMES_WITH_MARKUP, "\x1b[31m"])
def test_field_names_values_and_consumers_are_escaped(check_report, contract, name):
    def make_report(name):
        anomaly = make_anomaly(message=f"{name}: changed", group=name, consumers=[name])
        violation = make_violation(name, expected=name, message=f"{name}: not met", consumers=[name])
        return make_ledger_report(check_report, anomalies=[anomaly], aggregates=[violation])

    def get_structures(report):
        elements = parse_html(render_html(report, contract)).descendants
        return [element.tag for element in elements], get_structure(render_markdown(report))

    report, plain_report = make_report(name), make_report("plain")
    assert get_structures(report) == get_structures(plain_report)
    displayed_name = name.replace("\n", "\\n").replace("\x1b", "\\x1b")
    assert render_text(report) == render_text(plain_report).replace(" plain", f" {displayed_name}")
