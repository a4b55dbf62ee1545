"""Rewrite a contract's schemas as one schema of draft 2020-12, with as few combinators as possible.

ODCS has no references and no combinators, so only the keywords that apply directly to a value can be exported in it.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from readiness.contract.ignored_keywords import (
    FIRST_DRAFT_BY_KEYWORD,
    SCHEMA_MAPPING_KEYWORDS,
    SUBSCHEMA_KEYWORDS,
    is_format_asserted,
)
from readiness.contract.schema_tree import ANY_TYPE, SchemaNode, get_property_schemas
from readiness.contract.schemas import (
    ASSERTION_KEYWORDS,
    DRAFTS,
    REFERENCE_KEYWORDS,
    JsonSchema,
    SchemaDocument,
    compile_validator,
)
from readiness.contract.spec import SchemaDraft
from readiness.contract.versions.json_values import encode_canonical_json
from readiness.odcs.standard import JsonObject

_NULL_SCHEMA = {"type": "null"}
_DRAFT_ORDER = list(DRAFTS)
# A reference that remains in an inlined schema is recursive. The other keywords only support references.
_REMOVED_KEYWORDS = REFERENCE_KEYWORDS | {
    "$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$defs", "definitions",
}  # fmt: skip
_UNEVALUATED_KEYWORDS = {"unevaluatedProperties", "unevaluatedItems"}
# Keywords whose meanings depend on each other, so that they must stay in one schema object.
_KEYWORD_GROUPS = [
    ("properties", "additionalProperties", "patternProperties"),
    ("items", "prefixItems"),
    ("if", "then", "else"),
    ("contains", "minContains", "maxContains"),
]


def flatten_schemas(documents: Iterable[SchemaDocument]) -> tuple[JsonObject, set[str]]:
    """Return the conjunction of `documents`, and the recursive references that were removed from it."""
    references: set[str] = set()
    schemas = [_convert_schema(document.inlined, document.draft, references) for document in documents]
    return to_schema_object(_intersect_schemas(schemas)), references


def to_schema_object(schema: JsonSchema) -> JsonObject:
    """Return a shallow copy of `schema`, or the object that is equivalent to a boolean schema."""
    return dict(schema) if isinstance(schema, dict) else {} if schema else {"not": {}}


def accepts_null(schema: JsonObject) -> bool:
    own_keywords = {keyword: value for keyword, value in schema.items() if keyword not in ("properties", "items")}
    return compile_validator(own_keywords, "2020-12").is_valid(None)


def set_nullable(schema: JsonObject, is_nullable: bool) -> JsonObject:
    """Return a schema that accepts null exactly if `is_nullable`, and otherwise the same values as `schema`."""
    if accepts_null(schema) == is_nullable:
        return schema
    if not is_nullable:
        return schema | {"type": format_types(SchemaNode(schema).types - {"null"})}
    widened = dict(schema)
    if "type" in schema:
        widened["type"] = format_types(get_declared_types(schema) | {"null"})
    if "enum" in schema and None not in schema["enum"]:
        widened["enum"] = [*schema["enum"], None]
    return widened if accepts_null(widened) else {"anyOf": [schema, _NULL_SCHEMA]}


def get_declared_types(schema: JsonObject) -> frozenset[str]:
    """Return the types that the keyword `type` allows. `number` always includes `integer`."""
    return SchemaNode({"type": schema["type"]}).types if "type" in schema else ANY_TYPE


def format_types(types: frozenset[str]) -> str | list[str]:
    """Return the value of the keyword `type`."""
    names = sorted(types - {"integer"} if "number" in types else types, key=lambda name: (name == "null", name))
    return names[0] if len(names) == 1 else names


def _convert_schema(schema: Any, draft: SchemaDraft, references: set[str]) -> Any:
    if isinstance(schema, list):
        return [_convert_schema(subschema, draft, references) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    draft = next((name for name, identifiers in DRAFTS.items() if identifiers.uri == schema.get("$schema")), draft)
    references.update(str(schema[keyword]) for keyword in schema.keys() & REFERENCE_KEYWORDS)
    converted = _upgrade_keywords(schema, draft)
    for keyword, value in converted.items():
        if keyword in SCHEMA_MAPPING_KEYWORDS:
            converted[keyword] = {
                name: _convert_schema(subschema, draft, references) for name, subschema in value.items()
            }
        elif keyword in SUBSCHEMA_KEYWORDS:
            converted[keyword] = _convert_schema(value, draft, references)
    parts = converted.pop("allOf", [])
    for keyword in ("anyOf", "oneOf"):  # An optional value, as pydantic writes it.
        if len(branches := converted.get(keyword, [])) == 2 and _NULL_SCHEMA in branches:
            other_branch = to_schema_object(branches[1 - branches.index(_NULL_SCHEMA)])
            if not accepts_null(other_branch):
                parts.append(set_nullable(other_branch, True))
                del converted[keyword]
    annotations = {keyword: value for keyword, value in converted.items() if _is_annotation(keyword)}
    return reduce(_merge_schemas, parts, converted) | annotations


def _upgrade_keywords(schema: JsonObject, draft: SchemaDraft) -> JsonObject:
    """Return the keywords that `draft` enforces, in their form of draft 2020-12. Subschemas are not converted."""
    upgraded = {
        keyword: value
        for keyword, value in schema.items()
        if keyword not in _REMOVED_KEYWORDS
        and _DRAFT_ORDER.index(draft) >= _DRAFT_ORDER.index(FIRST_DRAFT_BY_KEYWORD.get(keyword, draft))
    }
    format_name = upgraded.get("format")
    if format_name and is_format_asserted(format_name, "2020-12") and not is_format_asserted(format_name, draft):
        del upgraded["format"]
    for bound, exclusive_bound in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(upgraded.get(exclusive_bound), bool) and upgraded.pop(exclusive_bound):
            upgraded[exclusive_bound] = upgraded.pop(bound)
    if isinstance(upgraded.get("items"), list):
        upgraded |= {"prefixItems": upgraded["items"], "items": upgraded.pop("additionalItems", True)}
    if "const" in upgraded and "enum" not in upgraded:
        upgraded["enum"] = [upgraded.pop("const")]
    return upgraded


def _is_annotation(keyword: str) -> bool:
    return keyword not in ASSERTION_KEYWORDS and keyword not in ("type", "allOf", "minContains", "maxContains")


def _intersect_schemas(schemas: list[JsonSchema]) -> JsonSchema:
    if False in schemas:
        return False
    return schemas[0] if len(schemas) == 1 else reduce(_merge_schemas, schemas, JsonObject())


def _merge_schemas(base: JsonObject, other: JsonSchema) -> JsonObject:
    """Return `base` with `other` as a member of its `allOf`, of which as many keywords as possible are moved up."""
    remaining, merged = to_schema_object(other), dict(base)
    unmerged = {}
    if remaining.keys() & _UNEVALUATED_KEYWORDS:  # They would see the keywords of `base`.
        remaining, unmerged = {}, remaining
    while remaining:
        keyword = next(iter(remaining))
        group = next((group for group in _KEYWORD_GROUPS if keyword in group), (keyword,))
        other_keywords = {name: remaining.pop(name) for name in group if name in remaining}
        base_keywords = {name: merged[name] for name in group if name in merged}
        if not base_keywords or _is_annotation(keyword):
            merged |= other_keywords
        elif combined := _combine_keywords(group[0], base_keywords, other_keywords):
            merged |= combined
        else:
            unmerged |= other_keywords
    return merged | {"allOf": [*merged.get("allOf", ()), unmerged]} if unmerged else merged


def _combine_keywords(keyword: str, first: JsonObject, second: JsonObject) -> JsonObject | None:
    """Return the conjunction of two instances of the group that starts with `keyword`, or None if it needs `allOf`."""
    if encode_canonical_json(first) == encode_canonical_json(second):
        return first
    if {"patternProperties", "prefixItems", "if", "then", "else"} & {*first, *second}:
        return None
    match keyword:
        case "properties":
            properties = {
                name: _intersect_schemas(get_property_schemas(first, name) + get_property_schemas(second, name))
                for name in first.get(keyword, {}) | second.get(keyword, {})
            }
            additional = [part["additionalProperties"] for part in (first, second) if "additionalProperties" in part]
            return {keyword: properties} | (
                {"additionalProperties": _intersect_schemas(additional)} if additional else {}
            )
        case "items":
            return {keyword: _intersect_schemas([first[keyword], second[keyword]])}
        case "required":
            return {keyword: list(dict.fromkeys(first[keyword] + second[keyword]))}
        case "type" if types := get_declared_types(first) & get_declared_types(second):
            return {keyword: format_types(types)}
        case "enum":
            allowed_values = set(map(encode_canonical_json, second[keyword]))
            return {keyword: [value for value in first[keyword] if encode_canonical_json(value) in allowed_values]}
    if keyword.startswith(("min", "exclusiveMin", "max", "exclusiveMax")):
        return {keyword: (max if "min" in keyword.lower() else min)(first[keyword], second[keyword])}
    return None
