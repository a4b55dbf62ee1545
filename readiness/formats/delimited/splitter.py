"""Split the text below a CSV header into batches of complete rows, in bounded memory.

A *checkpoint* is the end of the last complete row, where the next read of a growing file resumes. A *hint* is a
diagnostic message.
"""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace

from readiness.formats.base import SplitOptions, SplitResult
from readiness.formats.byte_stream import ByteStream
from readiness.formats.delimited.decoder import Layout
from readiness.formats.delimited.header import Header
from readiness.formats.delimited.rows import QUOTE_HINT, describe_cell_count
from readiness.formats.delimited.text_stream import TextStream
from readiness.formats.jsonl.format import LINE_OVERHEAD_BYTES, JsonLinesFormat
from readiness.model.batch import RawBatch

_MAX_BATCH_ROWS = 50_000
_MAX_BATCH_HEADER_BYTES = 16 << 20  # As JSON, each row of a batch repeats the names of the header.
_PENDING_ROW_HINT = (
    "the last row has no line break and may still be being written; it is read when it has one, or the day is over"
)
_LONG_ROW_HINT = "a quoted cell spans lines past `limits.line_bytes`; its opening quote is probably not closed"


class RowSplitter:
    def __init__(self, stream: ByteStream, text: TextStream, header: Header, options: SplitOptions) -> None:
        self._stream, self._text, self._header, self._options = stream, text, header, options
        self._dialect, self._newline = header.dialect, header.dialect.newline.encode()
        self._layout = Layout(header.dialect, header.names, header.text)
        self._max_row_bytes = options.limits.line_bytes + LINE_OVERHEAD_BYTES
        self._max_batch_rows = max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_HEADER_BYTES // len(self._layout.json_line)))
        self._line_number = options.first_line
        self._damaged_lines: list[range] = []
        self._checkpoint = self._take_checkpoint()

    def split_rows(self) -> Generator[RawBatch, None, SplitResult]:
        pending = b"" if self._stream.offset else self._skip_header()
        if pending is None:
            self._text.consume_all()
            return replace(self._checkpoint, has_truncated_last_line=self._stream.is_corrupt)
        while True:
            rows_end = self._find_rows_end(pending)
            yield from self._make_batches(pending[:rows_end])
            pending = pending[rows_end:]
            self._text.consume_before(pending)
            self._checkpoint = self._take_checkpoint()
            if len(pending) >= self._max_row_bytes:
                line_count, rest = self._skip_long_row(pending)
                if rest is None:
                    return (yield from self._finish_long_row(pending, line_count))
                yield from self._reject_long_row(pending, line_count)
                pending = rest
            elif text := self._text.read():
                pending += text
            else:
                return (yield from self._finish_rows(pending))

    def _take_checkpoint(self) -> SplitResult:
        hint = _LONG_ROW_HINT if self._damaged_lines else None
        stream = self._stream
        return SplitResult(stream.offset, self._line_number, stream.sha256, False, hint, self._damaged_lines)

    def _skip_header(self) -> bytes | None:
        """Return the text that was read past the header, or None if the header has no line break yet."""
        text = bytearray()
        while len(text) < self._header.end_offset:
            if not (chunk := self._text.read()):
                return None
            text += chunk
        self._line_number += self._header.next_line_number - 1
        return bytes(text[self._header.end_offset :])

    def _find_rows_end(self, text: bytes) -> int:
        """Return the end of the complete rows. Each is sought within the limit, so the read size has no effect."""
        start = 0
        while True:
            limit = start + self._max_row_bytes
            end = text.rfind(self._newline, start, limit) + 1
            if text.find(b'"', start, end) >= 0 and not self._dialect.is_well_formed(text[start:end]):
                end = _match_end(self._dialect.patterns.complete_rows, text, start, limit)
            if end <= start or limit >= len(text):
                return max(start, end)
            start = end

    def _make_batches(self, rows: bytes) -> Iterator[RawBatch]:
        start = 0
        is_too_long = self._dialect.count_lines(rows) > self._max_batch_rows
        while start < len(rows):
            end = len(rows)
            if is_too_long:
                pattern = b"(?:%s){0,%d}+" % (self._dialect.patterns.row.pattern, self._max_batch_rows)
                end = _match_end(re.compile(pattern), rows, start, end)
            batch = self._layout.make_batch(self._options, self._line_number, rows[start:end])
            self._line_number, start = self._line_number + batch.line_count, end
            yield batch

    def _skip_long_row(self, text: bytes) -> tuple[int, bytes | None]:
        """Read to the end of the row that `text` starts. Return its line count, and the text after it if it ends."""
        patterns, line_count = self._dialect.patterns, 0
        while True:
            if b'"' in text or self._newline in text:
                cell_start = _match_end(patterns.lenient_cells, text, 0, len(text))
                if last_cell := patterns.lenient_last_cell.match(text, cell_start):
                    return line_count + text.count(self._newline, 0, last_cell.end()), text[last_cell.end() :]
            else:
                cell_start = text.rfind(self._dialect.delimiter.encode()) + 1
            line_count += self._dialect.count_lines(text)
            self._text.consume_before(b"")
            if not (next_text := self._text.read()):
                return line_count + (not text.endswith(self._newline)), None
            # Of the last cell, only its quoting state is needed.
            if open_cell := patterns.open_cell.match(text, cell_start):
                text = b'"' + open_cell[1] + next_text
            else:
                text = (b"x" if text[cell_start:].strip(b" ") else text[cell_start:][:1]) + next_text

    def _reject_long_row(self, text: bytes, line_count: int) -> Iterator[RawBatch]:
        """One line is a record over the limit. Several are all damaged, since they may hold any number of records."""
        if line_count == 1:
            options = replace(self._options, first_line=self._line_number)
            yield from JsonLinesFormat().batch_records([text[: self._max_row_bytes]], options)
        else:
            self._damaged_lines.append(range(self._line_number, self._line_number + line_count))
        self._line_number += line_count

    def _finish_long_row(self, text: bytes, line_count: int) -> Generator[RawBatch, None, SplitResult]:
        self._text.consume_all()
        if self._stream.is_corrupt or self._options.may_grow():
            return replace(self._checkpoint, has_truncated_last_line=True)
        yield from self._reject_long_row(text, line_count)
        self._line_number -= line_count == 1  # Its line break may follow.
        return self._take_checkpoint()

    def _finish_rows(self, text: bytes) -> Generator[RawBatch, None, SplitResult]:
        """Handle `text`, which follows the last complete row. Nothing in a row shows that its last cell is whole."""
        self._text.consume_all()
        dialect, column_count = self._dialect, len(self._header.names)
        rows = text.removesuffix(self._newline) + self._newline
        incomplete = replace(self._checkpoint, has_truncated_last_line=True)
        if self._stream.is_corrupt or self._text.has_partial_character:
            return incomplete
        if dialect.patterns.blank_row.fullmatch(rows):
            return self._checkpoint
        if self._options.may_grow():
            return replace(incomplete, hint=_PENDING_ROW_HINT)
        # An open quote is a truncated row, unless whole rows follow it.
        cell_counts = list(map(dialect.count_cells, dialect.patterns.row.findall(rows)))
        if column_count not in cell_counts:
            cause = describe_cell_count(cell_counts[0], column_count) if cell_counts[0] else QUOTE_HINT
            return replace(incomplete, hint=f"the file may have been truncated: {cause}")
        yield from self._make_batches(rows)
        self._line_number -= len(rows) - len(text)  # The line break that was added may follow.
        return self._take_checkpoint()


def _match_end(pattern: re.Pattern[bytes], text: bytes, start: int, end: int) -> int:
    """Return where `pattern`, which also matches empty text, stops matching."""
    match = pattern.match(text, start, end)
    assert match
    return match.end()
