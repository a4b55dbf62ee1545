"""Hints for content that is not JSON Lines: the probable format or mistake, and the remedy. None quotes the content."""

import json
import re
from codecs import BOM_UTF8

from readiness.common.json_syntax import describe_json_error

# The first pattern that matches the start of the content selects the hint. Hints are stored in the catalog.
_HINTS_BY_PATTERN = [
    (rb"\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]", "this is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`"),
    (rb"\x1f\x8b", "this is gzip; give it a name that ends in .gz, or unpack it"),
    (rb"\x28\xb5\x2f\xfd", "this is Zstandard; give it a name that ends in .zst, or unpack it"),
    (rb"BZh\d1AY", "this is bzip2; give it a name that ends in .bz2, or unpack it"),
    (rb"\xfd7zXZ", "this is xz; give it a name that ends in .xz, or unpack it"),
    (rb"PK\x03\x04", "this is a zip archive or a workbook; give an archive a name that ends in .zip, or unpack it"),
    (rb".{257}ustar", "this is a tar archive; unpack it"),
    (rb"PAR1", "this is Parquet; give it a name that ends in .parquet, or set `format` to parquet"),
    (rb"\s*\[\s*[{\[]", "this is one JSON array; give it a name that ends in .json, or set `format` to json"),
    (rb"\s*\{[ \t]*\r?\n", "this is pretty-printed JSON; give it a name that ends in .json, or set `format` to json"),
    (rb"\s*\{[^\n]*\}\r\{", "its lines end in CR alone; convert it with `tr '\\r' '\\n'`"),
    (rb"\s*\{[^\n]*\},[ \t]*\r?\n", "its lines end in a comma; convert it with `sed 's/,[[:space:]]*$//'`"),
    (rb"\s*\{'", "these are Python dicts, not JSON; write them with json.dumps"),
    (rb"\s*\{[^\n]*\}[ \t]*\{\"|\x1e", "its records are not one to a line; convert it with `jq -c .`"),
    (rb"<\?php", "the first line is a guard; name it with `guard:` in the contract"),
    (
        rb"(?!#|//|/\*)[^{\[\n,;\t]*+([,;\t])[^{\n]*+\n[^{\[\n]*?\1",
        "this looks like CSV; give it a name that ends in .csv, or set `format` to csv",
    ),
]
# By the text before the record on a damaged line.
_HINTS_BY_PREFIX = [
    (
        r"\S+ (stdout|stderr) [FP] ",
        "a line has a container runtime's prefix (time, stream and tag); read the log with `kubectl logs`, "
        "which removes it and joins split lines",
    ),
    (r"[\w.-]+ +\| .*\{", "a line has a Docker Compose prefix; use `docker compose logs --no-log-prefix`"),
]
_OTHER_PREFIX_HINT = "a line has a prefix, such as a time, before its record; remove it with `sed 's/^[^{]*//'`"
_MAX_PREFIX_LENGTH = 512


def diagnose_content(head: bytes) -> str | None:
    """Return a hint if `head`, the first bytes of a source, matches another known format."""
    head = head.removeprefix(BOM_UTF8)
    return next((hint for pattern, hint in _HINTS_BY_PATTERN if re.match(pattern, head, re.DOTALL)), None)


def diagnose_line(line: bytes) -> str | None:
    """Return the probable cause of a damaged `line`."""
    try:
        line.decode()
    except UnicodeDecodeError:
        return "some lines are not UTF-8; if it is Windows text, convert it with `iconv -f CP1252 -t UTF-8`"
    return diagnose_syntax(line)


def diagnose_syntax(line: bytes) -> str | None:
    """Return a hint if `line` has a common syntax error. A line that is merely truncated has none."""
    text = line.decode("utf-8-sig", errors="replace").strip(" \t\r\n")
    for pattern, hint in _HINTS_BY_PREFIX:
        if re.match(pattern, text[:_MAX_PREFIX_LENGTH]):
            return hint
    if not (error := _find_json_error(text)):
        return None
    if cause := describe_json_error(error):
        return f"a line has {cause}"
    record_start = text.find("{", 0, _MAX_PREFIX_LENGTH)
    # A prefix with a quote is more likely the end of a record whose start was lost.
    if record_start > 0 and '"' not in text[:record_start] and not _find_json_error(text[record_start:]):
        return _OTHER_PREFIX_HINT
    return None


def _find_json_error(text: str) -> json.JSONDecodeError | None:
    try:
        json.loads(text, parse_int=str)  # `int` raises for very long numbers.
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        pass
    return None
