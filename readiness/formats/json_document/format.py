"""Convert the records of a JSON document to JSON lines. A line number is a record's 1-based index in the file.

A syntax error leaves no way to find the next record, so it ends the read with one *damaged* line. A *hint* is a
diagnostic message for the user.
"""

from collections.abc import Generator, Iterator

import msgspec

from readiness.config.format_settings import JSON_LINES_SETTINGS, FormatSettings
from readiness.formats.base import SplitOptions
from readiness.formats.byte_stream import ByteStream
from readiness.formats.json_document.detection import diagnose_wrapped_records, is_document
from readiness.formats.json_document.scanner import (
    DocumentError,
    DocumentScanner,
    OversizedValueError,
    TruncatedDocumentError,
)
from readiness.formats.transcoding import TranscodingFormat, TranscodingResult
from readiness.model.batch import RawBatch

_BATCH_BYTES, _BATCH_LINE_COUNT = 2 << 20, 16_384
# A record is buffered this far past `limits.line_bytes`, which does not count its indentation. Within that, a record
# that is too long is rejected alone.
_EXTRA_RECORD_BYTES = 8 << 20


class JsonDocumentFormat(TranscodingFormat):
    name = "json"
    suffixes: tuple[str, ...] = (".json", ".geojson")

    def resolve_settings(self, settings: FormatSettings, head: bytes) -> FormatSettings:
        if settings.records_path or is_document(head):
            return FormatSettings(format=self.name, records_path=settings.records_path)
        return JSON_LINES_SETTINGS

    def diagnose_content(self, head: bytes) -> str | None:
        return None if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{")) else super().diagnose_content(head)

    def transcode_stream(
        self, stream: ByteStream, options: SplitOptions
    ) -> Generator[RawBatch, None, TranscodingResult]:
        def read_data() -> bytes:
            stream.consume(data := stream.read())
            return data

        if options.has_guard_line:
            stream.consume_until(stream.head.find(b"\n") + 1)
        elif hint := self.diagnose_content(stream.head):
            return TranscodingResult(1, [range(1, 2)], hint)
        scanner = DocumentScanner(read_data, options.limits.line_bytes + _EXTRA_RECORD_BYTES)
        first_line, lines, byte_count = 1, [], 0
        try:
            for record in _read_records(scanner, options.settings.records_path):
                lines.append(line := _remove_line_breaks(record))
                byte_count += len(line)
                if byte_count >= _BATCH_BYTES or len(lines) == _BATCH_LINE_COUNT:
                    yield self._make_batch(options, first_line, len(lines), b"\n".join([*lines, b""]))
                    first_line, lines, byte_count = first_line + len(lines), [], 0
        except DocumentError as error:
            hint = _describe_error(error, has_records=first_line + len(lines) > 1)
        else:
            hint = None
        if lines:
            yield self._make_batch(options, first_line, len(lines), b"\n".join([*lines, b""]))
        next_line = first_line + len(lines)
        if hint:
            return TranscodingResult(next_line, [range(next_line, next_line + 1)], hint)
        if next_line == 2 and not options.settings.records_path:
            hint = diagnose_wrapped_records(stream.head, options.schema_tree)
        return TranscodingResult(next_line, hint=hint)


class _MissingListError(DocumentError):
    pass


def _read_records(scanner: DocumentScanner, records_path: str | None) -> Iterator[bytes]:
    for _ in scanner.iterate_documents():
        if records_path:
            if not (yield from _read_nested_records(scanner, records_path)):
                raise _MissingListError(f"the document has no list at `records_path` ({records_path})")
        elif scanner.peek_character() == "[":
            for _ in scanner.iterate_items():
                yield scanner.read_value()
        else:
            yield scanner.read_value()


def _read_nested_records(scanner: DocumentScanner, path: str) -> Generator[bytes, None, bool]:
    """Yield the items of the list at the dotted `path`, and return whether there is one. A key may contain dots."""
    if scanner.peek_character() != "{":
        scanner.skip_value()
        return False
    is_found = False
    for key in scanner.iterate_keys():
        if key == path and scanner.peek_character() == "[":
            is_found = True
            for _ in scanner.iterate_items():
                yield scanner.read_value()
        elif path.startswith(f"{key}."):
            is_found |= yield from _read_nested_records(scanner, path.removeprefix(f"{key}."))
        else:
            scanner.skip_value()
    return is_found


def _remove_line_breaks(record: bytes) -> bytes:
    if b"\n" not in record:
        return record
    try:
        return msgspec.json.format(record, indent=-1)  # It copies every token as it is.
    except msgspec.DecodeError, RecursionError:
        return record.replace(b"\n", b"\t")  # JSON allows a tab exactly where it allows a newline.


def _describe_error(error: DocumentError, *, has_records: bool) -> str:
    if isinstance(error, TruncatedDocumentError | _MissingListError):
        return str(error)
    hint = f"{error}. The rest of the file was not read"
    if isinstance(error, OversizedValueError):
        remedy = "raise" if has_records else "if it holds the records, set `records_path`; otherwise raise"
        return f"{hint}; {remedy} `limits.line_bytes`"
    return hint
