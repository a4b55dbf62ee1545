"""The schema tree: one node for each field of a record, with the types that the JSON Schema allows there.

The Arrow columns, the field registry, field paths and the typed decoder are derived from it. It never decides
validity: a valid value that does not fit its node's Arrow type is left out of its column, and its row keeps the
record's JSON text.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Literal, Self

import jsonschema_rs
import msgspec
import pyarrow as pa

from readiness.contract.schemas import JsonSchema

NodeKind = Literal["struct", "list", "map", "text", "time", "integer", "number", "boolean", "json"]
# Given a schema object, returns its subschemas for one child: a property, the list items or the map values.
_ChildSelector = Callable[[dict[str, Any]], list[JsonSchema]]

ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
TIMESTAMP_TYPE = pa.timestamp("us", "UTC")
# The values of `format` that choose a wider column: for an integer, and for an integer or a number.
COLUMN_FORMATS = WIDE_INTEGER_FORMAT, JSON_TEXT_FORMAT = ("decimal38", "json-text")
WIDE_INTEGER_TYPE = pa.decimal128(38, 0)
INT64_RANGE, WIDE_INTEGER_RANGE = range(-(2**63), 2**63), range(1 - 10**38, 10**38)
# Deeper values are stored as JSON text, because the Arrow and DuckDB readers have nesting limits.
MAX_COLUMN_DEPTH = 16

_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_JSON_TYPES[msgspec.Raw] = "number"  # A decimal with more digits than a float has.
_SCALAR_KINDS: dict[frozenset[str], NodeKind] = {
    frozenset({"string"}): "text",
    frozenset({"boolean"}): "boolean",
    frozenset({"integer"}): "integer",
    frozenset({"integer", "number"}): "number",
}
_ARROW_TYPES = {"time": TIMESTAMP_TYPE, "integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}


class Wildcard(Enum):
    """A path segment that stands for every item of a list or every value of a map."""

    ITEM = "[]"
    VALUE = "*"


PathSegment = str | Wildcard
FieldPath = tuple[PathSegment, ...]


def get_innermost_item_path(path: FieldPath) -> FieldPath:
    """Return the prefix of `path` that ends at its last wildcard, or the empty path if it has none."""
    return path[: max((index + 1 for index, segment in enumerate(path) if isinstance(segment, Wildcard)), default=0)]


def get_json_type(value: object) -> str:
    return _JSON_TYPES.get(type(value), "object")


def _get_accepted_types(schema: JsonSchema) -> frozenset[str]:
    """Return the JSON types that `schema` can accept. `number` always includes `integer`."""
    if isinstance(schema, bool):
        return ANY_TYPE if schema else frozenset()
    constraints = [_get_accepted_types(subschema) for subschema in schema.get("allOf", ())]
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            constraints.append(frozenset().union(*map(_get_accepted_types, schema[keyword])))
    if "type" in schema:
        constraints.append(_make_type_set([schema["type"]] if isinstance(schema["type"], str) else schema["type"]))
    if "enum" in schema:
        constraints.append(_make_type_set(list(map(get_json_type, schema["enum"]))))
    if "const" in schema:
        constraints.append(_make_type_set([get_json_type(schema["const"])]))
    return ANY_TYPE.intersection(*constraints)


def _make_type_set(type_names: list[str]) -> frozenset[str]:
    return frozenset(type_names) | ({"integer"} if "number" in type_names else set())


def _iterate_branch_groups(schema: dict[str, Any]) -> Iterator[list[JsonSchema]]:
    """Yield each group of subschemas of which only some apply: `anyOf`, `oneOf`, and the conditional keywords."""
    yield from (schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema)
    candidates = [schema.get("then"), schema.get("else")]
    for keyword in ("dependentSchemas", "dependencies"):
        candidates += _get_mapping(schema, keyword).values()
    conditional_branches: list[JsonSchema] = [branch for branch in candidates if isinstance(branch, dict)]
    if conditional_branches:
        yield conditional_branches


def _get_mapping(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    """Return `schema[keyword]` if it is a mapping. A keyword that the draft does not define may hold any value."""
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def _flatten_schema(schema: JsonSchema, *, include_branches: bool) -> Iterator[dict[str, Any]]:
    """Yield `schema` and, recursively, the subschemas that apply to the same value."""
    if isinstance(schema, dict):
        yield schema
        branches = [branch for group in _iterate_branch_groups(schema) for branch in group] if include_branches else []
        for subschema in (*schema.get("allOf", ()), *branches):
            yield from _flatten_schema(subschema, include_branches=include_branches)


def _collect_child_schemas(schema: JsonSchema, select_child: _ChildSelector) -> list[JsonSchema]:
    """Return the subschemas that apply to one child. A branch that does not describe the child is omitted."""
    child_schemas = []
    for subschema in _flatten_schema(schema, include_branches=False):
        child_schemas += select_child(subschema)
        for group in _iterate_branch_groups(subschema):
            containers = [branch for branch in group if _get_accepted_types(branch) & {"object", "array"}]
            schemas_by_branch = (_collect_child_schemas(branch, select_child) for branch in containers)
            if branches := [_combine_all_of(schemas) for schemas in schemas_by_branch if schemas]:
                is_conditional = group is not subschema.get("anyOf") and group is not subschema.get("oneOf")
                # A condition only narrows a child that is already described. It must not determine the column type.
                child_schemas.append({"anyOf": [*branches, True] if is_conditional and child_schemas else branches})
    return child_schemas


def get_property_schemas(schema: dict[str, Any], name: str) -> list[JsonSchema]:
    """Return the direct subschemas of `schema` that apply to the property `name`."""
    pattern_schemas = [
        subschema
        for pattern, subschema in _get_mapping(schema, "patternProperties").items()
        if jsonschema_rs.is_valid({"pattern": pattern}, name)
    ]
    if name in schema.get("properties", ()):
        return [schema["properties"][name], *pattern_schemas]
    return pattern_schemas or ([schema["additionalProperties"]] if "additionalProperties" in schema else [])


def _get_value_schemas(schema: dict[str, Any]) -> list[JsonSchema]:
    candidates = [*_get_mapping(schema, "patternProperties").values(), schema.get("additionalProperties")]
    return _combine_any_of([candidate for candidate in candidates if isinstance(candidate, dict)])


def _get_item_schemas(schema: dict[str, Any]) -> list[JsonSchema]:
    items, prefix_items = schema.get("items", True), schema.get("prefixItems")
    if isinstance(items, list):
        return _combine_any_of([*items, schema.get("additionalItems", True)])
    if isinstance(prefix_items, list):
        return _combine_any_of([*prefix_items, items])
    return [items] if "items" in schema else []


def _combine_all_of(schemas: list[JsonSchema]) -> JsonSchema:
    return schemas[0] if len(schemas) == 1 else {"allOf": schemas}


def _combine_any_of(schemas: list[Any]) -> list[JsonSchema]:
    return schemas if len(schemas) < 2 else [{"anyOf": schemas}]


@dataclass(frozen=True, eq=False)
class SchemaNode:
    """The schema of one field or, at depth 1, of the whole record. Child nodes are built lazily."""

    schema: JsonSchema
    depth: int = 1
    widened_paths: frozenset[FieldPath] = frozenset()  # Relative to this node. See `widen_integers`.

    @cached_property
    def unconditional_schemas(self) -> list[dict[str, Any]]:
        """The subschemas that apply to every value of this node."""
        return list(_flatten_schema(self.schema, include_branches=False))

    @cached_property
    def possible_schemas(self) -> list[dict[str, Any]]:
        """The subschemas that can apply, including the branches of `anyOf`, `oneOf` and conditions."""
        return list(_flatten_schema(self.schema, include_branches=True))

    @cached_property
    def types(self) -> frozenset[str]:
        """The accepted JSON types. `number` always includes `integer`."""
        return _get_accepted_types(self.schema)

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for schema in self.unconditional_schemas for name in schema.get("required", ()))

    @cached_property
    def fields(self) -> dict[str, SchemaNode]:
        """The nodes of the keys that `properties` or `required` lists, in schema order."""
        names = [name for schema in self.possible_schemas for name in schema.get("properties", ())]
        names += [name for schema in self.possible_schemas for name in schema.get("required", ())]
        return {name: self._build_property_node(name) for name in dict.fromkeys(names)}

    @cached_property
    def items(self) -> SchemaNode:
        """The node of the list items."""
        return self._build_child_node(Wildcard.ITEM, _get_item_schemas)

    @cached_property
    def values(self) -> SchemaNode:
        """The node of the values whose keys are not in `fields`."""
        return self._build_child_node(Wildcard.VALUE, _get_value_schemas)

    @cached_property
    def kind(self) -> NodeKind:
        """The column representation. `json` is JSON text, for values that have no single Arrow type."""
        if self.depth == 1:
            return "struct"
        types = self.types - {"null"}
        if types <= {"integer", "number"} and self._has_format(JSON_TEXT_FORMAT):
            return "json"
        if types in _SCALAR_KINDS:
            return "time" if types == {"string"} and self._has_date_time_format() else _SCALAR_KINDS[types]
        if self.depth > MAX_COLUMN_DEPTH:
            return "json"
        is_untyped = self.types == ANY_TYPE
        if types == {"object"} or self.accepts_empty_list or is_untyped:
            if self.fields:
                return "struct"
            if self.values.possible_schemas != [{}] and not is_untyped:
                return "map"
        if types == {"array"} or (is_untyped and self.items.possible_schemas != [{}]):
            return "list"
        return "json"

    @cached_property
    def accepts_empty_list(self) -> bool:
        """True if the node is an object that may also be `[]`, which is how PHP encodes an empty map."""
        return self.types - {"null"} == {"object", "array"} and any(
            schema.get("maxItems") == 0 for schema in self.unconditional_schemas
        )

    @cached_property
    def columns(self) -> dict[str, SchemaNode]:
        """The fields that have a stored column. Top-level names that start with `_rd_` are those of system columns."""
        return {name: node for name, node in self.fields.items() if self.depth > 1 or not name.startswith("_rd_")}

    @cached_property
    def arrow_type(self) -> pa.DataType:
        match self.kind:
            case "struct":
                return pa.struct([(name, node.arrow_type) for name, node in self.columns.items()])
            case "list":
                return pa.list_(pa.field("element", self.items.arrow_type))
            case "map":
                return pa.map_(pa.string(), self.values.arrow_type)
            case "integer" if () in self.widened_paths or self._has_format(WIDE_INTEGER_FORMAT):
                return WIDE_INTEGER_TYPE
        return _ARROW_TYPES.get(self.kind, pa.string())

    def get_children(self) -> dict[PathSegment, SchemaNode]:
        """Return the child nodes that have columns, by path segment."""
        match self.kind:
            case "struct":
                return dict(self.columns.items())
            case "list":
                return {Wildcard.ITEM: self.items}
            case "map":
                return {Wildcard.VALUE: self.values}
        return {}

    def get_property_node(self, name: str) -> SchemaNode:
        """Return the node of the key `name`, whether or not `fields` lists it."""
        return self.fields.get(name) or self._build_property_node(name)

    def get_node(self, path: FieldPath) -> SchemaNode:
        node = self
        for segment in path:
            node = node.columns[segment] if isinstance(segment, str) else node.get_children()[segment]
        return node

    def walk(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, SchemaNode]]:
        """Yield this node and its descendants in pre-order, each with its path prefixed by `path`."""
        yield path, self
        for segment, child in self.get_children().items():
            yield from child.walk((*path, segment))

    def get_leaves(self) -> dict[FieldPath, SchemaNode]:
        return {path: node for path, node in self.walk() if path and not node.get_children()}

    def widen_integers(self, paths: Iterable[FieldPath]) -> Self:
        """Return a copy of this tree in which the integers at `paths` have `WIDE_INTEGER_TYPE`."""
        return replace(self, widened_paths=frozenset(paths))

    def _has_format(self, format_name: str) -> bool:
        return any(schema.get("format") == format_name for schema in self.possible_schemas)

    def _has_date_time_format(self) -> bool:
        """Return True if `format: date-time` applies unconditionally, or in every branch that describes a string."""
        if any(schema.get("format") == "date-time" for schema in self.unconditional_schemas):
            return True
        string_schemas = (
            schema for schema in self.possible_schemas if "format" in schema or schema.get("type") == "string"
        )
        return {schema.get("format") for schema in string_schemas} == {"date-time"}

    def _build_property_node(self, name: str) -> SchemaNode:
        return self._build_child_node(name, lambda schema: get_property_schemas(schema, name))

    def _build_child_node(self, segment: PathSegment, select_child: _ChildSelector) -> SchemaNode:
        schema = _combine_all_of(_collect_child_schemas(self.schema, select_child) or [{}])
        widened_paths = frozenset(path[1:] for path in self.widened_paths if path[:1] == (segment,))
        return SchemaNode(schema, self.depth + 1, widened_paths)
