"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Context, Option

import readiness
from readiness.common.errors import UsageError

if TYPE_CHECKING:
    from readiness import Project


def refuse_empty_name(name: str | None) -> str | None:
    """An unset shell variable must not select the default, which can be every dataset."""
    if name == "":
        raise BadParameter("the name is empty")
    return name


def _parse_project_directory(text: str) -> Path:
    refuse_empty_name(text)  # As a `Path`, it would be the working directory.
    return Path(text)


DatasetArgument = Annotated[
    str | None, Argument(metavar="DATASET", callback=refuse_empty_name, help="Optional if the project has one dataset.")
]
TaskArgument = Annotated[
    str | None, Argument(metavar="TASK", callback=refuse_empty_name, help="Optional if the project has one task.")
]
DatasetOption = Annotated[
    str | None,
    Option("--dataset", metavar="NAME", callback=refuse_empty_name, help="The dataset, if the project has several."),
]
ProjectOption = Annotated[
    Path | None,
    Option(
        "--project",
        metavar="DIR",
        parser=_parse_project_directory,
        help="By default, the nearest directory upward that has readiness.yaml.",
    ),
]
DayOption = Annotated[str | None, Option("--day", metavar="DAY", help="One day: YYYY-MM-DD, today or yesterday.")]
StartOption = Annotated[
    str | None, Option("--from", metavar="DAY", help="The first day; by default the dataset's start.")
]
EndOption = Annotated[
    str | None, Option("--to", metavar="DAY", help="The last day; by default the dataset's end, or today.")
]
AsOfOption = Annotated[
    str | None, Option("--as-of", metavar="TIME", help="Use the snapshot at this time, such as 2026-09-03T00:00:00Z.")
]
CommitOption = Annotated[int | None, Option("--commit", metavar="N", help="Use the snapshot after this commit.")]
AllDatasetsOption = Annotated[bool, Option("--all", help="Every dataset of the project.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document.")]
HtmlOption = Annotated[Path | None, Option("--html", metavar="OUT", help="Also write the report as an HTML page.")]
JunitOption = Annotated[Path | None, Option("--junit", metavar="OUT", help="Also write the checks as JUnit XML.")]
RejectedOption = Annotated[
    Path | None,
    Option("--rejected", metavar="OUT.jsonl", help="Write the location and findings of each excluded copy."),
]
FormatOption = Annotated[
    Literal["jsonl", "json", "csv", "tsv", "parquet"] | None,
    Option("--format", help="The format of the files; by default their suffix decides."),
]
CsvOption = Annotated[
    list[str] | None,
    Option(
        "--csv",
        metavar="KEY=VALUE",
        help="Set delimiter, encoding, skip_rows, skip_totals, null_values or decimal. Repeatable.",
    ),
]
RecordsPathOption = Annotated[
    str | None, Option("--records-path", metavar="PATH", help="The list of records in a JSON document.")
]


def parse_csv_options(assignments: list[str] | None) -> dict[str, Any]:
    """Return the `--csv KEY=VALUE` options as a mapping, in which the values of `null_values` accumulate."""
    settings: dict[str, Any] = {}
    for assignment in assignments or ():
        key, separator, value = assignment.partition("=")
        if not separator:
            raise UsageError(f"--csv {assignment}: expected KEY=VALUE, such as `decimal=,`")
        settings[key] = [*settings.get(key, ()), value] if key == "null_values" else value
    return settings


def get_project_directory(context: Context, project_directory: Path | None) -> Path | None:
    """Return the `--project` after the command, or else the one before it, which `context.obj` holds."""
    return project_directory or (Path(context.obj) if context.obj else None)


def open_project(context: Context, project_directory: Path | None) -> Project:
    return readiness.open(get_project_directory(context, project_directory))
