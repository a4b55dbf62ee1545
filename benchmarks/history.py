"""Benchmarks of how the data already in a ledger affects the cost of new work. Each yields Markdown table rows."""

import shutil
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import readiness
from benchmarks.inputs import DAY, FLAT_RECORDS, TIMING_RECORDS, DayInput
from benchmarks.jobs import READINESS_EXECUTABLE, BenchmarkContext, delete_ledger, format_kept_count, link_or_copy_file
from benchmarks.measurement import Job, format_row

_SHA256_SCRIPT = "import hashlib, sys; print(hashlib.file_digest(open(sys.argv[1], 'rb'), 'sha256').name)"
_INGEST_DAY_COMMAND = [READINESS_EXECUTABLE, "ingest", "--day", DAY]
_RECORDS_PER_HOUR = 100


def measure_reingest(context: BenchmarkContext) -> Iterator[str]:
    """Compare a second ingest of a large file, unchanged or appended to, with only hashing the file."""
    day_input = DayInput(TIMING_RECORDS, context.scale_count(460_000))
    directory = context.create_project("again", "timing", "{day}.jsonl", end=DAY)
    log_path = Path(shutil.copy(day_input.write_files(context.work_directory)[0], directory / f"{DAY}.jsonl"))
    readiness.open(directory)["events"].ingest()
    label = f"`ingest` {log_path.stat().st_size / 1e9:.1f} GB again"
    command = [READINESS_EXECUTABLE, "ingest"]
    append_new_lines = partial(_append_lines, log_path, TIMING_RECORDS.generate_lines(seed=1), 500)
    hash_job = Job("SHA-256 alone", [sys.executable, "-c", _SHA256_SCRIPT, log_path], "sha256")
    unchanged_job = Job(f"{label}, unchanged", command, "PASS", directory)
    appended_job = Job(f"{label}, 500 more lines", command, "PASS", directory, append_new_lines)
    context.measure_jobs(hash_job, unchanged_job, appended_job)
    yield format_row(unchanged_job, hash_job)
    yield format_row(appended_job, hash_job)


def measure_large_history(context: BenchmarkContext) -> Iterator[str]:
    """Compare an ingest into a ledger of ten large days with an ingest into an empty ledger."""
    day_input = DayInput(FLAT_RECORDS, context.scale_count(100_000))
    records_per_day, day_count = context.scale_count(1_000_000), 10
    history_size = records_per_day * day_count
    empty_ledger_job = context.make_ingest_job(day_input)
    directory = context.create_project("large", FLAT_RECORDS.contract, "{day}.jsonl", start="2026-08-01")
    (directory / f"{DAY}.jsonl").symlink_to(day_input.write_files(context.work_directory)[0])

    def build_ledger() -> None:
        for day_number in range(1, day_count + 1):
            log_path = directory / f"2026-08-{day_number:02}.jsonl"
            _append_lines(log_path, FLAT_RECORDS.generate_lines(seed=day_number), records_per_day)
            readiness.open(directory)["events"].ingest(day=log_path.stem)
            log_path.unlink()

    large_ledger_job = Job(
        f"{empty_ledger_job.name} after {history_size:,}",
        _INGEST_DAY_COMMAND,
        format_kept_count(day_input.valid_count),
        directory,
        prepare_run=_cache_ledger(context.work_directory / f"ledger-{history_size}", directory, build_ledger),
    )
    context.measure_jobs(large_ledger_job, empty_ledger_job)
    empty_ledger_job.name = "an empty ledger"
    yield format_row(large_ledger_job, empty_ledger_job, max_ratio=1.3)


def measure_hourly_history(context: BenchmarkContext) -> Iterator[str]:
    """Compare commands on a ledger that has a year of hourly ingests with the same on a ledger that has one."""
    hour_count = max(2, round(365 * context.scale)) * 24
    for job, baseline in zip(_make_hourly_jobs(context, hour_count), _make_hourly_jobs(context, 1), strict=True):
        context.measure_jobs(job, baseline)
        job.name, baseline.name = f"{job.name} after {hour_count:,} hourly reads", "a new ledger"
        yield format_row(job, baseline, max_ratio=2)


def _make_hourly_jobs(context: BenchmarkContext, hour_count: int) -> list[Job]:
    """Return jobs on a ledger that has `hour_count` hourly ingests, the last at 23:00 on `DAY`."""
    last_time = datetime.fromisoformat(DAY).replace(hour=23, tzinfo=UTC)
    ingest_times = [last_time - timedelta(hours=hours) for hours in reversed(range(hour_count))]
    directory = context.create_project(
        f"hourly-{hour_count}", FLAT_RECORDS.contract, "{day}.jsonl", start=ingest_times[0].date(), end=DAY
    )
    lines = FLAT_RECORDS.generate_lines()

    def append_hour(ingest_time: datetime) -> None:
        _append_lines(directory / f"{ingest_time.date()}.jsonl", lines, _RECORDS_PER_HOUR)

    def build_ledger() -> None:
        dataset = readiness.open(directory)["events"]
        for ingest_time in ingest_times:
            append_hour(ingest_time)
            dataset.context.repository.ledger.clock = partial(int, ingest_time.timestamp() * 1e6)
            with dataset.writer.open_ingester() as ingester:
                dataset.writer.ingest_sources(ingester, ingest_time.date(), ingest_time.date())

    cache_directory = context.work_directory / f"ledger-hourly-{hour_count}"
    if cache_directory.exists():  # `build_ledger` will not run, but the jobs need the source files.
        for ingest_time in ingest_times:
            append_hour(ingest_time)
    restore_ledger = _cache_ledger(cache_directory, directory, build_ledger)
    append_hour(last_time)
    return [
        Job("`ingest` one more hour", _INGEST_DAY_COMMAND, "PASS", directory, restore_ledger),
        Job("`report` one day", [READINESS_EXECUTABLE, "report", "--day", DAY], "PASS", directory),
        Job("`explain`", [READINESS_EXECUTABLE, "explain", FLAT_RECORDS.get_first_id()], "kept", directory),
    ]


def _append_lines(path: Path, lines: Iterator[bytes], line_count: int) -> None:
    with path.open("ab") as file:
        file.writelines(islice(lines, line_count))


def _cache_ledger(
    cache_directory: Path, project_directory: Path, build_ledger: Callable[[], None]
) -> Callable[[], None]:
    """Build the project's ledger unless it is cached, and return a function that restores it from the cache."""
    ledger_directory = project_directory / ".readiness"
    if not cache_directory.exists():
        build_ledger()
        ledger_directory.rename(cache_directory)

    def restore_ledger() -> None:
        delete_ledger(project_directory)
        shutil.copytree(cache_directory, ledger_directory, copy_function=link_or_copy_file)

    return restore_ledger
