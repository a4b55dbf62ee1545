"""Helpers for JSON values and JSON type names, as JSON Schema defines them."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from readiness.contract.schema_tree import ANY_TYPE


def encode_canonical_json(value: Any) -> str:
    """Return text that is equal for values that JSON Schema treats as equal: `1` and `1.0`, but not `1` and `true`."""
    normalized_value = json.loads(json.dumps(value), parse_float=_parse_number)
    return json.dumps(normalized_value, sort_keys=True, ensure_ascii=False)


def _parse_number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def resolve_json_pointer(document: Any, fragment: str) -> Any:
    """Return the value in `document` at a URI fragment such as `#/$defs/item`."""
    for escaped_token in unquote(fragment).split("/")[1:]:
        token = escaped_token.replace("~1", "/").replace("~0", "~")
        document = document[int(token)] if isinstance(document, list) else document[token]
    return document


def format_json_types(type_names: Iterable[str]) -> str:
    """Return a phrase such as `string or null`. `number` includes `integer`."""
    names = set(type_names)
    if "number" in names:
        names.discard("integer")
    if len(names) == len(ANY_TYPE - {"integer"}):
        return "anything"
    return " or ".join(sorted(names, key=lambda name: (name == "null", name))) or "nothing"
