"""The `ColumnBuilder` base class, and the builders for leaf columns: booleans, numbers, text, timestamps and JSON.

A column can have a *spelling*: a parallel array with what its Arrow type loses, such as `310` versus `310.0`, or the
original text of a timestamp. `row_decoding` uses it to reproduce the exact JSON value.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.schema_tree import (
    INT64_RANGE,
    TIMESTAMP_TYPE,
    WIDE_INTEGER_RANGE,
    WIDE_INTEGER_TYPE,
    FieldPath,
    PathSegment,
    SchemaNode,
)
from readiness.model.exact_numbers import MAX_EXACT_FLOAT_INTEGER, convert_to_integer
from readiness.model.index import encode_canonical_lines
from readiness.validation.time_columns import cast_plain_timestamps, parse_time_values

_SUB_MICROSECOND_OR_LEAP_SECOND = r"\.\d{6}\d*[1-9]|:60"
_DECIMAL_TYPES = (float, msgspec.Raw)  # `Raw` is a decimal that a float would round.


@dataclass
class Column:
    values: pa.Array
    spelling: pa.Array | None = None
    # The indexes at which `values` and `spelling` together cannot reproduce the input.
    lossy_rows: set[int] = field(default_factory=set)
    # The subset of `lossy_rows` in which a value was replaced by null, by the path of that value.
    unrepresentable: dict[FieldPath, set[int]] = field(default_factory=dict)

    def merge_child_losses(
        self, segment: PathSegment, child: Column, get_parent_index: Callable[[int], int] = int
    ) -> None:
        """Add the lossy and unrepresentable rows of `child`. By default, it has the same indexes as this column."""
        self.lossy_rows.update(map(get_parent_index, child.lossy_rows))
        for path, indexes in child.unrepresentable.items():
            self.unrepresentable[segment, *path] = set(map(get_parent_index, indexes))

    def mark_unrepresentable(self, indexes: set[int]) -> Column:
        if indexes:
            self.lossy_rows |= indexes
            self.unrepresentable.setdefault((), set()).update(indexes)
        return self


class ColumnBuilder(ABC):
    """Accumulates values in small chunks, while they are in the CPU cache, and converts them to Arrow once.

    Attributes:
        is_typed: The values come from a typed decoder, so they are known to fit the column.
        is_dense: The values are typed, and none is null.
    """

    accepted_types: tuple[type, ...] = ()  # If empty, every type is accepted.

    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        self.node = node
        self.is_typed = is_typed
        self.is_dense = is_dense
        self.value_count = 0
        self._wrong_type_indexes: set[int] = set()

    def add_values(self, values: list[Any]) -> None:
        if self.accepted_types and not self.is_typed:
            allowed_types = {*self.accepted_types, type(None)}
            if not allowed_types.issuperset(map(type, values)):
                self._wrong_type_indexes.update(
                    index for index, value in enumerate(values, self.value_count) if type(value) not in allowed_types
                )
                values = [value if type(value) in allowed_types else None for value in values]
        self._append_values(values)
        self.value_count += len(values)

    def build_column(self) -> Column:
        return self._convert_values().mark_unrepresentable(self._wrong_type_indexes)

    @abstractmethod
    def _append_values(self, values: list[Any]) -> None:
        """Buffer `values`, each of which is None or has an accepted type."""

    @abstractmethod
    def _convert_values(self) -> Column:
        """Convert all buffered values to Arrow."""


class _LeafBuilder(ColumnBuilder):
    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        self._values: list[Any] = []

    def _append_values(self, values: list[Any]) -> None:
        self._values += values

    def _convert_values(self) -> Column:
        return Column(pa.array(self._values, self.node.arrow_type))


class BooleanBuilder(_LeafBuilder):
    accepted_types = (bool,)


class TextBuilder(_LeafBuilder):
    accepted_types = (str,)


class JsonBuilder(ColumnBuilder):
    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        self._chunks: list[bytes] = []

    def _append_values(self, values: list[Any]) -> None:
        self._chunks.append(encode_canonical_lines(values))

    def _convert_values(self) -> Column:
        texts = pc.split_pattern(pa.array([b"".join(self._chunks)], pa.string()), "\n").values[:-1]
        return Column(pc.if_else(pc.equal(texts, "null"), None, texts))


class TimestampBuilder(_LeafBuilder):
    """Builds a timestamp column, whose spelling is the original text."""

    accepted_types = (str,)

    def _convert_values(self) -> Column:
        texts = pa.array(self._values, pa.string())
        if (timestamps := cast_plain_timestamps(texts)) is not None:
            return Column(timestamps, spelling=texts)
        microseconds, errors = parse_time_values(self._values, unit=None, zone=None)
        inexact_indexes = pc.indices_nonzero(pc.match_substring_regex(texts, _SUB_MICROSECOND_OR_LEAP_SECOND))
        column = Column(microseconds.view(TIMESTAMP_TYPE), spelling=texts, lossy_rows=set(inexact_indexes.to_pylist()))
        return column.mark_unrepresentable(set(errors))


class IntegerBuilder(_LeafBuilder):
    accepted_types = (int, float, msgspec.Raw)  # Most drafts of JSON Schema count `1.0` as an integer.

    def _convert_values(self) -> Column:
        values, arrow_type = self._values, self.node.arrow_type
        decimal_indexes = (
            set() if self.is_typed else {index for index, value in enumerate(values) if type(value) in _DECIMAL_TYPES}
        )
        if not decimal_indexes and arrow_type != WIDE_INTEGER_TYPE:
            with suppress(OverflowError, pa.ArrowInvalid):
                return super()._convert_values()
        column_range = WIDE_INTEGER_RANGE if arrow_type == WIDE_INTEGER_TYPE else INT64_RANGE
        integers, unrepresentable_indexes = [], set()
        for index, value in enumerate(values):
            integer = None if value is None else convert_to_integer(value)
            if value is not None and (integer is None or integer not in column_range):
                integer = None
                unrepresentable_indexes.add(index)
            integers.append(integer)
        column = Column(pa.array(integers, arrow_type), lossy_rows=decimal_indexes)
        return column.mark_unrepresentable(unrepresentable_indexes)


class NumberBuilder(_LeafBuilder):
    """Builds a float column, whose spelling is True for each value that was written as an integer."""

    accepted_types = (int, float, msgspec.Raw)

    def _convert_values(self) -> Column:
        values = self._values
        spelling = _make_boolean_array(_get_integer_flags(values))
        with suppress(OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):  # A float cannot hold one of them exactly.
            return Column(pa.array(values, pa.float64()), spelling)
        floats, rounded_indexes, overflow_indexes = list(values), set(), set()
        for index, value in enumerate(values):
            if type(value) is msgspec.Raw or (type(value) is int and abs(value) > MAX_EXACT_FLOAT_INTEGER):
                rounded_indexes.add(index)
                try:
                    floats[index] = float(value if type(value) is int else bytes(value))
                except OverflowError:
                    floats[index] = None
                    overflow_indexes.add(index)
        column = Column(pa.array(floats, pa.float64()), spelling, lossy_rows=rounded_indexes)
        return column.mark_unrepresentable(overflow_indexes)


class PackedNumberBuilder(ColumnBuilder):
    """Packs dense integers or floats directly into a buffer, so that no Python object outlives its record."""

    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        self._is_float = node.kind == "number"
        self._struct_format = "d" if self._is_float else "q"
        self._buffer = bytearray()
        self._integer_flags = bytearray()

    def _append_values(self, values: list[Any]) -> None:
        self._buffer += struct.pack(f"{len(values)}{self._struct_format}", *values)
        if self._is_float:
            self._integer_flags += _get_integer_flags(values)

    def _convert_values(self) -> Column:
        numbers = pa.Array.from_buffers(self.node.arrow_type, self.value_count, [None, pa.py_buffer(self._buffer)])
        return Column(numbers, _make_boolean_array(self._integer_flags) if self._is_float else None)


def _get_integer_flags(values: list[Any]) -> bytes:
    """Return one byte per value: 1 for an `int`, and 0 otherwise."""
    if int in map(type, values):
        return bytes([type(value) is int for value in values])
    return bytes(len(values))


def _make_boolean_array(flags: bytes | bytearray) -> pa.Array:
    return pa.Array.from_buffers(pa.uint8(), len(flags), [None, pa.py_buffer(flags)]).cast(pa.bool_())
