"""Compares the JSON Schemas of two contracts, and assigns a version step to each difference.

A *step* is the part of the semantic version that a change increments: `patch`, `minor` or `major`.
A step below MAJOR guarantees that every previously valid record is still valid. There is one exception, as in every
schema registry: listing a new field in an open object is MINOR, although a producer may already send that key with
another type.

The schemas are compared in normal form, a draft-independent vocabulary that adds the keywords `annotations` (no effect
on validity), `assertions` (present or absent), `conditions` (if/then/else triples) and `opaque` (not analyzed).
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from typing import Any, NamedTuple

from readiness.common.text import join_truncated
from readiness.contract.contract import Contract
from readiness.contract.paths import format_path
from readiness.contract.schema_tree import FieldPath, PathSegment, SchemaNode, Wildcard, get_property_schemas
from readiness.contract.schemas import JsonSchema
from readiness.contract.versions.changes import ContractChange, VersionStep, get_largest_step, get_step_rank
from readiness.contract.versions.json_values import encode_canonical_json, format_json_types
from readiness.contract.versions.normal_form import SIZE_SUFFIXES, NormalizedSchema

IN_CONDITION_SUFFIX = "inside a condition"
_MAX_LISTED_VALUES = 8


class _Reference(NamedTuple):
    uri: str
    is_in_condition: bool


@dataclass(frozen=True)
class _ComparisonContext:
    """The position of a comparison within the two schemas."""

    old_contract: Contract
    new_contract: Contract
    path: FieldPath
    old_node: SchemaNode  # Everything that the old schema specifies at `path`, in any alternative.
    reference_paths: dict[_Reference, FieldPath]  # Shared by all contexts: each `$ref` so far, and its first path.
    is_in_condition: bool = False  # Under `not`, `if` and the like, a looser subschema can reject more records.

    def enter_child(self, segment: PathSegment) -> _ComparisonContext:
        if isinstance(segment, str):
            child = self.old_node.fields.get(segment, self.old_node.values)
        else:
            child = self.old_node.items if segment is Wildcard.ITEM else self.old_node.values
        return replace(self, path=(*self.path, segment), old_node=child)

    def enter_condition(self) -> _ComparisonContext:
        return replace(self, is_in_condition=True)

    def make_change(self, step: VersionStep, sentence: str) -> ContractChange:
        if self.is_in_condition and step != "patch":
            step, sentence = "major", f"{sentence}, {IN_CONDITION_SUFFIX}"
        # A contract formats a key that it does not list as `*`, so use the contract that lists more of the path.
        paths = [format_path(contract.schema_tree, self.path) for contract in (self.new_contract, self.old_contract)]
        return ContractChange(path=min(paths, key=lambda path: path.count("*")), step=step, sentence=sentence)

    def make_unproven_change(self, keyword: str) -> ContractChange:
        return self.make_change("major", f"changed under `{keyword}` in a way that cannot be shown safe")


def compare_schemas(old: Contract, new: Contract) -> list[ContractChange]:
    """Return the distinct changes between the schemas of `old` and `new`."""
    old_schema, new_schema = NormalizedSchema(old.schemas), NormalizedSchema(new.schemas)
    root_context = _ComparisonContext(old, new, (), SchemaNode(old_schema.root), reference_paths={})
    changes = list(_compare_subschemas(old_schema.root, new_schema.root, root_context))
    visited_references: set[_Reference] = set()
    while pending_references := root_context.reference_paths.keys() - visited_references:
        reference = min(pending_references)
        visited_references.add(reference)
        old_target, new_target = (schema.resolve_reference(reference.uri) for schema in (old_schema, new_schema))
        context = replace(
            root_context,
            path=root_context.reference_paths[reference],
            old_node=SchemaNode(old_target),
            is_in_condition=reference.is_in_condition,
        )
        target_changes = list(_compare_subschemas(old_target, new_target, context))
        # Most changes to a recursive schema were already reported above the `$ref`.
        if get_step_rank(get_largest_step(target_changes)) > get_step_rank(get_largest_step(changes)):
            changes += target_changes
    return list(dict.fromkeys(changes))


def format_type_change(old_types: frozenset[str], new_types: frozenset[str]) -> str:
    """Describe the change between two sets of JSON type names."""
    if old_types ^ new_types == {"null"}:
        return "may now be null" if "null" in new_types else "may no longer be null"
    return f"was {format_json_types(old_types)}, is now {format_json_types(new_types)}"


def _compare_subschemas(
    old_schema: JsonSchema, new_schema: JsonSchema, context: _ComparisonContext
) -> Iterator[ContractChange]:
    old, new = SchemaNode(old_schema), SchemaNode(new_schema)
    if not old.types or not new.types:  # A schema without types accepts no value.
        if new.types:
            yield context.make_change("minor", "now allowed")
        elif old.types:
            yield context.make_change("major", "no longer allowed")
        return
    if old.types != new.types:
        yield context.make_change("major", format_type_change(old.types, new.types))
    yield from _compare_allowed_values(old, new, context)
    yield from _compare_bounds(old, new, context)
    yield from _compare_multiples(old, new, context)
    yield from _compare_assertions(old, new, context)
    yield from _compare_annotations(old, new, context)
    yield from _compare_alternatives(old, new, context)
    yield from _compare_opaque_keywords_and_references(old, new, context)
    yield from _compare_conditions(old, new, context)
    if "object" in old.types & new.types:
        yield from _compare_listed_properties(old, new, context)
        yield from _compare_unlisted_properties(old, new, context)
    if "array" in old.types & new.types:
        yield from _compare_items(old, new, context)


def _get_values(node: SchemaNode, keyword: str) -> list[Any]:
    """Return the value of `keyword` in each subschema that always applies at `node`."""
    return [schema[keyword] for schema in node.unconditional_schemas if keyword in schema]


def _get_flattened_values(node: SchemaNode, keyword: str) -> list[Any]:
    """Return the list items, or the mapping keys, of all values of `keyword`."""
    return [item for items in _get_values(node, keyword) for item in items]


def _get_allowed_values(node: SchemaNode) -> set[str] | None:
    """Return the values that `enum` and `const` allow, as canonical JSON, or None if neither keyword applies."""
    enums = [*_get_values(node, "enum"), *([value] for value in _get_values(node, "const"))]
    return set.intersection(*(set(map(encode_canonical_json, values)) for values in enums)) if enums else None


def _format_values(values: Iterable[str]) -> str:
    return join_truncated(sorted(values), _MAX_LISTED_VALUES)


def _compare_allowed_values(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    old_values, new_values = _get_allowed_values(old), _get_allowed_values(new)
    if old_values is not None and new_values is not None:
        if removed_values := old_values - new_values:
            yield context.make_change("major", f"no longer allows {_format_values(removed_values)}")
        if added_values := new_values - old_values:
            yield context.make_change("minor", f"now also allows {_format_values(added_values)}")
    elif new_values is not None:
        yield context.make_change("major", f"now allows only {_format_values(new_values)}")
    elif old_values is not None:
        yield context.make_change("minor", "is no longer limited to a list of values")


class _Bound(NamedTuple):
    tightness: tuple[float, bool]  # The value (negated for an upper bound), and whether it is exclusive.
    description: str


def _get_tightest_bound(node: SchemaNode, keywords: tuple[str, ...]) -> _Bound:
    """Return the tightest bound among `keywords`: an inclusive keyword, then its exclusive variant if it has one."""
    inclusive_keyword = keywords[0]
    sign = 1 if inclusive_keyword.startswith("min") else -1
    bounds = [
        _Bound((sign * value, keyword != inclusive_keyword), f"{keyword} {value}")
        for keyword in keywords
        for value in _get_values(node, keyword)
    ]
    is_minimum_size = sign == 1 and inclusive_keyword.endswith(SIZE_SUFFIXES)
    return max(bounds, default=_Bound((0 if is_minimum_size else -math.inf, False), f"no {inclusive_keyword}"))


def _compare_bounds(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    size_keywords = [(f"{prefix}{suffix}",) for suffix in SIZE_SUFFIXES for prefix in ("min", "max")]
    for keywords in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"), *size_keywords]:
        old_bound, new_bound = _get_tightest_bound(old, keywords), _get_tightest_bound(new, keywords)
        if new_bound.tightness > old_bound.tightness:
            yield context.make_change("major", f"tightened from {old_bound.description} to {new_bound.description}")
        elif new_bound.tightness < old_bound.tightness:
            yield context.make_change("minor", f"loosened from {old_bound.description} to {new_bound.description}")


def _compare_multiples(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    old_divisors, new_divisors = (set(_get_values(node, "multipleOf")) for node in (old, new))
    for divisor in sorted(new_divisors - old_divisors):
        is_implied = any(Fraction(str(old_divisor)) % Fraction(str(divisor)) == 0 for old_divisor in old_divisors)
        yield context.make_change("minor" if is_implied else "major", f"must now be a multiple of {divisor}")
    for divisor in sorted(old_divisors - new_divisors):
        yield context.make_change("minor", f"need no longer be a multiple of {divisor}")


def _compare_assertions(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    old_assertions, new_assertions = (set(_get_flattened_values(node, "assertions")) for node in (old, new))
    for assertion in sorted(new_assertions - old_assertions):
        yield context.make_change("major", f"must now {assertion}")
    for assertion in sorted(old_assertions - new_assertions):
        yield context.make_change("minor", f"need no longer {assertion}")


def _compare_annotations(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    if changed_keys := {f"`{key}`" for key, _ in _get_annotations(old) ^ _get_annotations(new)}:
        yield context.make_change("patch", f"{_format_values(changed_keys)} changed")


def _get_annotations(node: SchemaNode) -> set[tuple[str, str]]:
    mappings = _get_values(node, "annotations")
    return {(key, encode_canonical_json(value)) for mapping in mappings for key, value in mapping.items()}


def _compare_opaque_keywords_and_references(
    old: SchemaNode, new: SchemaNode, context: _ComparisonContext
) -> Iterator[ContractChange]:
    """Report any difference as MAJOR, and queue the targets of unchanged references for `compare_schemas`."""
    old_constraints, new_constraints = (set(_get_flattened_values(node, "opaque")) for node in (old, new))
    for keyword, _ in sorted(old_constraints ^ new_constraints):
        yield context.make_unproven_change(keyword)
    if sorted(_get_values(old, "$ref")) != sorted(_get_values(new, "$ref")):
        yield context.make_unproven_change("$ref")
    else:
        for uri in _get_values(old, "$ref"):
            context.reference_paths.setdefault(_Reference(uri, context.is_in_condition), context.path)


def _compare_conditions(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    condition_context = context.enter_condition()
    contexts = {"not": condition_context, "contains": condition_context.enter_child(Wildcard.ITEM)}
    for keyword, keyword_context in contexts.items():
        old_schemas, new_schemas = _get_values(old, keyword), _get_values(new, keyword)
        if len(old_schemas) != len(new_schemas):
            yield context.make_unproven_change(keyword)
            continue
        for old_schema, new_schema in zip(old_schemas, new_schemas, strict=True):
            yield from _compare_subschemas(old_schema, new_schema, keyword_context)
    old_conditions, new_conditions = (_get_flattened_values(node, "conditions") for node in (old, new))
    if len(old_conditions) != len(new_conditions):
        action = "added" if len(new_conditions) > len(old_conditions) else "removed"
        yield context.make_change("major", f"a condition or dependency was {action}")
        return
    for (old_if, old_then, old_else), (new_if, new_then, new_else) in zip(old_conditions, new_conditions, strict=True):
        yield from _compare_subschemas(old_if, new_if, condition_context)
        yield from _compare_subschemas(old_then, new_then, context)
        yield from _compare_subschemas(old_else, new_else, context)


def _compare_alternatives(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    for keyword in ("anyOf", "oneOf"):
        old_groups, new_groups = _get_values(old, keyword), _get_values(new, keyword)
        if len(old_groups) != len(new_groups):
            yield context.make_unproven_change(keyword)
            continue
        for old_branches, new_branches in zip(old_groups, new_groups, strict=True):
            # If two branches of a `oneOf` can both match, widening one of them can reject a record.
            may_overlap = keyword == "oneOf" and not all(
                _are_disjoint(left, right) for left, right in combinations(map(SchemaNode, new_branches), 2)
            )
            if not may_overlap and not context.is_in_condition:
                yield from _compare_closest_branches(old_branches, new_branches, context)
            elif len(old_branches) != len(new_branches):
                yield context.make_unproven_change(keyword)
            else:
                for old_branch, new_branch in zip(old_branches, new_branches, strict=True):
                    yield from _compare_subschemas(old_branch, new_branch, context.enter_condition())


def _compare_closest_branches(
    old_branches: list[JsonSchema], new_branches: list[JsonSchema], context: _ComparisonContext
) -> Iterator[ContractChange]:
    """Compare each old branch with the most similar new branch, then report the unmatched new branches."""
    new_texts = [encode_canonical_json(branch) for branch in new_branches]
    matched_indexes = set()
    for branch in old_branches:
        old_text = encode_canonical_json(branch)
        candidate_indexes = [new_texts.index(old_text)] if old_text in new_texts else range(len(new_branches))
        diffs = {index: list(_compare_subschemas(branch, new_branches[index], context)) for index in candidate_indexes}
        best_index = min(diffs, key=lambda index: (get_step_rank(get_largest_step(diffs[index])), len(diffs[index])))
        matched_indexes.add(best_index)
        yield from diffs[best_index]
    required_sets = [node.required for node in map(SchemaNode, old_branches) if "object" in node.types]
    always_required = frozenset.intersection(*required_sets) if required_sets else frozenset()
    added_nodes = [SchemaNode(branch) for index, branch in enumerate(new_branches) if index not in matched_indexes]
    for added_node in added_nodes:
        yield context.make_change("minor", "has a new alternative")
        if "object" in added_node.types:
            for name in sorted(always_required - added_node.required - context.old_node.required):
                yield context.enter_child(name).make_change("major", "is no longer required")


def _are_disjoint(left: SchemaNode, right: SchemaNode) -> bool:
    """Return True only if no value matches both: their types, allowed values or a required property are disjoint."""
    common_types = left.types & right.types
    left_values, right_values = _get_allowed_values(left), _get_allowed_values(right)
    if not common_types or (left_values is not None and right_values is not None and not left_values & right_values):
        return True
    return common_types == {"object"} and any(
        _are_disjoint(SchemaNode(_get_property_schema(left, name)), SchemaNode(_get_property_schema(right, name)))
        for name in left.required & right.required
    )


def _get_property_schema(node: SchemaNode, name: str) -> dict[str, Any]:
    """Return the conjunction of the subschemas that always apply to the property `name`."""
    parents = node.unconditional_schemas
    return {"allOf": [schema for parent in parents for schema in get_property_schemas(parent, name) or [True]]}


def _compare_listed_properties(
    old: SchemaNode, new: SchemaNode, context: _ComparisonContext
) -> Iterator[ContractChange]:
    old_names, new_names = ([*_get_flattened_values(node, "properties"), *sorted(node.required)] for node in (old, new))
    # `closed: true` in `contract.yaml` applies only to objects that list at least one property.
    if (
        context.old_contract.spec.closed
        and context.new_contract.spec.closed
        and _get_flattened_values(new, "properties")
        and not any(schema.get("properties") for schema in context.old_node.possible_schemas)
    ):
        yield context.make_change("major", "now lists its keys, so `closed` rejects any other")
    for name in dict.fromkeys([*old_names, *new_names]):
        child_context, is_required = context.enter_child(name), name in new.required
        old_schema, new_schema = _get_property_schema(old, name), _get_property_schema(new, name)
        if name not in new_names:
            yield child_context.make_change("major", "removed")
        elif name not in old_names and _is_undescribed(name, context.old_node) and SchemaNode(new_schema).types:
            if is_required:
                yield child_context.make_change("major", "added, required")
            else:
                yield child_context.make_change("minor", "added, optional")
        else:
            if (name in old.required) != is_required:
                yield child_context.make_change("major", "is now required" if is_required else "is no longer required")
            elif name not in old_names:
                yield child_context.make_change("minor", "is now listed")
            yield from _compare_subschemas(old_schema, new_schema, child_context)


def _is_undescribed(name: str, node: SchemaNode) -> bool:
    """Return True if every alternative of `node` either rejects the property `name` or does not constrain it."""
    schemas = [schema for parent in node.possible_schemas for schema in get_property_schemas(parent, name)]
    return name not in node.fields and all(schema in (True, False, {}) for schema in schemas)


def _compare_unlisted_properties(
    old: SchemaNode, new: SchemaNode, context: _ComparisonContext
) -> Iterator[ContractChange]:
    old_patterns, new_patterns = (set(_get_flattened_values(node, "patternProperties")) for node in (old, new))
    if old_patterns != new_patterns:
        yield context.make_unproven_change("patternProperties")
        return
    old_groups, new_groups = _group_by_key_selector(old), _group_by_key_selector(new)
    for selector in old_groups | new_groups:
        old_schemas, new_schemas = old_groups.get(selector, []), new_groups.get(selector, [])
        if not isinstance(selector, frozenset) or (False in old_schemas) == (False in new_schemas):
            yield from _compare_wildcard_schemas(old_schemas, new_schemas, context, Wildcard.VALUE)
        elif False in new_schemas:
            yield context.make_change("major", "unlisted keys are now rejected")
        else:
            yield context.make_change("minor", "unlisted keys are now allowed")
    old_names, new_names = ({"type": "string", "allOf": _get_values(node, "propertyNames")} for node in (old, new))
    for change in _compare_subschemas(old_names, new_names, context):
        yield change.model_copy(update={"sentence": f"each key: {change.sentence}"})


def _group_by_key_selector(node: SchemaNode) -> dict[str | frozenset[str], list[JsonSchema]]:
    """Group `patternProperties` by pattern, and `additionalProperties` by the set of patterns that it excludes."""
    groups: dict[str | frozenset[str], list[JsonSchema]] = {}
    for parent in node.unconditional_schemas:
        schemas_by_pattern = parent.get("patternProperties", {})
        for pattern, schema in schemas_by_pattern.items():
            groups.setdefault(pattern, []).append(schema)
        groups.setdefault(frozenset(schemas_by_pattern), []).append(parent.get("additionalProperties", True))
    return groups


def _compare_items(old: SchemaNode, new: SchemaNode, context: _ComparisonContext) -> Iterator[ContractChange]:
    max_prefix_length = max(map(len, _get_values(old, "prefixItems") + _get_values(new, "prefixItems")), default=0)
    for index in range(max_prefix_length + 1):  # The last index represents all items after the prefixes.
        old_schemas, new_schemas = _get_item_schemas(old, index), _get_item_schemas(new, index)
        yield from _compare_wildcard_schemas(old_schemas, new_schemas, context, Wildcard.ITEM)


def _get_item_schemas(node: SchemaNode, index: int) -> list[JsonSchema]:
    return [
        parent["prefixItems"][index] if index < len(parent.get("prefixItems", ())) else parent.get("items", True)
        for parent in node.unconditional_schemas
    ]


def _compare_wildcard_schemas(
    old_schemas: list[JsonSchema], new_schemas: list[JsonSchema], context: _ComparisonContext, wildcard: Wildcard
) -> Iterator[ContractChange]:
    """Compare the schemas of list items or map values. The recursion ends where neither side has a constraint."""
    if any(schema is not True for schema in old_schemas + new_schemas):
        yield from _compare_subschemas({"allOf": old_schemas}, {"allOf": new_schemas}, context.enter_child(wildcard))
