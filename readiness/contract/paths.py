"""Parse and format field paths: `.` between keys, `[]` for list items, `*` for map values, quotes for unusual keys."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from readiness.common.text import format_suggestion
from readiness.contract.schema_tree import FieldPath, PathSegment, SchemaNode, Wildcard


class FieldPathError(ValueError):
    """A field path is not in the schema, or is ambiguous."""


def parse_path(root: SchemaNode, text: str) -> FieldPath:
    """Resolve `text`, such as `items[].price`, against the schema tree `root`."""
    if (path := find_path(root, text)) is None:
        known_paths = (format_path(root, path) for path, _ in root.walk())
        raise FieldPathError(f"`{text}` is not in the schema{format_suggestion(text, known_paths)}")
    return path


@lru_cache(maxsize=4096)
def find_path(root: SchemaNode, text: str) -> FieldPath | None:
    """Like `parse_path`, but return None if `text` is not in the schema."""
    if not (matching_paths := list(_match_paths(root, f".{text}"))):
        return None
    # If `a.b` is both a nested field and a key with a dot, it means the nested field: the key can be quoted.
    exact_matches = [path for path in matching_paths if format_path(root, path) == text]
    if len(matching_paths) > 1 and not exact_matches:
        raise make_ambiguous_path_error(root, text, matching_paths)
    return (exact_matches or matching_paths)[0]


@lru_cache(maxsize=16)
def get_paths_by_name(root: SchemaNode) -> dict[str, FieldPath]:
    """Return the path of every field, objects and lists included, by its formatted text."""
    return {format_path(root, path): path for path, _ in root.walk() if path}


def make_ambiguous_path_error(root: SchemaNode, text: str, matching_paths: Sequence[FieldPath]) -> FieldPathError:
    choices = " or ".join(f"`{format_path(root, path)}`" for path in matching_paths)
    return FieldPathError(f"`{text}` is ambiguous; write {choices}")


def _match_paths(node: SchemaNode, remaining_text: str) -> Iterator[FieldPath]:
    if not remaining_text:
        yield ()
        return
    for segment, child in node.get_children().items():
        if isinstance(segment, Wildcard):
            prefixes = ["[]" if segment is Wildcard.ITEM else ".*"]
        else:
            prefixes = [f".{segment}", f".{_quote_key(segment)}"]
        for prefix in prefixes:
            if remaining_text.startswith(prefix):
                yield from ((segment, *tail) for tail in _match_paths(child, remaining_text.removeprefix(prefix)))


def format_path(root: SchemaNode, path: Sequence[PathSegment | int]) -> str:
    """Format a field path, or the path of a value in a record.

    A key that the schema does not list is record content, so it is shown as `*`.
    """
    text, node = "", root
    for segment in path:
        if segment is Wildcard.ITEM or isinstance(segment, int):
            text, node = f"{text}[]", node.items
        elif isinstance(segment, str) and segment in node.fields:
            key = _quote_key(segment) if _needs_quotes(segment, node) else segment
            text, node = f"{text}.{key}", node.fields[segment]
        else:
            text, node = f"{text}.*", node.values
    return text.removeprefix(".")


def _needs_quotes(key: str, parent: SchemaNode) -> bool:
    prefixes = (key[:index] for index, character in enumerate(key) if character == ".")
    return not key or not set(key).isdisjoint('[]*"') or any(prefix in parent.fields for prefix in prefixes)


def _quote_key(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def get_path_value(record: Any, path: FieldPath) -> Any:
    """Return the value at `path`, which has no wildcard, in a JSON value of any structure. None if it has none."""
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record
