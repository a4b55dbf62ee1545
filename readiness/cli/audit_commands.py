"""The commands for auditors: `audit`, `release` (a signed export) and `verify`.

The *ledger* is the project's store: a SQL catalog and Parquet files. Its *audit chain* has one hash-linked entry for
each commit, and the *head* is the last hash.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Context, Option

import readiness
from readiness.cli import options
from readiness.cli.output import join_escaped_lines, print_result
from readiness.common.errors import UsageError
from readiness.common.text import format_count

if TYPE_CHECKING:
    from readiness.export.release_verification import ReleaseVerification
    from readiness.storage.verification import LedgerVerification


def run_audit(
    context: Context,
    dataset_name: options.DatasetArgument = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the audit log as JSON lines."""
    project = options.open_project(context, project_directory)
    dataset = project[dataset_name] if dataset_name else None
    entries = [entry for entry in project.audit() if dataset is None or entry["dataset"] == dataset.name]
    if entries or as_json:
        print_result(entries, "\n".join(map(json.dumps, entries)), as_json=as_json)


def run_release(
    context: Context,
    signing_key: Annotated[str, Option("--key", metavar="KEY", help="The signing key in your GnuPG keyring.")],
    dataset_name: options.DatasetArgument = None,
    output_directory: Annotated[
        Path | None, Option("-o", "--out", metavar="DIR", help="A new directory; by default PTN_EXPORT.")
    ] = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    as_of: options.AsOfOption = None,
    commit: options.CommitOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write the kept records and reports as a signed directory."""
    dataset = options.open_project(context, project_directory).get_dataset(dataset_name)
    result = dataset.release(
        output_directory, key=signing_key, day=day, start=start, end=end, as_of=as_of, commit=commit
    )
    rows = format_count(result.rows, "row")
    text = f"Released {rows} to {result.path}, from commit {result.commit}, signed by {result.signed_by}."
    print_result(result, text, as_json=as_json)


def run_verify(
    context: Context,
    release_directory: Annotated[
        Path | None, Argument(metavar="RELEASE", help="A release to verify instead of the ledger.")
    ] = None,
    expected_key: Annotated[
        str | None, Option("--key", metavar="KEY", help="The expected signing key: a file, or a key in your keyring.")
    ] = None,
    expected_head: Annotated[
        str | None, Option("--head", metavar="HASH", help="An earlier head that the audit chain must still contain.")
    ] = None,
    recompute: Annotated[
        bool, Option("--recompute", help="Also compare the cached statistics with newly computed ones.")
    ] = False,
    all_datasets: Annotated[
        bool, Option("--all", help="Every dataset of the project. This is the default, since they share one ledger.")
    ] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Verify the ledger's audit chain, tables, stored files and published files, or a release."""
    has_ledger_option = expected_head is not None or recompute or all_datasets
    if has_ledger_option if release_directory else expected_key is not None:
        raise UsageError("--key applies only to a release, and --head only to the ledger, as do --recompute and --all")
    result: LedgerVerification | ReleaseVerification
    if release_directory:
        result = readiness.verify_release(release_directory, expected_key)
        text = _format_release_verification(result, release_directory)
    else:
        result = options.open_project(context, project_directory).verify(expected_head, recompute=recompute)
        text = _format_ledger_verification(result)
    print_result({"ok": result.ok, **vars(result)}, text, as_json=as_json)
    if not result.ok:
        raise typer.Exit(1)


def _format_ledger_verification(result: LedgerVerification) -> str:
    status = "OK" if result.ok else "FAILED"
    lines = [f"{status}: {format_count(result.commits, 'commit')}, {format_count(result.files, 'file')}"]
    lines += [f"  {problem}" for problem in result.problems]
    lines.append(f"head {result.head or 'none'}")
    return "\n".join(lines)


def _format_release_verification(result: ReleaseVerification, release_directory: Path) -> str:
    status = "OK" if result.ok else "FAILED"
    lines = [f"{status}: {release_directory}, {format_count(result.files, 'file')} listed"]
    lines += [f"  {problem}" for problem in result.problems]
    if result.signed_by:
        lines.append(f"signed by {result.signed_by} {result.signer or ''}".rstrip())
        if not result.key_is_certain:
            lines.append("Your keyring does not certify this key. Compare it with the producer's, or give --key.")
    return join_escaped_lines(lines)
