"""Edits the data in a YAML or JSON text, and preserves every byte outside the edit.

The parser only locates the nodes, and unchanged nodes are copied from the original text. A round-trip library such as
ruamel.yaml serializes the whole document again, which changes line endings, spacing, wrapping and JSON layout.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

_BYTE_ORDER_MARK = "\ufeff"
_REMOVED = object()  # Marks a list item to delete. None is a valid item.


def patch_document(text: str, old_data: Any, new_data: Any, *, is_json: bool) -> str:
    """Return `text`, which encodes `old_data`, edited to encode `new_data`.

    YAML anchors and merge keys can propagate an edit to other nodes, so the caller must load the result to verify it.
    """
    body = text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")
    # JSON allows tab indentation and YAML does not. Replacing tabs preserves the offsets, which are all that is used.
    root = yaml.compose(body.replace("\t", " "), _AliasPreservingLoader)
    assert root
    patcher = _TextPatcher(body, is_json)
    prefix, suffix = body[: root.start_mark.index], body[patcher.find_end(root) :]
    output = prefix + patcher.rewrite_node(root, old_data, new_data) + suffix
    if "\r\n" in text:
        output = output.replace("\n", "\r\n")
    return _BYTE_ORDER_MARK + output if text.startswith(_BYTE_ORDER_MARK) else output


def is_same_json(left: Any, right: Any) -> bool:
    """Return True if both values have the same JSON encoding. Unlike `==`, this distinguishes `1` from `true`."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def format_yaml_scalar(text: str) -> str:
    """Return `text` as a one-line YAML scalar, unquoted only if every parser reads it as a string in any context."""
    has_safe_characters = re.fullmatch(r"(?!\.\.\.)[\w$./][\w$./*-]*", text)
    is_numeric = re.fullmatch(r"\d*\.?\d*([eE]-?\d+)?", text)
    if has_safe_characters and not is_numeric:
        implicit_tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
        if implicit_tag.endswith(":str"):
            return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).rstrip("\n")


def format_yaml_value(value: Any) -> str:
    """Return `value` as one line of YAML, as `patch_document` writes a new value."""
    return _TextPatcher("", is_json=False).format_inline(value)


class _AliasPreservingLoader(yaml.BaseLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        """Compose an alias as a scalar at its own offset, not as the node of its anchor."""
        if self.check_event(yaml.AliasEvent):
            alias = self.get_event()  # type: ignore[no-untyped-call]
            return yaml.ScalarNode("", "", alias.start_mark, alias.end_mark)
        return super().compose_node(parent, index)


@dataclass(frozen=True)
class _EntryEdit:
    """The span of a mapping entry or list item in the original text, and its replacement."""

    start: int
    end: int
    replacement: str | None  # None deletes the entry.


@dataclass(frozen=True)
class _TextPatcher:
    text: str
    is_json: bool

    def find_end(self, node: yaml.Node) -> int:
        """Return the end offset of `node`. A block collection includes all of its last line, with any comment."""
        if not _is_block_style(node):
            return len(self.text[: node.end_mark.index].rstrip())
        last_child = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        return self._find_line_end(self.find_end(last_child))

    def rewrite_node(self, node: yaml.Node, old: Any, new: Any) -> str:
        """Return the text of `node`, which encodes `old`, edited to encode `new`."""
        if is_same_json(old, new):
            return self.text[node.start_mark.index : self.find_end(node)]
        if not _can_edit_entries(node, old, new):
            return self.format_inline(new)
        if isinstance(node, yaml.MappingNode):
            edits = [self._edit_mapping_entry(node, key, value, old, new) for key, value in node.value]
            additions = [self._format_pair(key, value) for key, value in new.items() if key not in old]
            return self._join_entries(node, edits, additions)
        edits = [
            self._edit_list_item(node, item_node, old_item, new_item)
            for item_node, old_item, new_item in zip(node.value, old, _align_items(old, new), strict=False)
        ]
        item_prefix = "- " if _is_block_style(node) else ""
        return self._join_entries(node, edits, [item_prefix + self.format_inline(item) for item in new[len(old) :]])

    def _edit_mapping_entry(
        self, parent: yaml.Node, key_node: yaml.Node, value_node: yaml.Node, old_mapping: Any, new_mapping: Any
    ) -> _EntryEdit:
        start, end = key_node.start_mark.index, self._find_entry_end(parent, value_node)
        key_text = self.text[start : key_node.end_mark.index]
        # The YAML parser does not combine an escaped surrogate pair, which JSON keys can contain.
        key = json.loads(key_text) if self.is_json else key_node.value
        if key not in old_mapping:  # A merge key, `<<`.
            return _EntryEdit(start, end, self.text[start:end])
        if key not in new_mapping:
            return _EntryEdit(start, end, None)
        old, new = old_mapping[key], new_mapping[key]
        prefix, suffix = self.text[start : value_node.start_mark.index], self.text[self.find_end(value_node) : end]
        is_replaced_inline = not is_same_json(old, new) and not _can_edit_entries(value_node, old, new)
        if is_replaced_inline and (_is_block_style(value_node) or prefix.endswith(":")):
            prefix = f"{key_text}: "
        return _EntryEdit(start, end, prefix + self.rewrite_node(value_node, old, new) + suffix)

    def _edit_list_item(self, parent: yaml.Node, item_node: yaml.Node, old: Any, new: Any) -> _EntryEdit:
        value_start, end = item_node.start_mark.index, self._find_entry_end(parent, item_node)
        start = self.text.rindex("-", 0, value_start) if _is_block_style(parent) else value_start
        if new is _REMOVED:
            return _EntryEdit(start, end, None)
        prefix, suffix = self.text[start:value_start], self.text[self.find_end(item_node) : end]
        return _EntryEdit(start, end, prefix + self.rewrite_node(item_node, old, new) + suffix)

    def _join_entries(self, node: yaml.Node, edits: list[_EntryEdit], additions: list[str]) -> str:
        """Return the text of the collection `node`, with `edits` applied and `additions` appended."""
        first_start = edits[0].start
        opening, closing = (
            self.text[node.start_mark.index : first_start],
            self.text[edits[-1].end : self.find_end(node)],
        )
        indentation = self.text[self.text.rfind("\n", 0, first_start) + 1 : first_start]
        if _is_block_style(node):
            new_separator = "\n" + " " * len(indentation)
        else:
            new_separator = f",\n{indentation}" if "\n" in opening else ", "
        entries = [
            (self.text[previous.end : edit.start] if previous else "", edit.replacement)
            for previous, edit in zip([None, *edits], edits, strict=False)
            if edit.replacement is not None
        ]
        entries += [(new_separator, addition) for addition in additions]
        (first_separator, first_entry), *other_entries = entries
        # If the first entry was deleted, keep only the comment above the entry that is now first.
        comment = first_separator.lstrip() if _is_block_style(node) else ""
        body = first_entry + "".join(separator + entry for separator, entry in other_entries)
        return opening + comment + body + closing

    def format_inline(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(self._format_pair(key, child) for key, child in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.format_inline, value)) + "]"
        if isinstance(value, str) and not self.is_json:
            return format_yaml_scalar(value)
        return json.dumps(value, ensure_ascii=False)

    def _format_pair(self, key: str, value: Any) -> str:
        return f"{self.format_inline(key)}: {self.format_inline(value)}"

    def _find_entry_end(self, parent: yaml.Node, value_node: yaml.Node) -> int:
        value_end = self.find_end(value_node)
        return self._find_line_end(value_end) if _is_block_style(parent) else value_end

    def _find_line_end(self, offset: int) -> int:
        return f"{self.text}\n".index("\n", offset)


def _is_block_style(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _can_edit_entries(node: yaml.Node, old: Any, new: Any) -> bool:
    """Return True if `node` can be edited entry by entry: both values are non-empty collections of one type."""
    return isinstance(node, yaml.CollectionNode) and type(old) is type(new) and bool(old and new)


def _align_items(old_items: list[Any], new_items: list[Any]) -> list[Any]:
    """Return the new value, or `_REMOVED`, for each old item: by value if items were only deleted, else by index."""
    by_value = [item if any(is_same_json(item, other) for other in new_items) else _REMOVED for item in old_items]
    retained_items = [item for item in by_value if item is not _REMOVED]
    if len(new_items) < len(old_items) and is_same_json(retained_items, new_items):
        return by_value
    return [new_items[index] if index < len(new_items) else _REMOVED for index in range(len(old_items))]
