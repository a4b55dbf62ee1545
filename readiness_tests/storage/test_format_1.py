"""A ledger written by the release at commit 2661e40 (storage format 1) opens with the same results.

The *ledger* is the project's store: a SQL database (the *catalog*) and Parquet files. format_1/ has that project, with
the datasets `events`, `inbound` and `queue` (a Redis stream), and expected.json has the results that the release
computed. The *audit head* is the hash of the last audit entry. A *tombstone* is the stored hash of an erased id, which
keeps that id from being ingested again.
"""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import redis
import yaml
from sqlalchemy import NullPool, create_engine

import readiness
from readiness.model.anomalies import ANOMALY_CHECKS
from readiness_tests.storage.format_1.results import collect_results
from readiness_tests.support.processes import reserve_closed_port

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
LAST_COMMIT = EXPECTED["audit log"][-1]["commit"]
OPEN_TIME = 1_789_002_000_000_000  # 2026-09-10T01:00:00Z, after the fixture's last commit.


def update_settings(project_directory, update):
    settings_path = project_directory / "readiness.yaml"
    settings = yaml.safe_load(settings_path.read_text())
    update(settings)
    settings_path.write_text(yaml.safe_dump(settings))


@pytest.fixture
def closed_port():
    with reserve_closed_port() as port:
        yield port


@pytest.fixture
def project_directory(tmp_path, new_database, closed_port, monkeypatch):
    """A copy of the fixture project, with its catalog restored on each database."""
    monkeypatch.setenv("FIXTURE_REDIS_URL", f"redis://127.0.0.1:{closed_port}")
    directory = shutil.copytree(FIXTURE_DIRECTORY / "project", tmp_path / "project")
    (directory / "ledger").rename(directory / ".readiness")
    if database_url := new_database():
        (directory / ".readiness/ledger.sqlite").unlink()
        engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
        with engine.begin() as connection:
            connection.connection.execute((FIXTURE_DIRECTORY / "postgresql.sql").read_text())
        update_settings(directory, lambda settings: settings.update(database=database_url))
    return directory


def open_project(project_directory):
    return readiness.open(project_directory, clock=lambda: OPEN_TIME)


def select_expected_keys(actual, expected):
    """Drop the object keys and the checks that later versions add, at any depth."""
    if isinstance(actual, list):
        actual = [item for item in actual if not (isinstance(item, dict) and item.get("id") in ANOMALY_CHECKS)]
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_expected_keys(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_expected_keys, actual, expected, strict=True))
    return actual


@pytest.mark.extended_with("postgresql")
def test_reports_exports_and_audit_log_are_unchanged_at_every_commit(project_directory):
    project = open_project(project_directory)
    assert project.verify(EXPECTED["audit head"]).problems == []
    results = collect_results(project)
    assert results.keys() == EXPECTED.keys()
    for name, expected in EXPECTED.items():
        assert select_expected_keys(results[name], expected) == expected, name


@pytest.mark.extended_with("sqlite")
def test_ingesting_unchanged_files_keeps_the_rows(project_directory):
    project = open_project(project_directory)
    for name in ("events", "inbound"):
        rows_before = project[name].kept(allow_failed=True).read_all()
        project[name].ingest()
        assert project[name].kept(allow_failed=True).read_all().equals(rows_before)
    new_entries = project.audit()[LAST_COMMIT:]
    changes = {(entry["dataset"], read["change"]) for entry in new_entries for read in entry["inputs"]}
    assert changes == {("events", "unchanged"), ("inbound", "judged_again")}  # The bundled base has a new version.
    assert project.verify(EXPECTED["audit head"]).problems == []


def test_new_records_meet_stored_ids_and_tombstones_and_are_published(project_directory):
    # In the fixture, `c` was erased. `b` is stored with other content, so the new record conflicts and retracts it.
    with (project_directory / "logs/2026-09-04.jsonl").open("a") as file:
        file.writelines(json.dumps({"id": record_id, "duration": 1}) + "\n" for record_id in ("c", "b", "new"))
    publish = {"path": "published", "include_failed": True}
    update_settings(project_directory, lambda settings: settings["datasets"]["events"].update(publish=publish))
    events = open_project(project_directory)["events"]
    events.ingest(day="2026-09-04")
    assert [events.explain(record_id).status for record_id in ("c", "b", "new")] == ["erased", "retracted", "kept"]
    assert "new" in pq.read_table(project_directory / "published/rd_day=2026-09-04/data.parquet")["id"].to_pylist()


def test_stream_resumes_from_the_stored_checkpoint(project_directory, redis_url, request, monkeypatch):
    # The checkpoint is tied to the stream's key, so parallel tests need separate Redis databases.
    stream_url = f"{redis_url}/{1 + request.node.callspec.indices['new_database']}"
    monkeypatch.setenv("FIXTURE_REDIS_URL", stream_url)
    with redis.Redis.from_url(stream_url) as client:
        client.delete("format-1-fixture")
        for number in (1, 2, 3):
            record = {"id": f"entry-{number}", "at": "2026-09-01T08:00:00Z", "duration": number}
            client.xadd("format-1-fixture", {"json": json.dumps(record)}, id=f"{number}-0")
    report = open_project(project_directory)["queue"].ingest()
    assert (report.verdict, report.counts.kept, report.counts.repeats) == ("pass", 4, 0)
