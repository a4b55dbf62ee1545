"""Compile a user's SQL to the SQL that is evaluated, and type-check it.

An expression's scope is the record or, for a rule with `each:`, every item of one list or map in the record.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import duckdb
import pyarrow as pa
from duckdb.sqltypes import BOOLEAN, DuckDBPyType

from readiness.contract.expressions import load_checks, syntax
from readiness.contract.expressions.coercions import find_lossy_coercions
from readiness.contract.expressions.cost import estimate_cost_degree
from readiness.contract.expressions.engine import ExpressionError, format_sql, get_result_types, parse_sql
from readiness.contract.expressions.guards import add_finiteness_checks, add_short_circuits
from readiness.contract.expressions.inputs import ExpressionInput
from readiness.contract.expressions.json_values import ValueRewriter, convert_json
from readiness.contract.expressions.names import NameResolver, require_distinct_field_names
from readiness.contract.expressions.time_values import convert_time_field
from readiness.contract.expressions.type_scope import TypeScope
from readiness.contract.schema_tree import FieldPath, SchemaNode


class Operand(NamedTuple):
    """A part of an aggregate's SQL that is evaluated on each record."""

    tree: syntax.SyntaxNode
    json_conversion: str  # The macro that converts its value, if that is a field's JSON value.


@dataclass(frozen=True)
class Expression:
    """A compiled SQL expression, with the inputs that are needed to evaluate it.

    Attributes:
        tree: The syntax tree of `sql`, before the checks for NaN and infinities are added.
        cost_degree: Its time and memory grow as this power of the record's size. It may be infinite.
        mistake: Why it cannot mean what it says. It still runs, since a ledger may have stored it.
        timezone: The zone in which its date functions run.
    """

    sql: str
    scope: FieldPath
    inputs: tuple[ExpressionInput, ...]
    tree: syntax.SyntaxNode
    cost_degree: float
    mistake: str | None
    timezone: str = "UTC"

    @classmethod
    def parse(
        cls,
        text: str,
        root: SchemaNode,
        scope: FieldPath = (),
        *,
        time_zones: Mapping[FieldPath, str | None] | None = None,
        time_formats: Mapping[FieldPath, str] | None = None,
        target: SchemaNode | None = None,
        operand: Operand | None = None,
    ) -> Expression:
        """Parse `text` and resolve its names against the schema tree `root`, or raise `ExpressionError`.

        Args:
            text: The user's SQL.
            root: The schema tree of the records.
            scope: The path whose values it is evaluated on.
            time_zones: The fields that hold a time as text, each with the zone of a time that has no UTC offset.
            time_formats: The `strptime` patterns of those among them that have one.
            target: The field that a migration computes. Without it, the expression is a condition.
            operand: The part of `text` to compile, if not all of it.
        """
        tree = operand.tree if operand else parse_sql(text)
        load_checks.require_pure_expression(tree)
        mistake = load_checks.find_null_comparison(tree)
        resolver = NameResolver(text, root, scope, time_zones or {}, time_formats or {})
        tree = resolver.resolve_names(tree)
        cost_degree = estimate_cost_degree(tree)
        is_rewritten = any(node.get("has_json") or "time_column" in node for node in syntax.iterate_nodes(tree))
        if is_rewritten:
            rewriter, type_scope = ValueRewriter(), TypeScope(_make_empty_rows(resolver.inputs, root))
            tree = rewriter.rewrite_node(tree, type_scope)
            if operand:
                tree = convert_json(convert_time_field(tree, type_scope), operand.json_conversion, type_scope)
            elif target is None or target.kind in ("text", "time"):
                tree = convert_json(tree, "_rd_text" if target else "_rd_boolean", type_scope)
            mistake = mistake or _describe_ambiguous_literal(rewriter.ambiguous_literal)
        used_names = {node["column_names"][0] for node in syntax.iterate_nodes(tree) if "column_names" in node}
        inputs = tuple(column for column in resolver.inputs if column.form != "time" or column.name in used_names)
        # JSON has no NaN, so a migration stores null for one.
        checked_tree = add_finiteness_checks(tree, yields_null=target is not None)
        is_rewritten = is_rewritten or "_rd_" in str(checked_tree)  # The prefix of the added macros and columns.
        sql = format_sql(checked_tree) if is_rewritten or operand else f"({text}\n)"  # The newline ends a comment.
        return cls(sql, scope, inputs, tree, cost_degree, mistake)

    @cached_property
    def short_circuit_sql(self) -> str:
        """A slower form of `sql`, in which an operand of AND or OR raises no error if another decides the result."""
        return format_sql(add_short_circuits(parse_sql(self.sql)))

    @property
    def has_finiteness_checks(self) -> bool:
        return "_rd_require_finite" in self.sql

    def allow_non_finite_values(self) -> Expression:
        """Return a copy in which NaN and the infinities are not errors."""
        return replace(self, sql=format_sql(self.tree))

    @property
    def input_paths(self) -> list[FieldPath]:
        return [column.path + column.accessed_path for column in self.inputs]

    def reads_path(self, path: FieldPath) -> bool:
        """Return True if the expression reads `path`, or an ancestor or descendant of it."""
        return any(path[: len(input_path)] == input_path[: len(path)] for input_path in self.input_paths)

    def get_result_type(self, root: SchemaNode) -> DuckDBPyType:
        """Raise `ExpressionError` unless the SQL binds to `root`."""
        for column in self.inputs:
            require_distinct_field_names(root.get_node(column.path + column.accessed_path))
        try:
            # DuckDB rejects volatile functions inside TRY, and aggregates that are selected with a plain column.
            select_list = [f"try([{self.sql}])", "_rd_row", self.sql]
            return get_result_types(select_list, _make_empty_rows(self.inputs, root), {})[-1]
        except duckdb.Error as error:
            raise ExpressionError(load_checks.translate_duckdb_error(str(error))) from None

    def check_types(self, root: SchemaNode, *, require_boolean: bool = True) -> None:
        """Raise `ExpressionError` unless the SQL binds to `root` and, if `require_boolean`, is a sound condition."""
        if require_boolean and self.mistake:
            raise ExpressionError(self.mistake)
        result_type = self.get_result_type(root)
        if require_boolean and result_type != BOOLEAN:
            raise ExpressionError(f"must be true or false, and is {str(result_type).lower()}")
        if require_boolean:
            self.require_no_mistake(root)

    def require_no_mistake(self, root: SchemaNode) -> None:
        """Raise `ExpressionError` if the SQL, which binds to `root`, cannot mean what it says."""
        coercions = find_lossy_coercions(self.tree, TypeScope(_make_empty_rows(self.inputs, root)))
        if message := self.mistake or next(coercions, None):
            raise ExpressionError(message)


def _make_empty_rows(inputs: Iterable[ExpressionInput], root: SchemaNode) -> pa.Table:
    column_types = {"_rd_row": pa.int32()} | {column.name: column.get_arrow_type(root) for column in inputs}
    return pa.table({name: pa.nulls(0, column_type) for name, column_type in column_types.items()})


def _describe_ambiguous_literal(text: str | None) -> str | None:
    if text is None:
        return None
    literal = "'{}'".format(text.replace("'", "''"))
    return (
        f"a field of several types is compared by value, so `{literal}` is ambiguous; "
        f"write `{literal}::json` for that JSON value, or `to_json({literal})` for that text"
    )
