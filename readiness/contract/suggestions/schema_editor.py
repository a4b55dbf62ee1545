"""A mutable copy of a JSON Schema document, with lookups of the subschemas that caused a validation error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urldefrag, urljoin

from readiness.contract.schema_tree import FieldPath, Wildcard
from readiness.contract.schemas import SchemaDocument, iterate_members, iterate_objects
from readiness.contract.versions.json_values import resolve_json_pointer

type Subschema = dict[str, Any]
_ROOT_URI = "file:///"
_IDENTITY_KEYWORDS = ("$id", "$anchor", "$schema")


class EditableSchema:
    """A copy of a schema document. The lookups return live subschemas, which the caller edits in place."""

    def __init__(self, document: SchemaDocument) -> None:
        self._content = _copy_tree(document.content)
        self._draft = document.draft
        self._id_keyword = "id" if document.draft == "4" else "$id"
        self._schemas_by_uri: dict[str, Subschema] = {}
        self._reference_uris: dict[int, str] = {}  # Keyed by the `id()` of the subschema that has the `$ref`.
        self._index_uris(self._content, _ROOT_URI)
        self._schemas_by_uri.setdefault(_ROOT_URI, self._content)
        self._reference_counts = Counter(self._reference_uris.values())

    def to_document(self) -> SchemaDocument:
        return SchemaDocument(self._content, self._draft)

    def find_by_evaluation_path(self, evaluation_path: Sequence[str | int]) -> Subschema | None:
        """Return the subschema that the validator reached through `evaluation_path`, or None if it is not editable."""
        node = self._content
        try:
            for segment in evaluation_path:
                # An earlier lookup may have inlined the `$ref`. A `$ref` key that is not indexed is a property name.
                if segment == "$ref" and (id(node) in self._reference_uris or "$ref" not in node):
                    node = self._resolve_for_editing(node)
                else:
                    node = node[int(segment)] if isinstance(node, list) else node[str(segment)]
        except LookupError, TypeError, ValueError:  # The path goes through a dynamic reference.
            return None
        return node if isinstance(node, dict) else None

    def find_by_field_path(self, path: FieldPath) -> list[Subschema]:
        """Return the subschemas that describe the field at `path`, starting with those that always apply."""
        schemas = list(self._iterate_applicable_schemas(self._content))
        for segment in path:
            if segment is Wildcard.ITEM:
                children = [schema.get("items") for schema in schemas]
            elif segment is Wildcard.VALUE:
                children = [schema.get("additionalProperties") for schema in schemas]
                children += [child for schema in schemas for child in schema.get("patternProperties", {}).values()]
            else:
                children = [schema.get("properties", {}).get(segment) for schema in schemas]
            schemas = [schema for child in children for schema in self._iterate_applicable_schemas(child)]
        return schemas

    def _iterate_applicable_schemas(self, schema: Any) -> Iterator[Subschema]:
        """Yield `schema` and the subschemas that can apply to the same value.

        This needs no cycle check: it runs only for `closed` and `whole_numbers`, which exclude recursive schemas.
        """
        if isinstance(schema, dict):
            if (target := self._resolve_for_editing(schema)) is not schema:
                yield from self._iterate_applicable_schemas(target)
            yield schema
            branches = [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in schema.get(keyword, ())]
            for branch in (*branches, schema.get("then"), schema.get("else")):
                yield from self._iterate_applicable_schemas(branch)

    def _resolve_for_editing(self, schema: Subschema) -> Any:
        """Return the target of the `$ref` in `schema`, or `schema` if it has none.

        A scalar type that several fields share is inlined into `schema`, so that an edit affects only this field.
        """
        if (uri := self._reference_uris.get(id(schema))) is None:
            return schema
        resource_uri, fragment = urldefrag(uri)
        target = self._schemas_by_uri.get(uri) or resolve_json_pointer(self._schemas_by_uri[resource_uri], fragment)
        if self._reference_counts[uri] == 1 or not isinstance(target, dict):
            return target
        constraints = {
            key: value for key, value in target.items() if key not in (*_IDENTITY_KEYWORDS, self._id_keyword)
        }
        sibling_keywords = schema.keys() - {"$ref", "description", "title"}
        if sibling_keywords or any("$ref" in child or "properties" in child for child in iterate_objects(constraints)):
            return target
        del schema["$ref"], self._reference_uris[id(schema)]
        schema.update(_copy_tree(constraints) | schema)
        return schema

    def _index_uris(self, value: Any, base_uri: str) -> None:
        if isinstance(value, dict):
            if isinstance(schema_id := value.get(self._id_keyword), str):
                uri = _join_uri(base_uri, schema_id)
                self._schemas_by_uri.setdefault(uri, value)
                base_uri = urldefrag(uri).url
            if isinstance(anchor := value.get("$anchor"), str):
                self._schemas_by_uri[f"{base_uri}#{anchor}"] = value
            if isinstance(reference := value.get("$ref"), str):
                self._reference_uris[id(value)] = _join_uri(base_uri, reference)
        for _, child in iterate_members(value):
            self._index_uris(child, base_uri)


def _join_uri(base_uri: str, reference: str) -> str:
    """Resolve `reference` against `base_uri`. `urljoin` supports only standard schemes, so `contract:` is replaced."""
    if reference.startswith("#"):
        return (base_uri + reference).removesuffix("#")
    return urljoin(base_uri, reference.replace("contract:", "file:", 1)).removesuffix("#")


def _copy_tree(value: Any) -> Any:
    """Return a deep copy without shared objects. `deepcopy` would keep the sharing that YAML aliases create."""
    if isinstance(value, dict):
        return {key: _copy_tree(child) for key, child in value.items()}
    return [_copy_tree(item) for item in value] if isinstance(value, list) else value
