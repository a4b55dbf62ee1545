"""Bind a task's paths and SQL to the contracts of its datasets.

An *example* is one record of the task's dataset. A *column reader* computes one column from a batch of records. An
*own feature* is a field of the example that the contract gives `role: feature_candidate`.
"""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import UsageError
from readiness.common.timestamps import MICROSECOND
from readiness.config.task_settings import MICROS_BY_UNIT, DurationSettings, LabelEventSettings, LabelSettings
from readiness.contract import Contract
from readiness.contract.column_names import get_column_names, rename_fields
from readiness.contract.expressions import Expression, ExpressionError, evaluate_expressions
from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.prediction import kept_records
from readiness.prediction.kept_records import ColumnReader, KeptBatch
from readiness.prediction.task_view import TaskView
from readiness.query.features import FeatureCutoff, get_feature_offset_paths
from readiness.validation.limited_evaluation import evaluate_within_limits

_NUMERIC_TYPE_SUFFIXES = ("int", "integer", "float", "double", "decimal")


class ExampleColumns:
    """The column readers of a task. Creating it raises SettingsError, with the line, for a key that does not bind.

    Attributes:
        readers: Those of the examples, by column name.
        event_readers: Those of the `label_event` dataset.
        join_keys: For each entry of `features`, the names in `readers` of its key columns.
        is_binary: Whether the outcome is a boolean.
        outcome_paths: The example's fields that the outcome is computed from.
    """

    def __init__(self, view: TaskView) -> None:
        self._view, self._contract = view, view.contracts[view.settings.dataset]
        self._time_paths: set[FieldPath] = set()
        self.readers: dict[str, ColumnReader] = {}
        self.event_readers: dict[str, ColumnReader] = {}
        self.join_keys: list[list[str]] = []
        self.is_binary = True
        self.outcome_paths: set[FieldPath] = set()
        task = view.settings
        self._bind_decision_time()
        if task.duration:
            self._bind_duration(task.duration)
        elif task.label:
            self._bind_label(task.label)
        elif task.label_event:
            self._bind_label_event(task.label_event)
        self._bind_overlap_keys()
        self._bind_feature_joins()
        with view.locate_errors("minimum"):
            if not self.is_binary and task.minimum and (task.minimum.positives or task.minimum.negatives):
                raise ValueError("the label is a number, so it has no positives or negatives; use `examples`")

    @cached_property
    def feature_cutoff(self) -> FeatureCutoff | None:
        """None if the contract has no own feature."""
        return FeatureCutoff(self._contract, 0) if get_feature_offset_paths(self._contract) else None

    @cached_property
    def offset_dated_columns(self) -> set[str]:
        """The top-level columns whose own features all have an offset field, which dates them in any version."""
        offset_paths = get_feature_offset_paths(self._contract)
        undated_keys = {path[0] for path, offset_path in offset_paths.items() if not offset_path}
        names = get_column_names(self._contract.schema_tree)
        return {names[str(path[0])] for path in offset_paths if path[0] not in undated_keys}

    def read_own_features(self, batch: KeptBatch) -> pa.Array:
        """Return a struct of the own features known at each decision. It is null if that precedes the event time."""
        assert self.feature_cutoff
        elapsed_micros = pc.subtract(self.readers["decision_time"](batch), batch.rows["_rd_event_time"])
        known_at_ms = pc.divide(elapsed_micros.cast(pa.float64(), safe=False), 1000).combine_chunks()
        rows = self.feature_cutoff.columns.convert_rows(self.feature_cutoff.prune_table(batch.rows, known_at_ms))
        rows = rows.drop_columns(["_rd_id", "_rd_event_time"])
        columns = [column.combine_chunks() for column in rows.columns]
        return pa.StructArray.from_arrays(columns, rows.column_names, mask=pc.less(known_at_ms, 0).fill_null(False))

    def _bind_decision_time(self) -> None:
        settings = self._view.settings.decision_time
        if settings and settings.path is not None:
            with self._view.locate_errors("decision_time", "path"):
                self.readers["decision_time"] = self._make_time_reader(settings.path)
            return
        with self._view.locate_errors("dataset"):
            _require_event_time(self._contract, "; add one, or set `decision_time.path`")
        offset_micros = self._view.settings.decision_offset // MICROSECOND
        self.readers["decision_time"] = lambda batch: pc.add(_read_event_time(batch), offset_micros)

    def _bind_duration(self, duration: DurationSettings) -> None:
        contract = self._contract
        with self._view.locate_errors("duration", "path"):
            _require_event_time(contract, ", from which a duration is measured")
            self.readers["duration_value"] = kept_records.make_number_reader(contract, duration.path)
        self.outcome_paths.add(path := contract.parse_path(duration.path))
        with self._view.locate_errors("duration", "unit"):
            if (unit := contract.units.get(path)) in MICROS_BY_UNIT and unit != duration.unit:
                raise ValueError(f"it is `{duration.unit}`, and the contract gives `{duration.path}` the unit `{unit}`")
        with self._view.locate_errors("duration", "ended"):
            expression = self._parse_expression(duration.ended or "true")
            expression.check_types(contract.schema_tree)
        self.readers["sql_result"] = self._make_expression_reader(expression, "duration.ended")

    def _bind_label(self, label: LabelSettings) -> None:
        root = self._contract.schema_tree
        with self._view.locate_errors("label", "value"):
            expression = self._parse_expression(label.value)
            result_type = expression.get_result_type(root)
            self.is_binary = result_type.id == "boolean"
            if not self.is_binary and not result_type.id.endswith(_NUMERIC_TYPE_SUFFIXES):
                raise ExpressionError(f"must be a boolean or a number, and is {str(result_type).lower()}")
            expression.check_types(root, require_boolean=self.is_binary)
        self.readers["sql_result"] = self._make_expression_reader(expression, "label.value")
        self.outcome_paths |= set(filter(expression.reads_path, root.get_leaves()))
        with self._view.locate_errors("label", "time"):
            read_time: ColumnReader = _read_event_time
            read_value = read_time
            if label.time:
                read_time = self._make_time_reader(label.time)
                read_value = kept_records.make_field_reader(self._contract, label.time)
        self.readers["label_time"] = read_time
        self.readers["has_label_time"] = lambda batch: read_value(batch).is_valid()

    def _bind_label_event(self, event: LabelEventSettings) -> None:
        event_contract = self._view.contracts[event.dataset]
        with self._view.locate_errors("label_event", "dataset"):
            _require_event_time(event_contract)
        with self._view.locate_errors("label_event", "on"):
            for readers, contract, path_texts in (
                (self.readers, self._contract, event.on.keys()),
                (self.event_readers, event_contract, event.on.values()),
            ):
                part_readers = [kept_records.make_text_reader(contract, text) for text in path_texts]
                readers["event_key"] = kept_records.make_key_reader(part_readers)

    def _bind_overlap_keys(self) -> None:
        contract, group = self._contract, self._view.settings.group
        with self._view.locate_errors("group"):
            self.readers["group_key"] = (
                kept_records.make_text_reader(contract, group)
                if group
                else lambda batch: pa.nulls(len(batch.rows), pa.string())
            )
        time_fields = filter(None, (contract.spec.event_time, contract.spec.assembled_at))
        omitted_paths = {*contract.id_paths, *contract.ignored_paths, *self._time_paths}
        omitted_paths |= {contract.parse_path(field.path) for field in time_fields}
        nodes = dict(_list_content_nodes(contract.schema_tree, (), omitted_paths))

        def hash_contents(batch: KeptBatch) -> pa.Array:
            if not nodes or self._view.holdout_start is None:
                return pa.nulls(len(batch.rows), pa.uint64())
            columns = {
                f"field_{index}": batch.get_values(path).view(rename_fields(node, node.arrow_type))
                for index, (path, node) in enumerate(nodes.items())
            }
            return evaluate_expressions([f"hash({', '.join(columns)})"], pa.table(columns)).column(0)

        self.readers["content_hash"] = hash_contents

    def _bind_feature_joins(self) -> None:
        for index, join in enumerate(self._view.settings.features):
            contract, key_names = self._view.contracts[join.dataset], []
            with self._view.locate_errors("features", index, "dataset"):
                _require_event_time(contract)
            with self._view.locate_errors("features", index, "on"):
                for key_index, (example_path, path) in enumerate(join.on.items()):
                    key_names.append(f"join_{index}_key_{key_index}")
                    self.readers[key_names[-1]] = kept_records.make_field_reader(self._contract, example_path)
                    kept_records.parse_scalar_path(contract, path)
            with self._view.locate_errors("features", index, "columns"):
                for path in join.columns or ():
                    contract.parse_path(path)
            self.join_keys.append(key_names)

    def _make_time_reader(self, path_text: str) -> ColumnReader:
        self._time_paths.add(self._contract.parse_path(path_text))
        return kept_records.make_time_reader(self._contract, path_text)

    def _parse_expression(self, sql: str) -> Expression:
        contract = self._contract
        return Expression.parse(
            sql, contract.schema_tree, time_zones=contract.text_time_zones, time_formats=contract.text_time_formats
        )

    def _make_expression_reader(self, expression: Expression, key: str) -> ColumnReader:
        """The column is a double, which is NaN for a record on which `expression` raises an error."""

        def evaluate_batch(batch: KeptBatch) -> pa.Array:
            def raise_limit_error(_: int, row_index: int, limit: str) -> None:
                read_id, line = batch.rows["_rd_read"][row_index], batch.rows["_rd_line"][row_index]
                raise UsageError(f"`tasks.{self._view.name}.{key}` exceeded {limit} on line {line} of read {read_id}")

            if not batch.rows:
                return pa.array([], pa.float64())
            limits = self._contract.spec.limits
            ((values, error_mask),) = evaluate_within_limits(batch, [expression], limits, raise_limit_error)
            numbers = values.cast(pa.float64(), safe=False)
            return numbers if error_mask is None else pc.if_else(error_mask, float("nan"), numbers)

        return evaluate_batch


def _read_event_time(batch: KeptBatch) -> pa.Array:
    return batch.rows["_rd_event_time"]


def _require_event_time(contract: Contract, advice: str = "") -> None:
    if not contract.spec.event_time:
        raise ValueError(f"the contract `{contract.name}` has no `event_time`{advice}")


def _list_content_nodes(
    node: SchemaNode, path: FieldPath, omitted_paths: set[FieldPath]
) -> Iterator[tuple[FieldPath, SchemaNode]]:
    """Yield the scalars, lists and maps under `node`, except those at or below `omitted_paths`."""
    if path in omitted_paths:
        return
    if node.kind != "struct":
        yield path, node
        return
    for name, child in node.columns.items():
        yield from _list_content_nodes(child, (*path, name), omitted_paths)
