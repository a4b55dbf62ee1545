"""Recognize the files that `readiness` wrote, since an output may replace nothing else."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike

OutputKind = Literal["export", "join", "list of rejected records", "HTML report", "JUnit report"]
_MAX_LINE_BYTES = 1 << 28
_HEAD_BYTES = 4096


def require_replaceable(output: PathLike | None, kind: OutputKind) -> None:
    """Raise UsageError if `output` is a file that has content, and is not an earlier output of the same kind."""
    with suppress(OSError):  # The write reports that.
        if output and (path := Path(output)).is_file() and path.stat().st_size and not _RECOGNIZERS[kind](path):
            raise UsageError(f"cannot write {output}: it exists, and is not an earlier {kind}; choose another path")


def _has_id_column(path: Path, name_pattern: str) -> bool:
    """Look for a Parquet column, a key of the first JSON line, or a CSV column after a BOM."""
    with path.open("rb") as file:
        with suppress(pa.ArrowException):
            return any(re.fullmatch(name_pattern, name) for name in pq.read_schema(file).names)
        file.seek(0)
        first_line = file.readline(_MAX_LINE_BYTES)
    separator = "," if first_line.startswith(BOM_UTF8) else ":"
    return bool(re.search(f'"{name_pattern}"{separator}'.encode(), first_line))


def _is_rejected_list(path: Path) -> bool:
    with path.open("rb") as file:
        first_line = file.readline(_MAX_LINE_BYTES)
    return first_line.startswith(b'{"store":') and b'"findings":' in first_line


def _has_marker(path: Path, marker: str) -> bool:
    with path.open("rb") as file:
        return marker.encode() in file.read(_HEAD_BYTES)


_RECOGNIZERS: dict[OutputKind, Callable[[Path], bool]] = {
    "export": partial(_has_id_column, name_pattern="_rd_id"),
    "join": partial(_has_id_column, name_pattern='[^"]+___rd_id'),
    "list of rejected records": _is_rejected_list,
    "HTML report": partial(_has_marker, marker="· readiness</title>"),
    "JUnit report": partial(_has_marker, marker='<testsuites name="readiness"'),
}
