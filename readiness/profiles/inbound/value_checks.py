"""Checks of the values that a schema and SQL rules cannot reach: those under unlisted keys, and explicit nulls.

A column does not distinguish null from an absent key, and has no unlisted keys. A record that has either is *lossy*,
and its row keeps its JSON text, so only those records are parsed again. A *free-form* value is one whose structure the
schema does not describe. A finding names the nearest listed field, because an unlisted key may itself be data.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract import Contract
from readiness.contract.schema_tree import ANY_TYPE, FieldPath, SchemaNode, Wildcard
from readiness.model.finding import Finding
from readiness.profiles.inbound.gates import MISSING_REASON_CODE, MISSING_UNIT_CODE, NON_FINITE_CODE
from readiness.validation.record_scopes import RecordScopes

_Defect = Literal["non_finite", "unitless", "null"]
_NON_FINITE_PATTERN = r"(?i)^\s*[+-]?(nan|inf|infinity)\s*$"
_match_non_finite = re.compile(_NON_FINITE_PATTERN, re.ASCII).match
_FLAGS_PATH = ("quality", "flags", Wildcard.ITEM)
_OBSERVATION_PATH = ("obs",)
_KERNEL_PATH = ("uncertainty", "kernel")  # Its parameters are compared with `cov_groups`, and need no unit.
# Null is no missing measurement here: these are alternatives, or another check reports their absence.
_NULLABLE_PATHS: set[FieldPath] = {
    *((name,) for name in ("instrument", "quality", "references", "checksum", "calib")),
    _KERNEL_PATH,
    ("uncertainty", "coverage"),
    *(("uncertainty", "coverage", name) for name in ("k", "alpha", "quantile")),
}
_FINDING_TEXTS: dict[_Defect, tuple[str, str, str]] = {
    "non_finite": (NON_FINITE_CODE, "a finite number, or null", "NaN or Inf as text"),
    "unitless": (MISSING_UNIT_CODE, "a field in the schema, with a unit", "a number without a unit"),
    "null": (MISSING_REASON_CODE, "a reason in quality.flags", "null without a reason"),
}


def check_values(
    contract: Contract, records: pa.Array, json_texts: pa.ChunkedArray
) -> Iterator[tuple[Finding, set[int]]]:
    """Yield each finding with the indexes of its records. A check runs only if `contract` declares its code.

    `json_texts` has the text of each lossy record, and null for the others.
    """
    gates = contract.spec.quality_gates
    is_enabled = {"non_finite": True, "unitless": "G4" in gates, "null": "G1" in gates}
    defects = {name for name, (code, *_) in _FINDING_TEXTS.items() if code in contract.spec.codes and is_enabled[name]}
    if not defects:
        return
    scopes = RecordScopes(records)
    for (defect, path), indexes in _get_scanner(contract).scan_records(scopes, json_texts).items():
        if defect in defects and indexes:
            code, expected, got = _FINDING_TEXTS[defect]
            definition, path_text = contract.codes[code], contract.format_path(path) or None
            finding = Finding(code, definition.level, definition.family, path_text, None, expected, got)
            yield finding, indexes - _find_flagged_records(contract, scopes) if defect == "null" else indexes


def _find_flagged_records(contract: Contract, scopes: RecordScopes) -> set[int]:
    """Return the indexes of the records that have a non-blank entry in `quality.flags`."""
    if _FLAGS_PATH not in contract.schema_tree.get_leaves():
        return set()
    return scopes.find_records(_FLAGS_PATH, pc.match_substring_regex(scopes.get_values(_FLAGS_PATH), r"\S"))


class _ValueScanner:
    """Finds the defects in the records of one contract."""

    def __init__(self, contract: Contract) -> None:
        self._root = contract.schema_tree
        self._nodes = dict(self._root.walk())
        self._child_paths = {
            path: {segment: (*path, segment) for segment in node.get_children()} for path, node in self._nodes.items()
        }
        self._leaf_segments = {
            path: {segment for segment, child in node.get_children().items() if _is_shown_by_column(child)}
            for path, node in self._nodes.items()
        }
        numeric_paths = [path for path, node in self._root.get_leaves().items() if "integer" in node.types]
        self._paths_needing_reason = (
            {path[:length] for path in numeric_paths for length in range(1, len(path) + 1)}
            - _NULLABLE_PATHS
            - {path for path, field in contract.registry.items() if field.null_means}
        )
        # G4 checks the unit of a field with a numeric type in the contract, without records.
        self._paths_without_unit_check = {_KERNEL_PATH, *contract.units} | {
            path for path in numeric_paths if self._nodes[path].types != ANY_TYPE
        }

    def scan_records(
        self, scopes: RecordScopes, json_texts: pa.ChunkedArray
    ) -> dict[tuple[_Defect, FieldPath], set[int]]:
        indexes: dict[tuple[_Defect, FieldPath], set[int]] = defaultdict(set)
        lossy_indexes = pc.indices_nonzero(json_texts.is_valid()).to_pylist()
        for path, node in self._nodes.items():
            for defect, mask in self._scan_column(scopes, path, node):
                indexes[defect, path] |= scopes.find_records(path, mask)
            # In a lossy record, a null in a column may stand for a value that did not fit.
            if (null_mask := self._get_explicit_nulls(scopes, path, node)) is not None:
                indexes["null", path] |= scopes.find_records(path, null_mask).difference(lossy_indexes)
        for index, text in zip(lossy_indexes, json_texts.drop_null().to_pylist(), strict=True):
            for defect_and_path in self._scan_value(_decode_json(text), ()):
                indexes[defect_and_path].add(index)
        return indexes

    def _scan_column(self, scopes: RecordScopes, path: FieldPath, node: SchemaNode) -> Iterator[tuple[_Defect, Any]]:
        """Yield each defect of a text or JSON column, with a mask of the values that have it."""
        if node.kind == "text" and not any(schema.keys() & {"enum", "const"} for schema in node.possible_schemas):
            yield "non_finite", pc.match_substring_regex(scopes.get_values(path), _NON_FINITE_PATTERN)
        elif node.kind == "json":
            values = scopes.get_values(path)
            texts_by_defect = defaultdict(list)
            for text in values.unique().drop_null().to_pylist():
                if (value := _decode_json(text)) is not None or path in self._paths_needing_reason:
                    for defect in set(self._scan_free_form(value, path)):
                        texts_by_defect[defect].append(text)
            for defect, texts in texts_by_defect.items():
                yield defect, pc.is_in(values, pa.array(texts, values.type))

    def _get_explicit_nulls(self, scopes: RecordScopes, path: FieldPath, node: SchemaNode) -> pa.Array | None:
        """Return a mask of the nulls at `path`, if they need a reason and cannot stand for an absent key."""
        if path not in self._paths_needing_reason:
            return None
        if path == _OBSERVATION_PATH and node.kind == "struct":  # An empty object states no value either.
            observations = scopes.get_values(path)
            is_empty = reduce(pc.and_, [column.is_null() for column in observations.flatten()])
            return is_empty if path[-1] in self._root.required else pc.and_(is_empty, observations.is_valid())
        if "null" not in node.types:
            return None
        if isinstance(path[-1], Wildcard):
            return scopes.get_values(path).is_null()
        if path[-1] in self._nodes[path[:-1]].required:
            return pc.and_(scopes.get_values(path).is_null(), scopes.get_values(path[:-1]).is_valid())
        return None

    def _scan_value(self, value: Any, path: FieldPath) -> Iterator[tuple[_Defect, FieldPath]]:
        """Yield the defects that the columns do not show, for a parsed value of the listed field `path`."""
        child_paths, leaf_segments = self._child_paths[path], self._leaf_segments[path]
        if value is None or (not value and path == _OBSERVATION_PATH):
            if path in self._paths_needing_reason:
                yield "null", path
        elif isinstance(value, list) and Wildcard.ITEM in child_paths:
            for item in value:
                yield from self._scan_value(item, child_paths[Wildcard.ITEM])
        elif isinstance(value, dict) and self._nodes[path].kind in ("struct", "map"):
            for key, member in value.items():
                if key in leaf_segments and member is not None:
                    continue
                if child_path := child_paths.get(key) or child_paths.get(Wildcard.VALUE):
                    yield from self._scan_value(member, child_path)
                elif path or not key.startswith("_rd_"):  # An export adds these keys.
                    yield from ((defect, path) for defect in self._scan_free_form(member, path))
        elif child_paths:  # A field without a `type`, whose value is not the container that the schema describes.
            yield from ((defect, path) for defect in self._scan_free_form(value, path))

    def _scan_free_form(self, value: Any, path: FieldPath) -> Iterator[_Defect]:
        if isinstance(value, dict | list):
            for member in value.values() if isinstance(value, dict) else value:
                yield from self._scan_free_form(member, path)
        elif isinstance(value, str):
            if _match_non_finite(value):
                yield "non_finite"
        elif value is None:
            if path != _KERNEL_PATH:
                yield "null"
        elif not isinstance(value, bool) and path not in self._paths_without_unit_check:
            yield "unitless"


_get_scanner = lru_cache(maxsize=16)(_ValueScanner)


def _is_shown_by_column(node: SchemaNode) -> bool:
    """Return True if a non-null value of `node` can hold no unlisted key and no null that its column would hide."""
    if node.kind == "list" and node.types != ANY_TYPE:
        return "null" not in node.items.types and _is_shown_by_column(node.items)
    return not node.get_children()


def _decode_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # Such as a lone surrogate.
        return json.loads(text)
