"""Read the cells of CSV rows as text, with pyarrow, and locate the rows that are damaged.

A *position* is the 0-based index of a line in the text. A row with quoted line breaks has that of its first line.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from readiness.formats.delimited.dialect import Dialect

ENCODING_HINT = "the text is not in the expected encoding, by default UTF-8; set `csv.encoding`, such as to cp1252"
QUOTE_HINT = (
    'a row has a carriage return outside quotes, or a quote that is not closed; in a quoted cell, write " as ""'
)

TOTALS_HINT = "a row looks like a row of totals, and was read as a record; to skip it, set `csv.skip_totals` to true"
_TOTALS_LABEL = r"(?i)^\s*((grand |sub)?total[es]?|summe?|gesamt):?\s*$"
_LETTERS = re.compile(r"[^\W\d]")


@dataclass
class ParsedRows:
    line_count: int
    columns: list[pa.Array]  # Null for a cell that is not quoted, and is empty or one of the null values.
    positions: Sequence[int]  # Of each row of `columns`.
    damage_hints: dict[int, str] = field(default_factory=dict)  # By position.

    def diagnose_last_row(self) -> str | None:
        return TOTALS_HINT if self.positions and self._is_totals_row(len(self.positions) - 1) else None

    def remove_totals(self) -> ParsedRows:
        has_label = pc.match_substring_regex(pc.coalesce(*self.columns), _TOTALS_LABEL)
        if not (totals := set(filter(self._is_totals_row, pc.indices_nonzero(has_label).to_pylist()))):
            return self
        indexes = [index for index in range(len(self.positions)) if index not in totals]
        columns = [column.take(pa.array(indexes, pa.int64())) for column in self.columns]
        return replace(self, columns=columns, positions=[self.positions[index] for index in indexes])

    def _is_totals_row(self, index: int) -> bool:
        """Return True if the row has a label such as `Total`, then only numbers, and an empty cell."""
        cells = [column[index].as_py() for column in self.columns]
        label, *amounts = [*filter(None, cells), ""]
        return not all(cells) and bool(re.match(_TOTALS_LABEL, label)) and not any(map(_LETTERS.search, amounts))


def parse_rows(
    text: bytes, dialect: Dialect, header_text: str, column_count: int, null_values: Sequence[str] = ()
) -> ParsedRows:
    """Parse `text`, which ends with a line break. Blank rows and repeats of the header are omitted."""
    line_count, patterns = dialect.count_lines(text), dialect.patterns
    # In a single column, the name may also be a value.
    header_row = header_text.encode() if column_count > 1 else None
    if _has_no_damaged_text(text, dialect) and not (header_row and header_row in text):
        rows, row_positions = _remove_blank_rows(text, dialect, line_count)
        columns, cell_counts = read_cells(rows, dialect, column_count, null_values)
        if len(columns[0]) == len(row_positions):
            return ParsedRows(line_count, columns, row_positions)
        if not cell_counts and len(row_positions) == line_count:  # Otherwise a blank line may be in a quoted cell.
            line_break_counts = (pc.count_substring(cells, dialect.newline).fill_null(0) for cells in columns)
            row_ends = pc.cumulative_sum(reduce(pc.add, line_break_counts, 1)).to_pylist()
            if row_ends[-1] == line_count:  # Unless a null value has a line break.
                return ParsedRows(line_count, columns, [0, *row_ends[:-1]])

    rows_by_position, damage_hints, position, newline = {}, {}, 0, dialect.newline.encode()
    is_all_valid = is_utf8(text) and dialect.is_well_formed(text)
    for row in patterns.row.findall(text):
        if patterns.blank_row.fullmatch(row) or row.removeprefix(BOM_UTF8).rstrip(b"\r\n") == header_row:
            pass
        elif not (is_all_valid or is_utf8(row)):
            damage_hints[position] = ENCODING_HINT
        elif not (is_all_valid or patterns.well_formed_rows.fullmatch(row)):
            # Its quotes are unreliable, so each of its lines may have been a record.
            damage_hints |= dict.fromkeys(range(position, position + row.count(newline)), QUOTE_HINT)
        else:
            rows_by_position[position] = row.rstrip(b"\r\n") + b"\n"
        position += row.count(newline)
    columns, cell_counts = read_cells(b"".join(rows_by_position.values()), dialect, column_count, null_values)
    positions = list(rows_by_position)
    for index, cell_count in cell_counts.items():
        damage_hints[positions[index]] = describe_cell_count(cell_count, column_count)
    return ParsedRows(line_count, columns, [item for item in positions if item not in damage_hints], damage_hints)


def read_cells(
    rows: bytes, dialect: Dialect, column_count: int, null_values: Sequence[str] = ()
) -> tuple[list[pa.Array], dict[int, int]]:
    """Return the columns of the well-formed `rows`, and by row index the cell count of each that does not fit them."""
    from pyarrow import csv

    cell_counts = {}

    def skip_row(row: csv.InvalidRow) -> str:
        cell_counts[row.number - 1] = row.actual_columns
        return "skip"

    names = list(map(str, range(column_count)))
    content = b"\n" + dialect.remove_padding(rows)  # pyarrow refuses empty input, and drops a BOM at its start.
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=skip_row),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", *null_values],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table], cell_counts


def describe_cell_count(cell_count: int, column_count: int) -> str:
    hint = f"a row has {cell_count:,} {'cell' if cell_count == 1 else 'cells'}, and the header {column_count:,}"
    return f"{hint}; a cell that contains the delimiter needs quotes" if cell_count > column_count else hint


def is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _has_no_damaged_text(text: bytes, dialect: Dialect) -> bool:
    """Return True if every row is well formed UTF-8. It takes no loop in Python."""
    return ((b'"' not in text and b"\r" not in text) or dialect.is_well_formed(text)) and is_utf8(text)


def _remove_blank_rows(text: bytes, dialect: Dialect, line_count: int) -> tuple[bytes, Sequence[int]]:
    """Return the other lines of `text`, and their positions."""
    segments = dialect.patterns.inner_blank_row.split(dialect.newline.encode() + text)
    if len(segments) == 1:
        return text, range(line_count)
    positions, start = list[int](), 0
    for segment in segments:  # Each of its lines follows a newline.
        end = start + dialect.count_lines(segment)
        positions += range(start, end)
        start = end + 1
    return b"".join(segments)[1:], positions[:-1]
