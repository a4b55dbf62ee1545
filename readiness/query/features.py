"""Point-in-time feature rows: each record reduced to what was known `known_at_ms` milliseconds after it began.

A record describes one request. A *feature* is a field that the contract gives `role: feature_candidate`. Its `dated_by`
says when its value became known, and is one of:

- `request_start`: the feature is always included.
- `request_end` or `record_assembly`: the feature is always omitted, as is one without `dated_by`.
- The name of an *offset field*, a number of milliseconds since the request began: the feature is included if that
  offset is at most `known_at_ms`, the *cutoff*. For example, `stages[].at_ms` is the offset of `stages[].stage`.

A `FieldPath` is a tuple of keys, with a `Wildcard` for the items of each list or map. `RecordScopes` flattens a batch
of nested records: `get_values(path)` is one array of the values at `path` in all records, and
`get_ancestor_indexes(indexes, path, depth)` maps indexes in that array to those of the enclosing values at
`path[:depth]`. Columns that start with `_rd_` are metadata, and `_rd_day` is the partition.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import UsageError
from readiness.contract import Contract
from readiness.contract.loading import NAMED_DATING_POINTS, resolve_dating_path
from readiness.contract.schema_tree import TIMESTAMP_TYPE, FieldPath, SchemaNode, Wildcard, get_innermost_item_path
from readiness.query.output_columns import OutputColumns
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import cast_map_to_list, get_record_array

_METADATA_COLUMNS = {"_rd_id": pa.string(), "_rd_event_time": TIMESTAMP_TYPE}


class _CutoffScopes(RecordScopes):
    def __init__(self, records: pa.Array, known_at_ms: pa.Array) -> None:
        super().__init__(records)
        self.known_at_ms = known_at_ms  # The cutoff of each record.


class FeatureCutoff:
    """Reduces a dataset's rows to their id, their event time and the features that were known at `known_at_ms`.

    Raises:
        UsageError: `known_at_ms` is negative or not finite, or `contract` has no features.
    """

    def __init__(self, contract: Contract, known_at_ms: float) -> None:
        if not 0 <= known_at_ms < math.inf:
            raise UsageError(f"`known_at_ms` must be a finite number of milliseconds, 0 or more; got {known_at_ms}")
        self._root = contract.schema_tree
        self._known_at_ms = known_at_ms
        # The path of each output field's offset field, or None if the field is known from the start.
        self._offset_paths = get_feature_offset_paths(contract)
        if not self._offset_paths:
            raise UsageError(
                f"`known_at_ms` requires a field with `role: feature_candidate` and `dated_by`, but the contract "
                f"`{contract.name}` has none under `fields`"
            )
        self._offset_paths |= dict.fromkeys(contract.id_paths)
        if event_time := contract.spec.event_time:
            self._offset_paths[contract.parse_path(event_time.path)] = None
        record_type = self._prune_records(pa.array([], self._root.arrow_type), pa.array([], pa.float64())).type
        self._pruned_schema = pa.schema([*_METADATA_COLUMNS.items(), *record_type])
        self.columns = OutputColumns(self._root, record_type, leading_fields=pa.schema(_METADATA_COLUMNS))

    def prune_tables(self, kept_tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield one table per day, sorted by event time: the source order would leak when each request ended."""
        for _, day_tables in groupby(kept_tables, lambda rows: rows["_rd_day"][0]):
            day_table = pa.concat_tables(map(self.prune_table, day_tables))
            yield day_table.sort_by([("_rd_event_time", "ascending"), ("_rd_id", "ascending")])

    def prune_table(self, rows: pa.Table, known_at_ms: pa.Array | None = None) -> pa.Table:
        """Prune `rows` in their order. `known_at_ms` gives each row its own cutoff."""
        if known_at_ms is None:
            known_at_ms = pa.repeat(float(self._known_at_ms), len(rows))
        records = self._prune_records(get_record_array(self._root, rows), known_at_ms)
        table = pa.table([*(rows[name] for name in _METADATA_COLUMNS), *records.flatten()], self._pruned_schema)
        return table.append_column("_rd_day", rows["_rd_day"])

    def _prune_records(self, records: pa.Array, known_at_ms: pa.Array) -> pa.Array:
        return self._prune_values(_CutoffScopes(records, known_at_ms), self._root, ())

    def _prune_values(self, scopes: _CutoffScopes, node: SchemaNode, path: FieldPath) -> pa.Array:
        """Return the values at `path`, with null for each unknown feature and without the unknown items."""
        values = scopes.get_values(path)
        if path in self._offset_paths:
            offset_path = self._offset_paths[path]
            if offset_path is None:
                return values
            return pc.if_else(self._get_cutoff_mask(scopes, offset_path, path), values, None)
        # An output struct, list or map is never null, because its presence may have been determined after the cutoff.
        if node.kind == "struct":
            names = [name for name in node.columns if self._get_offset_paths_under((*path, name))]
            fields = [self._prune_values(scopes, node.columns[name], (*path, name)) for name in names]
            return pa.StructArray.from_arrays(fields, names)
        ((wildcard, item_node),) = node.get_children().items()
        items = self._prune_values(scopes, item_node, (*path, wildcard))
        is_known = self._get_known_item_mask(scopes, (*path, wildcard))
        lists = cast_map_to_list(values)
        # Count the known items before each list boundary, to get the Arrow offsets of the filtered lists.
        original_list_offsets = _compute_list_offsets(pc.list_value_length(lists).fill_null(0))
        list_offsets = _compute_list_offsets(is_known.cast(pa.int32())).take(original_list_offsets)
        if node.kind == "list":
            return pa.ListArray.from_arrays(list_offsets, items.filter(is_known))
        return pa.MapArray.from_arrays(list_offsets, lists.flatten().field(0).filter(is_known), items.filter(is_known))

    def _get_offset_paths_under(self, path: FieldPath) -> set[FieldPath | None]:
        """Return the offset paths of the output fields at or below `path`, with None for a field without an offset."""
        return {
            offset_path for field_path, offset_path in self._offset_paths.items() if field_path[: len(path)] == path
        }

    def _get_cutoff_mask(self, scopes: _CutoffScopes, offset_path: FieldPath, path: FieldPath) -> pa.Array:
        """Return, for each value at `path`, whether the offset in its own or an enclosing item is within the cutoff."""
        offsets_ms = scopes.get_values(offset_path).cast(pa.float64(), safe=False)
        record_indexes = scopes.get_ancestor_indexes(pa.arange(0, len(offsets_ms)), offset_path, 0)
        is_within_cutoff = pc.less_equal(offsets_ms, scopes.known_at_ms.take(record_indexes)).fill_null(False)
        value_indexes = pa.arange(0, len(scopes.get_values(path)))
        offset_item_depth = len(get_innermost_item_path(offset_path))
        return is_within_cutoff.take(scopes.get_ancestor_indexes(value_indexes, path, offset_item_depth))

    def _get_known_item_mask(self, scopes: _CutoffScopes, item_path: FieldPath) -> pa.Array:
        """Return, for each list or map item at `item_path`, whether any of its features is known at the cutoff.

        If the item contains offset fields, only they decide. A feature that is dated from outside the item, such as by
        `request_start`, must not reveal the existence of an item that was added after the cutoff.
        """
        offset_paths = self._get_offset_paths_under(item_path)
        inner_offset_paths = {path for path in offset_paths if path and path[: len(item_path)] == item_path}
        item_count = len(scopes.get_values(item_path))
        is_known = pa.repeat(False, item_count)
        for offset_path in inner_offset_paths or offset_paths:
            if offset_path is None:
                return pa.repeat(True, item_count)
            is_in_nested_list = any(isinstance(segment, Wildcard) for segment in offset_path[len(item_path) :])
            if is_in_nested_list:  # The item has several offsets, and one within the cutoff is sufficient.
                known_indexes = pc.indices_nonzero(self._get_cutoff_mask(scopes, offset_path, offset_path))
                item_indexes = scopes.get_ancestor_indexes(known_indexes, offset_path, len(item_path))
                is_within_cutoff = pc.is_in(pa.arange(0, item_count), item_indexes.cast(pa.int64()))
            else:
                is_within_cutoff = self._get_cutoff_mask(scopes, offset_path, item_path)
            is_known = pc.or_(is_known, is_within_cutoff)
        return is_known


def get_feature_offset_paths(contract: Contract) -> dict[FieldPath, FieldPath | None]:
    """Map each feature to its offset field, or to None for `request_start`. Omit features known only at the end."""
    leaves = contract.schema_tree.get_leaves()
    offset_paths: dict[FieldPath, FieldPath | None] = {}
    for path_text, field in contract.spec.fields.items():
        path = contract.parse_path(path_text)
        if field.role != "feature_candidate" or path not in leaves:
            continue
        if field.dated_by == "request_start":
            offset_paths[path] = None
        elif field.dated_by is not None and field.dated_by not in NAMED_DATING_POINTS:
            offset_paths[path] = resolve_dating_path(contract, path, field.dated_by)
    return offset_paths


def _compute_list_offsets(lengths: pa.Array) -> pa.Array:
    """Return the Arrow offsets of lists with these `lengths`: zero, and then their cumulative sum."""
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
