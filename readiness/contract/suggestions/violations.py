"""Flattens the errors of the JSON Schema validator into violations, each of one keyword by one value."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jsonschema_rs import ValidationError

type JsonPath = tuple[str | int, ...]
# The keyword of every violation by an unlisted key, including those of `unevaluatedProperties`.
ADDITIONAL_PROPERTIES = "additionalProperties"


class SchemaViolation(NamedTuple):
    keyword: str
    evaluation_path: JsonPath  # From the schema's root to the subschema that has the keyword.
    instance_path: JsonPath  # From the record's root to the value, or to the object that `key` belongs to.
    value: Any
    key: str | None = None  # The missing or unlisted key. Empty if `value` is a key that violates `propertyNames`.


def extract_violations(errors: Iterable[ValidationError], record: Any) -> Iterator[SchemaViolation]:
    """Yield the violations in the validation `errors` of `record`."""
    for error in errors:
        instance_path, kind = tuple(error.instance_path), error.kind.name
        *parent_segments, keyword = error.evaluation_path or [""]
        evaluation_path = tuple(parent_segments)
        # Depending on `kind`: the unlisted keys, the missing key, a nested error, or the errors of each branch.
        detail: Any = next(iter(error.kind.as_dict().values()), None)
        value = record
        for segment in instance_path:
            value = value[segment]
        if kind in (ADDITIONAL_PROPERTIES, "unevaluatedProperties"):
            for key in detail:
                yield SchemaViolation(ADDITIONAL_PROPERTIES, evaluation_path, instance_path, value[key], key)
        elif kind == "falseSchema" and keyword == ADDITIONAL_PROPERTIES and isinstance(value, dict):
            for key, child in value.items():
                yield SchemaViolation(ADDITIONAL_PROPERTIES, evaluation_path, instance_path, child, key)
        elif kind == "required" and keyword == "required":
            yield SchemaViolation(kind, evaluation_path, instance_path, value=None, key=detail)
        elif kind == "propertyNames":
            *name_schema_path, name_keyword = detail.evaluation_path
            yield SchemaViolation(name_keyword, tuple(name_schema_path), instance_path, detail.instance, key="")
        elif kind in ("anyOf", "oneOf") and not all(detail):
            continue  # A branch has no errors, so several matched. Relaxing the schema cannot fix that.
        elif kind in ("anyOf", "oneOf") and (branch_errors := _select_closest_branch(detail, instance_path)):
            yield from extract_violations(branch_errors, record)
        else:
            yield SchemaViolation(str(keyword), evaluation_path, instance_path, value)


def _select_closest_branch(branches: list[list[ValidationError]], instance_path: JsonPath) -> list[ValidationError]:
    """Return the errors of the best-matching branch that accepts the value's type, or none if no branch does.

    `const` and `enum` errors weigh most, because they usually mean that a discriminator selects another branch.
    """
    candidates = [
        errors
        for errors in branches
        if not any(error.kind.name == "type" and tuple(error.instance_path) == instance_path for error in errors)
    ]
    return min(
        candidates,
        key=lambda errors: (sum(error.kind.name in ("const", "enum", "not") for error in errors), len(errors)),
        default=[],
    )
