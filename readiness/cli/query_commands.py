"""The commands that query the ledger: `report`, `export`, `explain` and `timeline`.

The *ledger* is the project's store: a SQL catalog and Parquet files. A *copy* is one occurrence of a record. The *kept*
records are the valid ones, without repeats and without ids that have conflicting contents.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from readiness.cli import options
from readiness.cli.all_datasets import print_all_reports, require_no_single_dataset_options
from readiness.cli.output import print_report, print_result
from readiness.common.errors import Refused, UsageError
from readiness.common.paging import DEFAULT_PAGE_SIZE
from readiness.common.text import format_count

if TYPE_CHECKING:
    from readiness import Dataset, Report
    from readiness.api.arguments import SnapshotSelection


def run_report(
    context: Context,
    dataset_name: options.DatasetArgument = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    all_datasets: options.AllDatasetsOption = False,
    html_path: options.HtmlOption = None,
    junit_path: options.JunitOption = None,
    rejected_path: options.RejectedOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the report of the current or an earlier snapshot."""

    def get_report(dataset: Dataset, junit: Path | None = None) -> Report:
        selection: SnapshotSelection = {"day": day, "start": start, "end": end, "as_of": as_of, "commit": commit}
        return dataset.report(html=html_path, junit=junit, rejected=rejected_path, **selection)

    project = options.open_project(context, project_directory)
    if all_datasets:
        require_no_single_dataset_options(dataset_name, html=html_path, rejected=rejected_path)
        print_all_reports(project, get_report, as_json=as_json, junit_path=junit_path)
    else:
        print_report(get_report(project.get_dataset(dataset_name), junit_path), as_json=as_json)


def run_export(
    context: Context,
    output_path: Annotated[
        str,
        Option(
            "-o", "--out", metavar="OUT", help="A .parquet, .jsonl or .csv file, or a directory to partition by day."
        ),
    ],
    dataset_name: options.DatasetArgument = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    allow_failed: Annotated[
        bool, Option("--allow-failed", help="Export even if a day in the range has failed.")
    ] = False,
    history: Annotated[bool, Option("--history", help="Every row ever kept, with its validity interval.")] = False,
    known_at_ms: Annotated[
        float | None, Option(metavar="N", help="Only the features known N ms into each request.")
    ] = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write the kept records to a file or directory."""
    dataset = options.open_project(context, project_directory).get_dataset(dataset_name)
    result = dataset.export(
        output_path,
        day=day,
        start=start,
        end=end,
        as_of=as_of,
        commit=commit,
        allow_failed=allow_failed,
        history=history,
        known_at_ms=known_at_ms,
    )
    rows = format_count(result.rows, "row")
    origin = f"commit {result.commit}" if result.commit else "a dataset that was never ingested"
    text = f"Wrote {rows} to {result.path}, from {origin} (verdict: {result.verdict})."
    print_result(result, text, as_json=as_json)


def run_explain(
    context: Context,
    id_parts: Annotated[list[str], Argument(metavar="ID", help="An id, the parts of a composite id, or a digest.")],
    dataset_name: options.DatasetOption = None,
    limit: Annotated[int, Option(metavar="N", help="List at most N copies.")] = DEFAULT_PAGE_SIZE,
    offset: Annotated[int, Option(metavar="N", help="Skip the first N copies.")] = 0,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show a record's status, and its copies with their findings."""
    from readiness.reporting.record_history import render_record_history

    project = options.open_project(context, project_directory)
    datasets = [project[dataset_name]] if dataset_name else list(project.values())
    histories, not_found_messages = [], []
    for dataset in datasets:
        try:
            histories.append(dataset.explain(*id_parts, limit=limit, offset=offset))
        except Refused as error:
            not_found_messages.append(str(error))
    if not histories:
        raise Refused("\n".join(not_found_messages))
    if as_json and len(histories) > 1:
        dataset_names = " and ".join(history.dataset for history in histories)
        raise UsageError(f"this id is in {dataset_names}; choose one with --dataset")
    print_result(histories[0], "\n\n".join(map(render_record_history, histories)), as_json=as_json)


def run_timeline(
    context: Context,
    dataset_name: options.DatasetArgument = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    bucket_size: Annotated[
        Literal["hour", "day"] | None, Option("--by", help="By default hour for up to three days, else day.")
    ] = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Count kept records by event time and by ingestion time."""
    from readiness.reporting.text import render_timeline

    dataset = options.open_project(context, project_directory).get_dataset(dataset_name)
    timeline = dataset.timeline(by=bucket_size, day=day, start=start, end=end, as_of=as_of, commit=commit)
    print_result(timeline, render_timeline(timeline), as_json=as_json)
