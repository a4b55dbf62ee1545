"""Benchmarks of whether a command's cost follows the size of the change, and not of the ledger's history.

Each yields Markdown table rows that compare a command on a ledger that has some history with one that has less.
"""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import yaml
from pyarrow.fs import S3FileSystem

import readiness
from benchmarks.inputs import DAY, FLAT_RECORDS, DayInput, list_days
from benchmarks.jobs import (
    READINESS_EXECUTABLE,
    BenchmarkContext,
    format_kept_count,
    make_caller_command,
    save_project,
)
from benchmarks.measurement import Job, format_row
from readiness.profiles.inbound import generator

_LAST_DAY = date.fromisoformat(DAY)
_S3_KEYS = {"region": "us-east-1", "access_key": "tests", "secret_key": "tests-secret"}  # Of scripts/with-servers.


def measure_recurring_records(context: BenchmarkContext) -> Iterator[str]:
    """Compare the ingest of a day whose records recur every day with one that has fewer such days behind it."""
    record_count = context.scale_count(10_000)

    def make_job(
        name: str,
        day_count: int,
        generate_lines: Callable[[int], Iterable[bytes]],
        expected_output: str = "PASS",
        **settings: str,
    ) -> Job:
        days = list_days(day_count)
        directory = context.create_project(
            re.sub(r"\W+", "-", name), FLAT_RECORDS.contract, "{day}.jsonl", start=days[0], **settings
        )
        for index, day in enumerate(days):
            _append_lines(directory / f"{day}.jsonl", generate_lines(index))
        readiness.open(directory)["events"].ingest(end=days[-2])
        return _make_job(name, directory, expected_output, "ingest", "--day", DAY)

    def generate_unique_lines(index: int) -> Iterable[bytes]:
        """The event times are on the file's own day, since `freshness` warns otherwise."""
        lines, day = islice(FLAT_RECORDS.generate_lines(seed=index + 1), record_count), list_days(30)[index]
        return (line.replace(DAY.encode(), str(day).encode()) for line in lines)

    def generate_with_recurring_line(index: int) -> Iterable[bytes]:
        return chain(generate_unique_lines(index), islice(FLAT_RECORDS.generate_lines(), 1))

    job = make_job(
        "`ingest` day 30, one id in every day, with `publish`", 30, generate_with_recurring_line, publish="out"
    )
    baseline = make_job("no such id", 30, generate_unique_lines, publish="out")
    context.measure_jobs(job, baseline)
    yield format_row(job, baseline, max_ratio=1.3)

    same_lines = list(islice(FLAT_RECORDS.generate_lines(), 4000))
    expected_output = "0 kept of 4,000; 0 excluded, 4,000 repeats"  # `volume` warns of a day without a new record.
    job = make_job("`ingest` day 56, the same 4,000 records every day", 56, lambda _: same_lines, expected_output)
    baseline = make_job("day 11", 11, lambda _: same_lines, expected_output)
    context.measure_jobs(job, baseline)
    yield format_row(job, baseline, max_ratio=1.3)


def measure_repeated_records(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest`, and then `report`, on two copies of every record with the same on one."""
    day_input = DayInput(FLAT_RECORDS, context.scale_count(1_000_000))
    (input_path,) = day_input.write_files(context.work_directory)
    expected_output, ingest_jobs, report_jobs = format_kept_count(day_input.valid_count), [], []
    for label, copy_count in ((f"{day_input}, each twice", 2), ("once", 1)):
        directory = context.create_project(f"copies-{copy_count}", FLAT_RECORDS.contract, "{day}-*.jsonl", end=DAY)
        for index in range(copy_count):
            (directory / f"{DAY}-{index}.jsonl").symlink_to(input_path)
        ingest_jobs.append(_make_job(f"`ingest` {label}", directory, expected_output, "ingest"))
        report_jobs.append(Job(f"`report` {label}", [READINESS_EXECUTABLE, "report"], expected_output, directory))
    for jobs, max_ratio in ((ingest_jobs, 2.5), (report_jobs, 1.2)):
        context.measure_jobs(*jobs)
        yield format_row(*jobs, max_ratio=max_ratio)


def measure_small_commits(context: BenchmarkContext) -> Iterator[str]:
    """Compare `report` and `export` of a day that many commits made with those of the same day in one commit."""
    commit_count, directories = context.scale_count(2000), []
    for batch_count in (commit_count, 1):
        directory = context.create_project(f"commits-{batch_count}", FLAT_RECORDS.contract, "{day}.jsonl", end=DAY)
        dataset, lines = readiness.open(directory)["events"], FLAT_RECORDS.generate_lines()
        for _ in range(batch_count):
            _append_lines(directory / f"{DAY}.jsonl", islice(lines, 20 * commit_count // batch_count))
            with dataset.writer.open_ingester() as ingester:
                dataset.writer.ingest_sources(ingester, _LAST_DAY, _LAST_DAY)
        directories.append(directory)
    file_count = readiness.open(directories[0]).verify().files
    labels = (f"a day of {commit_count:,} commits, in {file_count} files", "one commit")
    for operation, *options in (["report"], ["export", "-o", "kept.parquet"]):
        jobs = [
            _make_job(f"`{operation}` {label}", directory, f"{20 * commit_count:,}", operation, *options)
            for label, directory in zip(labels, directories, strict=True)
        ]
        context.measure_jobs(*jobs)
        yield format_row(*jobs, max_ratio=1.5)


def measure_publishing_follower(context: BenchmarkContext) -> Iterator[str]:
    """Compare the mean time of a follower's 20-row commits on a large day, with `publish` and without."""
    row_count, jobs = context.scale_count(150_000), []
    for name, settings in (
        (f"20-row commit on {row_count:,} rows, with `publish`", {"publish": "out"}),
        ("without", {}),
    ):
        directory = context.create_project(f"follower-{len(jobs)}", FLAT_RECORDS.contract, "app.log", **settings)
        _append_lines(directory / "app.log", islice(FLAT_RECORDS.generate_lines(), row_count))
        _append_lines(directory / "new-lines", islice(FLAT_RECORDS.generate_lines(seed=1), 20 * 60))
        readiness.open(directory)["events"].ingest()
        command = make_caller_command("follower", "app.log", "new-lines", "20")
        jobs.append(Job(name, command, "committed", directory, save_project(directory), is_self_timed=True))
    context.measure_jobs(*jobs)
    yield format_row(*jobs, max_ratio=1.5)


def measure_delta_publishing(context: BenchmarkContext) -> Iterator[str]:
    """Compare a first `ingest` that publishes a Delta table with one that publishes a Parquet directory."""
    for day_count, record_count in ((1, context.scale_count(200_000)), (100, 100)):
        days, jobs = list_days(day_count), []
        label = f"`ingest` {day_count} x {record_count:,} flat, `format: delta`"
        for name, publish_format in ((label, "delta"), ("`parquet`", "parquet")):
            settings = {"start": days[0], "end": days[-1], "publish": {"path": "out", "format": publish_format}}
            directory = context.create_project(publish_format, FLAT_RECORDS.contract, "{day}.jsonl", **settings)
            for seed, day in enumerate(days):
                _append_lines(directory / f"{day}.jsonl", islice(FLAT_RECORDS.generate_lines(seed=seed), record_count))
            jobs.append(_make_job(name, directory, format_kept_count(day_count * record_count), "ingest"))
        context.measure_jobs(*jobs)
        yield format_row(*jobs)


def measure_many_ids(context: BenchmarkContext) -> Iterator[str]:
    """Compare an ingest of 100 new records after many ids with one into an empty ledger, on disk and on S3."""
    records_per_day, days = context.scale_count(1_000_000), list_days(21)
    project_settings = {"": {}}
    if endpoint := os.environ.get("READINESS_TEST_S3"):
        bucket = f"bench-{uuid.uuid4().hex}"
        S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True, **_S3_KEYS).create_dir(bucket)
        project_settings[", on S3"] = {"s3": {"endpoint": endpoint, **_S3_KEYS}}
    directories = {}
    for label, settings in project_settings.items():
        for size in ("large", "empty"):
            name = f"ids-{size}-{len(settings)}"
            directory = directories[label, size] = context.create_project(name, FLAT_RECORDS.contract, "{day}.jsonl")
            if settings:
                with (directory / "readiness.yaml").open("a") as file:
                    yaml.safe_dump(settings | {"storage": f"s3://{bucket}/{name}"}, file)
    log_path = context.work_directory / "ids.jsonl"
    for index, day in enumerate(days[:-1]):
        log_path.unlink(missing_ok=True)
        _append_lines(log_path, islice(FLAT_RECORDS.generate_lines(seed=index + 1), records_per_day))
        for label in project_settings:
            (directories[label, "large"] / f"{day}.jsonl").symlink_to(log_path)
            dataset = readiness.open(directories[label, "large"])["events"]
            with dataset.writer.open_ingester() as ingester:
                dataset.writer.ingest_sources(ingester, day, day)
    new_lines = FLAT_RECORDS.generate_lines()

    def make_job(name: str, directory: Path) -> Job:
        def append_new_lines() -> None:
            _append_lines(directory / f"{DAY}.jsonl", islice(new_lines, 100))

        return Job(name, [READINESS_EXECUTABLE, "ingest", "--day", DAY], "PASS", directory, append_new_lines)

    for label in project_settings:
        job = make_job(f"`ingest` 100 after {20 * records_per_day:,} ids{label}", directories[label, "large"])
        baseline = make_job("a new ledger", directories[label, "empty"])
        context.measure_jobs(job, baseline)
        yield format_row(job, baseline, max_ratio=1.5)


def measure_explain_many_copies(context: BenchmarkContext) -> Iterator[str]:
    """Compare `explain` of an id with very many copies with that of an id with one."""
    copy_count, jobs = context.scale_count(300_000), []
    for name, count in ((f"`explain` an id with {copy_count:,} copies", copy_count), ("one copy", 1)):
        directory = context.create_project(f"explain-{count}", FLAT_RECORDS.contract, "{day}.jsonl", end=DAY)
        _append_lines(directory / f"{DAY}.jsonl", repeat(next(FLAT_RECORDS.generate_lines()), count))
        readiness.open(directory)["events"].ingest()
        jobs.append(_make_job(name, directory, "kept", "explain", FLAT_RECORDS.get_first_id()))
    context.measure_jobs(*jobs)
    yield format_row(*jobs, max_ratio=2)


def measure_report_after_history(context: BenchmarkContext) -> Iterator[str]:
    """Compare `report` of one day after 100 days with that after 10, under the gate G8 and for an undated file."""
    record_count = context.scale_count(2000)
    inbound_contract = str(generator.write_contract(context.work_directory / "growth-inbound"))

    def write_delivery(directory: Path, index: int, day: date) -> None:
        (directory / str(day)).mkdir()
        for name, content in generator.generate_delivery(index, day, record_count).items():
            (directory / str(day) / name).write_bytes(content)

    def append_to_log(directory: Path, index: int, _: date) -> None:
        _append_lines(directory / "app.log", islice(FLAT_RECORDS.generate_lines(seed=index), record_count))

    for label, contract, pattern, write_day in (
        ("with G8", inbound_contract, "{day}/*.jsonl", write_delivery),
        ("of an undated file", FLAT_RECORDS.contract, "app.log", append_to_log),
    ):
        jobs = []
        for name, days in ((f"`report` {label} after 100 days", list_days(100)), ("after 10", list_days(10))):
            directory = context.create_project(f"history-{len(days)}", contract, pattern, start=days[0], end=DAY)
            for index, day in enumerate(days):
                write_day(directory, index, day)
                # A dated day passes only after its end, and an undated file is read during its day.
                ingest_time = datetime(day.year, day.month, day.day, 23, tzinfo=UTC) + timedelta(
                    days="{day}" in pattern
                )
                dataset = readiness.open(directory, clock=partial(int, ingest_time.timestamp() * 1e6))["events"]
                with dataset.writer.open_ingester() as ingester:
                    dataset.writer.ingest_sources(ingester, day, day)
            jobs.append(_make_job(name, directory, format_kept_count(record_count), "report", "--day", DAY))
        context.measure_jobs(*jobs)
        yield format_row(*jobs, max_ratio=1.5)


def _append_lines(path: Path, lines: Iterable[bytes]) -> None:
    with path.open("ab") as file:
        file.writelines(lines)


def _make_job(name: str, directory: Path, expected_output: str, *arguments: str) -> Job:
    """Return a job each of whose runs starts from the project as it is now, so that none benefits from another."""
    return Job(name, [READINESS_EXECUTABLE, *arguments], expected_output, directory, save_project(directory))
