"""`readiness ui`, driven in headless Chromium.

The command starts Dagster's web server and daemon for a project. A dataset's assets are partitioned by day, and its
data quality checks are asset checks, whose `seen` metadata describes the result. A *conflict* is one id with two
different records. A server takes many seconds to start, so each project has one test that visits all its pages.
"""

import json
import re
import signal
import socket
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import httpx
import pytest
import yaml
from websockets import InvalidStatus
from websockets.sync.client import connect

import readiness
from readiness.dagster.dataset_binding import load_dataset_bindings
from readiness.dagster.instance import prepare_instance, write_instance_config
from readiness.scaffold.demo import arrivals, slow_requests
from readiness.scaffold.demo import project as demo
from readiness_tests.dagster.deployment import Deployment
from readiness_tests.support.processes import TIMEOUT_SECONDS, BackgroundCommand, reserve_server_port, wait_until
from readiness_tests.support.requirements import require_program
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, encode_lines, make_record, run_cli

# Returns the color of each of `dayCount` days in a partition bar. Its spans have their colors as CSS variables.
READ_BAR_COLORS_SCRIPT = """(bar, dayCount) => Array.from({length: dayCount}, (_, index) => {
    const {left, top, width, height} = bar.getBoundingClientRect();
    const spans = document.elementsFromPoint(left + (width * (index + 0.5)) / dayCount, top + height / 2);
    return spans.map((span) => span.getAttribute("style")?.match(/--color-accent-(\\w+)/)?.[1]).find(Boolean) ?? "gray";
})"""
MAX_ONE_LINE_HEIGHT = 45  # Of a table cell, in pixels.
# As /proc/net/tcp writes them.
LOOPBACK_ADDRESS, LISTEN_STATE = "0100007F", "0A"


@pytest.fixture
def page():
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = require_program("chromium")
    with sync_api.sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[loopback_only]).new_page()
        page.set_viewport_size({"width": 1400, "height": 1200})
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        yield page


@contextmanager
def start_ui(project_directory):
    """Yield the running command and its URL. Afterwards, assert that SIGINT stops it and all its subprocesses."""
    with reserve_server_port() as port, BackgroundCommand("ui", "--port", port, cwd=project_directory) as command:
        try:
            command.wait_for_stderr(r"Ctrl-C stops it(.|\n)*asset-groups")
            yield command, f"http://127.0.0.1:{port}"
        finally:
            exit_status, _ = command.finish(signal.SIGINT)
    assert (exit_status, "Traceback" in command.stderr_text) == (0, False)
    wait_until(lambda: not list_process_ids(project_directory))


def list_process_ids(directory):
    """Return the ids of the processes whose working directory is in `directory`."""
    process_ids = []
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process_directory / "cwd").readlink().is_relative_to(directory):
                process_ids.append(process_directory.name)
    return process_ids


def get_listening_addresses(url):
    """Return the local addresses that listen on the port of `url`."""
    port_suffix = f":{httpx.URL(url).port:04X}"
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return {
        local_address.removesuffix(port_suffix)
        for _, local_address, _, state, *_ in rows
        if local_address.endswith(port_suffix) and state == LISTEN_STATE
    }


def open_instance(project_directory):
    return dg.DagsterInstance.from_config(str(project_directory / ".readiness/dagster"))


def wait_for_successful_run(instance, day):
    """Return the only successful run of `day`. The query is too expensive for the poll interval of `wait_until`."""
    runs_filter = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={"dagster/partition": day})
    (run,) = wait_until(lambda: instance.get_runs(runs_filter) or time.sleep(0.5))
    return run


def materialize_partition(page, graph_url, day):
    page.goto(graph_url)
    page.get_by_text("Materialize all").click()
    page.get_by_role("dialog").get_by_role("textbox").fill(day)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Launch 1 run").click()
    page.get_by_role("dialog").wait_for(state="hidden")


def open_check(page, asset_url, check_id):
    page.goto(f"{asset_url}?view=checks&checkDetail={check_id}")
    page.get_by_role("tab", name="Partitions").nth(1).click()
    page.get_by_text("Partitions Selected").wait_for()


def read_bar_colors(page, day_count):
    """Return the color of each day in the partition bar of the open check."""
    bar = page.locator("[class*=partitionSpansContainer]")
    return bar.evaluate(READ_BAR_COLORS_SCRIPT, day_count)


def read_check_metadata(page, day):
    """Return the metadata rows of one day of the open check, as text."""
    page.get_by_placeholder("Filter by partition").fill(day)
    page.get_by_title(day).first.click()
    page.get_by_role("row", name="result ").wait_for()
    return "\n".join(" ".join(row.split()) for row in page.get_by_role("row").all_inner_texts())


def read_metadata_row(page, key):
    return " ".join(page.get_by_role("row", name=key).first.inner_text().split())


def assert_foreign_requests_are_refused(url):
    query = {"query": "{ version }"}
    for headers, expected_status in (({}, 200), ({"Host": "other.test"}, 400), ({"Origin": "http://other.test"}, 400)):
        response = httpx.post(f"{url}/graphql", json=query, headers=headers, trust_env=False, timeout=TIMEOUT_SECONDS)
        assert response.status_code == expected_status
    websocket_url = f"{url.replace('http', 'ws')}/graphql"
    options = {"subprotocols": ["graphql-ws"], "proxy": None, "open_timeout": TIMEOUT_SECONDS}
    with connect(websocket_url, origin=url, **options) as websocket:
        websocket.send(json.dumps({"type": "connection_init"}))
        assert json.loads(websocket.recv(TIMEOUT_SECONDS)) == {"type": "connection_ack"}
    with pytest.raises(InvalidStatus, match="403"), connect(websocket_url, origin="http://other.test", **options):
        pass


def test_new_project_shows_withdrawal_late_conflict_and_record_history(tmp_path, page):
    records_by_day = {
        day: [make_record(f"{day}-{index}", index % 2) for index in range(30)] for day in (DAY, NEXT_DAY, THIRD_DAY)
    }
    records_by_day[DAY][0]["n"] = "text"
    records_by_day[THIRD_DAY].append(make_record(f"{NEXT_DAY}-6", 1))
    (tmp_path / "logs").mkdir()
    for day, records in records_by_day.items():
        (tmp_path / f"logs/5xx-{day}.jsonl").write_bytes(encode_lines(*records))
    assert run_cli("init", "--from", f"logs/5xx-{NEXT_DAY}.jsonl", cwd=tmp_path).returncode == 0
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: true}\n")  # `readiness ui` overrides it.
    settings_file = tmp_path / "readiness.yaml"  # A name that is not a Python identifier.
    settings_file.write_text(settings_file.read_text().replace("events_5xx:", "5xx:"))
    dataset = readiness.open(tmp_path).get_dataset()
    dataset.ingest(start=DAY, end=NEXT_DAY)
    # An earlier `readiness ui` showed both days, and the failed one was withdrawn after it had stopped.
    dagster_home = tmp_path / ".readiness/dagster"
    dagster_home.mkdir()
    write_instance_config(tmp_path, dagster_home)
    overviews = prepare_instance(dagster_home, load_dataset_bindings(tmp_path), print)
    assert overviews["5xx"].get_reasons("fail") == {DAY: "records_valid"}
    dataset.withdraw(1, why="sent in error")

    with start_ui(tmp_path) as (command, url), open_instance(tmp_path) as instance:
        assert (get_listening_addresses(url), instance.telemetry_enabled) == ({LOOPBACK_ADDRESS}, False)
        assert "5xx: refreshing 1 day " in command.stderr_text
        assert_foreign_requests_are_refused(url)
        open_check(page, f"{url}/assets/5xx/validated_records", "records_valid")
        page.get_by_text(re.compile(r"^Failed \(0\)")).wait_for()
        assert read_check_metadata(page, DAY) == "result not_assessed\nseen no records"

        deployment = Deployment(tmp_path, instance)
        unread_run = deployment.run_job(
            "dataset_5xx_ingest", partition_key=THIRD_DAY, asset_selection=[dg.AssetKey(["5xx", "kept_set"])]
        )
        page.goto(f"{url}/runs/{unread_run.run_id}")
        page.get_by_text(f"5xx has no read of {THIRD_DAY}").first.wait_for()

        materialize_partition(page, command.wait_for_stderr(r"http\S+/asset-groups/\S+")[0], THIRD_DAY)
        page.goto(f"{url}/runs/{deployment.explain_record('mistyped').run_id}")
        page.get_by_text("no record with this id was found in 5xx").wait_for()
        assert "Stack Trace" not in page.locator("body").inner_text()

        assert wait_for_successful_run(instance, NEXT_DAY).tags["dagster/sensor_name"] == "dataset_5xx_ledger"
        open_check(page, f"{url}/assets/5xx/kept_set", "verdict")
        location = re.search(r"location (.*)", read_check_metadata(page, NEXT_DAY))[1]
        assert f"logs/5xx-{NEXT_DAY}.jsonl:7" in location and f"logs/5xx-{THIRD_DAY}.jsonl:31" in location
        # No day assesses `provenance`, although a run has planned it.
        open_check(page, f"{url}/assets/5xx/raw_reads", "provenance")
        assert read_bar_colors(page, 3) == ["gray"] * 3
        page.get_by_text("Succeeded", exact=True).wait_for()

        page.goto(f"{url}/runs/{deployment.explain_record(f'{THIRD_DAY}-6').run_id}")
        # The refresh needs only the ingest's commit, so it can finish before the ingest's run does.
        ingest_run = wait_for_successful_run(instance, THIRD_DAY)
        assert ingest_run.run_id in page.get_by_text(f"logs/5xx-{THIRD_DAY}.jsonl:7").inner_text()
        source_cell = page.get_by_role("cell", name=f"logs/5xx-{THIRD_DAY}.jsonl", exact=True)
        assert source_cell.bounding_box()["height"] < MAX_ONE_LINE_HEIGHT


def build_rough_demo(directory, monkeypatch):
    """Build the demo with only its dataset `timing-rough`, and without HTML reports."""
    demo.write_project(directory)
    settings_file = directory / "readiness.yaml"
    marker_line, settings_text = settings_file.read_text().split("\n", 1)
    settings = {"datasets": {"timing-rough": yaml.safe_load(settings_text)["datasets"]["timing-rough"]}}
    settings_file.write_text(f"{marker_line}\n{yaml.safe_dump(settings)}")
    rough_arrivals = [arrival for arrival in arrivals.generate_arrivals() if arrival.dataset_name == "timing-rough"]
    monkeypatch.setattr(arrivals, "generate_arrivals", lambda: rough_arrivals)
    monkeypatch.setattr(slow_requests, "generate_arrivals", list)
    monkeypatch.setattr(demo, "_write_reports", lambda _: {})
    demo.build_demo(directory)


@pytest.mark.extended
def test_demo_shows_failed_days_and_recovers_from_wipe(tmp_path, page, monkeypatch):
    build_rough_demo(tmp_path, monkeypatch)
    day_reports = readiness.open(tmp_path)["timing-rough"].report().days
    failed_days = [str(day.day) for day in day_reports if day.verdict == "fail"]
    drift_results = [check.result for day in day_reports for check in day.checks if check.id == "drift"]
    assert set(drift_results) == {"not_assessed", "pass", "warn"}

    with start_ui(tmp_path) as (command, url), open_instance(tmp_path) as instance:
        assets_url = f"{url}/assets/timing-rough"
        command.wait_for_stderr("timing-rough: 5 of 14 days failed(.|\n)*2026-09-12")
        day_urls = dict(re.findall(r"^  (2026\S+)  (http\S+)", command.stderr_text, re.MULTILINE))
        assert list(day_urls) == failed_days
        page.goto(day_urls["2026-09-06"])
        assert read_metadata_row(page, "1.2 location").endswith("logs/timing-rough/2026-09-06.php, line 15")
        assert "already running" in run_cli("ui", "--port", httpx.URL(url).port, cwd=tmp_path).stderr

        page.goto(f"{assets_url}/readiness_report")
        linked_days = page.get_by_role("row", name="failed_days").get_by_role("link")
        assert wait_until(linked_days.all_inner_texts) == failed_days[::-1]
        open_check(page, f"{assets_url}/kept_set", "verdict")
        assert read_bar_colors(page, 14) == ["red" if day.verdict == "fail" else "green" for day in day_reports]
        open_check(page, f"{assets_url}/kept_set", "drift")
        assert read_bar_colors(page, 14) == [
            "gray" if result == "not_assessed" else "green" for result in drift_results
        ]

        instance.wipe_assets([dg.AssetKey(["timing-rough", "kept_set"])])
        check_key = dg.AssetCheckKey(dg.AssetKey(["timing-rough", "kept_set"]), "no_failed_days")
        wait_until(lambda: instance.get_latest_asset_check_evaluation_record(check_key))
        page.goto(f"{assets_url}/kept_set")
        page.get_by_text("647", exact=True).wait_for()
        page.goto(command.wait_for_stderr(r"http\S+/asset-groups/timing_rough")[0])
        red_nodes = page.locator("[class*=minimalAssetNodeBox][style*=accent-red]")
        wait_until(lambda: sorted(red_nodes.all_inner_texts()) == ["kept_set", "readiness_report"])


def test_port_in_use_and_invalid_dagster_yaml_exit_without_traceback(workspace):
    with reserve_server_port() as port:
        with socket.create_server(("127.0.0.1", port)):
            process = workspace.run_cli("ui", "--port", port)
        assert (process.returncode, "choose another with --port" in process.stderr) == (2, True)
        (workspace.directory / "dagster.yaml").write_text("run_monitoring: {enabeld: true}\n")
        process = workspace.run_cli("ui", "--port", port)
    assert (process.returncode, "enabeld" in process.stderr, "Traceback" in process.stderr) == (2, True, False)
