"""Find the parts of a JSON Schema that look like constraints, and that the validator ignores.

The specification requires unknown keywords and formats to be ignored, so these are warnings and not errors.
"""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from readiness.common.documents import DocumentPath
from readiness.contract.schema_tree import COLUMN_FORMATS
from readiness.contract.schemas import ASSERTION_KEYWORDS, DRAFTS, iterate_members
from readiness.contract.spec import SchemaDraft

_CONSTRAINT_KEYWORDS = ASSERTION_KEYWORDS | {"type", "allOf", "minContains", "maxContains"}
_OTHER_KEYWORDS = {
    "$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment", "$defs",
    "definitions", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly",
    "contentSchema",
}  # fmt: skip
SCHEMA_MAPPING_KEYWORDS = {
    "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions",
}  # fmt: skip
SUBSCHEMA_KEYWORDS = {
    "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "additionalProperties", "propertyNames",
    "unevaluatedProperties", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains",
}  # fmt: skip
FIRST_DRAFT_BY_KEYWORD: dict[str, SchemaDraft] = {
    **dict.fromkeys(("const", "contains", "propertyNames"), "6"),
    "if": "7",
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), "2019-09"),
    **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), "2019-09"),
    "prefixItems": "2020-12",
}
# In each row, the keyword that sets one kind of bound for each type.
_BOUND_KEYWORDS = [
    {"number": "minimum", "integer": "minimum", "string": "minLength", "array": "minItems", "object": "minProperties"},
    {"number": "maximum", "integer": "maximum", "string": "maxLength", "array": "maxItems", "object": "maxProperties"},
]
_FORMATS = (
    "date-time", "date", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6", "uri",
    "uri-reference", "iri", "iri-reference", "uri-template", "uuid", "json-pointer", "relative-json-pointer", "regex",
)  # fmt: skip
# The names that other validation libraries use, in the form of `_normalize_name`.
_KEYWORD_SYNONYMS = {
    "min": "minimum", "minvalue": "minimum", "max": "maximum", "maxvalue": "maximum", "minlen": "minLength",
    "maxlen": "maxLength", "regex": "pattern", "regexp": "pattern", "unique": "uniqueItems", "mandatory": "required",
    "choices": "enum", "allowed": "enum", "allowedvalues": "enum", "divisibleby": "multipleOf",
}  # fmt: skip
_FORMAT_SYNONYMS = {
    "timestamp": "date-time", "iso8601": "date-time", "rfc3339": "date-time", "url": "uri", "guid": "uuid",
    "ip": "ipv4", "ipaddress": "ipv4",
}  # fmt: skip
_MIN_SIMILARITY = 0.8


def find_ignored_constraints(
    schema: Any, draft: SchemaDraft, location: DocumentPath = ()
) -> Iterator[tuple[DocumentPath, str]]:
    """Yield the location and a description of each ignored constraint in `schema`, which must be valid."""
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        keyword_location = (*location, keyword)
        if message := _describe_ignored_keyword(schema, keyword, draft):
            yield keyword_location, message
        if keyword == "properties" and isinstance(value, dict) and value.get("additionalProperties") is False:
            message = "`additionalProperties` is inside `properties`, so it names a field; move it one level up"
            yield (*keyword_location, "additionalProperties"), message
        if keyword in SCHEMA_MAPPING_KEYWORDS or (keyword in SUBSCHEMA_KEYWORDS and isinstance(value, list)):
            for key, subschema in iterate_members(value):
                yield from find_ignored_constraints(subschema, draft, (*keyword_location, key))
        elif keyword in SUBSCHEMA_KEYWORDS:
            yield from find_ignored_constraints(value, draft, keyword_location)


def _describe_ignored_keyword(schema: dict[str, Any], keyword: str, draft: SchemaDraft) -> str | None:
    value = schema[keyword]
    if keyword in _OTHER_KEYWORDS or keyword.lower().startswith("x-"):
        return None
    if keyword not in _CONSTRAINT_KEYWORDS:
        if intended := _find_intended_name(keyword, _CONSTRAINT_KEYWORDS, _KEYWORD_SYNONYMS):
            return f"unknown keyword `{keyword}` checks nothing; did you mean `{intended}`?"
        lacks_properties = schema.get("type") == "object" and "properties" not in schema
        if lacks_properties and isinstance(value, dict) and isinstance(value.get("type"), str):
            return f"unknown keyword `{keyword}` checks nothing; if it is a field, move it under `properties`"
        return None
    first_draft, drafts = FIRST_DRAFT_BY_KEYWORD.get(keyword, "4"), list(DRAFTS)
    if drafts.index(draft) < drafts.index(first_draft):
        return f"`{keyword}` checks nothing in draft {draft}; it needs draft {first_draft} or later"
    # A `type` there usually repeats that of the target.
    if "$ref" in schema and keyword not in ("$ref", "type") and draft in ("4", "6", "7"):
        return f"`{keyword}` checks nothing beside `$ref` in draft {draft}; put both under `allOf`"
    if keyword == "format" and isinstance(value, str):
        return _describe_ignored_format(value, draft)
    return _describe_bound_of_other_type(schema, keyword)


def _describe_ignored_format(name: str, draft: SchemaDraft) -> str | None:
    if name in COLUMN_FORMATS or name == "decimal":  # OpenAPI's `decimal` is no misspelling of `decimal38`.
        return None
    if name in _FORMATS:
        first_draft = next(candidate for candidate in DRAFTS if is_format_asserted(name, candidate))
        message = f"`format: {name}` checks nothing in draft {draft}; it needs draft {first_draft} or later"
        return None if is_format_asserted(name, draft) else message
    intended = _find_intended_name(name, (*_FORMATS, *COLUMN_FORMATS), _FORMAT_SYNONYMS)
    return f"unknown format `{name}` checks nothing; did you mean `{intended}`?" if intended else None


@cache
def is_format_asserted(name: str, draft: SchemaDraft) -> bool:
    validator_class = jsonschema_rs.validator_cls_for({"$schema": DRAFTS[draft].uri})
    try:
        validator_class({"format": name}, validate_formats=True, ignore_unknown_formats=False, offline=True)
    except ValueError:
        return False
    return True


def _describe_bound_of_other_type(schema: dict[str, Any], keyword: str) -> str | None:
    declared_type = schema.get("type")
    type_names = declared_type if isinstance(declared_type, list) else [declared_type]
    for keywords_by_type in _BOUND_KEYWORDS:
        applicable = {keywords_by_type[name]: name for name in type_names if name in keywords_by_type}
        if applicable and keyword in keywords_by_type.values() and keyword not in applicable:
            intended, type_name = next(iter(applicable.items()))
            return f"`{keyword}` checks nothing for the type {type_name}; did you mean `{intended}`?"
    return None


def _find_intended_name(name: str, known_names: Iterable[str], synonyms: dict[str, str]) -> str | None:
    """Return the known name that `name` is a misspelling or a synonym of."""
    normalized = _normalize_name(name)
    candidates = {_normalize_name(known_name): known_name for known_name in known_names}
    if normalized in synonyms:
        return synonyms[normalized]
    # Two swapped letters make a short name too dissimilar for `difflib`.
    matches = [candidate for candidate in candidates if len(candidate) > 3 and sorted(candidate) == sorted(normalized)]
    matches = matches or difflib.get_close_matches(normalized, candidates, n=1, cutoff=_MIN_SIMILARITY)
    return candidates[matches[0]] if matches else None


def _normalize_name(name: str) -> str:
    """Remove case and punctuation, and the value in `maximum:5`, which YAML parses as one key."""
    return re.sub(r":.*|[\W_]", "", name.lower())
