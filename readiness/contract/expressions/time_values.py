"""Rewrite an expression so that `event_time` and `assembled_at` are instants, even if their columns are text.

Text functions, such as LIKE, still get the text as it was written.
"""

import re

from readiness.contract.expressions import syntax
from readiness.contract.expressions.syntax import SyntaxNode
from readiness.contract.expressions.type_scope import TypeScope

_EXTREMUM_FUNCTIONS = ("greatest", "least")
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d.*)?")
_TIMESTAMPTZ_NAMES = ("timestamptz", "timestamp with time zone")


def rewrite_time_operands(node: SyntaxNode, scope: TypeScope) -> SyntaxNode | None:
    """Return `node` with timestamps for its operands that are time fields, or None if it needs none."""
    operands = syntax.list_operands(node)
    fields = list(map(_find_time_field, operands))
    if not (first_field := next(filter(None, fields), None)):
        return None
    zone = first_field["time_zone"]
    if _get_alternative_indexes(node):  # Its parent decides, except that JSON values have no order as text.
        is_json_extremum = first_field["has_json"] and syntax.get_function_name(node) in _EXTREMUM_FUNCTIONS
        return _make_time(node, zone, scope) if is_json_extremum else None
    if syntax.is_comparison(node):
        return _rewrite_comparison(node, zone, scope)
    if syntax.get_cast_type(node) not in _TIMESTAMPTZ_NAMES:
        # A function gets a timestamp only if it does not accept text. A field stored as JSON is tested as text too.
        texts = [_make_text(operand) if field else operand for operand, field in zip(operands, fields, strict=True)]
        if node["class"] != "FUNCTION" or scope.get_type(syntax.replace_operands(node, texts)):
            return None
    times = [
        _make_time(operand, zone, scope) if field else operand for operand, field in zip(operands, fields, strict=True)
    ]
    return syntax.replace_operands(node, times)


def convert_time_field(node: SyntaxNode, scope: TypeScope) -> SyntaxNode:
    """Return `node` as a timestamp if its value is that of a time field."""
    field = _find_time_field(node)
    return _make_time(node, field["time_zone"], scope) if field else node


def _rewrite_comparison(node: SyntaxNode, zone: str | None, scope: TypeScope) -> SyntaxNode | None:
    if node["class"] != "COMPARISON":
        conjunction = syntax.split_comparison(node)
        return syntax.map_operands(conjunction, lambda operand: rewrite_time_operands(operand, scope) or operand)
    operands = syntax.list_operands(node)
    literals = map(syntax.get_string_literal, operands)
    if any(literal is not None and not _DATE_PATTERN.fullmatch(literal) for literal in literals):
        return None  # As in `ts <> ''`.
    by_time = syntax.replace_operands(node, [_make_time(operand, zone, scope) for operand in operands])
    other_operands = [operand for operand in operands if not _find_time_field(operand)]
    if node["type"] in syntax.EQUALITY_TYPES and any(_is_text(operand, scope) for operand in other_operands):
        by_text = syntax.map_operands(node, _make_text)  # Text that is no time is unequal, and is not an error.
        return syntax.make_operator("COALESCE", syntax.make_operator("TRY", by_time), by_text)
    return by_time


def _get_alternative_indexes(node: SyntaxNode) -> list[int]:
    """Return the indexes of the operands of which `node` returns one."""
    if syntax.get_function_name(node) in _EXTREMUM_FUNCTIONS:
        return list(range(len(syntax.list_operands(node))))
    return list(syntax.get_result_indexes(node))


def _find_time_field(node: SyntaxNode) -> SyntaxNode | None:
    """Return the reference to a time field whose value `node` may return."""
    if "time_column" in node:
        return node
    operands = syntax.list_operands(node)
    return next(filter(None, (_find_time_field(operands[index]) for index in _get_alternative_indexes(node))), None)


def _make_time(node: SyntaxNode, zone: str | None, scope: TypeScope) -> SyntaxNode:
    if "time_column" in node:
        return syntax.make_column(node["time_column"])
    if _find_time_field(node):
        operands = syntax.list_operands(node)
        for index in _get_alternative_indexes(node):
            operands[index] = _make_time(operands[index], zone, scope)
        return syntax.replace_operands(node, operands)
    if _is_text(node, scope):
        return syntax.make_macro_call("_rd_parse_time", _make_text(node), syntax.make_literal("STRING", zone or "UTC"))
    return node


def _is_text(node: SyntaxNode, scope: TypeScope) -> bool:
    return scope.get_type(node) in ("VARCHAR", "JSON")


def _make_text(node: SyntaxNode) -> SyntaxNode:
    return syntax.make_macro_call("_rd_text", syntax.make_call("to_json", node))
