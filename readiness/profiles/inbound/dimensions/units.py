"""Parse a unit such as `km / h` into its physical dimension."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

from readiness.common.text import format_suggestion

_SI_SYMBOLS = {
    "[mass]": "kg",
    "[length]": "m",
    "[time]": "s",
    "[current]": "A",
    "[temperature]": "K",
    "[substance]": "mol",
    "[luminosity]": "cd",
}
# pint evaluates what it parses, so a power of a power or of a number can take hours. This pattern matches those,
# exponents of three digits, and units of more than 80 characters.
_EXPENSIVE_UNIT_PATTERN = re.compile(
    r"(?<![^\W\d])(?<!\))(\*\*|\^)|\^.*[0-9]{3}|\*\*.*[0-9]{3}|[0-9]\)*(\*\*|\^|[⁰¹²³⁴-⁹])|.{81}"
)


@dataclass(frozen=True)
class Dimension:
    """A product of powers of SI base units."""

    powers: tuple[tuple[str, Fraction], ...] = ()  # Sorted (base unit, exponent) pairs, with no zero exponent.

    @classmethod
    def from_powers(cls, **powers: Fraction | int) -> Dimension:
        """Create a dimension from exponents by base unit, such as `m=1, s=-1`."""
        return cls(tuple(sorted((base, Fraction(power)) for base, power in powers.items() if power)))

    def __mul__(self, other: Dimension) -> Dimension:
        powers = dict(self.powers)
        for base, power in other.powers:
            powers[base] = powers.get(base, 0) + power
        return Dimension.from_powers(**powers)

    def __pow__(self, exponent: Fraction | int) -> Dimension:
        return Dimension.from_powers(**{base: power * exponent for base, power in self.powers})

    def __str__(self) -> str:
        return " ".join(base if power == 1 else f"{base}^{power}" for base, power in self.powers) or "1"


DIMENSIONLESS = Dimension()
# These are resolved without pint, whose start-up takes longer than a small check. Most contracts use no other unit.
COMMON_UNITS = {
    "1": DIMENSIONLESS,
    "rad": DIMENSIONLESS,
    "m": Dimension.from_powers(m=1),
    "s": Dimension.from_powers(s=1),
    "m/s": Dimension.from_powers(m=1, s=-1),
    "s^2": Dimension.from_powers(s=2),
}


def parse_unit(unit: str) -> Dimension:
    """Return the dimension of `unit`, or raise `ValueError` if the unit is unknown."""
    return COMMON_UNITS[unit] if unit in COMMON_UNITS else parse_unit_with_pint(unit)


def is_percent(unit: str) -> bool:
    return "%" in unit or "percent" in unit


@cache
def parse_unit_with_pint(unit: str) -> Dimension:
    registry = _load_unit_registry()
    try:
        if not unit.strip() or _EXPENSIVE_UNIT_PATTERN.search("".join(unit.split())) or re.search(r"[#\n]", unit):
            raise ValueError
        powers = registry.parse_units(unit).dimensionality.items()
        return Dimension.from_powers(
            **{_SI_SYMBOLS.get(base, base): Fraction(power).limit_denominator(1000) for base, power in powers}
        )
    except Exception:  # pint propagates arbitrary exceptions from its tokenizer and arithmetic.
        suggestion = format_suggestion(unit, registry) if unit.isalpha() else ""
        raise ValueError(f"unknown unit `{unit}`{suggestion or '; write one such as m, m/s, s^2 or 1'}") from None


@cache
def _load_unit_registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()
