"""Extraction of JSON Schema constraints, and their translation to msgspec annotations, for the typed decoder."""

import math
from typing import Annotated, Any

from msgspec import Meta

from readiness.contract.schema_tree import SchemaNode
from readiness.contract.schemas import ASSERTION_KEYWORDS, REFERENCE_KEYWORDS
from readiness.model.exact_numbers import MAX_EXACT_FLOAT_INTEGER

Subschemas = list[dict[str, Any]]  # Schemas that all apply to one value.

_MAX_INT64 = 2**63 - 1
_MAX_LENGTH = 2**31


class UnsupportedSchemaError(Exception):
    """The schema has a constraint that the typed decoder cannot enforce."""


def get_non_null_subschemas(node: SchemaNode) -> Subschemas:
    """Return the subschemas that apply to a non-null value. The nullable idiom `anyOf: [X, null]` counts as X."""
    subschemas = []
    for subschema in node.unconditional_schemas:
        branches = [SchemaNode(branch, node.depth) for branch in subschema.get("anyOf", ())]
        non_null_branches = [branch for branch in branches if branch.types != {"null"}]
        if len(non_null_branches) == 1:
            subschemas.append({keyword: value for keyword, value in subschema.items() if keyword != "anyOf"})
            subschemas += get_non_null_subschemas(non_null_branches[0])
        else:
            subschemas.append(subschema)
    return subschemas


def get_assertion_keywords(subschemas: Subschemas) -> set[str]:
    return {keyword for subschema in subschemas for keyword in subschema} & ASSERTION_KEYWORDS


def allows_any_key(subschema: dict[str, Any]) -> bool:
    keywords = ("additionalProperties", "unevaluatedProperties", "patternProperties")
    return all(subschema.get(keyword, True) in (True, {}) for keyword in keywords)


def has_reference(schema: Any) -> bool:
    if isinstance(schema, dict):
        return bool(REFERENCE_KEYWORDS & set(schema)) or any(map(has_reference, schema.values()))
    return isinstance(schema, list) and any(map(has_reference, schema))


def remove_identifiers(schema: Any) -> Any:
    """Return `schema` without the id and draft that it still declares if it was inlined from the root of a file."""
    if not isinstance(schema, dict):
        return schema
    stripped_schema = {keyword: value for keyword, value in schema.items() if keyword not in ("$id", "$schema", "id")}
    if "allOf" in schema:
        stripped_schema["allOf"] = [remove_identifiers(subschema) for subschema in schema["allOf"]]
    if "items" in schema:
        stripped_schema["items"] = remove_identifiers(schema["items"])
    return stripped_schema


def make_length_constraint(subschemas: Subschemas, keyword_suffix: str) -> Meta:
    """Combine the `min{keyword_suffix}` and `max{keyword_suffix}` keywords of all `subschemas`."""
    min_length = max(int(subschema.get(f"min{keyword_suffix}", 0)) for subschema in subschemas)
    max_length = min(int(subschema.get(f"max{keyword_suffix}", _MAX_LENGTH)) for subschema in subschemas)
    return Meta(min_length=min(min_length, _MAX_LENGTH), max_length=max_length)


def make_number_type(node: SchemaNode, subschemas: Subschemas) -> Any:
    """Return the type of the numbers that are within the schema's bounds and that the column holds exactly."""
    minimum = max(_list_bounds(subschemas, "minimum", "exclusiveMinimum", inward=math.inf), default=-math.inf)
    maximum = min(_list_bounds(subschemas, "maximum", "exclusiveMaximum", inward=-math.inf), default=math.inf)
    max_magnitude = _MAX_INT64 if node.kind == "integer" else MAX_EXACT_FLOAT_INTEGER
    if maximum < -max_magnitude or minimum > max_magnitude:
        raise UnsupportedSchemaError
    integer_bounds = Meta(ge=math.ceil(max(minimum, -max_magnitude)), le=math.floor(min(maximum, max_magnitude)))
    if node.kind == "integer":
        return Annotated[int, integer_bounds]
    float_bounds = Meta(ge=None if minimum == -math.inf else minimum, le=None if maximum == math.inf else maximum)
    return Annotated[int, integer_bounds] | Annotated[float, float_bounds]


def _list_bounds(subschemas: Subschemas, inclusive_keyword: str, exclusive_keyword: str, inward: float) -> list[float]:
    """Return each bound as an inclusive float, moved one step toward `inward` if it is exclusive or may be rounded."""
    bounds = []
    for subschema in subschemas:
        has_exclusive_flag = subschema.get(exclusive_keyword) is True  # In draft 4, it modifies the inclusive keyword.
        for keyword, is_exclusive in ((inclusive_keyword, has_exclusive_flag), (exclusive_keyword, True)):
            if type(subschema.get(keyword)) in (int, float):
                bound = max(-1e308, min(1e308, subschema[keyword]))
                may_be_rounded = abs(bound) > MAX_EXACT_FLOAT_INTEGER
                bounds.append(math.nextafter(bound, inward) if is_exclusive or may_be_rounded else float(bound))
    return bounds
