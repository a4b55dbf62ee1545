"""Express the contract keys `closed` and `whole_numbers: strict` as a JSON Schema, which the validator enforces."""

from typing import Any

from readiness.contract.schema_tree import ANY_TYPE, SchemaNode
from readiness.contract.schemas import REFERENCE_KEYWORDS, SchemaDocument
from readiness.contract.spec import ContractSpec


def build_strictness_schema(root: SchemaNode, spec: ContractSpec) -> SchemaDocument | None:
    """Return a schema that rejects unlisted keys (`closed`) or `1.0` as an integer (`strict`), or None if unset."""
    if not spec.closed and spec.whole_numbers != "strict":
        return None
    # Draft 4 is the only draft in which 1.0 is not an integer.
    return SchemaDocument(_build_node_schema(root, spec), "4")


def _build_node_schema(node: SchemaNode, spec: ContractSpec) -> dict[str, Any]:
    subschemas = node.possible_schemas
    if subschemas in ([{}], []):
        return {}
    if any(keyword in subschema for subschema in subschemas for keyword in REFERENCE_KEYWORDS):
        raise ValueError(
            "`closed` and `whole_numbers` cannot follow a schema that refers to itself; "
            "use `additionalProperties: false` and draft 4 in the schema instead"
        )
    schema: dict[str, Any] = {
        "properties": {name: _build_node_schema(field, spec) for name, field in node.fields.items()},
        "additionalProperties": _build_node_schema(node.values, spec),
        "items": _build_node_schema(node.items, spec),
    }
    if spec.closed and any(subschema.get("properties") for subschema in subschemas):
        patterns = [pattern for subschema in subschemas for pattern in subschema.get("patternProperties", ())]
        schema["patternProperties"] = dict.fromkeys(patterns, schema["additionalProperties"])
        schema["additionalProperties"] = False
    if spec.whole_numbers == "strict" and "integer" in node.types and "number" not in node.types:
        schema["type"] = sorted(ANY_TYPE - {"number"})  # The contract's schemas constrain the other types.
    return {keyword: value for keyword, value in schema.items() if value != {}}
