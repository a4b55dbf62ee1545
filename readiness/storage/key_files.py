"""Write and search sorted key files. They are read in parts, so they are verified in parts.

A key file has the columns `key`, a 64-bit hash of a record's id or content, and `token`, which identifies the read
(ingestion attempt) that had the record. Its rows are sorted by key, so the statistics in its Parquet footer select the
row groups that can have a key. The catalog stores the footer's SHA-256, and each Parquet page has a CRC.
"""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.model.ledger_rows import DataFile
from readiness.storage.checksums import DamagedFileError

KEY_SCHEMA = pa.schema([pa.field("key", pa.int64(), nullable=False), pa.field("token", pa.int64(), nullable=False)])
_ROW_GROUP_ROWS = 10_000  # Smaller row groups shorten the search for one key, and lengthen the footer.
_ROW_GROUPS_PER_READ = 64
_TRAILER_BYTES = 8  # A Parquet file ends with the footer's length and a magic number, of four bytes each.


def write_key_file(sorted_batches: Iterable[pa.RecordBatch], path: Path) -> str:
    """Write batches that are sorted by key and token, without repeated rows. Return the SHA-256 of the footer."""
    with pq.ParquetWriter(
        path,
        KEY_SCHEMA,
        compression="none",
        use_dictionary=["token"],
        write_statistics=["key"],
        write_page_checksum=True,
    ) as writer:
        for batch in sorted_batches:
            writer.write_batch(_drop_repeated_rows(batch).cast(KEY_SCHEMA), row_group_size=_ROW_GROUP_ROWS)
    return _hash_footer(path)


class KeyFileReader:
    """Searches `path`, a local copy of `file`. Any use raises DamagedFileError if the bytes that it reads are wrong."""

    def __init__(self, file: DataFile, path: Path) -> None:
        self._file = file
        with self._translate_errors():
            if path.stat().st_size != file.size_bytes or _hash_footer(path) != file.footer_sha256:
                raise OSError("its size or its footer differs from the catalog's")
            self._parquet_file = pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False)
        metadata = self._parquet_file.metadata
        row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        statistics = [row_group.column(0).statistics for row_group in row_groups]
        self._row_counts = [row_group.num_rows for row_group in row_groups]
        self._min_keys = [values.min_raw for values in statistics]
        self._max_keys = [values.max_raw for values in statistics]

    def close(self) -> None:
        self._parquet_file.close()

    def find_rows(self, sorted_keys: pa.Array) -> Iterator[pa.Table]:
        """Yield the rows whose key is in `sorted_keys`, which must not be empty."""
        for indexes in batched(self._select_row_groups(sorted_keys.to_pylist()), _ROW_GROUPS_PER_READ, strict=False):
            is_match = pc.is_in(keys := self._read_column(indexes, "key"), sorted_keys)
            if pc.any(is_match).as_py():
                yield pa.table({"key": keys, "token": self._read_column(indexes, "token")}).filter(is_match)

    def _select_row_groups(self, sorted_keys: list[int]) -> Iterator[int]:
        for index in range(bisect_left(self._max_keys, sorted_keys[0]), len(self._max_keys)):
            key_index = bisect_left(sorted_keys, self._min_keys[index])
            if key_index == len(sorted_keys):
                return
            if sorted_keys[key_index] <= self._max_keys[index]:
                yield index

    def _read_column(self, row_group_indexes: tuple[int, ...], name: str) -> pa.ChunkedArray:
        with self._translate_errors():
            column = self._parquet_file.read_row_groups(row_group_indexes, [name], use_threads=False)[name]
            # A page's CRC does not cover its header, which has its value count.
            if len(column) != sum(self._row_counts[index] for index in row_group_indexes):
                raise OSError("a row group has the wrong row count")
        return column

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise DamagedFileError(f"the key file {self._file.path} cannot be read: {error}") from None


def _drop_repeated_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop each row that equals the one before it."""
    is_different = pc.or_(*(pc.not_equal(column[1:], column[:-1]) for column in batch.columns))
    return batch.filter(pa.concat_arrays([pa.array([True]), is_different])) if is_different.false_count else batch


def _hash_footer(path: Path) -> str:
    with path.open("rb") as content:
        trailer_offset = content.seek(-_TRAILER_BYTES, os.SEEK_END)
        footer_bytes = int.from_bytes(content.read(4), "little")
        content.seek(max(0, trailer_offset - footer_bytes))
        return hashlib.file_digest(content, "sha256").hexdigest()
