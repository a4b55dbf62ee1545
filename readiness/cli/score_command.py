"""The command `score`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from readiness.cli import options
from readiness.cli.output import print_result, supports_color


def run_score(
    context: Context,
    task_name: options.TaskArgument = None,
    output_path: Annotated[
        Path | None, Option("-o", "--out", metavar="ROWS.parquet", help="Write a row for each prediction.")
    ] = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    allow_failed: Annotated[bool, Option("--allow-failed", help="Score even if the task is not ready.")] = False,
    html_path: options.HtmlOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Score the predictions that were logged for a task's holdout."""
    from readiness.reporting.score_text import render_scores

    task = options.open_project(context, project_directory).get_task(task_name)
    result = task.score(
        output_path,
        allow_failed=allow_failed,
        html=html_path,
        day=day,
        start=start,
        end=end,
        as_of=as_of,
        commit=commit,
    )
    print_result(result, render_scores(result, use_color=supports_color()), as_json=as_json)
