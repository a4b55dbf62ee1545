"""Rewrite an expression so that a field of several types, or of none, is read by value and not as its JSON text.

Equality holds between values of one JSON type, in which `1` and `1.0` are one number. Ordering values of different
types, or computing with one that is no number, is an error. `sql/expression_macros.sql` defines the `_rd_` functions.
"""

import json
import re

import pyarrow as pa

from readiness.contract.expressions import syntax
from readiness.contract.expressions.engine import evaluate_expressions, format_sql
from readiness.contract.expressions.syntax import SyntaxNode
from readiness.contract.expressions.time_values import rewrite_time_operands
from readiness.contract.expressions.type_scope import TypeScope, is_explicit_json

# Functions that only move or count their operands' values.
_STRUCTURAL_PATTERN = re.compile(
    r"struct_\w+|row|map(_\w+)?|cardinality|element_at|typeof|flatten|len|length"
    r"|(list|array)_(apply|transform|filter|reduce|extract|element|slice|reverse|first|last|any_value|count|length"
    r"|pop_back|pop_front|zip|select|where)|apply|filter|reduce"
)
# Functions that compare or combine a list's items with their other operand, which is an item or else a list.
_ITEM_OPERAND_PATTERN = re.compile(r"contains|(list|array)_(contains|has|position|indexof|append|prepend|push_\w+)")
_LIST_OPERAND_PATTERN = re.compile(r"\|\||&&|@>|<@|(list|array)_(has_any|has_all|intersect|distinct|unique|concat|cat)")
_TEXT_LIST_FUNCTIONS = ("array_to_string", "array_to_string_comma_default", "list_string_agg")
_NUMERIC_FUNCTIONS = ("greatest", "least")
_SCALAR_CONVERSIONS: tuple[str, ...] = ("_rd_text", "_rd_number", "_rd_integer", "_rd_boolean", "_rd_list")
_NON_JSON_TYPE_PATTERN = re.compile(r"DATE|TIME[^\[(]*|INTERVAL|UUID")


class ValueRewriter:
    """Rewrites one expression, whose names `NameResolver` has resolved.

    Attributes:
        ambiguous_literal: A string such as `'"void"'` that meets a JSON value, and may mean JSON or that very text.
    """

    def __init__(self) -> None:
        self.ambiguous_literal: str | None = None

    def rewrite_node(self, node: SyntaxNode, scope: TypeScope) -> SyntaxNode:
        operands = [
            operand if syntax.is_lambda(operand) else self.rewrite_node(operand, scope)
            for operand in syntax.list_operands(node)
        ]
        if len(operands) > 1 and syntax.is_lambda(operands[1]):
            return self._rewrite_lambda_call(node, operands, scope)
        node = syntax.replace_operands(node, operands)
        if is_explicit_json(node) or node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_TRY"):
            return node
        node = rewrite_time_operands(node, scope) or node
        node = self._rewrite_json_operands(node, scope)
        is_member = node.get("is_member") or node["type"] in ("ARRAY_EXTRACT", "STRUCT_EXTRACT")
        return convert_json(node, "_rd_unwrap_null", scope) if is_member else node

    def _rewrite_lambda_call(self, node: SyntaxNode, operands: list[SyntaxNode], scope: TypeScope) -> SyntaxNode:
        operands[0] = convert_json(operands[0], "_rd_list", scope)
        body_scope = scope.enter_lambda(node, operands)
        body = self.rewrite_node(operands[1]["expr"], body_scope)
        if syntax.get_function_name(node).endswith("filter"):
            body = convert_json(body, "_rd_boolean", body_scope)
        return syntax.replace_operands(node, [operands[0], operands[1] | {"expr": body}, *operands[2:]])

    def _rewrite_json_operands(self, node: SyntaxNode, scope: TypeScope) -> SyntaxNode:
        operands = syntax.list_operands(node)
        types = list(map(scope.get_json_type, operands))
        if not any(types):
            return node
        name = syntax.get_function_name(node)
        if syntax.is_comparison(node):
            return self._rewrite_comparison(node, types, scope)
        if name == "nullif":
            is_equal = self._rewrite_json_operands(syntax.make_comparison("COMPARE_EQUAL", *operands[:2]), scope)
            return syntax.make_case([(is_equal, syntax.make_literal("NULL_LITERAL"))], operands[0])
        if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
            return syntax.map_operands(node, lambda operand: convert_json(operand, "_rd_boolean", scope))
        if name == "list_value" or syntax.get_result_indexes(node):
            return self._rewrite_alternatives(node, types, scope)
        if node["class"] == "CAST":
            return _rewrite_cast(node, types[0])
        if node["class"] == "OPERATOR":  # A subscript. An index counts from 1, as in any other list.
            is_key = syntax.get_string_literal(operands[-1]) is not None or scope.get_type(operands[-1]) == "VARCHAR"
            if types[0] == "JSON" and not is_key:
                operands[0] = syntax.make_macro_call("_rd_list", operands[0])
            return _convert_operands(syntax.replace_operands(node, operands), ["", *types[1:]], scope)
        return self._rewrite_call(node, types, scope)

    def _rewrite_comparison(self, node: SyntaxNode, types: list[str], scope: TypeScope) -> SyntaxNode:
        operands = syntax.list_operands(node)
        for operand, json_type in zip(operands, types, strict=True):
            if json_type or operand["class"] == "CONSTANT":
                continue
            if _NON_JSON_TYPE_PATTERN.fullmatch(scope.get_type(operand)):  # JSON has such a value only as a string.
                texts = [syntax.make_macro_call("_rd_text", item) for item in operands]
                casts = [syntax.make_call("cast_to_type", text, operand) for text in texts]
                return syntax.replace_operands(node, _select_where_json(casts, operands, types))
        if node["class"] == "BETWEEN":
            conjunction = syntax.split_comparison(node)
            return syntax.map_operands(conjunction, lambda operand: self._rewrite_json_operands(operand, scope))
        values = [item if kind == "JSON" else self._make_json(item) for item, kind in zip(operands, types, strict=True)]
        if node["type"] in (*syntax.EQUALITY_TYPES, *syntax.MEMBERSHIP_TYPES):
            return syntax.replace_operands(node, _make_equality_keys(values))
        order = syntax.make_macro_call("_rd_compare", *values)
        return syntax.replace_operands(node, [order, syntax.make_literal("INTEGER", "0")])

    def _rewrite_alternatives(self, node: SyntaxNode, types: list[str], scope: TypeScope) -> SyntaxNode:
        """Give one type to the results of a conditional, or to the items of a list."""
        operands = syntax.list_operands(node)
        result_indexes = syntax.get_result_indexes(node) or range(len(operands))
        result_types = {types[index] for index in result_indexes}
        for index, operand in enumerate(operands):
            if index not in result_indexes:
                operands[index] = convert_json(operand, "_rd_boolean", scope)
            elif "JSON" in result_types and types[index] != "JSON":
                operands[index] = self._make_json(operand)
            elif "JSON[]" in result_types and not types[index]:
                operands[index] = syntax.make_call("_rd_normalize_items", operand)
        return syntax.replace_operands(node, operands)

    def _rewrite_call(self, node: SyntaxNode, types: list[str], scope: TypeScope) -> SyntaxNode:
        name, operands = syntax.get_function_name(node), syntax.list_operands(node)
        if types[0] == "JSON" and name in ("len", "length"):
            return syntax.make_macro_call("_rd_length", operands[0])
        if types[0] == "JSON" and name == "contains":
            return syntax.make_macro_call("_rd_contains", operands[0], *map(self._make_json, operands[1:]))
        is_list_function = name.startswith(("list_", "array_"))
        if _STRUCTURAL_PATTERN.fullmatch(name):
            first_operand = convert_json(operands[0], "_rd_list", scope) if is_list_function else operands[0]
            return syntax.replace_operands(node, [first_operand, *operands[1:]])
        takes_item = _ITEM_OPERAND_PATTERN.fullmatch(name)
        if takes_item or _LIST_OPERAND_PATTERN.fullmatch(name):
            is_list = [scope.get_type(operand).endswith("[]") for operand in operands]
            if is_list_function or any(is_list):
                item_index = -1 if not takes_item else 0 if name.endswith("prepend") else 1
                normalized_operands = [
                    syntax.make_macro_call(
                        "_rd_normalize", operand if types[index] == "JSON" else self._make_json(operand)
                    )
                    if index == item_index
                    else syntax.make_call("_rd_normalize_items", convert_json(operand, "_rd_list", scope))
                    for index, operand in enumerate(operands)
                ]
                return syntax.replace_operands(node, normalized_operands)
        if is_list_function and types[0] == "JSON":
            node = syntax.replace_operands(node, [syntax.make_macro_call("_rd_list", operands[0]), *operands[1:]])
            types = ["JSON[]", *types[1:]]
        return _convert_operands(node, types, scope)

    def _make_json(self, node: SyntaxNode) -> SyntaxNode:
        if (literal := syntax.get_string_literal(node)) and _is_json_syntax(literal):
            self.ambiguous_literal = literal
            return syntax.make_macro_call("_rd_normalize", node)
        if "column_names" in node or node.get("literal", {}).get("kind") in ("STRING", "INTEGER", "BOOLEAN"):
            return syntax.make_call("to_json", node)  # It is no decimal, which only the macro keeps exact.
        return syntax.make_macro_call("_rd_to_json", node)


def convert_json(node: SyntaxNode, function_name: str, scope: TypeScope) -> SyntaxNode:
    """Apply the conversion `function_name` to `node` if it is a field's JSON value."""
    return syntax.make_macro_call(function_name, node) if scope.get_json_type(node) == "JSON" else node


def _make_equality_keys(values: list[SyntaxNode]) -> list[SyntaxNode]:
    """The keys of literals are computed here, because planning the macro for each of a long IN list takes seconds."""
    keys = [syntax.make_macro_call("_rd_equality_key", value) for value in values]
    operand_classes = ([operand["class"] for operand in syntax.list_operands(value)] for value in values)
    literal_indexes = [
        index
        for index, classes in enumerate(operand_classes)
        if classes == ["CONSTANT"] and syntax.get_function_name(values[index]).endswith("to_json")
    ]
    if literal_indexes:
        literals = format_sql(syntax.make_call("list_value", *(values[index] for index in literal_indexes)))
        sql = f"list_transform({literals}, lambda literal: _rd_equality_key(literal))"
        texts = evaluate_expressions([sql], pa.table({"_rd_row": [0]}))[0][0].as_py()
        for index, text in zip(literal_indexes, texts, strict=True):
            keys[index] = syntax.make_literal("NULL_LITERAL") if text is None else syntax.make_literal("STRING", text)
    return keys


def _rewrite_cast(node: SyntaxNode, json_type: str) -> SyntaxNode:
    is_nested_target = bool(syntax.get_cast_type(node) in ("list", "array", "struct", "map"))
    if json_type == "JSON" and not is_nested_target:
        return node | {"child": syntax.make_macro_call("_rd_text", node["child"])}
    if json_type == "JSON[]" and is_nested_target:  # Unlike the cast of a list, that of a JSON array unquotes items.
        return node | {"child": syntax.make_macro_call("_rd_to_json", node["child"])}
    return node


def _convert_operands(node: SyntaxNode, types: list[str], scope: TypeScope) -> SyntaxNode:
    """Convert the JSON operands of `node`, or their items, to the first SQL type with which it binds."""
    name, operands = syntax.get_function_name(node), syntax.list_operands(node)
    if not {"JSON", "JSON[]"} & set(types):
        return node
    # Functions that accept any list, such as `list_max`, must not order numbers as text.
    skips_text = name in _NUMERIC_FUNCTIONS or (name.startswith(("list_", "array_")) and "JSON[]" in types)
    conversions = _SCALAR_CONVERSIONS[1:] if skips_text and name not in _TEXT_LIST_FUNCTIONS else _SCALAR_CONVERSIONS
    if node["class"] == "OPERATOR" and not scope.get_type(operands[0]).startswith("MAP"):
        conversions = ("_rd_integer",)
    candidates = [
        syntax.replace_operands(node, [_convert_value(*pair, conversion) for pair in zip(operands, types, strict=True)])
        for conversion in conversions
    ]
    return next((candidate for candidate in candidates if scope.get_type(candidate)), candidates[0])


def _convert_value(node: SyntaxNode, json_type: str, function_name: str) -> SyntaxNode:
    if json_type == "JSON[]":
        item = syntax.make_column("_rd_item")
        return syntax.make_call(
            "list_transform", node, syntax.make_lambda(item, syntax.make_macro_call(function_name, item))
        )
    return syntax.make_macro_call(function_name, node) if json_type == "JSON" else node


def _select_where_json(converted: list[SyntaxNode], operands: list[SyntaxNode], types: list[str]) -> list[SyntaxNode]:
    return [new if json_type else old for new, old, json_type in zip(converted, operands, types, strict=True)]


def _is_json_syntax(text: str) -> bool:
    """Return True if `text` is the JSON of a string, an array or an object."""
    try:
        return isinstance(json.loads(text), str | list | dict)
    except ValueError:
        return False
