"""`check`: validate files or records in memory, and report on them, without a project or a database.

A *read* is one recorded attempt to read a source (a file, stream or request). *Supplied reads* are batches of records
that the caller read itself, and passes with their state and ingestion time. A *copy* is one occurrence of a record. The
*kept* records are the valid ones, without repeats and without ids that have conflicting contents. A *delivery* is a
data file with a manifest that describes it.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.checks.aggregates import get_skip_reason
from readiness.checks.extension import get_copy_scoped_codes
from readiness.common import timestamps
from readiness.common.errors import StorageError, UsageError
from readiness.common.output_files import PathLike, write_atomically, write_parquet, write_text
from readiness.common.tuning import DEFAULT_TUNING, Tuning
from readiness.common.user_paths import expand_optional_path, expand_user
from readiness.config.format_settings import CsvSettings, parse_format_settings
from readiness.contract import Contract, load_contract
from readiness.ingest.pipeline import run_pipeline
from readiness.model.check_settings import CheckPolicy
from readiness.model.day_state import DayState
from readiness.model.read_state import Provenance
from readiness.model.report import Report
from readiness.query import unique_fields
from readiness.query.kept_rows import get_kept_columns, scan_kept_rows
from readiness.query.report_builder import ReportBuilder
from readiness.query.resolution import ResolutionInput
from readiness.query.resolved_records import resolve_statuses
from readiness.query.statistics import compute_statistics
from readiness.sources.base import ProgressCallback, ReadContext
from readiness.sources.extension import ManifestOptions, get_manifest_extension
from readiness.sources.file_listing import glob_local_files
from readiness.sources.in_memory import ArrowStream, wrap_records
from readiness.sources.named_files import NamedFilesReader
from readiness.sources.source_file import SourceFile
from readiness.sources.supplied import SuppliedReads, load_supplied_reads
from readiness.validation.batch_validator import ValidationOptions

type CheckInput = PathLike | Iterable[PathLike | SourceFile] | Iterable[Mapping[str, Any]] | ArrowStream

_FILE_TYPES = (str, os.PathLike, SourceFile)


def check(
    files: CheckInput = (),
    *,
    contract: PathLike | Contract,
    format: str | None = None,
    csv: Mapping[str, Any] | CsvSettings | None = None,
    records_path: str | None = None,
    reads: SuppliedReads | None = None,
    manifest: PathLike | None = None,
    provenance: Provenance | None = None,
    timezone: str = "UTC",
    kept: PathLike | None = None,
    rejected: PathLike | None = None,
    html: PathLike | None = None,
    junit: PathLike | None = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
    tuning: Tuning = DEFAULT_TUNING,
) -> Report:
    """Validate records against a contract, and store nothing.

    Args:
        files: One path or several, where `-` is standard input. Or the records themselves: dicts, or an Arrow stream
            such as a pandas or Polars frame.
        contract: A loaded contract, a bundled name, a contract's directory or file, or a schema file.
        format: `jsonl`, `json`, `csv`, `tsv` or `parquet`. By default each file's suffix decides.
        csv: The `csv` settings, such as `{"decimal": ","}`.
        records_path: The dotted path of the list of records in a JSON document.
        reads: Supplied reads to validate too: a list, its JSON as bytes, or a file with that JSON.
        manifest: The manifest of a delivery, if it is not beside the data.
        provenance: The supplier's label, `measured` or `synthetic`.
        timezone: The IANA time zone of the date functions in the contract's `aggregates`.
        kept: A Parquet file to write the kept records to.
        rejected: A JSON Lines file to write the location and findings of each excluded copy to.
        html: A file to write the report to, as one page.
        junit: A file to write the checks to, as JUnit XML.
        workers: The number of processes for large inputs; by default one for each core.
        progress: Called with a file's name and a number of bytes, as they are read.
        tuning: Buffer and batch sizes.

    Returns:
        The report. Invalid records and unreadable files are in it, and raise nothing.

    Raises:
        ContractError: If the contract does not load.
        UsageError: If there is no input, or an output would overwrite an input.
        StorageError: If an output or a temporary file cannot be written.
    """
    contract = contract if isinstance(contract, Contract) else load_contract(contract)
    if provenance not in (None, *get_args(Provenance)):
        raise UsageError("provenance is `measured` or `synthetic`")
    try:
        timestamps.validate_time_zone(timezone)
    except ValueError as error:
        raise UsageError(f"`timezone`: {error}", parameters=["timezone"]) from None
    format_settings = parse_format_settings(format, csv, records_path)
    inputs = _list_inputs(files, contract)
    manifest, kept, rejected, html, junit = map(expand_optional_path, (manifest, kept, rejected, html, junit))
    outputs = None
    if any((rejected, html, junit, kept)):
        from readiness.api.report_outputs import ReportOutputs

        outputs = ReportOutputs(rejected, html, junit, kept)
        outputs.require_writable(inputs=_list_input_paths([*inputs, reads, manifest], contract))
    reader = _create_reader(inputs, reads, manifest, contract)
    context = ReadContext(
        contract, timestamps.get_current_time(), None, tuning, progress, format_settings=format_settings
    )
    unique_field_findings = unique_fields.get_unique_fields(contract)
    options = ValidationOptions(keep_rows=kept is not None or bool(unique_field_findings or contract.spec.aggregates))

    with TemporaryDirectory(prefix="readiness-") as directory:
        try:
            result = run_pipeline(reader.read(context), context, Path(directory), options, workers)
        except OSError as error:
            raise StorageError(
                f"cannot write to the temporary directory {directory}: {error.strerror or error}"
            ) from None
        row_files = result.staged_output.row_files
        numbered_reads = [
            replace(read, id=read_id, provenance=provenance)
            for read_id, read in enumerate(result.source_output.reads, 1)
        ]

        def read_part(part: int) -> pa.Table:
            return pq.ParquetFile(row_files[part]).read()

        source_names = {read.id: read.source_name for read in numbered_reads}
        resolution_input = ResolutionInput(
            numbered_reads,
            result.staged_output.index_files,
            copy_scoped_codes=get_copy_scoped_codes(),
            bucket_size=tuning.resolution_bucket_size,
        )
        with resolve_statuses(resolution_input) as resolved:
            statistics = compute_statistics(resolved, contract, CheckPolicy())
            if statistics.total.conflicting_ids:
                from readiness.query.conflicts import diagnose_file_conflicts

                statistics.conflicts = diagnose_file_conflicts(resolved, contract, row_files, numbered_reads, inputs)
            for field_name, finding in unique_field_findings.items():
                repeated_values = unique_fields.find_repeated_values(field_name, row_files.items())
                unique_fields.add_duplicate_findings(statistics, resolved, repeated_values, finding, [None])
            state, evaluations = DayState(None, numbered_reads), {}
            if contract.spec.aggregates and not get_skip_reason(state, statistics.total):
                from readiness.query.aggregate_evaluation import evaluate_aggregates

                evaluations[state.day] = evaluate_aggregates(contract, scan_kept_rows(resolved, read_part), timezone)
            report = ReportBuilder(
                contract, statistics, [state], source_names, aggregate_evaluations=evaluations
            ).build_report()
            if kept is not None:
                with write_atomically(kept) as file:
                    tables = scan_kept_rows(resolved, read_part)
                    columns = get_kept_columns(contract.schema_tree)
                    write_parquet(file, columns.schema, map(columns.convert_rows, tables))
            if outputs:
                outputs.write_rejected(resolved, source_names)
    if html is not None:
        from readiness.reporting.html import render_html

        write_text(html, render_html(report, contract))
    if outputs:
        outputs.write_junit(report)
    return report


def _list_inputs(files: CheckInput, contract: Contract) -> list[PathLike | SourceFile]:
    """Return the paths in `files` or, if it has any other item, one file of all its items as records."""
    if isinstance(files, ArrowStream):
        return [wrap_records(files, contract)]
    items: Any = iter([files] if isinstance(files, (*_FILE_TYPES, Mapping)) else files)
    paths: list[Any] = []
    for item in items:
        if not isinstance(item, _FILE_TYPES):
            return [wrap_records(chain(paths, [item], items), contract)]
        paths.append(item)
    return [path if isinstance(path, SourceFile) else expand_user(path) for path in paths]


def _create_reader(
    inputs: list[PathLike | SourceFile], reads: SuppliedReads | None, manifest: PathLike | None, contract: Contract
) -> NamedFilesReader:
    extension, manifest_file = get_manifest_extension(), None
    if manifest is not None:
        manifest_file = extension.validate_manifest_argument(manifest, contract.spec, has_data_files=bool(inputs))
    manifests = extension.create_resolver(contract.spec, ManifestOptions(glob_local_files, manifest_file))
    files = manifests.select_data_files(list(map(_to_source_file, inputs)))
    if inputs and not files:
        raise UsageError("a manifest or a signature is not data; name the data file that it describes")
    if not files and reads is None:
        raise UsageError("give at least one file, `-` for standard input, or supplied reads")
    return NamedFilesReader(files, manifests, [] if reads is None else load_supplied_reads(reads, contract.spec.limits))


def _to_source_file(file: PathLike | SourceFile) -> SourceFile:
    if isinstance(file, SourceFile):
        return file
    if str(file) == "-":
        return SourceFile("standard input", lambda: cast(Any, nullcontext(sys.stdin.buffer)))
    return SourceFile.from_path(Path(file))


def _list_input_paths(arguments: list[object], contract: Contract) -> list[PathLike]:
    """Return the paths among `arguments`, the manifests beside them, and the contract's files."""
    paths = [Path(expand_user(argument)) for argument in arguments if isinstance(argument, str | os.PathLike)]
    manifests = get_manifest_extension().list_companion_files(map(SourceFile.from_path, paths), glob_local_files)
    return [*paths, *contract.source_files, *(file.name for file in manifests)]
