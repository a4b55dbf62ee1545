"""Evaluate expressions within the contract's `limits.rule_seconds` and `limits.rule_memory_bytes`.

The limits apply to one expression on one record. A batch that exceeds one is split until that pair is found, so the
size of a batch never decides the outcome.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.expressions import Expression
from readiness.contract.spec import RecordLimits
from readiness.validation.expression_evaluation import Evaluation
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import cast_map_to_list

# Gets the index of an expression, the index of a record, and the limit that was exceeded, as text for a message.
# If it returns, the expression's result for that record is a boolean null.
OverLimitHandler = Callable[[int, int, str], None]

_MAX_CHEAP_COST = 1 << 18  # Operations for one record.
_SLICE_COUNT = 256  # Each level of splitting can take `rule_seconds`, and two levels suffice for a validation task.


def evaluate_within_limits(
    scopes: RecordScopes, expressions: list[Expression], limits: RecordLimits, on_over_limit: OverLimitHandler
) -> list[Evaluation]:
    """Evaluate `expressions`, which must have the same scope. Those that cannot near a limit run in this process."""
    results: dict[int, Evaluation] = {}
    if cheap := {index: expression for index, expression in enumerate(expressions) if _is_cheap(expression, scopes)}:
        with suppress(MemoryError):
            results.update(zip(cheap, scopes.evaluate_expressions(list(cheap.values())), strict=True))
    if others := {index: expression for index, expression in enumerate(expressions) if index not in results}:
        records = scopes.select_inputs(list(others.values()))
        results.update(_evaluate_slice(others, records, 0, limits, on_over_limit))
    return [results[index] for index in range(len(expressions))]


def _is_cheap(expression: Expression, scopes: RecordScopes) -> bool:
    """A linear cost is bounded by the limits on a record's size, and any other polynomial by small inputs."""
    if expression.cost_degree in (1, math.inf):
        return expression.cost_degree == 1
    return bool(_get_max_size(scopes.select_inputs([expression])) ** expression.cost_degree <= _MAX_CHEAP_COST)


def _get_max_size(values: pa.Array) -> int:
    """Return an upper bound on the number of scalars and text bytes in one of `values`, which is at least 1."""
    values = cast_map_to_list(values)
    if pa.types.is_struct(values.type):
        return sum(map(_get_max_size, values.flatten())) or 1
    if pa.types.is_list(values.type):
        return (pc.max(pc.list_value_length(values)).as_py() or 1) * _get_max_size(values.flatten())
    return (pc.max(pc.binary_length(values)).as_py() or 1) if pa.types.is_string(values.type) else 1


def _evaluate_slice(
    expressions: dict[int, Expression],
    records: pa.Array,
    first_record_index: int,
    limits: RecordLimits,
    on_over_limit: OverLimitHandler,
) -> dict[int, Evaluation]:
    from readiness.validation.evaluation_process import evaluate_in_subprocess

    response = evaluate_in_subprocess(list(expressions.values()), records, limits)
    if isinstance(response, list):
        return dict(zip(expressions, response, strict=True))
    if len(records) > 1:
        size, parts = math.ceil(len(records) / _SLICE_COUNT), []
        for start in range(0, len(records), size):
            part = records.take(pa.arange(start, min(start + size, len(records))))  # A slice would be pickled whole.
            parts.append(_evaluate_slice(expressions, part, first_record_index + start, limits, on_over_limit))
        return {index: _concatenate_evaluations([part[index] for part in parts]) for index in expressions}
    if len(expressions) > 1:
        return {
            index: _evaluate_slice({index: expression}, records, first_record_index, limits, on_over_limit)[index]
            for index, expression in expressions.items()
        }
    ((index, expression),) = expressions.items()
    on_over_limit(index, first_record_index, f"`limits.{response}` ({getattr(limits, response):,})")
    return {index: Evaluation(pa.nulls(len(RecordScopes(records).get_values(expression.scope)), pa.bool_()), None)}


def _concatenate_evaluations(parts: list[Evaluation]) -> Evaluation:
    masks = [pa.repeat(False, len(values)) if mask is None else mask for values, mask in parts]
    error_mask = pa.concat_arrays(masks)
    return Evaluation(pa.concat_arrays([part.values for part in parts]), error_mask if error_mask.true_count else None)
