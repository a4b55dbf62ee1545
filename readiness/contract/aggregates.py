"""Bind a contract's `aggregates` to its schema."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

from readiness.contract.contract import Contract
from readiness.contract.expressions import Expression, ExpressionError
from readiness.contract.expressions.aggregate import AggregateCompiler, AggregateExpression
from readiness.contract.expressions.expression import Operand
from readiness.contract.metadata_columns import SchemaWithMetadata
from readiness.contract.parameters import substitute_parameters
from readiness.contract.schema_tree import FieldPath
from readiness.contract.schemas import JsonSchema
from readiness.contract.spec import AggregateSpec

_TIME_SCHEMA = {"type": "string", "format": "date-time"}
_METADATA_SCHEMAS: dict[str, JsonSchema] = {
    "_rd_id": {"type": "string"},
    "_rd_read": {"type": "integer"},
    "_rd_event_time": _TIME_SCHEMA,
    "_rd_available_at": _TIME_SCHEMA,
    "_rd_complete": {"type": "boolean"},
}
_REQUIRED_KEYS = {"_rd_id": "id", "_rd_event_time": "event_time"}  # Without the key, the column is always null.


def compile_aggregate(
    contract: Contract,
    aggregate: AggregateSpec,
    locate_errors: Callable[[str], AbstractContextManager[None]] = lambda _: nullcontext(),
) -> AggregateExpression:
    """Raise `ValueError` if the SQL is invalid, inside the context that `locate_errors` returns for `by` or `check`."""
    # Only the columns that the SQL names are added, so that they are not part of `record`.
    all_sql = " ".join([aggregate.check, *aggregate.by]).lower()
    metadata_schemas = {name: schema for name, schema in _METADATA_SCHEMAS.items() if name in all_sql}
    root = SchemaWithMetadata(contract.schema_tree.schema, metadata_schemas=metadata_schemas)

    def parse_operand(text: str, operand: Operand) -> Expression:
        expression = Expression.parse(
            text, root, time_zones=contract.text_time_zones, time_formats=contract.text_time_formats, operand=operand
        )
        for name, key in _REQUIRED_KEYS.items():
            if (name,) in expression.input_paths and not getattr(contract.spec, key):
                raise ExpressionError(f"`{name}` needs `{key}` in the contract")
        return expression

    compiler = AggregateCompiler(root, parse_operand)
    with locate_errors("by"):
        for text in aggregate.by:
            compiler.add_key(substitute_parameters(text, contract.spec))
    with locate_errors("check"):
        return compiler.compile_check(substitute_parameters(aggregate.check, contract.spec))


get_compiled_aggregate = lru_cache(maxsize=256)(compile_aggregate)


def list_aggregate_paths(contract: Contract, aggregate: AggregateSpec) -> list[str]:
    """Return the paths of the record's fields that `aggregate` reads. "" is the whole record."""
    time_paths = [contract.parse_path(contract.spec.event_time.path)] if contract.spec.event_time else []
    source_paths: dict[FieldPath, list[FieldPath]] = {(name,): [] for name in _METADATA_SCHEMAS}
    source_paths |= {("_rd_id",): contract.id_paths, ("_rd_event_time",): time_paths}
    operands = get_compiled_aggregate(contract, aggregate).operands.values()
    input_paths = {path for operand in operands for path in operand.input_paths}
    return sorted({contract.format_path(source) for path in input_paths for source in source_paths.get(path, [path])})
