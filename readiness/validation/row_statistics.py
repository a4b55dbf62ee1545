"""Count the nulls, categories and magnitudes of every field in a batch of stored rows, with Arrow's kernels."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract.paths import format_path
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard
from readiness.model.day_statistics import (
    MIN_FREQUENT_SHARE,
    NUMBER_BUCKET_SHIFT,
    FieldStatistics,
    RowStatistics,
    get_max_categories,
)
from readiness.validation.row_decoding import cast_map_to_list, get_record_array

_MAX_CATEGORY_LENGTH = 80
_SAMPLE_SIZE_RATIO = 3  # A sample of this many times the maximum number of categories shows a field that has more.
_JSON_SAMPLE_SIZE = 64
_MIN_UNLISTED_SHARE = 0.1
_FIELD_NAME_PATTERN = re.compile(r"[^\W\d][\w -]{0,63}")  # Any other key, such as an email address, may be data.
_BUCKET_SHIFT = pa.scalar(NUMBER_BUCKET_SHIFT, pa.int32())
_MAGNITUDE_MASK = 0x7FFFFFFF >> NUMBER_BUCKET_SHIFT


def compute_row_statistics(root: SchemaNode, rows: pa.Table, group_paths: Sequence[str]) -> RowStatistics:
    fields = {}
    for path, node, column, parent_count in _walk_columns(root, get_record_array(root, rows), (), len(rows)):
        if path:
            name = _format_path(root, path)
            fields[name] = _count_values(node, column, parent_count, get_max_categories(name, group_paths))
    return RowStatistics(len(rows), fields, _estimate_unlisted_counts(root, rows["_rd_json"].drop_null()))


_format_path = lru_cache(maxsize=4096)(format_path)


def _walk_columns(
    node: SchemaNode, column: pa.Array, path: FieldPath, parent_count: int
) -> Iterator[tuple[FieldPath, SchemaNode, pa.Array, int]]:
    column = cast_map_to_list(column)
    yield path, node, column, parent_count
    if node.kind == "struct":
        for (name, child), child_column in zip(node.columns.items(), column.flatten(), strict=True):
            yield from _walk_columns(child, child_column, (*path, name), len(column) - column.null_count)
    elif node.kind == "list":
        items = column.flatten()
        yield from _walk_columns(node.items, items, (*path, Wildcard.ITEM), len(items))
    elif node.kind == "map":
        _, values = column.flatten().flatten()
        yield from _walk_columns(node.values, values, (*path, Wildcard.VALUE), len(values))


def _count_values(node: SchemaNode, column: pa.Array, parent_count: int, max_categories: int) -> FieldStatistics:
    if node.kind in ("list", "map"):
        return FieldStatistics(parent_count, pc.list_value_length(column).cast(pa.bool_()).true_count)
    field = FieldStatistics(parent_count, len(column) - column.null_count)
    if field.value_count and node.kind not in ("struct", "time"):
        values = column.drop_null() if column.null_count else column
        field.category_counts, field.has_all_categories = _count_categories(values, max_categories)
        if node.kind in ("integer", "number"):
            field.bucket_counts, field.negative_count = _count_buckets(values)
    return field


def _count_categories(values: pa.Array, max_categories: int) -> tuple[dict[str, int], bool]:
    """Return the count of every value and True or, if there are too many, those of the frequent values and False."""
    sample = _take_sample(values, _SAMPLE_SIZE_RATIO * max_categories)
    categories, counts = sample.value_counts().flatten()
    if len(sample) < len(values) and (len(categories) <= max_categories or _find_frequent(counts).true_count):
        categories, counts = values.value_counts().flatten()
    if not (has_all_categories := len(categories) <= max_categories):
        is_frequent = _find_frequent(counts)
        categories, counts = categories.filter(is_frequent), counts.filter(is_frequent)
    counts_by_text = Counter[str]()
    for text, count in zip(categories.cast(pa.string()).to_pylist(), counts.to_pylist(), strict=True):
        counts_by_text[text[:_MAX_CATEGORY_LENGTH]] += count
    return dict(counts_by_text), has_all_categories


def _find_frequent(counts: pa.Array) -> pa.Array:
    """The threshold is low enough for a value that is frequent in the day, and less so in this batch or sample."""
    min_count = max(2, int(pc.sum(counts).as_py() * MIN_FREQUENT_SHARE / 4))
    return pc.greater_equal(counts, pa.scalar(min_count, pa.int64()))


def _count_buckets(numbers: pa.Array) -> tuple[dict[int, int], int]:
    """Return the histogram of the magnitudes, and the count of negative numbers."""
    bits = numbers.cast(pa.float32(), safe=False).view(pa.int32())
    buckets, counts = pc.shift_right(bits, _BUCKET_SHIFT).value_counts().flatten()
    magnitude_counts, negative_count = Counter[int](), 0
    for signed_bucket, count in zip(buckets.to_pylist(), counts.to_pylist(), strict=True):
        if bucket := signed_bucket & _MAGNITUDE_MASK:
            magnitude_counts[bucket] += count
            negative_count += count if signed_bucket < 0 else 0
    return dict(magnitude_counts), negative_count


def _take_sample[Values: (pa.Array, pa.ChunkedArray)](values: Values, size: int) -> Values:
    return values if len(values) <= size else values.take(_choose_indexes(len(values), size))


@lru_cache(maxsize=64)
def _choose_indexes(length: int, size: int) -> pa.Array:
    return pa.array(random.Random(0).sample(range(length), size), pa.int64())


def _estimate_unlisted_counts(root: SchemaNode, json_texts: pa.ChunkedArray) -> dict[str, int]:
    """`json_texts` are those of the records that their columns cannot reproduce, which any unlisted key causes."""
    sample = _take_sample(json_texts, _JSON_SAMPLE_SIZE).to_pylist()
    counts = Counter(path for text in sample for path in set(_find_unlisted_paths(root, root, text, ())))
    return {
        path: round(count / len(sample) * len(json_texts))
        for path, count in counts.items()
        if count >= max(2, _MIN_UNLISTED_SHARE * len(sample))
    }


_decode_container = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def _find_unlisted_paths(root: SchemaNode, node: SchemaNode, text: str | msgspec.Raw, path: FieldPath) -> Iterator[str]:
    """Yield the path of each key that the schema does not list. Of a list, only the first item is examined."""
    try:
        container = _decode_container(text)
    except msgspec.DecodeError, RecursionError:  # Null, or another type than the schema's usual one.
        return
    if isinstance(container, list):
        if container and node.kind == "list" and node.items.kind in ("struct", "list"):
            yield from _find_unlisted_paths(root, node.items, container[0], (*path, Wildcard.ITEM))
    elif node.kind == "struct":
        for key, value in container.items():
            if not (child := node.fields.get(key)):
                yield f"{_format_path(root, path)}.{key if _FIELD_NAME_PATTERN.fullmatch(key) else '*'}".removeprefix(
                    "."
                )
            elif child.kind in ("struct", "list"):
                yield from _find_unlisted_paths(root, child, value, (*path, key))
