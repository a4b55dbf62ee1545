"""Evaluate expressions over a table, and isolate the rows on which one raises an error.

An error that a row's values cause is that row's result. A lack of memory is not: it depends on the machine.
"""

import re
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.expressions import Expression, evaluate_expressions

# Anchored, because the rest of a message may quote a value.
_ALLOCATION_ERROR_PATTERN = re.compile(
    r"(\w[\w ]* Error: )?(std::bad_alloc|Cannot create a string of size|Lists larger than|Cannot resize vector"
    r"|Malformed JSON at byte \d+ of input: memory allocation failed)"
)
_SIZED_FUNCTION_PATTERN = re.compile(r"\b(repeat|range|generate_series|[lr]pad|\w+_resize)\b")
_ENGINE_ERRORS = (duckdb.InterruptException, duckdb.InternalException, duckdb.FatalException)


class Evaluation(NamedTuple):
    values: pa.Array
    error_mask: pa.Array | None  # The rows on which the expression raised an error, or None if there are none.


def evaluate_on_rows(expressions: list[Expression], rows: pa.Table) -> list[Evaluation]:
    """Return the result of each expression, or raise `MemoryError`. They must have the same time zone."""
    sqls = [expression.sql for expression in expressions]
    if (results := _evaluate_or_none(sqls, rows, expressions[0].timezone)) is not None:
        return [Evaluation(values.combine_chunks(), None) for values in results.columns]
    return [_isolate_errors(expression, rows) for expression in expressions]


def _isolate_errors(expression: Expression, rows: pa.Table) -> Evaluation:
    # Without the list, TRY would make an error indistinguishable from a null result, which passes a rule.
    sql, timezone = f"try([{expression.short_circuit_sql}])", expression.timezone
    if (empty_result := _evaluate_or_none([sql], rows.slice(0, 0), timezone)) is None:
        results = pa.nulls(len(rows), pa.list_(pa.bool_()))  # It does not bind to a widened column.
    else:
        results = _evaluate_by_bisection(sql, rows, timezone, empty_result.schema.field(0).type)
    if results.null_count and _SIZED_FUNCTION_PATTERN.search(sql):  # TRY also catches a refusal to allocate gigabytes.
        for index in pc.indices_nonzero(results.is_null()).to_pylist():
            _evaluate_or_none([expression.short_circuit_sql], rows.slice(index, 1), timezone)
    return Evaluation(pc.list_element(results, 0), results.is_null() if results.null_count else None)


def _evaluate_by_bisection(sql: str, rows: pa.Table, timezone: str, result_type: pa.DataType) -> pa.Array:
    """Return null for each row on which `sql` raises an error, since TRY does not catch every error."""
    if (results := _evaluate_or_none([sql], rows, timezone)) is not None:
        return results.column(0).combine_chunks()
    if len(rows) < 2:
        return pa.nulls(len(rows), result_type)
    middle = len(rows) // 2
    halves = (rows[:middle], rows[middle:])
    return pa.concat_arrays([_evaluate_by_bisection(sql, half, timezone, result_type) for half in halves])


def _evaluate_or_none(expressions: list[str], rows: pa.Table, timezone: str) -> pa.Table | None:
    """Return None if a value causes an error, whose message would quote it."""
    try:
        return evaluate_expressions(expressions, rows, timezone)
    except _ENGINE_ERRORS:
        raise
    except duckdb.Error as error:
        if isinstance(error, duckdb.OutOfMemoryException) or _ALLOCATION_ERROR_PATTERN.match(str(error)):
            raise MemoryError from None
        return None
