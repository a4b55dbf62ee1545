"""Convert columns of CSV cells to JSON text. A field's schema decides the type of its cells, never their content.

A cell that does not parse as that type stays a string, which schema validation then rejects. Numbers are converted as
text, so they keep every digit.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.config.format_settings import CsvSettings
from readiness.contract.schema_tree import ANY_TYPE, SchemaNode
from readiness.formats.arrow.text_arrays import UNESCAPED_BYTES, TextParts, concatenate_texts, enclose_members
from readiness.formats.delimited.columns import ColumnPath, resolve_column_paths
from readiness.formats.field_access import is_omitted_when_null

NULL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N")
# For inference. A leading zero or plus sign makes a cell text, such as a postal code or a phone number.
CELL_PATTERNS = {
    "integer": r"^-?(0|[1-9]\d*)$",
    "point_number": r"^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][+-]?\d+)?$",
    "comma_number": r"^-?(0|[1-9]\d*)(,\d+)?([eE][+-]?\d+)?$",
    "grouped_integer": r"^-?(0|[1-9]\d{0,2}([.,]\d{3})?)$",  # Or a number with three decimals.
    "boolean": r"(?i)^(true|false)$",
}
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"
_ROUNDED_INTEGER = r"^-?\d[.,]\d+E\+\d\d$"  # A spreadsheet saves a long id in this form, without its last digits.
_NUMBER_WITH_SEPARATORS = r"^[+-]?\d[\d.,' \x{a0}\x{202f}]*[.,' \x{a0}\x{202f}]\d+$"
_LEADING_ZERO = r"^[+-]?0\d\d"  # A code such as 02134 would lose a digit as a number. A month such as 09 is one.
_DAY_AND_MONTH = r"^\d{1,2}[./-]\d{1,2}[./-]\d{2}"
_BOOLEANS = {"true": "true", "false": "false", "t": "true", "f": "false", "1": "true", "0": "false"}
_NULL_TEXT = pa.scalar(None, pa.string())
_validate_json = msgspec.json.Decoder(msgspec.Raw).decode


class _JsonColumn(NamedTuple):
    """The JSON text of a value is `prefix`, its item of `texts`, and `suffix`. That item is null for an empty cell."""

    texts: pa.Array
    prefix: str = ""
    suffix: str = ""


class _Column(NamedTuple):
    path: ColumnPath  # Relative to the object that is being encoded.
    name: str
    cells: pa.Array


def _get_number_pattern(decimal: str, *, is_strict: bool) -> str:
    """Return the RE2 pattern of a number. A strict one has no sign or separator that JSON would not have."""
    if is_strict:
        return rf"^-?(0|[1-9]\d*)([{decimal}]\d+)?([eE][+-]?\d+)?$"
    return rf"^[+-]?((0\d?|[1-9]\d*)([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


class RecordEncoder:
    """Encodes the rows of one batch. `hint` is then the probable cause of the first column that had unparsed cells."""

    def __init__(self, root: SchemaNode, settings: CsvSettings) -> None:
        self.hint: str | None = None
        self._root, self._settings = root, settings

    def encode_lines(self, names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
        """Return each row as a JSON object and a newline."""
        paths = resolve_column_paths(self._root, names)
        if not names[0] and "" not in self._root.fields:  # pandas and R write the row number there.
            columns = [pc.if_else(pc.ascii_is_decimal(columns[0]), _NULL_TEXT, columns[0]), *columns[1:]]
        texts, _ = self._encode_object(self._root, list(map(_Column, paths, names, columns, strict=True)), "\n")
        return texts

    def _encode_object(self, node: SchemaNode, columns: list[_Column], end: str = "") -> tuple[pa.Array, pa.Array]:
        """Return the objects, each followed by `end`, and whether all the cells of each are empty."""
        parts: TextParts = []
        empty_masks = []
        nested_columns: dict[str, list[_Column]] = {}
        for column in columns:
            key = column.path[0]
            if len(column.path) > 1:
                nested_columns.setdefault(key, []).append(column._replace(path=column.path[1:]))
                continue
            values = self._encode_cells(node.get_property_node(key), column, is_listed=key in node.fields)
            parts += _encode_member(key, values, omit_null=not key or is_omitted_when_null(node, key))
            empty_masks.append(values.texts.is_null())
        for key, child_columns in nested_columns.items():
            child = node.fields[key]
            texts, is_empty = self._encode_object(child, child_columns)
            if key not in node.required or "null" in child.types:
                texts = pc.if_else(is_empty, _NULL_TEXT, texts)
            parts += _encode_member(key, _JsonColumn(texts), omit_null=is_omitted_when_null(node, key))
            empty_masks.append(is_empty)
        return concatenate_texts(*enclose_members(parts), end), reduce(pc.and_, empty_masks)

    def _encode_cells(self, node: SchemaNode, column: _Column, *, is_listed: bool) -> _JsonColumn:
        null_values, cells, types = self._settings.null_values, column.cells, node.types
        if isinstance(null_values, dict):
            null_values = null_values.get(column.name, [])
            cells = _replace_with_null(cells, null_values) if null_values else cells
        subject = f"the column `{column.name}`" if is_listed else "a column"
        if types <= {"string", "null"} or (types == ANY_TYPE and node.kind == "json"):
            if any(schema.get("format") in ("date", "date-time") for schema in node.possible_schemas):
                self._diagnose_dates(cells, subject)
            return _JsonColumn(_escape_strings(cells), '"', '"')
        has_point = self._settings.decimal == "."
        if has_point and "integer" in types and not pc.match_substring_regex(cells, _PLAIN_NUMBER).false_count:
            return _JsonColumn(cells)

        allows_text = "string" in types
        trimmed = cells if allows_text else _replace_with_null(pc.utf8_trim_whitespace(cells), ["", *null_values])
        candidates = []
        if "integer" in types:
            candidates.append(_parse_numbers(trimmed, self._settings.decimal, types))
        if "boolean" in types:
            spellings = ["true", "false"] if allows_text else list(_BOOLEANS)
            indexes = pc.index_in(pc.ascii_lower(trimmed), pa.array(spellings))
            candidates.append(pa.array([_BOOLEANS[spelling] for spelling in spellings]).take(indexes))
        if brackets := tuple(bracket for name, bracket in (("array", "["), ("object", "{")) if name in types):
            candidates.append(pa.array([_parse_json(cell, brackets) for cell in trimmed.to_pylist()], pa.string()))
        texts = pc.coalesce(*candidates)
        if texts.null_count == trimmed.null_count:
            return _JsonColumn(texts)
        unparsed_cells = pc.if_else(pc.and_(texts.is_null(), trimmed.is_valid()), cells, _NULL_TEXT)
        if not allows_text:
            self._diagnose_values(unparsed_cells.drop_null(), subject, is_numeric="integer" in types)
        return _JsonColumn(pc.coalesce(texts, concatenate_texts('"', _escape_strings(unparsed_cells), '"')))

    def _diagnose_values(self, cells: pa.Array, subject: str, *, is_numeric: bool) -> None:
        if self.hint:
            return
        if pc.is_in(cells, pa.array(NULL_MARKERS)).true_count:
            self.hint = f"{subject} has a text such as NA or NULL; if it means no value, add it to `csv.null_values`"
        elif is_numeric and pc.match_substring_regex(cells, _LEADING_ZERO).true_count:
            self.hint = f"{subject} has numbers with a leading zero; to keep it, give the field the type `string`"
        elif is_numeric and pc.match_substring_regex(cells, _ROUNDED_INTEGER).true_count:
            self.hint = f"{subject} has numbers in E notation, as a spreadsheet rounds them; export it as text"
        elif is_numeric and pc.match_substring_regex(cells, _NUMBER_WITH_SEPARATORS).true_count:
            other = "," if self._settings.decimal == "." else "."
            self.hint = (
                f'{subject} has numbers with another separator; if "{other}" is the decimal separator, set '
                f'`csv.decimal` to "{other}". Thousands separators are not read'
            )

    def _diagnose_dates(self, cells: pa.Array, subject: str) -> None:
        if not self.hint and pc.match_substring_regex(cells[:100], _DAY_AND_MONTH).true_count:
            self.hint = (
                f"{subject} has dates in which the day or the month comes first; remove its `format` from the schema "
                "and, for the event time, give the order in `event_time.format`, such as `%d/%m/%Y`"
            )


def _encode_member(key: str, values: _JsonColumn, *, omit_null: bool) -> TextParts:
    """Return the parts of `,"key":value`."""
    start = f",{msgspec.json.encode(key).decode()}:"
    parts = [start + values.prefix, values.texts, values.suffix]
    if not values.texts.null_count:
        return parts
    return [concatenate_texts(*parts).fill_null("" if omit_null else f"{start}null")]


def _replace_with_null(cells: pa.Array, null_values: Sequence[str]) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(null_values, pa.string())), _NULL_TEXT, cells)


def _escape_strings(cells: pa.Array) -> pa.Array:
    content = cells.buffers()[2]
    special_bytes = set(content.to_pybytes().translate(None, UNESCAPED_BYTES)) if content else set()
    for character in map(chr, sorted(special_bytes, reverse=True)):  # The backslash is first.
        cells = pc.replace_substring(cells, character, msgspec.json.encode(character)[1:-1].decode())
    return cells


def _parse_numbers(cells: pa.Array, decimal: str, types: frozenset[str]) -> pa.Array:
    """Return the JSON text of each number, and null for other cells."""
    is_number = pc.match_substring_regex(cells, _get_number_pattern(decimal, is_strict=True))
    is_strict = "string" in types or not is_number.false_count
    if not is_strict:
        is_number = pc.match_substring_regex(cells, _get_number_pattern(decimal, is_strict=False))
    if "number" not in types:
        is_number = pc.and_not(is_number, pc.match_substring_regex(cells, _ROUNDED_INTEGER))
    numbers = pc.replace_substring(pc.if_else(is_number, cells, _NULL_TEXT), ",", ".")
    if not is_strict:
        numbers = pc.replace_substring_regex(numbers, r"^(?:\+|(-))?\.(.*)", r"\10.\2")
        numbers = pc.replace_substring_regex(numbers, r"^(?:\+|(-))?0?(\d+)(?:(\.\d+)|\.)?(.*)", r"\1\2\3\4")
    return numbers


def _parse_json(cell: str | None, brackets: tuple[str, ...]) -> str | None:
    """Return `cell` on one line if it is one JSON value that starts with one of `brackets`."""
    if not cell or not cell.startswith(brackets):
        return None
    try:
        _validate_json(cell)
    except msgspec.DecodeError, RecursionError:
        return None
    return cell.replace("\n", " ")
