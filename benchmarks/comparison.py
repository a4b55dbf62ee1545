"""Compare `readiness` with its peers: scripts in `peers/` that validate the same input with other libraries."""

from collections.abc import Iterator

from benchmarks.inputs import FLAT_RECORDS, TIMING_RECORDS, DayInput
from benchmarks.jobs import BenchmarkContext
from benchmarks.measurement import Job, format_cells, format_target

_HEADER = "| Work | Seconds | MB | Peer | Seconds | MB | Our speed | Target |\n|---|--:|--:|---|--:|--:|--:|---|"
# By peer, the least that our speed over theirs should be.
_NESTED_TARGETS = {"pydantic_arrow": 3, "duckdb_sql": 1.25}
_FLAT_TARGETS = {"dlt_filesystem": 8, "great_expectations_pandas": 3, "pandera_pandas": 1.4, "dataframely_polars": 0.85}
_OPEN_SCHEMA_TARGETS = {"orjson_jsonschema": 2}
_SMALL_CHECK_TARGETS = {"pydantic_arrow": 1.1}


def compare_with_peers(context: BenchmarkContext) -> Iterator[str]:
    """Yield a Markdown table. The rows for real logs come last, because those may be absent."""
    yield _HEADER
    for kind, record_count, targets in (
        (TIMING_RECORDS, 400_000, _NESTED_TARGETS),
        (FLAT_RECORDS, 10**6, _FLAT_TARGETS),
    ):
        day_input = DayInput(kind, context.scale_count(record_count))
        yield from _compare_jobs(context, context.make_ingest_job(day_input), day_input, targets)
    day_input = DayInput(TIMING_RECORDS, 1000)
    # Short jobs need more runs for a stable median.
    yield from _compare_jobs(context, context.make_check_job(day_input), day_input, _SMALL_CHECK_TARGETS, round_count=3)
    for kind in context.real_log_kinds:
        day_input = DayInput(kind, context.scale_count(10**6))
        yield from _compare_jobs(context, context.make_ingest_job(day_input), day_input, _OPEN_SCHEMA_TARGETS)


def _compare_jobs(
    context: BenchmarkContext, job: Job, day_input: DayInput, targets: dict[str, float], round_count: int = 1
) -> Iterator[str]:
    peer_jobs = [context.make_peer_job(peer_name, day_input) for peer_name in targets]
    for _ in range(round_count):
        context.measure_jobs(job, *peer_jobs)
    for peer_job, target in zip(peer_jobs, targets.values(), strict=True):
        speed = peer_job.median_seconds / job.median_seconds
        cells = [
            *format_cells(job),
            *format_cells(peer_job),
            f"{speed:.2f}x",
            format_target(f"{target}x", speed >= target),
        ]
        yield f"| {' | '.join(cells)} |"
