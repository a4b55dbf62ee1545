"""The punctuation of one CSV file, and the patterns that find where its rows end.

pyarrow reads the cells. It reports neither offsets nor line numbers, and it repairs misplaced quotes, so these patterns
delimit the rows and tell which are well formed. A *row* is one line, or several if a quoted cell has line breaks. A row
with a quote that is not closed properly ends with the line on which that quote opens, so the later rows are unaffected.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

_QUOTED_CONTENT = rb'[^"]*+(?:""[^"]*+)*+'


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    newline: str = "\n"  # Carriage returns may precede it. It is "\r" in a file from classic Mac OS.
    has_leading_spaces: bool = False  # Spaces after a delimiter are not part of the cell.
    has_trailing_spaces: bool = False  # Nor are those before one.

    @property
    def patterns(self) -> RowPatterns:
        return _compile_patterns(self)

    def count_lines(self, text: bytes) -> int:
        return len(text) - len(text.replace(self.newline.encode(), b""))  # Several times as fast as `bytes.count`.

    def is_well_formed(self, rows: bytes) -> bool:
        """Return what `patterns.well_formed_rows` would, with Arrow's RE2, which is five times as fast on a batch."""
        delimiter, line_break = f"\\x{ord(self.delimiter):02x}", r"\r*\n" if self.newline == "\n" else r"\r"
        spaces = " *" if self.has_leading_spaces else ""
        cell = rf'{spaces}(?:"(?:[^"]|"")*"{spaces}|[^{spaces[:1]}"{delimiter}\r\n][^{delimiter}\r\n]*)?'
        pattern = rf"\A(?:{cell}(?:{delimiter}{cell})*{line_break})*\z"
        return bool(pc.match_substring_regex(pa.scalar(rows, pa.binary()), pattern).as_py())

    def count_cells(self, row: bytes) -> int:
        """Return the number of cells in `row`, which includes its line break, or 0 if it is not well formed."""
        return len(self.patterns.cell.findall(row)) if self.patterns.well_formed_rows.fullmatch(row) else 0

    def remove_padding(self, rows: bytes) -> bytes:
        """Remove the spaces around the cells of well-formed `rows`, if they are not content in this dialect."""
        return self.patterns.padding.sub(rb"\1", rows) if self.has_leading_spaces else rows


class RowPatterns:
    """Each pattern takes linear time, since its quantifiers are possessive."""

    def __init__(self, dialect: Dialect) -> None:
        delimiter, newline = re.escape(dialect.delimiter.encode()), dialect.newline.encode()
        carriage_returns = rb"\r*+" if newline == b"\n" else b""
        line_break = carriage_returns + newline
        spaces = b" *+" if dialect.has_leading_spaces else b""
        quoted = b'%s"%s"' % (spaces, _QUOTED_CONTENT)
        cell = rb'(?>%s%s|(?!%s")[^%s\r\n]*+)' % (quoted, spaces, spaces, delimiter)
        leading_cells, rest_of_line = b"(?:%s%s)*+" % (cell, delimiter), b"[^%s]*+%s" % (newline, newline)
        open_cell = rb'%s"%s(?:" *+\r*+)?\Z' % (spaces, _QUOTED_CONTENT)
        # As pyarrow does, this takes text after a closing quote for part of the cell.
        lenient_cell = b'(?>%s|(?!%s"))[^%s%s]*+' % (quoted, spaces, delimiter, newline)

        self.cell = re.compile(b"%s(?:%s|%s)" % (cell, delimiter, line_break))
        self.row = re.compile(b"%s(?:%s%s|%s)" % (leading_cells, cell, line_break, rest_of_line))
        # The rows that no further text can change.
        self.complete_rows = re.compile(
            b"(?:%s(?:%s%s|(?!%s)%s))*+" % (leading_cells, cell, line_break, open_cell, rest_of_line)
        )
        self.well_formed_rows = re.compile(b"(?:%s%s%s)*+" % (leading_cells, cell, line_break))
        self.blank_row = re.compile(rb"[ \t%s]*+%s" % (delimiter, line_break))
        # A blank row with the newline before it, and without its own. A literal first byte makes the search fast.
        self.inner_blank_row = re.compile(rb"%s[ \t%s]*+%s(?=%s)" % (newline, delimiter, carriage_returns, newline))
        self.lenient_cells = re.compile(b"(?:%s%s)*+" % (lenient_cell, delimiter))
        self.lenient_last_cell = re.compile(lenient_cell + newline)
        self.open_cell = re.compile(rb'%s"%s("?)\Z' % (spaces, _QUOTED_CONTENT))
        trailing_spaces = rb"|(?<! ) ++(?=[%s\r\n])" % delimiter if dialect.has_trailing_spaces else b""
        self.padding = re.compile(
            rb'(?<![^%s\r\n])(?=[ "]) *+(?:("%s") *+)?%s' % (delimiter, _QUOTED_CONTENT, trailing_spaces)
        )


_compile_patterns = lru_cache(maxsize=64)(RowPatterns)
