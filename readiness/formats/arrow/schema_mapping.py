"""Match an Arrow schema with a contract's schema tree, to decide the JSON form of each column."""

import re
from collections.abc import Iterator

import pyarrow as pa

from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.formats.arrow.json_encoding import LIST_TYPES, EncodingOptions
from readiness.formats.arrow.object_encoding import KeyPath
from readiness.formats.base import SplitOptions
from readiness.formats.field_access import is_omitted_when_null
from readiness.formats.jsonl.format import LINE_OVERHEAD_BYTES

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def get_encoding_options(schema: pa.Schema, options: SplitOptions) -> EncodingOptions:
    schema_tree = options.schema_tree
    fields = list(_walk_children(pa.struct(schema), schema_tree, ()))
    # pandas exports the row labels of a filtered or sorted frame as a column.
    index_names = (
        field.name for field in schema if _UNNAMED_INDEX.fullmatch(field.name) and pa.types.is_integer(field.type)
    )
    return EncodingOptions(
        max_line_bytes=options.limits.line_bytes + LINE_OVERHEAD_BYTES,
        ignored_columns=frozenset(name for name in index_names if name not in schema_tree.fields),
        omitted_null_paths=frozenset(
            path for path, parent, _ in fields if path[-1] is not None and is_omitted_when_null(parent, path[-1])
        ),
        integer_paths=frozenset(path for path, _, node in fields if node.types & {"integer", "number"} == {"integer"}),
        local_time_paths=to_key_paths(options.local_time_paths),
    )


def to_key_paths(paths: frozenset[FieldPath]) -> frozenset[KeyPath]:
    return frozenset(tuple(segment if isinstance(segment, str) else None for segment in path) for path in paths)


def _walk_children(
    arrow_type: pa.DataType, node: SchemaNode, path: KeyPath
) -> Iterator[tuple[KeyPath, SchemaNode, SchemaNode]]:
    """Yield the path, the parent's node and the node of every descendant of a value of `arrow_type`."""
    children: list[tuple[str | None, pa.DataType, SchemaNode]] = []
    if pa.types.is_struct(arrow_type):
        children = [(field.name, field.type, node.fields.get(field.name, node.values)) for field in arrow_type]
    elif pa.types.is_map(arrow_type):
        children = [(None, arrow_type.item_type, node.values)]
    elif isinstance(arrow_type, LIST_TYPES):
        children = [(None, arrow_type.value_type, node.items)]
    for name, child_type, child_node in children:
        yield (*path, name), node, child_node
        yield from _walk_children(child_type, child_node, (*path, name))
