"""Split JSON Lines into batches of complete lines.

The *guard line* is a fixed first line, such as `<?php exit; ?>`, that is not a record. The `resume_` values locate the
end of the last complete line, where the next ingest of a growing file continues. A *hint* is a diagnostic message.
"""

from collections.abc import Generator, Iterator, Sequence
from itertools import batched

from readiness.config.format_settings import JSON_LINES_SETTINGS, FormatSettings
from readiness.contract import Contract
from readiness.formats.base import SplitOptions, SplitResult
from readiness.formats.byte_stream import ByteStream
from readiness.formats.json_document.detection import WRAPPED_RECORDS_HINT, diagnose_wrapped_records
from readiness.formats.jsonl.decoder import JsonLinesDecoder
from readiness.formats.jsonl.diagnostics import diagnose_content, diagnose_syntax
from readiness.formats.jsonl.line_parser import is_blank, is_parsable
from readiness.model.batch import RawBatch

# Buffering this much past `limits.line_bytes` shows that a line is too long, whatever its BOM and line ending.
LINE_OVERHEAD_BYTES = 8
_RECORDS_PER_BATCH = 1000
_MIN_HOLE_BYTES = 2  # One NUL is the start of big-endian UTF-16.


class JsonLinesFormat:
    """Implements `Format`."""

    name = "jsonl"
    suffixes: tuple[str, ...] = (".jsonl", ".ndjson")

    def resolve_settings(self, settings: FormatSettings, head: bytes) -> FormatSettings:
        return JSON_LINES_SETTINGS

    def split_stream(self, stream: ByteStream, options: SplitOptions) -> Generator[RawBatch, None, SplitResult]:
        max_buffered_bytes = options.limits.line_bytes + LINE_OVERHEAD_BYTES
        line_number = options.first_line
        is_in_guard_line = options.has_guard_line and line_number == 1
        partial_line = b""
        resume_byte, resume_sha256 = stream.offset, stream.sha256
        # A writer without O_APPEND keeps its offset when its file is truncated, which leaves a hole of NULs.
        is_in_hole = line_number == 1 and stream.head.startswith(b"\0" * _MIN_HOLE_BYTES)
        while data := stream.read():
            if is_in_hole:
                hole_bytes = len(data) - len(data.lstrip(b"\0"))
                stream.consume(memoryview(data)[:hole_bytes])
                data, is_in_hole = data[hole_bytes:], hole_bytes == len(data)
            lines_end = data.rfind(b"\n") + 1
            if lines_end:
                stream.consume(memoryview(data)[:lines_end])
                resume_byte, resume_sha256 = stream.offset, stream.sha256
                lines = b"".join((partial_line, memoryview(data)[:lines_end]))
                if is_in_guard_line:  # It becomes a blank line, so that line numbers stay right.
                    lines, is_in_guard_line = lines[lines.index(b"\n") :], False
                line_count = len(data) - len(data.replace(b"\n", b""))  # Several times as fast as `bytes.count`.
                if not _has_only_empty_lines(lines):
                    yield self._make_batch(options, line_number, line_count, lines)
                line_number += line_count
                partial_line = b""
            stream.consume(memoryview(data)[lines_end:])
            partial_line += data[lines_end : lines_end + max_buffered_bytes - len(partial_line)]

        # A last line without a newline is complete if it parses.
        has_last_line = not is_blank(partial_line, options.limits)
        is_incomplete = (
            stream.is_corrupt
            or is_in_hole
            or (has_last_line and not is_in_guard_line and not is_parsable(partial_line, options.limits))
        )
        if has_last_line and not is_incomplete:
            resume_byte, resume_sha256 = stream.offset, stream.sha256
            if not is_in_guard_line:
                yield self._make_batch(options, line_number, 1, partial_line)
        head = stream.head.partition(b"\n")[2] if options.has_guard_line else stream.head
        hint = diagnose_content(head)
        if line_number <= 2 and not is_incomplete:  # The content may be one line.
            hint = hint or diagnose_wrapped_records(head, options.schema_tree)
        if is_incomplete and has_last_line and not stream.is_corrupt:
            hint = hint or diagnose_syntax(partial_line)
        return SplitResult(resume_byte, line_number, resume_sha256, is_incomplete, hint)

    def batch_records(self, records: Sequence[bytes], options: SplitOptions) -> Iterator[RawBatch]:
        line_number = options.first_line
        for group in batched(records, _RECORDS_PER_BATCH, strict=False):
            # JSON allows a tab exactly where it allows a newline.
            lines = b"".join(record.removesuffix(b"\n").replace(b"\n", b"\t") + b"\n" for record in group)
            yield self._make_batch(options, line_number, len(group), lines)
            line_number += len(group)

    def is_record_boundary(self, previous_byte: bytes, next_bytes: bytes) -> bool:
        # A last line that was parsed without its newline is a different line if more text now follows on it.
        return previous_byte in (b"", b"\n") or not next_bytes.partition(b"\n")[0].strip(b" \t\r")

    def diagnose_content(self, head: bytes) -> str | None:
        return diagnose_content(head)

    def is_hint_relevant(self, hint: str, parsed_line_count: int) -> bool:
        # A whole document parses as one record, and is still read in the wrong way.
        return parsed_line_count == 1 and ("JSON array" in hint or hint == WRAPPED_RECORDS_HINT)

    def create_decoder(self, contract: Contract, *, use_typed_decoder: bool = True) -> JsonLinesDecoder:
        return JsonLinesDecoder(contract, use_typed_decoder=use_typed_decoder)

    def _make_batch(self, options: SplitOptions, first_line: int, line_count: int, lines: bytes) -> RawBatch:
        return RawBatch(options.read_token, first_line, line_count, lines, self.name, options.delivery_context)


def _has_only_empty_lines(lines: bytes) -> bool:
    return lines.isspace() and not lines.replace(b"\r\n", b"\n").strip(b"\n")
