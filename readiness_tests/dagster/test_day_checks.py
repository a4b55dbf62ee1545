"""The checks `aggregates`, `volume`, `drift` and `freshness` as asset checks."""

from readiness_tests.dagster.deployment import (
    get_asset_key,
    get_check_evaluations,
    get_check_metadata,
    get_metadata_value,
)
from readiness_tests.support.drifting_feed import BASELINE_DAYS, DRIFT_DAY, NEW_CATEGORY, write_drifting_feed


def test_backfill_refreshes_later_day_whose_events_have_no_record_value(workspace, deployment, monkeypatch):
    check = "max(length(note)) < 5"
    workspace.write_contract(aggregates=[{"name": "short-notes", "by": "note", "check": check, "level": "warn"}])
    workspace.write_settings(end=DRIFT_DAY)
    write_drifting_feed(workspace)
    workspace.events.ingest(start=BASELINE_DAYS[1])
    with monkeypatch.context() as patch:
        patch.setattr("readiness.dagster.sensor._MAX_RUNS_PER_TICK", 0)  # Writing events is faster than runs.
        cursor = deployment.evaluate_sensor().cursor
    tick = deployment.evaluate_sensor(cursor)
    assert not tick.run_requests

    workspace.ingest(BASELINE_DAYS[0])  # The seventh day of the baseline.
    tick = deployment.evaluate_sensor(tick.cursor)
    assert [request.partition_key for request in tick.run_requests] == [BASELINE_DAYS[0], DRIFT_DAY]
    run = deployment.run_request("events_refresh", tick.run_requests[1])
    results = {
        check_id: (evaluation.passed, evaluation.metadata["result"].value)
        for check_id, evaluation in get_check_evaluations(run).items()
        if evaluation.asset_key == get_asset_key("kept_set") and check_id in ("aggregates", "volume", "drift")
    }
    assert results == {"aggregates": (True, "warn"), "volume": (True, "pass"), "drift": (True, "warn")}
    assert "readiness acknowledge events" in get_check_metadata(run, "kept_set", "drift")["1.2 next step"]
    assert "readiness acknowledge events" in get_metadata_value(run, "readiness_report", "report")
    report = workspace.events.report(day=DRIFT_DAY)
    assert report.anomalies[0].group == report.aggregates[0].examples[0].key[0] == NEW_CATEGORY
    assert NEW_CATEGORY not in repr(deployment.instance.all_logs(run.run_id))
    assert [request.partition_key for request in deployment.evaluate_sensor(tick.cursor).run_requests] == [
        BASELINE_DAYS[0]
    ]
