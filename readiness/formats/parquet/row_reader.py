"""Read a Parquet file's rows as JSON lines, in batches whose size follows the size of the rows.

This runs in `reader_process`, where an allocation past the memory limit raises MemoryError. A file's metadata cannot
show that a single value is huge, and need not be true. A *hint* is a diagnostic message, which quotes no content.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from readiness.formats.arrow.json_encoding import COLUMN_COUNT_HINT, MAX_COLUMN_COUNT, EncodingOptions, encode_rows
from readiness.formats.arrow.time_text import format_timestamp

_MAX_BATCH_ROWS = 16_384
_BATCH_SIZE_FACTOR = 128  # The most by which a batch's row count grows, and by which it shrinks after a MemoryError.
_MAX_OVERSIZED_ROW_GROUPS = 3
# A file may decode to this many bytes, plus a multiple of its size. gzip expands by at most 1,032.
_BASE_DECODED_BYTES, _MAX_EXPANSION_RATIO = 256 << 20, 5000
_MIN_ROW_BYTES = 64  # What a row counts for at least, since validating it takes time even if it is empty.
_READ_BUFFER_BYTES = 1 << 16  # For each column. Without a buffer, pyarrow loads a whole column chunk.
_MIN_JULIAN_MICROSECONDS = -2_440_588 * 86_400 * 10**6
# Spark writes the INT96 of a year past 287,000 with a negative day and time, which pyarrow reads as unsigned.
_SIGNED_INT96_ERROR_MICROSECONDS = 2**32 * 86_400 * 10**6 + 2**64 // 1000

_EXPANSION_HINT = (
    f"it decodes to more than {_MAX_EXPANSION_RATIO:,} times its size, as a decompression bomb does; "
    "if that is intended, split it into smaller files"
)
_MEMORY_HINT = "a value or a page is too large to read, so the rest of its row group was not read"
_CORRUPTION_HINT = "a row group is corrupt, so the rest of it was not read; fetch the file again"


class EncodedRows(NamedTuple):
    rows: range  # 1-based row numbers.
    lines: bytes


class UnreadRows(NamedTuple):
    rows: range
    hint: str


class UnreadableFileError(Exception):
    """No row can be read. The message is a hint."""


class _ExpansionLimitError(Exception):
    pass


class RowReader:
    """Reads one file.

    Raises:
        UnreadableFileError: If the footer cannot be read, or declares too many columns or rows.
    """

    def __init__(self, path: Path, batch_bytes: int) -> None:
        self._path, self._batch_size = path, 1
        self._remaining_bytes = _BASE_DECODED_BYTES + _MAX_EXPANSION_RATIO * path.stat().st_size
        try:
            self._metadata = metadata = pq.read_metadata(path)
            self.column_count: int = metadata.num_columns
            if self.column_count > MAX_COLUMN_COUNT:
                raise UnreadableFileError(COLUMN_COUNT_HINT)
            self.schema: pa.Schema = self._open_file("us").schema_arrow
            # Some writers leave the file's own row count at 0.
            self._row_counts = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
            int96_paths = {column.path for column in metadata.schema if column.physical_type == "INT96"}
            self._int96_names = [
                field.name for field in self.schema if field.name in int96_paths and pa.types.is_timestamp(field.type)
            ]
        except MemoryError:
            raise UnreadableFileError(
                "its footer is too large to read: it has too many columns or row groups"
            ) from None
        except pa.ArrowException, OSError, ValueError:
            raise UnreadableFileError("its footer is corrupt, encrypted or too deeply nested") from None
        # Each column of a batch has a fixed cost, so a wide file gets larger batches.
        self._batch_bytes = batch_bytes * min(1 + self.column_count // 100, 4)
        self.row_count: int = sum(self._row_counts)
        if min(self._row_counts, default=0) < 0 or self.row_count < metadata.num_rows:
            raise UnreadableFileError("its footer is corrupt: the row counts disagree")
        if self.row_count * _MIN_ROW_BYTES > self._remaining_bytes:
            raise UnreadableFileError(_EXPANSION_HINT)

    def read_rows(self, options: EncodingOptions) -> Iterator[EncodedRows | UnreadRows]:
        """Yield every row number once, in order."""
        files = [self._open_file("us"), *([self._open_file("ns")] if self._int96_names else [])]
        group_rows, oversized_count = range(1, 1), 0
        for group_index, row_count in enumerate(self._row_counts):
            group_rows = range(group_rows.stop, group_rows.stop + row_count)
            next_row, hint = group_rows.start, _CORRUPTION_HINT
            try:
                for encoded_rows in self._read_row_group(files, group_index, group_rows, options):
                    yield encoded_rows
                    next_row = encoded_rows.rows.stop
            except _ExpansionLimitError:
                yield UnreadRows(range(next_row, self.row_count + 1), _EXPANSION_HINT)
                return
            except MemoryError, pa.ArrowCapacityError:
                hint, oversized_count = _MEMORY_HINT, oversized_count + 1
            except pa.ArrowException, OSError, ValueError, KeyError:
                pass
            if oversized_count == _MAX_OVERSIZED_ROW_GROUPS:
                yield UnreadRows(range(next_row, self.row_count + 1), hint)
                return
            if next_row < group_rows.stop:
                yield UnreadRows(range(next_row, group_rows.stop), hint)

    def _read_row_group(
        self, files: list[pq.ParquetFile], group_index: int, group_rows: range, options: EncodingOptions
    ) -> Iterator[EncodedRows]:
        """After a MemoryError, start again, skip the rows that were yielded, and retry the batch in smaller ones."""
        next_row = failed_batch_end = group_rows.start
        retry_size, batches = 1, None
        while next_row < group_rows.stop:
            size = min(retry_size if next_row < failed_batch_end else self._batch_size, group_rows.stop - next_row)
            try:
                if batches is None:
                    batches = _BatchCursor(files, group_index, self._int96_names)
                    batches.skip_rows(next_row - group_rows.start, self._batch_size)
                batch = batches.read_batch(size)
                lines = encode_rows(batch, options)
            except MemoryError, pa.ArrowCapacityError:
                if size == 1:
                    raise
                batches, failed_batch_end, retry_size = None, next_row + size, max(1, size // _BATCH_SIZE_FACTOR)
                continue
            row_count, byte_count = len(batch), max(batch.nbytes, len(lines))
            del batch
            self._remaining_bytes -= byte_count
            if self._remaining_bytes < 0:
                raise _ExpansionLimitError
            yield EncodedRows(range(next_row, next_row + row_count), lines)
            next_row += row_count
            fitting_size = max(1, self._batch_bytes * row_count // byte_count)
            self._batch_size = min(fitting_size, self._batch_size * _BATCH_SIZE_FACTOR, _MAX_BATCH_ROWS)

    def _open_file(self, int96_unit: str) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._path,
            metadata=self._metadata,
            buffer_size=_READ_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )


class _BatchCursor:
    """Reads one row group in batches of varying size.

    An INT96 timestamp fits neither of pyarrow's units: nanoseconds overflow, and microseconds are truncated. If there
    are `int96_names`, `files` has the file in both units, and those columns become their exact text.
    """

    def __init__(self, files: list[pq.ParquetFile], group_index: int, int96_names: list[str]) -> None:
        self._files, self._group_index, self._int96_names = files, group_index, int96_names
        self._iterators: list[Iterator[pa.RecordBatch]] = []

    def skip_rows(self, row_count: int, batch_size: int) -> None:
        while row_count:
            row_count -= len(self._read_from_files(min(row_count, batch_size))[0])

    def read_batch(self, size: int) -> pa.RecordBatch:
        batch, *nanosecond_batches = self._read_from_files(size)
        for name in self._int96_names:
            texts = _format_int96(batch[name], nanosecond_batches[0][name])
            batch = batch.set_column(batch.schema.get_field_index(name), name, texts)
        return batch

    def _read_from_files(self, size: int) -> list[pa.RecordBatch]:
        self._iterators = self._iterators or [
            file.iter_batches(size, [self._group_index], columns, use_threads=False)
            for file, columns in zip(self._files, [None, self._int96_names], strict=False)
        ]
        for file in self._files:
            file.reader.set_batch_size(size)
        batches: list[Any] = [next(iterator, None) for iterator in self._iterators]
        if not all(batches):
            raise ValueError("the row group has fewer rows than its metadata declares")
        return batches


def _format_int96(microsecond_times: pa.Array, nanosecond_times: pa.Array) -> pa.Array:
    microseconds = microsecond_times.cast(pa.int64())
    remainders = pc.subtract(nanosecond_times.cast(pa.int64()), pc.multiply(microseconds, 1000))  # Modulo 2^64.
    if not pc.not_equal(remainders, 0).true_count:
        return microsecond_times.cast(pa.timestamp("us", "UTC"))

    def format_value(value: int, remainder: int) -> str:
        if value < _MIN_JULIAN_MICROSECONDS:
            value, remainder = (value - _SIGNED_INT96_ERROR_MICROSECONDS) % 2**64, 0
        return f"{format_timestamp(value * 1000 + remainder)}Z"

    pairs = zip(microseconds.to_pylist(), remainders.to_pylist(), strict=True)
    return pa.array([None if value is None else format_value(value, remainder) for value, remainder in pairs])
