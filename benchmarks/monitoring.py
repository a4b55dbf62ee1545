"""Benchmarks of what `volume`, `drift` and `freshness` cost. Each yields Markdown table rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb

import readiness
from benchmarks.inputs import DAY, FLAT_RECORDS, TIMING_RECORDS, DayInput, RecordKind, list_days
from benchmarks.jobs import READINESS_EXECUTABLE, BenchmarkContext, format_kept_count, save_project
from benchmarks.measurement import BENCHMARKS_DIRECTORY, Job, format_row

_BASELINE_DAY_COUNT = 28


@dataclass(frozen=True)
class _SavedProject:
    """A project that has ingested the days before `DAY`."""

    directory: Path
    restore: Callable[[], None]

    def add_last_day(self, input_path: Path) -> None:
        """Restore the project, and make `input_path` the file of `DAY`."""
        self.restore()
        (self.directory / f"{DAY}.jsonl").symlink_to(input_path)


def measure_monitoring(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest` and `report` with the same under `anomalies: off`, and `ingest` with Evidently."""
    yield from _measure_ingest(context, FLAT_RECORDS, context.scale_count(100_000))
    yield from _measure_ingest(context, TIMING_RECORDS, context.scale_count(20_000))
    yield from _measure_year_report(context)


def _measure_ingest(context: BenchmarkContext, kind: RecordKind, records_per_day: int) -> Iterator[str]:
    """Measure a day of the baseline's size, and a day of ten times that, in which the cost per record dominates."""
    history_paths = _write_history(context, kind, records_per_day, _BASELINE_DAY_COUNT)
    projects = [_create_project(context, kind, history_paths, level) for level in ("warn", "off")]
    for record_count in (records_per_day, records_per_day * 10):
        day_input = DayInput(kind, record_count)
        job, baseline = (_make_ingest_job(context, project, day_input) for project in projects)
        baseline.name = "`anomalies: off`"
        has_peer = kind is FLAT_RECORDS and record_count == records_per_day
        peer_jobs = [_make_evidently_job(context, history_paths, day_input)] if has_peer else []
        context.measure_jobs(job, baseline, *peer_jobs)
        yield format_row(job, baseline, max_ratio=1.1)
        yield from (format_row(job, peer_job, max_ratio=0.5) for peer_job in peer_jobs)


def _measure_year_report(context: BenchmarkContext) -> Iterator[str]:
    """Measure the first report after the ingest of the last day, and a second report, which can use the cache."""
    day_input, day_count = DayInput(FLAT_RECORDS, 1000), max(10, round(365 * context.scale))
    history_paths = _write_history(context, day_input.kind, day_input.record_count, day_count - 1)
    command, expected_output = [READINESS_EXECUTABLE, "report"], format_kept_count(day_input.record_count * day_count)
    name = f"`report` {day_count} days of {day_input}"
    first_jobs, second_jobs = [], []
    for level in ("warn", "off"):
        directory = (project := _create_project(context, day_input.kind, history_paths, level)).directory
        project.add_last_day(day_input.write_files(context.work_directory)[0])
        readiness.open(directory)["events"].ingest(day=DAY)
        first_jobs.append(Job(name, command, expected_output, directory, save_project(directory)))
        second_jobs.append(Job(f"{name}, again", command, expected_output, directory))
    for _ in range(3):  # Short jobs need more runs for a stable median.
        context.measure_jobs(*first_jobs, *second_jobs)
    for job, baseline in (first_jobs, second_jobs):
        baseline.name = "`anomalies: off`"
        yield format_row(job, baseline, max_ratio=1.05)


def _write_history(context: BenchmarkContext, kind: RecordKind, records_per_day: int, day_count: int) -> list[Path]:
    """Write a file for each of the `day_count` days before `DAY`, with new ids and with event times on its day."""
    directory = context.work_directory / "inputs" / f"history-{records_per_day}-{kind.name}"
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{day}.jsonl" for day in list_days(day_count + 1)[:-1]]
    for seed, path in enumerate(paths, 1):
        content = b"".join(islice(kind.generate_lines(seed), records_per_day))
        path.write_bytes(kind.file_header + content.replace(DAY.encode(), path.stem.encode()))
    return paths


def _create_project(
    context: BenchmarkContext, kind: RecordKind, history_paths: list[Path], level: str
) -> _SavedProject:
    """Ingest `history_paths` with the anomaly level `level`. It is never cached, as it must have current statistics."""
    settings = {"start": history_paths[0].stem, "end": DAY, "anomalies": {"level": level}}
    directory = context.create_project(f"monitoring-{level}", kind.contract, "{day}.jsonl", **settings)
    for path in history_paths:
        (directory / path.name).symlink_to(path)
    report = readiness.open(directory)["events"].ingest(end=history_paths[-1].stem)
    is_assessed = any(check.id == "drift" and check.result != "not_assessed" for check in report.days[-1].checks)
    if is_assessed == (level == "off"):
        raise SystemExit(f"{directory}: `drift` is {'' if is_assessed else 'not '}assessed under `level: {level}`")
    return _SavedProject(directory, save_project(directory))


def _make_ingest_job(context: BenchmarkContext, project: _SavedProject, day_input: DayInput) -> Job:
    (input_path,) = day_input.write_files(context.work_directory)
    return Job(
        f"`ingest` {day_input} after {_BASELINE_DAY_COUNT} days",
        [READINESS_EXECUTABLE, "ingest", "--day", DAY],
        format_kept_count(day_input.kept_count),
        project.directory,
        prepare_run=lambda: project.add_last_day(input_path),
    )


def _make_evidently_job(context: BenchmarkContext, history_paths: list[Path], day_input: DayInput) -> Job:
    """Return a job that compares `day_input` with `history_paths`, which are first converted to Parquet, untimed."""
    reference_path = context.work_directory / "evidently-reference.parquet"
    with duckdb.connect() as connection:
        connection.read_json(list(map(str, history_paths))).write_parquet(str(reference_path))
    command = [
        context.install_peer("evidently"),
        BENCHMARKS_DIRECTORY / "peers/evidently_drift.py",
        reference_path,
        *day_input.write_files(context.work_directory),
        context.work_directory / "evidently-report.json",
    ]
    record_count = day_input.record_count
    expected_output = f"6 metrics of {record_count} records against {record_count * len(history_paths)}\n"
    return Job("`evidently_drift.py`", command, expected_output)
