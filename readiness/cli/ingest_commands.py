"""The commands that validate new records: `check` stores nothing, and `ingest` commits them to the ledger.

The *ledger* is the project's store: a SQL catalog and Parquet files. *Supplied reads* are batches of records that the
caller read itself, and passes with their state and ingestion time.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from typer import Argument, Context, Option

import readiness
from readiness.cli import options
from readiness.cli.all_datasets import print_all_reports, require_no_single_dataset_options
from readiness.cli.output import print_report, print_to_stderr, show_progress
from readiness.common.errors import UsageError

if TYPE_CHECKING:
    from readiness import Dataset, Report
    from readiness.api.arguments import DayRange

ReadsOption = Annotated[Path | None, Option("--reads", metavar="FILE", help="A JSON list of supplied reads.")]
ManifestOption = Annotated[
    Path | None, Option("--manifest", metavar="FILE", help="The delivery's manifest, if it is not beside the data.")
]
WorkersOption = Annotated[
    int | None,
    Option("--workers", metavar="N", min=1, max=256, help="Processes for large inputs; by default one for each core."),
]
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_check(
    contract: Annotated[
        str, Option("--contract", metavar="C", help="A bundled name, a contract's directory or file, or a schema.")
    ],
    files: Annotated[
        list[str] | None, Argument(metavar="FILE", help="JSON lines, JSON, CSV, TSV or Parquet; - is standard input.")
    ] = None,
    format_name: options.FormatOption = None,
    csv_options: options.CsvOption = None,
    records_path: options.RecordsPathOption = None,
    reads_path: ReadsOption = None,
    manifest_path: ManifestOption = None,
    provenance: Annotated[Literal["measured", "synthetic"] | None, Option(help="The supplier's label.")] = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="For the date functions of aggregates.")] = "UTC",
    kept_path: Annotated[Path | None, Option("--kept", metavar="OUT.parquet", help="Write the kept records.")] = None,
    rejected_path: options.RejectedOption = None,
    html_path: options.HtmlOption = None,
    junit_path: options.JunitOption = None,
    worker_count: WorkersOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Validate files against a contract, and store nothing."""
    with show_progress() as update_progress:
        report = readiness.check(
            files or (),
            contract=contract,
            format=format_name,
            csv=options.parse_csv_options(csv_options),
            records_path=records_path,
            reads=reads_path,
            manifest=manifest_path,
            provenance=provenance,
            timezone=timezone,
            kept=kept_path,
            rejected=rejected_path,
            html=html_path,
            junit=junit_path,
            workers=worker_count,
            progress=update_progress,
        )
    print_report(report, as_json=as_json)


def run_ingest(
    context: Context,
    dataset_name: options.DatasetArgument = None,
    stdin_marker: Annotated[str | None, Argument(metavar="-", help="Read from standard input.")] = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    reads_path: ReadsOption = None,
    manifest_path: ManifestOption = None,
    all_datasets: options.AllDatasetsOption = False,
    available_after: Annotated[
        str | None,
        Option(metavar="DURATION", help="Import history: each day was available this long after its end, such as 1h."),
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Ingest as the source grows, until Ctrl-C or its end.")] = False,
    interval_seconds: Annotated[
        float, Option("--every", metavar="SECONDS", min=0.05, max=3600, help="With --follow, the batch interval.")
    ] = 1.0,
    replace: Annotated[
        bool, Option("--replace", help="Rewritten source files are corrections: withdraw the records they omit.")
    ] = False,
    add: Annotated[bool, Option("--add", help="Rewritten source files contain new data: keep both versions.")] = False,
    new_form: Annotated[
        bool, Option("--new-form", help="The source files of these days are already in the migrated form.")
    ] = False,
    accept_clock: Annotated[
        bool, Option("--accept-clock", help="The clock is right: commits dated in the future count as made now.")
    ] = False,
    reject_over_limit: Annotated[
        bool, Option("--reject-over-limit", help="Reject a record on which a rule exceeds its time or memory limit.")
    ] = False,
    why: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="The reason, for the audit log; needed with --available-after, --replace, --new-form, "
            "--accept-clock and --reject-over-limit.",
        ),
    ] = None,
    worker_count: WorkersOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Read, validate and commit each day, then print the report."""
    if stdin_marker not in (None, "-"):
        raise UsageError("give one dataset; its files are named in readiness.yaml, and - is standard input")
    from_stdin = "-" in (dataset_name, stdin_marker)

    def ingest_dataset(dataset: Dataset) -> Report:
        with show_progress() as update_progress:
            return dataset.ingest(
                day=day,
                start=start,
                end=end,
                reads=reads_path,
                manifest=manifest_path,
                available_after=available_after,
                replace=replace,
                add=add,
                new_form=new_form,
                accept_clock=accept_clock,
                reject_over_limit=reject_over_limit,
                why=why,
                workers=worker_count,
                progress=update_progress,
            )

    project = options.open_project(context, project_directory)
    if all_datasets:
        require_no_single_dataset_options(
            dataset_name, reads=reads_path, manifest=manifest_path, follow=follow, new_form=new_form
        )
        print_all_reports(project, ingest_dataset, as_json=as_json)
        return
    dataset = project.get_dataset(None if dataset_name == "-" else dataset_name)
    if follow or from_stdin:
        has_decision = replace or add or new_form or accept_clock or reject_over_limit
        if reads_path or manifest_path or available_after or has_decision or why:
            raise UsageError(
                "--follow and - take none of --reads, --manifest, --available-after, --replace, --add, --new-form, "
                "--accept-clock, --reject-over-limit and --why"
            )
        if from_stdin and (day or start or end):
            raise UsageError("lines from standard input belong to the day on which they are read; give no range")
        report = _ingest_stream(dataset, from_stdin, follow, interval_seconds, day=day, start=start, end=end)
    else:
        report = ingest_dataset(dataset)
    print_report(report, as_json=as_json)


def _ingest_stream(
    dataset: Dataset, from_stdin: bool, follow: bool, interval_seconds: float, **day_range: Unpack[DayRange]
) -> Report:
    """Ingest standard input in one commit or, with `follow`, a growing source in one commit per interval."""
    from readiness.api.follower import Follower, ingest_standard_input

    if from_stdin and not sys.stdin:
        raise UsageError("standard input is closed")
    if not follow:
        return ingest_standard_input(dataset, sys.stdin.buffer)
    with _catch_stop_signals() as is_stop_requested:
        follower = Follower(dataset, interval_seconds, print_to_stderr, is_stop_requested)
        return follower.follow_pipe(sys.stdin.fileno()) if from_stdin else follower.follow_sources(**day_range)


@contextmanager
def _catch_stop_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns True after the first SIGINT or SIGTERM, so that the current batch can finish.

    A second signal terminates the process immediately, which is safe because commits are atomic.
    """
    is_stop_requested = False

    def request_stop(signal_number: int, frame: object) -> None:
        nonlocal is_stop_requested
        is_stop_requested = True
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_DFL)

    previous_handlers = {stop_signal: signal.signal(stop_signal, request_stop) for stop_signal in _STOP_SIGNALS}
    try:
        yield lambda: is_stop_requested
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)
