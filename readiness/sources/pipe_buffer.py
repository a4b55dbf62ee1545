"""Split an unbounded pipe into batches of complete lines, in bounded memory."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread

import msgspec

from readiness.common.errors import UsageError
from readiness.formats.jsonl.format import LINE_OVERHEAD_BYTES

_CHUNK_BYTES = 1 << 16
_MAX_QUEUED_CHUNKS = 128  # Past these the pipe fills, and its writer blocks.
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.2  # After a stop request, the wait for data that is already in transit.


class PipeBuffer:
    def __init__(self, file_descriptor: int, max_batch_bytes: int) -> None:
        self.is_at_end = False
        self.partial_line = bytearray()
        self._max_batch_bytes = max_batch_bytes
        self._chunks: Queue[bytes | OSError] = Queue(_MAX_QUEUED_CHUNKS)
        Thread(target=self._read_chunks, args=(file_descriptor,), daemon=True).start()

    def read_lines(self, timeout_seconds: float, max_line_bytes: int, should_stop: Callable[[], bool]) -> bytes:
        """Return the lines that are queued or end within the timeout, up to a batch. A long line is truncated."""
        deadline, queued_count, lines = time.monotonic() + timeout_seconds, self._chunks.qsize(), bytearray()
        # No batch follows the one after a stop request, so it also has room for a full queue.
        max_bytes = self._max_batch_bytes + (_MAX_QUEUED_CHUNKS * _CHUNK_BYTES if should_stop() else 0)
        while not self.is_at_end and len(lines) < max_bytes and (queued_count > 0 or time.monotonic() < deadline):
            queued_count -= 1
            if should_stop():
                deadline = min(deadline, time.monotonic() + _DRAIN_SECONDS)
            try:
                chunk = self._chunks.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if isinstance(chunk, OSError):
                self._chunks.put(chunk)  # The lines before the error are returned first.
                if lines:
                    break
                raise UsageError(f"cannot read standard input: {chunk.strerror}")
            self.is_at_end = not chunk
            lines_end = chunk.rfind(b"\n") + 1
            # Ctrl-C also ends the writer, so a line that it cut off is dropped rather than counted as damaged.
            if lines_end or (self.is_at_end and (not should_stop() or _is_complete_json(self.partial_line))):
                lines += self.partial_line + chunk[:lines_end]
                self.partial_line.clear()
            remaining_bytes = max(max_line_bytes + LINE_OVERHEAD_BYTES - len(self.partial_line), 0)
            self.partial_line += chunk[lines_end : lines_end + remaining_bytes]
        return bytes(lines)

    def _read_chunks(self, file_descriptor: int) -> None:
        try:
            while chunk := os.read(file_descriptor, _CHUNK_BYTES):
                self._chunks.put(chunk)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)


def _is_complete_json(line: bytearray) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    return False
