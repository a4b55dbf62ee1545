"""The webhook gets one alert when a day starts to fail and one when it recovers, and never fails an ingest."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import readiness
from readiness.common.tuning import Tuning
from readiness.export import alert_sink
from readiness.export.webhook import TIMEOUT_FAILURE, post_json
from readiness_tests.support.processes import TIMEOUT_SECONDS, reserve_closed_port, wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, encode_lines, make_record, read_all_stored_bytes


@pytest.fixture
def webhook(workspace, webhook_server):
    """A webhook server that `workspace` sends its alerts to."""
    configure_alerts(workspace, webhook_server)
    return webhook_server


def configure_alerts(workspace, server, **dataset_settings):
    workspace.write_settings(alert={"webhook": server.url}, **dataset_settings)


def list_alerted_verdicts(server):
    return [(alert["day"], alert["verdict"]) for alert in server.accepted_alerts]


def test_day_alerts_once_on_failure_and_once_on_recovery(workspace, webhook):
    workspace.write_log(NEXT_DAY, make_record("b"))
    workspace.ingest(NEXT_DAY)
    failed_report = workspace.ingest()
    workspace.ingest()
    (alert,) = webhook.accepted_alerts
    assert alert == {
        "text": f"events {DAY} fails reads_usable",
        "dataset": "events",
        "day": DAY,
        "verdict": "fail",
        "checks": [{"id": "reads_usable", "result": "fail", "seen": "0 usable reads, 1 missing"}],
        "stops": [],
        "anomalies": [],
        "aggregates": [],
        "consumers": [],
        "commit": failed_report.commit,
    }
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.ingest()
    assert list_alerted_verdicts(webhook) == [(DAY, "fail"), (DAY, "pass")]


def test_conflict_alerts_for_earlier_day_and_withdrawal_alerts_its_recovery(workspace, webhook):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("a", 2))
    workspace.ingest()
    workspace.ingest(NEXT_DAY)
    assert list_alerted_verdicts(webhook) == [(DAY, "fail"), (NEXT_DAY, "fail")]
    workspace.events.withdraw(2, why="test")
    assert list_alerted_verdicts(webhook)[2] == (DAY, "pass")


def test_pending_day_that_ends_below_min_records_alerts_without_new_commit_to_it(workspace, webhook_server):
    configure_alerts(workspace, webhook_server, files=None, start=None, end=None, expect={"min_records": 2})
    first_result = workspace.events.writer.ingest_content(encode_lines(make_record("a")), source_name="request")
    assert not webhook_server.accepted_alerts
    workspace.advance_clock(days=1)
    workspace.events.writer.ingest_content(encode_lines(make_record("b")), source_name="request")
    assert list_alerted_verdicts(webhook_server) == [(str(first_result.day), "fail")]


@pytest.mark.parametrize("is_read_in_time", [True, False])
def test_day_that_awaits_its_final_read_alerts_only_after_two_hours(workspace, webhook, is_read_in_time):
    workspace.set_time(f"{DAY}T10:00:00Z")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    workspace.set_time(f"{NEXT_DAY}T01:30:00Z")
    assert workspace.events.report(day=DAY).verdict == "fail"
    workspace.events.writer.run_periodic_tasks()
    assert not webhook.accepted_alerts
    if is_read_in_time:
        workspace.ingest()
    workspace.advance_clock(hours=2)
    workspace.events.writer.run_periodic_tasks()
    workspace.ingest()
    assert list_alerted_verdicts(webhook) == ([] if is_read_in_time else [(DAY, "fail"), (DAY, "pass")])


def test_alert_omits_keys_and_values_of_rejected_records(workspace, webhook):
    workspace.write_log(DAY, make_record("a", "private-value", private_key=1))
    workspace.ingest()
    assert list_alerted_verdicts(webhook) == [(DAY, "fail")]
    assert "private" not in str(webhook.accepted_alerts)


def test_error_status_does_not_fail_ingest_and_next_ingest_retries(workspace, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    webhook.status = 500
    workspace.write_log(DAY, make_record("a"), b"{\n")
    assert workspace.ingest().counts.kept == 1
    assert "not delivered (status 500)" in caplog.text
    webhook.status = 200
    workspace.write_log(NEXT_DAY, make_record("b"))
    workspace.ingest(NEXT_DAY)
    assert list_alerted_verdicts(webhook) == [(DAY, "fail")]
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "127.0.0.1:no-port"])
def test_unreachable_webhook_keeps_exit_status_and_url_is_not_shown_or_stored(workspace, address):
    workspace.write_log(DAY, make_record("a", "invalid"))
    with reserve_closed_port() as port:
        workspace.write_settings(alert={"webhook": f"http://{address.format(port=port)}/s3cret"})
        process = workspace.run_cli("ingest", "--day", DAY, "--json")
    assert process.returncode == 1
    assert "was not delivered" in process.stderr
    assert "s3cret" not in process.stdout + process.stderr
    assert b"s3cret" not in read_all_stored_bytes(workspace.directory / ".readiness")


def test_blocked_webhook_does_not_block_other_writers_and_alerts_stay_in_order(any_workspace, webhook_server):
    workspace = any_workspace
    configure_alerts(workspace, webhook_server)
    other_project = readiness.open(workspace.directory, clock=lambda: workspace.now, tuning=workspace.tuning)
    webhook_server.may_respond.clear()
    with ThreadPoolExecutor() as executor:
        blocked_ingest = executor.submit(workspace.ingest)
        wait_until(lambda: webhook_server.request_count)
        workspace.write_log(DAY, make_record("a"))
        assert other_project["events"].ingest(day=DAY).verdict == "pass"
        assert not blocked_ingest.done() and webhook_server.request_count == 1
        webhook_server.may_respond.set()
        blocked_ingest.result()
    assert list_alerted_verdicts(webhook_server) == [(DAY, "fail"), (DAY, "pass")]


def test_timeout_pauses_alerts_for_one_minute(workspace, webhook):
    workspace.set_tuning(alert_timeout_seconds=0.2)
    webhook.status = 500
    webhook.may_respond.clear()
    workspace.ingest()
    wait_until(lambda: webhook.request_count)
    # `set_tuning` would reopen the project, which ends the pause.
    workspace.project.ledger.tuning = Tuning(alert_timeout_seconds=TIMEOUT_SECONDS)
    webhook.status = 200
    webhook.may_respond.set()
    workspace.events.ingest(day=DAY)
    assert webhook.request_count == 1
    workspace.ingest()  # This advances the clock by one minute.
    assert list_alerted_verdicts(webhook) == [(DAY, "fail")]


def test_alert_of_interrupted_writer_is_sent_after_its_lease_expires(workspace, webhook, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(alert_sink, "post_json", raise_interrupt)
        workspace.ingest()
    workspace.ingest()
    assert list_alerted_verdicts(webhook) == [(DAY, "fail")]


def test_timeout_of_http_client_counts_as_timeout(webhook_server, monkeypatch):
    """The client's timeout comes first if the calling thread stalls."""
    webhook_server.may_respond.clear()
    join_thread = threading.Thread.join
    monkeypatch.setattr(threading.Thread, "join", lambda thread, timeout=None: join_thread(thread))
    assert post_json(webhook_server.url, {}, timeout_seconds=0) == TIMEOUT_FAILURE
