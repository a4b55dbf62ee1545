"""Write rows as CSV in which a spreadsheet finds no formula.

A nested field is the column `a.b`, and a list or a map is JSON text. A null is an empty cell, and empty text is `""`.
"""

from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.python_values import to_python_values
from readiness.query.kept_rows import format_times

_FORMULA_START = r"^(?:[\t\r]|[\s\pZ\pC]*[=+\-@＝＋－＠])"  # noqa: RUF001
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][+-]?\d+)?$"
# A spreadsheet that expects semicolons ignores the quotes, and so starts a cell after each semicolon or line break.
_INNER_FORMULA = r'([;\t\r\n])([ "]*(?:=|[+\-@][^;\t\r\n]*[(|!]))'
_encode_json = msgspec.json.Encoder(decimal_format="number").encode


def write_csv(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """Write a header and `tables`, which have the columns of `schema`. Return the number of rows."""
    from pyarrow import csv

    header = _convert_table(schema.empty_table())
    names, row_count = _escape_formulas(pa.array(header.column_names)).to_pylist(), 0
    file.write(BOM_UTF8)  # Without it, Excel decodes the file in a legacy code page.
    with csv.CSVWriter(file, header.rename_columns(names).schema) as writer:
        for table in tables:
            writer.write_table(_convert_table(table.cast(schema)).rename_columns(names))
            row_count += len(table)
    return row_count


def _convert_table(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return pa.table(list(map(_convert_column, table.columns)), table.column_names)


def _convert_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        values = to_python_values(column)
        column = pa.chunked_array([[None if value is None else _encode_json(value) for value in values]], pa.string())
    elif not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)):
        column = column.cast(pa.string())  # The entities of a join can have any of Arrow's text types.
    return _escape_formulas(column) if pa.types.is_string(column.type) else format_times(column)


def _escape_formulas(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each formula, which makes a spreadsheet show it as text."""
    texts = pc.replace_substring_regex(texts, _INNER_FORMULA, r"\1'\2")
    is_formula = pc.match_substring_regex(texts, _FORMULA_START)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NEGATIVE_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
