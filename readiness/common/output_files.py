"""Atomic writes of output files: each appears complete or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.errors import StorageError
from readiness.common.parquet_columns import list_column_paths

PathLike = str | os.PathLike[str]

_UNIQUE_COLUMN_NAMES = ("_rd_id", "_rd_digest", "_rd_json")
_ROW_GROUP_BYTES = 16 << 20  # Writing a row group takes several times its size in memory.


def get_temporary_path(path: Path) -> Path:
    """Return a hidden, random name in the same directory, from which one rename replaces `path`."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


@contextmanager
def write_atomically(target: PathLike) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `target` on success. A symlink is followed, and permissions are preserved."""
    path = Path(target)
    try:
        if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
            with path.open("wb") as file:
                yield file
        else:
            with _write_and_rename(Path(os.path.realpath(path))) as file:
                yield file
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _write_and_rename(path: Path) -> Iterator[BufferedWriter]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(path)
    try:
        with temporary_path.open("wb") as file:
            with suppress(OSError):  # `path` does not exist yet, or the file system has no permissions.
                shutil.copymode(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_parquet(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """Write the `schema` columns of each table, and return the row count."""
    row_count = 0
    projected_tables = (table.select(schema.names).cast(schema) for table in tables)
    # A dictionary of numbers or of unique texts takes a third longer to write, and makes the file larger.
    text_paths = [path for path in list_column_paths(schema, "BYTE_ARRAY") if path not in _UNIQUE_COLUMN_NAMES]
    with (
        pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=text_paths) as writer,
        ThreadPoolExecutor(1) as executor,
    ):
        row_groups = concatenate_tables(projected_tables, _ROW_GROUP_BYTES)
        row_group = next(row_groups, None)
        while row_group is not None:  # Each is encoded while the next is read.
            row_count, pending_write = row_count + len(row_group), executor.submit(writer.write_table, row_group)
            row_group = next(row_groups, None)
            pending_write.result()
    return row_count


def concatenate_tables(tables: Iterable[pa.Table], min_bytes: int) -> Iterator[pa.Table]:
    """Join consecutive tables until each result, but for the last, has at least `min_bytes`."""
    buffered_tables, buffered_bytes = [], 0
    for table in tables:
        buffered_tables.append(table)
        buffered_bytes += table.nbytes
        if buffered_bytes >= min_bytes:
            yield pa.concat_tables(buffered_tables)
            buffered_tables, buffered_bytes = [], 0
    if buffered_tables:
        yield pa.concat_tables(buffered_tables)


def write_json_lines(target: PathLike, values: Iterable[Any]) -> None:
    with write_atomically(target) as file:
        file.writelines(msgspec.json.encode(value) + b"\n" for value in values)


def write_text(target: PathLike, text: str) -> None:
    with write_atomically(target) as file:
        file.write(text.encode())
