"""Tell from the start of a `.json` file whether it is a document or JSON Lines, and where its records are."""

import json
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from io import BytesIO

from readiness.contract.schema_tree import SchemaNode
from readiness.formats.json_document.scanner import DocumentError, DocumentScanner, TruncatedDocumentError

# An array of objects or an indented value. No JSON line, and hardly any damaged one, starts like this.
_DOCUMENT_START = re.compile(rb"\[\s*[{\[]|\[[ \t]*\r?\n|\{[ \t]*\r?\n\s*(?![\s{])")
_MAX_PATH_LENGTH = 4
WRAPPED_RECORDS_HINT = (
    "this is one object that wraps a list of records; set `records_path` to the dotted path of that list and, unless "
    "the name ends in .json, `format` to json"
)


@dataclass
class _ObjectList:
    path: tuple[str, ...]
    size_bytes: int = 0
    first_item: bytes = b""


def is_document(head: bytes) -> bool:
    """Return False for JSON Lines, also if its first line is damaged, or is all that there is so far."""
    head = head.removeprefix(BOM_UTF8).lstrip()
    if not head.startswith((b"[", b"{")):
        return False
    scanner = _create_scanner(head)
    try:
        value = scanner.read_value()
    except TruncatedDocumentError:
        # Two lines could be a JSON line that was cut after a colon, and the next one.
        return bool(_DOCUMENT_START.match(head)) or head.rstrip().count(b"\n") > 1
    except DocumentError:
        return bool(_DOCUMENT_START.match(head))
    return b"\n" in value or (head.startswith(b"[") and not scanner.peek_character())


def find_records_path(head: bytes) -> str | None:
    """Return the path of a list of objects that makes up most of `head`, if the content is a single object."""
    records_list = _find_records_list(head)
    return ".".join(records_list.path) if records_list else None


def diagnose_wrapped_records(head: bytes, schema_tree: SchemaNode) -> str | None:
    """Return a hint if the content is one object, and a list in it that the schema lacks has the schema's fields."""
    if not (records_list := _find_records_list(head)) or records_list.path[0] in schema_tree.fields:
        return None
    keys = json.loads(records_list.first_item.decode(errors="replace"), parse_int=len, strict=False).keys()
    return WRAPPED_RECORDS_HINT if schema_tree.required <= keys and keys & schema_tree.fields.keys() else None


def _find_records_list(head: bytes) -> _ObjectList | None:
    scanner = _create_scanner(head.removeprefix(BOM_UTF8))
    lists: list[_ObjectList] = []
    if scanner.peek_character() != "{":
        return None
    try:
        _measure_lists(scanner, (), lists)
        if scanner.peek_character():
            return None
    except TruncatedDocumentError:
        pass
    except DocumentError:
        return None
    return next((object_list for object_list in lists if 2 * object_list.size_bytes > len(head)), None)


def _measure_lists(scanner: DocumentScanner, path: tuple[str, ...], lists: list[_ObjectList]) -> None:
    """Add to `lists` each list of objects in the object at the cursor, as far as it can be read."""
    for key in scanner.iterate_keys():
        character, start_offset = scanner.peek_character(), scanner.offset
        if character == "{" and len(path) + 1 < _MAX_PATH_LENGTH:
            _measure_lists(scanner, (*path, key), lists)
        elif character == "[":
            lists.append(object_list := _ObjectList((*path, key)))
            for _ in scanner.iterate_items():
                if (item := scanner.read_value()).startswith(b"{"):
                    object_list.first_item = object_list.first_item or item
                    object_list.size_bytes = scanner.offset - start_offset
        else:
            scanner.read_value()


def _create_scanner(head: bytes) -> DocumentScanner:
    return DocumentScanner(BytesIO(head).read, len(head))
