"""Drop the sample records that no contract can accept, and find the record limits that the others need."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from readiness.common.text import format_count
from readiness.contract.spec import MAX_DEPTH, RecordLimits

_MAX_BATCH_RECORDS = 1000
_MAX_BATCH_BYTES = 8 * 1024 * 1024
_SORTED_KEYS_ENCODER = msgspec.json.Encoder(order="sorted")
_TOO_DEEP_REASON = f"nested more than {MAX_DEPTH} levels deep"


class RecordFilter:
    """Batches the acceptable records, measures them against the default limits, and counts the dropped ones."""

    def __init__(self) -> None:
        self._default_limits = RecordLimits()
        self._max_sizes = {"depth": 0, "nodes": 0, "text": 0}  # By field of `RecordLimits`. Small records are skipped.
        self._dropped_counts: Counter[str] = Counter()

    def iterate_batches(self, records: Iterable[Any]) -> Iterator[tuple[list[dict[str, Any]], list[bytes]]]:
        """Yield batches of acceptable records, each with the records' JSON encodings with sorted keys."""
        batch, encoded_records, byte_count = [], [], 0
        for record in records:
            if encoded_record := self._encode_if_acceptable(record):
                batch.append(record)
                encoded_records.append(encoded_record)
                byte_count += len(encoded_record)
            if len(batch) == _MAX_BATCH_RECORDS or byte_count > _MAX_BATCH_BYTES:
                yield batch, encoded_records
                batch, encoded_records, byte_count = [], [], 0
        if batch:
            yield batch, encoded_records

    def get_sizes_over_limits(self) -> dict[str, int]:
        """Return the largest size measured for each default limit that a record exceeded."""
        return {name: size for name, size in self._max_sizes.items() if size > getattr(self._default_limits, name)}

    def describe_dropped_records(self) -> list[str]:
        return [
            f"No contract can keep {format_count(count, 'sample')}: {reason}."
            for reason, count in self._dropped_counts.items()
        ]

    def _encode_if_acceptable(self, record: Any) -> bytes | None:
        try:
            encoded_record = _SORTED_KEYS_ENCODER.encode(record)
            drop_reason = None if isinstance(record, dict) else "not an object"
        except UnicodeEncodeError:
            drop_reason = "a string with a lone surrogate"
        except RecursionError:
            drop_reason = _TOO_DEEP_REASON
        if not drop_reason and self._may_exceed_limits(encoded_record):
            sizes = _measure_record(record)
            if sizes["depth"] > MAX_DEPTH:
                drop_reason = _TOO_DEEP_REASON
            else:
                self._max_sizes = {name: max(size, sizes[name]) for name, size in self._max_sizes.items()}
        if drop_reason:
            self._dropped_counts[drop_reason] += 1
            return None
        return encoded_record

    def _may_exceed_limits(self, encoded_record: bytes) -> bool:
        """Return False if the record is too short, and has too few brackets, to exceed any default limit."""
        return (
            len(encoded_record) > self._default_limits.nodes
            or encoded_record.count(b"{") + encoded_record.count(b"[") >= self._default_limits.depth
        )


def _measure_record(record: dict[str, Any]) -> dict[str, int]:
    """Return the record's nesting depth, its number of values, and the UTF-8 length of its longest string or key."""
    depth = node_count = max_string_bytes = 0
    level_values: list[Any] = [record]
    while level_values:
        depth += 1
        node_count += len(level_values)
        objects = [value for value in level_values if type(value) is dict]
        arrays = [value for value in level_values if type(value) is list]
        strings = [value for value in level_values if type(value) is str]
        strings += [key for json_object in objects for key in json_object]
        max_string_bytes = max(max_string_bytes, max(map(len, map(str.encode, strings)), default=0))
        level_values = [item for items in arrays for item in items]
        level_values += [value for json_object in objects for value in json_object.values()]
    return {"depth": depth, "nodes": node_count, "text": max_string_bytes}
