"""The commands that create a project: `demo` and `init`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

import readiness
from readiness.cli import options
from readiness.cli.output import format_report, join_escaped_lines, print_result, show_progress
from readiness.common.errors import UsageError
from readiness.common.user_paths import expand_user

# `--from` takes every argument after it, so that a shell glob works. Typer has no such option, so `init` parses it.
INIT_COMMAND_SETTINGS: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "options_metavar": "[OPTIONS] [DIR] --from FILE...",
}


def run_demo(
    directory: Annotated[Path, Argument(metavar="DIR", help="A dedicated directory.")] = Path("readiness-demo"),
    as_json: options.JsonOption = False,
) -> None:
    """Build a demo project, ingest it, and write its reports."""
    from readiness.scaffold.demo.project import build_demo, get_report_path

    directory = Path(expand_user(directory))
    with show_progress() as update_progress:
        reports = build_demo(directory, update_progress)
    project_option = f"--project {shlex.quote(str(directory))}"
    lines = [
        format_report(reports["timing"]),
        "",
        f"Reports: {', '.join(str(get_report_path(directory, name)) for name in reports)}",
        "",
        "Next:",
        f"  readiness report timing-rough {project_option}",
        f"  readiness report inbound {project_option}",
        f"  readiness score slow-request {project_option}",
        f"  readiness ui {project_option}",
    ]
    print_result(reports["timing"], "\n".join(lines), as_json=as_json)


def run_init(
    context: Context,
    contract: Annotated[str | None, Option(metavar="C", help="Use this contract instead of inferring one.")] = None,
    closed: Annotated[bool, Option("--closed", help="Reject keys that the samples do not have.")] = False,
    format_name: options.FormatOption = None,
    csv_options: options.CsvOption = None,
    records_path: options.RecordsPathOption = None,
) -> None:
    """Create a project for your own files, or add datasets to one.

    --from names sample files, or directories of them. The contract is inferred from their records, and the pattern of
    the daily files from their names. Each family of file names becomes a dataset. The project is in DIR, by default the
    working directory.
    """
    from readiness.config.format_settings import parse_format_settings
    from readiness.scaffold import initialize_project

    directory, sample_paths = _parse_init_arguments(context.args)
    directory = directory or (expand_user(context.obj) if context.obj else None)
    format_settings = parse_format_settings(format_name, options.parse_csv_options(csv_options), records_path)
    summary_lines = initialize_project(Path(directory or "."), sample_paths, contract, closed, format_settings)
    all_option = " --all" if len(readiness.open(directory or ".")) > 1 else ""
    project_option = "" if directory is None else f" --project {shlex.quote(directory)}"
    typer.echo(join_escaped_lines([*summary_lines, "", "Next:", f"  readiness ingest{all_option}{project_option}"]))


def _parse_init_arguments(arguments: list[str]) -> tuple[str | None, list[Path]]:
    """Parse `[DIR] --from FILE...` into the directory and the sample paths."""
    tokens: list[str] = []
    for argument in arguments:
        tokens += argument.split("=", 1) if argument.startswith("--from=") else [argument]
    if unknown_options := [token for token in tokens if token.startswith("--") and token != "--from"]:
        raise UsageError(f"no such option: {unknown_options[0]}")
    from_index = tokens.index("--from") if "--from" in tokens else len(tokens)
    if from_index > 1:
        raise UsageError("give at most one directory, and then the samples after --from")
    directory = expand_user(tokens[0]) if from_index else None
    return directory, [Path(expand_user(token)) for token in tokens[from_index:] if token != "--from"]
