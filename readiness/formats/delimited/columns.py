"""Map the names in a CSV header to the fields of a schema."""

import re
from collections.abc import Sequence
from functools import lru_cache

from readiness.contract.schema_tree import MAX_COLUMN_DEPTH, SchemaNode

ColumnPath = tuple[str, ...]  # The keys from a record's root to the value of one column.


def resolve_column_paths(root: SchemaNode, names: Sequence[str]) -> list[ColumnPath]:
    """Return the path of each column. A name that the schema does not list is a key as it is.

    `a.b` is the key `b` of the object `a`, unless the schema lists `a.b` itself. For a field that no column names
    exactly, case, spaces, `_` and `-` are ignored, so that `Order ID` is `order_id`.
    """
    exact_paths = [_resolve_path(root, name, is_folded=False) for name in names]
    taken_paths = set(exact_paths)
    paths = (_resolve_path(root, name, is_folded=True) for name in names)
    return [exact if path in taken_paths else path for exact, path in zip(exact_paths, paths, strict=True)]


def _resolve_path(node: SchemaNode, name: str, *, is_folded: bool) -> ColumnPath:
    def find_field(text: str) -> str | None:
        if text in node.fields:
            return text
        return _index_folded_names(node).get(_fold_name(text)) if is_folded else None

    if (field_name := find_field(name)) is not None:
        return (field_name,)
    segments = name.split(".", MAX_COLUMN_DEPTH) if node.depth < MAX_COLUMN_DEPTH else []
    for count in range(1, len(segments)):
        if (field_name := find_field(".".join(segments[:count]))) and "object" in node.fields[field_name].types:
            rest = ".".join(segments[count:])
            return (field_name, *_resolve_path(node.fields[field_name], rest, is_folded=is_folded))
    return (name,)


@lru_cache(maxsize=1024)
def _index_folded_names(node: SchemaNode) -> dict[str, str | None]:
    """Return the field names by their folded form, with None where that is ambiguous."""
    names: dict[str, str | None] = {}
    for name in node.fields:
        names[_fold_name(name)] = None if _fold_name(name) in names else name
    return names


def _fold_name(name: str) -> str:
    return re.sub(r"(?<=[^\W_])[ _-](?=[^\W_])", "", name).casefold()
