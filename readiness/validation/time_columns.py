"""Conversion of a column of timestamp strings or epoch numbers to UTC microseconds."""

from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.record_times import parse_epoch_number, parse_record_time
from readiness.common.timestamps import TimestampError
from readiness.contract.schema_tree import TIMESTAMP_TYPE
from readiness.validation.epoch_units import find_plausible_unit

# Arrow's parser accepts more than RFC 3339, so it only gets the forms on which it agrees with `parse_timestamp`.
_PLAIN_TIMESTAMP_PATTERN = r"^[1-8]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:?\d\d)$"


def cast_plain_timestamps(texts: pa.Array) -> pa.Array | None:
    """Cast `texts` to timestamps with Arrow, or return None if any value needs `parse_timestamp`."""
    if pc.match_substring_regex(texts, _PLAIN_TIMESTAMP_PATTERN).false_count:
        return None
    try:
        return texts.cast(TIMESTAMP_TYPE)
    except pa.ArrowInvalid:
        return None


def parse_time_values(
    values: list[Any], unit: str | None, zone: str | None, time_format: str | None = None
) -> tuple[pa.Array, dict[int, str]]:
    """Convert `values` to UTC microseconds.

    Args:
        values: Epoch numbers if `unit` is set, and otherwise timestamp strings. None becomes null.
        unit: The unit of the epoch numbers.
        zone: The time zone of strings that have no UTC offset.
        time_format: The `strptime` pattern of the strings, which replaces the default forms.

    Returns:
        An int64 array and, by index, a description of what was expected instead of each invalid value.
    """
    if not unit and not time_format and set(map(type, values)) <= {str, type(None)}:
        timestamps = cast_plain_timestamps(pa.array(values, pa.string()))
        if timestamps is not None:
            return timestamps.view(pa.int64()), {}
    time_zone = ZoneInfo(zone) if zone else None
    microseconds: list[int | None] = [None] * len(values)
    errors = {}
    for index, value in enumerate(values):
        try:
            if value is not None:
                microseconds[index] = parse_record_time(value, unit, time_zone, time_format)
        except TimestampError as error:
            number = parse_epoch_number(value) if unit else None
            plausible_unit = find_plausible_unit(float(number)) if number else None
            advice = f"; the number looks like {plausible_unit}, and `unit` is {unit}" if plausible_unit else ""
            errors[index] = f"{error}{advice}"
    return pa.array(microseconds, pa.int64()), errors
