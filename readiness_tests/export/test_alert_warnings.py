"""The alerts for a day that warns: for a tolerated failure, an anomaly or an unmet aggregate."""

import pytest

from readiness.export.alert_payload import build_alert_payload
from readiness.model.ledger_rows import Cursor
from readiness_tests.export.test_alert_sink import configure_alerts, list_alerted_verdicts
from readiness_tests.reporting.test_anomalies import make_anomaly
from readiness_tests.support.drifting_feed import BASELINE_DAYS, DRIFT_DAY, NEW_CATEGORY, write_drifting_feed
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record

TOLERATE = {"records_valid": 0.5, "lines_open": 0.5}


def list_alert_texts(server):
    return [alert["text"] for alert in server.accepted_alerts]


def test_tolerated_failure_alerts_once_then_for_new_warning_and_for_recovery(workspace, webhook_server):
    configure_alerts(workspace, webhook_server, tolerate=TOLERATE)
    for lines in ([make_record("a"), make_record("b", "text")], [make_record("c")], [b"{\n"]):
        workspace.append_log(DAY, *lines)
        workspace.ingest()
    workspace.write_log(DAY, make_record("a"), make_record("b"), make_record("c"))
    workspace.ingest(replace=True, why="corrected")
    assert list_alert_texts(webhook_server) == [
        f"events {DAY} warns records_valid",
        f"events {DAY} warns lines_open, records_valid",
        f"events {DAY} has recovered: pass",
    ]


def test_failed_day_does_not_alert_for_new_warning_until_it_recovers(workspace, webhook_server):
    configure_alerts(workspace, webhook_server, tolerate=TOLERATE, expect={"min_records": 3})
    for record in (make_record("a"), make_record("b", "text"), make_record("c")):
        workspace.append_log(DAY, record)
        workspace.ingest()
    assert list_alert_texts(webhook_server) == [
        f"events {DAY} fails reads_usable",
        f"events {DAY} has recovered: warn; warns records_valid",
    ]


def test_quiet_day_and_pending_day_without_records_do_not_alert(workspace, webhook_server):
    configure_alerts(workspace, webhook_server)
    workspace.set_time(f"{NEXT_DAY}T10:00:00Z")
    workspace.write_log(DAY, b"\n")
    report = workspace.events.ingest(start=DAY, end=NEXT_DAY)
    assert [(day.status, day.verdict) for day in report.days] == [("quiet", "warn"), ("pending", "warn")]
    assert not webhook_server.accepted_alerts


def test_backfill_alerts_for_anomaly_of_later_day_without_its_value(workspace, webhook_server):
    workspace.write_contract(
        fields={"id": {}, "n": {}, "at": {}, "written": {}, "note": {"consumers": ["churn-model"]}}
    )
    configure_alerts(workspace, webhook_server, end=DRIFT_DAY)
    write_drifting_feed(workspace)
    workspace.events.ingest(start=BASELINE_DAYS[1])
    assert not webhook_server.accepted_alerts
    workspace.ingest(BASELINE_DAYS[0])
    (anomaly,) = workspace.events.report(day=DRIFT_DAY).anomalies
    (alert,) = webhook_server.accepted_alerts
    assert alert["text"] == f"events {DRIFT_DAY} warns drift\n`{anomaly.message}`\nConsumers: `churn-model`"
    assert alert["anomalies"] == [anomaly.model_dump(mode="json") | {"group": None}]
    assert anomaly.group == NEW_CATEGORY
    assert NEW_CATEGORY not in str(alert)
    workspace.events.acknowledge(day=DRIFT_DAY, why="a new product")
    assert list_alerted_verdicts(webhook_server) == [(DRIFT_DAY, "warn"), (DRIFT_DAY, "pass")]


def test_each_unmet_aggregate_alerts_without_its_groups(workspace, webhook_server):
    aggregates = [
        {"name": f"under-{limit}", "by": "note", "check": f"count(*) < {limit}", "level": "warn"} for limit in (2, 4)
    ]
    workspace.write_contract(aggregates=aggregates)
    configure_alerts(workspace, webhook_server)
    for record_ids in ("ab", "c", "d"):
        workspace.append_log(DAY, *(make_record(record_id, note="private") for record_id in record_ids))
        workspace.ingest()
    names = [[violation["name"] for violation in alert["aggregates"]] for alert in webhook_server.accepted_alerts]
    assert names == [["under-2"], ["under-2", "under-4"]]
    assert "private" not in str(webhook_server.accepted_alerts)


@pytest.mark.parametrize("has_new_record", [False, True])
def test_upgrade_alerts_for_old_warning_only_if_its_day_changes(workspace, webhook_server, has_new_record):
    workspace.write_settings(tolerate={"records_valid": 0.6})
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"))
    commit = workspace.ingest().commit
    with workspace.events.context.repository.lock_catalog() as catalog:
        catalog.set_cursor("alert", DAY, Cursor(commit, ""))  # What the earlier release stored for a day that warns.
    configure_alerts(workspace, webhook_server, tolerate=TOLERATE)  # New settings invalidate every day.
    if has_new_record:
        workspace.append_log(DAY, make_record("c"))
    workspace.ingest()
    assert len(webhook_server.accepted_alerts) == has_new_record
    workspace.append_log(DAY, b"{\n")
    workspace.ingest()
    assert len(webhook_server.accepted_alerts) == has_new_record + 1


def test_payload_keeps_file_name_and_text_has_no_chat_markup(workspace):
    anomaly = make_anomaly(metric="file_records", group="web-3.jsonl", message="`<!channel> @all\nabsent")
    report = workspace.ingest().model_copy(update={"anomalies": [anomaly]})
    payload = build_alert_payload(anomaly.day, report, has_recovered=False)
    assert payload["anomalies"][0]["group"] == "web-3.jsonl"
    _, line = payload["text"].splitlines()
    assert line[0] == line[-1] == "`"
    assert not set(line[1:-1]) & set("`<>@")
