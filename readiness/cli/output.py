"""Prints results on standard output, and progress on standard error."""

import dataclasses
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rich.status import Status

    from readiness import Report

_PROGRESS_DELAY_SECONDS = 0.7


def print_json(result: Any) -> None:
    """Print a pydantic model, a dataclass or a plain JSON value."""
    if hasattr(result, "model_dump"):
        result = result.model_dump(mode="json", by_alias=True)
    typer.echo(json.dumps(result, indent=2, default=dataclasses.asdict))


def print_result(result: Any, text: str, *, as_json: bool) -> None:
    """Print `result` as JSON if `as_json`, and otherwise `text`."""
    if as_json:
        print_json(result)
    else:
        typer.echo(text)


def print_report(report: Report, *, as_json: bool) -> None:
    """Print `report`, and exit with status 1 if its verdict is `fail`."""
    if as_json:
        print_json(report)
    else:
        typer.echo(format_report(report))
    if report.verdict == "fail":
        raise typer.Exit(1)


def print_to_stderr(message: str) -> None:
    typer.echo(message, err=True)


def format_report(report: Report) -> str:
    from readiness.reporting.text import render_text

    return render_text(report, use_color=supports_color())


def supports_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def join_escaped_lines(lines: Iterable[str]) -> str:
    """Join `lines`, with control characters escaped so that a file or field name cannot control the terminal."""
    from readiness.reporting.formatting import escape_control_characters

    return "\n".join(map(escape_control_characters, lines))


@contextmanager
def show_progress() -> Iterator[Callable[[str, int], None] | None]:
    """Yield a callback that updates a status line after a short delay, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from readiness.reporting.formatting import escape_control_characters

    started_at = time.monotonic()
    total_bytes = 0
    status_line: Status | None = None

    def update_progress(source_name: str, byte_count: int) -> None:
        nonlocal total_bytes, status_line
        total_bytes += byte_count
        elapsed_seconds = time.monotonic() - started_at
        if elapsed_seconds > _PROGRESS_DELAY_SECONDS:
            from rich.console import Console
            from rich.text import Text

            status_line = status_line or exit_stack.enter_context(Console(stderr=True).status(""))
            megabytes = total_bytes / 1e6
            throughput = f"{megabytes:,.0f} MB at {megabytes / elapsed_seconds:,.0f} MB/s"
            status_line.update(Text(f"{escape_control_characters(source_name)}  {throughput}"))

    with ExitStack() as exit_stack:
        yield update_progress
