"""The schema step: validation of plain JSON values with jsonschema-rs, and conversion of its errors to findings.

The library's error messages quote values and keys, which a finding must not contain, so they are never used.

A *finding* is a validation result for one record: a code, a path, and the expected and actual kind of value. A *defect*
is a duplicate key, non-finite number or lone surrogate that the decoder found.
"""

import json
import re
from collections.abc import Iterable, Iterator
from operator import is_
from typing import Any, NamedTuple

from jsonschema_rs import ValidationError

from readiness.contract import Contract
from readiness.contract.paths import format_path
from readiness.contract.schema_tree import SchemaNode, get_json_type
from readiness.formats.decoder import Defect, InstancePath
from readiness.model.finding import Finding, make_core_finding
from readiness.model.index import encode_canonical
from readiness.validation.discriminators import (
    BranchOptions,
    UnmatchedDiscriminator,
    list_branch_options,
    select_branch,
)
from readiness.validation.finding_texts import (
    describe_allowed_types,
    describe_constraint,
    describe_options,
    describe_value_type,
)

Rejections = dict[int, dict[InstancePath, Finding]]  # The findings of each rejected record, by the record's index.

_IDENTIFIER_PATTERN = re.compile(r"@|://|\d{3}|[A-Z]{3}")  # Text that resembles an identifier, link or address.
_MAX_REPORTED_KEYS = 200
_TIME_FORMATS = ("date-time", "date", "time")
_NUMERIC_TYPES = {"integer", "number"}
_CONTAINER_TYPES = {"array", "object"}
# If one instance path has several errors, the code that is first in this list is reported.
_CODE_PRECEDENCE = [
    "RD-UNKNOWN",
    "RD-SHAPE",
    "RD-NULL",
    "RD-TYPE",
    "RD-MISSING",
    "RD-TIME-FORMAT",
    "RD-IDENT",
    "RD-VALUE",
]
_CODE_AND_TEXTS_BY_DEFECT = {
    Defect.DUPLICATE_KEY: ("RD-SHAPE", "each key once", "a key twice, with different values"),
    Defect.NON_FINITE_NUMBER: ("RD-VALUE", "a finite number", "NaN or infinity"),
    Defect.LONE_SURROGATE: ("RD-VALUE", "Unicode text", "a lone surrogate"),
}


class _Violation(NamedTuple):
    path: InstancePath
    code: str
    expected: str
    got: str


class SchemaValidator:
    def __init__(self, contract: Contract) -> None:
        self._root = contract.schema_tree
        self._validators = [schema.validator for schema in contract.enforced_schemas]
        self._has_property_names = any('"propertyNames"' in json.dumps(schema.content) for schema in contract.schemas)
        time_fields = (contract.spec.event_time, contract.spec.assembled_at)
        self._time_paths = {contract.parse_path(time_field.path) for time_field in time_fields if time_field}
        self._branch_options: dict[tuple[SchemaNode, str, int], list[list[BranchOptions]]] = {}

    def validate_records(self, records: list[Any], defects: dict[int, dict[InstancePath, Defect]]) -> Rejections:
        """Return one finding per invalid instance path of each record that has `defects` or violates the schema."""
        rejected_indexes = set(defects) | {index for index, record in enumerate(records) if type(record) is not dict}
        for validator in self._validators:
            validity_flags = map(validator.is_valid, records)
            rejected_indexes.update(index for index, is_valid in enumerate(validity_flags) if not is_valid)
        return {index: self._get_findings(records[index], defects.get(index, {})) for index in rejected_indexes}

    def _get_findings(self, record: Any, defects: dict[InstancePath, Defect]) -> dict[InstancePath, Finding]:
        if type(record) is not dict:
            return {(): make_core_finding("RD-SHAPE", None, "object", describe_value_type(record))}
        # The last violation of a path overwrites the others, so they are in ascending precedence, with defects last.
        violations = sorted(
            self._convert_errors(self._iterate_errors(record), record),
            key=lambda violation: -_CODE_PRECEDENCE.index(violation.code),
        )
        violations += [_Violation(path, *_CODE_AND_TEXTS_BY_DEFECT[defect]) for path, defect in defects.items()]
        unknown_key_paths = {violation.path for violation in violations if violation.code == "RD-UNKNOWN"}
        return {
            path: make_core_finding(code, format_path(self._root, path), expected, got)
            for path, code, expected, got in violations
            # The value of an unknown key is rejected with that key, and gets no findings for its contents.
            if not any(path[:length] in unknown_key_paths for length in range(len(path)))
        }

    def _iterate_errors(self, record: dict[str, Any]) -> Iterator[ValidationError]:
        # Each `propertyNames` error copies the whole object, which would take minutes for an object with many keys.
        has_many_keys = self._has_property_names and encode_canonical(record).count(b":") > 2 * _MAX_REPORTED_KEYS
        truncated_record = _truncate_objects(self._root, record) if has_many_keys else record
        for validator in self._validators:
            yield from validator.iter_errors(truncated_record)
            if truncated_record is not record:  # The only error may be in the part that was removed.
                try:
                    validator.validate(record)
                except ValidationError as first_error:
                    yield first_error

    def _convert_errors(self, errors: Iterable[ValidationError], record: Any) -> Iterator[_Violation]:
        for error in errors:
            keyword, path = error.kind.name, tuple(error.instance_path)
            # Depending on the keyword: its argument in the schema, the offending keys, or the errors of each branch.
            detail: Any = next(iter(error.kind.as_dict().values()), None)
            value = _get_value(record, path)
            if keyword == "required":
                yield _make_missing_key_violation((*path, detail))
            elif keyword in ("additionalProperties", "unevaluatedProperties"):
                yield from (_make_unknown_key_violation((*path, key)) for key in detail)
            elif keyword == "propertyNames":
                yield _make_unknown_key_violation((*path, detail.instance))
            elif keyword == "falseSchema" and path and isinstance(path[-1], str):
                yield _make_unknown_key_violation(path)
            elif keyword in ("anyOf", "oneOf") and all(detail):  # No branch matched, as opposed to several.
                match self._select_branch(keyword, detail, path):
                    case int(index):  # The errors of the intended branch are more specific.
                        yield from self._convert_errors(detail[index], record)
                    case UnmatchedDiscriminator(field_path, _, is_absent=True):
                        yield _make_missing_key_violation(field_path)
                    case UnmatchedDiscriminator(field_path, options):
                        yield self._classify_error("enum", options, field_path, _get_value(record, field_path))
                    case None:
                        yield self._classify_error(keyword, None, path, value)
            else:
                yield self._classify_error(keyword, detail, path, value)

    def _select_branch(
        self, keyword: str, branch_errors: list[list[ValidationError]], path: InstancePath
    ) -> int | UnmatchedDiscriminator | None:
        """Return the index of the only branch for the value's type or, among several, for its discriminator."""
        errors_by_branch = {
            index: errors for index, errors in enumerate(branch_errors) if not _has_type_error(errors, path)
        }
        if len(errors_by_branch) < 2:
            return next(iter(errors_by_branch), None)
        key = self._get_node(path), keyword, len(branch_errors)
        if key not in self._branch_options:
            self._branch_options[key] = list_branch_options(*key)
        selections = (select_branch(options, errors_by_branch, path) for options in self._branch_options[key])
        return next((selection for selection in selections if selection is not None), None)

    def _classify_error(self, keyword: str, detail: Any, path: InstancePath, value: Any) -> _Violation:
        node, actual_type, got = self._get_node(path), get_json_type(value), describe_value_type(value)
        options = [detail] if keyword == "const" else detail if keyword == "enum" else None
        if keyword == "type":
            # The schema that `whole_numbers: strict` adds lists every type but one, so narrow it to the node's types.
            return _make_type_violation(path, value, set(detail) & node.types or set(detail))
        if keyword in ("enum", "const", "anyOf", "oneOf"):
            allowed_types = set(map(get_json_type, options)) if options else set(node.types)
            is_numeric_option = options and actual_type in _NUMERIC_TYPES and allowed_types & _NUMERIC_TYPES
            if actual_type not in allowed_types and not is_numeric_option:
                return _make_type_violation(path, value, allowed_types)
        if options is not None:
            code = "RD-IDENT" if actual_type == "string" and _IDENTIFIER_PATTERN.search(value) else "RD-VALUE"
            return _Violation(path, code, describe_options(options), got)
        if keyword in ("format", "pattern") and self._is_time_field(node, path):
            code = "RD-TIME-FORMAT"
        else:
            code = "RD-SHAPE" if keyword in ("maxItems", "maxProperties") else "RD-VALUE"
        return _Violation(path, code, describe_constraint(keyword, detail), got)

    def _is_time_field(self, node: SchemaNode, path: InstancePath) -> bool:
        return path in self._time_paths or any(
            subschema.get("format") in _TIME_FORMATS for subschema in node.possible_schemas
        )

    def _get_node(self, path: InstancePath) -> SchemaNode:
        node = self._root
        for segment in path:
            node = node.items if isinstance(segment, int) else node.fields.get(segment, node.values)
        return node


def _truncate_objects(node: SchemaNode, value: Any) -> Any:
    """Remove each object's unlisted keys after the first `_MAX_REPORTED_KEYS`. Return `value` itself if it has none."""
    if type(value) is list:
        items = [_truncate_objects(node.items, item) for item in value]
        return value if all(map(is_, items, value, strict=False)) else items
    if type(value) is not dict:
        return value
    keys = [key for index, key in enumerate(value) if index < _MAX_REPORTED_KEYS or key in node.fields]
    members = [_truncate_objects(node.fields.get(key, node.values), value[key]) for key in keys]
    is_unchanged = len(keys) == len(value) and all(map(is_, members, value.values(), strict=False))
    return value if is_unchanged else dict(zip(keys, members, strict=True))


def _get_value(record: Any, path: InstancePath) -> Any:
    for segment in path:
        record = record[segment]
    return record


def _has_type_error(errors: list[ValidationError], path: InstancePath) -> bool:
    return any(error.kind.name == "type" and tuple(error.instance_path) == path for error in errors)


def _make_missing_key_violation(path: InstancePath) -> _Violation:
    return _Violation(path, "RD-MISSING", "a required key", "nothing")


def _make_unknown_key_violation(path: InstancePath) -> _Violation:
    return _Violation(path, "RD-UNKNOWN", "only keys that the schema allows", "another key")


def _make_type_violation(path: InstancePath, value: Any, allowed_types: set[str]) -> _Violation:
    expects_container = allowed_types != {"null"} and allowed_types - {"null"} <= _CONTAINER_TYPES
    if value is None:
        code = "RD-NULL"
    elif expects_container or get_json_type(value) in _CONTAINER_TYPES:
        code = "RD-SHAPE"
    else:
        code = "RD-TYPE"
    return _Violation(path, code, describe_allowed_types(allowed_types), describe_value_type(value))
