"""Present records that are already in memory, as dicts or as an Arrow stream, as a file of JSON lines.

A line number is a record's 1-based index. Input that cannot be encoded makes the file `unreadable`, with the cause.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import pyarrow as pa

from readiness.common.errors import UsageError
from readiness.contract import Contract
from readiness.formats.arrow.json_encoding import COLUMN_COUNT_HINT, MAX_COLUMN_COUNT, encode_rows
from readiness.formats.arrow.object_encoding import UnsupportedTypeError, encode_object
from readiness.formats.arrow.schema_mapping import get_encoding_options, to_key_paths
from readiness.formats.base import SplitOptions
from readiness.model.batch import DEFAULT_FORMAT
from readiness.sources.source_file import SourceFile

SOURCE_NAME = "records in memory"
_BATCH_BYTES, _MAX_BATCH_ROWS = 2 << 20, 16_384


@runtime_checkable
class ArrowStream(Protocol):
    """A table of pyarrow, pandas, Polars or DuckDB, or any other object that exports an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def wrap_records(records: Iterable[object] | ArrowStream, contract: Contract) -> SourceFile:
    """Return a file that can be read once.

    Raises:
        UsageError: If `records` is an Arrow stream that cannot be exported, or that is not a table.
    """
    options = SplitOptions(0, 1, contract.spec.limits).with_contract(contract)
    if isinstance(records, ArrowStream):
        chunks = _encode_arrow_stream(import_arrow_stream(records), options)
    else:
        chunks = _encode_objects(records, options)
    return SourceFile(SOURCE_NAME, lambda: _ChunkReader(chunks), requires_guard=False, format_name=DEFAULT_FORMAT)


def import_arrow_stream(records: ArrowStream) -> pa.RecordBatchReader:
    try:
        return pa.RecordBatchReader.from_stream(records)
    except pa.ArrowException, ValueError, TypeError, OverflowError:  # The message may quote a value.
        raise UsageError(
            f"the {type(records).__name__} does not convert to an Arrow table, as when a column mixes types or a "
            'name is repeated. Pass its rows as dicts, such as `frame.to_dict("records")`.'
        ) from None


def _encode_objects(records: Iterable[object], options: SplitOptions) -> Iterator[bytes]:
    local_time_paths = to_key_paths(options.local_time_paths)
    for number, record in enumerate(records, 1):
        try:
            yield encode_object(record, local_time_paths) + b"\n"
        except UnsupportedTypeError as error:
            raise OSError(f"record {number:,} has a value of type `{error}`, which has no JSON form") from None
        except RecursionError, ValueError:
            raise OSError(f"record {number:,} contains itself, or is too deep or has too long a number") from None


def _encode_arrow_stream(reader: pa.RecordBatchReader, options: SplitOptions) -> Iterator[bytes]:
    if len(reader.schema) > MAX_COLUMN_COUNT:
        raise OSError(COLUMN_COUNT_HINT)
    encoding_options = get_encoding_options(reader.schema, options)
    slice_size = 1
    try:
        for batch in reader:
            while batch:
                rows, batch = batch.slice(0, slice_size), batch.slice(min(slice_size, len(batch)))
                yield (lines := encode_rows(rows, encoding_options))
                slice_size = min(max(1, _BATCH_BYTES * len(rows) // len(lines)), 16 * slice_size, _MAX_BATCH_ROWS)
    except (pa.ArrowException, UnsupportedTypeError) as error:
        raise OSError(f"reading the Arrow stream raised {type(error).__name__}") from None


class _ChunkReader(io.BufferedIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread_data = chunks, memoryview(b"")

    def read1(self, size: int = -1, /) -> bytes:
        unread_data = self._unread_data or memoryview(next(self._chunks, b""))
        self._unread_data = unread_data[size:]
        return bytes(unread_data[:size])
