"""The additional steps for a group of records whose decimals a 64-bit float may round.

The schema and the rules see floats, as the numbers in a contract are floats too. The id, the row and the exact digest
come from the *exact* record, which has every digit (see `model.exact_numbers`).
"""

from hashlib import sha256
from typing import Any

import msgspec

from readiness.model.exact_numbers import convert_to_integer, parse_decimal
from readiness.model.index import NO_ROUNDED_DECIMALS, encode_canonical
from readiness.validation.schema_validator import Rejections, SchemaValidator


def compute_exact_digests(records: list[Any], exact_records: list[Any]) -> list[bytes]:
    """Return the index column `exact_digest` for these parallel lists."""
    return [
        NO_ROUNDED_DECIMALS if exact_text == text else sha256(exact_text).digest()
        for text, exact_text in zip(map(encode_canonical, records), map(encode_canonical, exact_records), strict=True)
    ]


def reject_rounded_fractions(
    validator: SchemaValidator, records: list[Any], exact_records: list[Any], rejections: Rejections
) -> None:
    """Add to `rejections` each fraction that passed as an integer because its float is one, such as `1e-400`."""
    for index, (record, exact_record) in enumerate(zip(records, exact_records, strict=True)):
        if (probe := _decode_with_visible_fractions(encode_canonical(exact_record))) != record:
            for path, finding in validator.validate_records([probe], {}).get(0, {}).items():
                if finding.code == "RD-TYPE":  # Any other finding may be about the substitute's value.
                    rejections.setdefault(index, {})[path] = finding


def _parse_with_visible_fraction(literal: str) -> float:
    number = float(literal)
    return 0.5 if number.is_integer() and convert_to_integer(parse_decimal(literal)) is None else number


_decode_with_visible_fractions = msgspec.json.Decoder(float_hook=_parse_with_visible_fraction).decode
