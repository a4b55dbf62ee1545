"""The DuckDB connection that parses, binds and evaluates expressions, with file and network access disabled."""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from readiness.contract.expressions.syntax import SyntaxNode

SELECT_PREFIX = "select "
_MACRO_LOCK = threading.Lock()


class ExpressionError(ValueError):
    """An expression is invalid for the schema, or is not a pure function of one record."""


def evaluate_expressions(expressions: list[str], rows: pa.Table, timezone: str = "UTC") -> pa.Table:
    """Evaluate the SQL `expressions` over `rows`, and return one column for each."""
    with _bind_expressions(expressions, rows, {}, timezone) as relation:
        return relation.to_arrow_table()


def get_result_types(expressions: list[str], rows: pa.Table, variable_types: Mapping[str, str]) -> list[DuckDBPyType]:
    """Bind `expressions` without evaluating them. `variable_types` has further names, which shadow the columns."""
    return _get_result_types(tuple(expressions), rows.schema, tuple(variable_types.items()))


@lru_cache(maxsize=1024)  # A long-running process loads its contract again before each commit.
def _get_result_types(
    expressions: tuple[str, ...], schema: pa.Schema, variable_types: tuple[tuple[str, str], ...]
) -> list[DuckDBPyType]:
    rows = pa.table([pa.nulls(0, field.type) for field in schema], schema)
    with _bind_expressions(list(expressions), rows, dict(variable_types)) as relation:
        return relation.types


def parse_sql(text: str) -> SyntaxNode:
    """Return the syntax tree of `text`, which must be one expression."""
    tree = json.loads(_serialize_sql(text))
    if tree["error"]:
        cause = tree["error_message"].splitlines()[0]
        raise ExpressionError("expected one SQL expression" if "serialized" in cause else cause)
    select = tree["statements"][0]["node"]
    if (
        len(tree["statements"]) > 1
        or len(select.get("select_list", ())) != 1
        or select["from_table"]["type"] != "EMPTY"
    ):
        raise ExpressionError("expected one SQL expression")
    node: SyntaxNode = select["select_list"][0]
    return node


def format_sql(node: SyntaxNode) -> str:
    """Return the SQL of a syntax tree, in parentheses."""
    tree = json.loads(_serialize_sql("null"))
    tree["statements"][0]["node"]["select_list"] = [node]
    return f"({_call_function('json_deserialize_sql', json.dumps(tree))[len(SELECT_PREFIX) :]})"


def quote_identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _serialize_sql(text: str) -> str:
    return _call_function("json_serialize_sql", f"{SELECT_PREFIX}{text}\n")  # The newline ends a trailing comment.


@lru_cache(maxsize=1024)
def _call_function(name: str, argument: str) -> str:
    with _get_connection().cursor() as cursor:
        return str(cursor.execute(f"select {name}(?)", [argument]).fetchall()[0][0])


@cache
def _get_connection() -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {"enable_external_access": False, "autoload_known_extensions": False}
    config |= {"threads": 1, "async_threads": 0}  # A fork has none of its parent's threads.
    connection = duckdb.connect(config=config)
    connection.execute("set global TimeZone = 'UTC'; set allowed_configs = ['TimeZone']; set lock_configuration = true")
    return connection


@cache
def _load_missing_macros() -> dict[str, str]:
    """Return the definition of each macro, by name. `_create_macros` removes those that exist."""
    sql = files("readiness").joinpath("sql", "expression_macros.sql").read_text(encoding="utf-8")
    return {match[1]: match[0] for match in re.finditer(r"^create macro (\w+).*?;$", sql, re.DOTALL | re.MULTILINE)}


def _create_macros(sql: str, cursor: duckdb.DuckDBPyConnection) -> None:
    """Create the macros that `sql` calls. Creating all of them would add 25 ms to every command."""
    for name in re.findall(r"_rd_\w+", sql):
        if definition := _load_missing_macros().pop(name, None):
            _create_macros(definition, cursor)
            cursor.execute(definition)


@contextmanager
def _bind_expressions(
    expressions: list[str], rows: pa.Table, variable_types: Mapping[str, str], timezone: str = "UTC"
) -> Iterator[duckdb.DuckDBPyRelation]:
    with _get_connection().cursor() as cursor:
        if timezone != "UTC":
            cursor.execute("set session TimeZone = ?", [timezone])
        cursor.register("_rd_rows", rows)
        source = "_rd_rows"
        if variable_types or "decimal128" in str(rows.schema.types):
            source = f"(select {_format_columns(cursor.table(source), variable_types)} from {source})"
        select_list = ", ".join(f"{expression} as result_{index}" for index, expression in enumerate(expressions))
        with _MACRO_LOCK:
            _create_macros(select_list, cursor)
        yield cursor.sql(f"select {select_list} from {source}")


def _format_columns(rows: duckdb.DuckDBPyRelation, variable_types: Mapping[str, str]) -> str:
    """Arrow stores a 128-bit integer as a decimal, on which `//` is not integer division and `&` does not bind."""
    columns = {}
    for name, column_type in zip(rows.columns, rows.types, strict=True):
        sql_type = str(column_type).replace("DECIMAL(38,0)", "HUGEINT")
        columns[name.lower()] = quote_identifier(name) + (f"::{sql_type}" if "HUGEINT" in sql_type else "")
    columns |= {name: f"null::{sql_type}" for name, sql_type in variable_types.items()}
    return ", ".join(f"{sql} as {quote_identifier(name)}" for name, sql in columns.items())
