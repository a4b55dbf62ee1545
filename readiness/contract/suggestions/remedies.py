"""For each JSON Schema keyword, the smallest edit (a remedy) that accepts the values that violated it.

An *unlisted* key is one that is not in `properties`. A *map* is an object whose keys are data, such as ids. A *profile*
(`FieldProfile`) summarizes the types and structure of observed values.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from readiness.contract.field_profile import FieldProfile
from readiness.contract.schema_tree import SchemaNode, get_json_type
from readiness.contract.suggestions.schema_editor import Subschema
from readiness.contract.suggestions.violations import ADDITIONAL_PROPERTIES, SchemaViolation
from readiness.contract.versions.json_values import encode_canonical_json, format_json_types
from readiness.contract.versions.normal_form import SIZE_SUFFIXES

_MAX_NEW_ENUM_VALUES = 20  # With more, the field is not an enumeration.
_MAX_NEW_KEYS = 100  # With more, the object is a map.
_MAX_BUFFERED_VALUES = 1000
# An email address, a URL or long text is data that leaked into the field, and never a new enum value.
_NON_ENUM_VALUE_PATTERN = re.compile(r"@|://|.{65}", re.DOTALL)
# For each bound keyword, the function that selects the loosest of several bounds.
_BOUND_SELECTORS = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", *(f"min{suffix}" for suffix in SIZE_SUFFIXES)), min),
    **dict.fromkeys(("maximum", "exclusiveMaximum", *(f"max{suffix}" for suffix in SIZE_SUFFIXES)), max),
}
_REMOVABLE_KEYWORDS = ("pattern", "format", "multipleOf", "uniqueItems", "not", "contentEncoding", "contentMediaType")


@dataclass
class ViolationSummary:
    """The aggregate of all values that violated one keyword at one field path."""

    keyword: str
    record_count: int = 0
    record_counts_by_key: dict[str, int] = field(default_factory=dict)  # For unlisted keys.
    new_enum_values: dict[str, Any] = field(default_factory=dict)  # Keyed by canonical JSON.
    extreme_value: Any = None  # The value or size that exceeds a bound by the most.
    _profile: FieldProfile = field(default_factory=lambda: FieldProfile(depth=2))  # Depth 1 is a whole record.
    _buffered_values: list[Any] = field(default_factory=list)

    def add_record(self, violations: list[SchemaViolation]) -> None:
        """Add the violations of one record."""
        self.record_count += 1
        values = [violation.value for violation in violations]
        if self.keyword == ADDITIONAL_PROPERTIES:
            for key in {str(violation.key) for violation in violations}:
                if key in self.record_counts_by_key or len(self.record_counts_by_key) <= _MAX_NEW_KEYS:
                    self.record_counts_by_key[key] = self.record_counts_by_key.get(key, 0) + 1
            self._buffered_values += [{violation.key: violation.value} for violation in violations]
        elif self.keyword in ("type", "anyOf", "oneOf"):
            self._buffered_values += values
        elif self.keyword in ("enum", "const") and len(self.new_enum_values) <= _MAX_NEW_ENUM_VALUES:
            for value in values:
                if not _NON_ENUM_VALUE_PATTERN.search(text := encode_canonical_json(value)):
                    self.new_enum_values[text] = value
        elif self.keyword in _BOUND_SELECTORS:
            candidates = [len(value) for value in values] if self.keyword.endswith(SIZE_SUFFIXES) else values
            if self.extreme_value is not None:
                candidates.append(self.extreme_value)
            self.extreme_value = _BOUND_SELECTORS[self.keyword](candidates)
        if len(self._buffered_values) > _MAX_BUFFERED_VALUES:
            self.flush_profile()

    def flush_profile(self) -> FieldProfile:
        """Add the buffered values to the profile, which infers their types and structure, and return it."""
        self._profile.add_values(self._buffered_values)
        self._buffered_values = []
        return self._profile


class AppliedRemedy(NamedTuple):
    key: str | None  # The property that it concerns, or None for the subschema as a whole.
    description: str
    record_count: int


def apply_remedies(
    schema: Subschema, summary: ViolationSummary, key: str | None, *, is_closed: bool
) -> Iterator[AppliedRemedy]:
    """Edit `schema` in place to accept the values in `summary`, and yield each edit. There may be no reasonable one.

    Args:
        schema: The subschema that has the violated keyword.
        summary: The violations.
        key: The missing key for `required`, an empty string for a keyword under `propertyNames`, or else None.
        is_closed: Whether the contract has `closed: true`, which rejects unlisted keys in objects that list any.
    """
    if summary.keyword == ADDITIONAL_PROPERTIES:
        yield from _allow_unlisted_keys(schema, summary, is_closed)
    elif summary.keyword == "required" and key is not None:
        _make_optional(schema, key, is_closed)
        yield AppliedRemedy(key, "no longer require it", summary.record_count)
    elif (remedy := _REMEDIES_BY_KEYWORD.get(summary.keyword)) and (description := remedy(schema, summary)):
        yield AppliedRemedy(None, description if key is None else f"for its keys, {description}", summary.record_count)


def _make_optional(schema: Subschema, key: str, is_closed: bool) -> None:
    if key not in schema.get("required", ()):
        return
    schema["required"].remove(key)
    # Keep listing a key that only `required` listed, unless a first entry in `properties` would close the object.
    if "properties" in schema or not is_closed:
        schema.setdefault("properties", {}).setdefault(key, {})
    if not schema["required"]:  # Draft 4 does not allow an empty list.
        del schema["required"]


def _allow_unlisted_keys(schema: Subschema, summary: ViolationSummary, is_closed: bool) -> Iterator[AppliedRemedy]:
    profile = summary.flush_profile()
    profile.detect_maps()
    is_map = profile.map_values or len(summary.record_counts_by_key) > _MAX_NEW_KEYS
    if not is_map:
        for key, key_profile in profile.fields.items():
            schema.setdefault("properties", {}).setdefault(key, key_profile.build_schema())
            types = format_json_types(SchemaNode(key_profile.build_schema()).types)
            yield AppliedRemedy(key, f"add it as an optional field: {types}", summary.record_counts_by_key[key])
    elif not is_closed:  # A schema cannot override `closed`.
        schema["unevaluatedProperties" if "unevaluatedProperties" in schema else ADDITIONAL_PROPERTIES] = True
        description = "allow unlisted keys, because the new keys are data rather than field names"
        yield AppliedRemedy(None, description, summary.record_count)


def _widen_type(schema: Subschema, summary: ViolationSummary) -> str | None:
    if "type" not in schema:
        return None
    profile = summary.flush_profile()
    profile.detect_maps()
    declared_types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    observed_types = profile.get_type_names()
    types = list(dict.fromkeys([*declared_types, *observed_types]))
    if "number" in types:
        types = list(dict.fromkeys("number" if name == "integer" else name for name in types))
    schema["type"] = types[0] if len(types) == 1 else types
    if observed_types == ["array"] and "object" in declared_types and not profile.array_items:
        schema["maxItems"] = 0  # PHP encodes an empty object as `[]`. With this bound the object keeps its columns.
        return "also accept an empty list"
    return f"also accept {format_json_types(observed_types)}"


def _add_type_branches(schema: Subschema, summary: ViolationSummary) -> str:
    observed_types, branches = summary.flush_profile().get_type_names(), schema[summary.keyword]
    branches.extend([{"type": name} for name in observed_types if {"type": name} not in branches])
    return f"also accept {format_json_types(observed_types)}"


def _extend_enum(schema: Subschema, summary: ViolationSummary) -> str | None:
    new_values = summary.new_enum_values
    if not new_values or not schema.keys() & {"const", "enum"}:
        return None
    old_values = [schema.pop("const")] if "const" in schema else schema["enum"]
    if len(new_values) > _MAX_NEW_ENUM_VALUES:
        schema.pop("enum", None)
        types = sorted(SchemaNode({"enum": [*old_values, *new_values.values()]}).types)
        schema.setdefault("type", types[0] if len(types) == 1 else types)
        return f"drop its list of values, because the records have more than {_MAX_NEW_ENUM_VALUES} new values"
    old_texts = set(map(encode_canonical_json, old_values))
    schema["enum"] = [*old_values, *(value for text, value in new_values.items() if text not in old_texts)]
    return f"also allow {', '.join(new_values)}"


def _loosen_bound(schema: Subschema, summary: ViolationSummary) -> str:
    """Move the bound to the most extreme value, and make it inclusive."""
    select_loosest = _BOUND_SELECTORS[summary.keyword]
    keyword = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}.get(summary.keyword, summary.keyword)
    exclusive_bound = schema.pop(f"exclusive{keyword.capitalize()}", None)  # A boolean in draft 4.
    old_bounds: list[Any] = [
        bound for bound in (schema.get(keyword), exclusive_bound) if get_json_type(bound) in ("integer", "number")
    ]
    schema[keyword] = select_loosest([summary.extreme_value, *old_bounds])
    return f"{'raise' if select_loosest is max else 'lower'} `{keyword}` to {json.dumps(schema[keyword])}"


def _remove_keyword(schema: Subschema, summary: ViolationSummary) -> str | None:
    if summary.keyword not in schema:
        return None
    value = schema.pop(summary.keyword)
    return f"drop `{summary.keyword}`" if isinstance(value, dict | bool) else f"drop `{summary.keyword}: {value}`"


# Each function edits the subschema and returns a description, or returns None if it made no edit.
_REMEDIES_BY_KEYWORD: dict[str, Callable[[Subschema, ViolationSummary], str | None]] = {
    "type": _widen_type,
    **dict.fromkeys(("anyOf", "oneOf"), _add_type_branches),
    **dict.fromkeys(("enum", "const"), _extend_enum),
    **dict.fromkeys(_BOUND_SELECTORS, _loosen_bound),
    **dict.fromkeys(_REMOVABLE_KEYWORDS, _remove_keyword),
}
