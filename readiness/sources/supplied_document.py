"""Parse the JSON text of a list of supplied reads, without parsing the records in it.

Records go to validation as they were written, so that one invalid record does not make the whole document invalid.

A *supplied read* is a JSON object with the `records` that a caller read from one source. The *outline* is the document
with a placeholder for each record.
"""

import json
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any

from readiness.common.errors import UsageError

_RECORD_DEPTH = 4  # The list, a read, its `records`, a record.
_NEXT_BRACKET_PATTERN = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)


@dataclass(frozen=True)
class RawRecord:
    text: bytes  # On one line.


def parse_supplied_document(document: bytes, name: str) -> Any:
    """Return the list, with a RawRecord for each record and None for each object that has a duplicate key."""
    outline, records = _extract_records(document.removeprefix(BOM_UTF8), name)

    def restore_records(pairs: list[tuple[str, Any]]) -> dict[str, Any] | None:
        entry = dict(pairs)
        if isinstance(items := entry.get("records"), list):
            entry["records"] = [records[item[0]] if isinstance(item, list) else item for item in items]
        return entry if len(entry) == len(pairs) else None

    try:
        text = outline.decode()
        return json.loads(text, object_pairs_hook=restore_records) if text.lstrip().startswith("[") else None
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}:{error.lineno}: not valid JSON: {error.msg}") from None
    except ValueError, LookupError, TypeError:
        raise UsageError(f"{name}: not a UTF-8 JSON list of reads") from None


def _extract_records(document: bytes, name: str) -> tuple[bytes, list[RawRecord]]:
    """Return the document with the placeholder `[INDEX]` for each record, and the records."""
    outline_parts: list[bytes] = []
    records: list[RawRecord] = []
    depth = offset = part_start = 0
    while bracket := _NEXT_BRACKET_PATTERN.match(document, offset):
        offset = bracket.end()
        is_opening = bracket[1] in b"[{"
        depth += is_opening
        if depth == _RECORD_DEPTH and is_opening:
            outline_parts.append(document[part_start : offset - 1])
            part_start = offset - 1
        elif depth == _RECORD_DEPTH:
            record = document[part_start:offset]
            # The placeholder keeps the record's newlines, so that an error names the right line.
            outline_parts.append(b"[%d%b]" % (len(records), b"\n" * record.count(b"\n")))
            records.append(RawRecord(record.replace(b"\n", b"\t")))
            part_start = offset
        depth -= not is_opening
    if depth >= _RECORD_DEPTH:
        raise UsageError(f"{name}: not valid JSON: it ends inside a record")
    return b"".join([*outline_parts, document[part_start:]]), records
