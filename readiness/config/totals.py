"""Parse a dataset's `totals` file: a CSV of the number of requests on each day, typically saved by a spreadsheet.

Many date and number formats are accepted. An ambiguous value is an error, and is never guessed.
"""

import csv
import io
import re
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from readiness.common.errors import SettingsError

_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_DAY_FIRST_FORMAT = "%d/%m/%Y"
_MONTH_FIRST_FORMAT = "%m/%d/%Y"
_MIDNIGHT_SUFFIX_PATTERN = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)Z?$")
_AMBIGUOUS_DATE_PATTERN = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4})")
# Digits, optionally grouped in thousands by one separator, and an optional fractional part of zeros.
_INTEGER_PATTERN = re.compile(
    r"\+?(\d+|[1-9]\d{0,2}([ ,.'\u2019\u00a0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,]0+)?", re.ASCII
)
_MISSING_VALUES = {"", "-", "n/a", "na", "#n/a", "null", "nan", "none"}
_FOOTER_LABELS = {"total", "totals", "sum", "grand total"}


class _TotalsRow(NamedTuple):
    line_number: int
    day_text: str
    total_text: str


def read_totals(path: Path) -> dict[date, int]:
    """Return the total of each day that has one, or raise `SettingsError` with the file and line."""
    try:
        # Only digits and dates are parsed, so undecodable bytes in other cells are harmless.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; it is the dataset's `totals`") from None
    if "\0" in text:
        raise SettingsError(f"{path}: this is UTF-16 or a workbook; save it as CSV UTF-8")
    delimiter, rows = _parse_rows(path, text)
    inferred_format = _infer_date_format(rows)
    totals: dict[date, int] = {}
    for row in rows:
        try:
            day = _parse_day(row.day_text, inferred_format)
            if row.total_text.lower() in _MISSING_VALUES:
                continue
            total = _parse_total(row.total_text, delimiter)
            if totals.setdefault(day, total) != total:
                raise ValueError(f"{day} is given twice, with different totals")
        except ValueError as error:
            raise SettingsError(f"{path}:{row.line_number}: {error}") from None
    return totals


def _parse_rows(path: Path, text: str) -> tuple[str, list[_TotalsRow]]:
    """Return the detected delimiter and the data rows. Titles above the header, comments and footers are skipped."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        header: list[str] = []
        rows = []
        try:
            for raw_cells in reader:
                cells = [cell.strip().strip("\ufeff'") for cell in raw_cells]
                names = [cell.lower() for cell in cells]
                if {"day", "total"} <= set(names):
                    if names.count("day") + names.count("total") > 2:
                        raise SettingsError(f"{path}:{reader.line_num}: `day` or `total` heads two columns")
                    header = names
                elif header and any(cells) and not cells[0].startswith("#"):
                    if any(cells[len(header) :]):
                        raise SettingsError(
                            f"{path}:{reader.line_num}: more cells than the header has; write 1234, not 1,234"
                        )
                    cells_by_column = dict(zip(header, cells, strict=False))
                    day_cell, total_cell = cells_by_column.get("day", ""), cells_by_column.get("total", "")
                    if day_cell.lower() not in _FOOTER_LABELS:
                        rows.append(_TotalsRow(reader.line_num, _MIDNIGHT_SUFFIX_PATTERN.sub("", day_cell), total_cell))
        except csv.Error as error:
            raise SettingsError(f"{path}:{reader.line_num}: {error}") from None
        if header:
            return delimiter, rows
    raise SettingsError(f"{path}:1: there is no header with the columns `day` and `total`")


def _infer_date_format(rows: list[_TotalsRow]) -> str | None:
    """Return the format of dates such as `01/09/2026` if the components above 12 determine it, and otherwise None."""
    matches = [match for row in rows if (match := _AMBIGUOUS_DATE_PATTERN.fullmatch(row.day_text))]
    is_day_first = any(int(match[1]) > 12 for match in matches)
    is_month_first = any(int(match[2]) > 12 for match in matches)
    if is_day_first == is_month_first:
        return None
    return _DAY_FIRST_FORMAT if is_day_first else _MONTH_FIRST_FORMAT


def _parse_day(text: str, inferred_format: str | None) -> date:
    if not text:
        raise ValueError("the row has no day")
    date_formats: tuple[str, ...] = _DATE_FORMATS
    if match := _AMBIGUOUS_DATE_PATTERN.fullmatch(text):
        if inferred_format is None and int(match[1]) != int(match[2]):
            raise ValueError(f"`{text}` could be day first or month first; write days as YYYY-MM-DD")
        text, date_formats = "/".join(match.groups()), (inferred_format or _MONTH_FIRST_FORMAT,)
    for date_format in date_formats:
        with suppress(ValueError):
            if date_format != "%Y%m%d" or len(text) == 8:  # `strptime` also accepts one-digit months and days.
                return datetime.strptime(text, date_format).date()
    raise ValueError(f"`{text}` is not a day; write days as YYYY-MM-DD")


def _parse_total(text: str, delimiter: str) -> int:
    if scientific := re.fullmatch(r"(\d)(?:[.,](\d+))?[eE]\+?(\d{1,2})", text, re.ASCII):
        leading_digit, decimals, exponent = scientific[1], scientific[2] or "", int(scientific[3])
        if len(decimals) < exponent:
            raise ValueError(f"`{text}` may have been rounded by a spreadsheet; format the column as whole numbers")
        if not decimals[exponent:].strip("0"):
            return int(leading_digit + decimals[:exponent])
    # In a comma-delimited file, a comma in a number is not a decimal mark.
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and not (delimiter == "," and "," in text):
        raise ValueError(f"`{text}` could have a thousands separator or a decimal mark; write the digits alone")
    if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{3})+", text):
        return int(text.replace(",", ""))
    if match := _INTEGER_PATTERN.fullmatch(text):
        return int(re.sub(r"\D", "", match[1]))
    raise ValueError(f"`{text}` is not a whole number of requests")
