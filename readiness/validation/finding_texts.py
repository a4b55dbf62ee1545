"""The `expected` and `got` texts of schema findings. They describe the schema or a type, never a record's value.

A *finding* is a validation result for one record.
Parquet files store these texts, and reports group findings by equality, so their wording must not change.
"""

import json
import re
from typing import Any

from readiness.common.text import join_truncated
from readiness.contract.schema_tree import get_json_type

_MAX_LISTED_OPTIONS = 6
_TYPE_DESCRIPTIONS = {
    "null": "null",
    "boolean": "true or false",
    "integer": "whole number",
    "number": "decimal",
    "string": "text",
    "array": "list",
    "object": "object",
}
_CONSTRAINT_TEMPLATES = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "pattern": "text that matches {}",
    "format": "the format {}",
    "uniqueItems": "no item twice",
    "falseSchema": "nothing here",
}


def describe_value_type(value: Any) -> str:
    return _TYPE_DESCRIPTIONS[get_json_type(value)]


def describe_allowed_types(json_types: set[str]) -> str:
    if "number" in json_types:  # It includes the integers, so it is not described as "decimal".
        json_types = json_types - {"integer"}
    descriptions = _TYPE_DESCRIPTIONS | {"number": "number"}
    return " or ".join(descriptions[name] for name in reversed(descriptions) if name in json_types)


def describe_options(options: list[Any]) -> str:
    """Describe the values that an `enum` or a `const` allows."""
    texts = [json.dumps(option, ensure_ascii=False, default=float) for option in options[:_MAX_LISTED_OPTIONS]]
    listing = join_truncated(texts + options[_MAX_LISTED_OPTIONS:], _MAX_LISTED_OPTIONS)  # The rest is only counted.
    return listing if len(options) == 1 else f"one of {listing}"


def describe_constraint(keyword: str, argument: Any) -> str:
    """Describe what a schema keyword requires, such as "at most 3 items" for `maxItems: 3`."""
    if keyword not in _CONSTRAINT_TEMPLATES:
        return f"what the schema's {keyword} allows"
    if keyword == "pattern" and "backtracking" in str(argument):  # The regex engine reached its backtracking limit.
        argument = "the schema's pattern in reasonable time"
    description = _CONSTRAINT_TEMPLATES[keyword].format(argument)
    return re.sub(r"^(at \w+ 1 \w+)s$", r"\1", description)  # "1 items" becomes "1 item".
