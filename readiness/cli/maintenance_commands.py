"""The commands that correct or delete committed data: `withdraw`, `restore`, `acknowledge`, `erase` and `expire`.

A *read* is one recorded attempt to read a source (a file, stream or request). To *withdraw* it excludes its records
from later snapshots, and deletes nothing. A *quarantined* line is a rejected line that is stored for replay.
"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

from readiness.cli import options
from readiness.cli.output import print_result
from readiness.common.errors import Refused, UsageError
from readiness.common.text import format_count

if TYPE_CHECKING:
    from readiness.maintenance.deletion import DeletionResult

WhyOption = Annotated[
    str, Option("--why", metavar="TEXT", help="The reason, for the audit log. Include no ids or record contents.")
]
DryRunOption = Annotated[bool, Option("--dry-run", help="Only count the records that would be deleted.")]
ReadArgument = Annotated[int, Argument(metavar="READ", help="The read's number, as `report` and `explain` show it.")]


def run_withdraw(
    context: Context,
    read_id: ReadArgument,
    why: WhyOption = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the records that would change.")] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Withdraw a read, so that its records no longer count."""
    dataset = options.open_project(context, project_directory).get_dataset_of_read(read_id)
    result = dataset.withdraw(read_id, why=why, dry_run=dry_run)
    action = (
        f"Withdrawing read {read_id} would leave" if dry_run else f"Withdrew read {read_id} in commit {result.commit}:"
    )
    effect = f"{format_count(result.retracted, 'record')} no longer kept, {result.restored:,} kept again"
    print_result(result, f"{action} {effect}.", as_json=as_json)


def run_restore(
    context: Context,
    read_id: ReadArgument,
    why: WhyOption,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Undo the withdrawal of a read, or an `ingest --replace`."""
    result = options.open_project(context, project_directory).get_dataset_of_read(read_id).restore(read_id, why=why)
    effect = f"{format_count(result.restored, 'record')} kept again, {result.retracted:,} no longer kept"
    print_result(result, f"Restored read {read_id} in commit {result.commit}: {effect}.", as_json=as_json)


def run_acknowledge(
    context: Context,
    day: Annotated[str, Option("--day", metavar="DAY", help="The day: YYYY-MM-DD or yesterday.")],
    why: WhyOption,
    dataset_argument: options.DatasetArgument = None,
    dataset_option: options.DatasetOption = None,
    new_baseline: Annotated[
        bool, Option("--new-baseline", help="The change will last: compare later days with this day onward.")
    ] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Accept a day's anomalies, so that they no longer warn or fail."""
    dataset = options.open_project(context, project_directory).get_dataset(dataset_argument or dataset_option)
    result = dataset.acknowledge(day=day, why=why, new_baseline=new_baseline)
    anomalies = format_count(len(result.anomalies), "anomaly", "anomalies")
    effect = " Later days are compared with that day onward." if new_baseline else ""
    print_result(
        result, f"Acknowledged {anomalies} of {dataset.name} in commit {result.commit}.{effect}", as_json=as_json
    )


def run_erase(
    context: Context,
    where: Annotated[str, Option(metavar="SQL", help="A condition on the record's columns, or on _rd_id.")],
    dataset_argument: options.DatasetArgument = None,
    why: WhyOption = "",
    dataset_option: options.DatasetOption = None,
    all_datasets: Annotated[
        bool, Option("--all", help="Erase from every dataset that has the fields of the condition.")
    ] = False,
    dry_run: DryRunOption = False,
    skip_confirmation: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Permanently delete every copy of the matching records."""
    project, dataset_name = options.open_project(context, project_directory), dataset_argument or dataset_option
    if all_datasets and dataset_name:
        raise UsageError("choose either --all or a dataset")
    dataset = None if all_datasets else project.get_dataset(dataset_name)

    def erase_records(*, dry_run: bool) -> dict[str, DeletionResult]:
        if dataset:
            return {dataset.name: dataset.erase(where, why=why, dry_run=dry_run)}
        return project.erase(where, why=why, dry_run=dry_run)

    if not dry_run and not why.strip():
        raise UsageError("give a reason with --why, for the audit log")
    if not dry_run and sys.stdin.isatty() and not skip_confirmation:
        preview = " and ".join(_describe_records(name, result) for name, result in erase_records(dry_run=True).items())
        if preview and not typer.confirm(f"Erase {preview} permanently?", err=True):
            raise Refused("nothing was erased")
    results = erase_records(dry_run=dry_run)
    lines = [line for name, result in results.items() for line in _describe_erasure(name, result, dry_run=dry_run)]
    if all_datasets and (skipped_names := [name for name in project if name not in results]):
        lines.append(f"Skipped {', '.join(skipped_names)}: never ingested, or without a field of the condition.")
    print_result(results[dataset.name] if dataset else results, "\n".join(lines), as_json=as_json)


def run_expire(
    context: Context,
    dataset_argument: Annotated[
        str | None,
        Argument(
            metavar="DATASET",
            callback=options.refuse_empty_name,
            help="By default, every dataset that sets `retain` or `quarantine`.",
        ),
    ] = None,
    dataset_option: options.DatasetOption = None,
    dry_run: DryRunOption = False,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Delete even if `retain` has shrunk, or unusually many days would expire.")
    ] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Delete the records that are older than the dataset's `retain`."""
    project = options.open_project(context, project_directory)
    if dataset_name := dataset_argument or dataset_option:
        datasets = [project[dataset_name]]
    else:
        datasets = [dataset for dataset in project.values() if dataset.settings.retain or dataset.settings.quarantine]
    results, refusals = {}, []
    for dataset in datasets:
        try:
            results[dataset.name] = dataset.expire(dry_run=dry_run, yes=yes)
        except Refused as refusal:  # The other datasets still expire on time.
            refusals.append(str(refusal))
    outcome = "would expire" if dry_run else "expired"
    lines = [f"{name}: {format_count(result.records, 'record')} {outcome}." for name, result in results.items()]
    if results or not refusals:
        print_result(results, "\n".join(lines) or "No dataset sets `retain`, so nothing expires.", as_json=as_json)
    if refusals:
        raise Refused("\n".join(refusals), parameters=["yes"])


def _describe_records(dataset_name: str, result: DeletionResult) -> str:
    return f"{format_count(result.records, 'record')} of {dataset_name}"


def _describe_erasure(dataset_name: str, result: DeletionResult, *, dry_run: bool) -> list[str]:
    records = _describe_records(dataset_name, result)
    commit_suffix = f" in commit {result.commit}" if result.commit else ""
    lines = [f"{records} would be erased." if dry_run else f"Erased {records}{commit_suffix}."]
    if result.untested:
        lines.append(
            f"The condition could not be evaluated on {format_count(result.untested, 'line')}: damaged, or rejected or "
            "expired with a source that is gone or has another structure, or with a value that its column cannot "
            "hold. Erase again once the files are repaired or restored, or select records by id with "
            "--where \"_rd_id = '...'\"."
        )
    return lines
