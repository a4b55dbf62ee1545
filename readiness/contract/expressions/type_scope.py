"""The SQL types of an expression's subexpressions, which DuckDB's binder supplies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import duckdb
import pyarrow as pa

from readiness.contract.expressions import syntax
from readiness.contract.expressions.engine import format_sql, get_result_types
from readiness.contract.expressions.syntax import SyntaxNode

_REDUCE_FUNCTIONS = ("list_reduce", "array_reduce", "reduce")


@dataclass(frozen=True)
class TypeScope:
    """The names that are visible at one node: the columns of `empty_rows`, and the enclosing lambdas' variables."""

    empty_rows: pa.Table
    variable_types: Mapping[str, str] = field(default_factory=dict)
    json_variables: frozenset[str] = frozenset()  # The variables that range over a field's JSON values.

    def get_type(self, node: SyntaxNode) -> str:
        """Return the type of `node`, such as `JSON[]`, or an empty string if it does not bind."""
        try:
            return str(get_result_types([format_sql(node)], self.empty_rows, self.variable_types)[0])
        except duckdb.Error:
            return ""

    def get_json_type(self, node: SyntaxNode) -> str:
        """Return the type of `node` if its value contains a field's JSON value, or else an empty string."""
        if syntax.is_comparison(node) or node["class"] == "CONJUNCTION" or not self._reads_json_field(node):
            return ""
        sql_type = self.get_type(node)
        return sql_type if "JSON" in sql_type else ""

    def enter_lambda(self, call: SyntaxNode, operands: list[SyntaxNode]) -> TypeScope:
        """Return the scope of the lambda that is the second of the `operands` of `call`. The first is a list."""
        variable_types = [self.get_type(operands[0]).removesuffix("[]"), "BIGINT"]
        if syntax.get_function_name(call) in _REDUCE_FUNCTIONS:
            variable_types.insert(0, self.get_type(operands[2]) if len(operands) > 2 else variable_types[0])
        variables = syntax.list_lambda_variables(operands[1])
        json_variables = self.json_variables - set(variables)
        return replace(
            self,
            variable_types={**self.variable_types, **dict(zip(variables, variable_types, strict=False))},
            json_variables=json_variables.union(variables if self._reads_json_field(operands[0]) else ()),
        )

    def _reads_json_field(self, node: SyntaxNode) -> bool:
        if "column_names" in node:
            return node.get("has_json") or node["column_names"][0].lower() in self.json_variables
        return not is_explicit_json(node) and any(map(self._reads_json_field, syntax.list_operands(node)))


def is_explicit_json(node: SyntaxNode) -> bool:
    """Return True for DuckDB's JSON functions, operators and cast, which keep their own semantics."""
    name = syntax.get_function_name(node)
    is_arrow = name == "->>" or (node["class"] == "LAMBDA" and not syntax.is_lambda(node))
    return is_arrow or ("json" in name and not name.startswith("_rd_")) or syntax.get_cast_type(node) == "json"
