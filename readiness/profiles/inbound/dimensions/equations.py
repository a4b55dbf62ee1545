"""Parse an equation between fields and compute the dimension of each side. No value is evaluated.

equation = sum "=" sum
sum      = product {("+" | "-") product}
product  = power {("*" | "/") power}
power    = {"+" | "-"} atom [("^" | "**") exponent]
atom     = number | "pi" | field | "(" sum ")" | function "(" sum ")" | "integral" "(" sum "," sum ")"
exponent = ["-"] number | "(" ["-"] number ["/" number] ")"
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from readiness.common.text import format_suggestion
from readiness.profiles.inbound.dimensions.units import DIMENSIONLESS, Dimension

_TOKEN_PATTERN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*(?:\.\w+|\.\*|\[\])*)|\*\*|\S"
)
_EXPONENT_PATTERN = re.compile(r"[0-9]{1,2}(\.[0-9]{1,3})?")
# The power to which each function raises the dimension of its argument.
_FUNCTION_EXPONENTS = {"sqrt": Fraction(1, 2), "abs": Fraction(1)}
_DIMENSIONLESS_FUNCTIONS = ("exp", "log", "ln", "sin", "cos", "tan")
_FUNCTION_NAMES = ("integral", *_FUNCTION_EXPONENTS, *_DIMENSIONLESS_FUNCTIONS)
_MAX_NESTING_DEPTH = 32
_MAX_EQUATION_LENGTH = 2000  # Exponents are exact fractions, which grow with every factor.
# Returns the dimension of the named field, or None if it has no unit. Raises ValueError if there is no such field.
DimensionLookup = Callable[[str], Dimension | None]


class EquationError(ValueError):
    """An equation does not parse, or exceeds a size limit."""


@dataclass(frozen=True)
class EquationBalance:
    left: Dimension
    right: Dimension
    problem: str | None  # The first reason why the equation does not balance.


def compute_balance(equation: str, get_field_dimension: DimensionLookup) -> EquationBalance:
    """Compare the dimensions of both sides of `equation`. A mismatch is returned as `problem`, not raised.

    Raises:
        ValueError: `equation` does not parse, or names an unknown field.
    """
    if len(equation) > _MAX_EQUATION_LENGTH:
        raise EquationError(f"it is longer than {_MAX_EQUATION_LENGTH:,} characters")
    return _EquationParser(equation, get_field_dimension).parse_equation()


def replace_names(equation: str, get_replacement: Callable[[str], str]) -> str:
    """Return `equation` with each field or function name replaced by `get_replacement(name)`."""
    return _TOKEN_PATTERN.sub(lambda token: get_replacement(token[0]) if token["name"] else token[0], equation)


class _EquationParser:
    """A recursive-descent parser whose methods return the dimension of what they parse."""

    def __init__(self, text: str, get_field_dimension: DimensionLookup) -> None:
        self._token_stack = list(_TOKEN_PATTERN.finditer(text))[::-1]  # The next token is last.
        self._get_field_dimension = get_field_dimension
        self._problems: list[str] = []
        self._depth = 0

    def parse_equation(self) -> EquationBalance:
        left = self._parse_sum(is_parenthesized=False)
        self._expect_symbol("=")
        right = self._parse_sum(is_parenthesized=False)
        if self._token_stack:
            raise self._make_syntax_error("an operator or the end")
        if left != right:
            self._problems.append(f"the left side is in {left} and the right in {right}")
        return EquationBalance(left, right, next(iter(self._problems), None))

    def _parse_sum(self, *, is_parenthesized: bool) -> Dimension:
        """Parse a sum. `is_parenthesized` is True if it is the entire content of a pair of parentheses."""
        self._depth += 1
        if self._depth > _MAX_NESTING_DEPTH:
            raise EquationError("its parentheses are nested too deeply")
        dimension, has_division = self._parse_product()
        has_several_terms = False
        while self._accept_symbol("+", "-"):
            term_dimension, term_has_division = self._parse_product()
            has_division |= term_has_division
            has_several_terms = True
            if term_dimension != dimension:
                self._problems.append(f"it adds {term_dimension} to {dimension}")
        if has_division and (has_several_terms or not is_parenthesized):
            self._problems.append("a division needs parentheses of its own, as in (a / b)")
        self._depth -= 1
        return dimension

    def _parse_product(self) -> tuple[Dimension, bool]:
        """Return the dimension of a product, and whether it contains a division."""
        dimension, has_division = self._parse_power(), False
        while operator := self._accept_symbol("*", "/"):
            dimension *= self._parse_power() ** (1 if operator == "*" else -1)
            has_division |= operator == "/"
        return dimension, has_division

    def _parse_power(self) -> Dimension:
        while self._accept_symbol("+", "-"):
            pass  # A sign does not affect the dimension.
        base = self._parse_atom()
        return base ** self._parse_exponent() if self._accept_symbol("^", "**") else base

    def _parse_exponent(self) -> Fraction:
        is_parenthesized = self._accept_symbol("(")
        sign = -1 if self._accept_symbol("-") else 1
        exponent = sign * self._parse_exponent_number()
        if is_parenthesized:
            if self._accept_symbol("/"):
                if not (divisor := self._parse_exponent_number()):
                    raise EquationError("an exponent divides by zero")
                exponent /= divisor
            self._expect_symbol(")")
        return exponent

    def _parse_exponent_number(self) -> Fraction:
        if not (self._token_stack and _EXPONENT_PATTERN.fullmatch(self._token_stack[-1][0])):
            raise self._make_syntax_error("an exponent such as 2, -1 or (1/2)")
        return Fraction(self._token_stack.pop()[0])

    def _parse_atom(self) -> Dimension:
        if self._accept_symbol("("):
            return self._parse_parenthesized_sum()
        if not (self._token_stack and self._token_stack[-1].lastgroup in ("number", "name")):
            raise self._make_syntax_error("a field, a number or `(`")
        token = self._token_stack.pop()
        name = token["name"]
        if token["number"] or name in ("pi", "π"):
            return DIMENSIONLESS
        if self._accept_symbol("("):
            return self._parse_call(name)
        if name == "integral":
            raise self._make_syntax_error("parentheses, as in integral(integrand, step),")
        dimension = self._get_field_dimension(name)
        if dimension is None:
            self._problems.append(f"`{name}` has no unit")
        return dimension or DIMENSIONLESS

    def _parse_parenthesized_sum(self) -> Dimension:
        dimension = self._parse_sum(is_parenthesized=True)
        self._expect_symbol(")")
        return dimension

    def _parse_call(self, function_name: str) -> Dimension:
        if function_name not in _FUNCTION_NAMES:
            raise EquationError(
                f"unknown function `{function_name}`{format_suggestion(function_name, _FUNCTION_NAMES)}"
            )
        if function_name == "integral":
            integrand = self._parse_sum(is_parenthesized=False)
            self._expect_symbol(",")
            step = self._parse_sum(is_parenthesized=False)
            self._expect_symbol(")")
            return integrand * step
        argument = self._parse_parenthesized_sum()
        if function_name in _FUNCTION_EXPONENTS:
            return argument ** _FUNCTION_EXPONENTS[function_name]
        if argument != DIMENSIONLESS:
            self._problems.append(f"{function_name} takes a pure number, and is given {argument}")
        return DIMENSIONLESS

    def _accept_symbol(self, *symbols: str) -> str | None:
        """Consume and return the next token if it is one of `symbols`."""
        return self._token_stack.pop()[0] if self._token_stack and self._token_stack[-1][0] in symbols else None

    def _expect_symbol(self, symbol: str) -> None:
        if not self._accept_symbol(symbol):
            raise self._make_syntax_error(f"`{symbol}`")

    def _make_syntax_error(self, expected: str) -> EquationError:
        position = f"at character {self._token_stack[-1].start() + 1}" if self._token_stack else "at the end"
        return EquationError(f"expected {expected} {position}")
