"""JSON values that keep the digits which a 64-bit float loses.

A decimal is *rounded* if the shortest text of its float has another value: `1234567890.1234567891` is, and `0.1` and
`310.00` are not. In an *exact* value, each rounded decimal is a `msgspec.Raw`, which every msgspec encoder copies as it
is. Its text is the same for all spellings of one value.
"""

import decimal
import math
from decimal import Decimal

import msgspec

MAX_EXACT_FLOAT_INTEGER = 2**53
_UNROUNDED_CONTEXT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_UNROUNDED_CONTEXT.traps[decimal.Inexact] = True


def parse_decimal(literal: str) -> float | msgspec.Raw:
    """Return a JSON decimal as a float, or as its normalized text if the float would round it."""
    number = float(literal)
    if (shortest_text := repr(number)) == literal or math.isinf(number):
        return number
    try:
        value = _UNROUNDED_CONTEXT.create_decimal(literal).normalize(_UNROUNDED_CONTEXT)
    except decimal.Inexact:  # The exponent is below -10^18.
        return msgspec.Raw(literal)
    if value == Decimal(shortest_text):
        return number
    text = _UNROUNDED_CONTEXT.to_sci_string(value)
    return msgspec.Raw(text if "." in text or "E" in text else f"{text}.0")


decode_exact_json = msgspec.json.Decoder(float_hook=parse_decimal).decode


def convert_to_integer(number: int | float | msgspec.Raw) -> int | None:
    """Return the integer that a number of an exact value was written as, or None if it has a fraction."""
    if isinstance(number, int):
        return number
    if isinstance(number, float):  # `int(1e30)` is the float's binary value, which has other digits.
        return int(Decimal(repr(number))) if number.is_integer() else None
    if abs(float(bytes(number))) < 1:  # 0 is never rounded, and `Decimal` refuses the smallest exponents.
        return None
    value = Decimal(bytes(number).decode())
    return int(value) if value == value.to_integral_value() else None
