"""Benchmarks of file formats and of updates, against plain JSON lines. Each yields Markdown table rows."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.inputs import FLAT_RECORDS, VERSIONED_RECORDS, DayInput
from benchmarks.jobs import BenchmarkContext
from benchmarks.measurement import format_row

_MAX_RATIO_BY_FORMAT = {"csv": 1.25, "parquet": 1.25, "json": None}


def measure_formats(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest` on flat records as CSV, as Parquet and as a JSON array with the same JSON lines."""
    day_input = DayInput(FLAT_RECORDS, context.scale_count(1_000_000))
    baseline = context.make_ingest_job(day_input)
    jobs = [context.make_ingest_job(replace(day_input, file_format=name)) for name in _MAX_RATIO_BY_FORMAT]
    context.measure_jobs(baseline, *jobs)
    baseline.name = "JSON lines"
    for job, max_ratio in zip(jobs, _MAX_RATIO_BY_FORMAT.values(), strict=True):
        yield format_row(job, baseline, max_ratio)


def measure_updates(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest` under `latest_by`, when half the records are updates, with as many records without any."""
    day_input = DayInput(VERSIONED_RECORDS, context.scale_count(1_000_000))
    baseline, job = context.make_ingest_job(day_input), context.make_ingest_job(replace(day_input, has_updates=True))
    context.measure_jobs(baseline, job)
    baseline.name = "no updates"
    yield format_row(job, baseline, max_ratio=2)


def measure_memory_growth(context: BenchmarkContext) -> Iterator[str]:
    """Compare the peak memory of `ingest` on each of these inputs with that on a tenth of it."""
    record_count = context.scale_count(1_000_000)
    day_inputs = [DayInput(FLAT_RECORDS, record_count, file_format=name) for name in _MAX_RATIO_BY_FORMAT]
    for day_input in (*day_inputs, DayInput(VERSIONED_RECORDS, record_count, has_updates=True)):
        small_job = context.make_ingest_job(day_input)
        large_job = context.make_ingest_job(replace(day_input, record_count=record_count * 10))
        context.measure_jobs(small_job, large_job)
        small_job.name = "a tenth of it"
        yield format_row(large_job, small_job, max_ratio=1.5, compare_memory=True)
