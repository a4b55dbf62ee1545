"""The fields of a record that hold a time, according to a contract.

`event_time` names the field with the time of the event, and `assembled_at` the field with the time at which the
producer wrote the record. A field's `dated_by` can name another field that holds the time at which it became known.
"""

from contextlib import suppress

from readiness.contract.contract import Contract
from readiness.contract.loading import resolve_dating_path
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import TimeField

TIME_KEYS = ("event_time", "assembled_at")  # The keys of `contract.yaml` that name a time field.


def resolve_time_field(contract: Contract, key: str) -> TimeField | None:
    """Return the time field that `key` names, with a normalized path and the contract's `zone` as its default."""
    field: TimeField | None = getattr(contract.spec, key)
    if field is None:
        return None
    zone = None if field.unit else field.zone or contract.spec.zone
    return TimeField(
        path=contract.format_path(contract.parse_path(field.path)), unit=field.unit, zone=zone, format=field.format
    )


def list_time_fields(contract: Contract) -> list[TimeField]:
    """Return the resolved time fields of `contract`, in the order of `TIME_KEYS`."""
    return [field for key in TIME_KEYS if (field := resolve_time_field(contract, key))]


def find_temporal_paths(contract: Contract) -> set[FieldPath]:
    """Return the paths of the time fields, of all timestamps and dates, and of the fields that `dated_by` names."""
    paths = {contract.parse_path(field.path) for field in list_time_fields(contract)}
    for path, node in contract.schema_tree.get_leaves().items():
        if any(schema.get("format") in ("date-time", "date", "time") for schema in node.possible_schemas):
            paths.add(path)
    for path, field in contract.registry.items():
        if field.dated_by:
            with suppress(ValueError):  # `dated_by` is a keyword such as `request_end`, not a field.
                paths.add(resolve_dating_path(contract, path, field.dated_by))
    return paths
