"""Evaluate a contract's `aggregates` over the kept rows of one day.

The user's SQL runs in batches, in the sandbox and within the limits of rules. In between, a DuckDB session that can
spill to disk applies the aggregate functions.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import NoReturn

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.output_files import concatenate_tables
from readiness.contract import Contract
from readiness.contract.aggregates import get_compiled_aggregate
from readiness.contract.expressions import Expression, evaluate_expressions
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import AggregateSpec
from readiness.model.aggregates import AggregateEvaluation, FailingGroup
from readiness.storage.duckdb_session import DuckDBSession, open_session
from readiness.validation.expression_evaluation import Evaluation
from readiness.validation.limited_evaluation import evaluate_within_limits
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.wide_integers import find_unrepresentable

_MAX_EXAMPLES = 10
_MAX_VALUE_LENGTH = 100
_MIN_BATCH_BYTES = 4 << 20  # A query costs as much as some thousands of rows, so small files share one.


class _LimitExceededError(Exception):
    """An expression exceeded a limit of rules on one record or group."""


def evaluate_aggregates(contract: Contract, tables: Iterable[pa.Table], timezone: str) -> list[AggregateEvaluation]:
    """Return the result of each aggregate over `tables`, which are one day's output of `scan_kept_rows`."""
    with open_session() as session:
        session.execute("set threads = 1")  # A sum of floats depends on the order of its terms.
        evaluators = [
            _AggregateEvaluator(contract, aggregate, timezone, session, f"operands_{index}")
            for index, aggregate in enumerate(contract.spec.aggregates)
        ]
        for rows in concatenate_tables(tables, _MIN_BATCH_BYTES):
            for evaluator in evaluators:
                evaluator.add_rows(rows)
        return [evaluator.evaluate_groups() for evaluator in evaluators]


class _AggregateEvaluator:
    def __init__(
        self, contract: Contract, aggregate: AggregateSpec, timezone: str, session: DuckDBSession, table_name: str
    ) -> None:
        self._contract, self._name, self._timezone = contract, aggregate.name, timezone
        self._session, self._table_name = session, table_name
        self._compiled = get_compiled_aggregate(contract, aggregate)
        self._input_schema = pa.schema(
            (name, node.arrow_type) for name, node in self._compiled.root.columns.items() if self._reads_path((name,))
        )
        self._row_count = 0
        self._error: str | None = None

    def add_rows(self, rows: pa.Table) -> None:
        if self._error:
            return
        with self._capture_errors():
            store_table = self._session.insert_rows if self._row_count else self._session.create_table
            store_table(self._table_name, self._evaluate_operands(rows))
            self._row_count += len(rows)

    def evaluate_groups(self) -> AggregateEvaluation:
        if not self._row_count:
            self.add_rows(self._input_schema.append(pa.field("_rd_json", pa.string())).empty_table())
        if not self._error:
            with self._capture_errors():
                return self._find_failing_groups()
        return AggregateEvaluation(name=self._name, groups=1, failing_groups=1, error=self._error)

    def _reads_path(self, path: FieldPath) -> bool:
        return any(operand.reads_path(path) for operand in self._compiled.operands.values())

    def _evaluate_operands(self, rows: pa.Table) -> pa.Table:
        """Return a column for each operand, and `has_error`."""
        operands, has_error = self._compiled.operands, pa.repeat(False, len(rows))
        fields = {field.name: rows[field.name].cast(field.type).combine_chunks() for field in self._input_schema}
        records = pa.StructArray.from_arrays([*fields.values(), has_error], [*fields, "_rd_row"])  # Never empty.
        results = self._evaluate_expressions(list(operands.values()), records)
        error_masks = [result.error_mask for result in results if result.error_mask is not None]
        # A value that its column cannot hold is null there, and would be left out without notice.
        for indexes in find_unrepresentable(self._contract.schema_tree, rows, self._reads_path).values():
            error_masks.append(pc.is_in(pa.arange(0, len(rows)), pa.array(indexes, pa.int64())))
        columns = {name: result.values for name, result in zip(operands, results, strict=True)}
        return pa.table(columns | {"has_error": reduce(pc.or_, error_masks, has_error)})

    def _find_failing_groups(self) -> AggregateEvaluation:
        compiled, group_count, failing_count, examples = self._compiled, 0, 0, list[FailingGroup]()
        if compiled.has_quantiles:  # They cannot spill to disk.
            self._session.raise_memory_limit(self._contract.spec.limits.rule_memory_bytes)
        keys = ", ".join(compiled.key_names)
        select_list = [*compiled.key_names, *(f"{call.sql} as {name}" for name, call in compiled.calls.items())]
        sql = f"select {', '.join(select_list)}, bool_or(has_error) is true as has_error from {self._table_name}"
        for groups in self._session.fetch_batches(f"{sql} group by {keys} order by {keys}" if keys else sql):
            ((results, error_mask),) = self._evaluate_expressions([compiled.condition], groups.to_struct_array())
            has_error = groups["has_error"] if error_mask is None else pc.or_(groups["has_error"], error_mask)
            causes = pc.if_else(has_error, "error", results.cast(pa.string()).fill_null("null"))
            if not self._row_count and causes[0].as_py() in ("null", "error"):
                continue  # A day without records has no average or ratio to assess.
            failing_indexes = pc.indices_nonzero(pc.not_equal(causes, "true"))
            group_count, failing_count = group_count + len(groups), failing_count + len(failing_indexes)
            if example_indexes := failing_indexes[: _MAX_EXAMPLES - len(examples)]:
                examples += self._describe_groups(groups.take(example_indexes), causes.take(example_indexes))
        return AggregateEvaluation(name=self._name, groups=group_count, failing_groups=failing_count, examples=examples)

    def _describe_groups(self, groups: pa.RecordBatch, causes: pa.Array) -> Iterator[FailingGroup]:
        key_names = self._compiled.key_names
        labels = {name: call.label for name, call in self._compiled.calls.items() if call.label}
        expressions = [f"left({name}::text, {_MAX_VALUE_LENGTH})" for name in (*key_names, *labels)]
        texts = evaluate_expressions(expressions, pa.Table.from_batches([groups]), self._timezone)
        for row, cause in zip(texts.rename_columns([*key_names, *labels]).to_pylist(), causes.to_pylist(), strict=True):
            observed = {label: _parse_value(row[name], groups[name].type) for name, label in labels.items()}
            yield FailingGroup(key=[row[name] for name in key_names], observed=observed, cause=cause)

    def _evaluate_expressions(self, expressions: list[Expression], rows: pa.Array) -> list[Evaluation]:
        expressions = [replace(expression, timezone=self._timezone) for expression in expressions]
        return evaluate_within_limits(RecordScopes(rows), expressions, self._contract.spec.limits, _raise_limit_error)

    @contextmanager
    def _capture_errors(self) -> Iterator[None]:
        """Turn an error of the contract's SQL into this aggregate's result. DuckDB's messages may quote a value."""
        try:
            yield
        except _LimitExceededError as error:
            self._error = str(error)
        except duckdb.OutOfMemoryException:
            self._error = f"exceeded `limits.rule_memory_bytes` ({self._contract.spec.limits.rule_memory_bytes:,})"
        except duckdb.DataError:
            self._error = "an aggregate function raised an error, such as an overflow"


def _raise_limit_error(expression_index: int, row_index: int, limit: str) -> NoReturn:
    raise _LimitExceededError(f"exceeded {limit}")


def _parse_value(text: str | None, arrow_type: pa.DataType) -> int | float | str | None:
    """Return a finite number as a number, and any other value as text."""
    is_number = pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type)
    return json.loads(text) if is_number and text and text[-1].isdigit() else text
