"""`--all`: run a command for every dataset of a project, and print each report."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from readiness.cli.errors import format_error, format_option
from readiness.cli.junit_output import resolve_junit_path, write_datasets_junit
from readiness.cli.output import format_report, print_json, print_to_stderr
from readiness.common.errors import ReadinessError, UsageError

if TYPE_CHECKING:
    from readiness import Dataset, Project, Report


def require_no_single_dataset_options(dataset_name: str | None, **option_values: object) -> None:
    """Raise `UsageError` if `--all` is combined with a dataset's name, or with an option in `option_values`."""
    if dataset_name:
        raise UsageError(f"give either `{dataset_name}` or --all")
    if name := next((name for name, value in option_values.items() if value), None):
        raise UsageError(f"{format_option(name)} applies to one dataset, so it cannot be combined with --all")


def print_all_reports(
    project: Project, get_report: Callable[[Dataset], Report], *, as_json: bool, junit_path: Path | None = None
) -> None:
    """Print each dataset's report, and exit with the highest status. An error does not stop the other datasets.

    The JSON document has the reports by dataset name, and null for a dataset that had an error. The file at
    `junit_path` has a test suite for each dataset.
    """
    if junit_path:
        junit_path = resolve_junit_path(junit_path, project=project.paths)
    results: dict[str, Report | str] = {}  # A string is an error message.
    exit_status, documents = 0, dict[str, Any].fromkeys(project)
    summaries = []
    for name, dataset in project.items():
        try:
            report = get_report(dataset)
        except ReadinessError as error:
            print_to_stderr(f"{name}: {format_error(error)}")
            exit_status = max(exit_status, error.exit_status)
            summaries.append(f"ERROR {name}")
            results[name] = format_error(error)
            continue
        results[name] = report
        exit_status = max(exit_status, int(report.verdict == "fail"))
        summaries.append(f"{report.verdict.upper()} {name}")
        if as_json:
            documents[name] = report.model_dump(mode="json", by_alias=True)
        else:
            typer.echo(f"{format_report(report)}\n")
    if junit_path:
        write_datasets_junit(junit_path, results)
    if as_json:
        print_json(documents)
    else:
        typer.echo(f"Datasets: {', '.join(summaries)}")
    raise typer.Exit(exit_status)
