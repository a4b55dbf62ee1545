"""Convert the values of the field that a contract's `latest_by` names to the index column `version`.

A number stays as it is, and a time becomes microseconds since 1970. Both are rounded down to 9 decimal places.
"""

import decimal
import re
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.record_times import parse_epoch_number
from readiness.contract import Contract
from readiness.contract.spec import TimeField
from readiness.model.finding import Finding, make_core_finding
from readiness.model.index import VERSION_TYPE
from readiness.validation.finding_texts import describe_value_type
from readiness.validation.key_fields import parse_time_field

_MAX_INTEGER_DIGITS = VERSION_TYPE.precision - VERSION_TYPE.scale
_RESOLUTION = Decimal(1).scaleb(-VERSION_TYPE.scale)
_CONTEXT = decimal.Context(VERSION_TYPE.precision, decimal.ROUND_FLOOR, traps=[decimal.InvalidOperation])
_SUBMICROSECOND_PATTERN = re.compile(r":\d\d[.,]\d{6}(\d{1,9})", re.ASCII)


def parse_versions(contract: Contract, field: TimeField, values: list[Any]) -> tuple[pa.Array, dict[int, Finding]]:
    """Return the versions, and by index a finding for each value that cannot be one. None becomes null."""
    if contract.has_time_versions:
        return _parse_times(contract, field, values)
    if set(map(type, values)) <= {int, type(None)}:
        try:
            return pa.array(values, pa.int64()).cast(VERSION_TYPE), {}
        except OverflowError:
            pass
    versions, findings = [], {}
    for index, value in enumerate(values):
        versions.append(None if value is None else _parse_number(value))
        if value is not None and versions[index] is None:
            expected = f"a version: a number with at most {_MAX_INTEGER_DIGITS} digits before the decimal point"
            path_text = contract.format_path(contract.parse_path(field.path))
            findings[index] = make_core_finding("RD-VALUE", path_text, expected, describe_value_type(value))
    return pa.array(versions, VERSION_TYPE), findings


def _parse_number(value: Any) -> Decimal | None:
    if type(value) is msgspec.Raw:  # A decimal with more digits than a float has.
        number = _CONTEXT.create_decimal(bytes(value).decode())
    elif (epoch_number := parse_epoch_number(value)) is None:
        return None
    else:
        number = epoch_number
    try:
        return _CONTEXT.quantize(number, _RESOLUTION)
    except decimal.InvalidOperation:
        return None


def _parse_times(contract: Contract, field: TimeField, values: list[Any]) -> tuple[pa.Array, dict[int, Finding]]:
    """Keep the digits below a microsecond, which can be all that orders two versions."""
    microseconds, findings = parse_time_field(contract, field, values)
    texts = pa.array([value if type(value) is str else None for value in values], pa.string())
    if not pc.match_substring_regex(texts, _SUBMICROSECOND_PATTERN.pattern).true_count:
        return microseconds.cast(VERSION_TYPE), findings
    versions = microseconds.to_pylist()
    for index, version in enumerate(versions):
        if version is not None and (match := _SUBMICROSECOND_PATTERN.search(values[index])):
            versions[index] = _CONTEXT.add(version, Decimal(f"0.{match[1]}"))
    return pa.array(versions, VERSION_TYPE), findings
