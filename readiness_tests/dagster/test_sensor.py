"""The sensor that materializes a day (partition) again after a commit has changed it.

To *refresh* a day is to materialize its assets from the stored data, without ingesting. `kept_set` has the valid,
deduplicated records, and `readiness_report` the day's verdict. `workspace` is a temporary project with a clock that the
test moves and one dataset, `events`, whose records have a string `id` and an integer `n`, so `make_record("b", "text")`
is invalid. `deployment` runs the project's Dagster definitions in the test process, with one partition for each day.
"""

import dagster as dg
import pytest

from readiness_tests.dagster.deployment import (
    Deployment,
    get_asset_key,
    get_error_text,
    get_materializations,
    get_metadata_value,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record, read_all_stored_bytes


@pytest.fixture
def bulk_refresh(monkeypatch):
    """The sensor writes the events of stale days itself, as it does for more than 10, and requests no runs."""
    monkeypatch.setattr("readiness.dagster.sensor._MAX_RUNS_PER_TICK", 0)


def test_sensor_refreshes_changed_days_without_committing(workspace, deployment):
    cursor = None
    workspace.sync_clock()

    def run_tick():
        """Run the requested refreshes. Return the verdict and the kept row count by day."""
        nonlocal cursor
        commit_count, tick = len(workspace.project.audit()), deployment.evaluate_sensor(cursor)
        cursor = tick.cursor
        results = {}
        for request in tick.run_requests:
            run = deployment.run_request("events_refresh", request)
            verdict = get_metadata_value(run, "readiness_report", "verdict")
            results[request.partition_key] = (
                verdict,
                get_metadata_value(run, "kept_set", "dagster/partition_row_count"),
            )
        assert len(workspace.project.audit()) == commit_count
        return results

    assert run_tick() == {}
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    deployment.materialize_day()
    assert run_tick() == {}
    # The id `a` now has two contents, which excludes it and fails both days.
    workspace.write_log(NEXT_DAY, make_record("a", 2))
    workspace.ingest(NEXT_DAY)
    assert run_tick() == {DAY: ("fail", 1), NEXT_DAY: ("fail", 0)}
    assert run_tick() == {}
    workspace.events.withdraw(2, why="sent in error")  # Revokes the second read, that of NEXT_DAY.
    assert run_tick()[DAY] == ("pass", 2)
    assert run_tick() == {}


def test_sensor_commits_edited_settings_and_refreshes_their_days(workspace, deployment):
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"))
    deployment.materialize_day()
    workspace.write_settings(tolerate={"records_valid": 0.5})
    (request,) = deployment.evaluate_sensor().run_requests
    assert (
        get_metadata_value(deployment.run_request("events_refresh", request), "readiness_report", "verdict") == "warn"
    )
    assert workspace.project.audit()[-1]["action"] == "settings"


def test_dagster_files_and_output_have_no_erased_id_after_next_tick(workspace, tmp_path, capfd):
    (dagster_home := tmp_path / "dagster_home").mkdir()
    with dg.DagsterInstance.local_temp(str(dagster_home), overrides={"telemetry": {"enabled": False}}) as instance:
        deployment = Deployment(workspace.directory, instance)
        workspace.write_log(DAY, make_record("person-1"), make_record("person-2", "text"))
        deployment.materialize_day()
        assert b"person-" not in read_all_stored_bytes(dagster_home)
        run = deployment.explain_record("person-1")
        assert any("person-1" in entry.user_message for entry in instance.all_logs(run.run_id))
        workspace.run_cli("erase", "--where", "_rd_id = 'person-1'", "--why", "request")
        deployment.evaluate_sensor()
        assert b"person-" not in read_all_stored_bytes(dagster_home)
    assert "person-" not in "".join(capfd.readouterr())


def test_sensor_retries_failed_refresh_with_new_run_key(workspace, deployment):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    first_tick = deployment.evaluate_sensor()
    first_request = first_tick.run_requests[0]
    settings_file = workspace.directory / "readiness.yaml"
    renamed_file = settings_file.rename(workspace.directory / "renamed.yaml")
    assert not deployment.run_request("events_refresh", first_request).success
    renamed_file.rename(settings_file)
    (retry_request,) = deployment.evaluate_sensor(first_tick.cursor).run_requests
    assert retry_request.partition_key == DAY
    assert retry_request.run_key != first_request.run_key


def test_bulk_refresh_replaces_results_after_withdrawal_and_wipe(workspace, deployment, bulk_refresh):
    def run_ticks(cursor=None):
        """The second tick finds no stale day, and advances the cursor."""
        return deployment.evaluate_sensor(deployment.evaluate_sensor(cursor).cursor).cursor

    workspace.write_log(DAY, make_record("a", "text"))
    workspace.write_log(NEXT_DAY, make_record("b"))
    workspace.sync_clock()
    workspace.events.ingest(start=DAY, end=NEXT_DAY)
    cursor = run_ticks()
    assert deployment.get_check_statuses("validated_records", "records_valid") == {DAY: "FAILED", NEXT_DAY: "SUCCEEDED"}

    workspace.events.withdraw(1, why="sent in error")
    cursor = run_ticks(cursor)
    assert deployment.get_check_statuses("validated_records", "records_valid") == {NEXT_DAY: "SUCCEEDED"}

    deployment.instance.wipe_assets([get_asset_key("kept_set")])
    deployment.evaluate_sensor(cursor)
    assert deployment.get_check_statuses("kept_set", "verdict") == {DAY: "FAILED", NEXT_DAY: "SUCCEEDED"}

    data_version = deployment.fetch_latest_materialization("kept_set", NEXT_DAY).tags["dagster/data_version"]
    run = deployment.materialize_day(NEXT_DAY, ["kept_set"])
    assert get_materializations(run)["kept_set"].tags["dagster/data_version"] == data_version


@pytest.mark.parametrize("damaged_day", [DAY, THIRD_DAY])
def test_bulk_refresh_leaves_damaged_day_to_its_own_run(workspace, deployment, monkeypatch, damaged_day):
    monkeypatch.setattr("readiness.dagster.sensor._MAX_RUNS_PER_TICK", 1)
    for day in (DAY, NEXT_DAY, THIRD_DAY):
        workspace.write_log(day, make_record(day))
    workspace.sync_clock()
    workspace.events.ingest(start=DAY, end=THIRD_DAY)
    next(workspace.directory.rglob(f"{damaged_day}/index-*")).unlink()

    (request,) = deployment.evaluate_sensor().run_requests
    assert request.partition_key == damaged_day
    intact_days = {DAY, NEXT_DAY, THIRD_DAY} - {damaged_day}
    assert deployment.get_check_statuses("kept_set", "verdict") == dict.fromkeys(intact_days, "SUCCEEDED")
    assert deployment.get_check_statuses("readiness_report", "verdict").keys() == intact_days
    assert "is missing" in get_error_text(deployment.run_request("events_refresh", request))

    monkeypatch.setattr("readiness.dagster.sensor._MAX_RUNS_PER_TICK", 0)
    run_count = deployment.instance.get_runs_count()
    deployment.evaluate_sensor()
    assert deployment.instance.get_runs_count() == run_count


def test_sensor_repairs_overview_after_concurrent_or_canceled_run_and_keeps_failure(workspace, deployment, monkeypatch):
    workspace.write_log(DAY, make_record("a"), make_record("b", "text"))
    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.sync_clock()
    deployment.materialize_day()
    with monkeypatch.context() as patch:  # The second run reads the totals before the first has written its day.
        patch.setattr("readiness.dagster.overview.read_partition_metadata", lambda *_: [])
        assert get_metadata_value(deployment.materialize_day(NEXT_DAY), "kept_set", "dagster/row_count") == 1

    cursor = deployment.evaluate_sensor().cursor
    assert deployment.fetch_latest_materialization("kept_set").metadata["dagster/row_count"].value == 2
    check_key = dg.AssetCheckKey(get_asset_key("kept_set"), "no_failed_days")
    instance, job = deployment.instance, deployment.definitions.resolve_job_def("events_ingest")
    assert instance.get_latest_asset_check_evaluation_record(check_key).status.value == "FAILED"
    cursor = deployment.evaluate_sensor(cursor).cursor
    assert instance.get_runs_count() == 3

    for end_run, expected_status in [(instance.report_run_canceled, "FAILED"), (instance.report_run_failed, "PLANNED")]:
        end_run(instance.create_run_for_job(job, tags={"dagster/partition": NEXT_DAY}))
        cursor = deployment.evaluate_sensor(cursor).cursor
        assert instance.get_latest_asset_check_evaluation_record(check_key).status.value == expected_status
