"""Tests of the project that `readiness demo` builds.

Its synthetic datasets are `timing` (valid web request telemetry), `timing-rough` (the same with faults on some
days), `inbound` (physical measurements, with the extra checks G1 to G8, its *quality gates*), and the two of the task
`slow-request`. A *read* is one attempt to read a file, and *kept* records are the valid, deduplicated ones. `p_dim` is
the fraction of fields and equations with consistent units, and a *release* is a signed export.
"""

import json
import shutil
from types import SimpleNamespace

import pytest

import readiness
from readiness.profiles.inbound.manifests import parse_manifest
from readiness.scaffold.demo.cases import load_cases
from readiness_tests.support import report_pages
from readiness_tests.support.docs_pages import get_code_blocks, run_page
from readiness_tests.support.report_pages import open_report  # noqa: F401
from readiness_tests.support.workspace import run_cli


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo directory, its project, and the report that `readiness demo --json` printed."""
    directory = tmp_path_factory.mktemp("demo")
    process = run_cli("demo", directory, "--json")
    assert process.returncode == 0, process.stderr
    return SimpleNamespace(
        directory=directory, project=readiness.open(directory), printed_report=json.loads(process.stdout)
    )


def test_timing_dataset_keeps_1146_records_from_276_reads_and_passes_all_checks(demo):
    report = demo.printed_report
    assert (report["counts"]["kept"], report["counts"]["processed"], report["read_states"]["ok"]) == (1146, 1146, 276)
    assert [check["result"] for check in report["checks"]] == ["pass"] * 11
    assert "1,146" in (demo.directory / "report.html").read_text()
    assert demo.project.verify().ok


def test_rough_dataset_fails_expected_check_on_each_faulty_day(demo):
    report = demo.project["timing-rough"].report()
    failed_checks_by_day = {
        day.day.day: [check.id for check in day.checks if check.result == "fail"] for day in report.days
    }
    assert {day: checks for day, checks in failed_checks_by_day.items() if checks} == {
        2: ["no_conflicts"],  # One id has different contents on days 2 and 12.
        4: ["reads_usable"],  # A missing file.
        6: ["lines_open"],  # A line that is not JSON.
        8: ["records_valid"],
        12: ["no_conflicts"],
    }


def test_rough_dataset_has_anomalies_on_quiet_day_and_on_day_of_valid_records(demo):
    report = demo.project["timing-rough"].report()
    assert [(anomaly.day.day, anomaly.check, anomaly.path) for anomaly in report.anomalies] == [
        (13, "volume", None),
        (14, "drift", "clock.pre_script_wall_ms"),
    ]
    assert (report.days[-1].verdict, report.days[-1].counts.excluded) == ("warn", 0)
    assert report.anomalies[-1].message in (demo.directory / "report-timing-rough.html").read_text()


def test_rough_page_lists_the_days_that_export_accepts(demo, open_report):  # noqa: F811
    page = open_report(demo.directory / "report-timing-rough.html")
    usable_days = report_pages.read_days(page, "#may-use")
    assert [day.day for day in usable_days] == [1, 3, 5, 7, 9, 10, 11, 13, 14]
    assert usable_days == report_pages.list_exportable_days(demo.project["timing-rough"])
    assert [day.day for day in report_pages.read_days(page, "#do-not-use")] == [2, 4, 6, 8, 12]
    assert report_pages.follow_remedies(page) == {"finding-1", "finding-2", "finding-3", "source-1", "source-2"}
    assert "low coverage" in page.inner_text("#day-2026-09-13")
    assert "2026-09-02" in page.inner_text("#day-2026-09-12")
    assert page.locator("#timeline .plot .no-data").count() == 1


def test_commands_on_rough_page_run_as_printed(demo, open_report, tmp_path):  # noqa: F811
    page = open_report(demo.directory / "report-timing-rough.html")
    subcommands = report_pages.run_commands(page, shutil.copytree(demo.directory, tmp_path / "demo"))
    assert subcommands == {"acknowledge", "contract", "explain", "export", "ingest", "report", "withdraw"}


@pytest.mark.parametrize("name", ["report", "report-timing-rough", "report-inbound"])
def test_page_fits_each_screen_and_starts_with_verdict(demo, open_report, name):  # noqa: F811
    page = open_report(demo.directory / f"{name}.html")
    assert "Synthetic data" in page.inner_text("header")
    assert report_pages.list_layout_problems(page) == []


def test_timing_page_describes_gate_fields_tolerances_and_cases(demo, open_report):  # noqa: F811
    page = open_report(demo.directory / "report.html")
    report_pages.expand_all(page)
    assert "Structurally valid\n1,146" in page.inner_text("#counts")
    assert page.locator("#gate tr:not(.header-row)").count() == 9
    assert "The record is excluded" in page.inner_text("#gate tr:has-text('Allowlist')")
    assert "at least 100, at most 599\tyes: null" in page.inner_text("#fields tr:has-text('server.http_status')")
    assert '"briefing" · "flight-plan"\tno' in page.inner_text("#fields tr:has-text('request.action')")
    for limit_or_tolerance in ("6,500", "within 0.002", "at least 12 files"):
        assert limit_or_tolerance in page.inner_text("#reference")
    assert "totals" in page.inner_text("#not-assessed tr:has-text('Request coverage')")
    assert page.locator(".case:has(.tag.reject)").all_inner_texts() == []
    assert "38 of 38 gave the expected result" in page.inner_text("#cases")
    rows, cases = page.locator(".case").all_inner_texts(), load_cases()[1]
    assert len({case["name"] for case in cases}) == 38
    for row, case in zip(rows, cases, strict=True):
        assert all(
            text in row for text in (case["name"], case["change"], f"{case['kept']} kept", *case.get("codes", ()))
        )


def test_event_and_ingestion_timelines_differ_only_for_delayed_days(demo):
    buckets = demo.project["timing-rough"].timeline().buckets
    differing_days = [bucket.start[:10] for bucket in buckets if bucket.by_event_time != bucket.by_ingestion_time]
    assert differing_days == ["2026-09-09", "2026-09-10", "2026-09-11"]


def test_inbound_dataset_passes_quality_gates_and_can_be_released(demo, signing_keys, tmp_path):
    dataset = demo.project["inbound"]
    report = dataset.report()
    gate_results = [check.result for check in report.checks if check.id.startswith("G")]
    assert (gate_results, report.p_dim) == (["pass"] * 8, 1.0)
    assert dataset.release(tmp_path / "release", key=signing_keys.producer).rows == 120
    assert readiness.verify_release(tmp_path / "release").ok


def test_inbound_docs_examples_run_in_demo_project(demo, empty_keyring, monkeypatch, tmp_path):
    monkeypatch.setenv("GNUPGHOME", empty_keyring)
    directory = run_page("inbound", shutil.copytree(demo.directory, tmp_path / "demo"))
    (_, contract), (_, manifest) = get_code_blocks("inbound", "yaml")
    (directory / "contracts/bench-7/contract.yaml").write_text(contract)
    assert readiness.load_contract(directory / "contracts/bench-7").sha256 == demo.project["inbound"].contract.sha256
    assert parse_manifest("manifest.yaml", manifest.encode()).dataset_id == "bench-7"


def test_slow_request_task_is_ready_and_ranks_its_two_models(demo, tmp_path):
    project = readiness.open(run_page("scoring", shutil.copytree(demo.directory, tmp_path / "demo")))
    result = project.get_task("slow-request").score()
    assert (result.status, result.synthetic, result.frozen.before_ingest) == ("scored", True, result.counts.scored)
    assert result.counts.outcome_missing > 0
    assert result.comparisons[0].metrics["brier"].interval[1] < 0
    assert project["timing"].report().predictive_readiness.status == "not_assessed"


@pytest.mark.extended
def test_second_run_commits_nothing(demo):
    assert json.loads(run_cli("demo", demo.directory, "--json").stdout) == demo.printed_report


def test_existing_project_is_not_modified(tmp_path):
    (tmp_path / "readiness.yaml").write_text("mine")
    process = run_cli("demo", tmp_path)
    assert (process.returncode, [path.read_text() for path in tmp_path.iterdir()]) == (2, ["mine"])
