"""Conversion of stored rows back to their original JSON values: the inverse of `column_builders`.

`_rd_spelling` holds what the Arrow types lose, such as `310` versus `310.0`. `_rd_json` holds the JSON text of each
record that its columns and spelling cannot reproduce, and is null for the others.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.schema_tree import WIDE_INTEGER_TYPE, SchemaNode


def encode_records(root: SchemaNode, rows: pa.Table) -> list[bytes]:
    """Return the JSON text of the record in each row."""
    stored_texts: list[bytes] = rows["_rd_json"].cast(pa.binary()).to_pylist()
    lossless_rows = rows.filter(rows["_rd_json"].is_null()) if any(stored_texts) else rows
    spelling = lossless_rows["_rd_spelling"].combine_chunks() if "_rd_spelling" in rows.column_names else None
    rebuilt_texts = map(msgspec.json.encode, _decode_values(root, get_record_array(root, lossless_rows), spelling))
    return [text or next(rebuilt_texts) for text in stored_texts]


def get_record_array(root: SchemaNode, rows: pa.Table) -> pa.Array:
    """Return the columns that the schema defines, without the `_rd_` columns, as one struct array."""
    if not root.columns:
        return pa.array([{}] * len(rows), root.arrow_type)
    columns = [rows[name] for name in root.columns]
    # `combine_chunks` copies even a single chunk.
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in columns]
    return pa.StructArray.from_arrays(arrays, list(root.columns))


def cast_map_to_list(array: pa.Array) -> pa.Array:
    """Return a map array as lists of key-value structs, because Arrow's list kernels do not accept maps."""
    if not pa.types.is_map(array.type):
        return array
    return array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))


def _decode_values(node: SchemaNode, array: pa.Array, spelling: pa.Array | None) -> list[Any]:
    match node.kind:
        case "struct":
            return _restore_nulls(_decode_objects(node, array, spelling), array)
        case "list" | "map":
            return _restore_nulls(_decode_lists_or_maps(node, cast_map_to_list(array), spelling), array)
        case "time" if spelling is not None:
            return list(spelling.to_pylist())
        case "number" if spelling is not None and spelling.true_count:
            flagged_numbers = zip(array.to_pylist(), spelling.to_pylist(), strict=True)
            return [int(number) if is_integer else number for number, is_integer in flagged_numbers]
        case "integer" if array.type == WIDE_INTEGER_TYPE:
            return [None if number is None else int(number) for number in array.to_pylist()]
        case "json":
            return [None if text is None else msgspec.Raw(text) for text in array.to_pylist()]
    return list(array.to_pylist())


def _decode_objects(node: SchemaNode, array: pa.Array, spelling: pa.Array | None) -> list[Any]:
    """Decode a struct array. A null is kept in a required field, and is an absent key in an optional one."""
    values_by_key = {}
    for (key, child), column in zip(node.columns.items(), array.flatten(), strict=True):
        if key in node.required or column.null_count < len(column):
            child_spelling = spelling.field(key) if spelling is not None and key in spelling.type.names else None
            values_by_key[key] = _decode_values(child, column, child_spelling)
    if not values_by_key:
        return [{}] * len(array)
    return list(map(_get_object_constructor(tuple(values_by_key), node.required), *values_by_key.values(), strict=True))


@lru_cache(maxsize=1024)
def _get_object_constructor(keys: tuple[str, ...], required_keys: frozenset[str]) -> Callable[..., object]:
    """Return a function from the values of `keys` to an object for msgspec. A struct is twice as fast as a dict."""
    fields = [
        (f"field_{index}", Any, msgspec.field(name=key, default=msgspec.UNSET if key in required_keys else None))
        for index, key in enumerate(keys)
    ]
    try:
        return msgspec.defstruct("Object", fields, omit_defaults=True, gc=False)
    except ValueError:  # A struct cannot have a key that needs an escape.
        return lambda *values: {
            key: value for key, value in zip(keys, values, strict=True) if value is not None or key in required_keys
        }


def _decode_lists_or_maps(node: SchemaNode, array: pa.Array, spelling: pa.Array | None) -> list[Any]:
    item_ranges = pairwise(accumulate(pc.list_value_length(array).fill_null(0).to_pylist(), initial=0))
    item_spelling = None if spelling is None else spelling.flatten()
    if node.kind == "list":
        items = _decode_values(node.items, array.flatten(), item_spelling)
        return [items[start:end] for start, end in item_ranges]
    keys, values = array.flatten().flatten()
    if item_spelling is not None and pa.types.is_boolean(item_spelling.type) and node.values.kind != "number":
        item_spelling = None  # These items only pad the lists whose nulls distinguish `[]` from `{}`.
    entries = list(zip(keys.to_pylist(), _decode_values(node.values, values, item_spelling), strict=True))
    empty_list_flags = [False] * len(array) if spelling is None else spelling.is_null().to_pylist()
    return [
        [] if is_empty_list else dict(entries[start:end])
        for (start, end), is_empty_list in zip(item_ranges, empty_list_flags, strict=True)
    ]


def _restore_nulls(values: list[Any], array: pa.Array) -> list[Any]:
    if not array.null_count:
        return values
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)]
