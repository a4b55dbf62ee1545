"""Rewrites JSON Schemas of any draft in one vocabulary, so that a comparison sees meaning and not syntax.

The vocabulary is that of draft 2020-12, without its redundant keywords and with four additional ones:

- `annotations`: everything that does not affect validity, including keywords that the schema's draft does not define.
- `assertions`: constraints that are either present or absent, each as a phrase such as "have no repeated items".
- `conditions`: [if, then, else] triples, including dependencies.
- `opaque`: (keyword, text) pairs for constraints that are too complex to analyze. Any change to one is breaking.
"""

from collections.abc import Iterator
from typing import Any, get_args

import jsonschema_rs

from readiness.contract.schema_tree import SchemaNode
from readiness.contract.schemas import REFERENCE_KEYWORDS, JsonSchema, SchemaDocument, iterate_objects
from readiness.contract.spec import SchemaDraft
from readiness.contract.versions.json_values import encode_canonical_json, resolve_json_pointer

SIZE_SUFFIXES = ("Length", "Items", "Properties")  # As in `minLength` and `maxItems`.
_DRAFTS: tuple[SchemaDraft, ...] = get_args(SchemaDraft)  # Oldest first.
_LIBRARY_DRAFTS = {draft: getattr(jsonschema_rs, f"Draft{draft.replace('-', '')}") for draft in _DRAFTS}
_VERBATIM_KEYWORDS = {"type", "enum", "const", "required", "minimum", "maximum", "multipleOf"} | {
    f"{prefix}{suffix}" for prefix in ("min", "max") for suffix in SIZE_SUFFIXES
}
_FIRST_DRAFT_BY_KEYWORD: dict[str, SchemaDraft] = {
    **dict.fromkeys(("const", "contains", "propertyNames"), "6"),
    **dict.fromkeys(("if", "then", "else"), "7"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), "2019-09"),
    **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems", "$recursiveRef"), "2019-09"),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), "2020-12"),
}
# These can evaluate properties that `properties` does not list.
_CATCH_ALL_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties", *REFERENCE_KEYWORDS)
_IGNORED_KEYWORDS = ("$defs", "definitions", "$schema")
_DOCUMENTATION_KEYWORDS = ("title", "description", "$comment")


class NormalizedSchema:
    """The normal form of the conjunction of several schema documents."""

    def __init__(self, documents: tuple[SchemaDocument, ...]) -> None:
        self._documents = documents
        self._reference_targets: dict[str, tuple[JsonSchema, int]] = {}  # The raw target and its document's index.
        self.root: JsonSchema = {
            "allOf": [self._normalize(document.inlined, index) for index, document in enumerate(documents)]
        }

    def resolve_reference(self, reference: str) -> JsonSchema:
        """Return the normalized target of a `$ref` that remains in the normal form."""
        target, document_index = self._reference_targets[reference]
        return self._normalize(target, document_index)

    def _normalize(self, schema: JsonSchema, document_index: int) -> JsonSchema:
        """Return the normal form of `schema`.

        Each stage pops the keywords that it handles from `remaining`. Whatever is left is an annotation.
        """
        if isinstance(schema, bool):
            return schema
        draft = self._documents[document_index].draft
        active_keywords = _select_active_keywords(schema, draft)
        remaining = {key: schema[key] for key in schema if key in active_keywords}
        output = {key: remaining.pop(key) for key in _VERBATIM_KEYWORDS & active_keywords}
        output["assertions"] = list(_pop_assertions(schema, remaining, draft))
        output["opaque"] = []
        for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if (bound := remaining.pop(exclusive, False)) is not False:
                output[exclusive] = output.pop(inclusive) if bound is True else bound  # A boolean in draft 4.
        self._normalize_references(remaining, output, document_index)
        self._normalize_subschemas(remaining, output, document_index)
        self._normalize_conditions(remaining, output, document_index)
        self._normalize_unevaluated(schema, remaining, output, document_index)
        output["annotations"] = {
            key: value
            for key, value in schema.items()
            if key not in _IGNORED_KEYWORDS and (key in remaining or key not in active_keywords)
        }
        return {
            key: value for key, value in output.items() if value or key not in ("assertions", "opaque", "annotations")
        }

    def _normalize_references(self, remaining: dict[str, Any], output: dict[str, Any], document_index: int) -> None:
        document = self._documents[document_index]
        for key in REFERENCE_KEYWORDS & remaining.keys():
            reference = remaining.pop(key)
            if key == "$ref" and reference.partition("/")[0] == "#" and not _has_embedded_resources(document):
                output[key] = f"{document_index}{reference}"
                target = resolve_json_pointer(document.inlined, reference)
                self._reference_targets[output[key]] = (target, document_index)
            else:  # The target can be anywhere in the document, so all of it is compared.
                content = _strip_documentation(document.content)
                output["opaque"].append((key, encode_canonical_json([reference, document.draft, content])))

    def _normalize_subschemas(self, remaining: dict[str, Any], output: dict[str, Any], document_index: int) -> None:
        if isinstance(remaining.get("items"), list):  # The tuple syntax before draft 2020-12.
            remaining["prefixItems"], remaining["items"] = remaining["items"], remaining.pop("additionalItems", True)
        for key in {"additionalProperties", "propertyNames", "items", "not"} & remaining.keys():
            output[key] = self._normalize(remaining.pop(key), document_index)
        for key in {"allOf", "anyOf", "oneOf", "prefixItems"} & remaining.keys():
            output[key] = [self._normalize(child, document_index) for child in remaining.pop(key)]
        for key in {"properties", "patternProperties"} & remaining.keys():
            output[key] = {name: self._normalize(child, document_index) for name, child in remaining.pop(key).items()}
        if "contains" in remaining:
            output["contains"] = self._normalize(remaining.pop("contains"), document_index)
            count_range = [remaining.pop("minContains", 1), remaining.pop("maxContains", None)]
            output["opaque"].append(("contains", encode_canonical_json(count_range)))

    def _normalize_conditions(self, remaining: dict[str, Any], output: dict[str, Any], document_index: int) -> None:
        conditions = [[remaining.pop(key, True) for key in ("if", "then", "else")]] if "if" in remaining else []
        for key in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, dependency in sorted(remaining.pop(key, {}).items()):
                then_schema = {"required": dependency} if isinstance(dependency, list) else dependency
                conditions.append([{"type": "object", "required": [name]}, then_schema, True])
        if conditions:
            output["conditions"] = [
                [self._normalize(clause, document_index) for clause in condition] for condition in conditions
            ]
            # `SchemaNode` does not know `conditions`, and looks under `then` for conditionally listed fields.
            output["then"] = {"anyOf": [branch for _, *branches in output["conditions"] for branch in branches]}

    def _normalize_unevaluated(
        self, schema: dict[str, Any], remaining: dict[str, Any], output: dict[str, Any], document_index: int
    ) -> None:
        """Rewrite `unevaluatedProperties` as `additionalProperties` if they are equivalent. Otherwise it is opaque."""
        for key in {"unevaluatedProperties", "unevaluatedItems"} & remaining.keys():
            unevaluated_schema, node = self._normalize(remaining.pop(key), document_index), SchemaNode(schema)
            catch_alls = [name for part in node.possible_schemas for name in _CATCH_ALL_KEYWORDS if name in part]
            has_alternatives = len(node.possible_schemas) != len(node.unconditional_schemas)
            is_conditional = has_alternatives or any("if" in part for part in node.unconditional_schemas)
            if key == "unevaluatedProperties" and catch_alls == [key] and not is_conditional:
                listed_names = [name for part in node.unconditional_schemas for name in part.get("properties", ())]
                output["properties"] = dict.fromkeys(listed_names, True) | output.get("properties", {})
                output["additionalProperties"] = unevaluated_schema
            else:
                content = self._documents[document_index].content if set(catch_alls) & REFERENCE_KEYWORDS else None
                output["opaque"].append((key, encode_canonical_json(_strip_documentation([schema, content]))))


def _select_active_keywords(schema: dict[str, Any], draft: SchemaDraft) -> set[str]:
    """Return the keys of `schema`, without those from a later draft and those that `draft` ignores beside `$ref`."""
    if "$ref" in schema and draft in ("4", "6", "7"):
        return {"$ref"}
    return {key for key in schema if _DRAFTS.index(_FIRST_DRAFT_BY_KEYWORD.get(key, "4")) <= _DRAFTS.index(draft)}


def _pop_assertions(schema: dict[str, Any], remaining: dict[str, Any], draft: SchemaDraft) -> Iterator[str]:
    if "pattern" in remaining:
        yield f"match `{remaining.pop('pattern')}`"
    if remaining.pop("uniqueItems", False):
        yield "have no repeated items"
    if "format" in remaining and remaining["format"] in jsonschema_rs.known_formats(_LIBRARY_DRAFTS[draft]):
        format_name = remaining.pop("format")
        standard = " (RFC 1034)" if format_name == "hostname" and draft in ("4", "6") else ""
        yield f"have the format {format_name}{standard}"
    if draft in ("6", "7"):
        for key in ("contentEncoding", "contentMediaType"):
            if key in remaining:
                yield f"have the {key} {remaining.pop(key)}"
    if draft == "4" and "integer" in schema.get("type", ()) and "number" not in schema["type"]:
        yield "be written without a decimal point"


def _has_embedded_resources(document: SchemaDocument) -> bool:
    """Return True if a subschema has an `$id`, under which `#` refers to that subschema and not to the document."""
    id_keyword = "id" if document.draft == "4" else "$id"
    subschemas = (schema for schema in iterate_objects(document.content) if schema is not document.content)
    return any(isinstance(schema.get(id_keyword), str) for schema in subschemas)


def _strip_documentation(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: child if key in ("const", "enum") else _strip_documentation(child)
            for key, child in value.items()
            if not (key in _DOCUMENTATION_KEYWORDS and isinstance(child, str))
        }
    return [_strip_documentation(item) for item in value] if isinstance(value, list) else value
