"""The `readiness contract` subcommands: `diff`, `preview`, `suggest`, `export`, `import` and `schema`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Context, Option

import readiness
from readiness.cli import options
from readiness.cli.junit_output import resolve_junit_path, write_diff_junit
from readiness.cli.output import join_escaped_lines, print_json, print_result, print_to_stderr, show_progress
from readiness.common.text import format_count

if TYPE_CHECKING:
    from readiness.contract.versions import ContractDiff
    from readiness.ingest.preview import ContractPreview
    from readiness.model.conversion import ConversionNote

OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing files.")]
_NOTE_HEADINGS = {
    "omitted": "Not carried over:",
    "changed": "Carried over with a difference:",
    "custom": "In custom properties or checks, which other tools do not enforce:",
}


def run_diff(
    old_contract: Annotated[str, Argument(metavar="OLD", help="The contract before the change.")],
    new_contract: Annotated[str, Argument(metavar="NEW", help="The contract after the change.")],
    junit_path: options.JunitOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show the version increment that a change requires. Exits 1 if the new version is too low."""
    from readiness.contract.versions import diff_contracts

    old, new = readiness.load_contract(old_contract), readiness.load_contract(new_contract)
    diff = diff_contracts(old, new)
    if junit_path:
        write_diff_junit(resolve_junit_path(junit_path, inputs=old.source_files + new.source_files), new.name, diff)
    print_result(diff, join_escaped_lines(_format_diff_lines(diff)), as_json=as_json)
    if not diff.sufficient or diff.obstacles:
        raise typer.Exit(1)


def _format_diff_lines(diff: ContractDiff) -> Iterator[str]:
    yield f"{diff.step.upper()} change" if diff.changes else "No change"
    yield from (f"  {change}" for change in diff.changes)
    if not diff.sufficient:
        yield f"The version goes from {diff.old_version} to {diff.new_version}, and must be at least {diff.needs}."
    yield from diff.obstacles


def run_preview(
    context: Context,
    new_contract: Annotated[str, Argument(metavar="NEW", help="The contract to preview.")],
    dataset_argument: options.DatasetArgument = None,
    dataset_option: options.DatasetOption = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show how a contract would change the ingested days."""
    dataset = options.open_project(context, project_directory).get_dataset(dataset_argument or dataset_option)
    with show_progress() as update_progress:
        preview = dataset.preview(new_contract, day=day, start=start, end=end, progress=update_progress)
    print_result(preview, join_escaped_lines(_format_preview_lines(preview)), as_json=as_json)


def _format_preview_lines(preview: ContractPreview) -> Iterator[str]:
    yield from _format_diff_lines(preview.diff)
    yield ""
    before, after = preview.now, preview.then  # Under the current contract, and under the previewed one.
    yield f"Kept {before.kept:,} -> {after.kept:,}; excluded {before.excluded:,} -> {after.excluded:,}."
    if preview.rekeyed or preview.not_rekeyed:
        yield (
            f"Repeats {before.repeats:,} -> {after.repeats:,}; "
            f"superseded {before.superseded:,} -> {after.superseded:,}; "
            f"conflicting ids {before.conflict_groups:,} -> {after.conflict_groups:,}."
        )
        yield f"The next ingest would key {format_count(preview.rekeyed, 'stored copy', 'stored copies')} again."
    if preview.not_rekeyed:
        yield f"It could not key {preview.not_rekeyed:,}, whose text is gone or lacks a field of the new `id`."
    for day in preview.days:
        if day.now != day.then or day.verdict_now != day.verdict_then:
            yield f"  {day.day}  kept {day.now.kept:,} -> {day.then.kept:,}, {day.verdict_now} -> {day.verdict_then}"
    for finding in preview.findings:
        if finding.level == "reject":
            yield f"  would reject {finding.count:,}: {finding.code} {finding.rule or finding.path or ''}"
    for violation in preview.aggregates:
        yield f"  would {violation.result} on {violation.day}: {violation.message}"
    if preview.stores_gone:
        yield f"Not revalidated: {format_count(preview.stores_gone, 'source')} (no longer available, or supplied)."


def run_suggest(
    context: Context,
    dataset_argument: options.DatasetArgument = None,
    dataset_option: options.DatasetOption = None,
    day: options.DayOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    duplicates_only: Annotated[
        bool, Option("--duplicates-only", help="Resolve conflicts, and leave the schema as it is.")
    ] = False,
    write: Annotated[bool, Option("--write", help="Apply the change, and increment the version.")] = False,
    project_directory: options.ProjectOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the change that would resolve conflicts and rejections. It shows keys that the contract does not list."""
    from readiness.contract.suggestions.writer import apply_suggestion

    dataset = options.open_project(context, project_directory).get_dataset(dataset_argument or dataset_option)
    suggestion, notes = dataset.suggest(duplicates_only=duplicates_only, day=day, start=start, end=end)
    if write and suggestion.has_changes:
        changed_paths = apply_suggestion(dataset.settings.contract, suggestion, dataset.directory)
        effects = ["The next ingest keys the stored records again."] if suggestion.duplicates else []
        effects += ["Ingest those days again to replay them."] if suggestion.edits else []
        notes.append(" ".join([f"Changed {', '.join(map(str, changed_paths))}.", *effects]))
    elif suggestion.has_changes:
        notes.append("To apply this change, run the same command with --write.")
    text = join_escaped_lines([*suggestion.format_lines(), *notes])
    print_result(suggestion.model_dump(mode="json") | {"notes": notes}, text, as_json=as_json)


def run_export(
    contract: Annotated[str, Argument(metavar="CONTRACT", help="A bundled name, or a contract's directory or file.")],
    standard: Annotated[Literal["odcs"], Option("--to", help="The Open Data Contract Standard.")] = "odcs",
    output_path: Annotated[
        Path | None, Option("-o", "--out", metavar="OUT", help="A YAML file; by default standard output.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Convert a contract to ODCS, and list what the standard cannot express."""
    result = readiness.export_odcs(contract, output_path, overwrite=overwrite)
    text = join_escaped_lines([f"Wrote {output_path}."]) if output_path else result.text.removesuffix("\n")
    print_result(result, text, as_json=as_json)
    if result.notes and not as_json:
        print_to_stderr(join_escaped_lines(_format_note_lines(result.notes)))


def run_import(
    file: Annotated[Path, Argument(metavar="FILE", help="An ODCS contract, in YAML or JSON.")],
    output_directory: Annotated[
        Path, Option("-o", "--out", metavar="DIR", help="It gets a directory for each schema object.")
    ] = Path("contracts"),
    overwrite: OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Convert an ODCS contract, and list what is not carried over."""
    result = readiness.import_odcs(file, output_directory, overwrite=overwrite)
    lines = [*(f"Wrote {directory}." for directory in result.directories), *_format_note_lines(result.notes)]
    print_result(result, join_escaped_lines(lines), as_json=as_json)


def _format_note_lines(notes: list[ConversionNote]) -> Iterator[str]:
    for outcome, heading in _NOTE_HEADINGS.items():
        if lines := [f"  {note.location}: {note.message}" for note in notes if note.outcome == outcome]:
            yield from ("", heading, *lines)


def run_schema(document_kind: Annotated[str, Argument(metavar="contract|settings|report")]) -> None:
    """Print a JSON Schema for an editor. It describes contract.yaml, readiness.yaml or the report."""
    from readiness.api.editor_schemas import get_editor_schema

    print_json(get_editor_schema(document_kind))
