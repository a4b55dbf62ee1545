"""Find the field that tells a feed's event types apart, and describe each type as a branch of `anyOf`.

The schema's `properties` still list every field, and so determine the columns. A branch only adds what is specific to
its type: the fields that it requires, and the JSON type of a field whose type depends on the event type. The
branches are disjoint, so `oneOf` would mean the same, but `contract suggest --write` does not edit below it.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from readiness.contract.field_profile import FieldProfile
from readiness.scaffold.inference.candidates import extract_column
from readiness.scaffold.inference.field_names import KeyPath, is_event_type_field

_MAX_CANDIDATES = 3
_MAX_EVENT_TYPES = 50
_MIN_RECORDS_FOR_REQUIRED = 10


class EventTypes(NamedTuple):
    path: KeyPath
    names: list[str]
    branches: list[dict[str, Any]]


class EventTypeProfiler:
    """Profiles the records of each value of the candidate fields. A candidate must be text in every record."""

    def __init__(self, scalar_paths: set[KeyPath]) -> None:
        paths = sorted(filter(is_event_type_field, scalar_paths), key=lambda path: (len(path), path))
        self._profiles: dict[KeyPath, dict[str, FieldProfile]] = {path: {} for path in paths[:_MAX_CANDIDATES]}

    def add_records(self, records: list[dict[str, Any]]) -> None:
        for path, profiles in list(self._profiles.items()):
            names = extract_column(records, path)
            if any(type(name) is not str for name in names) or len({*profiles, *names}) > _MAX_EVENT_TYPES:
                del self._profiles[path]
                continue
            records_by_name = defaultdict(list)
            for name, record in zip(names, records, strict=True):
                records_by_name[name].append(record)
            for name, named_records in records_by_name.items():
                profiles.setdefault(name, FieldProfile()).add_values(named_records)

    def choose_event_types(
        self, root_profile: FieldProfile, allowed_paths: set[KeyPath], *, closed: bool
    ) -> EventTypes | None:
        """Return the candidate that constrains the most event types. Unless `closed`, a branch accepts new ones."""
        choices = []
        for path, profiles in self._profiles.items():
            names, siblings = sorted(profiles), list(profiles.values())
            constraints = [_build_constraints(profiles[name], siblings, root_profile) for name in names]
            if path in allowed_paths and (constrained_count := sum(map(bool, constraints))):
                choices.append((constrained_count, path, names, constraints))
        if not choices:
            return None
        _, path, names, constraints = max(choices, key=lambda choice: choice[0])
        branches = [
            _add_discriminator(schema, path, {"const": name}) for name, schema in zip(names, constraints, strict=True)
        ]
        if not closed:
            branches.append(_add_discriminator({}, path, {"not": {"enum": names}}))
        return EventTypes(path, names, branches)


def _build_constraints(profile: FieldProfile, siblings: list[FieldProfile], combined: FieldProfile) -> dict[str, Any]:
    """Return what the objects of `profile` have beyond `combined`. `siblings` are those of every event type."""
    object_count = profile.type_counts["object"]
    properties, required = {}, []
    for key, child in profile.fields.items():
        if key not in combined.fields:  # A key of a map.
            continue
        sibling_children = [sibling.fields[key] for sibling in siblings if key in sibling.fields]
        schema = _build_constraints(child, sibling_children, combined.fields[key])
        is_specific = len(sibling_children) < len(siblings) or "required" in schema
        if is_specific and child.value_count == object_count >= _MIN_RECORDS_FOR_REQUIRED:
            required.append(key)
        type_lists = {_get_type_names(other, combined.fields[key]) for other in sibling_children}
        if len(type_lists) > 1:
            type_names = _get_type_names(child, combined.fields[key])
            schema = {"type": type_names[0] if len(type_names) == 1 else list(type_names)} | schema
        if schema:
            properties[key] = schema
    return {keyword: value for keyword, value in (("properties", properties), ("required", required)) if value}


def _get_type_names(profile: FieldProfile, combined: FieldProfile) -> tuple[str, ...]:
    """Return the types of `combined` that `profile` has. Null and decimals are never specific to an event type."""
    own_names = {"number" if name == "integer" else name for name in profile.get_type_names()} - {"null"}
    return tuple(
        name
        for name in combined.get_type_names()
        if not own_names or name == "null" or ("number" if name == "integer" else name) in own_names
    )


def _add_discriminator(schema: dict[str, Any], path: KeyPath, constraint: dict[str, Any]) -> dict[str, Any]:
    key, properties = path[0], dict(schema.get("properties", {}))
    subschema = properties.pop(key, {})
    subschema = _add_discriminator(subschema, path[1:], constraint) if path[1:] else constraint
    required = list(dict.fromkeys([key, *schema.get("required", ())]))
    return schema | {"properties": {key: subschema} | properties, "required": required}
