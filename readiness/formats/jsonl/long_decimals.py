"""Find the lines that may have a decimal which a 64-bit float rounds, at a fraction of the cost of decoding them.

A float keeps every decimal of at most 15 digits, unless it is too close to 0. Only the others are examined.
"""

import re
from bisect import bisect_right
from contextlib import suppress
from itertools import accumulate, compress
from operator import ne

import msgspec

from readiness.model.exact_numbers import parse_decimal

# Maps the bytes of a mantissa to `0`, the other bytes of a number to `e`, and all others to a space.
_MASK_TABLE = bytes(ord("0" if byte in b"0123456789." else "e" if byte in b"eE+-" else " ") for byte in range(256))
_LONG_MANTISSA = b"0" * 16
_BYTES_BEFORE_MANTISSA = frozenset(b":,[- \t\r")
_SMALL_EXPONENT_PATTERN = re.compile(rb"-(?<=\d[eE]-)\d{3,}(?![\w\"-])")  # `re` finds a leading literal quickly.
_SAMPLE_BYTES = 4096
_MAX_SAMPLED_MANTISSAS = 40  # With more long mantissas than this, a decoder extracts them faster than slices do.


def find_rounding_candidates(data: bytes, lines: list[bytes]) -> set[int]:
    """Return the indexes of the `lines` of `data` that have a rounded decimal, or text that resembles one."""
    mask = bytearray(data).translate(_MASK_TABLE)  # Twice as fast as `bytes.translate`.
    if mask.count(_LONG_MANTISSA, 0, _SAMPLE_BYTES) > _MAX_SAMPLED_MANTISSAS and _has_no_rounded_decimal(data):
        return set()
    mask += b" "
    # `split` searches twice as fast as a regular expression.
    piece_ends = accumulate(map(len, mask.split(_LONG_MANTISSA)[:-1]))
    run_starts = [end + index * len(_LONG_MANTISSA) for index, end in enumerate(piece_ends)]
    starts = [start for start in run_starts if data[start - 1] in _BYTES_BEFORE_MANTISSA]
    literals = [data[start : mask.find(b" ", start)].decode() for start in starts]
    offsets = [starts[index] for index in _find_rounded_literals(literals)]
    offsets += [match.start() for match in _SMALL_EXPONENT_PATTERN.finditer(data)]
    line_ends = list(accumulate(map(len, lines))) if offsets else []
    return {bisect_right(line_ends, offset) for offset in offsets}


def _has_no_rounded_decimal(data: bytes) -> bool:
    """Return False also if a line cannot be decoded."""
    literals: list[str] = []
    try:
        msgspec.json.Decoder(float_hook=literals.append).decode_lines(data)
    except ValueError, RecursionError:
        return False
    return not _find_rounded_literals(literals)


def _find_rounded_literals(literals: list[str]) -> list[int]:
    indexes = range(len(literals))
    # Most producers write the shortest text of a float, which one round trip of all the literals confirms.
    with suppress(msgspec.DecodeError):
        text = f"[{','.join(literals)}]"
        shortest_text = msgspec.json.encode(msgspec.json.decode(text)).decode()
        differences = () if shortest_text == text else map(ne, literals, shortest_text[1:-1].split(","), strict=True)
        return [index for index in compress(indexes, differences) if _is_rounded(literals[index])]
    return [index for index in indexes if _is_rounded(literals[index])]


def _is_rounded(literal: str) -> bool:
    try:
        return not literal.isdigit() and isinstance(parse_decimal(literal), msgspec.Raw)
    except ValueError:  # Part of a string, such as a version.
        return False
