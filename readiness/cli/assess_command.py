"""The command `assess`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Context, Option

from readiness.cli import options
from readiness.cli.output import print_result, supports_color


def run_assess(
    context: Context,
    task_name: options.TaskArgument = None,
    output_directory: Annotated[
        Path | None, Option("-o", "--out", metavar="DIR", help="Write the training data and the holdout there.")
    ] = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    html_path: options.HtmlOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Check whether a task's records could support a fair test of a prediction."""
    from readiness.reporting.assessment_text import render_assessment

    task = options.open_project(context, project_directory).get_task(task_name)
    assessment = task.assess(
        output_directory, html=html_path, day=day, start=start, end=end, as_of=as_of, commit=commit
    )
    print_result(assessment, render_assessment(assessment, use_color=supports_color()), as_json=as_json)
    if assessment.status == "not_ready":
        raise typer.Exit(1)
