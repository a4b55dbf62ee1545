"""Benchmarks of speed and memory on a new ledger. Each yields Markdown table rows.

A *peer* is a script that validates the same input with other libraries.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial

from benchmarks.inputs import DAY, FLAT_RECORDS, TIMING_RECORDS, DayInput
from benchmarks.jobs import READINESS_EXECUTABLE, BenchmarkContext, format_kept_count, make_caller_command
from benchmarks.measurement import Job, format_row
from readiness.profiles.inbound import generator

_MAX_DAGSTER_OVERHEAD_SECONDS = 1.5


def measure_small_ingests(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest` of 1,000 records, which is mostly startup, with a peer."""
    for kind in (FLAT_RECORDS, *context.real_log_kinds):
        day_input = DayInput(kind, 1000)
        ingest_job = context.make_ingest_job(day_input)
        peer_job = context.make_peer_job(
            "dataframely_polars" if kind is FLAT_RECORDS else "orjson_jsonschema", day_input
        )
        context.measure_jobs(ingest_job, peer_job)
        yield format_row(ingest_job, peer_job)


def measure_input_variants(context: BenchmarkContext) -> Iterator[str]:
    """Compare `ingest` on invalid records, on gzip and on many files with one valid, uncompressed file."""
    zeek_records = context.real_log_kinds[0]
    for kind, record_count in ((TIMING_RECORDS, 400_000), (FLAT_RECORDS, 1_000_000), (zeek_records, 1_000_000)):
        day_input = DayInput(kind, context.scale_count(record_count))
        baseline = context.make_ingest_job(day_input)
        invalid_job = context.make_ingest_job(replace(day_input, has_invalid_records=True))
        gzip_job = context.make_ingest_job(replace(day_input, is_gzipped=True))
        many_files_job = context.make_ingest_job(replace(day_input, file_count=context.scale_count(2000)))
        context.measure_jobs(baseline, invalid_job, gzip_job, many_files_job)
        baseline.name = "clean, plain, one file"
        yield format_row(invalid_job, baseline, max_ratio=1.5)
        yield format_row(gzip_job, baseline)
        yield format_row(many_files_job, baseline)


def measure_memory_growth(context: BenchmarkContext) -> Iterator[str]:
    """Compare the peak memory of `ingest` on two inputs, one ten times as large as the other."""
    for kind, record_count in ((TIMING_RECORDS, 100_000), (FLAT_RECORDS, 1_000_000)):
        small_job = context.make_ingest_job(DayInput(kind, context.scale_count(record_count)))
        large_job = context.make_ingest_job(DayInput(kind, context.scale_count(record_count) * 10))
        context.measure_jobs(small_job, large_job)
        small_job.name = "a tenth of it"
        yield format_row(large_job, small_job, max_ratio=1.5, compare_memory=True)


def measure_interfaces(context: BenchmarkContext) -> Iterator[str]:
    """Compare each operation through the library and through Dagster with the command line."""
    record_id = TIMING_RECORDS.get_first_id()
    for record_count in (1000, context.scale_count(1_000_000)):
        day_input = DayInput(TIMING_RECORDS, record_count)
        caller_arguments = {"check": ["timing", *day_input.write_files(context.work_directory)], "explain": [record_id]}
        for operation, cli_job in _make_cli_jobs(context, day_input, record_id).items():
            arguments = caller_arguments.get(operation, [])
            library_command = make_caller_command("library", operation, *arguments)
            jobs = [replace(cli_job, name=f"{cli_job.name}, library", command=library_command, durations=[])]
            if operation not in ("check", "verify"):  # Dagster has no job for these.
                dagster_job = replace(
                    cli_job,
                    name=f"{cli_job.name}, Dagster",
                    command=make_caller_command("in_dagster", operation, *(arguments or [DAY])),
                    expected_output="succeeded" if operation == "explain" else cli_job.expected_output,
                    is_self_timed=True,
                    durations=[],
                )
                jobs.append(dagster_job)
            context.measure_jobs(cli_job, *jobs)
            cli_job.name = "the command"
            for job in jobs:
                is_dagster_ingest = job.is_self_timed and operation == "ingest"
                max_ratio = 1 + _MAX_DAGSTER_OVERHEAD_SECONDS / cli_job.median_seconds if is_dagster_ingest else None
                yield format_row(job, cli_job, max_ratio)


def _make_cli_jobs(context: BenchmarkContext, day_input: DayInput, record_id: str) -> dict[str, Job]:
    """Return a job for each operation. The jobs after `ingest` read the ledger that it writes."""
    ingest_job = context.make_ingest_job(day_input)

    def make_job(operation: str, *arguments: str, expected_output: str) -> Job:
        command = [READINESS_EXECUTABLE, operation, *arguments]
        return Job(f"`{operation}` {day_input}", command, expected_output, ingest_job.working_directory)

    return {
        "check": context.make_check_job(day_input),
        "ingest": ingest_job,
        "report": make_job("report", expected_output=format_kept_count(day_input.record_count)),
        "export": make_job("export", "-o", "kept.parquet", expected_output=f"{day_input.record_count:,}"),
        "explain": make_job("explain", record_id, expected_output="kept"),
        "verify": make_job("verify", expected_output="OK"),
    }


def measure_http_requests(context: BenchmarkContext) -> Iterator[str]:
    """Compare a small request to a running server with `check` on the same records."""
    day_input = DayInput(TIMING_RECORDS, 100)
    check_job = context.make_check_job(day_input)
    (input_path,) = day_input.write_files(context.work_directory)
    reset_project = partial(context.create_project, "http", "timing", "none/{day}.jsonl")
    directory = reset_project()

    def make_job(operation: str) -> Job:
        command = make_caller_command("over_http", operation, input_path)
        return Job(f"`POST /{operation}` {day_input}", command, " kept", directory, is_self_timed=True)

    validate_job, ingest_job = make_job("validate"), make_job("ingest")
    ingest_job.prepare_run = reset_project
    context.measure_jobs(check_job, validate_job, ingest_job)
    yield format_row(validate_job, check_job, max_ratio=0.1)
    yield format_row(ingest_job, check_job)


def measure_quality_gates(context: BenchmarkContext) -> Iterator[str]:
    """Compare `check` on `inbound` records with and without the quality gates G1 to G8."""
    record_count, directory = context.scale_count(200_000), context.work_directory / "inbound"
    directory.mkdir(exist_ok=True)
    for name, content in generator.generate_delivery(1, date.fromisoformat(DAY), record_count).items():
        (directory / name).write_bytes(content)
    gated_contract = generator.write_contract(directory / "gates")
    ungated_contract = generator.write_contract(directory / "bare", quality_gates=[])
    command = [READINESS_EXECUTABLE, "check", directory / "data.jsonl", "--contract"]
    expected_output = format_kept_count(record_count)
    gated_job = Job(f"`check` {record_count:,} inbound, eight gates", [*command, gated_contract], expected_output)
    ungated_job = Job("no gates", [*command, ungated_contract], expected_output)
    context.measure_jobs(gated_job, ungated_job)
    yield format_row(gated_job, ungated_job, max_ratio=1.5)
