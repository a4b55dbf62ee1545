"""A PyYAML loader and dumper that type scalars as JSON does, and reject constructs that are usually mistakes."""

import re
from typing import Any

import yaml

NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
NO_BREAK_SPACE_MESSAGE = "the file has no-break spaces, as text from a web page does; replace them with plain ones"
_MAX_ALIAS_EXPANSION = 1 << 22  # In characters. Nested aliases can expand a few lines to gigabytes.
_IMPLICIT_TAG_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class StrictLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """A safe loader that keeps `on` and `2026-09-01` as strings, where PyYAML would return True and a date.

    It combines the C parser, which is fast and accepts tabs between tokens, with the Python composer, which raises
    `RecursionError` on deep nesting instead of crashing.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        self.anchors = {}
        self._expanded_sizes: dict[yaml.Node, int] = {}
        self._literal_size = 0  # The size of the nodes composed so far, excluding aliases.
        self._alias_size = 0  # The size that aliases have added to it.

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event: Any = self.peek_event()
        # YAML would parse the `!` of `check: ! done` as a tag, and silently drop it.
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise yaml.MarkedYAMLError(problem="put quotes around text with !", problem_mark=event.start_mark)
        is_alias = self.check_event(yaml.AliasEvent)
        size_before = self._literal_size + self._alias_size
        node = super().compose_node(parent, index)
        if is_alias:
            # A node with no size yet is still being composed, so the alias is recursive.
            self._alias_size += self._expanded_sizes.get(node, _MAX_ALIAS_EXPANSION + 1)
            if self._alias_size > _MAX_ALIAS_EXPANSION:
                raise yaml.MarkedYAMLError(problem="its aliases repeat too much", problem_mark=event.start_mark)
        else:
            self._literal_size += 1 + len(getattr(event, "value", ""))
            self._expanded_sizes[node] = self._literal_size + self._alias_size - size_before
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        key_names = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="put quotes around text with { or [", problem_mark=key.start_mark)
            # A no-break space is not indentation, so the key would belong to the parent mapping.
            if key.value.startswith(NO_BREAK_SPACE) and not key.style:
                raise yaml.MarkedYAMLError(problem=NO_BREAK_SPACE_MESSAGE, problem_mark=key.start_mark)
            if key.value in key_names:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            key_names.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


class QuotingDumper(yaml.SafeDumper):
    """A dumper that quotes every string that either PyYAML or `StrictLoader` would parse as another type."""


for _tag, _pattern in _IMPLICIT_TAG_PATTERNS.items():
    for _resolver_class in (StrictLoader, QuotingDumper):
        _resolver_class.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)
