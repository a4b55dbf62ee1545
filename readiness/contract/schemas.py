"""Self-contained JSON Schema documents, and their compilation into jsonschema-rs validators."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jsonschema_rs

from readiness.common.documents import DocumentPath
from readiness.contract.spec import SchemaDraft

JsonSchema = dict[str, Any] | bool


class DraftIdentifiers(NamedTuple):
    uri: str  # The value of `$schema`.
    library_id: int  # The jsonschema-rs constant.


DRAFTS: dict[SchemaDraft, DraftIdentifiers] = {
    "4": DraftIdentifiers("http://json-schema.org/draft-04/schema#", jsonschema_rs.Draft4),
    "6": DraftIdentifiers("http://json-schema.org/draft-06/schema#", jsonschema_rs.Draft6),
    "7": DraftIdentifiers("http://json-schema.org/draft-07/schema#", jsonschema_rs.Draft7),
    "2019-09": DraftIdentifiers("https://json-schema.org/draft/2019-09/schema", jsonschema_rs.Draft201909),
    "2020-12": DraftIdentifiers("https://json-schema.org/draft/2020-12/schema", jsonschema_rs.Draft202012),
}
# The base URI is independent of the contract's directory, and has enough segments for a `$ref` with `..` to resolve.
BASE_URI = "contract:///_/_/_/_/_/_/"
REFERENCE_KEYWORDS = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
# Every keyword that is an assertion in some draft, except `type` and `allOf`, which the schema tree resolves.
ASSERTION_KEYWORDS = REFERENCE_KEYWORDS | {
    "enum", "const", "anyOf", "oneOf", "not", "if", "then", "else",
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType",
    "properties", "required", "additionalProperties", "patternProperties", "propertyNames", "unevaluatedProperties",
    "minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas",
    "items", "prefixItems", "additionalItems", "unevaluatedItems", "minItems", "maxItems", "contains", "uniqueItems",
}  # fmt: skip
# Keywords that affect column types, each with the drafts that do not define it and so allow it any value.
_UNSUPPORTED_DRAFTS_BY_KEYWORD = {
    "const": ("4",),
    "propertyNames": ("4",),
    "then": ("4", "6"),
    "else": ("4", "6"),
    "dependentSchemas": ("4", "6", "7"),
    "prefixItems": ("4", "6", "7", "2019-09"),
}
_SCHEMA_MAPPING_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_DATA_KEYWORDS = {"const", "enum", "dependentRequired"}  # Their values can resemble schemas, but are data.
_CONSTRAINT_KEYWORDS = ASSERTION_KEYWORDS | {"type", "allOf"}


def compile_validator(schema: JsonSchema, draft: SchemaDraft) -> jsonschema_rs.Validator:
    """Compile a validator that asserts formats, never uses the network, and masks record values in its messages."""
    validator_class = jsonschema_rs.validator_cls_for({"$schema": DRAFTS[draft].uri})
    return validator_class(schema, validate_formats=True, offline=True, mask="the value", base_uri=BASE_URI)


@dataclass(frozen=True)
class SchemaDocument:
    """A JSON Schema with every file that it references bundled into `content`."""

    content: JsonSchema
    draft: SchemaDraft
    source_files: tuple[Path, ...] = field(default=(), compare=False)  # Includes the targets of `$ref`.
    warnings: tuple[str, ...] = field(default=(), compare=False)  # Each starts with a file and a line number.

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        return compile_validator(self.content, self.draft)

    @cached_property
    def inlined(self) -> JsonSchema:
        """The schema with every non-recursive `$ref` replaced by its target."""
        try:
            dereferenced = jsonschema_rs.dereference(
                self.content, draft=DRAFTS[self.draft].library_id, offline=True, base_uri=BASE_URI
            )
        except ValueError, jsonschema_rs.ReferencingError:  # Too large to inline. The validator still follows `$ref`.
            dereferenced = self.content
        inlined: JsonSchema = _remove_ignored_keywords(restore_key_order(dereferenced, [self.content]), self.draft)
        return inlined


def combine_schemas(schemas: tuple[SchemaDocument, ...]) -> JsonSchema:
    """Combine `schemas` with `allOf`. Each is given an `$id`, so that its references resolve within itself."""
    if len(schemas) == 1:
        return schemas[0].content
    subschemas = [
        {get_id_keyword(schema.draft): f"{BASE_URI}part-{number}"} | schema.content
        if isinstance(schema.content, dict)
        else schema.content
        for number, schema in enumerate(schemas, 1)
    ]
    return {"$schema": DRAFTS["2020-12"].uri, "allOf": subschemas}


def get_id_keyword(draft: SchemaDraft) -> str:
    return "id" if draft == "4" else "$id"


def iterate_members(value: Any) -> Iterable[tuple[str | int, Any]]:
    """Return the (key, member) pairs of a JSON object, the (index, member) pairs of an array, or none for a scalar."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def iterate_objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every JSON object in `value`, at any depth."""
    if isinstance(value, dict):
        yield value
    for _, member in iterate_members(value):
        yield from iterate_objects(member)


def find_keyword_values(schema: Any, keyword: str, location: DocumentPath = ()) -> Iterator[tuple[DocumentPath, str]]:
    """Yield the location and value of each occurrence of `keyword` that has a string value, at any depth."""
    for key, value in iterate_members(schema):
        if key == keyword and isinstance(value, str):
            yield (*location, key), value
        yield from find_keyword_values(value, keyword, (*location, key))


def list_drafts(schema: SchemaDocument) -> set[str]:
    """Return the `$schema` URIs of `schema` and of each file that was bundled into it."""
    bundled_uris = (uri for _, uri in find_keyword_values(schema.content, "$schema") if "json-schema" in uri)
    return {DRAFTS[schema.draft].uri, *bundled_uris}


def restore_key_order(schema: Any, source_schemas: list[Any]) -> JsonSchema:
    """Return `schema` with the key order of `source_schemas`, which is the column order. jsonschema-rs sorts keys."""
    key_orders: dict[frozenset[str], list[str]] = {}

    def reorder_keys(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: reorder_keys(value[key]) for key in key_orders.setdefault(frozenset(value), list(value))}
        if isinstance(value, list):
            return [reorder_keys(item) for item in value]
        return float(value) if isinstance(value, Decimal) else value

    reorder_keys(source_schemas)  # Records the first order of each set of keys.
    reordered: JsonSchema = reorder_keys(schema)
    return reordered


def _remove_ignored_keywords(schema: Any, draft: SchemaDraft) -> Any:
    """Return `schema` without the keywords that the validator ignores in `draft`, so that no column depends on them."""
    if isinstance(schema, list):
        return [_remove_ignored_keywords(subschema, draft) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    draft = next((name for name, identifiers in DRAFTS.items() if identifiers.uri == schema.get("$schema")), draft)
    if "$ref" in schema and draft in ("4", "6", "7"):  # These drafts ignore the siblings of `$ref`.
        return {key: value for key, value in schema.items() if key == "$ref" or key not in _CONSTRAINT_KEYWORDS}
    result = {key: value for key, value in schema.items() if draft not in _UNSUPPORTED_DRAFTS_BY_KEYWORD.get(key, ())}
    for keyword in (result.keys() & {*ASSERTION_KEYWORDS, "allOf"}) - _DATA_KEYWORDS:
        value = result[keyword]
        if keyword in _SCHEMA_MAPPING_KEYWORDS and isinstance(value, dict):
            result[keyword] = {name: _remove_ignored_keywords(subschema, draft) for name, subschema in value.items()}
        else:
            result[keyword] = _remove_ignored_keywords(value, draft)
    return result
