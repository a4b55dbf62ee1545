"""The base of the formats that convert each record to a JSON line as they split a file.

Validation, the quarantine and replay then handle JSON lines. Such a file cannot be appended to, so any change to it is
a rewrite. A *damaged* line is a record that could not be read. A *hint* is a diagnostic message for the user.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple

from readiness.formats.base import SplitOptions, SplitResult
from readiness.formats.byte_stream import ByteStream
from readiness.formats.jsonl.format import JsonLinesFormat
from readiness.model.batch import DEFAULT_FORMAT, RawBatch


class TranscodingResult(NamedTuple):
    next_line: int = 1
    damaged_lines: Sequence[range] = ()
    hint: str | None = None


class TranscodingFormat(JsonLinesFormat, ABC):
    """Implements `Format`, but for `resolve_settings`."""

    @abstractmethod
    def transcode_stream(
        self, stream: ByteStream, options: SplitOptions
    ) -> Generator[RawBatch, None, TranscodingResult]:
        """Yield the records of `stream`, which is at offset 0 and not empty. It need not be consumed to its end."""

    def split_stream(self, stream: ByteStream, options: SplitOptions) -> Generator[RawBatch, None, SplitResult]:
        result = TranscodingResult(options.first_line)
        if stream.head and not stream.offset:
            result = yield from self.transcode_stream(stream, options)
        stream.consume_until()
        if stream.is_corrupt:  # The caller counts that as a damaged line, and names the cause.
            damaged_lines = [lines for lines in result.damaged_lines if lines.start < result.next_line]
            result = TranscodingResult(result.next_line, damaged_lines)
        return SplitResult(
            stream.offset, result.next_line, stream.sha256, stream.is_corrupt, result.hint, result.damaged_lines
        )

    def is_record_boundary(self, previous_byte: bytes, next_bytes: bytes) -> bool:
        return not previous_byte or not next_bytes

    def _make_batch(self, options: SplitOptions, first_line: int, line_count: int, lines: bytes) -> RawBatch:
        return RawBatch(options.read_token, first_line, line_count, lines, DEFAULT_FORMAT, options.delivery_context)
