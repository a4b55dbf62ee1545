"""The HTML renderer of a report.

`check_report` is the report on two records: `a` is valid, and `b` has the string `SECRET` in the integer field `total`.
`make_ledger_report` makes it a report on the stored dataset `orders`. In a report, a *finding* is a kind of violation,
a check's `seen` is its message, and `stores` are the source files with problems. *Coverage* is the share of all
requests that have a record, and a *stop* is an id for a failed check of measurement data. A *case* is a demo input with
an expected result.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import date
from html.parser import HTMLParser
from io import BytesIO

import pytest

import readiness
from readiness.model import report as report_model
from readiness.reporting.html import render_html
from readiness.sources.source_file import SourceFile
from readiness_tests.reporting.builders import (
    DAY_STATUSES,
    format_hour,
    make_backlog_timeline,
    make_day,
    make_day_per_status,
    make_ledger_report,
    make_source_problem,
    make_timeline,
    write_contract,
)

NAMES_WITH_MARKUP = [
    "<b>", "a|b", "[x](y)", "`tick`", "two\nlines", '"><img src=x>', "</style>", "&amp;", "{{ 7*7 }}", "it's",
]  # fmt: skip


@dataclass
class HtmlElement:
    tag: str
    attributes: dict
    text: str = ""  # Includes the text of the descendants.
    descendants: list = field(default_factory=list)

    def find_by_class(self, css_class):
        return [element for element in self.descendants if css_class in element.attributes.get("class", "").split()]

    def get_by_id(self, element_id):
        (element,) = [element for element in self.descendants if element.attributes.get("id") == element_id]
        return element


class ElementTreeParser(HTMLParser):
    """Builds `HtmlElement`s, and asserts that the tags are balanced."""

    def __init__(self):
        super().__init__()
        self.open_elements = [HtmlElement("page", {})]

    def handle_starttag(self, tag, attributes):
        element = HtmlElement(tag, dict(attributes))
        for ancestor in self.open_elements:
            ancestor.descendants.append(element)
        if tag != "meta":
            self.open_elements.append(element)

    def handle_endtag(self, tag):
        assert self.open_elements.pop().tag == tag

    def handle_data(self, data):
        for ancestor in self.open_elements:
            ancestor.text += data


def parse_html(html):
    parser = ElementTreeParser()
    parser.feed(html)
    (page,) = parser.open_elements
    return page


def render_page(report, contract, **options):
    return parse_html(render_html(report, contract, **options))


def get_metric_values(section):
    return [element.text for element in section.find_by_class("metric-value")]


def test_page_starts_with_verdict_and_counts_and_lists_what_was_not_assessed(check_report, contract):
    page = render_page(check_report, contract)
    section_ids = [
        element.attributes["id"]
        for element in page.descendants
        if element.tag in ("section", "dl") and "id" in element.attributes
    ]
    assert section_ids[:2] == ["verdict", "counts"]
    (failed_check,) = [check for check in check_report.checks if check.id == "records_valid"]
    assert "1 of 2" in failed_check.seen
    assert re.search(f"Fail.*records_valid {re.escape(failed_check.seen)}", page.get_by_id("verdict").text, re.DOTALL)
    assert get_metric_values(page.get_by_id("counts")) == ["2", "1", "1", "1", "0", "0"]
    for subject in ("registry", "provenance", "Request coverage", "Predictive readiness"):
        assert subject in page.get_by_id("not-assessed").text
    assert report_model.DISCLAIMER in page.text


def test_verdict_is_taken_from_report_and_not_recomputed(check_report, contract):
    page = render_page(check_report.model_copy(update={"verdict": "pass"}), contract)
    assert page.get_by_id("verdict").find_by_class("result")[0].text == "Pass"


def test_page_has_no_external_resources_or_broken_links(check_report, contract):
    report = make_ledger_report(check_report, days=make_day_per_status(), stores=[make_source_problem("a")])
    html = render_html(report, contract, timeline=make_backlog_timeline())
    elements = parse_html(html).descendants
    anchors = [f"#{element.attributes['id']}" for element in elements if "id" in element.attributes]
    link_targets = {element.attributes["href"] for element in elements if "href" in element.attributes}
    assert len(anchors) == len(set(anchors))
    assert link_targets | set(re.findall(r"url\((.*?)\)", html)) <= set(anchors)
    assert not re.search(r"<script|<link|@import| src=| on\w+=|://", html)


def test_finding_shows_location_and_commands_but_not_rejected_value(check_report, contract):
    html = render_html(make_ledger_report(check_report), contract)
    findings_text = parse_html(html).get_by_id("findings").text
    for expected in ("RD-TYPE", "total", "in.jsonl line\xa02", "readiness explain b", "readiness contract suggest"):
        assert expected in findings_text
    assert "readiness report orders --day 2026-09-01 --rejected rejected.jsonl" in findings_text
    assert "SECRET" not in html


def test_check_report_has_no_calendar_or_commands(check_report, contract):
    page = render_page(check_report, contract)
    assert not page.find_by_class("calendar")
    assert not page.find_by_class("command")


def test_unusable_read_is_not_shown_as_zero_records(contract):
    page = render_page(readiness.check(reads=[{"state": "missing"}], contract=contract), contract)
    assert get_metric_values(page.get_by_id("counts")) == ["Unknown"]


@pytest.mark.parametrize("day_count", [len(DAY_STATUSES), 200])
def test_each_day_status_has_distinct_label_and_css_class(check_report, contract, day_count):
    days = [make_day(offset, DAY_STATUSES[offset % len(DAY_STATUSES)]) for offset in range(day_count)]
    (months,) = render_page(make_ledger_report(check_report, days=days), contract).find_by_class("months")
    labels_by_status = {
        status: {re.sub(r"\d", "", cell.text) for cell in months.find_by_class(status)} for status in DAY_STATUSES
    }
    assert all(len(labels) == 1 for labels in labels_by_status.values())
    assert len(set.union(*labels_by_status.values())) == len(DAY_STATUSES)
    assert sum(len(months.find_by_class(status)) for status in DAY_STATUSES) == day_count


def test_calendar_cells_are_in_their_weekday_column(check_report, contract):
    page = render_page(make_ledger_report(check_report, days=[make_day(offset) for offset in range(3, 70)]), contract)
    dates_and_columns = []
    for month_grid in page.find_by_class("weeks"):
        cells = [element for element in month_grid.descendants if element.tag in ("a", "span")]
        dates_and_columns += [
            (date.fromisoformat(cell.attributes["title"][:10]), index % 7)
            for index, cell in enumerate(cells)
            if cell.tag == "a"
        ]
    assert len(dates_and_columns) == 67
    assert all(cell_date.weekday() == column for cell_date, column in dates_and_columns)


def test_consecutive_unread_days_share_one_row_and_command(check_report, contract):
    days = [make_day(0), *(make_day(offset, "not_read") for offset in range(1, 20))]
    (row,) = render_page(make_ledger_report(check_report, days=days), contract).find_by_class("day-group")
    assert row.find_by_class("command")[0].text == "readiness ingest orders --from 2026-09-02 --to 2026-09-20"


def test_row_of_several_days_says_that_an_equal_count_is_of_each_day(check_report, contract):
    days = [make_day(offset, excluded=7) for offset in range(3)]
    (row,) = render_page(make_ledger_report(check_report, days=days), contract).find_by_class("day-group")
    assert "7 rejected, on each of these 3 days" in row.text


def test_timeline_section_shows_late_count_and_lag(check_report, contract):
    page = render_page(make_ledger_report(check_report), contract, timeline=make_backlog_timeline())
    section = page.get_by_id("timeline")
    # Late records, the median and 95th percentile of the ingestion lag, and records dated in the future.
    assert get_metric_values(section) == ["177,000", "1.5 min", "1.5 h", "0"]
    assert "45.9% of 386,000" in section.text


def test_empty_timeline_has_no_chart(check_report, contract):
    page = render_page(make_ledger_report(check_report), contract, timeline=make_timeline({}))
    assert not page.find_by_class("chart")


def test_failed_case_is_marked_with_its_expected_result(check_report, contract):
    expected = report_model.CaseOutcome(kept=11, excluded=1, codes=["RD-TYPE"], read_states={})
    unexpected = report_model.CaseOutcome(kept=12, excluded=0, codes=[], read_states={})
    cases = [
        report_model.CaseResult(
            number=number,
            name="A case",
            change="a change",
            expected=expected,
            actual=actual,
            verdict="pass",
            findings=[],
        )
        for number, actual in enumerate([expected, unexpected], 1)
    ]
    section = render_page(check_report, contract, cases=cases).get_by_id("cases")
    assert "1 of 2 gave the expected result" in section.text
    assert re.search("12 kept.*differs.*11 kept.*RD-TYPE", section.find_by_class("case")[-1].text, re.DOTALL)


def test_stops_and_coverage_are_shown(check_report, contract):
    coverage = {"status": "over_100", "seen": 120, "total": 100, "share": 1.2}
    report = make_ledger_report(
        check_report,
        stops=["S3"],
        days=[make_day(0).model_copy(update={"coverage": report_model.DayCoverage(**coverage)})],
        coverage=report_model.RangeCoverage(**coverage, days_known=1, needs=None),
    )
    page = render_page(report, contract)
    assert "S3 path" in page.get_by_id("checks").text
    assert "120%: 120 of 100 requests" in page.get_by_id("coverage").text
    assert "over 100%" in page.get_by_id("days").text
    assert "Request coverage" not in page.get_by_id("not-assessed").text


def test_reference_tables_are_collapsed(check_report):
    page = render_page(check_report, readiness.load_contract("timing"))
    panels = page.get_by_id("reference").find_by_class("collapsible")
    assert not any("open" in panel.attributes for panel in panels)
    for expected in ("rd-0.1", "6,500", "RD-W-CURL-ZERO", "fetch_groups[].sources.*.max_curl_ms"):
        assert any(expected in panel.text for panel in panels)


def render_with_name(directory, name):
    contract = write_contract(directory, [name])
    content = json.dumps({"id": name, name: "text"}).encode() + b"\ndamaged\n"
    check_report = readiness.check([SourceFile(name, lambda: BytesIO(content))], contract=contract)
    report = make_ledger_report(check_report, dataset=name)
    return render_page(report, contract), report


@pytest.fixture(scope="module")
def plain_page(tmp_path_factory):
    page, _ = render_with_name(tmp_path_factory.mktemp("plain"), "plain")
    return page


@pytest.mark.parametrize("name", NAMES_WITH_MARKUP)
def test_field_names_source_names_and_ids_are_escaped(plain_page, tmp_path, name):
    def get_structure(page):
        commands = page.find_by_class("command")  # An id that cannot be printed has none.
        return [(element.tag, *element.attributes) for element in page.descendants if element not in commands]

    page, report = render_with_name(tmp_path, name)
    assert get_structure(page) == get_structure(plain_page)
    displayed_name = name.replace("\n", "\\n")
    assert f"{displayed_name} line\xa01 id {displayed_name}" in page.get_by_id("findings").text
    assert displayed_name in page.get_by_id("sources").text
    assert report.findings[0].path.replace("\n", "\\n") in page.get_by_id("reference").text


@pytest.mark.parametrize("padding", ["", '"' * 2000], ids=["short names", "huge names"])
def test_large_report_stays_under_one_megabyte_and_states_omitted_count(tmp_path, check_report, padding):
    contract = write_contract(tmp_path, [f"field{number}{padding[:200]}" for number in range(3000)])
    examples = [report_model.FindingExample(store=f"source{padding}", line=1, id=f"id{padding}")] * 5
    report = make_ledger_report(
        check_report,
        days=[make_day(offset, excluded=offset + 1) for offset in range(366)],
        findings=[check_report.findings[0].model_copy(update={"path": f"path{padding}", "examples": examples})] * 5000,
        stores=[make_source_problem(f"source{number}{padding}") for number in range(5000)],
    )
    timeline = make_timeline({format_hour(hour): (900, 90, 800) for hour in range(366 * 24)})
    html = render_html(report, contract, timeline=timeline)
    assert len(html.encode()) < 1_000_000
    assert html.count('<a class="day read') == 366
    findings_html = html[html.index('id="findings"') : html.index('id="sources"')]
    assert f"{5000 - findings_html.count('<article'):,} more not shown" in findings_html
