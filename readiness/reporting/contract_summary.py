"""Describe what a contract and a dataset's settings require, for a reader who has seen neither.

A *copy* is one occurrence of a record, and its *availability* is the time of its first ingestion. A *quiet* day was
read and had no records. In each text, code goes between backticks.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import jsonschema_rs

from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.schema_tree import FieldPath, SchemaNode, get_json_type
from readiness.contract.spec import RegisteredField, RuleSpec
from readiness.model.check_settings import CheckSettings
from readiness.reporting.formatting import format_duration
from readiness.validation.finding_texts import describe_allowed_types, describe_constraint

_CONSTRAINT_KEYWORDS = (
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("format", "pattern", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_RULE_OUTCOMES = {
    "reject": "excluded",
    "incomplete": "kept and marked incomplete",
    "warn": "kept with a warning",
    "info": "kept with a note",
}


class GateTopic(NamedTuple):
    name: str
    subject: str  # What is examined.
    effect: str  # What happens to a record.


class FieldDescription(NamedTuple):
    path: str
    type_name: str
    allowed_values: list[str]  # Alternatives. Empty if every value of the type is allowed.
    empty_forms: list[str]  # The ways in which the field may be empty.
    registry_entry: RegisteredField  # From the contract's `fields` key. Empty if the field is not registered.


def list_gate_topics(contract: Contract) -> list[GateTopic]:
    """Return what validation examines under `contract`, and what it does to a record."""
    spec = contract.spec
    rules_by_topic: dict[str, list[RuleSpec]] = {"Time": [], "Missing is not zero": [], "incomplete": [], "other": []}
    for rule, _ in contract.rules:
        code = contract.codes[rule.code]
        rules_by_topic.get(code.level, rules_by_topic.get(code.family, rules_by_topic["other"])).append(rule)

    def make_topic(name: str, subject: str, effect: str, rules: list[RuleSpec]) -> GateTopic:
        if not rules:
            return GateTopic(name, subject or "The contract has no such rule.", effect or "Nothing.")
        levels = {contract.codes[rule.code].level for rule in rules}
        outcomes = [outcome for level, outcome in _RULE_OUTCOMES.items() if level in levels]
        rule_effect = f"A record that violates a rule is {', or '.join(outcomes)}."
        rule_subject = f"{format_count(len(rules), 'rule')}, such as `{rules[0].name}`."
        return GateTopic(
            name, f"{subject} Also {rule_subject}" if subject else rule_subject, f"{effect} {rule_effect}".lstrip()
        )

    time_paths = [f"`{field.path}`" for field in (spec.event_time, spec.assembled_at) if field]
    return [
        GateTopic(
            "Types",
            "Each field's type and allowed values, the required keys, and the size limits.",
            'A record that differs is excluded. Nothing is coerced: the JSON text `"5"` is not a number.',
        ),
        _describe_allowlist(contract),
        make_topic(
            "Times and order",
            f"The time in {' and '.join(time_paths)}." if time_paths else "",
            "A record with an invalid time is excluded." if time_paths else "",
            rules_by_topic["Time"],
        ),
        make_topic("Consistency", "", "", rules_by_topic["other"]),
        make_topic(
            "Missing is not zero",
            "Null and absent values, and days without a source.",
            "Null stays null, or excludes the record where it is not allowed. A day that was not read has no count.",
            rules_by_topic["Missing is not zero"],
        ),
        _describe_duplicates(contract),
        make_topic(
            "Cut short and damaged",
            "Lines that cannot be parsed, and files that cannot be read.",
            "A damaged line is counted and located, and no part of it is used.",
            rules_by_topic["incomplete"],
        ),
        GateTopic(
            "Availability",
            "The time at which each record was first ingested.",
            "It is stored and never moves. A record without one is kept, but is in no as-of snapshot.",
        ),
        GateTopic(
            "Provenance",
            "The supplier's label, measured or synthetic." + " Ids that are a counter." * spec.random_ids,
            "The label is recorded, and not verified." + " A counter in measured data warns." * spec.random_ids,
        ),
    ]


def _describe_allowlist(contract: Contract) -> GateTopic:
    subject = "Keys that the schema does not list."
    objects_are_closed = [
        contract.spec.closed
        or any(
            schema.get(keyword) is False
            for schema in node.unconditional_schemas
            for keyword in ("additionalProperties", "unevaluatedProperties")
        )
        for _, node in contract.schema_tree.walk()
        if node.kind == "struct"
    ]
    if all(objects_are_closed):
        return GateTopic("Allowlist", subject, "The record is excluded, and the key is never shown.")
    if any(objects_are_closed):
        return GateTopic("Allowlist", subject, "The record is excluded if the key is in a closed object, else kept.")
    return GateTopic(
        "Allowlist", subject, "The record is kept, since the objects are open. `closed: true` excludes it."
    )


def _describe_duplicates(contract: Contract) -> GateTopic:
    spec = contract.spec
    if not spec.id:
        return GateTopic("Duplicates", "The contract has no `id`.", "Records are not compared by id.")
    effect = "Identical copies count once. If the contents differ, every copy is excluded."
    if contract.has_versions:
        effect = "Identical copies count once. The latest valid version is kept, and supersedes the others."
    if contract.ignored_paths:
        effect += " The fields in `ignore_fields` are not compared."
    return GateTopic("Duplicates", f"Records with the same {', '.join(f'`{path}`' for path in spec.id)}.", effect)


def list_tolerances(settings: CheckSettings) -> dict[str, str]:
    """Return what each of the dataset's settings lets a day have without failing, by the setting's name."""
    policy = settings.policy
    tolerances = {
        f"tolerate.{name}": f"A failing share of up to {share * 100:g}% only warns."
        for name, share in policy.tolerated_shares.items()
    } or {"tolerate": "None: one rejected record or damaged line fails its day."}
    tolerances["missing"] = f"A day without a file {'does not fail' if policy.allows_missing else 'fails'}."
    if not settings.has_dated_files:
        tolerances["missing"] = f"A missing file {'does not fail' if policy.allows_missing else 'fails'} its day."
    for key, noun, count in (
        ("files", "file", policy.min_file_count),
        ("min_records", "record", policy.min_record_count),
    ):
        if count:
            tolerances[f"expect.{key}"] = f"A day needs at least {format_count(count, noun)}."
    grace = f"{format_duration(settings.grace.total_seconds())} after " if settings.grace else ""
    tolerances["grace"] = f"A day is pending until {grace}its end, in {settings.timezone}."
    effect = {"off": "is not looked for", "warn": "only warns", "fail": "fails its day"}[policy.anomalies.level]
    return tolerances | {"anomalies": f"An anomaly {effect}."}


def list_fields(contract: Contract) -> list[FieldDescription]:
    """Describe each leaf field of the contract's schema, and each list or map that has a constraint."""
    fields = []
    for path, node in contract.schema_tree.walk():
        allowed_values = _list_allowed_values(node)
        if path and (allowed_values or not node.get_children()):
            fields.append(
                FieldDescription(
                    contract.format_path(path),
                    node.kind,
                    allowed_values,
                    list(_iterate_empty_forms(contract, path, node)),
                    contract.registry.get(path, RegisteredField()),
                )
            )
    return fields


def _list_allowed_values(node: SchemaNode) -> list[str]:
    schemas = node.unconditional_schemas
    if option_lists := [options for schema in schemas if (options := _get_options(schema)) is not None]:
        shared_options = [option for option in option_lists[0] if all(option in others for others in option_lists)]
        return [
            json.dumps(option, ensure_ascii=False, default=float) for option in shared_options if option is not None
        ]
    constraints = list(dict.fromkeys(text for schema in schemas for text in _iterate_constraints(node, schema)))
    for branches in (schema[keyword] for schema in schemas for keyword in ("anyOf", "oneOf") if keyword in schema):
        branch_nodes = [branch for branch in map(SchemaNode, branches) if branch.types - {"null"}]
        branch_values = list(map(_list_allowed_values, branch_nodes))
        if any(branch_values) and True not in branches:  # `true` allows what the other branches do not.
            return [
                ", ".join([value, *constraints])
                for branch, values in zip(branch_nodes, branch_values, strict=True)
                for value in values or [f"any {describe_allowed_types(set(branch.types))}"]
            ]
    return [", ".join(constraints)] if constraints else []


def _get_options(schema: dict[str, Any]) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _iterate_constraints(node: SchemaNode, schema: dict[str, Any]) -> Iterator[str]:
    for keyword in _CONSTRAINT_KEYWORDS:
        argument = schema.get(keyword)
        if argument is None or isinstance(argument, bool) or (keyword == "maxItems" and node.accepts_empty_list):
            continue
        exclusive_keyword = f"exclusive{keyword.title()}"  # In draft 4, it is a flag on `minimum` or `maximum`.
        yield describe_constraint(exclusive_keyword if schema.get(exclusive_keyword) is True else keyword, argument)
    if isinstance(key_schema := schema.get("propertyNames"), dict):
        yield from [f"keys: {', '.join(keys)}"] if (keys := _list_allowed_values(SchemaNode(key_schema))) else ()


def _iterate_empty_forms(contract: Contract, path: FieldPath, node: SchemaNode) -> Iterator[str]:
    tree = contract.schema_tree
    if path not in contract.id_paths:
        if "null" in node.types:
            yield "null"
        is_optional = [
            isinstance(key, str) and key not in tree.get_node(path[:index]).required for index, key in enumerate(path)
        ]
        if any(is_optional):
            yield "absent" if is_optional[-1] else "absent with its parent"
    for name, value in (("empty text", ""), ("no items", []), ("no keys", {})):
        # The schema may be of an earlier draft, or refer to a definition outside it.
        with suppress(ValueError, jsonschema_rs.ReferencingError):
            is_allowed_type = get_json_type(value) in node.types and not (value == [] and node.accepts_empty_list)
            if is_allowed_type and jsonschema_rs.is_valid(node.schema, value, validate_formats=True, offline=True):
                yield name
