"""Inspect and build the nodes of DuckDB's syntax tree, which is the output of `json_serialize_sql`.

No function changes a node: a rewrite returns a new one.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

SyntaxNode = dict[str, Any]

EQUALITY_TYPES = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM")
MEMBERSHIP_TYPES = ("COMPARE_IN", "COMPARE_NOT_IN")
_MAX_COPIED_NODE_COUNT = 3
_CONTAINER_TYPES = (dict, list)
_NON_OPERAND_KEYS = ("type_expr", "order_bys", "filter")


def iterate_nodes(tree: Any) -> Iterator[SyntaxNode]:
    """Yield every expression node of `tree`, parents first."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        if child and isinstance(child, _CONTAINER_TYPES):
            yield from iterate_nodes(child)


def map_operands(node: SyntaxNode, transform: Callable[[SyntaxNode], SyntaxNode]) -> SyntaxNode:
    """Return `node` with `transform` applied to each direct operand, in order. A lambda's operand is its body."""

    def transform_value(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(transform_value, value))
        if isinstance(value, dict):
            return transform(value) if "class" in value else transform_members(value, ())
        return value

    def transform_members(members: SyntaxNode, skipped_keys: tuple[str, ...]) -> SyntaxNode:
        return members | {
            key: transform_value(value)
            for key, value in members.items()
            if isinstance(value, _CONTAINER_TYPES) and key not in skipped_keys
        }

    return transform_members(node, (*_NON_OPERAND_KEYS, "lhs") if is_lambda(node) else _NON_OPERAND_KEYS)


def list_operands(node: SyntaxNode) -> list[SyntaxNode]:
    operands = []

    def collect_operand(operand: SyntaxNode) -> SyntaxNode:
        operands.append(operand)
        return operand

    map_operands(node, collect_operand)
    return operands


def replace_operands(node: SyntaxNode, operands: Sequence[SyntaxNode]) -> SyntaxNode:
    remaining_operands = iter(operands)
    return map_operands(node, lambda _: next(remaining_operands))


def get_result_indexes(node: SyntaxNode) -> Sequence[int]:
    """Return the indexes of the operands of which a conditional `node` returns one. Empty for any other node."""
    count = len(list_operands(node))
    if node["class"] == "CASE":
        return [*range(1, count, 2), count - 1]
    if get_function_name(node) == "if":
        return range(1, count)
    return range(count) if node["type"] == "OPERATOR_COALESCE" else ()


def get_function_name(node: SyntaxNode) -> str:
    """Return the lowercase name of the function or operator that `node` calls, or an empty string."""
    return str(node.get("function_name", "")).lower()


def get_cast_type(node: SyntaxNode) -> str:
    """Return the lowercase name of the type that `node` casts to, or an empty string."""
    return str(node["type_expr"]["type_name"]).lower() if node["class"] == "CAST" else ""


def get_string_literal(node: SyntaxNode) -> str | None:
    literal = node.get("literal", {})
    return str(literal.get("text", "")) if literal.get("kind") == "STRING" else None


def is_null_literal(node: SyntaxNode) -> bool:
    return bool(node.get("literal", {}).get("kind") == "NULL_LITERAL")


def is_constant(node: SyntaxNode) -> bool:
    return not any("column_names" in descendant for descendant in iterate_nodes(node))


def is_comparison(node: SyntaxNode) -> bool:
    return node["class"] in ("COMPARISON", "BETWEEN") or node["type"] in MEMBERSHIP_TYPES


def is_lambda(node: SyntaxNode) -> bool:
    """Return False for the JSON operator in `field -> 'key'`, which the parser also represents as a lambda."""
    return node["class"] == "LAMBDA" and node.get("syntax_type") == "LAMBDA_KEYWORD"


def list_lambda_variables(node: SyntaxNode) -> list[str]:
    """Return the lowercase names that the lambda `node` defines."""
    return [child["column_names"][0].lower() for child in iterate_nodes(node["lhs"]) if "column_names" in child]


def expand_method_calls(node: SyntaxNode) -> SyntaxNode:
    """Rewrite each `name.lower()`, whose `name` the parser takes for the function's schema, as `lower(name)`."""
    node = map_operands(node, expand_method_calls)
    qualifier = node["qualified_name"]["path"][:-1] if node["class"] == "FUNCTION" else []
    if qualifier in ([], ["main"]):  # `main` is the schema of the built-in functions.
        return node
    call = make_call(node["function_name"], make_column(*qualifier))
    return call | {"arguments": call["arguments"] + node.get("arguments", [])}


def split_comparison(node: SyntaxNode) -> SyntaxNode:
    """Rewrite BETWEEN or IN as a conjunction of binary comparisons."""
    value, *others = list_operands(node)
    if node["class"] == "BETWEEN":
        lower_bound = make_comparison("COMPARE_GREATERTHANOREQUALTO", value, others[0])
        return make_conjunction("AND", [lower_bound, make_comparison("COMPARE_LESSTHANOREQUALTO", value, others[1])])
    conjunction, comparison = ("OR", "COMPARE_EQUAL") if node["type"] == "COMPARE_IN" else ("AND", "COMPARE_NOTEQUAL")
    return make_conjunction(conjunction, [make_comparison(comparison, value, other) for other in others])


def make_column(*parts: str) -> SyntaxNode:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(parts)}


def make_literal(kind: str, text: str = "") -> SyntaxNode:
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": kind, "text": text}}


def make_call(name: str, *arguments: SyntaxNode) -> SyntaxNode:
    return {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "function_name": name,
        "qualified_name": {"path": [name]},
        "order_bys": {"type": "ORDER_MODIFIER", "orders": []},
        "arguments": [{"expression": argument | {"alias": ""}} for argument in arguments],
    }


def make_macro_call(name: str, *arguments: SyntaxNode) -> SyntaxNode:
    """A macro copies an argument for each use, so nested calls grow exponentially. A lambda binds a large one once."""
    for index, argument in enumerate(arguments):
        if len(list(iterate_nodes(argument))) > _MAX_COPIED_NODE_COUNT:
            variable = make_column(f"_rd_argument_{index}")
            body = make_macro_call(name, *arguments[:index], variable, *arguments[index + 1 :])
            results = make_call("list_transform", make_call("list_value", argument), make_lambda(variable, body))
            return make_call("list_extract", results, make_literal("INTEGER", "1"))
    return make_call(name, *arguments)


def make_operator(name: str, *operands: SyntaxNode) -> SyntaxNode:
    return {"class": "OPERATOR", "type": f"OPERATOR_{name}", "children": list(operands)}


def make_comparison(comparison_type: str, left: SyntaxNode, right: SyntaxNode) -> SyntaxNode:
    return {"class": "COMPARISON", "type": comparison_type, "left": left, "right": right}


def make_conjunction(name: str, operands: list[SyntaxNode]) -> SyntaxNode:
    return {"class": "CONJUNCTION", "type": f"CONJUNCTION_{name}", "children": operands}


def make_case(branches: list[tuple[SyntaxNode, SyntaxNode]], default: SyntaxNode) -> SyntaxNode:
    checks = [{"when_expr": condition, "then_expr": result} for condition, result in branches]
    return {"class": "CASE", "type": "CASE_EXPR", "case_checks": checks, "else_expr": default}


def make_lambda(variable: SyntaxNode, body: SyntaxNode) -> SyntaxNode:
    return {"class": "LAMBDA", "type": "LAMBDA", "lhs": variable, "expr": body, "syntax_type": "LAMBDA_KEYWORD"}
