"""Benchmarks of the point-in-time join, `assess` and `score`. Each yields Markdown table rows."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import duckdb
import yaml

import readiness
from benchmarks.inputs import CONTRACTS_DIRECTORY, DAY, FLAT_RECORDS
from benchmarks.jobs import READINESS_EXECUTABLE, BenchmarkContext
from benchmarks.measurement import BENCHMARKS_DIRECTORY, Job, format_row

_LAST_DAY, _DAY_COUNT = "2026-09-10", 10
_RECORDS_PER_KEY, _RECORDS_PER_ENTITY = 100, 10
# Flat records with distinct event times. Each is in the file of its own day, but a tenth come up to three days late.
_RECORDS_QUERY = f"""
    with timed as (
        select i, to_microseconds((i * ({_DAY_COUNT} * 86400e6 / $count))::bigint) as elapsed from range($count) t (i)
    )
    select md5(i::text)[:16] as event_id, timestamptz '{DAY} 00:00:00+00' + elapsed as "at",
           (hash(i) % ($count // {_RECORDS_PER_KEY} + 1))::bigint as "user",
           ['view', 'cart', 'order', 'refund'][1 + i % 4] as kind, 1 + hash(i + 1) % 10000 / 100 as amount,
           if(i % 5 = 0, 0.5::double, null) as discount, i % 3 = 0 as paid,
           least("at"::date + if(i % 10 = 0, 1 + i % 3, 0)::int, '{_LAST_DAY}') as day,
           day::timestamptz + interval 25 hour as available_at
    from timed"""
_ENTITIES_QUERY = f"""
    select i as request, (hash(-1 - i) % ($count // {_RECORDS_PER_KEY} + 1))::bigint as "user",
           timestamptz '{DAY} 00:00:00+00' + to_microseconds((hash(i) % ({_DAY_COUNT} * 86400e6)::bigint)::bigint)
               as event_timestamp
    from range($count // {_RECORDS_PER_ENTITY}) t (i)"""
_FORECASTS_QUERY = """
    select event_id, "at" - interval 1 second as "at", (hash(event_id) % 700 + 300 * paid::int) / 1000 as p, day
    from read_parquet($path)"""
_TASK = {
    "dataset": "events",
    "label": {"value": "paid"},
    "features": [{"dataset": "events", "on": "user", "columns": ["kind", "amount"]}],
    "holdout_from": "2026-09-04",
    "predictions": {"dataset": "forecasts", "record_id": "event_id", "probability": "p"},
}
_COMPARED_COLUMNS = "request, user, event_timestamp, columns('^events__(event_id|kind|amount|discount|paid)$')"


def measure_join_against_feast(context: BenchmarkContext) -> Iterator[str]:
    """Compare `join` with Feast's DuckDB store, and require the same rows."""
    record_count = context.scale_count(1_000_000)
    directory, job = _make_join_job(context, record_count)
    script = [context.install_peer("feast"), BENCHMARKS_DIRECTORY / "peers/feast_duckdb.py"]
    subprocess.run([*script, "records.parquet"], cwd=directory, check=True)
    command = [*script, "records.parquet", "entities.parquet", "feast.parquet"]
    peer_job = Job("`feast_duckdb.py`", command, f"{record_count // _RECORDS_PER_ENTITY}\n", directory)
    context.measure_jobs(job, peer_job)
    rows, peer_rows = (
        duckdb.read_parquet(str(directory / name)).select(_COMPARED_COLUMNS).order("request").to_arrow_table()
        for name in ("joined.parquet", "feast.parquet")
    )
    if rows != peer_rows or not rows["events__event_id"].drop_null():
        raise SystemExit(f"{job.name}: the rows differ from Feast's, or none matched")
    yield format_row(job, peer_job, max_ratio=0.5)


def measure_join_growth(context: BenchmarkContext) -> Iterator[str]:
    """Compare `join` with one of a tenth of its entities, records and keys."""
    (_, job), (_, baseline) = (_make_join_job(context, context.scale_count(count)) for count in (10**7, 10**6))
    context.measure_jobs(job, baseline)
    baseline.name = "a tenth of it"
    yield format_row(job, baseline, max_ratio=12)


def measure_tasks(context: BenchmarkContext) -> Iterator[str]:
    """Compare `assess` and `score` with a tenth of their examples."""
    directories = {count: _add_task(context, count) for count in map(context.scale_count, (10**6, 10**5))}
    for arguments, expected_output in ((["assess", "-o", "split"], "READY"), (["score"], "SCORED")):
        job, baseline = (
            Job(f"`{arguments[0]}` {count:,} flat", [READINESS_EXECUTABLE, *arguments], expected_output, directory)
            for count, directory in directories.items()
        )
        context.measure_jobs(job, baseline)
        baseline.name = "a tenth of it"
        yield format_row(job, baseline)


def _add_task(context: BenchmarkContext, record_count: int) -> Path:
    """Give the project of `_make_join_job` a task with a forecast for each record, and return its directory."""
    directory, _ = _make_join_job(context, record_count)
    if not (directory / "forecasts").exists():
        settings = yaml.safe_load((directory / "readiness.yaml").read_text())
        forecasts = {"contract": str(CONTRACTS_DIRECTORY / "forecasts"), "files": "forecasts/day={day}/*.parquet"}
        settings["datasets"]["forecasts"] = settings["datasets"]["events"] | forecasts
        (directory / "readiness.yaml").write_text(yaml.safe_dump(settings | {"tasks": {"paid": _TASK}}))
        rows = duckdb.sql(_FORECASTS_QUERY, params={"path": str(directory / "records.parquet")})
        rows.write_parquet(str(directory / "forecasts"), partition_by=["day"])
        readiness.open(directory)["forecasts"].ingest()
    return directory


def _make_join_job(context: BenchmarkContext, record_count: int) -> tuple[Path, Job]:
    """Return a project, which is built on first use, and the job that joins its `entities.parquet`."""
    name = f"join-{record_count}"
    directory = context.work_directory / "projects" / name
    if not (directory / "entities.parquet").exists():
        context.create_project(name, FLAT_RECORDS.contract, "days/day={day}/*.parquet", end=_LAST_DAY)
        with duckdb.connect() as connection:
            connection.execute("set timezone = 'UTC'")
            parameters, records_path = {"count": record_count}, str(directory / "records.parquet")
            connection.sql(_RECORDS_QUERY, params=parameters).write_parquet(records_path)
            records = connection.read_parquet(records_path).select("* exclude (available_at)")
            records.write_parquet(str(directory / "days"), partition_by=["day"])
            readiness.open(directory)["events"].ingest(available_after="1h", why="benchmark")
            connection.sql(_ENTITIES_QUERY, params=parameters).write_parquet(str(directory / "entities.parquet"))
    entity_count = record_count // _RECORDS_PER_ENTITY
    options = ["--entities", "entities.parquet", "--on", "user", "--time", "event_timestamp", "-o", "joined.parquet"]
    label = f"`join` {entity_count:,} rows to {record_count:,} flat"
    return directory, Job(
        label, [READINESS_EXECUTABLE, "join", "events", *options], f"Wrote {entity_count:,} rows", directory
    )
