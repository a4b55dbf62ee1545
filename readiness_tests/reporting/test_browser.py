"""The HTML report of a project that `init` made, in Chromium. test_demo.py has the tests of the demo's pages.

The dataset `orders` has twelve days that end today, with the faults that `project` lists. A *read* is one attempt to
read a file. *Coverage* is a day's distinct ids as a share of its count in the `totals` file.
"""
# ruff: noqa: F811

import shutil
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import yaml
from typer.testing import CliRunner

import readiness
from readiness.cli.app import app
from readiness.reporting.html import render_html
from readiness.reporting.markdown import render_markdown
from readiness.reporting.text import render_text, render_timeline
from readiness_tests.reporting.builders import format_hour, make_day, make_ledger_report, make_timeline
from readiness_tests.support import report_pages
from readiness_tests.support.order_feed import ingest_days
from readiness_tests.support.report_pages import open_report  # noqa: F401
from readiness_tests.support.workspace import DAY, NEXT_DAY, encode_lines, make_record


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    zone = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+d}")  # It is noon there, so no day ends during the tests.
    noons = [datetime.now(zone) - timedelta(days=11 - index) for index in range(12)]
    days = [noon.date() for noon in noons]

    def make_orders(index, count=30, list_count=0):
        timestamp = noons[index].isoformat(timespec="seconds")
        return [
            {"event_id": f"e{index}-{number}", "ts": timestamp, "cents": [1] if number < list_count else 500 + number}
            for number in range(count)
        ]

    def write_day(index, *records):
        (directory / f"orders-{days[index]}.jsonl").write_bytes(encode_lines(*records))

    write_day(0, *make_orders(0))
    write_day(1, *make_orders(1))
    with chdir(directory):
        CliRunner().invoke(
            app, ["init", "--from", *(f"orders-{day}.jsonl" for day in days[:2])], catch_exceptions=False
        )
    settings = yaml.safe_load((directory / "readiness.yaml").read_text())
    settings["datasets"]["orders"] |= {"end": None, "timezone": zone.key, "totals": "totals.csv"}
    (directory / "readiness.yaml").write_text(yaml.safe_dump(settings))
    (directory / "totals.csv").write_text(f"day,total\n{days[1]},30\n{days[5]},5000\n{days[6]},5000\n")
    write_day(2, *make_orders(2, list_count=5))  # A number became a list. This file is ingested after the next.
    write_day(3, *make_orders(3, list_count=9))
    write_day(4, *make_orders(4), make_orders(0)[3] | {"cents": 1})  # In conflict with day 0.
    write_day(5, b"\n")
    write_day(6, *make_orders(6, count=3))
    write_day(8, b"\n")  # Day 7 is missing, and day 8 is quiet and has no total.
    write_day(9, *make_orders(9))  # Day 10 is not read, and day 11 is pending.
    dataset = readiness.open(directory)["orders"]
    dataset.ingest(start=days[0], end=days[1])
    early_commit = dataset.ingest(start=days[3], end=days[9]).commit
    dataset.ingest(day=days[2])
    report = dataset.report(html=directory / "report.html")
    return SimpleNamespace(directory=directory, days=days, dataset=dataset, report=report, early_commit=early_commit)


@pytest.fixture
def page(project, open_report):
    return open_report(project.directory / "report.html")


def test_usable_days_are_those_that_export_accepts(project, page):
    usable_days = report_pages.read_days(page, "#may-use")
    assert usable_days == [project.days[index] for index in (1, 5, 6, 8, 9, 11)]
    assert usable_days == report_pages.list_exportable_days(project.dataset)
    assert sorted(usable_days + report_pages.read_days(page, "#do-not-use")) == project.days
    for output in (render_text(project.report), render_markdown(project.report)):
        assert f"6 of 12: {project.days[1]}, {project.days[5]} to {project.days[6]}," in output


def test_quiet_pending_and_low_coverage_days_are_marked_and_have_advice(project, page):
    expected_texts = {5: "0 of 5,000", 6: "3 of 5,000", 8: "no action is required", 11: "again after it ends"}
    assert report_pages.read_days(page, "#review-first") == [project.days[index] for index in expected_texts]
    for index, text in expected_texts.items():
        cell = page.locator(f".day[title^='{project.days[index]}']")
        assert cell.locator(".icon.warn").is_visible()
        cell.click()
        assert text in page.inner_text(":target")
        assert page.inner_text(":target .command") == f"readiness ingest orders --day {project.days[index]}"
    for output in (render_text(project.report), render_markdown(project.report)):
        assert output.count("low coverage") == 2


def test_failed_rows_link_to_their_remedies(page):
    assert report_pages.follow_remedies(page) == {"finding-1", "finding-2", "source-1"}


def test_finding_starts_on_its_earliest_day_although_that_file_came_late(project, page):
    first_day, last_day = project.days[2:4]
    assert page.inner_text("#finding-1 .finding-days") == f"{first_day} to {last_day}"
    assert "limit" not in page.inner_text("#finding-1 .steps")
    for output in (render_text(project.report), render_markdown(project.report)):
        assert f"on 2 days, first {first_day}, last {last_day}" in output


def test_row_of_several_days_has_the_count_of_each(project, page):
    text = page.inner_text(f"#day-{project.days[2]}")
    assert f"5 of 30 records rejected, on {project.days[2]}" in text
    assert f"9 of 30 records rejected, on {project.days[3]}" in text


def test_summary_tells_unread_day_from_pending_day(page):
    assert "1 day not read, 1 day pending (no failure)" in page.inner_text("#verdict")


def test_conflict_names_both_sides_and_correction_resolves_it(project, page, tmp_path):
    earlier, later = page.locator(".conflict-pair p").all_inner_texts()
    assert f"orders-{project.days[0]}.jsonl line\xa04" in earlier
    assert f"orders-{project.days[4]}.jsonl line\xa031" in later
    commands = page.locator("#finding-2 .command").all_inner_texts()
    assert [command.split()[1] for command in commands] == ["explain", "contract", *["ingest"] * 2, *["withdraw"] * 2]
    assert commands[4] == f"readiness withdraw {later.split()[-1]} --dry-run"
    directory = shutil.copytree(project.directory, tmp_path / "project")
    path = directory / f"orders-{project.days[4]}.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    report_pages.run_command(commands[2], directory)
    assert readiness.open(directory)["orders"].report().counts.conflict_groups == 0


def test_commands_run_as_printed(project, page, tmp_path):
    subcommands = report_pages.run_commands(page, shutil.copytree(project.directory, tmp_path / "project"))
    assert subcommands == {"contract", "explain", "export", "ingest", "report", "withdraw"}


def test_commands_of_earlier_commit_select_that_commit(project, open_report, tmp_path):
    directory = shutil.copytree(project.directory, tmp_path / "project")
    report = readiness.open(directory)["orders"].report(commit=project.early_commit, html=tmp_path / "early.html")
    page = open_report(tmp_path / "early.html")
    assert report_pages.run_commands(page, directory) == {"explain", "export", "report"}
    assert all(f"--commit {report.commit} " in text for text in page.locator("#export .command").all_text_contents())
    assert len((directory / "rejected.jsonl").read_text().splitlines()) == report.counts.excluded == 11


def test_commands_for_rewritten_file_and_withdrawn_read_run_as_printed(workspace, open_report, tmp_path):
    ingest_days(workspace, [[make_record("a")], [make_record("b")]])
    workspace.write_log(DAY, make_record("c"))
    workspace.ingest()
    workspace.events.withdraw(2, why="sent by mistake")
    workspace.events.report(end=NEXT_DAY, html=tmp_path / "report.html")
    page = open_report(tmp_path / "report.html")
    assert report_pages.read_days(page, "#may-use") == []
    assert report_pages.run_commands(page, workspace.directory) == {"ingest", "restore"}
    assert readiness.open(workspace.directory)["events"].report(end=NEXT_DAY).failed_days == []


def test_charts_show_days_without_a_read_as_unknown(project, page):
    assert "day of the read" not in page.inner_text("#volume")
    tooltips = page.locator("#timeline .plot >> nth=0 >> title").all_text_contents()
    assert [index for index, tooltip in enumerate(tooltips) if "unknown" in tooltip] == [7, 10, 11]
    assert page.locator("#timeline .plot >> nth=0 >> .no-data").count() == 3
    assert render_timeline(project.dataset.timeline()).count("unknown") == 3


def test_page_describes_inferred_contract_and_what_would_assess_each_check(page):
    report_pages.expand_all(page)
    assert not page.locator("#synthetic, #cases").count()
    assert "The record is kept" in page.inner_text("#gate tr:has-text('Allowlist')")
    assert "fields key in the contract" in page.inner_text("#not-assessed tr:has-text('registry')")
    assert "one rejected record" in page.inner_text("#tolerances")
    assert report_pages.list_layout_problems(page) == []


def test_year_that_was_ingested_at_once_is_not_flat(check_report, contract, open_report, tmp_path):
    counts = {format_hour(24 * day): (100, 100, 0) for day in range(365)} | {format_hour(24 * 365): (0, 0, 36_500)}
    report = make_ledger_report(check_report, days=[make_day(offset) for offset in range(365)])
    (tmp_path / "year.html").write_text(render_html(report, contract, timeline=make_timeline(counts, "day")))
    page = open_report(tmp_path / "year.html")
    for series in ("event", "ingestion"):
        assert page.locator(f"#timeline .plot .{series}").first.bounding_box()["height"] > 100
    assert "own scale" in page.inner_text("#timeline")
    assert report_pages.list_layout_problems(page) == []


@pytest.mark.parametrize("hour_count", [3, 8, 17])
def test_axis_labels_fit_each_screen(check_report, contract, open_report, tmp_path, hour_count):
    timeline = make_timeline({format_hour(24 * 27 + hour): (1_230_000, 0, 1_230_000) for hour in range(hour_count)})
    (tmp_path / "hours.html").write_text(render_html(make_ledger_report(check_report), contract, timeline=timeline))
    assert report_pages.list_layout_problems(open_report(tmp_path / "hours.html")) == []
