"""The constructs that are refused when an expression is loaded, and the messages for them."""

import re

from readiness.common.text import format_suggestion
from readiness.contract.expressions import syntax
from readiness.contract.expressions.engine import ExpressionError
from readiness.contract.expressions.syntax import SyntaxNode

_SESSION_FUNCTION_PATTERN = re.compile(
    r"now|today|ago|(get_)?current_\w+|transaction_timestamp|localtime(stamp)?|pg_\w+_time"
    r"|getvariable|getenv|txid_current|version|in_search_path"
)
_SESSION_FUNCTION_MESSAGE = "`{}` depends on the clock or the session, so its result is not deterministic"
_ROW_GENERATING_FUNCTIONS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_FORBIDDEN_NODE_CLASSES = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "`*`",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column number",
}
_NULL_SAFE_COMPARISON_TYPES = ("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM")
_PATTERN_OPERATORS = ("~~", "!~~", "~~*", "!~~*")  # LIKE and ILIKE.


def require_pure_expression(tree: SyntaxNode) -> None:
    """Raise `ExpressionError` unless `tree` is a deterministic function of one row."""
    for node in syntax.iterate_nodes(tree):
        if construct := _FORBIDDEN_NODE_CLASSES.get(node["class"]):
            raise ExpressionError(f"{construct} is not allowed: the SQL is evaluated on one record at a time")
        if not (function_name := syntax.get_function_name(node)):
            continue
        if function_name in _ROW_GENERATING_FUNCTIONS:
            raise ExpressionError(f"`{function_name}` generates rows; use `each:` or a list function")
        require_deterministic_name(function_name)
        has_receiver = len(node["qualified_name"]["path"]) > 1  # The `x` of `x.age()`.
        if function_name == "age" and has_receiver + len(node.get("arguments", ())) < 2:  # It uses the current date.
            raise ExpressionError(_SESSION_FUNCTION_MESSAGE.format(function_name))


def require_deterministic_name(name: str) -> None:
    if _SESSION_FUNCTION_PATTERN.fullmatch(name):
        raise ExpressionError(_SESSION_FUNCTION_MESSAGE.format(name))


def find_null_comparison(tree: SyntaxNode) -> str | None:
    """Return a message if `tree` compares a value with the literal `null`, which gives null for every value."""
    for node in syntax.iterate_nodes(tree):
        is_affected = syntax.is_comparison(node) or syntax.get_function_name(node) in _PATTERN_OPERATORS
        if (
            is_affected
            and node["type"] not in _NULL_SAFE_COMPARISON_TYPES
            and any(map(syntax.is_null_literal, syntax.list_operands(node)))
        ):
            return "a comparison with `null` is never true or false; write `is null` or `is not null`"
    return None


def translate_duckdb_error(message: str) -> str:
    if match := re.search(r'Could not find key "(.*?)" in struct(.*)', message, re.DOTALL):
        known_keys = re.findall(r'"(.*?)"', match[2].partition("LINE")[0])
        return f"`{match[1]}` is not in the schema{format_suggestion(match[1], known_keys)}"
    if "lambda arrow" in message:
        return "write `lambda x: ...` in place of `x -> ...`"
    if "volatile" in message:
        return "uses randomness or a side effect, so its result is not deterministic"
    if "GROUP BY" in message or "aggregates are not allowed" in message:
        return "an aggregate reads other records; for a list, use a list function such as list_sum"
    summary = message.split("\n\nLINE")[0].split("Candidate functions")[0]
    return " ".join(summary.split()).partition("Error: ")[2]
