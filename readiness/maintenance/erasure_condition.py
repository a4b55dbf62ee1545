"""The SQL condition of `erase`, over a record's fields and the `_rd_` columns of its index row.

An index row describes one validated line. A contract is a schema with validation rules.
"""

import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from readiness.common.errors import UsageError
from readiness.contract import Contract
from readiness.contract.expressions import Expression, ExpressionError
from readiness.contract.metadata_columns import SchemaWithMetadata
from readiness.contract.schema_tree import SchemaNode
from readiness.contract.spec import RecordLimits
from readiness.validation.limited_evaluation import evaluate_within_limits
from readiness.validation.record_scopes import RecordScopes
from readiness.validation.row_decoding import get_record_array

# The index columns that a condition may use beside the record's fields: the JSON Schema and the SQL of each.
INDEX_COLUMNS = {
    "_rd_id": ({"type": "string"}, "id"),
    "_rd_digest": ({"type": "string"}, "lower(hex(digest))"),
    "_rd_read": ({"type": "integer"}, "read"),
    "_rd_line": ({"type": "integer"}, "line"),
    "_rd_day": ({"type": "string"}, "day::text"),
    "_rd_event_time": ({"type": "string", "format": "date-time"}, "event_time"),
}
_METADATA_SCHEMAS = {name: schema for name, (schema, _) in INDEX_COLUMNS.items()} | {"_rd_json": {"type": "string"}}
_STRING_LITERAL = r"'(?:[^']|'')*'"
_ID_LIST_PATTERN = re.compile(
    rf"\s*_rd_id\s*(=\s*{_STRING_LITERAL}|\sin\s*\(\s*{_STRING_LITERAL}(\s*,\s*{_STRING_LITERAL})*\s*\))\s*",
    re.IGNORECASE,
)


class UnknownFieldError(UsageError):
    """The condition does not parse, or reads a field that the contract does not have."""


@dataclass(frozen=True)
class ErasureCondition:
    schema_tree: SchemaNode
    expression: Expression
    limits: RecordLimits
    listed_ids: list[str | None]  # Empty unless the condition is just `_rd_id = '...'` or `_rd_id in ('...', ...)`.

    @classmethod
    def parse(cls, where: str, contract: Contract) -> Self:
        schema_tree = SchemaWithMetadata(contract.schema_tree.schema, metadata_schemas=_METADATA_SCHEMAS)
        try:
            expression = Expression.parse(
                where, schema_tree, time_zones=contract.text_time_zones, time_formats=contract.text_time_formats
            )
        except ExpressionError as error:
            raise UnknownFieldError(f"`where`: {error}", parameters=["where"]) from None
        try:
            expression.check_types(schema_tree)
        except ExpressionError as error:
            raise UsageError(f"`where`: {error}", parameters=["where"]) from None
        literals = re.findall(_STRING_LITERAL, where) if _ID_LIST_PATTERN.fullmatch(where) else []
        listed_ids: list[str | None] = [literal[1:-1].replace("''", "'") for literal in literals]
        return cls(schema_tree, expression, contract.spec.limits, listed_ids)

    @property
    def reads_content(self) -> bool:
        return any(column.name not in INDEX_COLUMNS for column in self.expression.inputs)

    @property
    def reads_expiring_columns(self) -> bool:
        """Whether it reads an index column that is null after the record has expired."""
        return any(column.name in ("_rd_id", "_rd_event_time") for column in self.expression.inputs)

    def evaluate_rows(self, index_rows: pa.Table, rows: pa.Table | None, dataset_name: str) -> pa.Array:
        """Return the result for each of the aligned index rows and record rows. An absent column is null."""
        columns = {}
        for name, node in self.schema_tree.columns.items():
            table = index_rows if name in INDEX_COLUMNS else rows
            if table is not None and name in table.column_names:
                columns[name] = table[name].cast(node.arrow_type)
            else:
                columns[name] = pa.nulls(len(index_rows), node.arrow_type)
        scopes = RecordScopes(get_record_array(self.schema_tree, pa.table(columns)))

        def raise_limit_error(_: int, row_index: int, limit: str) -> None:
            read_id, line = index_rows["_rd_read"][row_index], index_rows["_rd_line"][row_index]
            raise UsageError(
                f"`where` exceeded {limit} on line {line} of read {read_id}; nothing was erased from {dataset_name}",
                parameters=["where"],
            )

        ((matches, errors),) = evaluate_within_limits(scopes, [self.expression], self.limits, raise_limit_error)
        if errors is not None:
            raise UsageError(
                "`where` raises an error on some records, as from a cast, a division by zero or a value of another "
                f"type; nothing was erased from {dataset_name}. To leave those records, put that part in `try(...)`",
                parameters=["where"],
            )
        return matches
