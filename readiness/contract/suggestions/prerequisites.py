"""The requirements that a record must meet whatever its schema allows, so that no schema edit can waive them.

A record needs a string or integer in each of the contract's `id` fields, and a parsable value in its time fields
(`event_time` and `assembled_at`) unless they are absent and optional.
"""

import json
from typing import Any
from zoneinfo import ZoneInfo

from readiness.common.record_times import parse_record_time
from readiness.common.timestamps import TimestampError
from readiness.contract.contract import Contract
from readiness.contract.paths import get_path_value
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import TimeField
from readiness.contract.versions.time_fields import list_time_fields


class RecordPrerequisites:
    """Checks that a record is a JSON object with a usable id and usable time fields."""

    def __init__(self, contract: Contract) -> None:
        self._id_paths = contract.id_paths
        self._time_fields = [(contract.parse_path(field.path), field) for field in list_time_fields(contract)]
        event_time = contract.spec.event_time
        self._event_time_path = contract.parse_path(event_time.path) if event_time else None
        self._schema_tree = contract.schema_tree

    def are_met_by(self, record: Any) -> bool:
        try:
            json.dumps(record, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:  # NaN, infinity or an unpaired surrogate.
            return False
        return (
            isinstance(record, dict)
            and all(
                self._is_usable_time(get_path_value(record, path), path, field) for path, field in self._time_fields
            )
            and all(type(get_path_value(record, path)) in (str, int) for path in self._id_paths)
        )

    def _is_usable_time(self, value: Any, path: FieldPath, field: TimeField) -> bool:
        if value is None:  # A required event time stays required.
            return path != self._event_time_path or path[-1] not in self._schema_tree.get_node(path[:-1]).required
        try:
            parse_record_time(value, field.unit, ZoneInfo(field.zone) if field.zone else None, field.format)
        except TimestampError:
            return False
        return True
