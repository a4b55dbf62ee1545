"""The `Decoder` for CSV: it converts a batch to JSON Lines, line for line, and passes those to their decoder.

The data of a batch is three parts: the file's `Layout` and the `csv` settings, each as a line of JSON, and then rows in
UTF-8. The quarantine stores a row as its JSON text, its layout and the row itself. A later contract or setting thus
gives the original cells their types again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import pyarrow as pa

from readiness.config.format_settings import CsvSettings
from readiness.contract import Contract
from readiness.formats.arrow.text_arrays import get_content
from readiness.formats.base import SplitOptions
from readiness.formats.decoder import DecodedChunk, get_json_line
from readiness.formats.delimited.cells import RecordEncoder
from readiness.formats.delimited.dialect import Dialect
from readiness.formats.delimited.rows import ParsedRows, parse_rows
from readiness.formats.jsonl.decoder import JsonLinesDecoder
from readiness.model.batch import RawBatch

BATCH_FORMAT = "csv"
_DAMAGED_LINE = b"!\n"  # Not JSON, so it is counted as damaged.


@dataclass(frozen=True)
class Layout:
    """What the header says about the rows below it. Its JSON is stored in the quarantine."""

    dialect: Dialect
    names: tuple[str, ...]
    header_text: str

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        return msgspec.json.decode(text, type=cls)

    @cached_property
    def json_line(self) -> bytes:
        return msgspec.json.encode({"dialect": self.dialect, "names": self.names, "header_text": self.header_text})

    def make_batch(self, options: SplitOptions, first_line: int, rows: bytes) -> RawBatch:
        settings_line = options.settings.csv.model_dump_json(exclude_defaults=True).encode()
        data, line_count = b"\n".join([self.json_line, settings_line, rows]), self.dialect.count_lines(rows)
        expansion_bytes = line_count * len(self.json_line) // 2
        return RawBatch(
            options.read_token, first_line, line_count, data, BATCH_FORMAT, options.delivery_context, expansion_bytes
        )


@dataclass(frozen=True)
class CsvBatch:
    """The parsed `data` of a `RawBatch`."""

    layout: Layout
    settings: CsvSettings
    text: bytes

    @classmethod
    def from_data(cls, data: bytes) -> Self:
        layout_line, settings_line, text = data.split(b"\n", 2)
        return cls(Layout.from_json(layout_line), CsvSettings.model_validate_json(settings_line), text)

    def parse_rows(self) -> ParsedRows:
        layout, null_values = self.layout, self.settings.null_values
        shared_null_values = null_values if isinstance(null_values, list) else []
        rows = parse_rows(self.text, layout.dialect, layout.header_text, len(layout.names), shared_null_values)
        return rows.remove_totals() if self.settings.skip_totals else rows


class CsvDecoder:
    def __init__(self, contract: Contract, *, use_typed_decoder: bool = True) -> None:
        self._schema_tree = contract.schema_tree
        self._json_decoder = JsonLinesDecoder(contract, use_typed_decoder=use_typed_decoder)

    def decode_chunks(self, data: bytes) -> Iterator[DecodedChunk]:
        json_lines, hint = self._convert_to_json_lines(CsvBatch.from_data(data))
        for chunk in self._json_decoder.decode_chunks(json_lines):
            chunk.damage_hint = hint
            yield chunk

    def split_lines(self, data: bytes) -> list[bytes]:
        batch = CsvBatch.from_data(data)
        lines = self._json_decoder.split_lines(self._convert_to_json_lines(batch)[0])
        dialect, layout_line, position = batch.layout.dialect, batch.layout.json_line + b"\n", 0
        newline = dialect.newline.encode()
        for row in dialect.patterns.row.findall(batch.text):
            lines[position] += layout_line + row
            position += row.count(newline)
        return lines

    def get_json_text(self, line: bytes) -> bytes:
        return get_json_line(line)

    def _convert_to_json_lines(self, batch: CsvBatch) -> tuple[bytes, str | None]:
        """Return one line for each line of the batch, and the hint for its first damaged row or unparsed cell."""
        rows, encoder = batch.parse_rows(), RecordEncoder(self._schema_tree, batch.settings)
        records = encoder.encode_lines(batch.layout.names, rows.columns).cast(pa.large_binary())
        hint = encoder.hint or rows.diagnose_last_row()
        if len(records) == rows.line_count:
            return get_content(records), hint
        lines = [b"\n"] * rows.line_count
        for position, record in zip(rows.positions, records.to_pylist(), strict=True):
            lines[position] = record
        for position in rows.damage_hints:
            lines[position] = _DAMAGED_LINE
        return b"".join(lines), rows.damage_hints[min(rows.damage_hints)] if rows.damage_hints else hint
