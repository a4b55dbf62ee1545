"""Run a `RowReader` in a subprocess, under a memory limit that the kernel enforces.

pyarrow allocates whatever a page's header asks for, so a file of a few kilobytes can take gigabytes. The subprocess
also keeps a crash on a corrupt file from ending the ingest.
"""

import pickle
import sys
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from readiness.common.reusable_processes import (
    ProcessPool,
    get_data_segment_bytes,
    kill_process,
    limit_memory,
    send_message,
    serve_requests,
)
from readiness.formats.arrow.json_encoding import EncodingOptions
from readiness.formats.parquet.row_reader import EncodedRows, RowReader, UnreadableFileError, UnreadRows

_BASE_MEMORY_BYTES = 224 << 20
_LARGE_PAGE_BYTES = 256 << 20  # Some writers put a whole column chunk in one page.
_COLUMN_MEMORY_BYTES = 2 << 20  # A dictionary and a data page of the usual size.
_MAX_PAGE_MEMORY_RATIO = 10  # Of those two to the file's size, so that a small file cannot raise the limit.
_LINE_COPY_COUNT = 8  # The copies of a row that exist while it is encoded.
_CRASH_HINT = "the Parquet reader crashed here, on corrupt data or for lack of memory, so the rest was not read"


class _Request(NamedTuple):
    path: Path
    batch_bytes: int


def read_rows_in_subprocess(
    path: Path, batch_bytes: int, get_options: Callable[[pa.Schema], EncodingOptions]
) -> Generator[EncodedRows | UnreadRows]:
    """Yield the result of `RowReader.read_rows`. A file that cannot be opened has one unread row."""
    process = _PROCESS_POOL.acquire_process()
    assert process.stdin and process.stdout
    next_row, row_count, is_reusable = 1, 0, False
    try:
        send_message(_Request(path, batch_bytes), process.stdin)
        response = pickle.load(process.stdout)
        if isinstance(response, UnreadRows):
            is_reusable = True
            yield response
            return
        schema, row_count = response
        send_message(get_options(schema), process.stdin)
        while message := pickle.load(process.stdout):
            next_row = message.rows.stop
            yield message
        is_reusable = True
    except OSError, EOFError, pickle.UnpicklingError:
        yield UnreadRows(range(next_row, max(row_count, next_row) + 1), _CRASH_HINT)
    finally:
        (_PROCESS_POOL.release_process if is_reusable else kill_process)(process)


def run_reader_process() -> None:
    serve_requests(partial(_handle_request, get_data_segment_bytes() + _BASE_MEMORY_BYTES))


def _handle_request(max_bytes: int, request: _Request) -> None:
    output = sys.stdout.buffer
    try:
        with limit_memory(max_bytes):
            reader = RowReader(request.path, request.batch_bytes)
    except UnreadableFileError as error:
        send_message(UnreadRows(range(1, 2), str(error)), output)
        return
    send_message((reader.schema, reader.row_count), output)
    options: EncodingOptions = pickle.load(sys.stdin.buffer)
    file_bytes = request.path.stat().st_size
    page_bytes = min(
        _LARGE_PAGE_BYTES + _COLUMN_MEMORY_BYTES * reader.column_count, _MAX_PAGE_MEMORY_RATIO * file_bytes
    )
    with limit_memory(max_bytes + page_bytes + _LINE_COPY_COUNT * options.max_line_bytes):
        for message in reader.read_rows(options):
            send_message(message, output)
    send_message(None, output)


_PROCESS_POOL = ProcessPool(run_reader_process, "the process that reads Parquet")
