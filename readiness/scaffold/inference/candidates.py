"""Track the fields that could be a record's id or event time, and eliminate those that a sample record rules out.

A wrong id is worse than none, because different records that share an id are all excluded. Uniqueness in the samples
is therefore not sufficient: a field that refers to another entity, such as `user_id`, is never an id by itself.

An *outlier* is a record in which a candidate is absent or unlike its other values. A few do not rule it out.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from readiness.scaffold.inference.field_names import IdKind, KeyPath, classify_id_field
from readiness.scaffold.inference.time_candidates import (
    MAX_OUTLIERS,
    TimeCandidate,
    classify_time,
    list_time_candidates,
)

_MAX_PATH_LENGTH = 4
_MAX_CANDIDATES = 8  # Per kind. For each record, an id candidate costs eight bytes and a time candidate one parse.
_MAX_TIME_CANDIDATES_FOR_ID = 3
_LEADING_RECORD_COUNT = 9  # The candidates and their types are those of most of these first records.
# One outlier is allowed from this many records on, then 1% of them, up to the maximum.
_MIN_RECORDS_FOR_OUTLIER = 5


@dataclass
class _HashedColumn:
    """The hash of a field's value in every record so far. A hash collision can only eliminate a candidate."""

    value_type: type
    hashes: array[int] = field(default_factory=lambda: array("q"))
    outliers: set[int] = field(default_factory=set)  # The records whose value is empty, or not of `value_type`.

    def add_values(self, column: list[Any], first_index: int) -> None:
        self.hashes.extend(map(hash, map(str, column)))
        if set(map(type, column)) != {self.value_type} or "" in column:
            indexed_values = enumerate(column, first_index)
            self.outliers.update(
                index for index, value in indexed_values if type(value) is not self.value_type or value == ""
            )


class IdChoice(NamedTuple):
    paths: tuple[KeyPath, ...]  # The fields of the id. Empty if no id was found.
    non_unique_paths: list[KeyPath]  # Fields that are named like an id and are not unique alone.
    outliers: frozenset[int] = frozenset()
    includes_time: bool = False  # A timestamp is one of `paths`, so versions of one record would be separate records.
    repeated_paths: tuple[KeyPath, ...] = ()  # The best id without a timestamp that different records share.


class CandidateTracker:
    """The remaining id and event time candidates."""

    def __init__(self, first_records: list[dict[str, Any]]) -> None:
        scalars = _find_typical_scalars(first_records[:_LEADING_RECORD_COUNT])
        time_candidates = [
            candidate for path, value in scalars.items() for candidate in list_time_candidates(path, value)
        ]
        time_candidates.sort(key=lambda candidate: (candidate.rank, len(candidate.path)))
        self._time_candidates = time_candidates[:_MAX_CANDIDATES]

        kinds = {path: kind for path, value in scalars.items() if (kind := classify_id_field(path, value)) is not None}
        id_paths = sorted(kinds, key=lambda path: (kinds[path], len(path)))[:_MAX_CANDIDATES]
        self._id_kinds = {path: kinds[path] for path in id_paths}

        # A timestamp can be the second field of a composite id.
        time_paths = [
            candidate.path
            for candidate in time_candidates[:_MAX_TIME_CANDIDATES_FOR_ID]
            if type(scalars[candidate.path]) is not float
        ]
        hashed_paths = id_paths + time_paths if id_paths else []
        self._hashed_columns = {path: _HashedColumn(type(scalars[path])) for path in hashed_paths}
        self._record_hashes = array("q")
        self._record_count = 0
        self.paths = set(scalars)  # Includes the path of every candidate.

    def add_records(self, records: list[dict[str, Any]], encoded_records: list[bytes]) -> None:
        """Eliminate the candidates that `records` rule out. Encodings must be equal exactly if the records are."""
        for candidate in self._time_candidates:
            candidate.add_values(extract_column(records, candidate.path), self._record_count)
        for path, column in self._hashed_columns.items():
            column.add_values(extract_column(records, path), self._record_count)
        self._record_count += len(records)
        self._time_candidates = [
            candidate for candidate in self._time_candidates if len(candidate.outliers) <= MAX_OUTLIERS
        ]
        self._hashed_columns = {
            path: column for path, column in self._hashed_columns.items() if len(column.outliers) <= MAX_OUTLIERS
        }
        if self._hashed_columns:
            self._record_hashes.extend(map(hash, encoded_records))

    def get_possible_outliers(self) -> set[int]:
        """Return the indexes of the records that are outliers if some remaining candidate is chosen."""
        indexes = set[int]().union(*(column.outliers for column in self._hashed_columns.values()))
        for candidate in self._time_candidates:
            indexes |= candidate.outliers
            if len(candidate.naive_indexes) <= MAX_OUTLIERS:
                indexes |= candidate.naive_indexes
        return indexes

    def choose_time(self, allowed_paths: set[KeyPath]) -> TimeCandidate | None:
        """Return the best remaining time candidate among `allowed_paths`."""
        if not (candidates := self._list_time_candidates(allowed_paths)):
            return None
        forms = [candidate for candidate in candidates if candidate.path == candidates[0].path]
        candidate, *others = sorted(forms, key=lambda form: len(form.outliers))
        if others and len(others[0].outliers) == len(candidate.outliers):
            candidate = replace(candidate, other_format=others[0].time_format)
        outliers = candidate.outliers | candidate.naive_indexes
        if self._are_few(outliers) and not candidate.is_date:
            return replace(candidate, outliers=outliers)
        return replace(candidate, needs_zone=True)

    def list_date_paths(self, allowed_paths: set[KeyPath]) -> list[KeyPath]:
        """Return the fields among `allowed_paths` that hold a date alone, best first."""
        candidates = self._list_time_candidates(allowed_paths)
        return list(dict.fromkeys(candidate.path for candidate in candidates if candidate.is_date))

    def choose_id(self, allowed_paths: set[KeyPath], time_candidate: TimeCandidate | None) -> IdChoice:
        """Return the best field, or pair of fields, among `allowed_paths` that no two different records share."""
        non_unique_paths: list[KeyPath] = []
        repeated_paths, repeated_id_count = tuple[KeyPath, ...](), 0
        for option in self._list_id_options(allowed_paths, time_candidate):
            columns = [self._hashed_columns[path] for path in option]
            outliers = set[int]().union(*(column.outliers for column in columns))
            if not self._are_few(outliers):
                continue
            distinct_id_count = _count_distinct_rows([column.hashes for column in columns], outliers)
            if distinct_id_count == _count_distinct_rows([self._record_hashes], outliers):
                includes_time = option[-1] not in self._id_kinds
                return IdChoice(option, non_unique_paths, frozenset(outliers), includes_time, repeated_paths)
            if len(option) == 1:
                non_unique_paths.append(option[0])
            # A second field that tells more records apart, such as an order's line, must be part of the id.
            is_refinement = (
                len(option) > 1
                and option[0] in repeated_paths[:1]
                and self._id_kinds.get(option[-1], IdKind.REFERENCE) is not IdKind.REFERENCE
                and distinct_id_count > repeated_id_count
            )
            if is_refinement or (len(option) == 1 and not repeated_paths):
                repeated_paths, repeated_id_count = option, distinct_id_count
        return IdChoice((), non_unique_paths, repeated_paths=repeated_paths)

    def _list_time_candidates(self, allowed_paths: set[KeyPath]) -> list[TimeCandidate]:
        return [
            candidate
            for candidate in self._time_candidates
            if candidate.path in allowed_paths and self._are_few(candidate.outliers)
        ]

    def _are_few(self, outliers: set[int]) -> bool:
        if self._record_count < _MIN_RECORDS_FOR_OUTLIER:
            return not outliers
        return len(outliers) <= min(max(1, self._record_count // 100), MAX_OUTLIERS)

    def _list_id_options(
        self, allowed_paths: set[KeyPath], time_candidate: TimeCandidate | None
    ) -> list[tuple[KeyPath, ...]]:
        """List the possible ids, best first: one field, then a field with a counter, a timestamp or another id."""
        kinds = self._id_kinds
        remaining_paths = [path for path in kinds if path in self._hashed_columns and path in allowed_paths]
        counter_paths = [path for path in remaining_paths if kinds[path] is IdKind.COUNTER]
        id_paths = [path for path in remaining_paths if kinds[path] is not IdKind.COUNTER]
        standalone_paths = [path for path in id_paths if kinds[path] <= IdKind.SUBJECT]
        options: list[tuple[KeyPath, ...]] = [(path,) for path in standalone_paths]
        options += [(path, counter_path) for path in id_paths for counter_path in counter_paths]
        if time_candidate and time_candidate.has_subsecond_precision and time_candidate.path in self._hashed_columns:
            options += [(path, time_candidate.path) for path in id_paths]
        return options + [
            (first, second)
            for first, second in combinations(id_paths, 2)
            if kinds[first] is IdKind.RECORD or second in standalone_paths
        ]


def _find_typical_scalars(records: list[dict[str, Any]]) -> dict[KeyPath, Any]:
    """Return a value of the most common kind for each scalar field that most of `records` have."""
    values_by_path = defaultdict(list)
    for record in records:
        for path, value in _iterate_scalars(record):
            values_by_path[path].append(value)
    scalars = {}
    for path, values in values_by_path.items():
        if 2 * len(values) > len(records) and not path[0].startswith("_rd_"):
            kinds = [(type(value), classify_time(value)) for value in values]
            scalars[path] = values[kinds.index(max(kinds, key=kinds.count))]
    return scalars


def extract_column(records: list[Any], path: KeyPath) -> list[Any]:
    """Return each record's value at `path`, or None if it has none."""
    values = records
    for key in path:
        values = [value.get(key) if type(value) is dict else None for value in values]
    return values


def _iterate_scalars(json_object: dict[str, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in json_object.items():
        if isinstance(value, dict) and len(path) + 1 < _MAX_PATH_LENGTH:
            yield from _iterate_scalars(value, (*path, key))
        elif type(value) in (str, int, float):
            yield (*path, key), value


def _count_distinct_rows(columns: list[array[int]], excluded_indexes: set[int]) -> int:
    arrays = [pa.Array.from_buffers(pa.int64(), len(column), [None, pa.py_buffer(column)]) for column in columns]
    table = pa.table(arrays, names=list(map(str, range(len(arrays)))))
    if excluded_indexes:
        table = table.filter(pc.invert(pc.is_in(pa.arange(0, len(table)), pa.array(excluded_indexes))))
    return int(table.group_by(table.column_names).aggregate([]).num_rows)
