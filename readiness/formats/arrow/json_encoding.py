"""Encode Arrow rows as JSON lines, a column at a time.

What JSON lacks is written as in `object_encoding`, so that validation reports it. This module must not import the
contract package, which would triple the start time of the Parquet reader's process.
"""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from readiness.formats.arrow import time_text
from readiness.formats.arrow.object_encoding import KeyPath, encode_object
from readiness.formats.arrow.text_arrays import (
    UNESCAPED_BYTES,
    TextParts,
    concatenate_texts,
    enclose_members,
    get_content,
)

MAX_COLUMN_COUNT = 10_000
COLUMN_COUNT_HINT = f"it has more than {MAX_COLUMN_COUNT:,} columns, which is the limit"
_TEXT = pa.large_string()
_ESCAPED_BYTE_PATTERN = r'["\\\x00-\x1f]'
_MAX_EXACT_FLOAT_INTEGER = 2.0**53
_TEXT_TYPE_IDS = {
    arrow_type.id
    for arrow_type in (pa.string(), _TEXT, pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
} | {pa.binary(1).id}
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


@dataclass(frozen=True)
class EncodingOptions:
    """What a contract decides about the JSON form of an Arrow schema's values."""

    # A longer line is cut to this length, which must exceed the contract's `limits.line_bytes`.
    max_line_bytes: int = sys.maxsize
    ignored_columns: frozenset[str] = frozenset()
    omitted_null_paths: frozenset[KeyPath] = frozenset()  # A null in these fields stands for an absent key.
    integer_paths: frozenset[KeyPath] = frozenset()  # A whole float or decimal there is written without a fraction.
    local_time_paths: frozenset[KeyPath] = frozenset()  # A timestamp without a time zone is not in UTC there.


def encode_rows(batch: pa.RecordBatch, options: EncodingOptions) -> bytes:
    """Return one JSON line for each row of `batch`."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    members = [(name, column) for name, column in columns if name not in options.ignored_columns]
    lines = concatenate_texts(*_encode_members(members, len(batch), (), options), "\n")
    if _has_oversized_value(lines, options):
        lines = pc.binary_slice(pc.ascii_rtrim(lines, "\n").view(pa.large_binary()), 0, options.max_line_bytes)
        lines = concatenate_texts(lines.view(_TEXT), "\n")
    return get_content(lines)


def _encode_array(array: pa.Array, path: KeyPath, options: EncodingOptions) -> pa.Array:
    """Return the JSON text of each value, and null for a null."""
    return concatenate_texts(*_encode_parts(array, path, options))


def _encode_parts(array: pa.Array, path: KeyPath, options: EncodingOptions) -> TextParts:
    """Return the parts of `_encode_array`, so that a caller can concatenate a whole row at once."""
    arrow_type, types = array.type, pa.types
    if types.is_integer(arrow_type) or types.is_boolean(arrow_type) or types.is_null(arrow_type):
        return [array.cast(_TEXT)]
    if arrow_type.id in _TEXT_TYPE_IDS:
        return _encode_strings(array, options)
    if types.is_floating(arrow_type):
        return [_encode_floats(array.cast(pa.float64()), is_integer_field=path in options.integer_paths)]
    if types.is_decimal(arrow_type):
        texts = array.cast(_TEXT)
        return [pc.replace_substring_regex(texts, r"\.0+$", "") if path in options.integer_paths else texts]
    if types.is_timestamp(arrow_type):
        is_local = arrow_type.tz is None and path in options.local_time_paths
        return ['"', time_text.format_timestamp_array(array), '"' if is_local else 'Z"']
    if types.is_date(arrow_type):
        return ['"', time_text.format_date_array(array), '"']
    if types.is_time(arrow_type):
        return ['"', time_text.format_time_array(array), '"']
    if types.is_duration(arrow_type):
        return ['"', time_text.format_duration_array(array), '"']
    if types.is_struct(arrow_type):
        members = list(zip(arrow_type.names, array.flatten(), strict=True))
        texts = concatenate_texts(*_encode_members(members, len(array), path, options))
        return [pc.if_else(array.is_valid(), texts, None)]
    if types.is_map(arrow_type):
        return [_encode_maps(array, path, options)]
    if isinstance(arrow_type, LIST_TYPES):
        items = _encode_array(array.flatten(), (*path, None), options).fill_null("null")
        return ["[", _join_items(array, items), "]"]
    if types.is_dictionary(arrow_type):
        used_indexes = array.indices.dictionary_encode()
        values = array.dictionary
        if values.type in (pa.string_view(), pa.binary_view()):  # `take` has no kernel for these.
            values = values.cast(pa.large_binary())
        return [_encode_array(values.take(used_indexes.dictionary), path, options).take(used_indexes.indices)]
    if types.is_run_end_encoded(arrow_type):
        return _encode_parts(pc.run_end_decode(array), path, options)
    if isinstance(arrow_type, pa.JsonType):
        return [_build_texts(array.storage.cast(pa.large_binary()).to_pylist(), _compact_json)]
    if isinstance(arrow_type, pa.BaseExtensionType) and not isinstance(arrow_type, pa.UuidType | pa.Bool8Type):
        return _encode_parts(array.storage, path, options)
    return [_build_texts(array.to_pylist(), encode_object)]


def _encode_members(
    members: list[tuple[str, pa.Array]], row_count: int, path: KeyPath, options: EncodingOptions
) -> TextParts:
    """Return an object for each row."""
    parts: TextParts = []
    for name, array in members:
        prefix, value_parts = f",{encode_object(name).decode()}:", _encode_parts(array, (*path, name), options)
        if not any(part.null_count for part in value_parts if not isinstance(part, str)):
            parts += [prefix, *value_parts]
        elif (*path, name) in options.omitted_null_paths:
            parts.append(concatenate_texts(prefix, *value_parts).fill_null(""))
        else:
            parts += [prefix, concatenate_texts(*value_parts).fill_null("null")]
    if not parts:
        return [pa.repeat(pa.scalar("{}", _TEXT), row_count)]
    return enclose_members(parts)


def _encode_maps(maps: pa.Array, path: KeyPath, options: EncodingOptions) -> pa.Array:
    # `cast` aborts the process on some slices.
    list_type, buffers = pa.list_(maps.values.type), maps.buffers()[:2]
    lists = pa.Array.from_buffers(list_type, len(maps), buffers, offset=maps.offset, children=[maps.values])
    keys, values = (_encode_array(array, (*path, None), options) for array in lists.flatten().flatten())
    if not pc.all(pc.starts_with(keys, '"')).as_py():
        keys = _encode_array(keys, path, options)
    entries = concatenate_texts(keys, ":", values.fill_null("null"))
    return concatenate_texts("{", _join_items(lists, entries), "}")


def _encode_strings(array: pa.Array, options: EncodingOptions) -> TextParts:
    values = array.cast(pa.large_binary())
    if _has_oversized_value(values, options):
        values = pc.binary_slice(values, 0, options.max_line_bytes)
    try:
        parts = ['"', values.cast(_TEXT), '"']
    except pa.ArrowInvalid:  # A value is not UTF-8.
        return [_build_texts(values.to_pylist(), encode_object)]
    if not get_content(values).translate(None, UNESCAPED_BYTES):  # Ten times as fast as the pattern.
        return parts
    needs_escape = pc.match_substring_regex(values, _ESCAPED_BYTE_PATTERN).fill_null(False)
    escaped_texts = _build_texts(values.filter(needs_escape).view(_TEXT).to_pylist(), encode_object)
    return [pc.replace_with_mask(concatenate_texts(*parts), needs_escape, escaped_texts)]


def _encode_floats(floats: pa.Array, *, is_integer_field: bool) -> pa.Array:
    texts = floats.cast(_TEXT)
    is_whole = pc.and_(pc.equal(pc.trunc(floats), floats), pc.less_equal(pc.abs(floats), _MAX_EXACT_FLOAT_INTEGER))
    if (is_whole := is_whole.fill_null(False)).true_count:  # Arrow writes 2.0 as `2`, and 1e10 as `1e+10`.
        if is_integer_field:
            whole_texts = floats.filter(is_whole).cast(pa.int64()).cast(_TEXT)
        else:
            whole_texts = pc.replace_substring_regex(texts.filter(is_whole), r"^(-?\d+)$", r"\1.0")
        texts = pc.replace_with_mask(texts, is_whole, whole_texts)
    if pc.is_finite(floats).false_count:
        texts = pc.replace_substring(pc.replace_substring(texts, "nan", "NaN"), "inf", "Infinity")
    return texts


def _compact_json(text: bytes) -> bytes:
    """Return a value of a JSON column on one line or, if it is not exactly one JSON value, as a string."""
    with suppress(ValueError, RecursionError):
        json.loads(text.decode())
        return text.replace(b"\n", b" ")
    return encode_object(text)


def _join_items(lists: pa.Array, item_texts: pa.Array) -> pa.Array:
    """Join with commas the `item_texts`, which are parallel to `lists.flatten()`, of each list."""
    lengths = pc.list_value_length(lists).cast(pa.int64()).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0], pa.int64()), pc.cumulative_sum(lengths)])
    return pc.binary_join(
        pa.LargeListArray.from_arrays(offsets, item_texts, mask=lists.is_null()), pa.scalar(",", _TEXT)
    )


def _has_oversized_value(values: pa.Array, options: EncodingOptions) -> bool:
    return bool(pc.greater(pc.binary_length(values), options.max_line_bytes).true_count)


def _build_texts(values: list[Any], encode_value: Any) -> pa.Array:
    return pa.array([None if value is None else encode_value(value) for value in values], _TEXT)
