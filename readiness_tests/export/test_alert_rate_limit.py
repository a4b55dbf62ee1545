"""Alerts to a webhook with a rate limit. The webhook and the sink's `sleep` both use the workspace's clock.

No day has a file, so each day that is ingested fails, and raises one alert.
"""

import pytest

from readiness.export import alert_sink
from readiness.export.webhook import post_json
from readiness_tests.support.processes import TIMEOUT_SECONDS, WebhookServer
from readiness_tests.support.workspace import DAY, THIRD_DAY

RESPONSE_DATE = "Thu, 10 Sep 2026 00:00:00 GMT"


class RateLimitedWebhook(WebhookServer):
    """Accepts one request in each `interval_seconds`."""

    def __init__(self, workspace):
        super().__init__()
        self.workspace, self.interval_seconds, self.next_time = workspace, 1, 0

    def choose_response(self):
        if self.workspace.now < self.next_time:
            return 429, {"Retry-After": str(self.interval_seconds)}
        self.next_time = self.workspace.now + self.interval_seconds * 1_000_000
        return 200, {}


@pytest.fixture
def webhook(workspace, monkeypatch):
    monkeypatch.setattr(alert_sink, "sleep", lambda seconds: workspace.advance_clock(seconds=seconds))
    with RateLimitedWebhook(workspace) as server:
        workspace.write_settings(alert={"webhook": server.url}, start="2026-08-23")
        yield server


def list_alerted_days(server):
    return [alert["day"] for alert in server.accepted_alerts]


def test_one_ingest_delivers_every_alert_in_order(workspace, webhook):
    report = workspace.events.ingest()
    assert len(report.days) == 12
    assert list_alerted_days(webhook) == [str(day.day) for day in report.days]


def test_long_pause_is_not_waited_for_and_other_processes_observe_it(workspace, webhook, caplog):
    webhook.interval_seconds, start_time = 600, workspace.now
    workspace.events.ingest(start=DAY)
    assert (workspace.now, webhook.request_count) == (start_time, 2)
    assert "rate-limited for another 600 s" in caplog.text
    workspace.reopen()
    workspace.ingest()
    assert webhook.request_count == 2
    workspace.advance_clock(minutes=10)
    workspace.ingest()
    assert len(webhook.accepted_alerts) == 2


def test_webhook_that_always_refuses_delays_ingest_by_one_minute(workspace, webhook):
    webhook.choose_response, start_time = lambda: (429, {"Retry-After": "20"}), workspace.now
    workspace.events.ingest(day=DAY)
    assert (workspace.now - start_time, webhook.request_count) == (60_000_000, 4)


def test_long_running_process_waits_only_at_shutdown(workspace, webhook):
    writer, start_time = workspace.events.writer, workspace.now
    with writer.post_commit_runner.throttle_sinks():
        workspace.events.ingest(start=DAY)
        assert (workspace.now, list_alerted_days(webhook)) == (start_time, [DAY])
        workspace.advance_clock(seconds=1)
        writer.run_periodic_tasks()
        assert len(webhook.accepted_alerts) == 2
    assert list_alerted_days(webhook)[2:] == [THIRD_DAY]


@pytest.mark.parametrize(
    ("status", "headers", "expected_seconds"),
    [
        (429, {"Retry-After": "2.5"}, 2.5),
        (429, {"Retry-After": "Thu, 10 Sep 2026 00:00:30 GMT", "Date": RESPONSE_DATE}, 30),
        (429, {"Retry-After": "Thu Sep 10 00:00:30 2026", "Date": RESPONSE_DATE}, 30),
        (429, {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 1),
        *((429, {"Retry-After": value}, 1) for value in ("0", "-5", "nan", "soon")),
        (429, {}, 1),
        (503, {"Retry-After": "7"}, 7),
        (503, {}, None),
        (500, {"Retry-After": "7"}, None),
    ],
)
def test_retry_after_is_seconds_or_http_date(status, headers, expected_seconds):
    with WebhookServer() as server:
        server.choose_response = lambda: (status, headers)
        assert post_json(server.url, {}, TIMEOUT_SECONDS) == (f"status {status}", expected_seconds)
