"""The terminal renderers.

`check_report` is the report on two records: `a` is valid, and `b` has the string `SECRET` in the integer field `total`.
`make_ledger_report` makes it a report on the stored dataset `orders`. `stores` are the source files with problems, and
`fingerprint` is a hash of the valid records. *Coverage* is the share of all requests that have a record.
"""

from readiness.model.report import RangeCoverage
from readiness.reporting.text import render_text
from readiness_tests.reporting.builders import make_ledger_report, make_source_problem


def test_footer_is_only_the_fingerprint(check_report):
    text = render_text(check_report)
    assert text.endswith(f"\n\nFingerprint {check_report.fingerprint}")
    assert not any(note in text for note in check_report.notes)
    assert "Predictive readiness" not in text


def test_coverage_is_shown_only_if_known(check_report):
    assert "Coverage" not in render_text(make_ledger_report(check_report))
    coverage = RangeCoverage(status="known", seen=90, total=100, share=0.9, days_known=1, needs=None)
    text = render_text(make_ledger_report(check_report, coverage=coverage))
    assert "\nCoverage\n  90%: 90 of 100 requests, known for 1 of 1 day.\n" in text


def test_source_problem_names_file_cause_and_command(check_report):
    text = render_text(make_ledger_report(check_report, stores=[make_source_problem("a.jsonl")]))
    assert "\nSources\n  a.jsonl: missing [read 3]\n      The file was not found." in text
    assert "readiness ingest orders --day 2026-09-01\n" in text


def test_source_hint_replaces_generic_advice(check_report):
    source = make_source_problem("stream", hint="2 entries were trimmed")
    text = render_text(make_ledger_report(check_report, stores=[source]))
    assert "2 entries were trimmed" in text
    assert "readiness ingest" not in text


def test_historical_report_suggests_no_commands(check_report):
    report = make_ledger_report(check_report, stores=[make_source_problem("a.jsonl")], as_of="2026-09-02T00:00:00Z")
    assert "readiness " not in render_text(report)
