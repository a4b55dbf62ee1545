"""The `Format` for CSV and TSV, which differ only in the delimiter that is tried first."""

from codecs import BOM_UTF8
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.formats.base import SplitOptions, SplitResult
from readiness.formats.byte_stream import PREFIX_BYTES, ByteStream
from readiness.formats.delimited.decoder import CsvDecoder, Layout
from readiness.formats.delimited.header import DELIMITERS, Header, HeaderError, find_header
from readiness.formats.delimited.splitter import RowSplitter
from readiness.formats.delimited.text_stream import TextStream
from readiness.formats.jsonl.diagnostics import diagnose_content
from readiness.formats.jsonl.format import JsonLinesFormat
from readiness.model.batch import RawBatch

_BINARY_SIGNATURES = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh91AY", b"\xfd7zXZ", b"PAR1\x15")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LINE_BREAKS = (b"\n", b"\r", b"\0\n", b"\0\r")  # The last two are in big-endian UTF-16.


class DelimitedFormat:
    """Implements `Format`."""

    def __init__(self, name: str, suffixes: tuple[str, ...], default_delimiter: str) -> None:
        self.name, self.suffixes, self.default_delimiter = name, suffixes, default_delimiter
        self._delimiters = tuple(dict.fromkeys([default_delimiter, *DELIMITERS]))

    def resolve_settings(self, settings: FormatSettings, head: bytes) -> FormatSettings:
        return FormatSettings(format=self.name, csv=settings.csv)

    def read_header(self, stream: ByteStream, options: SplitOptions) -> Header:
        """Return the header of `stream`, and consume nothing. Raise HeaderError if it has none."""
        settings = options.settings.csv
        if hint := self.diagnose_content(stream.head):
            raise HeaderError(hint)
        return find_header(
            TextStream(stream, settings.encoding).read_prefix(),
            options.schema_tree,
            (settings.delimiter,) if settings.delimiter else self._delimiters,
            max(settings.skip_rows, options.has_guard_line),
            is_whole=len(stream.read_prefix()) < PREFIX_BYTES,
        )

    def split_stream(self, stream: ByteStream, options: SplitOptions) -> Generator[RawBatch, None, SplitResult]:
        text = TextStream(stream, options.settings.csv.encoding)
        try:
            header = self.read_header(stream, options)
        except HeaderError as error:
            start = SplitResult(stream.offset, options.first_line, stream.sha256, stream.is_corrupt, None)
            stream.consume_until()
            prefix = text.read_prefix().removeprefix(BOM_UTF8)
            if not prefix.strip() and stream.offset < PREFIX_BYTES:
                return start
            # A first line without a line break may be a header that is still being written.
            is_final = b"\n" in prefix or stream.offset >= PREFIX_BYTES
            return replace(start, has_truncated_last_line=True, hint=str(error), is_damage_final=is_final)
        return (yield from RowSplitter(stream, text, header, options).split_rows())

    def batch_records(self, records: Sequence[bytes], options: SplitOptions) -> Iterator[RawBatch]:
        """Batch rows from the quarantine. One that was over `limits.line_bytes` has neither a layout nor a row."""
        stored_parts = (record.split(b"\n", 2) for record in records)
        for layout_line, group in groupby(stored_parts, lambda parts: parts[1]):
            parts = list(group)
            if layout_line:
                rows = b"".join(row for _, _, row in parts)
                yield Layout.from_json(layout_line).make_batch(options, options.first_line, rows)
            else:
                yield from JsonLinesFormat().batch_records([line for line, _ in parts], options)
            options = replace(options, first_line=options.first_line + len(parts))

    def is_record_boundary(self, previous_byte: bytes, next_bytes: bytes) -> bool:
        # A last row that was read without its line break is a different row if more text now follows on it.
        if not next_bytes or next_bytes.startswith(_LINE_BREAKS):
            return True
        return previous_byte in (b"", b"\n", b"\r", b"\0")  # The last ends a line break in little-endian UTF-16.

    def diagnose_content(self, head: bytes) -> str | None:
        if head.startswith(_WORKBOOK_SIGNATURES):
            return "this is a spreadsheet workbook or a zip archive; save it as CSV, or unpack it"
        if head.removeprefix(BOM_UTF8).lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r")):
            return "this looks like JSON; give it a name that ends in .json or .jsonl, or set `format`"
        return diagnose_content(head) if head.startswith(_BINARY_SIGNATURES) else None

    def is_hint_relevant(self, hint: str, parsed_line_count: int) -> bool:
        return True

    def create_decoder(self, contract: Contract, *, use_typed_decoder: bool = True) -> CsvDecoder:
        return CsvDecoder(contract, use_typed_decoder=use_typed_decoder)


CSV_FORMAT = DelimitedFormat("csv", (".csv",), ",")
TSV_FORMAT = DelimitedFormat("tsv", (".tsv",), "\t")
