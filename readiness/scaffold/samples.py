"""Read the sample files of `readiness init` as an ingest would, and infer their format settings and contract."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from readiness.common.errors import UsageError
from readiness.config.format_settings import DELIMITED_FORMAT_NAMES, FormatSettings
from readiness.formats.registry import find_format_name
from readiness.model.batch import DEFAULT_FORMAT
from readiness.scaffold.csv_samples import read_csv_samples
from readiness.scaffold.file_patterns import sort_oldest_first
from readiness.scaffold.inference.contract_inference import InferredContract, add_headroom, infer_contract
from readiness.scaffold.json_samples import JsonSampleReader, detect_guard, detect_records_path, starts_with_record
from readiness.sources.source_file import SourceFile

_RecordReader = Callable[[Path], Iterator[Any]]


def infer_from_files(
    sample_files: list[Path], given_settings: FormatSettings, closed: bool
) -> tuple[InferredContract, FormatSettings]:
    """Return the contract of `sample_files`, which have one format, and `given_settings` with the inferred ones."""
    sample_files = sort_oldest_first(sample_files)
    format_name = get_format_name(sample_files[0], given_settings)
    if format_name not in DELIMITED_FORMAT_NAMES:
        settings = detect_format_settings(sample_files, given_settings)
        return _infer_from_json_values(sample_files, settings, format_name, closed), settings
    samples = read_csv_samples(sample_files, given_settings)
    read_records = samples.read_records
    inferred = _infer_from_records(
        sample_files, read_records, read_records, samples.notes.copy, closed, is_tabular=True
    )
    return inferred, given_settings.model_copy(update={"csv": samples.settings})


def detect_format_settings(sample_files: list[Path], given_settings: FormatSettings) -> FormatSettings:
    """Return `given_settings`, with the `csv` settings or the `records_path` that the samples need."""
    format_name = get_format_name(sample_files[0], given_settings)
    if format_name in DELIMITED_FORMAT_NAMES:
        return given_settings.model_copy(update={"csv": read_csv_samples(sample_files, given_settings).settings})
    if format_name == "json" and not given_settings.records_path:
        return given_settings.model_copy(update={"records_path": detect_records_path(sample_files)})
    return given_settings


def get_format_name(path: Path, settings: FormatSettings) -> str:
    return settings.format or find_format_name(path.name) or DEFAULT_FORMAT


def select_sample_files(paths: list[Path]) -> list[Path]:
    """Return the `paths` that share an extension with a file of records, which omits files such as a README."""

    def get_extension(path: Path) -> str:
        return re.sub(r"[\d.-]+$", "", SourceFile.from_path(path).uncompressed_name).rpartition(".")[2]

    def has_records(path: Path) -> bool:
        return bool(find_format_name(path.name)) or starts_with_record(path)

    extensions = {get_extension(path) for path in paths if has_records(path)}
    return [path for path in paths if get_extension(path) in extensions] or paths


def _infer_from_json_values(
    sample_files: list[Path], settings: FormatSettings, format_name: str, closed: bool
) -> InferredContract:
    is_tabular = format_name == "parquet"
    guard = None if is_tabular else detect_guard(sample_files)
    # The second reader keeps a later pass over the files out of the notes.
    reader, second_reader = JsonSampleReader(guard, settings), JsonSampleReader(guard, settings)
    inferred = _infer_from_records(
        sample_files, reader.read_records, second_reader.read_records, reader.list_notes, closed, is_tabular=is_tabular
    )
    spec, notes = inferred.spec.model_copy(update={"guard": guard}), list(inferred.notes)
    if guard:
        notes.append(f"Every file starts with a guard line, `{guard}`.")
    if settings.records_path:
        notes.append(f"The records are the items of `{settings.records_path}` (`records_path`).")
    if reader.max_line_bytes > spec.limits.line_bytes:
        limits = spec.limits.model_copy(update={"line_bytes": add_headroom(reader.max_line_bytes)})
        spec = spec.model_copy(update={"limits": limits})
        notes.append(f"Raised `limits.line_bytes` to {limits.line_bytes:,} to fit the samples.")
    return replace(inferred, spec=spec, notes=notes)


def _infer_from_records(
    sample_files: list[Path],
    read_records: _RecordReader,
    read_records_again: _RecordReader,
    list_file_notes: Callable[[], list[str]],
    closed: bool,
    *,
    is_tabular: bool,
) -> InferredContract:
    records = (record for path in sample_files for record in read_records(path))
    sources = [partial(read_records_again, path) for path in sample_files]
    try:
        inferred = infer_contract(records, closed=closed, sources=sources, is_tabular=is_tabular)
    except UsageError as error:
        raise UsageError("\n".join([str(error), *list_file_notes()])) from None
    return replace(inferred, notes=[*inferred.notes, *list_file_notes()])
