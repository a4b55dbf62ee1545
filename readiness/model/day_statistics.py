"""The statistics of a day's new records, from which anomalies are detected without reading the records again.

The *new* records of a day are its kept records, and the valid versions that were superseded later. Every statistic is a
count, so those of several batches of rows can be added.
"""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import msgspec

MAX_CATEGORIES = 100
MAX_GROUPS = 1000  # Replaces `MAX_CATEGORIES` for a field that `anomalies.by` names.
MIN_FREQUENT_SHARE = 0.04  # Of a field with too many distinct values, only those with this share are stored.
# A magnitude's bucket is the leading bits of its 32-bit float: the exponent, and 3 bits for 8 buckets an octave.
NUMBER_BUCKET_SHIFT = 20
_MAX_FLOAT_BITS = 0x7F700000  # The last bucket before infinity.
_MAX_DELETED_SHARE = 0.1
_MAX_LINEAR_AGE_HOURS = 64
_MAX_INGESTED_PARTS = 5000


class StatisticsOptions(NamedTuple):
    """What `RowStatistics` depend on, besides the rows."""

    contract_sha256: str
    group_paths: tuple[str, ...]


class FieldStatistics(msgspec.Struct, array_like=True):
    parent_count: int = 0  # The objects or list items that could have the field.
    value_count: int = 0  # Those in which it is not null, absent, or an empty list or map.
    category_counts: dict[str, int] = {}  # By value, as text.
    has_all_categories: bool = True
    bucket_counts: dict[int, int] = {}  # A histogram of the magnitudes of the numbers other than 0.
    negative_count: int = 0


class RowStatistics(msgspec.Struct, array_like=True):
    row_count: int = 0
    fields: dict[str, FieldStatistics] = {}  # By path, for objects and lists too.
    unlisted_counts: dict[str, int] = {}  # By the path of a frequent key that the schema does not list. Estimated.


class DayStatistics(msgspec.Struct, array_like=True):
    day: date
    rows_key: str  # A hash of everything that `rows` depends on.
    rows: RowStatistics
    repeat_count: int  # The day's copies if all of them repeat earlier days, and otherwise 0.
    deleted_count: int  # The copies that were erased or have expired, and are in no other statistic.
    age_counts: dict[int, int]  # A histogram of event times, by the `age_bucket` of `count_new_records.sql`.
    hour_counts: dict[int, int]  # The events of the day itself, by local hour. Only hours that the day has are keys.
    rule_counts: dict[str, int]  # The records that violate each rule that does not reject.
    file_names: list[str]  # With `{day}` in place of the date.

    @property
    def record_count(self) -> int:
        return self.rows.row_count

    @property
    def is_whole(self) -> bool:
        """False if so many records were deleted that the counts by hour or by group do not represent the day."""
        return self.deleted_count <= _MAX_DELETED_SHARE * self.record_count


class IngestedStatistics:
    """The statistics that this process computed while it validated, by the id of their rows file, until first used."""

    def __init__(self) -> None:
        self._payloads: dict[tuple[int, StatisticsOptions], bytes] = {}

    def add_parts(self, statistics_by_part: Mapping[int, RowStatistics], options: StatisticsOptions) -> None:
        if len(self._payloads) > _MAX_INGESTED_PARTS:  # As in a process that never reports.
            self._payloads.clear()
        for part, statistics in statistics_by_part.items():
            self._payloads[part, options] = msgspec.msgpack.encode(statistics)

    def pop_part(self, part: int, options: StatisticsOptions) -> RowStatistics | None:
        payload = self._payloads.pop((part, options), None)
        return msgspec.msgpack.decode(payload, type=RowStatistics) if payload else None


def get_age_hours(age_bucket: int) -> float:
    """Return the hours from the start of the day that a bucket of `DayStatistics.age_counts` stands for."""
    excess = abs(age_bucket) - _MAX_LINEAR_AGE_HOURS
    return math.copysign(_MAX_LINEAR_AGE_HOURS * 2 ** (excess / 8), age_bucket) if excess > 0 else age_bucket


def get_bucket_value(bucket: int) -> float:
    """Return the least magnitude in a bucket of `FieldStatistics.bucket_counts`."""
    (magnitude,) = struct.unpack("f", struct.pack("I", min(bucket << NUMBER_BUCKET_SHIFT, _MAX_FLOAT_BITS)))
    return float(magnitude)


def get_max_categories(path: str, group_paths: Sequence[str]) -> int:
    return MAX_GROUPS if path in group_paths else MAX_CATEGORIES


def merge_row_statistics(batches: Sequence[RowStatistics], group_paths: Sequence[str]) -> RowStatistics:
    fields_by_path = defaultdict(list)
    for batch in batches:
        for path, field in batch.fields.items():
            fields_by_path[path].append(field)
    return RowStatistics(
        sum(batch.row_count for batch in batches),
        {path: _merge_fields(fields, get_max_categories(path, group_paths)) for path, fields in fields_by_path.items()},
        _add_counts(batch.unlisted_counts for batch in batches),
    )


def _merge_fields(fields: Sequence[FieldStatistics], max_categories: int) -> FieldStatistics:
    value_count = sum(field.value_count for field in fields)
    counts = _add_counts(field.category_counts for field in fields)
    has_all_categories = len(counts) <= max_categories and all(field.has_all_categories for field in fields)
    if not has_all_categories:
        counts = {value: count for value, count in counts.items() if count >= MIN_FREQUENT_SHARE * value_count}
    return FieldStatistics(
        sum(field.parent_count for field in fields),
        value_count,
        counts,
        has_all_categories,
        _add_counts(field.bucket_counts for field in fields),
        sum(field.negative_count for field in fields),
    )


def _add_counts[Key: (str, int)](all_counts: Iterable[Mapping[Key, int]]) -> dict[Key, int]:
    """The result is sorted by key, so that it does not depend on the order of the batches."""
    total = Counter[Key]()
    for counts in all_counts:
        total.update(counts)
    return dict(sorted(total.items()))
