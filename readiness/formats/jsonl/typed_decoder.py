"""A msgspec decoder generated from a contract's schema tree, which decodes and validates in one pass.

It is only an optimization. A record that it accepts is valid, is within the limits, and fits its columns exactly. Any
other record goes to the reference validator (jsonschema-rs), so this decoder may be stricter than the schema.

The *lossy* variant also accepts what columns cannot reproduce: unlisted keys, and null in an optional field. It skips
the values of unlisted keys unchecked, so its input is a plain value that was already decoded within the limits.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import not_, or_
from typing import Annotated, Any, Literal, Union

import msgspec
from jsonschema_rs import ReferencingError
from msgspec import Meta

from readiness.contract import Contract
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard
from readiness.contract.schemas import compile_validator, list_drafts
from readiness.contract.spec import RecordLimits
from readiness.formats.field_access import get_attribute_name, get_field_values
from readiness.formats.jsonl.schema_constraints import (
    Subschemas,
    UnsupportedSchemaError,
    allows_any_key,
    get_assertion_keywords,
    get_non_null_subschemas,
    has_reference,
    make_length_constraint,
    make_number_type,
    remove_identifiers,
)

# The keywords that the msgspec type for each kind of node can enforce.
_NUMBER_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_STRING_KEYWORDS = {"minLength", "maxLength"}
_STRUCT_KEYWORDS = {"properties", "required", "additionalProperties", "patternProperties"}
_LIST_KEYWORDS = {"items", "minItems", "maxItems"}
_MAP_KEYWORDS = {"additionalProperties", "propertyNames", "minProperties", "maxProperties", "maxItems"}
# msgspec caches only unconstrained keys, which makes decoding a third faster. So a line's size enforces a high limit.
_MIN_UNCHECKED_TEXT_LIMIT = 1 << 16


def get_max_fast_line_bytes(limits: RecordLimits) -> int:
    """Return the size up to which a line is within every limit that the decoders' types do not enforce."""
    max_bytes = min(limits.line_bytes, 2 * limits.nodes)  # Every value but the first takes at least two bytes.
    return min(max_bytes, limits.text) if limits.text >= _MIN_UNCHECKED_TEXT_LIMIT else max_bytes


@cache
def make_json_value_type(max_depth: int, max_text_length: int) -> Any:
    """Return the msgspec type of any JSON value within these limits, in a line of `get_max_fast_line_bytes`.

    The type doubles in size with each level, so it stops at depth 8. Deeper values are left to the reference parser.
    """
    is_checked = max_text_length < _MIN_UNCHECKED_TEXT_LIMIT
    string_type: Any = Annotated[str, Meta(max_length=max_text_length)] if is_checked else str
    scalar_type = Union[None, bool, int, float, string_type]  # noqa: UP007
    if max_depth <= 1:
        return scalar_type
    child_type = make_json_value_type(min(max_depth, 8) - 1, max_text_length)
    return Union[scalar_type, list[child_type], dict[string_type, child_type]]  # type: ignore[valid-type]  # noqa: UP007


def find_unlisted_keys(node: SchemaNode, values: list[Any]) -> list[bool]:
    """Return, for each plain value of `node`, whether it has an unlisted key that is not inside a list or a map."""
    objects = [value if type(value) is dict else {} for value in values]
    flags = list(map(not_, map(frozenset(node.fields).issuperset, objects)))
    for name, child in node.fields.items():
        if child.kind == "struct" and not all(flags):
            child_flags = find_unlisted_keys(child, [value.get(name) for value in objects])
            flags = list(map(or_, flags, child_flags, strict=True))
    return flags


def create_typed_decoder(contract: Contract, *, is_lossy: bool = False) -> TypedDecoder | None:
    """Return a decoder for `contract`, or None if its schema has a constraint that the decoder cannot enforce."""
    if len(set().union(*map(list_drafts, contract.schemas))) > 1:  # An extracted subschema would lose its draft.
        return None
    try:
        return TypedDecoder(contract, is_lossy=is_lossy)
    except UnsupportedSchemaError:
        return None


class TypedDecoder:
    """Decodes records to structs. A record is valid if it passes both `decode_record` and `find_invalid_records`."""

    def __init__(self, contract: Contract, *, is_lossy: bool = False) -> None:
        self._contract = contract
        self._limits = contract.spec.limits
        self._is_lossy = is_lossy
        self.accepts_more_than_lossless = False
        # For each leaf whose type does not enforce all of its schema, a validator for a list of its values.
        self._column_validators: list[tuple[FieldPath, Callable[[Any], bool]]] = []
        record_type = self._make_type(contract.schema_tree, (), allow_null=False)
        self.decode_record: Callable[[Any], Any] = (
            partial(msgspec.convert, type=record_type) if is_lossy else msgspec.json.Decoder(record_type).decode
        )

    def find_invalid_records(self, records: list[Any]) -> set[int]:
        """Return the indexes of the records that violate a constraint which their type does not enforce."""
        invalid_indexes: set[int] = set()
        for path, is_valid in self._column_validators:
            index_ranges = [(0, len(records))]
            while index_ranges:  # Validate a whole column, and bisect it to isolate the invalid records.
                start, end = index_ranges.pop()
                values = get_field_values(self._contract.schema_tree, records[start:end], path, is_typed=True)
                if is_valid([value for value in values if value is not None]):
                    continue
                if end - start > 1:
                    middle = (start + end) // 2
                    index_ranges += [(start, middle), (middle, end)]
                else:
                    invalid_indexes.update(range(start, end))
        return invalid_indexes

    def _make_type(self, node: SchemaNode, path: FieldPath, *, allow_null: bool = True) -> Any:
        if has_reference(node.schema) or node.depth > self._limits.depth:
            raise UnsupportedSchemaError
        subschemas = get_non_null_subschemas(node)
        is_nullable = allow_null and "null" in node.types and self._compile_validator(node.schema)(None)
        match node.kind:
            case "struct":
                value_type = self._make_struct_type(node, path, subschemas)
            case "list":
                value_type = self._make_list_type(node, path, subschemas)
            case "map":
                value_type = self._make_map_type(node, path, subschemas)
            case _:
                value_type = self._make_leaf_type(node, path, subschemas)
        return value_type | None if is_nullable else value_type

    def _make_struct_type(self, node: SchemaNode, path: FieldPath, subschemas: Subschemas) -> Any:
        if not self._is_struct_supported(node, subschemas):
            raise UnsupportedSchemaError
        field_names = sorted(node.fields)  # The order of the canonical form, so that encoding need not sort.
        required_names = {name for subschema in subschemas for name in subschema.get("required", ())}
        struct_fields: list[Any] = []
        for name in field_names:
            child = node.fields[name]
            # A column cannot distinguish null in an optional field from an absent field.
            field_type = self._make_type(child, (*path, name), allow_null=self._is_lossy or name in node.required)
            if self._is_lossy and name not in node.required and "null" in child.types:
                self.accepts_more_than_lossless = True
            attribute = get_attribute_name(node, name)
            struct_fields.append((attribute, field_type) if name in required_names else (attribute, field_type, None))
        skips_unlisted_keys = self._is_lossy and not self._contract.spec.closed and all(map(allows_any_key, subschemas))
        self.accepts_more_than_lossless |= skips_unlisted_keys
        return msgspec.defstruct(
            "Record",
            struct_fields,
            rename={get_attribute_name(node, name): name for name in field_names},
            kw_only=True,
            omit_defaults=True,
            forbid_unknown_fields=not skips_unlisted_keys,
            gc=False,
        )

    def _is_struct_supported(self, node: SchemaNode, subschemas: Subschemas) -> bool:
        keywords = get_assertion_keywords(subschemas)
        if "unevaluatedProperties" in keywords:
            if len(subschemas) > 1 or set(node.fields) - set(subschemas[0].get("properties", ())):
                return False
            keywords.remove("unevaluatedProperties")
        has_unsupported_name = any(
            len(name) > self._limits.text or '"' in name or "\\" in name or not name.isprintable()
            for name in node.fields
        )
        return (
            keywords <= _STRUCT_KEYWORDS
            and not has_unsupported_name
            and "object" in node.types
            and node.columns == node.fields
        )

    def _make_list_type(self, node: SchemaNode, path: FieldPath, subschemas: Subschemas) -> Any:
        is_tuple = any(isinstance(subschema.get("items"), list) for subschema in subschemas)
        if is_tuple or get_assertion_keywords(subschemas) - _LIST_KEYWORDS:
            raise UnsupportedSchemaError
        item_type = self._make_type(node.items, (*path, Wildcard.ITEM))
        return Annotated[list[item_type], make_length_constraint(subschemas, "Items")]  # type: ignore[valid-type]

    def _make_map_type(self, node: SchemaNode, path: FieldPath, subschemas: Subschemas) -> Any:
        is_closed = any(subschema.get("additionalProperties") is False for subschema in subschemas)
        if is_closed or get_assertion_keywords(subschemas) - _MAP_KEYWORDS:
            raise UnsupportedSchemaError
        key_schemas = [{"type": "string"}, *(subschema.get("propertyNames", {}) for subschema in subschemas)]
        key_type = self._make_exact_string_type(SchemaNode({"allOf": key_schemas}, depth=2))
        if key_type is None:
            raise UnsupportedSchemaError
        value_type = self._make_type(node.values, (*path, Wildcard.VALUE))
        map_type = Annotated[dict[key_type, value_type], make_length_constraint(subschemas, "Properties")]  # type: ignore[valid-type]
        return map_type | Annotated[list[None], Meta(max_length=0)] if node.accepts_empty_list else map_type

    def _make_leaf_type(self, node: SchemaNode, path: FieldPath, subschemas: Subschemas) -> Any:
        keywords = get_assertion_keywords(subschemas)
        leaf_type: Any
        if node.kind in ("text", "time"):
            exact_type = self._make_exact_string_type(node)
            leaf_type = exact_type or Annotated[str, Meta(max_length=self._limits.text)]
            enforces_schema = exact_type is not None
        elif node.kind == "json":
            leaf_type = self._make_json_leaf_type(node, keywords)
            enforces_schema = False
        else:
            leaf_type = bool if node.kind == "boolean" else make_number_type(node, subschemas)
            enforces_schema = keywords <= _NUMBER_KEYWORDS
        if not enforces_schema and node.schema not in ({}, True):
            self._column_validators.append((path, self._compile_validator({"items": node.schema})))
        return leaf_type

    def _make_json_leaf_type(self, node: SchemaNode, keywords: set[str]) -> Any:
        # `closed` and `whole_numbers` add a schema, which also constrains the values nested in a JSON column.
        has_strictness_schema = len(self._contract.enforced_schemas) > len(self._contract.schemas)
        if has_strictness_schema and (keywords or ("integer" in node.types and "number" not in node.types)):
            raise UnsupportedSchemaError
        if self._is_lossy:
            return Union[bool, int, float, str, list, dict]  # noqa: UP007
        json_type = make_json_value_type(min(self._limits.depth - node.depth + 1, 7), self._limits.text)
        non_null_types = tuple(member for member in json_type.__args__ if member is not type(None))
        return Union[non_null_types]  # noqa: UP007

    def _make_exact_string_type(self, node: SchemaNode) -> Any:
        """Return a type that enforces the whole schema of a string, or None if there is no such type."""
        subschemas = get_non_null_subschemas(node)
        enumeration = next((subschema for subschema in subschemas if "enum" in subschema or "const" in subschema), None)
        if enumeration is not None:
            is_valid = self._compile_validator(node.schema)
            options = enumeration["enum"] if "enum" in enumeration else [enumeration["const"]]
            strings = [option for option in options if isinstance(option, str) and len(option) <= self._limits.text]
            valid_strings = tuple(filter(is_valid, strings))
            return Literal[valid_strings] if valid_strings else None
        if get_assertion_keywords(subschemas) - _STRING_KEYWORDS or "string" not in node.types:
            return None
        return Annotated[str, make_length_constraint([*subschemas, {"maxLength": self._limits.text}], "Length")]

    def _compile_validator(self, schema: Any) -> Callable[[Any], bool]:
        try:
            return compile_validator(remove_identifiers(schema), self._contract.schemas[-1].draft).is_valid
        except ValueError, ReferencingError:  # Not every subschema is valid by itself: draft 4 has no boolean schemas.
            raise UnsupportedSchemaError from None
