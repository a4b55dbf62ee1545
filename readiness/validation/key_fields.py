"""Extraction of the fields that the index stores for each record: its id, event time and assembly time.

The *index* has one metadata row for each parsed record. The *assembly time* is when the producer wrote the record.
`rejections` maps a record's index in its group to its *findings* (validation errors) by path. `group.defects` has the
paths of values that are not valid JSON data, such as NaN.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa

from readiness.contract import Contract
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import TimeField
from readiness.formats.decoder import InstancePath, RecordGroup
from readiness.formats.field_access import get_field_values
from readiness.model.exact_numbers import convert_to_integer
from readiness.model.finding import Finding, make_core_finding
from readiness.model.index import format_composite_id
from readiness.validation.finding_texts import describe_value_type
from readiness.validation.schema_validator import Rejections
from readiness.validation.time_columns import parse_time_values


def extract_ids(contract: Contract, group: RecordGroup, rejections: Rejections) -> list[str | None]:
    """Return each record's id as text, or None. A record without a usable id is added to `rejections`."""
    component_columns = [_extract_id_component(contract, path, group, rejections) for path in contract.id_paths]
    if not component_columns:
        return [None] * len(group.records)
    if len(component_columns) == 1:
        return component_columns[0]
    return [
        None if None in components else format_composite_id(components)
        for components in zip(*component_columns, strict=True)
    ]


def find_rejected_ids(contract: Contract, rejections: Rejections) -> set[int]:
    """Return the indexes of the records whose id was rejected. A rejected value is stored only as a hash."""
    return {
        index
        for index, findings in rejections.items()
        if any(_has_path_or_ancestor(findings, path) for path in contract.id_paths)
    }


def extract_raw_times(
    contract: Contract, time_field: TimeField, group: RecordGroup, rejections: Rejections
) -> list[Any]:
    """Return each record's unparsed value of `time_field`, or None if that value was rejected."""
    path = contract.parse_path(time_field.path)
    values = get_field_values(contract.schema_tree, group.records, path, is_typed=group.is_typed)
    for index, findings in rejections.items():
        if _has_path_or_ancestor(findings, path):
            values[index] = None
    return values


def parse_time_field(
    contract: Contract, time_field: TimeField | None, raw_times: list[Any]
) -> tuple[pa.Array, dict[int, Finding]]:
    """Return `raw_times` in UTC microseconds and, by index, a finding for each value that is not a valid time."""
    if time_field is None:
        return pa.nulls(len(raw_times), pa.int64()), {}
    zone = time_field.zone or contract.spec.zone
    microseconds, errors = parse_time_values(raw_times, time_field.unit, zone, time_field.format)
    path_text = contract.format_path(contract.parse_path(time_field.path))
    return microseconds, {
        index: make_core_finding("RD-TIME-FORMAT", path_text, expected, describe_value_type(raw_times[index]))
        for index, expected in errors.items()
    }


def _extract_id_component(contract: Contract, path: FieldPath, group: RecordGroup, rejections: Rejections) -> list[Any]:
    values = get_field_values(contract.schema_tree, group.records, path, is_typed=group.is_typed)
    for index, defects in group.defects.items():
        if _has_path_or_ancestor(defects, path):  # The value is the decoder's placeholder.
            values[index] = None
    if set(map(type, values)) == {str}:
        return values
    for index, value in enumerate(values):
        if type(value) is int:
            values[index] = str(value)
        elif type(value) in (float, msgspec.Raw) and (integer := convert_to_integer(value)) is not None:
            values[index] = str(integer)
        elif type(value) is not str:
            values[index] = None
            if not _has_path_or_ancestor(rejections.get(index, {}), path):
                finding = _make_invalid_id_finding(contract.format_path(path), value)
                rejections.setdefault(index, {})[tuple(map(str, path))] = finding
    return values


def _make_invalid_id_finding(path_text: str, value: Any) -> Finding:
    expected = "an id: text or a whole number"
    if value is None:
        return make_core_finding("RD-MISSING", path_text, expected, "nothing")
    code = "RD-SHAPE" if type(value) in (list, dict) else "RD-TYPE"
    return make_core_finding(code, path_text, expected, describe_value_type(value))


def _has_path_or_ancestor(instance_paths: Iterable[InstancePath], path: FieldPath) -> bool:
    return any(path[: len(instance_path)] == instance_path for instance_path in instance_paths)
