"""Column-wise access to the fields of decoded records, which are either structs (`is_typed`) or plain dicts."""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard

FieldGetter = Callable[[list[Any]], list[Any]]  # Maps objects to their values of one field.


class _NullStruct:
    """A placeholder for a struct that is null or absent. All its attributes are None."""

    def __getattr__(self, name: str) -> None:
        return None


NULL_STRUCT = _NullStruct()


def get_attribute_name(node: SchemaNode, field_name: str) -> str:
    """Return the struct attribute that holds a field. Attributes are numbered, because a key can be any string."""
    return _get_attribute_names(node)[field_name]


def make_field_getter(node: SchemaNode, field_name: str, *, is_typed: bool) -> FieldGetter:
    if is_typed:
        return _compile_attribute_getter(node, field_name)
    return lambda parents: [parent.get(field_name) for parent in parents]


def get_field_values(root: SchemaNode, records: list[Any], path: FieldPath, *, is_typed: bool) -> list[Any]:
    """Return the values at `path` in all `records`.

    A path of names gives one value per record, None if it is absent. A wildcard flattens its lists or maps.
    """
    node, values = root, records
    for segment in path:
        if segment is Wildcard.ITEM:
            values = flatten_lists(filter(None, values))
        elif segment is Wildcard.VALUE:
            values = [value for mapping in values if mapping for value in mapping.values()]
        else:
            if not is_typed:
                values = [value if type(value) is dict else {} for value in values]
            elif node is not root:
                values = [NULL_STRUCT if value is None else value for value in values]
            values = make_field_getter(node, segment, is_typed=is_typed)(values)
        node = node.get_node((segment,))
    return values


def is_omitted_when_null(parent: SchemaNode, field_name: str) -> bool:
    """Return True if an empty cell of a table stands for an absent field: one that is optional and not nullable."""
    return field_name not in parent.required and "null" not in parent.get_property_node(field_name).types


def flatten_lists(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


@lru_cache(maxsize=16384)
def _get_attribute_names(node: SchemaNode) -> dict[str, str]:
    return {field_name: f"f{index}" for index, field_name in enumerate(node.fields)}


@lru_cache(maxsize=16384)
def _compile_attribute_getter(node: SchemaNode, field_name: str) -> FieldGetter:
    # A comprehension that the interpreter specializes for one class is twice as fast as `attrgetter`.
    # Only `f<index>` is interpolated, never user input.
    attribute_name = get_attribute_name(node, field_name)
    getter: FieldGetter = eval(f"lambda parents: [parent.{attribute_name} for parent in parents]")
    return getter
