"""Find the implicit casts with which DuckDB would make a condition match other values than those it names."""

import re
from collections.abc import Iterator

from readiness.contract.expressions import syntax
from readiness.contract.expressions.syntax import SyntaxNode
from readiness.contract.expressions.type_scope import TypeScope

_BOOLEAN_OPERATORS = ("OPERATOR_NOT", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")
_NUMBER_TYPE_PATTERN = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL\(\d+,\d+\)")
_INTEGER_TYPE_PATTERN = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,0\)")
_UTC_OFFSET_PATTERN = re.compile(r".*\d:\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?")


def find_lossy_coercions(node: SyntaxNode, scope: TypeScope) -> Iterator[str]:
    """Yield a message for each such cast in `node`. Types are looked up only where the syntax leaves them open."""
    operands = syntax.list_operands(node)
    if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        for operand in operands:
            if not _is_condition(operand) and (sql_type := scope.get_type(operand)) not in ("BOOLEAN", '"NULL"', ""):
                yield (
                    f"each operand of `and`, `or` and `not` must be true or false, and one is {sql_type.lower()}; "
                    "for several values, write `x in (1, 2)`"
                )
    elif node["type"] in (*syntax.EQUALITY_TYPES, *syntax.MEMBERSHIP_TYPES):
        yield from _find_coerced_literals(operands, scope)
    elif syntax.get_cast_type(node) in ("timestamp", "datetime") and _UTC_OFFSET_PATTERN.fullmatch(
        syntax.get_string_literal(operands[0]) or ""
    ):
        yield "`timestamp` drops the UTC offset of its literal; write `timestamptz`"
    for index, operand in enumerate(operands):
        is_lambda = index == 1 and syntax.is_lambda(operand)
        yield from find_lossy_coercions(operand, scope.enter_lambda(node, operands) if is_lambda else scope)


def _is_condition(node: SyntaxNode) -> bool:
    return syntax.is_comparison(node) or node["class"] == "CONJUNCTION" or node["type"] in _BOOLEAN_OPERATORS


def _find_coerced_literals(operands: list[SyntaxNode], scope: TypeScope) -> Iterator[str]:
    """`text = 42` would also match '042' and '41.6', and `integer = '42.4'` would match 42."""
    constants = [operand for operand in operands if syntax.is_constant(operand)]
    texts = [text for constant in constants if (text := syntax.get_string_literal(constant)) is not None]
    has_other_constant = len(texts) < len(constants)
    has_fraction = any(re.fullmatch(r"\s*[+-]?\d*\.\d*[1-9]\d*\s*", text) for text in texts)
    for operand in operands if has_other_constant or has_fraction else ():
        if syntax.is_constant(operand):
            continue
        sql_type = scope.get_type(operand)
        if sql_type == "VARCHAR" and any(_NUMBER_TYPE_PATTERN.fullmatch(scope.get_type(item)) for item in constants):
            yield "text is compared with a number, which would round it; put the value in quotes, as in `x = '42'`"
        elif has_fraction and _INTEGER_TYPE_PATTERN.fullmatch(sql_type):
            yield "a whole number is compared with a fraction in quotes, which would round it; remove the quotes"
