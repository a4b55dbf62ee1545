"""Create the projects and the jobs (measured commands) that the benchmarks compare."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks.inputs import CONTRACTS_DIRECTORY, DAY, DayInput, RecordKind, make_real_log_kinds
from benchmarks.measurement import BENCHMARKS_DIRECTORY, Job

READINESS_EXECUTABLE = Path(sys.executable).with_name("readiness")
_PANDAS_PEERS = ("dlt_filesystem", "great_expectations_pandas", "pandera_pandas")


@dataclass
class BenchmarkContext:
    """The options of one benchmark run."""

    work_directory: Path
    shared_directory: Path  # Has the real logs, which are not in this repository.
    repeat_count: int
    scale: float
    seed: int  # Of the simulated feeds.

    @cached_property
    def real_log_kinds(self) -> list[RecordKind]:
        return make_real_log_kinds(self.shared_directory / "outside/events")

    def scale_count(self, count: int) -> int:
        """Multiply `count` by `scale`, and round it to a positive multiple of 20."""
        return max(20, round(count * self.scale / 20) * 20)

    def measure_jobs(self, *jobs: Job) -> None:
        """Run `jobs` interleaved, so that a change in the machine's load affects them equally."""
        for _ in range(self.repeat_count):
            for job in jobs:
                job.run()

    def create_project(self, name: str, contract: str, file_pattern: Path | str, **settings: Any) -> Path:
        """Create or reset a project with one dataset, `events`, and return its directory."""
        directory = self.work_directory / "projects" / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        dataset = {"contract": contract, "files": str(file_pattern), "start": DAY, "provenance": "synthetic"} | settings
        (directory / "readiness.yaml").write_text(yaml.safe_dump({"datasets": {"events": dataset}}))
        return directory

    def make_ingest_job(self, day_input: DayInput) -> Job:
        """Return a job that ingests `day_input` into an empty ledger."""
        input_directory = day_input.write_files(self.work_directory)[0].parent
        file_pattern = input_directory / f"{{day}}-*.{day_input.file_format}"
        project_directory = self.create_project(input_directory.name, day_input.kind.contract, file_pattern, end=DAY)
        return Job(
            f"`ingest` {day_input}",
            [READINESS_EXECUTABLE, "ingest"],
            format_kept_count(day_input.kept_count),
            project_directory,
            prepare_run=partial(delete_ledger, project_directory),
        )

    def make_check_job(self, day_input: DayInput) -> Job:
        input_paths = day_input.write_files(self.work_directory)
        command = [READINESS_EXECUTABLE, "check", *input_paths, "--contract", day_input.kind.contract]
        return Job(f"`check` {day_input}", command, format_kept_count(day_input.valid_count))

    def install_peer(self, peer_name: str) -> Path:
        """Install the dependency group `bench-PEER_NAME` in its own environment, and return its interpreter."""
        directory = self.work_directory / "environments" / peer_name
        interpreter = directory / "bin/python"
        if not interpreter.exists():
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        group = f"{BENCHMARKS_DIRECTORY.parent / 'pyproject.toml'}:bench-{peer_name}"
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", "--group", group], check=True)
        return interpreter

    def make_peer_job(self, peer_name: str, day_input: DayInput) -> Job:
        """Return a job that runs a peer: a script that validates `day_input` with other libraries."""
        kind = day_input.kind
        interpreter = self.install_peer("pandas") if peer_name in _PANDAS_PEERS else sys.executable
        command = [interpreter, BENCHMARKS_DIRECTORY / "peers" / f"{peer_name}.py"]
        if peer_name == "orjson_jsonschema":
            command += [CONTRACTS_DIRECTORY / kind.name / "schema.json", "/".join(kind.id_path)]
        output_directory = self.work_directory / "peer-output"

        def reset_output() -> None:
            shutil.rmtree(output_directory, ignore_errors=True)
            output_directory.mkdir()

        command += [*day_input.write_files(self.work_directory), output_directory / "kept.parquet"]
        return Job(f"`{peer_name}.py`", command, f"{day_input.valid_count}\n", prepare_run=reset_output)


def format_kept_count(record_count: int) -> str:
    """Return the text that a report contains if `record_count` records were kept."""
    return f" {record_count:,} kept"


def delete_ledger(project_directory: Path) -> None:
    shutil.rmtree(project_directory / ".readiness", ignore_errors=True)


def link_or_copy_file(source: str, target: str) -> None:
    if source.endswith(".parquet"):  # Only Parquet files are immutable.
        os.link(source, target)
    else:
        shutil.copy(source, target)


def save_project(directory: Path) -> Callable[[], None]:
    """Copy the project, and return a function that restores it from that copy."""

    def copy_directory(source: Path, target: Path) -> None:
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy_file)

    saved_directory = directory.with_name(f"{directory.name}.saved")
    copy_directory(directory, saved_directory)
    return partial(copy_directory, saved_directory, directory)


def make_caller_command(script_name: str, operation: str, *arguments: str | Path) -> list[str | Path]:
    """Return the command that runs `operation` through a script in `callers/`: the library, Dagster or HTTP."""
    return [sys.executable, BENCHMARKS_DIRECTORY / "callers" / f"{script_name}.py", operation, *arguments]
