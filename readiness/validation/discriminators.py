"""Select the branch of a failed `oneOf` or `anyOf` that the value was meant to match.

A *discriminator* is a field for which every branch has a `const` or an `enum`, such as an event's `type`. A branch may
instead have `not` around one, to accept every other value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jsonschema_rs import ValidationError

from readiness.contract.schema_tree import SchemaNode
from readiness.contract.schemas import JsonSchema
from readiness.formats.decoder import InstancePath
from readiness.model.index import encode_canonical

_MAX_DISCRIMINATOR_DEPTH = 3
_MISMATCH_KEYWORDS = ("const", "enum", "not")

KeyPath = tuple[str, ...]
BranchOptions = dict[KeyPath, list[Any]]  # By relative path, the values that a branch allows. Empty for `not`.


@dataclass(frozen=True)
class UnmatchedDiscriminator:
    """The discriminator at `path` is absent, or has none of the `options`."""

    path: InstancePath
    options: list[Any]
    is_absent: bool


def list_branch_options(node: SchemaNode, keyword: str, branch_count: int) -> list[list[BranchOptions]]:
    """Return the options of each branch, for each `keyword` of `node` that has `branch_count` branches."""
    return [
        [dict(_iterate_options(SchemaNode(branch), ())) for branch in schema[keyword]]
        for schema in node.possible_schemas
        if len(schema.get(keyword, ())) == branch_count
    ]


def select_branch(
    branch_options: Sequence[BranchOptions], errors_by_branch: dict[int, list[ValidationError]], path: InstancePath
) -> int | UnmatchedDiscriminator | None:
    """Return the only branch of `errors_by_branch` whose discriminators match the value at `path`.

    Return None if the discriminators leave several branches.
    """
    indexes = list(errors_by_branch)
    while len(indexes) > 1:
        for key_path in _list_discriminators([branch_options[index] for index in indexes]):
            field_path = (*path, *key_path)
            matching_indexes = [index for index in indexes if not _has_mismatch(errors_by_branch[index], field_path)]
            absent_paths = [_find_absent_path(errors_by_branch[index], field_path) for index in indexes]
            if not matching_indexes or all(absent_paths):
                options = [option for index in indexes for option in branch_options[index][key_path]]
                distinct_options = list({encode_canonical(option): option for option in options}.values())
                return UnmatchedDiscriminator(absent_paths[0] or field_path, distinct_options, all(absent_paths))
            if len(matching_indexes) < len(indexes):
                indexes = matching_indexes
                break
        else:
            return None
    return indexes[0] if indexes else None


def _iterate_options(node: SchemaNode, path: KeyPath) -> Iterator[tuple[KeyPath, list[Any]]]:
    for schema in node.unconditional_schemas:
        if path and (options := _get_options(schema)) is not None:
            yield path, options
        elif path and _get_options(schema.get("not", True)) is not None:
            yield path, []
        if len(path) < _MAX_DISCRIMINATOR_DEPTH:
            for name, subschema in schema.get("properties", {}).items():
                yield from _iterate_options(SchemaNode(subschema), (*path, name))


def _get_options(schema: JsonSchema) -> list[Any] | None:
    if isinstance(schema, bool):
        return None
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _list_discriminators(branch_options: list[BranchOptions]) -> list[KeyPath]:
    """Return the paths whose options differ between branches: first those that tell most apart, with fewest options."""
    ranks = {}
    for key_path in branch_options[0]:
        if all(key_path in options for options in branch_options):
            option_lists = [options[key_path] for options in branch_options]
            if (distinct_count := len(set(map(encode_canonical, option_lists)))) > 1:
                ranks[key_path] = -distinct_count, sum(map(len, option_lists))
    return sorted(ranks, key=ranks.__getitem__)


def _has_mismatch(errors: list[ValidationError], path: InstancePath) -> bool:
    return any(error.kind.name in _MISMATCH_KEYWORDS and tuple(error.instance_path) == path for error in errors)


def _find_absent_path(errors: list[ValidationError], path: InstancePath) -> InstancePath | None:
    """Return `path`, or its ancestor, if one of `errors` reports it as a missing required key."""
    for error in errors:
        if error.kind.name == "required":
            absent_path = (*error.instance_path, *error.kind.as_dict().values())
            if path[: len(absent_path)] == absent_path:
                return absent_path
    return None
