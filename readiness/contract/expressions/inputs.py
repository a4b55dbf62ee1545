"""The columns that an expression reads."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from readiness.contract.schema_tree import TIMESTAMP_TYPE, FieldPath, SchemaNode, Wildcard

# What an input holds. `field`: the value at its path. `previous`: the preceding list item. `key`: a map entry's key.
InputRole = Literal["field", "previous", "key"]
# How its accessed part is passed. `nested`: inside that value. `extracted`: alone. `values`: a map's values as a list.
# `time`: text, parsed as a timestamp.
InputForm = Literal["nested", "extracted", "values", "time"]


@dataclass(frozen=True)
class ExpressionInput:
    """A column that an expression reads, and the part of the record that supplies it."""

    name: str
    path: FieldPath
    accessed_path: FieldPath  # The part that is read, relative to `path`. Empty for the whole value.
    role: InputRole = "field"
    form: InputForm = "nested"
    zone: str | None = None  # For the form `time`, the zone of text without a UTC offset.
    time_format: str | None = None  # For the form `time`, the text's `strptime` pattern.
    json_paths: frozenset[FieldPath] = frozenset()  # The parts of the value at `path` that are JSON text.

    def get_arrow_type(self, root: SchemaNode) -> pa.DataType:
        if self.role == "key":
            return pa.string()
        if self.form == "time":
            return TIMESTAMP_TYPE
        node = root.get_node(self.path if self.form == "nested" else self.path + self.accessed_path)
        return self.mark_json_types(pa.list_(node.values.arrow_type) if self.form == "values" else node.arrow_type)

    def mark_json_types(self, arrow_type: pa.DataType) -> pa.DataType:
        """Return the column's `arrow_type`, which may omit fields, with Arrow's JSON type for each JSON text."""
        if not self.json_paths:
            return arrow_type
        if self.form == "values":
            return pa.list_(self._mark_type(arrow_type.value_type, (*self.accessed_path, Wildcard.VALUE)))
        return self._mark_type(arrow_type, () if self.form == "nested" else self.accessed_path)

    def _mark_type(self, arrow_type: pa.DataType, path: FieldPath) -> pa.DataType:
        if pa.types.is_struct(arrow_type):
            return pa.struct([(field.name, self._mark_type(field.type, (*path, field.name))) for field in arrow_type])
        if pa.types.is_map(arrow_type):
            return pa.map_(pa.string(), self._mark_type(arrow_type.item_type, (*path, Wildcard.VALUE)))
        if pa.types.is_list(arrow_type):
            return pa.list_(self._mark_type(arrow_type.value_type, (*path, Wildcard.ITEM)))
        return pa.json_() if path in self.json_paths and arrow_type == pa.string() else arrow_type
