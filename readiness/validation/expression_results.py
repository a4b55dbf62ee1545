"""Convert the result of a migration's expression to JSON values."""

from typing import Any

import msgspec
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from readiness.common.python_values import to_python_values
from readiness.contract.schema_tree import SchemaNode
from readiness.model.exact_numbers import decode_exact_json

_SQL_VALUE_ENCODER = msgspec.json.Encoder(decimal_format="number")


def decode_results(values: pa.Array, sql_type: DuckDBPyType, target: SchemaNode) -> list[Any]:
    """Return `values`, which have `sql_type`, as the JSON values of the field `target`."""
    items = to_python_values(values)
    # The round trip converts decimals to floats, and timestamps to strings.
    results: list[Any] = msgspec.json.decode(_SQL_VALUE_ENCODER.encode(items))
    if "JSON" not in str(sql_type) or target.kind == "text":  # For a text field, `to_json(x)` means the JSON text.
        return results
    return [_decode_json_texts(result, sql_type) for result in results]


def _decode_json_texts(value: Any, sql_type: DuckDBPyType) -> Any:
    """Decode the parts of `value` whose type is JSON, which Arrow returns as plain strings."""
    if isinstance(value, str):
        return decode_exact_json(value) if str(sql_type) == "JSON" else value
    if not isinstance(value, list | dict) or sql_type.id not in ("list", "map", "struct"):
        return value
    child_types: dict[str, Any] = dict(sql_type.children)
    if isinstance(value, list):
        return [_decode_json_texts(item, child_types["child"]) for item in value]
    return {
        key: _decode_json_texts(item, child_types["value" if sql_type.id == "map" else key])
        for key, item in value.items()
    }
