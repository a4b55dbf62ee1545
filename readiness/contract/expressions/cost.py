"""Estimate from its syntax how the time and memory of an expression grow with the size of a record.

The estimate is the degree of a polynomial. It is infinite if a value in the record can set the cost, as the count of
`repeat` does, or if the expression calls a function that is not listed here.
"""

import math
import re

from readiness.contract.expressions import syntax
from readiness.contract.expressions.syntax import SyntaxNode

_LINEAR_FUNCTIONS = frozenset(
    """
    + - * / // % ^ ** & | ~ || ->> abs ceil ceiling floor round trunc sign sqrt exp ln log log2 log10 pow power pi
    sin cos tan asin acos atan atan2 degrees radians isfinite isinf isnan greatest least if nullif typeof
    len length strlen lower upper left right substr substring starts_with ends_with prefix suffix concat md5 sha256
    year month day hour minute second dayofweek isodow date_part date_diff datediff date_trunc timezone epoch epoch_ms
    epoch_us epoch_ns to_timestamp to_days to_hours to_minutes to_seconds to_milliseconds to_microseconds time_bucket
    list_value list_apply list_transform list_filter list_sum list_avg list_min list_max list_count list_bool_and
    list_bool_or list_contains list_position list_distinct list_unique list_sort list_first list_last
    cardinality map_keys map_values map_contains struct_pack struct_extract row json_type json_keys json_array_length
    json_extract json_extract_string to_json map map_extract element_at list_extract list_slice array_length
    """.split()  # noqa: SIM905
)
# These are linear if every argument but the first is a constant.
_PATTERN_FUNCTIONS = frozenset(
    """
    contains instr strpos position trim ltrim rtrim replace split_part string_split strftime strptime try_strptime
    regexp_matches regexp_full_match regexp_extract regexp_replace ~~ !~~ ~~* !~~*
    """.split()  # noqa: SIM905
)
_QUADRATIC_FUNCTIONS = ("contains", "instr", "strpos", "position", "levenshtein", "list_has_any", "list_has_all")
_BACKTRACKING_LIKE_PATTERN = re.compile(r"%[^%]+%+[^%]")


def estimate_cost_degree(tree: SyntaxNode) -> float:
    """`tree` has the keys that `NameResolver` adds."""
    return 1 if _is_linear(tree, None) else _estimate_degree(tree, frozenset())


def _is_linear(node: SyntaxNode, variables: list[str] | None) -> bool:
    """`variables` are those of the innermost enclosing lambda."""
    if "column_names" in node:
        # A value that is repeated for each item of a list multiplies the two sizes.
        is_repeated = node["column_names"][0].lower() not in variables if variables else node.get("is_outer")
        return not is_repeated or bool(node.get("is_fixed_size"))
    if syntax.is_lambda(node):
        variables = syntax.list_lambda_variables(node)
    return _is_linear_call(node) and all(_is_linear(operand, variables) for operand in syntax.list_operands(node))


def _is_linear_call(node: SyntaxNode) -> bool:
    name, operands = syntax.get_function_name(node), syntax.list_operands(node)
    if name not in _PATTERN_FUNCTIONS:
        return not name or name in _LINEAR_FUNCTIONS
    patterns = [syntax.get_string_literal(operand) for operand in operands[1:]]
    if "~~" in name and (patterns[0] is None or _BACKTRACKING_LIKE_PATTERN.search(patterns[0])):
        return False
    return all(map(syntax.is_constant, operands[1:]))


def _estimate_degree(node: SyntaxNode, index_variables: frozenset[str]) -> float:
    """`index_variables` range over the result of `range`, and so are no larger than the length of a list."""
    if "column_names" in node:
        return 2 if node.get("is_outer") else 1
    name, operands = syntax.get_function_name(node), syntax.list_operands(node)
    if name == "range":
        if not all(_is_bounded_by_length(operand, index_variables) for operand in operands):
            return math.inf
    elif name == "list_reduce":  # Concatenation could double the accumulator at each step.
        if any(
            syntax.get_function_name(child) in ("||", "concat", *_PATTERN_FUNCTIONS)
            for child in syntax.iterate_nodes(node)
        ):
            return math.inf
    elif name in _QUADRATIC_FUNCTIONS:
        return sum(_estimate_degree(operand, index_variables) for operand in operands)
    elif not _is_linear_call(node):
        return math.inf
    if len(operands) < 2 or not syntax.is_lambda(operands[1]):
        return max((_estimate_degree(operand, index_variables) for operand in operands), default=1)
    variables = syntax.list_lambda_variables(operands[1])
    is_over_range = syntax.get_function_name(operands[0]) == "range" and name != "list_reduce"
    body_variables = index_variables.union(variables) if is_over_range else index_variables.difference(variables)
    list_degree = max(_estimate_degree(operand, index_variables) for operand in (operands[0], *operands[2:]))
    return list_degree + _estimate_degree(operands[1], body_variables)


def _is_bounded_by_length(node: SyntaxNode, index_variables: frozenset[str]) -> bool:
    """Return True if `node` is a length or an index, plus or minus a constant of one digit."""
    if "column_names" in node:
        return node["column_names"][0].lower() in index_variables
    name, operands = syntax.get_function_name(node), syntax.list_operands(node)
    if name in ("+", "-") and operands[-1]["class"] == "CONSTANT":
        return all(_is_bounded_by_length(operand, index_variables) for operand in operands)
    return name in ("len", "length") or len(node.get("literal", {}).get("text", "")) == 1
