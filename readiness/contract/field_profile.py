"""Profile the JSON values at each path of many records, and derive the simplest JSON Schema that accepts them all.

An object is either a struct, whose keys are field names, or a *map*, whose keys are data such as ids or dates.
Values are added one column at a time, so that built-in functions do most of the work.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import jsonschema_rs

from readiness.contract.schema_tree import (
    INT64_RANGE,
    JSON_TEXT_FORMAT,
    MAX_COLUMN_DEPTH,
    WIDE_INTEGER_FORMAT,
    WIDE_INTEGER_RANGE,
    FieldPath,
    Wildcard,
    get_json_type,
)
from readiness.contract.schemas import compile_validator
from readiness.model.exact_numbers import MAX_EXACT_FLOAT_INTEGER

# Address formats are omitted: samples with only IPv4 addresses do not rule out IPv6 later.
INFERRED_FORMATS = ("date-time", "date", "uuid")
_MAX_FIELDS = 2000
# An object with more distinct keys than this is a map, if the average key is in under a tenth of the objects.
_MAX_SPARSE_FIELDS = 256
_MAX_SPARSE_NUMBERED_FIELDS = 20
_TYPE_ORDER = ("object", "array", "string", "number", "integer", "boolean", "null")
_MAP_KEY_PATTERN = re.compile(
    r"""-?[\d.:]+                       # a number, a version or an IPv4 address
    | \d{4}-\d\d.*                      # a date
    | (?=.*\d)[\da-fA-F:-]{8,}          # a UUID, a hash or an IPv6 address
    | .*\d{4}.* | /.* | .+@.+ | .+://.+ # a numbered name, a path, an email address or a URL""",
    re.VERBOSE,
)


@cache
def _compile_format_validator(format_name: str) -> jsonschema_rs.Validator:
    return compile_validator({"items": {"format": format_name}}, "2020-12")


def _all_match_format(strings: list[str], format_name: str) -> bool:
    validator = _compile_format_validator(format_name)
    return validator.is_valid(strings[:1]) and validator.is_valid(strings)  # The first string rules out most formats.


@dataclass
class FieldProfile:
    """A summary of the values at one path, with a child profile for each path below it."""

    depth: int = 1  # 1 is the record itself.
    type_counts: Counter[str] = field(default_factory=Counter)
    matching_formats: tuple[str, ...] = INFERRED_FORMATS  # The formats that every string so far matches.
    fields: dict[str, FieldProfile] = field(default_factory=dict)
    map_values: FieldProfile | None = None  # The profile of a map's values.
    array_items: FieldProfile | None = None  # The profile of an array's items.
    has_non_finite_number: bool = False
    min_integer: int = 0
    max_integer: int = 0

    @property
    def value_count(self) -> int:
        return self.type_counts.total()

    @property
    def string_format(self) -> str | None:
        return self.matching_formats[0] if self.type_counts["string"] and self.matching_formats else None

    @property
    def column_format(self) -> str | None:
        """The `format` that gives the numbers a column which holds every integer, if the default one does not."""
        type_names = set(self.get_type_names()) - {"null"}
        if type_names == {"number"}:
            return JSON_TEXT_FORMAT if max(-self.min_integer, self.max_integer) > MAX_EXACT_FLOAT_INTEGER else None
        if type_names != {"integer"} or self._are_integers_in(INT64_RANGE):
            return None
        return WIDE_INTEGER_FORMAT if self._are_integers_in(WIDE_INTEGER_RANGE) else JSON_TEXT_FORMAT

    def add_values(self, column: list[Any]) -> None:
        """Add the values that some records have at this path."""
        value_types = set(map(type, column))
        for value_type in value_types:
            values: list[Any] = column
            if len(value_types) > 1:
                values = [value for value in column if type(value) is value_type]
            self.type_counts[get_json_type(values[0])] += len(values)
            if value_type is str:
                self.matching_formats = tuple(name for name in self.matching_formats if _all_match_format(values, name))
            elif value_type is int:
                self._add_integer_bounds(min(values), max(values))
            elif value_type is float:
                self.has_non_finite_number = self.has_non_finite_number or not all(map(math.isfinite, values))
            elif self.depth > MAX_COLUMN_DEPTH:  # Deeper values are stored as one column of JSON text.
                continue
            elif value_type is dict:
                self._add_objects(values)
            elif value_type is list and (items := list(chain.from_iterable(values))):
                self.array_items = self.array_items or FieldProfile(self.depth + 1)
                self.array_items.add_values(items)

    def detect_maps(self) -> None:
        """Decide, recursively, which objects are maps. Call it after all values have been added."""
        if self._is_map() and (self.depth > 1 or any(map(_MAP_KEY_PATTERN.fullmatch, self.fields))):
            self._convert_to_map(Counter())
        for child in (*self.fields.values(), self.map_values, self.array_items):
            if child:
                child.detect_maps()

    def iterate_profiles(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, FieldProfile]]:
        """Yield this profile and its descendants with their paths, in preorder."""
        yield path, self
        for key, child in self.fields.items():
            yield from child.iterate_profiles((*path, key))
        if self.map_values:
            yield from self.map_values.iterate_profiles((*path, Wildcard.VALUE))
        if self.array_items:
            yield from self.array_items.iterate_profiles((*path, Wildcard.ITEM))

    def get_type_names(self) -> list[str]:
        """Return the JSON Schema types of the values. `number` subsumes `integer`."""
        counts = self.type_counts
        return [name for name in _TYPE_ORDER if counts[name] and not (name == "integer" and counts["number"])]

    def build_schema(self) -> dict[str, Any]:
        """Return a JSON Schema for the values. It has no `anyOf` or `required`, and allows unlisted keys."""
        type_names = self.get_type_names()
        if type_names in ([], ["null"]):  # The type of a non-null value is unknown.
            return {}
        schema: dict[str, Any] = {"type": type_names[0] if len(type_names) == 1 else type_names}
        if format_name := self.string_format or self.column_format:
            schema["format"] = format_name
        if self.fields:
            schema["properties"] = {key: child.build_schema() for key, child in self.fields.items()}
        elif self.map_values and self.depth > 1:
            schema["additionalProperties"] = self.map_values.build_schema()
        if self.array_items:
            schema["items"] = self.array_items.build_schema()
        elif "array" in type_names and (self.fields or self.map_values):
            schema["maxItems"] = 0  # PHP writes an empty object as `[]`.
        return schema

    def _add_integer_bounds(self, min_integer: int, max_integer: int) -> None:
        self.min_integer, self.max_integer = min(self.min_integer, min_integer), max(self.max_integer, max_integer)

    def _are_integers_in(self, integers: range) -> bool:
        return self.min_integer in integers and self.max_integer in integers

    def _add_objects(self, objects: list[dict[str, Any]]) -> None:
        if self.map_values is None:
            key_counts = Counter(chain.from_iterable(objects))
            for key in key_counts:
                if key not in self.fields:
                    self.fields[key] = FieldProfile(self.depth + 1)
            if len(self.fields) <= _MAX_FIELDS:
                self._add_fields(objects, key_counts)
                return
            self._convert_to_map(key_counts)
        assert self.map_values
        self.map_values.add_values(
            [value for members in objects for key, value in members.items() if key not in self.fields]
        )
        self._add_fields(objects, Counter(key for members in objects for key in self.fields.keys() & members))

    def _add_fields(self, objects: list[dict[str, Any]], key_counts: Counter[str]) -> None:
        columns: dict[str, list[Any]] = {key: [] for key in key_counts}
        if key_counts.total() * 4 > len(key_counts) * len(objects):
            columns = {key: [members[key] for members in objects if key in members] for key in key_counts}
        else:  # Most objects lack most keys, so one pass over the objects is faster than one pass per key.
            for members in objects:
                for key in columns.keys() & members:
                    columns[key].append(members[key])
        for key, column in columns.items():
            self.fields[key].add_values(column)

    def _convert_to_map(self, pending_key_counts: Counter[str]) -> None:
        """Merge the field profiles into `map_values`. `pending_key_counts` counts the keys of objects not yet added.

        A record itself cannot be a map, so it retains the field names that are in at least 5% of the records.
        """
        key_counts = pending_key_counts + Counter({key: child.value_count for key, child in self.fields.items()})
        retained_keys = {
            key
            for key, count in (key_counts.most_common(_MAX_FIELDS) if self.depth == 1 else [])
            if count * 20 >= self.type_counts["object"] and not _MAP_KEY_PATTERN.fullmatch(key)
        }
        self.map_values = self.map_values or FieldProfile(self.depth + 1)
        for key in [key for key in self.fields if key not in retained_keys]:
            self.map_values._merge_profile(self.fields.pop(key))

    def _merge_profile(self, other: FieldProfile) -> None:
        self.type_counts += other.type_counts
        self.matching_formats = tuple(name for name in self.matching_formats if name in other.matching_formats)
        self.has_non_finite_number |= other.has_non_finite_number
        self._add_integer_bounds(other.min_integer, other.max_integer)
        if other.array_items:
            self.array_items = self.array_items or FieldProfile(self.depth + 1)
            self.array_items._merge_profile(other.array_items)
        for key, child in other.fields.items():
            self.fields.setdefault(key, FieldProfile(self.depth + 1))._merge_profile(child)
        if self.map_values or other.map_values or len(self.fields) > _MAX_FIELDS:
            self._convert_to_map(Counter())
        if self.map_values and other.map_values:
            self.map_values._merge_profile(other.map_values)

    def _is_map(self) -> bool:
        """Return whether the keys are data, which as fields would produce an unbounded number of columns."""
        if self.map_values or not self.fields:
            return self.map_values is not None
        field_count = len(self.fields)
        if self.depth > 1 and sum(1 for key in self.fields if _MAP_KEY_PATTERN.fullmatch(key)) >= 0.9 * field_count:
            return True
        density = sum(child.value_count for child in self.fields.values()) / (field_count * self.type_counts["object"])
        has_numbered_keys = sum(1 for key in self.fields if re.search(r"\d", key)) >= 0.9 * field_count
        max_field_count = _MAX_SPARSE_NUMBERED_FIELDS if has_numbered_keys else _MAX_SPARSE_FIELDS
        return density < 0.1 and field_count > max_field_count
