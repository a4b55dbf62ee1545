"""The names under which outputs show a record's fields.

SQL engines ignore the case of column names, and outputs add columns of their own. A key that would collide with one of
those, or with another key of its object, gets the first free suffix of `_2`, `_3` and so on. Of keys that differ only
in case, the last in code point order keeps its name, which is the one with the first lowercase letter. The order of
the schema has no effect, as it has none on the contract's hash.
"""

from collections.abc import Collection, Iterable
from itertools import count

import pyarrow as pa

from readiness.contract.schema_tree import FieldPath, SchemaNode

# Every column that some output adds to the top-level fields. `rd_day` is the partition key of a directory.
ADDED_COLUMN_NAMES = frozenset({
    "_rd_json", "_rd_id", "_rd_digest", "_rd_day", "_rd_read", "_rd_line", "_rd_event_time", "_rd_available_at",
    "_rd_complete", "_rd_kept_from", "_rd_kept_until", "rd_day",
})  # fmt: skip


def assign_column_names(keys: Collection[str], reserved_names: Iterable[str] = ()) -> dict[str, str]:
    """Return the column name of each of an object's `keys`, in their order. `reserved_names` are in lowercase."""
    names, used_names, folded_keys = {}, set(reserved_names), set(map(str.lower, keys))
    for key in sorted(keys, reverse=True):
        names[key] = key
        if key.lower() in used_names:
            candidates = (f"{key}_{number}" for number in count(2))
            unavailable_names = used_names | folded_keys
            names[key] = next(name for name in candidates if name.lower() not in unavailable_names)
        used_names.add(names[key].lower())
    return {key: names[key] for key in keys}


def get_column_names(node: SchemaNode) -> dict[str, str]:
    """Return the column name of each field of a struct node."""
    return assign_column_names(node.fields, ADDED_COLUMN_NAMES if node.depth == 1 else ())


def list_renamed_fields(root: SchemaNode) -> dict[FieldPath, str]:
    """Return the column name of each field whose key is not its name."""
    return {
        (*path, key): name
        for path, node in root.walk()
        if node.kind == "struct"
        for key, name in get_column_names(node).items()
        if name != key
    }


def rename_fields(node: SchemaNode, arrow_type: pa.DataType) -> pa.DataType:
    """Return `arrow_type`, which has all or some of the fields of `node` by key, with their column names."""
    match node.kind:
        case "struct":
            names = get_column_names(node)
            return pa.struct(
                [(names[field.name], rename_fields(node.fields[field.name], field.type)) for field in arrow_type]
            )
        case "list":
            return pa.list_(arrow_type.value_field.with_type(rename_fields(node.items, arrow_type.value_type)))
        case "map":
            return pa.map_(pa.string(), rename_fields(node.values, arrow_type.item_type))
    return arrow_type
