"""Open an HTML report in Chromium, and use it as a reader would."""

import shlex
from contextlib import chdir, suppress
from datetime import date

import pytest
from typer.testing import CliRunner

from readiness.cli.app import app
from readiness.common.errors import Refused
from readiness.common.timestamps import list_days
from readiness_tests.support.requirements import require_program

SCREEN_SIZES = [(1280, 720), (910, 720), (390, 844), (320, 844)]
_LAYOUT_SCRIPT = """() => {
    const problems = [], width = document.documentElement.clientWidth;
    if (document.documentElement.scrollWidth > width) problems.push("the page scrolls sideways");
    if (document.querySelector("#may-use").getBoundingClientRect().bottom + scrollY > innerHeight)
        problems.push("the usable days are below the first screen");
    for (const axis of document.querySelectorAll(".x-axis, .y-axis")) {
        let previousRight = 0;
        for (const label of axis.querySelectorAll("text, span")) {
            if (getComputedStyle(label.parentElement).display == "none") continue;
            const range = document.createRange();
            range.selectNodeContents(label);
            const box = range.getBoundingClientRect();
            if (box.left < previousRight || box.right > width) problems.push(label.textContent);
            if (label.tagName == "text") previousRight = box.right;
        }
    }
    return problems;
}"""


@pytest.fixture(scope="module")
def open_report():
    """A function from the path of a report to its page, at a desktop size."""
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = require_program("chromium")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page = browser.new_page(offline=True)

        def load_page(path):
            page.set_viewport_size({"width": 1280, "height": 720})
            page.goto("about:blank")
            page.goto(path.as_uri())
            return page

        yield load_page


def expand_all(page):
    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")


def read_days(page, selector):
    """Return the days of the ranges in one row of the summary."""
    titles = page.locator(f"{selector} .range").evaluate_all("links => links.map(link => link.title)")
    return [day for title in titles for day in list_days(*map(date.fromisoformat, (title[:10], title[-10:])))]


def list_exportable_days(dataset):
    days = []
    for day in dataset.report().days:
        with suppress(Refused):
            dataset.kept(day=day.day).read_all()
            days.append(day.day)
    return days


def follow_remedies(page):
    """Assert that each failed row has or links to a command. Return the ids of the entries that the links lead to."""
    target_ids = set()
    for row in page.locator(".row:has(> .result.fail)").all():
        links = row.locator(".remedy").all()
        assert links or row.locator(".command").count(), row.inner_text()
        for link in links:
            link.click()
            assert page.locator(":target .command").first.is_visible()
            target_ids.add(page.get_attribute(":target", "id"))
    return target_ids


def run_command(command, project_directory):
    """Run `command`, and assert that it is not refused. Return the name of its subcommand."""
    _, subcommand, *arguments = shlex.split(command)
    with chdir(project_directory):
        result = CliRunner().invoke(app, [subcommand, *arguments], catch_exceptions=False)
    # These two print a report, and exit with 1 if its verdict is `fail`.
    assert result.stdout and result.exit_code in ((0, 1) if subcommand in ("ingest", "report") else (0,)), command
    return subcommand


def run_commands(page, project_directory):
    """Run each command on the page, and return the names of their subcommands."""
    texts = dict.fromkeys(page.locator("code").all_text_contents())
    return {run_command(text, project_directory) for text in texts if text.startswith("readiness ")}


def list_layout_problems(page):
    """Return what overflows or overlaps at each screen size, with every panel expanded."""
    expand_all(page)
    problems = []
    for width, height in SCREEN_SIZES:
        page.set_viewport_size({"width": width, "height": height})
        problems += [f"at {width} px: {problem}" for problem in page.evaluate(_LAYOUT_SCRIPT)]
    return problems
