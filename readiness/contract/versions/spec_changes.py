"""Compares the specs (the keys of `contract.yaml`) of two contracts, and assigns a version step to each difference.

A *step* is the part of the semantic version that a change increments. A change that can reject a previously valid
record or break a consumer is MAJOR. The *registry* is the field metadata under `fields`. A rule is a SQL condition, and
the `level` of its finding code says whether a violation rejects the record.
"""

from collections.abc import Iterator

import pyarrow as pa

from readiness.contract.contract import Contract
from readiness.contract.expressions import evaluate_expressions
from readiness.contract.identity import get_identity
from readiness.contract.spec import AggregateSpec, ContractSpec, RecordLimits, RegisteredField, RuleSpec, TimeField
from readiness.contract.versions.affected_paths import add_consumers
from readiness.contract.versions.changes import ContractChange, VersionStep, format_value_change
from readiness.contract.versions.extension import SpecComparator, load_profile_comparators
from readiness.contract.versions.time_fields import TIME_KEYS, resolve_time_field

_AnyRule = RuleSpec | AggregateSpec
_CHECK_ATTRIBUTES = ("check", "each", "by")
# These keys only name the contract, or take effect through the schema or another key and are compared there.
_SKIPPED_KEYS = ("name", "version", "extends", "schema_file", "draft", "zone", "units")
# The step and description of a change, by key and new value.
_OPTION_CHANGES: dict[tuple[str, object], tuple[VersionStep, str]] = {
    ("closed", True): ("major", "unlisted keys are now rejected"),
    ("closed", False): ("minor", "unlisted keys are now left to the schema"),
    ("whole_numbers", "strict"): ("major", "1.0 is no longer an integer"),
    ("whole_numbers", "draft"): ("minor", "whether 1.0 is an integer is now left to the schema's draft"),
    ("random_ids", True): ("minor", "sequential ids now raise `RD-W-SYNTH-MARK`"),
    ("random_ids", False): ("minor", "sequential ids no longer raise `RD-W-SYNTH-MARK`"),
}


def compare_specs(old: Contract, new: Contract) -> Iterator[ContractChange]:
    """Yield the changes between the specs of `old` and `new`. Any change to a key without a comparator is MAJOR."""
    comparators = load_profile_comparators() | _CORE_COMPARATORS
    for key in type(new.spec).model_fields | ContractSpec.model_fields:
        if key in comparators:
            yield from (add_consumers(change, old, new, key) for change in comparators[key](old, new, key))
        elif key not in _SKIPPED_KEYS and getattr(old.spec, key, None) != getattr(new.spec, key, None):
            yield add_consumers(ContractChange(path=key, step="major", sentence="changed"), old, new, key)


def differs_beyond_whitespace(old_text: str | None, new_text: str | None) -> bool:
    """Return True if the texts differ in more than spacing and line wrapping. None equals the empty text."""
    return (old_text or "").split() != (new_text or "").split()


def _compare_ids(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    if old.id_paths != new.id_paths:
        sentence = format_value_change(", ".join(old.spec.id), ", ".join(new.spec.id))
        yield ContractChange(path=key, step="major", sentence=sentence)


def _compare_duplicates(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    old_values, new_values = _describe_duplicates(old), _describe_duplicates(new)
    for name, old_value in old_values.items():
        if old_value != new_values[name]:
            sentence = format_value_change(old_value, new_values[name])
            yield ContractChange(path=f"{key}.{name}", step="major", sentence=sentence)


def _describe_duplicates(contract: Contract) -> dict[str, str]:
    identity = get_identity(contract)
    latest_by = "{arrival: true}" if identity.keep_rule == "arrival" else ""
    if source := identity.version_source:
        latest_by = " in ".join(filter(None, (contract.format_path(source.path), source.time_format, source.zone)))
    return {
        "ignore_fields": ", ".join(sorted(map(contract.format_path, identity.ignored_paths))),
        "latest_by": latest_by,
    }


def _compare_time_fields(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    old_field, new_field = resolve_time_field(old, key), resolve_time_field(new, key)
    if old_field != new_field:
        sentence = format_value_change(_format_time_field(old_field), _format_time_field(new_field))
        yield ContractChange(path=key, step="major", sentence=sentence)


def _format_time_field(field: TimeField | None) -> str:
    return " in ".join(filter(None, (field.path, field.unit, field.format, field.zone))) if field else ""


def _compare_guards(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    if old.spec.guard != new.spec.guard:
        yield ContractChange(path=key, step="major", sentence=format_value_change(old.spec.guard, new.spec.guard))


def _compare_options(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    if getattr(old.spec, key) != (new_value := getattr(new.spec, key)):
        step, sentence = _OPTION_CHANGES.get((key, new_value), ("major", "changed"))
        yield ContractChange(path=key, step=step, sentence=sentence)


def _compare_limits(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    for name in RecordLimits.model_fields:
        path, old_limit, new_limit = f"{key}.{name}", getattr(old.spec.limits, name), getattr(new.spec.limits, name)
        if new_limit > old_limit:
            yield ContractChange(path=path, step="minor", sentence=f"raised from {old_limit:,} to {new_limit:,}")
        elif new_limit < old_limit:
            yield ContractChange(path=path, step="major", sentence=f"lowered from {old_limit:,} to {new_limit:,}")


def _compare_registries(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Compare the metadata of each field, such as its unit and meaning."""
    common_paths = dict(old.schema_tree.walk()).keys() & dict(new.schema_tree.walk()).keys()
    for path in old.registry | new.registry:
        if path not in common_paths:  # The schema comparison reports added and removed fields.
            continue
        old_field, new_field = old.registry.get(path, RegisteredField()), new.registry.get(path, RegisteredField())
        for attribute in RegisteredField.model_fields:
            old_value, new_value = getattr(old_field, attribute), getattr(new_field, attribute)
            if attribute == "consumers":
                if set(old_value) != set(new_value):
                    sentence = f"consumers {format_value_change(', '.join(old_value), ', '.join(new_value))}"
                    yield ContractChange(path=new.format_path(path), step="patch", sentence=sentence)
            elif differs_beyond_whitespace(old_value, new_value):
                # Setting an attribute for the first time contradicts nothing that consumers relied on.
                step_if_unset: VersionStep = "patch" if attribute in ("unit", "meaning") else "minor"
                yield ContractChange(
                    path=new.format_path(path),
                    step="major" if old_value else step_if_unset,
                    sentence=f"{attribute} {format_value_change(old_value, new_value)}",
                )


def _compare_codes(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Report each change to a finding code as PATCH. A changed level is also reported for the rules that use it."""
    old_codes, new_codes = old.spec.codes, new.spec.codes
    for code in old_codes | new_codes:
        if old_codes.get(code) != new_codes.get(code):
            sentence = "declared" if code not in old_codes else "changed" if code in new_codes else "no longer declared"
            yield ContractChange(path=f"{key}.{code}", step="patch", sentence=sentence)


def _compare_rules(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Match the rules, or the aggregates, by name or, to detect a rename, by their check."""
    unmatched_rules: dict[str, _AnyRule] = {rule.name: rule for rule in getattr(old.spec, key)}
    new_names = {rule.name for rule in getattr(new.spec, key)}
    for new_rule in getattr(new.spec, key):
        old_name = new_rule.name
        if old_name not in unmatched_rules:
            former_names = (
                name
                for name, old_rule in unmatched_rules.items()
                if name not in new_names and _normalize_check(old, old_rule) == _normalize_check(new, new_rule)
            )
            old_name = next(former_names, old_name)
        for step, sentence in _compare_rule_pair(old, unmatched_rules.pop(old_name, None), new, new_rule):
            yield ContractChange(path=f"{key}.{new_rule.name}", step=step, sentence=sentence)
    for name in unmatched_rules:
        yield ContractChange(path=f"{key}.{name}", step="minor", sentence="removed")


def _compare_rule_pair(
    old: Contract, old_rule: _AnyRule | None, new: Contract, new_rule: _AnyRule
) -> Iterator[tuple[VersionStep, str]]:
    new_level = _get_level(new, new_rule)
    # A violation at any of these levels can fail a day that passed before.
    tightening_step: VersionStep = "major" if new_level in ("reject", "incomplete", "fail") else "minor"
    if old_rule is None:
        yield tightening_step, f"added, at level {new_level}"
        return
    if any(getattr(old_rule, name, None) != getattr(new_rule, name, None) for name in _CHECK_ATTRIBUTES):
        if _normalize_check(old, old_rule) == _normalize_check(new, new_rule):
            yield "patch", "is written differently"
        else:
            yield tightening_step, "its check changed"
    if (old_level := _get_level(old, old_rule)) != new_level:
        yield tightening_step, f"level {format_value_change(old_level, new_level)}"
    for attribute in ("name", "code"):
        old_value, new_value = getattr(old_rule, attribute, None), getattr(new_rule, attribute, None)
        if old_value != new_value:
            yield "minor", f"{attribute} {format_value_change(old_value, new_value)}"
    if old_rule.meaning != new_rule.meaning:
        yield "patch", "its description changed"
    for attribute in type(new_rule).model_fields.keys() - {*_CHECK_ATTRIBUTES, "name", "code", "level", "meaning"}:
        if getattr(old_rule, attribute) != getattr(new_rule, attribute):
            yield "major", f"`{attribute}` changed"


def _get_level(contract: Contract, rule: _AnyRule) -> str:
    return rule.level if isinstance(rule, AggregateSpec) else contract.codes[rule.code].level


def _normalize_check(contract: Contract, rule: _AnyRule) -> tuple[object, str]:
    """Return what the rule runs on, and its SQL."""
    if isinstance(rule, AggregateSpec):
        return set(map(_normalize_sql, rule.by)), _normalize_sql(rule.check)
    return rule.each and contract.parse_path(rule.each), _normalize_sql(rule.check)


def _normalize_sql(sql: str) -> str:
    """Return `sql` as DuckDB formats it, without its original spacing or comments."""
    queries = pa.table({"query": [f"select {sql}\n"]})
    return str(evaluate_expressions(["json_deserialize_sql(json_serialize_sql(query))"], queries)[0][0])


def _compare_migrations(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """A migration applies only between MAJOR versions. Correcting the SQL of the current version's is PATCH."""
    if old.spec.migration == new.spec.migration:
        return
    old_paths, new_paths = (set(spec.migration.forward) if spec.migration else set() for spec in (old.spec, new.spec))
    is_same_major = len({(spec.version or "").partition(".")[0] for spec in (old.spec, new.spec)}) == 1
    if converted_paths := sorted(new_paths - old_paths if is_same_major else new_paths):
        sentence = f"converts `{'`, `'.join(converted_paths)}`, which applies only to earlier MAJOR versions"
        yield ContractChange(path=key, step="major", sentence=sentence)
    else:
        sentence = "added" if not old.spec.migration else "changed" if new.spec.migration else "removed"
        yield ContractChange(path=key, step="patch", sentence=sentence)


_CORE_COMPARATORS: dict[str, SpecComparator] = {
    "id": _compare_ids,
    "duplicates": _compare_duplicates,
    **dict.fromkeys(TIME_KEYS, _compare_time_fields),
    "guard": _compare_guards,
    **dict.fromkeys(("closed", "whole_numbers", "random_ids"), _compare_options),
    "limits": _compare_limits,
    "fields": _compare_registries,
    "codes": _compare_codes,
    **dict.fromkeys(("rules", "aggregates"), _compare_rules),
    "migration": _compare_migrations,
}
