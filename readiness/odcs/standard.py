"""The standard's JSON Schema, and the mappings that the export and the import share."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import jsonschema_rs
from pydantic import Field

from readiness.common.documents import Document, StrictModel
from readiness.common.errors import UsageError
from readiness.contract.schema_tree import FieldPath, Wildcard
from readiness.contract.schemas import iterate_objects
from readiness.model.codes import FindingLevel

JsonObject = dict[str, Any]

_SCHEMA_VERSION = "v3.2.0"
EXPORT_VERSION = "v3.1.0"  # Tools for later versions read it too.
EXPORT_STATUS = "active"  # That version requires a `status`.
VENDOR = "readiness"  # The name of our custom property, and the `engine` of our custom checks.
CLOSED_PROPERTY = "additionalProperties"  # The custom property that datacontract-cli reads too.
NO_VERSION = "unversioned"  # The standard requires a `version`.

ANNOTATION_KEYS = {"title": "businessName", "description": "description", "deprecated": "deprecated"}
BOUND_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# The `logicalTypeOptions` that have the name and the meaning of a JSON Schema keyword, by `logicalType`.
SHARED_OPTIONS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": (*BOUND_KEYWORDS, "multipleOf"),
    "number": (*BOUND_KEYWORDS, "multipleOf"),
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties", "required"),
}
TIME_FORMATS = {"date": "date", "timestamp": "date-time", "time": "time"}  # The JSON Schema `format` by `logicalType`.
SEVERITIES: dict[FindingLevel, str] = {"reject": "error", "incomplete": "error", "warn": "warning", "info": "info"}


class CustomValue(StrictModel):
    """The value of the custom property `readiness`: what the standard cannot say about one element."""

    keywords: JsonObject = Field(default_factory=dict)  # JSON Schema keywords.
    field: JsonObject | None = None  # The entry under the contract's `fields`.
    description_is_meaning: bool = False  # `description` is that entry's `meaning`.
    nullable: bool = True  # False for a property that may be absent, but not null.
    present: bool = False  # True for a top-level property that may be null, but not absent.
    empty_list: bool = False  # The object or map may also be `[]`.
    contract: JsonObject = Field(default_factory=dict)  # Keys of `contract.yaml`.
    code: str | None = None  # The finding code of a rule.


def make_enum_check(values: Any) -> JsonObject:
    """Return the check that stands for `enum`, which the standard has only from v3.2.0."""
    return {"name": "enum", "metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}


def format_location(object_name: str, path: FieldPath) -> str:
    return object_name + "".join(
        "[]" if segment is Wildcard.ITEM else ".*" if segment is Wildcard.VALUE else f".{segment}" for segment in path
    )


def validate_document(document: Document) -> None:
    """Raise the document's error if it violates the standard's JSON Schema, which its pydantic model ignores."""
    errors = list(_load_validator().iter_errors(document.data))
    if not errors:
        return
    # One invalid value also makes its ancestors report their valid keys as unevaluated.
    error = max(errors, key=lambda error: (len(error.instance_path), "unevaluated" not in error.message.lower()))
    location = ".".join(map(str, error.instance_path))
    subject = f" at `{location}`" if location else ""
    raise document.make_error(error.instance_path, f"not valid ODCS {_SCHEMA_VERSION}{subject}: {error.message}")


@cache
def _load_validator() -> jsonschema_rs.Validator:
    try:
        schema = json.loads(files("open_data_contract_standard").joinpath("schema.json").read_bytes())
    except ImportError:
        raise UsageError("the ODCS schema is not installed; install readiness with its `odcs` extra") from None
    # In release 3.2.0 these conditions also match a property without `logicalType`, which would then require `map`.
    for subschema in iterate_objects(schema):
        if subschema.get("properties") in ({"logicalType": {"const": "map"}}, {"logicalType": {"const": "vector"}}):
            subschema["required"] = ["logicalType"]
    return jsonschema_rs.validator_for(schema, offline=True, mask="the value")
