"""Resolve the names in an expression to fields of the record, and find the parts of them that it reads.

Passing only those parts matters because DuckDB copies all its input, and one map costs as much as twenty numbers.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from readiness.common.text import format_suggestion
from readiness.contract.expressions import syntax
from readiness.contract.expressions.engine import SELECT_PREFIX, ExpressionError
from readiness.contract.expressions.inputs import ExpressionInput, InputForm, InputRole
from readiness.contract.expressions.load_checks import require_deterministic_name
from readiness.contract.expressions.syntax import SyntaxNode
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard, get_innermost_item_path

# Names that exist only under `each:`, with the container that each requires.
_SCOPED_NAMES = {"previous": "a list", "key": "a map", "parent": "a list or map", "item": "a list or map"}
_FIXED_SIZE_KINDS = ("integer", "number", "boolean", "time")
_TYPOGRAPHIC_QUOTES = re.compile("[\u2018\u2019\u201c-\u201e]")


class _NameTarget(NamedTuple):
    path: FieldPath
    role: InputRole = "field"


class NameResolver:
    """Resolves the names of one expression, whose SQL is `text`.

    Each reference to a field gets these keys, which DuckDB ignores:

    - `has_json`: its value contains JSON text.
    - `is_fixed_size`: its value is a number, a boolean or a timestamp.
    - `is_member`: its last parts are keys that the schema does not list.
    - `is_outer`: its value is the same for every item of the scope.
    - `time_column` and `time_zone`, if it is in `time_zones`: the input that has it as a timestamp, and its zone.
    """

    def __init__(
        self,
        text: str,
        root: SchemaNode,
        scope: FieldPath,
        time_zones: Mapping[FieldPath, str | None],
        time_formats: Mapping[FieldPath, str],
    ):
        self.inputs: list[ExpressionInput] = []
        self._statement = (SELECT_PREFIX + text).encode()
        self._root, self._scope, self._time_zones, self._time_formats = root, scope, time_zones, time_formats
        self._targets = _get_name_targets(root, scope)

    def resolve_names(self, tree: SyntaxNode) -> SyntaxNode:
        return self._resolve_node(syntax.expand_method_calls(tree), frozenset())

    def _resolve_node(self, node: SyntaxNode, variables: frozenset[str]) -> SyntaxNode:
        node = self._expand_subscript(node, variables)
        if "column_names" in node:
            return self._resolve_reference(node, variables)
        if syntax.is_lambda(node):
            variables |= set(syntax.list_lambda_variables(node))
        elif node["class"] == "LAMBDA" and self._is_arrow_lambda(node, variables):
            raise ExpressionError("write `lambda x: ...` in place of `x -> ...`")
        function_name, operands = syntax.get_function_name(node), syntax.list_operands(node)
        if not (function_name and operands and "column_names" in operands[0]):
            return syntax.map_operands(node, lambda operand: self._resolve_node(operand, variables))
        reads_map_values = function_name in ("map_values", "cardinality") and len(operands) == 1
        first_operand = self._resolve_reference(
            operands[0], variables, _find_item_fields(function_name, operands), reads_map_values=reads_map_values
        )
        if first_operand.get("is_map_values"):
            return first_operand if function_name == "map_values" else syntax.make_call("len", first_operand)
        other_operands = [self._resolve_node(operand, variables) for operand in operands[1:]]
        return syntax.replace_operands(node, [first_operand, *other_operands])

    def _is_arrow_lambda(self, node: SyntaxNode, variables: frozenset[str]) -> bool:
        """Return True if the left side of `->` is no JSON value, but a variable that the right side uses."""
        if node["expr"]["class"] == "CONSTANT" or not (
            "column_names" in node["lhs"] or syntax.get_function_name(node["lhs"]) == "row"
        ):
            return False
        return not set(syntax.list_lambda_variables(node)) <= {*variables, *map(str.lower, self._targets)}

    def _expand_subscript(self, node: SyntaxNode, variables: frozenset[str]) -> SyntaxNode:
        """Rewrite `meta['ts']` as `meta.ts`, if `meta` is a struct."""
        if node["type"] not in ("ARRAY_EXTRACT", "STRUCT_EXTRACT"):
            return node
        container, subscript = node["children"]
        parts = self._expand_subscript(container, variables).get("column_names")
        key = syntax.get_string_literal(subscript)
        if not parts or not key or parts[0].lower() in variables or not (name := _find_name(parts[0], self._targets)):
            return node
        path, role = self._targets[name]
        if role == "key":
            return node
        accessed_path = _resolve_struct_fields(self._root.get_node(path), [*parts[1:], key])
        return syntax.make_column(*parts, key) if len(accessed_path) == len(parts) else node

    def _resolve_reference(
        self,
        node: SyntaxNode,
        variables: frozenset[str],
        item_fields: set[str] | None = None,
        *,
        reads_map_values: bool = False,
    ) -> SyntaxNode:
        parts, root = node["column_names"], self._root
        if parts[0].lower() in variables:
            if len(parts) > 1 and (name := _find_name(parts[0], self._targets)):  # DuckDB would resolve the field.
                raise ExpressionError(f"`{name}` is already defined here; give the variable another name")
            return node | {"is_member": len(parts) > 1}
        if not (name := _find_name(parts[0], self._targets)):
            # Not left to DuckDB, which resolves names such as `user` to built-in functions.
            raise self._make_unknown_name_error(node)
        path, role = self._targets[name]
        if role == "key":
            self.inputs.append(ExpressionInput(name, path, (), role))
            return node
        if ".".join(parts) in self._targets.keys() - {name} and root.get_node(path).kind != "struct":
            raise self._make_unknown_name_error(node)  # An unquoted key that contains a dot.
        accessed_path = _resolve_struct_fields(root.get_node(path), parts[1:])
        field, remaining_parts = root.get_node(path + accessed_path), parts[1 + len(accessed_path) :]
        json_paths = _find_json_paths(root.get_node(path))
        column = ExpressionInput(name, path, accessed_path, role, json_paths=json_paths)
        node = node | {
            "has_json": any(json_path[: len(accessed_path)] == accessed_path for json_path in json_paths),
            "is_fixed_size": field.kind in _FIXED_SIZE_KINDS,
            "is_member": bool(remaining_parts),
            "is_outer": len(path) < len(self._scope),
        }
        if path + accessed_path in self._time_zones and not remaining_parts:
            zone = self._time_zones[path + accessed_path]
            time_column = replace(column, zone=zone, time_format=self._time_formats.get(path + accessed_path))
            node |= {"time_column": self._add_derived_input(time_column, "time"), "time_zone": zone}
        if reads_map_values and field.kind == "map" and not remaining_parts:
            return node | {"column_names": [self._add_derived_input(column, "values")], "is_map_values": True}
        if self._has_case_variant(name, accessed_path):
            return node | {"column_names": [self._add_derived_input(column, "extracted"), *remaining_parts]}
        item_paths = _get_item_paths(field, item_fields)
        self.inputs += [replace(column, accessed_path=accessed_path + item_path) for item_path in item_paths]
        return node

    def _add_derived_input(self, column: ExpressionInput, form: InputForm) -> str:
        """Add `column` in another form, under a name that is unique although SQL ignores case. Return the name."""
        name = f"_rd_{form}_{repr((column.name, *column.accessed_path)).encode().hex()}"
        self.inputs.append(replace(column, name=name, form=form))
        return name

    def _has_case_variant(self, name: str, accessed_path: FieldPath) -> bool:
        """Return True if a part of the dotted name has a sibling that differs from it only in case."""
        node = self._root.get_node(self._targets[name].path)
        siblings: list[Collection[str]] = [self._targets]
        siblings += [node.get_node(accessed_path[:length]).columns for length in range(len(accessed_path))]
        return any(
            len(_list_matches(str(part), names)) > 1
            for part, names in zip((name, *accessed_path), siblings, strict=True)
        )

    def _make_unknown_name_error(self, node: SyntaxNode) -> ExpressionError:
        parts = node["column_names"]
        name, lowercase_name = ".".join(parts), parts[0].lower()
        offset = node.get("query_location", len(self._statement))
        if len(parts) == 1 and (self._statement[offset : offset + 1] == b'"' or _TYPOGRAPHIC_QUOTES.match(name)):
            literal = _TYPOGRAPHIC_QUOTES.sub("", name).replace("'", "''")
            cause = "these are curly quotes" if _TYPOGRAPHIC_QUOTES.match(name) else "double quotes name a field"
            return ExpressionError(
                f"`{name}` is not in the schema: {cause}, and text needs single quotes, as in `'{literal}'`"
                + format_suggestion(name, self._targets)
            )
        require_deterministic_name(lowercase_name)
        if container := _SCOPED_NAMES.get(lowercase_name):
            return ExpressionError(
                f"`{lowercase_name}` is not in the schema; as a special name it needs `each:` over {container}"
            )
        scope_hint = "; under `each`, the record's own fields are `record.NAME`" if self._scope else ""
        hint = _format_name_suggestion(parts, self._targets) or scope_hint
        return ExpressionError(f"`{name}` is not in the schema{hint}")


def require_distinct_field_names(node: SchemaNode) -> None:
    """Raise `ExpressionError` if a struct at or below `node` has two fields whose names differ only in case."""
    for _, descendant in node.walk():
        segments = descendant.get_children()
        if len({str(segment).lower() for segment in segments}) < len(segments):
            raise _make_ambiguity_error(
                max((_list_matches(name, descendant.columns) for name in descendant.columns), key=len)
            )


def _get_name_targets(root: SchemaNode, scope: FieldPath) -> dict[str, _NameTarget]:
    """Return the names that are visible in `scope`. A field shadows a special name such as `parent`."""
    special_targets = {"record": _NameTarget(())}
    if scope:
        special_targets["parent"] = _NameTarget(get_innermost_item_path(scope[:-1]))
        special_targets["item"] = _NameTarget(scope)
        # JSON objects are unordered, so a map entry has no `previous`.
        role: InputRole = "key" if scope[-1] is Wildcard.VALUE else "previous"
        special_targets[role] = _NameTarget(scope, role)
    field_names = [segment for segment in root.get_node(scope).get_children() if isinstance(segment, str)]
    shadowed_names = {name.lower() for name in field_names}
    targets = {name: target for name, target in special_targets.items() if name not in shadowed_names}
    return targets | {name: _NameTarget((*scope, name)) for name in field_names}


@lru_cache(maxsize=1024)
def _find_json_paths(node: SchemaNode) -> frozenset[FieldPath]:
    return frozenset(path for path, descendant in node.walk() if descendant.kind == "json")


def _list_matches(identifier: str, names: Collection[str]) -> list[str]:
    return [name for name in names if name.lower() == identifier.lower()]


def _find_name(identifier: str, names: Collection[str]) -> str | None:
    """Return the name that is spelled as `identifier`, or else the only one that differs from it in case."""
    if identifier in names:
        return identifier
    matches = _list_matches(identifier, names)
    if len(matches) > 1:
        raise _make_ambiguity_error(matches)
    return matches[0] if matches else None


def _make_ambiguity_error(names: list[str]) -> ExpressionError:
    return ExpressionError(
        f"SQL cannot tell the fields `{names[0]}` and `{names[1]}` apart; name one of them directly, in its exact case"
    )


def _resolve_struct_fields(node: SchemaNode, parts: list[str]) -> FieldPath:
    """Resolve `parts` as nested field names, stopping at the first node that is not a struct."""
    if not parts or node.kind != "struct":
        return ()
    if (name := _find_name(parts[0], node.columns)) is None:
        raise ExpressionError(f"`{parts[0]}` is not in the schema{_format_name_suggestion(parts, node.columns)}")
    return (name, *_resolve_struct_fields(node.fields[name], parts[1:]))


def _find_item_fields(function_name: str, operands: list[SyntaxNode]) -> set[str] | None:
    """Return the item fields that a call reads from its first operand, or None if it may read whole items."""
    match function_name, operands:
        case "len" | "length", [_]:
            return set()
        case "list_apply" | "list_transform", [_, {"lhs": {"column_names": [variable]}, "expr": body}]:
            names = ([part.lower() for part in node.get("column_names", ())] for node in syntax.iterate_nodes(body))
            accessed_paths = [parts[1:] for parts in names if parts[:1] == [variable.lower()]]
            if all(accessed_paths):  # An empty path means that the whole item is used.
                return {path[0] for path in accessed_paths}
    return None


def _get_item_paths(node: SchemaNode, accessed_fields: set[str] | None) -> list[FieldPath]:
    """Return the paths of `accessed_fields` in a list of structs, or one empty path if the whole value is needed."""
    if accessed_fields is None or node.kind != "list" or node.items.kind != "struct":
        return [()]
    names = [name for name in node.items.columns if name.lower() in accessed_fields]
    if len(names) != len(accessed_fields):  # A misspelt or case-ambiguous field, which `check_types` reports.
        return [()]
    # A struct needs at least one field, even if the list is only counted.
    return [(Wildcard.ITEM, name) for name in names or list(node.items.columns)[:1]]


def _format_name_suggestion(parts: list[str], names: Collection[str]) -> str:
    dotted_name = ".".join(parts)
    if dotted_name in names:
        return f'; a key with a dot needs quotes: `"{dotted_name}"`'
    return format_suggestion(parts[0], names)
