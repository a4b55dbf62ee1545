"""Flattening of nested records into tables on which SQL expressions are evaluated.

The *scope* of an expression is the path that gives it one row per value: `()` for one row per record, or a path that
ends in a wildcard for one row per list item or map entry.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.expressions import Expression, ExpressionInput
from readiness.contract.schema_tree import TIMESTAMP_TYPE, FieldPath, Wildcard
from readiness.validation.expression_evaluation import Evaluation, evaluate_on_rows
from readiness.validation.row_decoding import cast_map_to_list
from readiness.validation.time_columns import cast_plain_timestamps, parse_time_values


class RecordScopes:
    """A struct array of records, with the flattened values of each path computed on first use."""

    def __init__(self, records: pa.Array) -> None:
        self._values: dict[FieldPath, pa.Array] = {(): records}
        self._parent_indexes: dict[FieldPath, pa.Array] = {}  # For each item, the index of its list or map.
        self._map_keys: dict[FieldPath, pa.Array] = {}

    def get_values(self, path: FieldPath) -> pa.Array:
        """Return the values at `path` in all records, flattened at each wildcard."""
        if path not in self._values:
            parents, segment = self.get_values(path[:-1]), path[-1]
            if isinstance(segment, str):
                self._values[path] = pc.struct_field(parents, [parents.type.get_field_index(segment)])
            else:
                lists = cast_map_to_list(parents)
                self._parent_indexes[path] = pc.list_parent_indices(lists)
                if segment is Wildcard.VALUE:
                    self._map_keys[path], self._values[path] = lists.flatten().flatten()
                else:
                    self._values[path] = lists.flatten()
        return self._values[path]

    def find_records(self, scope: FieldPath, mask: pa.Array) -> set[int]:
        """Return the indexes of the records that have a value at `scope` for which `mask` is true."""
        if not pc.any(mask).as_py():
            return set()
        return set(self.get_ancestor_indexes(pc.indices_nonzero(mask), scope, 0).to_pylist())

    def get_ancestor_indexes(self, indexes: pa.Array, path: FieldPath, ancestor_length: int) -> pa.Array:
        """Map `indexes` of the values at `path` to the indexes of their ancestors at `path[:ancestor_length]`."""
        self.get_values(path)  # Computes the parent indexes.
        for length in range(len(path), ancestor_length, -1):
            if path[:length] in self._parent_indexes:
                indexes = self._parent_indexes[path[:length]].take(indexes)
        return indexes

    def evaluate_expressions(self, expressions: list[Expression]) -> list[Evaluation]:
        """Evaluate `expressions`, which must have the same scope, in this process and without limits.

        Raises:
            MemoryError: An expression needs more memory than there is.
        """
        return evaluate_on_rows(expressions, self._build_input_table(expressions))

    def select_inputs(self, expressions: list[Expression]) -> pa.Array:
        """Return the records without the fields that `expressions` do not need."""
        paths = [column.path + column.accessed_path for expression in expressions for column in expression.inputs]
        paths += [expression.scope for expression in expressions if expression.scope]
        field_paths = [tuple(takewhile(lambda segment: isinstance(segment, str), path)) for path in paths]
        records = self.get_values(())
        return _select_fields(records, field_paths) if paths else pa.array([{}] * len(records), pa.struct([]))

    def _build_input_table(self, expressions: list[Expression]) -> pa.Table:
        """Return a table with one row per value of the scope, and a column for each name that `expressions` use."""
        scope = expressions[0].scope
        row_count = len(self.get_values(scope))
        inputs_by_name = defaultdict(list)
        for expression in expressions:
            for sql_input in expression.inputs:
                inputs_by_name[sql_input.name].append(sql_input)
        columns = {"_rd_row": pa.nulls(row_count, pa.bool_())}  # Sets the row count even if there are no inputs.
        for name, inputs in inputs_by_name.items():
            values, sql_input = self._get_input_values(inputs), inputs[0]
            if sql_input.role == "previous":
                values = values.take(self._get_previous_item_indexes(scope))
            elif len(sql_input.path) < len(scope):
                values = values.take(self.get_ancestor_indexes(pa.arange(0, row_count), scope, len(sql_input.path)))
            marked_type = sql_input.mark_json_types(values.type)
            columns[name] = values if marked_type == values.type else values.cast(marked_type)
        return pa.table(columns)

    def _get_input_values(self, inputs: list[ExpressionInput]) -> pa.Array:
        """Return the column of `inputs`, which differ only in the part of one value that they access."""
        sql_input = inputs[0]
        if sql_input.role == "key":
            return self._map_keys[sql_input.path]
        if sql_input.form == "nested":
            return _select_fields(self.get_values(sql_input.path), (column.accessed_path for column in inputs))
        values = self.get_values(sql_input.path + sql_input.accessed_path)
        if sql_input.form == "values":
            return _replace_items(values, values.values.field(1))
        if sql_input.form == "time":
            return _parse_times(values, sql_input)
        return values

    def _get_previous_item_indexes(self, scope: FieldPath) -> pa.Array:
        """Return the index of each item's predecessor, or null for the first item of a list."""
        parent_indexes = self._parent_indexes[scope]
        has_same_parent = pc.equal(pc.pairwise_diff(parent_indexes), 0)
        return pc.if_else(has_same_parent, pa.arange(-1, len(parent_indexes) - 1), None)


def _parse_times(texts: pa.Array, sql_input: ExpressionInput) -> pa.Array:
    """Return `texts` as timestamps. A text that is no time becomes null: it has rejected its record already."""
    is_json = sql_input.accessed_path in sql_input.json_paths
    if not is_json and not sql_input.time_format and (timestamps := cast_plain_timestamps(texts)) is not None:
        return timestamps
    values = [json.loads(text) if is_json and text else text for text in texts.to_pylist()]
    return parse_time_values(values, None, sql_input.zone, sql_input.time_format)[0].view(TIMESTAMP_TYPE)


def _replace_items(containers: pa.Array, items: pa.Array) -> pa.Array:
    """Return a list array of `items` with the offsets and nulls of `containers`, which are lists or maps."""
    validity_and_offsets = containers.buffers()[:2]
    return pa.Array.from_buffers(
        pa.list_(items.type), len(containers), validity_and_offsets, offset=containers.offset, children=[items]
    )


def _select_fields(array: pa.Array, accessed_paths: Iterable[FieldPath]) -> pa.Array:
    """Return `array` with only the fields at `accessed_paths`, because every field is copied for each item."""
    subpaths_by_segment = defaultdict(list)
    for path in accessed_paths:
        if not path:
            return array
        subpaths_by_segment[path[0]].append(path[1:])
    if Wildcard.ITEM in subpaths_by_segment:
        return _replace_items(array, _select_fields(array.values, subpaths_by_segment[Wildcard.ITEM]))
    fields = [_select_fields(array.field(name), subpaths) for name, subpaths in subpaths_by_segment.items()]
    null_mask = array.is_null() if array.null_count else None
    return pa.StructArray.from_arrays(fields, list(subpaths_by_segment), mask=null_mask)
