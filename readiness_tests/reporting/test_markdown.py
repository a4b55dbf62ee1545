"""The Markdown renderer of a report.

`readiness.check` validates files and returns a report. In it, a *finding* is a kind of violation with its locations,
and a check's `seen` is its message. Names come from untrusted data and must be escaped, and a rejected value (`SECRET`)
must never be shown.
"""

import json
from contextlib import chdir
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import readiness
from readiness.model import report as report_model
from readiness.reporting.markdown import escape_markdown, format_code, render_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
NAMES_WITH_MARKUP = [
    "<b>",
    "a|b",
    "a\\|b",
    "[x](y)",
    "![x](y)",
    "`tick`",
    "``",
    "two\n# lines",
    "*a* _b_",
    "&amp;",
    "~~a~~",
]
SYNTAX_FRAGMENTS = [*"\\`*_{}[]()<>#+-=.!|~&:;/@$\"' a1é", "www.", "://", "amp;", "    ", "1. "]
TEXT_STRATEGY = st.lists(st.sampled_from(SYNTAX_FRAGMENTS), min_size=1, max_size=10).map("".join)


def get_structure(markdown):
    """Return the types of the block tokens and of all inline markup except code spans."""
    tokens = [token for block in PARSER.parse(markdown) for token in (block, *(block.children or ()))]
    return [token.type for token in tokens if token.type not in ("text", "code_inline")]


def get_rendered_lines(markdown):
    return ["".join(child.content for child in token.children) for token in PARSER.parse(markdown) if token.children]


def make_check_report(directory, name="total"):
    """Check a file with a valid, an invalid and a damaged line. `name` is the file name, a field name and an id."""
    (directory / "schema.json").write_text(json.dumps({"properties": {"id": {}, name: {"type": "integer"}}}))
    (directory / "contract.yaml").write_text("name: orders\nschema: schema.json\nid: id\n")
    records = [{"id": "good", name: 1}, {"id": name, name: "SECRET"}]
    (directory / name).write_text("\n".join([*map(json.dumps, records), "damaged"]))
    with chdir(directory):
        return readiness.check(Path(name), contract=directory)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(TEXT_STRATEGY)
def test_escaped_text_renders_literally_in_every_block_type(text):
    for template in ("{}", "- {}", "## {}", "| {} |\n|---|"):
        assert get_structure(template.format(escape_markdown(text))) == get_structure(template.format("plain"))
        assert get_rendered_lines(template.format(escape_markdown(text))) == [text]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(TEXT_STRATEGY.filter(str.strip))
def test_code_span_renders_any_text_literally(text):
    assert get_structure(f"- {format_code(text)}") == get_structure("- plain")
    assert get_rendered_lines(f"- {format_code(text)}") == [text]


def test_ordinary_text_is_not_escaped():
    assert escape_markdown("records_valid: 1,200 of 2026-09-01, 4.5%.") == "records_valid: 1,200 of 2026-09-01, 4.5%."


@pytest.mark.parametrize("address", ["https://example.com/a", "www.example.com", "someone@example.com"])
def test_address_is_formatted_as_code_to_prevent_autolinking(address):
    assert escape_markdown(f"see {address} now") == f"see `{address}` now"


def test_report_shows_verdict_counts_checks_and_finding_locations(tmp_path):
    report = make_check_report(tmp_path)
    markdown = render_markdown(report)
    lines = get_rendered_lines(markdown)
    assert lines[0].startswith("FAIL")
    assert "1 kept of 2; 1 excluded, 0 repeats, 1 damaged line. Reads: 1 partial." in lines
    assert all(check.id in lines and check.seen in lines for check in report.checks)
    assert {"not assessed", "RD-TYPE at total: 1 excluded", "total line 2 (id total)"} <= set(lines)
    assert report_model.DISCLAIMER in markdown
    assert "SECRET" not in markdown


def test_missing_day_is_not_shown_as_zero_records():
    report = readiness.check(reads=[{"state": "missing"}], contract="timing")
    day = report_model.DayReport(
        day=date(2026, 9, 1), status="missing", verdict="fail", counts={}, read_states={}, checks=[]
    )
    markdown = render_markdown(report.model_copy(update={"days": [day]}))
    assert "2026-09-01 · missing" in markdown
    assert "No source was read successfully" in markdown
    assert "0 kept" not in markdown


def render_with_name(directory, name):
    checks = [report_model.CheckReport(id="registry", result="fail", seen=f"not registered: {name}")]
    changes = {"dataset": name, "commit": 1, "checks": checks}
    return render_markdown(make_check_report(directory, name).model_copy(update=changes))


@pytest.fixture(scope="module")
def plain_markdown(tmp_path_factory):
    return render_with_name(tmp_path_factory.mktemp("plain"), "plain")


@pytest.mark.parametrize("name", NAMES_WITH_MARKUP)
def test_field_names_source_names_and_ids_are_escaped(plain_markdown, tmp_path, name):
    markdown = render_with_name(tmp_path, name)
    assert get_structure(markdown) == get_structure(plain_markdown)
    name = name.replace("\n", "\\n")
    assert {f"not registered: {name}", f"{name} line 2 (id {name})"} <= set(get_rendered_lines(markdown))


def test_long_findings_list_is_truncated(tmp_path):
    report = make_check_report(tmp_path)
    markdown = render_markdown(report.model_copy(update={"findings": report.findings[:1] * 5000}))
    assert "and 4,990 more" in markdown
    assert len(markdown) < 10_000
