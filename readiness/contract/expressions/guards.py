"""Rewrites that decide where an expression raises an error.

DuckDB computes `0 / 0` as NaN and `1 / 0` as infinity, and orders both above every number, so that either would satisfy
a lower bound. It also evaluates every operand of AND and OR, even if another one has decided the result.
"""

import re

from readiness.contract.expressions import syntax
from readiness.contract.expressions.syntax import SyntaxNode

# The functions that can return NaN or an infinity for finite arguments.
_NON_FINITE_FUNCTION_PATTERN = re.compile(
    r"[-+*/%^]|//|\*\*|<->|<=>|add|subtract|multiply|divide|fdiv|f?mod|pow(er)?|exp|sqrt|ln|log(2|10)?|l?gamma"
    r"|a?(sin|cos|tan)h?|cot|degrees|nextafter|(list|array)_\w*(distance|similarity|product)"
    r"|(list_|array_)?aggr(egate)?|list_(sum|avg|median|mad|sem|skewness|(kurtosis|stddev|var)\w*)"
)
_FLOAT_TYPES = ("double", "float", "real", "float4", "float8")
_FINITENESS_TESTS = ("isfinite", "isinf", "isnan")


def add_finiteness_checks(node: SyntaxNode, *, yields_null: bool, is_exempt: bool = False) -> SyntaxNode:
    """Make each computed NaN or infinity in `node` an error or, if `yields_null`, a null.

    Args:
        node: The expression.
        yields_null: Whether a non-finite value is replaced by null, and is no error.
        is_exempt: The parent either tests for a non-finite value, or passes it on to its own result.
    """
    name, operands = syntax.get_function_name(node), syntax.list_operands(node)
    exempt_count = len(operands) if name in ("+", "-", "*", *_FINITENESS_TESTS) else int(name == "/")
    node = syntax.replace_operands(
        node,
        [
            add_finiteness_checks(operand, yields_null=yields_null, is_exempt=index < exempt_count)
            for index, operand in enumerate(operands)
        ],
    )
    if node.get("try_cast") and _can_be_non_finite(node):  # The text `NaN` is no more a number than other text.
        return syntax.make_call("_rd_finite_or_null", node)
    if is_exempt or not _can_be_non_finite(node):
        return node
    return syntax.make_call("_rd_finite_or_null" if yields_null else "_rd_require_finite", node)


def add_short_circuits(node: SyntaxNode) -> SyntaxNode:
    """Make `true or x` true and `false and x` false, in either order, even if `x` raises an error."""
    node = syntax.map_operands(node, add_short_circuits)
    if node["class"] != "CONJUNCTION":
        return node
    is_or = node["type"] == "CONJUNCTION_OR"
    conditions = [
        syntax.make_operator("TRY", operand if is_or else syntax.make_operator("NOT", operand))
        for operand in node["children"]
    ]
    result = syntax.make_literal("BOOLEAN", "true" if is_or else "false")
    return syntax.make_case([(condition, result) for condition in conditions], node)


def _can_be_non_finite(node: SyntaxNode) -> bool:
    name = syntax.get_function_name(node)
    if syntax.get_cast_type(node) in _FLOAT_TYPES or (name == "-" and len(node["arguments"]) == 1):
        return not syntax.is_constant(node)  # A constant such as `'infinity'::double` is intended.
    return bool(_NON_FINITE_FUNCTION_PATTERN.fullmatch(name))
