"""Dagster's daemon and two Celery workers, on real PostgreSQL, Redis and S3 servers.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`, so `make_record("b", "text")` is invalid. It ingests the files in one process, as the
reference for `cluster`, a second such project. Two records with one id are a *repeat* if they are identical, and
otherwise a *conflict* that excludes both. A report's `fingerprint` is a hash of its kept records.
"""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
import pytest
import yaml

from readiness.query.day_table_schemas import TABLE_NAMES
from readiness.scaffold import DAGSTER_FILES
from readiness_tests.support.lock_waits import LOCK_WAITER_COUNT_SQL
from readiness_tests.support.processes import wait_until
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, encode_lines, make_record

pytest.importorskip("dagster_celery")


def make_records(id_prefix):
    return [make_record(f"{id_prefix}{index}") for index in range(300)]


EXAMPLE_CONFIG = Path(__file__).parents[2] / "examples/scale-out.dagster.yaml"
RECORDS_BY_DAY = {
    DAY: [*make_records("a"), make_record("repeated"), make_record("conflicting", 1)],
    NEXT_DAY: [*make_records("b"), make_record("repeated"), make_record("rejected", "text")],
    THIRD_DAY: [*make_records("c"), make_record("conflicting", 2)],
}
ASSET_SELECTION = " ".join(f'{{path: ["events", "{table_name}"]}}' for table_name in TABLE_NAMES)
# What the UI's Materialize button sends.
BACKFILL_MUTATION = f"""mutation {{
  launchPartitionBackfill(backfillParams: {{assetSelection: [{ASSET_SELECTION}], allPartitions: true}}) {{ __typename }}
}}"""
WORKER_COMMAND = "celery -A dagster_celery.app worker --concurrency 1 --max-tasks-per-child 1 --disable-prefetch"


@contextmanager
def start_process_group(command, working_directory):
    """Run `command` in a new process group, which simulates one machine and is killed on exit."""
    program, *arguments = command.split()
    with (working_directory / f"{uuid.uuid4().hex}.log").open("wb") as log_file:
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=working_directory,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def get_process_group_id(instance, run):
    events = (entry.dagster_event for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT))
    start_event = next(event for event in events if event.message.startswith("Started process for run"))
    return os.getpgid(int(start_event.engine_event_data.metadata["pid"].value))


def write_dagster_files(project_directory, queue_name):
    """Write the example's instance config with shorter polling intervals, the workspace file and the mutation."""
    config = yaml.safe_load(EXAMPLE_CONFIG.read_text())
    config["run_launcher"]["config"]["default_queue"] = queue_name
    config["run_monitoring"]["poll_interval_seconds"] = 1
    config["run_queue"] = {"dequeue_interval_seconds": 1} | config.pop("concurrency")["runs"]
    (project_directory / "dagster.yaml").write_text(yaml.safe_dump(config))
    (project_directory / "workspace.yaml").write_text(DAGSTER_FILES["workspace.yaml"])
    (project_directory / "backfill.graphql").write_text(BACKFILL_MUTATION)


def test_distributed_backfill_matches_single_machine_after_worker_is_killed(
    workspace, tmp_path, monkeypatch, new_postgres, redis_url, s3
):
    s3_settings, filesystem, bucket = s3
    cluster = Workspace(tmp_path / "cluster", database=new_postgres(), storage=f"s3://{bucket}/ledger", s3=s3_settings)
    cluster.write_settings(files=f"s3://{bucket}/logs/{{day}}.jsonl")
    for day, records in RECORDS_BY_DAY.items():
        workspace.write_log(day, *records)
        with filesystem.open_output_stream(f"{bucket}/logs/{day}.jsonl") as upload:
            upload.write(encode_lines(*records))
    expected_report = workspace.events.ingest()

    queue_name = uuid.uuid4().hex
    write_dagster_files(cluster.directory, queue_name)
    monkeypatch.setenv("DAGSTER_HOME", str(cluster.directory))
    monkeypatch.setenv("DAGSTER_DATABASE", new_postgres().replace("postgresql:", "postgresql+psycopg2:"))
    monkeypatch.setenv("CELERY_BROKER_URL", redis_url)
    monkeypatch.setenv("CELERY_RESULT_BACKEND", redis_url)

    with dg.DagsterInstance.get() as instance, ExitStack() as processes:

        def start_command(command):
            return processes.enter_context(start_process_group(command, cluster.directory))

        def list_runs(status):
            return instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus(status)], job_name="__ASSET_JOB"))

        # While the test holds the write lock, each worker reads and validates its day, and then blocks on its commit.
        with cluster.events.context.repository.lock_catalog() as catalog:
            workers = [
                start_command(f"{WORKER_COMMAND} --queues {queue_name} --hostname {name}.{queue_name}")
                for name in ("one", "two")
            ]
            assert start_command("dagster-graphql --workspace workspace.yaml --file backfill.graphql").wait() == 0
            start_command("dagster-daemon run")
            wait_until(lambda: catalog.connection.exec_driver_sql(LOCK_WAITER_COUNT_SQL).scalar() == 2)
            runs_by_worker_pid = {get_process_group_id(instance, run): run for run in list_runs("STARTED")}
            assert runs_by_worker_pid.keys() == {worker.pid for worker in workers}
            os.killpg(workers[0].pid, signal.SIGKILL)
            killed_run_id = runs_by_worker_pid[workers[0].pid].run_id
            instance.add_run_tags(killed_run_id, {"dagster/max_runtime": "1"})  # Skips the one-hour timeout.
            (retry,) = wait_until(lambda: [run for run in instance.get_runs() if run.parent_run_id == killed_run_id])
            instance.add_run_tags(retry.run_id, {"dagster/max_runtime": "3600"})
        wait_until(lambda: len(list_runs("SUCCESS")) == len(RECORDS_BY_DAY))
        assert [run.run_id for run in list_runs("FAILURE")] == [killed_run_id]
        assert {entry["run_id"] for entry in cluster.project.audit()} == {run.run_id for run in list_runs("SUCCESS")}

    report = cluster.events.report()
    assert (report.fingerprint, report.counts) == (expected_report.fingerprint, expected_report.counts)
    assert (report.counts.kept, report.counts.repeats, report.counts.conflict_groups) == (901, 1, 1)
    assert not cluster.project.verify().problems
