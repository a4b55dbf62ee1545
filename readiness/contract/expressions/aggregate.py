"""Compile an aggregate's SQL into three stages, so that a user's SQL only ever runs on one row at a time.

1. The *operands* (the `by` expressions and the arguments of aggregate functions) are expressions over one record.
2. The *calls* apply functions from a fixed list to the operands' columns. They alone see a whole day.
3. The *condition* is an expression over one group's results.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import duckdb
import pyarrow as pa

from readiness.contract.expressions import load_checks, syntax
from readiness.contract.expressions.coercions import find_lossy_coercions
from readiness.contract.expressions.cost import estimate_cost_degree
from readiness.contract.expressions.engine import (
    SELECT_PREFIX,
    ExpressionError,
    format_sql,
    get_result_types,
    parse_sql,
)
from readiness.contract.expressions.expression import Expression, Operand
from readiness.contract.expressions.guards import add_finiteness_checks
from readiness.contract.expressions.inputs import ExpressionInput
from readiness.contract.expressions.syntax import SyntaxNode
from readiness.contract.expressions.type_scope import TypeScope
from readiness.contract.schema_tree import SchemaNode

# The supported functions ignore nulls and the order of rows. They are grouped by how they read a JSON value.
_COUNTING_FUNCTIONS = ("count", "count_star", "approx_count_distinct")
_BOOLEAN_FUNCTIONS = ("count_if", "countif", "bool_and", "bool_or")
_NUMERIC_FUNCTION_PATTERN = re.compile(
    r"min|max|f?sum|f?avg|mean|median|mad|stddev(_pop|_samp)?|var(iance|_pop|_samp)|sem|skewness|kurtosis(_pop)?"
    r"|corr|covar_(pop|samp)|regr_\w+|quantile(_cont|_disc)?"
)
_UNSUPPORTED_FUNCTION_PATTERN = re.compile(
    r"first|last|any_value|arbitrary|arg_?(min|max)\w*|(min|max)_by|mode|list|array_agg|string_agg|group_concat"
    r"|listagg|histogram\w*|entropy|product|bit_(and|or|xor)|(approx|reservoir)_(quantile|top_k)|geomean|weighted_avg"
)
_EMPTY_ROWS = pa.table({"_rd_row": pa.nulls(0, pa.int32())})


class AggregateCall(NamedTuple):
    sql: str  # Over the columns of `AggregateExpression.operands`.
    label: str | None  # The call as the user wrote it. None for a value that `by` determines.


@dataclass(frozen=True)
class AggregateExpression:
    root: SchemaNode  # The schema tree that `operands` read.
    operands: dict[str, Expression]  # By column name.
    key_names: list[str]  # The operands that are the `by` expressions.
    calls: dict[str, AggregateCall]  # By column name.
    condition: Expression

    @property
    def has_quantiles(self) -> bool:
        """True if a call holds all its values in memory."""
        return any(call.sql.startswith(("median", "mad", "quantile")) for call in self.calls.values())


class AggregateCompiler:
    """Compiles one aggregate. Call `add_key` for each `by` expression, and then `compile_check` once."""

    def __init__(self, root: SchemaNode, parse_operand: Callable[[str, Operand], Expression]) -> None:
        self._root, self._parse_operand = root, parse_operand
        self._text = ""  # The SQL that is being compiled.
        self._operands: dict[str, Expression] = {}
        self._calls: dict[str, AggregateCall] = {}
        self._column_types: dict[str, str] = {}
        self._key_sqls: dict[str, str] = {}  # By operand name.

    def add_key(self, text: str) -> None:
        tree = self._parse_text(text)
        if _has_aggregate_call(tree):
            raise ExpressionError("`by` is an expression over one record, and cannot have an aggregate function")
        if syntax.is_constant(tree):
            raise ExpressionError("`by` reads no field; write a field's name without single quotes")
        self._key_sqls[self._add_operand(tree, "_rd_equality_key")] = format_sql(tree)

    def compile_check(self, text: str) -> AggregateExpression:
        tree = self._parse_text(text)
        if not _has_aggregate_call(tree):
            self._add_operand(tree, "_rd_boolean")  # Reports a misspelt function.
            raise ExpressionError(
                "has no aggregate function, such as `count(*)` or `avg(x)`; a condition on each record belongs under "
                "`rules`"
            )
        if mistake := load_checks.find_null_comparison(tree):
            raise ExpressionError(mistake)
        tree = self._replace_calls(tree)
        sql = format_sql(add_finiteness_checks(tree, yields_null=False))
        self._get_type(f"try([{sql}])")  # DuckDB rejects volatile functions inside TRY.
        if (result_type := self._get_type(sql)) != "BOOLEAN":
            raise ExpressionError(f"must be true or false, and is {result_type.lower()}")
        for message in find_lossy_coercions(tree, TypeScope(_EMPTY_ROWS, self._column_types)):
            raise ExpressionError(message)
        inputs = tuple(ExpressionInput(name, (name,), ()) for name in self._calls)
        condition = Expression(sql, (), inputs, tree, estimate_cost_degree(tree), None)
        return AggregateExpression(self._root, self._operands, list(self._key_sqls), self._calls, condition)

    def _parse_text(self, text: str) -> SyntaxNode:
        self._text, tree = text, parse_sql(text)
        try:
            parse_sql(f"({text}\n)")
        except ExpressionError:  # It has a clause of SELECT, which `tree` omits.
            raise ExpressionError(
                "expected one SQL expression; for groups use `by`, and for some records `count(*) filter (where ...)`"
            ) from None
        load_checks.require_pure_expression(tree)
        for name in map(syntax.get_function_name, syntax.iterate_nodes(tree)):
            if _UNSUPPORTED_FUNCTION_PATTERN.fullmatch(name):
                raise ExpressionError(
                    f"`{name}` is not supported; use an aggregate function such as count, count_if, sum, avg, min, "
                    "max, median, quantile_cont or stddev"
                )
        return tree

    def _replace_calls(self, node: SyntaxNode) -> SyntaxNode:
        """Return `node` with a result column in place of each part that reads records."""
        if _is_aggregate_call(node):
            return self._add_call(self._compile_call(node), self._get_label(node))
        if _has_aggregate_call(node) or syntax.is_constant(node):
            return syntax.map_operands(node, self._replace_calls)
        name = self._add_operand(node, "_rd_number")
        if column_name := self._find_ungrouped_column(node):
            raise ExpressionError(f"`{column_name}` must be inside an aggregate function, or be listed under `by`")
        return self._add_call(f"min({name})", None)  # It is the same for all records of a group.

    def _find_ungrouped_column(self, node: SyntaxNode) -> str | None:
        if format_sql(node) in self._key_sqls.values():
            return None
        if "column_names" in node:
            return ".".join(node["column_names"])
        return next(filter(None, map(self._find_ungrouped_column, syntax.list_operands(node))), None)

    def _compile_call(self, node: SyntaxNode) -> str:
        """Add the operands of the aggregate function call `node`, and return the SQL that applies it to them."""
        name, arguments, literals = syntax.get_function_name(node), _list_arguments(node), list[str]()
        if _has_aggregate_call([arguments, node["filter"]]):
            raise ExpressionError("aggregate functions cannot be nested")
        if name == "count_star":
            name, arguments = "count", [syntax.make_literal("BOOLEAN", "true")] if node["filter"] else []
        elif name.startswith("quantile"):
            if len(arguments) != 2 or arguments[1]["class"] != "CONSTANT":
                raise ExpressionError(f"write `{name}(x, 0.95)`, with a number from 0 to 1")
            literals = [format_sql(arguments.pop())]
        if node["filter"]:  # A record that the filter omits must not raise an error in an argument.
            self._parse_operand(self._text, Operand(node["filter"], "_rd_boolean")).check_types(self._root)
            null = syntax.make_literal("NULL_LITERAL")
            arguments = [syntax.make_case([(node["filter"], argument)], null) for argument in arguments]
        conversion = "_rd_boolean" if name in _BOOLEAN_FUNCTIONS else "_rd_number"
        conversion = "_rd_equality_key" if name in _COUNTING_FUNCTIONS else conversion
        columns = [self._add_operand(argument, conversion) for argument in arguments]
        sql = f"{name}({'distinct ' if node['distinct'] else ''}{', '.join(columns + literals)})"
        return f"coalesce({sql}, 0)" if name in ("count_if", "countif") else sql

    def _get_label(self, call: SyntaxNode) -> str:
        start, text = call["query_location"] - len(SELECT_PREFIX), self._text.encode()
        if text[:start].rstrip().endswith(b"."):  # The location of `(x + 1).sum()` omits its argument.
            return format_sql(call)[1:-1]
        return " ".join(text[start : start + call["query_location_length"]].decode().split())

    def _add_operand(self, node: SyntaxNode, json_conversion: str) -> str:
        expression = self._parse_operand(self._text, Operand(node, json_conversion))
        name = next((name for name, other in self._operands.items() if other.sql == expression.sql), None)
        if name is None:
            name = f"operand_{len(self._operands)}"
            self._column_types[name] = str(expression.get_result_type(self._root))
            expression.require_no_mistake(self._root)
            self._operands[name] = expression
        return name

    def _add_call(self, sql: str, label: str | None) -> SyntaxNode:
        name = f"value_{len(self._calls)}"
        self._calls[name] = AggregateCall(sql, label)
        self._column_types[name] = sql_type = self._get_type(sql)
        # The cast makes `add_finiteness_checks` test the value: `corr` can be NaN, which exceeds every bound.
        return parse_sql(f"{name}::double" if sql_type == "DOUBLE" else name)

    def _get_type(self, sql: str) -> str:
        try:
            return str(get_result_types([sql], _EMPTY_ROWS, self._column_types)[0])
        except duckdb.Error as error:
            raise ExpressionError(load_checks.translate_duckdb_error(str(error))) from None


def _is_aggregate_call(node: SyntaxNode) -> bool:
    name = syntax.get_function_name(node)
    return name in (*_COUNTING_FUNCTIONS, *_BOOLEAN_FUNCTIONS) or bool(_NUMERIC_FUNCTION_PATTERN.fullmatch(name))


def _has_aggregate_call(tree: object) -> bool:
    return any(map(_is_aggregate_call, syntax.iterate_nodes(tree)))


def _list_arguments(call: SyntaxNode) -> list[SyntaxNode]:
    """Return the arguments, with the `x` of `x.sum()` or of `percentile_cont(0.5) within group (order by x)` first."""
    arguments, orders = syntax.list_operands(call), call["order_bys"]["orders"]
    if (qualifier := call["qualified_name"]["path"][:-1]) not in ([], ["main"]):
        arguments.insert(0, syntax.make_column(*qualifier))
    is_within_group = syntax.get_function_name(call).startswith("quantile") and len(arguments) == len(orders) == 1
    if is_within_group and orders[0]["type"] != "DESCENDING":
        return [orders[0]["expression"], *arguments]
    if orders:
        raise ExpressionError("`order by` is not supported in an aggregate function")
    return arguments
