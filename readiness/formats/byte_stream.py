"""A source's decompressed bytes, with a running hash and without exceptions for I/O errors."""

import hashlib
import io
from collections.abc import Callable
from contextlib import ExitStack

from readiness.common.compression import DECOMPRESSORS, is_decompression_error
from readiness.common.tuning import DEFAULT_TUNING

HEAD_BYTES = 1 << 16  # The size of `head`, the start of the content, from which a wrong format is diagnosed.
PREFIX_BYTES = 1 << 20
_HASHED_HEAD_BYTES = 1024


class ByteStream:
    """A stream that ends early at an I/O error or at corrupt compressed data, and sets `io_error` or `is_corrupt`.

    `read` returns bytes, and `consume` adds them to `offset` and the hash. They are separate so that a format can take
    a checkpoint at the end of the last complete record.
    """

    def __init__(
        self,
        open_file: Callable[[], io.BufferedIOBase],
        compression_suffix: str | None = None,
        *,
        max_bytes: int = 2**62,
        read_size_bytes: int = DEFAULT_TUNING.read_size_bytes,
        on_progress: Callable[[int], None] | None = None,
    ) -> None:
        self.compression_suffix = compression_suffix
        self.io_error: OSError | None = None
        self.is_corrupt = False
        self.may_be_unfinished = True  # False if the compressed data is wrong, and not merely cut short.
        self.offset = 0
        self._hash = hashlib.sha256()
        self._remaining_bytes, self._read_size_bytes, self._on_progress = max_bytes, read_size_bytes, on_progress
        self._prefix = bytearray()
        self._open_files = ExitStack()
        try:
            self._file = raw_file = self._open_files.enter_context(open_file())
            if compression_suffix:
                self._file = self._open_files.enter_context(DECOMPRESSORS[compression_suffix](raw_file))
        except OSError as error:
            self.io_error = error
        self.head = self._buffer = self._read_from_file(HEAD_BYTES)
        if self.is_corrupt and raw_file.seekable() and not raw_file.tell():
            self.is_corrupt, self._remaining_bytes = False, 0  # A compressed file of zero bytes is empty, not corrupt.

    @property
    def sha256(self) -> str:
        """The hash of the consumed bytes."""
        return self._hash.hexdigest()

    def close(self) -> None:
        self._open_files.close()

    def read(self, size: int | None = None) -> bytes:
        """Return up to `size` bytes, by default the stream's read size."""
        size = size or self._read_size_bytes
        buffered, self._buffer = self._buffer[:size], self._buffer[size:]
        return buffered + self._read_from_file(size - len(buffered))

    def peek(self) -> bytes:
        """Return the next bytes, and leave them to be read again."""
        self._buffer = self.read(max(HEAD_BYTES, len(self._buffer)))
        return self._buffer

    def read_prefix(self) -> bytes:
        """Return the first `PREFIX_BYTES` of the content, at any offset. The position for `read` does not change."""
        self._buffer += self._read_from_file(PREFIX_BYTES - len(self._prefix))
        return bytes(self._prefix)

    def skip_to(self, offset: int) -> None:
        """Move an unread stream of a seekable, uncompressed file to `offset`. `sha256` omits the skipped bytes."""
        buffered_bytes = len(self.read_prefix())
        self._buffer, self.offset = self._buffer[offset:], offset
        if offset > buffered_bytes:
            self._file.seek(offset)
            self._remaining_bytes -= offset - buffered_bytes

    def consume(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        self.offset += len(data)
        if self._on_progress:
            self._on_progress(len(data))

    def consume_until(self, end_offset: int = 2**62) -> bytes:
        """Consume up to `end_offset` or the end of the stream, and return the last byte that was consumed."""
        last_byte = b""
        while self.offset < end_offset and (data := self.read(min(self._read_size_bytes, end_offset - self.offset))):
            self.consume(data)
            last_byte = data[-1:]
        return last_byte

    def hash_head(self, end_offset: int) -> str:
        """Return the hash of the first bytes before `end_offset`, which tells most different files apart."""
        return hashlib.sha256(self.head[: min(end_offset, _HASHED_HEAD_BYTES)]).hexdigest()

    def _read_from_file(self, size: int) -> bytes:
        chunks = []
        size = min(size, self._remaining_bytes)
        self._remaining_bytes -= size
        try:
            # Not `read`, which discards what it has decompressed when it reaches corrupt data.
            while size and not (self.io_error or self.is_corrupt) and (chunk := self._file.read1(size)):
                chunks.append(chunk)
                size -= len(chunk)
            if size:  # The end is final, so that `head` is still the start of the content if the file grows.
                self._remaining_bytes = 0
        except Exception as error:
            if is_decompression_error(error):
                self.is_corrupt, self.may_be_unfinished = True, isinstance(error, EOFError)
            elif isinstance(error, OSError):
                self.io_error = error
            else:
                raise
        data = b"".join(chunks)
        self._prefix += memoryview(data)[: PREFIX_BYTES - len(self._prefix)]
        return data
