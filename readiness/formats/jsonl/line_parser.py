"""The reference parser for one JSON line. It is slow, and detects what the fast decoders reject or cannot detect.

A *defect* is a value that parses but is not valid JSON data: a duplicate key with different values, a non-finite
number, or a lone surrogate. `limits` are the contract's maximum line size, depth, value count and string length.
"""

import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from readiness.contract.spec import MAX_DEPTH, RecordLimits
from readiness.formats.decoder import Defect, InstancePath

_MAX_INTEGER_DIGITS = 4300  # Python's default limit, because parsing an integer takes quadratic time.
_STRING_LITERAL = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NON_BRACKET_BYTES = bytes(set(range(256)) - set(b"[]{}"))
_SURROGATE = re.compile("[\ud800-\udfff]")


class DamagedLineError(Exception):
    """The line is not UTF-8, or not exactly one JSON value."""


class LimitExceededError(Exception):
    """The line exceeds one of the contract's `limits`. The message becomes the `expected` text of a finding."""


@dataclass
class ParsedLine:
    value: Any  # Has a placeholder for each defect, so that the rest can be validated against the schema.
    defects: dict[InstancePath, Defect]
    text_with_defects: bytes | None  # A deterministic encoding that preserves the defects. None if there are none.


@dataclass
class _DuplicateKeyValues:
    """The distinct values of a key that occurs more than once in an object."""

    values: list[Any]


def strip_line(line: bytes) -> bytes:
    """Remove surrounding whitespace and a BOM, which can start any line of concatenated files."""
    return line.removeprefix(BOM_UTF8).strip(b" \t\r\n")


def is_blank(line: bytes, limits: RecordLimits) -> bool:
    """Return True for whitespace within `limits.line_bytes`. A longer line may have content that was not buffered."""
    return not strip_line(line) and len(_remove_bom_and_newline(line)) <= limits.line_bytes


def get_buffered_prefix(line: bytes, limits: RecordLimits) -> bytes:
    """Return the part of a line that is always buffered, regardless of the batch boundaries."""
    return strip_line(_remove_bom_and_newline(line)[: limits.line_bytes])


def parse_line(line: bytes, limits: RecordLimits, parse_float: Callable[[str], Any] = float) -> ParsedLine:
    """Parse one line as JSON, and locate its defects. `parse_float` converts the text of each decimal.

    Raises:
        DamagedLineError: The line is not UTF-8, or not exactly one JSON value.
        LimitExceededError: The line exceeds one of `limits`.
    """
    line = _remove_bom_and_newline(line)
    if len(line) > limits.line_bytes:
        raise LimitExceededError(f"a line of at most {limits.line_bytes:,} bytes")
    depth_error = LimitExceededError(f"a depth of at most {limits.depth}")
    try:
        text = line.decode()
        # Only a depth that would overflow the parser is rejected before parsing. Two truncated lines that were
        # concatenated also nest deeply, and must be reported as damaged.
        if line.count(b"[") + line.count(b"{") > MAX_DEPTH and _exceeds_depth(line, MAX_DEPTH):
            raise depth_error
        raw_value = json.loads(
            text, object_pairs_hook=_merge_duplicate_keys, parse_int=_parse_integer, parse_float=parse_float
        )
    except ValueError:
        raise DamagedLineError from None

    defects: dict[InstancePath, Defect] = {}
    node_count = 0

    def sanitize_value(value: Any, path: InstancePath) -> Any:
        nonlocal node_count
        node_count += 1
        if node_count > limits.nodes:
            raise LimitExceededError(f"at most {limits.nodes:,} values")
        if len(path) >= limits.depth:
            raise depth_error
        if isinstance(value, dict):
            return {
                (sanitized_key := sanitize_string(key, (*path, key))): sanitize_value(item, (*path, sanitized_key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [sanitize_value(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, _DuplicateKeyValues):
            defects[path] = Defect.DUPLICATE_KEY
            return [sanitize_value(item, path) for item in value.values][-1]  # All of them count toward the limits.
        if isinstance(value, float) and not math.isfinite(value):
            defects.setdefault(path, Defect.NON_FINITE_NUMBER)
            return 0
        return sanitize_string(value, path) if isinstance(value, str) else value

    def sanitize_string(string: str, path: InstancePath) -> str:
        if len(string) > limits.text:
            raise LimitExceededError(f"text of at most {limits.text:,} characters")
        if string.isascii() or not _SURROGATE.search(string):
            return string
        defects.setdefault(path, Defect.LONE_SURROGATE)
        return _SURROGATE.sub("\ufffd", string)

    sanitized_value = sanitize_value(raw_value, ())
    return ParsedLine(sanitized_value, defects, _encode_with_defects(raw_value).encode() if defects else None)


def is_parsable(line: bytes, limits: RecordLimits) -> bool:
    """Return False if the line is damaged. A line that exceeds a limit is a rejected record, and so is parsable."""
    try:
        parse_line(line, limits)
    except DamagedLineError:
        return False
    except LimitExceededError:
        pass
    return True


def _remove_bom_and_newline(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).removesuffix(b"\n").removesuffix(b"\r")


def _exceeds_depth(line: bytes, max_depth: int) -> bool:
    brackets = _STRING_LITERAL.sub(b"", line).translate(None, _NON_BRACKET_BYTES)
    return any(depth > max_depth for depth in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets))


def _parse_integer(digits: str) -> int:
    if len(digits) > _MAX_INTEGER_DIGITS:
        raise LimitExceededError(f"a number of at most {_MAX_INTEGER_DIGITS:,} digits")
    return int(digits)


def _encode_with_defects(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=_encode_non_json_value)


def _encode_non_json_value(value: Any) -> Any:
    return {"\0": value.values} if isinstance(value, _DuplicateKeyValues) else {"\1": bytes(value).decode()}


def _merge_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object in which a key that has several distinct values maps to `_DuplicateKeyValues`."""
    merged_object = dict(pairs)
    if len(merged_object) < len(pairs):
        distinct_values_by_key: dict[str, dict[str, Any]] = {}
        for key, value in pairs:
            distinct_values_by_key.setdefault(key, {})[_encode_with_defects(value)] = value
        for key, values_by_text in distinct_values_by_key.items():
            if len(values_by_text) > 1:
                merged_object[key] = _DuplicateKeyValues([values_by_text[text] for text in sorted(values_by_text)])
    return merged_object
