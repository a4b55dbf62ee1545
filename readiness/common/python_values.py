"""Convert Arrow arrays to Python values, with each map as a dict."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa


def to_python_values(array: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Arrow's own `maps_as_pydicts` takes over ten times as long, even for an array without a map."""
    values, convert_maps = array.to_pylist(), _make_map_converter(array.type)
    return list(values if convert_maps is _keep_value else map(convert_maps, values))


def _make_map_converter(arrow_type: pa.DataType) -> Callable[[Any], Any]:
    """Return a function that replaces each list of key-value pairs in a value of `arrow_type` with a dict."""
    if pa.types.is_map(arrow_type):
        convert_value = _make_map_converter(arrow_type.item_type)
        return lambda pairs: None if pairs is None else {key: convert_value(value) for key, value in pairs}
    fields = map(arrow_type.field, range(arrow_type.num_fields))
    converters = {field.name: _make_map_converter(field.type) for field in fields}
    if all(converter is _keep_value for converter in converters.values()):
        return _keep_value
    if pa.types.is_struct(arrow_type):
        return lambda members: members and {name: converters[name](value) for name, value in members.items()}
    (convert_item,) = converters.values()
    return lambda items: items and list(map(convert_item, items))


def _keep_value(value: Any) -> Any:
    return value
