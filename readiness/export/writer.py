"""Write an export: a Parquet, JSON Lines or CSV file, or a Hive-partitioned directory."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from readiness.common.errors import StorageError, UsageError
from readiness.common.output_files import PathLike, get_temporary_path, write_atomically, write_parquet
from readiness.export.csv_writer import write_csv
from readiness.export.partitions import PARTITION_KEY, add_directory_output, get_partition_path, read_file_owner
from readiness.export.row_stream import RowStream

ExportFormat = Literal["parquet", "jsonl", "csv", "directory"]

_FORMATS_BY_SUFFIX: dict[str, ExportFormat] = {
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
}
_DIRECTORY_OUTPUT = "export"  # In the Parquet footer, it marks the files that a later export may replace.
_JSON_SLICE_ROWS = 2000  # Records take far more memory as Python objects than in Arrow.


@dataclass(frozen=True)
class ExportResult:
    path: str
    rows: int
    commit: int | None
    verdict: str
    fingerprint: str  # A hash of the snapshot's kept (valid and deduplicated) records.


def get_export_format(output: PathLike) -> ExportFormat:
    """Return the format that the name of `output` asks for. A suffix such as `.2026` is not a file extension."""
    if os.fspath(output) == "-":
        raise UsageError("cannot export to standard output; name a .parquet, .jsonl or .csv file, or a directory")
    suffix = Path(output).suffix.lower()
    if Path(output).is_dir() or os.fspath(output).endswith("/") or not re.fullmatch(r"\.\w*[a-z]\w*", suffix):
        return "directory"
    if suffix not in _FORMATS_BY_SUFFIX:
        advice = "" if Path(output).exists() else f". For a directory, write {output}/"
        raise UsageError(
            f"cannot write {output}: an export is .parquet, .jsonl, .csv or a directory, not {suffix}{advice}"
        )
    return _FORMATS_BY_SUFFIX[suffix]


def write_export(rows: RowStream, target: Path, export_format: ExportFormat, first_day: date) -> int:
    """Write `rows`, and return their number. An empty directory export gets one empty partition, for `first_day`."""
    if export_format == "directory":
        return _write_directory(rows, target, first_day)
    with write_atomically(target) as file:
        if export_format == "parquet":
            return write_parquet(file, rows.schema, rows.tables)
        if export_format == "csv":
            return write_csv(file, rows.schema, rows.tables)
        row_count = 0
        for table in rows.source_tables:
            for start in range(0, len(table), _JSON_SLICE_ROWS):
                file.write(rows.encode_json_lines(table.slice(start, _JSON_SLICE_ROWS)))
            row_count += len(table)
        return row_count


def _write_directory(rows: RowStream, target: Path, first_day: date) -> int:
    """Write a new directory beside `target`, and then swap the two."""
    target = target.resolve()
    schema = add_directory_output(rows.schema, _DIRECTORY_OUTPUT)
    new_directory, old_directory = get_temporary_path(target), get_temporary_path(target)
    old_files: list[Path] = []
    try:
        _list_earlier_export(target)  # Raises before anything is written, if `target` has other files.
        row_count = 0
        for day, tables in rows.group_by_day():
            with write_atomically(new_directory / get_partition_path(day)) as file:
                row_count += write_parquet(file, schema, tables)
        if not row_count:  # Readers need one file to learn the columns from.
            with write_atomically(new_directory / get_partition_path(first_day)) as file:
                write_parquet(file, schema, [])
        if target.exists():
            old_files = _list_earlier_export(target)  # Again, since writing can take minutes.
            target.rename(old_directory)
        new_directory.rename(target)
    except OSError as error:
        raise StorageError(f"cannot write {target}: {error.strerror}") from None
    finally:
        shutil.rmtree(new_directory, ignore_errors=True)
        if old_directory.exists() and not target.exists():
            old_directory.rename(target)
        with suppress(OSError):
            for path in old_files:
                (old_directory / path).unlink()
                (old_directory / path).parent.rmdir()
            old_directory.rmdir()
    return row_count


def _list_earlier_export(directory: Path) -> list[Path]:
    """Return the relative paths of the files in `directory`, or raise UsageError unless an export wrote them all."""
    if not directory.exists():
        return []
    paths = []
    for entry in directory.iterdir() if directory.is_dir() else [directory]:
        is_partition = entry.name.startswith(f"{PARTITION_KEY}=") and entry.is_dir(follow_symlinks=False)
        partition_files = list(entry.iterdir()) if is_partition else []
        for path in partition_files or [entry]:
            if not (is_partition and _is_exported_file(path)):
                raise UsageError(
                    f"{directory} holds something other than an earlier export ({path}); "
                    "choose a new or empty directory"
                )
            paths.append(path.relative_to(directory))
    return paths


def _is_exported_file(path: Path) -> bool:
    if path.name != "data.parquet" or not path.is_file(follow_symlinks=False):
        return False
    with path.open("rb") as file:
        owner = read_file_owner(file)
    return owner is not None and owner.directory_output in (None, _DIRECTORY_OUTPUT)
