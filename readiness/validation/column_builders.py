"""Conversion of decoded records to Arrow columns, by a tree of builders that mirrors the schema tree.

The conversion is reversible. What an Arrow type loses, such as `310` versus `310.0`, is stored in a parallel *spelling*
column. A row that its columns and spelling still cannot reproduce is *lossy*, and also stores its JSON text.
*Typed* values are msgspec structs that are known to match the schema. *Dense* values are typed and never null.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.schema_tree import WIDE_INTEGER_TYPE, SchemaNode, Wildcard
from readiness.formats.field_access import NULL_STRUCT, flatten_lists, make_field_getter
from readiness.validation import leaf_builders
from readiness.validation.leaf_builders import Column, ColumnBuilder

_VALUES_BY_KIND = {
    "struct": "an object",
    "map": "an object",
    "list": "a list",
    "text": "text",
    "boolean": "true or false",
    "integer": "a whole number of at most 64 bits",
    "number": "a number within the range of a 64-bit float",
    "time": "a time in the years 1 to 9999",
}


def create_column_builder(node: SchemaNode, *, is_typed: bool, is_nullable: bool = False) -> ColumnBuilder:
    """Return a builder for the values of `node`. `is_typed` means that they come from a typed decoder."""
    is_dense = is_typed and not is_nullable
    if is_dense and node.kind in ("integer", "number") and node.arrow_type != WIDE_INTEGER_TYPE:
        return leaf_builders.PackedNumberBuilder(node, is_typed, is_dense)
    return _BUILDER_CLASSES[node.kind](node, is_typed, is_dense)


def build_column(node: SchemaNode, values: list[Any]) -> Column:
    """Convert plain or exact JSON values to a column in one step."""
    builder = create_column_builder(node, is_typed=False)
    builder.add_values(values)
    return builder.build_column()


def describe_column_values(node: SchemaNode) -> str:
    """Describe the values that the column of `node` can hold, as the `expected` text of a finding."""
    return "a whole number of at most 38 digits" if node.arrow_type == WIDE_INTEGER_TYPE else _VALUES_BY_KIND[node.kind]


def make_row_table(column: Column, get_json_text: Callable[[int], bytes]) -> pa.Table:
    """Convert a column of whole records to the stored table. `get_json_text` gets the index of each lossy row."""
    row_count = len(column.values)
    arrays = dict(zip(column.values.type.names, column.values.flatten(), strict=True))
    if column.lossy_rows:
        json_texts = [get_json_text(index) if index in column.lossy_rows else None for index in range(row_count)]
        arrays["_rd_json"] = pa.array(json_texts, pa.string())
    else:
        arrays["_rd_json"] = pa.nulls(row_count, pa.string())
    if column.spelling is not None:
        arrays["_rd_spelling"] = column.spelling
    return pa.table(arrays)


class _NestedBuilder(ColumnBuilder):
    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        self._null_flags: list[bool] = []

    def _replace_nulls(self, values: list[Any], placeholder: Any) -> list[Any]:
        """Record which `values` are null, and return them with `placeholder` for each null."""
        if self.is_dense:
            return values
        null_flags = [value is None for value in values]
        self._null_flags += null_flags
        return [placeholder if value is None else value for value in values] if True in null_flags else values

    def _get_null_mask(self) -> pa.Array | None:
        return pa.array(self._null_flags, pa.bool_()) if True in self._null_flags else None


class _StructBuilder(_NestedBuilder):
    accepted_types = (dict,)

    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        self._key_counts: list[int] = []
        self._child_builders = {
            name: create_column_builder(
                child, is_typed=is_typed, is_nullable=not is_dense or name not in node.required or "null" in child.types
            )
            for name, child in node.columns.items()
        }
        self._child_callbacks = [
            (builder.add_values, make_field_getter(node, name, is_typed=is_typed))
            for name, builder in self._child_builders.items()
        ]

    def _append_values(self, values: list[Any]) -> None:
        objects = self._replace_nulls(values, NULL_STRUCT if self.is_typed else {})
        for add_child_values, get_child_values in self._child_callbacks:
            add_child_values(get_child_values(objects))
        if not self.is_typed:
            self._key_counts += map(len, objects)

    def _convert_values(self) -> Column:
        children = {name: builder.build_column() for name, builder in self._child_builders.items()}
        if children:
            child_arrays = [child.values for child in children.values()]
            column = Column(pa.StructArray.from_arrays(child_arrays, list(children), mask=self._get_null_mask()))
        else:
            column = Column(pa.array([{}] * self.value_count, self.node.arrow_type))
        if spellings := {name: child.spelling for name, child in children.items() if child.spelling is not None}:
            column.spelling = pa.StructArray.from_arrays(list(spellings.values()), list(spellings))
        for name, child in children.items():
            column.merge_child_losses(name, child)
        if not self.is_typed:
            column.lossy_rows |= self._find_objects_with_lost_keys(children, column.values.is_valid())
        return column

    def _find_objects_with_lost_keys(self, children: dict[str, Column], is_present: pa.Array) -> set[int]:
        """Return the indexes of the objects that would be decoded from the columns with a different key count.

        A null in a column is decoded as null if the field is required, and as an absent key if it is optional.
        """
        remaining_key_counts = pa.array(self._key_counts, pa.int64())
        for name, child in children.items():
            if name not in self.node.required and child.values.null_count < self.value_count:
                remaining_key_counts = pc.subtract(remaining_key_counts, child.values.is_valid().cast(pa.int64()))
        has_lost_keys = pc.not_equal(remaining_key_counts, len(self.node.required.intersection(children)))
        return set(pc.indices_nonzero(pc.and_(has_lost_keys, is_present)).to_pylist())


class _ListOrMapBuilder(_NestedBuilder):
    def __init__(self, node: SchemaNode, is_typed: bool, is_dense: bool) -> None:
        super().__init__(node, is_typed, is_dense)
        ((self._wildcard, item_node),) = node.get_children().items()
        if node.accepts_empty_list:  # PHP writes an empty map as `[]`.
            self.accepted_types = (dict, list)
        else:
            self.accepted_types = (dict,) if node.kind == "map" else (list,)
        self._item_builder = create_column_builder(item_node, is_typed=is_typed, is_nullable="null" in item_node.types)
        self._lengths: list[int] = []
        self._map_keys: list[str] = []
        self._empty_list_flags: list[bool] = []

    def _append_values(self, values: list[Any]) -> None:
        containers = self._replace_nulls(values, ())
        self._lengths += map(len, containers)
        if self.node.accepts_empty_list:
            self._empty_list_flags += [type(value) is list for value in values]
        if self._wildcard is Wildcard.VALUE:
            self._map_keys += flatten_lists(containers)
            self._item_builder.add_values(flatten_lists(map(dict.values, filter(None, containers))))
        else:
            self._item_builder.add_values(flatten_lists(containers))

    def _convert_values(self) -> Column:
        offsets = list(accumulate(self._lengths, initial=0))
        offset_array = pa.array(offsets, pa.int32())
        items = self._item_builder.build_column()
        array_options = {"type": self.node.arrow_type, "mask": self._get_null_mask()}
        if self._wildcard is Wildcard.VALUE:
            keys = pa.array(self._map_keys, pa.string())
            column = Column(pa.MapArray.from_arrays(offset_array, keys, items.values, **array_options))
        else:
            column = Column(pa.ListArray.from_arrays(offset_array, items.values, **array_options))
        if self.node.accepts_empty_list:  # A null spelling marks a map that was written as `[]`.
            item_spelling = pa.nulls(offsets[-1], pa.bool_()) if items.spelling is None else items.spelling
            empty_list_mask = pa.array(self._empty_list_flags, pa.bool_())
            column.spelling = pa.ListArray.from_arrays(offset_array, item_spelling, mask=empty_list_mask)
        elif items.spelling is not None:
            column.spelling = pa.ListArray.from_arrays(offset_array, items.spelling)
        column.merge_child_losses(self._wildcard, items, lambda item_index: bisect_right(offsets, item_index) - 1)
        return column


_BUILDER_CLASSES: dict[str, Callable[[SchemaNode, bool, bool], ColumnBuilder]] = {
    "struct": _StructBuilder,
    "list": _ListOrMapBuilder,
    "map": _ListOrMapBuilder,
    "boolean": leaf_builders.BooleanBuilder,
    "text": leaf_builders.TextBuilder,
    "integer": leaf_builders.IntegerBuilder,
    "number": leaf_builders.NumberBuilder,
    "time": leaf_builders.TimestampBuilder,
    "json": leaf_builders.JsonBuilder,
}
