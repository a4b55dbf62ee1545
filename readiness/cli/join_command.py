"""The command `join`. An *entity* is a row of the user's file, with a key and a time."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from readiness.cli import options
from readiness.cli.output import print_result
from readiness.common.errors import UsageError
from readiness.common.text import format_count

if TYPE_CHECKING:
    from readiness.model.join_counts import JoinResult


def run_join(
    context: Context,
    entities_path: Annotated[
        Path, Option("--entities", metavar="FILE", help="The rows to add records to, in any input format.")
    ],
    key_assignments: Annotated[
        list[str], Option("--on", metavar="COLUMN=PATH", help="A column of FILE, and the field it equals. Repeatable.")
    ],
    time_column: Annotated[str, Option("--time", metavar="COLUMN", help="The column of FILE with each row's time.")],
    output_path: Annotated[str, Option("-o", "--out", metavar="OUT", help="A .parquet, .jsonl or .csv file.")],
    dataset_name: options.DatasetArgument = None,
    max_age: Annotated[
        str | None, Option(metavar="DURATION", help="Take no record that was older than this, such as 7d.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option("--column", metavar="PATH", help="Add only this field. Repeatable.")
    ] = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    allow_failed: Annotated[bool, Option("--allow-failed", help="Join even if a day in the range has failed.")] = False,
    format_name: options.FormatOption = None,
    csv_assignments: options.CsvOption = None,
    records_path: options.RecordsPathOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Give each row of a file the latest record that was known at its time."""
    dataset = options.open_project(context, project_directory).get_dataset(dataset_name)
    result = dataset.export_join(
        output_path,
        entities_path,
        on=_parse_keys(key_assignments),
        time=time_column,
        max_age=max_age,
        columns=columns,
        allow_failed=allow_failed,
        format=format_name,
        csv=options.parse_csv_options(csv_assignments),
        records_path=records_path,
        day=day,
        start=start,
        end=end,
        as_of=as_of,
        commit=commit,
    )
    print_result(result, _describe_result(result), as_json=as_json)


def _parse_keys(assignments: list[str]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for assignment in assignments:
        column, separator, path = assignment.partition("=")
        if not column or (separator and not path):
            raise UsageError(f"--on {assignment}: expected COLUMN=PATH, or one name for both")
        if column in keys:
            raise UsageError(f"--on names the column `{column}` twice")
        keys[column] = path or column
    return keys


def _describe_result(result: JoinResult) -> str:
    counts = result.counts
    origin = f"commit {result.commit}" if result.commit else "a dataset that was never ingested"
    unmatched_counts = {
        "had no record by then": counts.no_record,
        "had only records older than --max-age": counts.too_old,
        "had a null key": counts.null_key,
        "had a null time": counts.null_time,
    }
    parts = [f"{counts.matched:,} matched", *(f"{count:,} {text}" for text, count in unmatched_counts.items() if count)]
    lines = [
        f"Wrote {format_count(counts.rows, 'row')} to {result.path}, from {origin} (verdict: {result.verdict}).",
        f"{', '.join(parts)}.",
    ]
    if counts.no_record and not (counts.matched or counts.too_old):
        lines.append(
            "Check that the keys are written alike. A record is known only from when it was ingested: to import "
            "history, use `ingest --available-after`."
        )
    return "\n".join(lines)
