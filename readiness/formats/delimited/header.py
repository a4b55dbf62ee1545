"""Find the header of a CSV file, below any title lines, and the dialect in which it is written."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from readiness.contract.schema_tree import SchemaNode
from readiness.formats.arrow.json_encoding import MAX_COLUMN_COUNT
from readiness.formats.byte_stream import PREFIX_BYTES
from readiness.formats.delimited.columns import resolve_column_paths
from readiness.formats.delimited.dialect import Dialect
from readiness.formats.delimited.rows import ENCODING_HINT, is_utf8, read_cells

DELIMITERS = (",", ";", "\t", "|")
_MAX_SEARCHED_LINES = 200
_DATA_LIKE_NAME = re.compile(r"(?!(19|20)\d\d$)[$€£+-]?\d[\d.,:/T +-]*[Z%]?")
_QUOTED_TEXT = re.compile(rb'"[^"]*+"')


class HeaderError(Exception):
    """The content has no usable header. The message is a hint for the user."""


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: tuple[str, ...]
    text: str  # The row as it is written, without its line break.
    line_number: int
    end_offset: int  # In the text as UTF-8. It is past the end if the header has no line break yet.
    next_line_number: int


@dataclass(frozen=True)
class _Candidate:
    """One way to read the row that starts on one line."""

    dialect: Dialect
    row: bytes
    line_number: int
    end_offset: int
    cell_count: int

    def read_header(self) -> Header:
        if self.cell_count > MAX_COLUMN_COUNT:
            raise HeaderError(f"line {self.line_number} has more than {MAX_COLUMN_COUNT:,} columns")
        text = self.row.decode(errors="replace")
        cells, _ = read_cells(text.encode(), self.dialect, self.cell_count)
        names = tuple((column[0].as_py() or "").strip() for column in cells)
        next_line_number = self.line_number + self.dialect.count_lines(self.row)
        return Header(self.dialect, names, text.rstrip("\r\n"), self.line_number, self.end_offset, next_line_number)


def find_header(
    prefix: bytes, schema_tree: SchemaNode, delimiters: tuple[str, ...], skipped_line_count: int, *, is_whole: bool
) -> Header:
    """Return the header in `prefix`, the start of the text or, if `is_whole`, all of it.

    It is the first row that names the required fields or, without one, the row that names the most fields. If the
    schema lists no field, it is the first row that is as wide as most rows, unless that row is data below a header.
    Earlier `delimiters` win a tie.

    Raises:
        HeaderError: If no row qualifies.
    """
    candidates = _iterate_candidates(prefix, delimiters, skipped_line_count, is_whole=is_whole)
    candidate = _select_by_names(candidates, schema_tree) if schema_tree.fields else _select_by_width(list(candidates))
    if not is_utf8(candidate.row) if candidate else b"\0" in prefix:
        raise HeaderError(ENCODING_HINT)
    if candidate:
        return candidate.read_header()
    columns = "the schema's columns" if schema_tree.fields else "columns"
    raise HeaderError(
        f"no header: no row in the first {_MAX_SEARCHED_LINES} lines and {PREFIX_BYTES >> 20} MiB names {columns}; "
        "check `format`, `csv.delimiter`, `csv.encoding` and `csv.skip_rows`"
    )


def _iterate_candidates(
    text: bytes, delimiters: tuple[str, ...], skipped_line_count: int, *, is_whole: bool
) -> Iterator[_Candidate]:
    unquoted_text = _QUOTED_TEXT.sub(b"", text[: 1 << 16])
    newline = "\r" if b"\n" not in unquoted_text and b"\r" in unquoted_text.rstrip(b"\r") else "\n"
    if is_whole and not text.endswith(newline.encode()):
        text += newline.encode()
    lines = re.compile(f"(?<![^{newline}])[^{newline}]*+{newline}".encode()).finditer(text)
    for line_number, line in islice(enumerate(lines, 1), skipped_line_count, skipped_line_count + _MAX_SEARCHED_LINES):
        start = line.start() + len(BOM_UTF8) * line[0].startswith(BOM_UTF8)
        for delimiter in delimiters:
            dialect = Dialect(delimiter, newline, has_leading_spaces=delimiter != " ")
            if (row := dialect.patterns.row.match(text, start)) and not dialect.patterns.blank_row.fullmatch(row[0]):
                cell_count = dialect.count_cells(row[0])
                if cell_count > 1 or (cell_count and delimiter == delimiters[0]):
                    yield _Candidate(_detect_padding(dialect, row[0]), row[0], line_number, row.end(), cell_count)


def _detect_padding(dialect: Dialect, row: bytes) -> Dialect:
    """Spaces around cells are content, unless the header has them too."""
    punctuation, delimiter = _QUOTED_TEXT.sub(b"x", row), dialect.delimiter.encode()
    has_spaces = dialect.has_leading_spaces and (
        delimiter + b" " in punctuation
        or b" " + delimiter in punctuation
        or not replace(dialect, has_leading_spaces=False).count_cells(row)
        or row.lstrip(b" ").startswith(b'"') != row.startswith(b'"')
    )
    return replace(
        dialect, has_leading_spaces=has_spaces, has_trailing_spaces=has_spaces and b" " + delimiter in punctuation
    )


def _select_by_names(candidates: Iterator[_Candidate], root: SchemaNode) -> _Candidate | None:
    best_candidate, best_score = None, (False, 0)
    for candidate in candidates:
        keys = {path[0] for path in resolve_column_paths(root, candidate.read_header().names)} & root.fields.keys()
        score = (bool(root.required) and root.required <= keys, len(keys))
        if score > best_score:
            best_candidate, best_score = candidate, score
        # A title line may well name one field, so one is not enough to end the search.
        if len(keys) == len(root.fields) or (len(keys) > 1 and root.required <= keys):
            break
    return best_candidate


def _select_by_width(candidates: list[_Candidate]) -> _Candidate | None:
    def get_layout(candidate: _Candidate) -> tuple[str, int]:
        return candidate.dialect.delimiter, candidate.cell_count

    if not candidates:
        return None
    counts = Counter(map(get_layout, candidates))
    # A line that another delimiter splits is no evidence of a single column.
    for line_number in {candidate.line_number for candidate in candidates if candidate.cell_count > 1}:
        counts.subtract(
            get_layout(item) for item in candidates if (item.line_number, item.cell_count) == (line_number, 1)
        )
    layout = max(counts, key=lambda layout: (counts[layout], layout[1]))
    rows = [candidate for candidate in candidates if get_layout(candidate) == layout]
    # A spreadsheet pads a title line with empty cells.
    first_row = next((row for row in rows if _is_mostly_named(row.read_header().names)), rows[0])
    earlier_rows = (row for row in reversed(candidates) if row.line_number < first_row.line_number)
    return next((row for row in earlier_rows if _is_header_of(row, first_row)), first_row)


def is_data_like(name: str) -> bool:
    """Return True for a number, an amount or a date. A year is a common name of a column."""
    return bool(_DATA_LIKE_NAME.fullmatch(name))


def _is_header_of(candidate: _Candidate, row: _Candidate) -> bool:
    """Return True if `candidate` is no title, but the header of a later `row` that has another layout."""
    names, cells = candidate.read_header().names, row.read_header().names
    if len(names) < 2 or not all(names[1:]) or any(map(is_data_like, names)):
        return False
    if (delimiter := candidate.dialect.delimiter) != row.dialect.delimiter:
        return len(cells) <= len(names) <= row.row.count(delimiter.encode()) + 1
    has_trailing_delimiter = len(cells) == len(names) + 1 and not cells[-1]
    return has_trailing_delimiter or any(map(is_data_like, cells))


def _is_mostly_named(names: tuple[str, ...]) -> bool:
    return bool(names[-1]) or 2 * names.count("") < len(names)
