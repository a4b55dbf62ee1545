"""The check `aggregates` on the days of a ledger. The records of `workspace` have `id`, `n`, `at` and `note`."""

import json

import pytest

import readiness
from readiness.common.errors import Refused
from readiness.query import snapshot_aggregates
from readiness.query.kept_rows import scan_kept_rows
from readiness.storage.derived_files import DerivedFiles
from readiness_tests.export.partitioned_outputs import PUBLISH_DIRECTORY, read_published_ids
from readiness_tests.server.test_app import VALIDATE_URL, run_server_thread
from readiness_tests.support.signing import session_keyring, signing_keys  # noqa: F401
from readiness_tests.support.workspace import (
    DAY,
    NEXT_DAY,
    SCHEMA,
    THIRD_DAY,
    Workspace,
    encode_lines,
    get_check_result,
    make_record,
    read_all_stored_bytes,
)

SMALL_SUM = {"name": "small-sum", "check": "sum(n) < 10"}
SECRET_NOTE = "confidential-note"


def list_day_results(report):
    return [get_check_result(day, "aggregates") for day in report.days]


@pytest.fixture(scope="module")
def ingested_template(tmp_path_factory):
    """Only NEXT_DAY violates the aggregate, in one of its two groups."""
    workspace = Workspace(tmp_path_factory.mktemp("aggregates"))
    workspace.write_contract(aggregates=[SMALL_SUM | {"by": "note"}], fields={"n": {"consumers": "billing"}})
    workspace.write_log(DAY, make_record("a", 6))
    workspace.write_log(NEXT_DAY, make_record("a", 6), make_record("b", 10, note=SECRET_NOTE), make_record("c", 6))
    workspace.write_log(THIRD_DAY, make_record("d", 6))
    workspace.events.ingest()
    return workspace


@pytest.fixture
def ingested_workspace(ingested_template, tmp_path):
    return ingested_template.copy_to(tmp_path / "project")


def test_each_day_is_assessed_on_its_own_kept_records(ingested_workspace):
    report = ingested_workspace.events.report()
    assert (report.verdict, list_day_results(report)) == ("fail", ["pass", "fail", "pass"])
    assert (report.checks[8].id, report.checks[8].seen) == ("aggregates", "small-sum: not met on 1 day")
    (violation,) = report.aggregates
    assert (str(violation.day), violation.consumers) == (NEXT_DAY, ["billing"])
    assert violation.examples[0].description == f"{SECRET_NOTE}: sum(n) = 10"
    assert SECRET_NOTE not in report.model_dump_json(exclude={"aggregates"})


def test_tolerate_is_share_of_groups(ingested_workspace):
    old_commit = ingested_workspace.events.report(day=NEXT_DAY).commit
    for tolerances, expected_result in [
        ({"small-sum": 0.49}, "fail"),
        ({"aggregates": 0.5}, "warn"),
        ({"aggregates": 1, "small-sum": 0}, "fail"),
        ({"small-sum": 0.5}, "warn"),
    ]:
        ingested_workspace.write_settings(tolerate=tolerances)
        report = ingested_workspace.events.report(day=NEXT_DAY)
        assert (report.verdict, report.aggregates[0].result) == (expected_result, expected_result), tolerances
    assert ingested_workspace.events.report(day=NEXT_DAY, commit=old_commit).verdict == "fail"


def test_report_scans_only_changed_days(ingested_workspace, monkeypatch):
    workspace, scanned_ids = ingested_workspace, []

    def record_scan(*arguments):
        for rows in scan_kept_rows(*arguments):
            scanned_ids.extend(rows["id"].to_pylist())
            yield rows

    first_report = workspace.events.report()
    monkeypatch.setattr(snapshot_aggregates, "scan_kept_rows", record_scan)
    assert (workspace.events.report(), scanned_ids) == (first_report, [])
    workspace.append_log(THIRD_DAY, make_record("c", 7))  # The conflict changes NEXT_DAY too.
    workspace.ingest(THIRD_DAY)
    scanned_ids.clear()
    assert workspace.events.report().aggregates[0].groups == 1
    assert scanned_ids == ["b"]


def test_verify_finds_wrong_stored_result(ingested_workspace):
    repository = ingested_workspace.events.context.repository
    report = ingested_workspace.events.report()
    assert not ingested_workspace.project.verify(recompute=True).problems
    with repository.read_catalog() as catalog:
        files, key = DerivedFiles(repository, catalog), ("aggregates", report.days[1].day)
        files.write_payloads({key: files.read_payload(key).replace(b'"failing_groups":1', b'"failing_groups":0')})
    (problem,) = ingested_workspace.project.verify(recompute=True).problems
    assert NEXT_DAY in problem


def test_erase_leaves_no_group_value(ingested_workspace):
    storage = ingested_workspace.events.context.repository.ledger.object_store.location
    ingested_workspace.events.erase(where="id = 'b'", why="request")
    assert SECRET_NOTE.encode() not in read_all_stored_bytes(ingested_workspace.directory / storage)
    assert list_day_results(ingested_workspace.events.report()) == ["pass"] * 3


def test_expire_leaves_no_group_value_and_ends_assessment(ingested_workspace):
    workspace = ingested_workspace
    cache_directory = workspace.directory / workspace.events.context.repository.ledger.object_store.location
    cache_directory /= "data/events/cache"
    assert SECRET_NOTE.encode() in read_all_stored_bytes(cache_directory)
    workspace.write_settings(retain="1d")
    workspace.advance_clock(days=2)
    workspace.set_tuning(removal_grace_seconds=0)  # The results are deleted together with the expired rows.
    workspace.events.expire(yes=True)
    assert SECRET_NOTE.encode() not in read_all_stored_bytes(cache_directory)
    assert list_day_results(workspace.events.report()) == ["not_assessed"] * 3


def test_quiet_day_is_assessed_and_missing_day_is_not(workspace):
    workspace.write_contract(aggregates=[{"name": "not-empty", "check": "count(*) > 0", "level": "warn"}])
    workspace.write_settings(missing="ok")
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, b"\n")
    assert list_day_results(workspace.events.ingest()) == ["pass", "warn", "not_assessed"]


def test_publish_withholds_day_once_it_is_over(workspace):
    workspace.write_contract(aggregates=[SMALL_SUM])
    workspace.write_settings(publish=PUBLISH_DIRECTORY)
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_log(DAY, make_record("a", 10))
    assert (list_day_results(workspace.ingest()), read_published_ids(workspace)) == (["not_assessed"], ["a"])
    workspace.advance_clock(days=2)
    assert (list_day_results(workspace.ingest()), read_published_ids(workspace)) == (["fail"], [])


def test_late_record_withholds_day_without_delay(workspace):
    workspace.write_contract(aggregates=[SMALL_SUM])
    workspace.write_settings(publish=PUBLISH_DIRECTORY)
    workspace.set_tuning(publish_pause_ratio=1e9)
    with workspace.events.writer.post_commit_runner.throttle_sinks():
        for record_id, expected_ids in (("a", ["a"]), ("b", [])):
            workspace.append_log(DAY, make_record(record_id, 6))
            workspace.ingest()
            assert read_published_ids(workspace) == expected_ids


def test_preview_matches_ingest_for_stored_and_revalidated_rows(workspace):
    workspace.write_log(DAY, make_record("a", 6), make_record("b", 6))
    workspace.write_log(NEXT_DAY, make_record("c", 6), make_record("d", 6, unlisted=1))
    workspace.write_log(THIRD_DAY, make_record("e", 6))
    workspace.events.ingest()
    workspace.get_log_path(DAY).unlink()
    workspace.write_contract(
        SCHEMA | {"properties": SCHEMA["properties"] | {"unlisted": {"type": "integer"}}},
        version="2.0.0",
        aggregates=[SMALL_SUM],
    )
    preview = workspace.events.preview(workspace.directory / "contract")
    assert [day.verdict_then for day in preview.days] == ["fail", "fail", "pass"]
    workspace.ingest(NEXT_DAY)
    assert preview.aggregates == workspace.events.report().aggregates


def test_report_and_http_validation_use_time_zone_of_dataset(workspace):
    records = [make_record("a", at=f"{DAY}T20:00:00Z")]
    workspace.write_contract(aggregates=[{"name": "evening", "check": "min(hour(_rd_event_time)) >= 18"}])
    workspace.write_log(DAY, *records)
    assert list_day_results(workspace.ingest()) == ["pass"]
    workspace.write_settings(timezone="America/Denver")
    assert list_day_results(workspace.ingest()) == ["fail"]
    with run_server_thread(workspace.project) as client:
        report = json.loads(client.post(VALIDATE_URL, content=encode_lines(*records)).content)
    assert report["aggregates"][0]["examples"][0]["observed"] == {"min(hour(_rd_event_time))": 14}


def test_release_needs_every_day_to_meet_aggregates(workspace, signing_keys, tmp_path):  # noqa: F811
    workspace.write_contract(aggregates=[SMALL_SUM])
    workspace.write_settings(tolerate={"small-sum": 1})
    workspace.set_time(f"{THIRD_DAY}T12:00:00Z")
    for day, count in ((DAY, 10), (NEXT_DAY, 1), (THIRD_DAY, 1)):
        workspace.write_log(day, make_record(day, count))
    assert workspace.events.ingest().verdict == "warn"
    with pytest.raises(Refused, match="small-sum: not met"):
        workspace.events.release(tmp_path / "release", key=signing_keys.producer, day=DAY)
    with pytest.raises(Refused, match=f"{THIRD_DAY}.*not over"):
        workspace.events.release(tmp_path / "release", key=signing_keys.producer, start=NEXT_DAY)
    workspace.events.release(tmp_path / "release", key=signing_keys.producer, day=NEXT_DAY)
    (contract_file,) = (tmp_path / "release").rglob("contract.yaml")
    assert readiness.load_contract(contract_file).spec.aggregates == workspace.events.contract.spec.aggregates
