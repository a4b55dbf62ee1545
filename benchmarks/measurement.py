"""Measure the time and peak memory of a command, and format a comparison of two commands as a table row."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

BENCHMARKS_DIRECTORY = Path(__file__).parent
TABLE_HEADER = "| Case | Seconds | MB | Beside | Seconds | MB | Ratio | Target |\n|---|--:|--:|---|--:|--:|--:|---|"


@dataclass
class Job:
    """A command that is measured as a whole process, and its measurements so far."""

    name: str
    command: list[str | Path]
    expected_output: str  # Must occur in stdout, so that a run that skipped the work is not measured.
    working_directory: Path | None = None
    prepare_run: Callable[[], object] = lambda: None  # Called, untimed, before each run.
    is_self_timed: bool = False  # If set, the last word of stdout is the duration in seconds.
    durations: list[float] = field(default_factory=list)
    peak_megabytes: float = 0

    def run(self) -> None:
        """Run the command once, and record its duration and peak memory."""
        self.prepare_run()
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        command = [sys.executable, "-S", BENCHMARKS_DIRECTORY / "measure_process.py", *self.command]
        process = subprocess.run(
            command, cwd=self.working_directory, env=environment, capture_output=True, text=True, check=True
        )
        output, _, measurements = process.stdout.rstrip().rpartition("\n")
        seconds, exit_code, kilobytes = measurements.split()
        if exit_code not in ("0", "1") or self.expected_output not in output:
            actual_output = output[-2000:] + process.stderr[-2000:]
            raise SystemExit(f"{self.name}: expected `{self.expected_output}` and got\n{actual_output}")
        self.durations.append(float(output.split()[-1] if self.is_self_timed else seconds))
        self.peak_megabytes = max(self.peak_megabytes, int(kilobytes) / 1000)

    @property
    def median_seconds(self) -> float:
        return median(self.durations)


def format_row(job: Job, baseline: Job, max_ratio: float | None = None, *, compare_memory: bool = False) -> str:
    """Return a table row with the ratio of `job` to `baseline`, in seconds or, with `compare_memory`, in megabytes."""
    if compare_memory:
        ratio, unit = job.peak_megabytes / baseline.peak_megabytes, " in MB"
    else:
        ratio, unit = job.median_seconds / baseline.median_seconds, ""
    target = format_target(f"{max_ratio:.2f}", ratio <= max_ratio) if max_ratio else ""
    cells = [*format_cells(job), *format_cells(baseline), f"{ratio:.2f}{unit}", target]
    return f"| {' | '.join(cells)} |"


def format_target(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def format_cells(job: Job) -> list[str]:
    precision = 2 if job.median_seconds >= 0.1 else 3
    return [job.name, f"{job.median_seconds:.{precision}f}", f"{job.peak_megabytes:,.0f}"]
