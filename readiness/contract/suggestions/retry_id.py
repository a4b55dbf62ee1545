"""Proposes an `id` under which retries are repeats, for a contract that keeps each retry as a record of its own.

A *retry* is a copy of a record that differs only in fields of the transport, such as `receivedAt`. It causes no
conflict if the contract has no `id`, or if such a field is part of it.
"""

from collections.abc import Iterable, Sequence
from itertools import batched, islice
from typing import Any

from readiness.contract.contract import Contract
from readiness.contract.schema_tree import FieldPath
from readiness.contract.suggestions.duplicates import (
    MAX_SAMPLE_BYTES,
    DuplicatesSuggestion,
    GroupSampler,
    analyze_groups,
)
from readiness.contract.suggestions.record_differences import FieldRole, classify_field, split_field_name

_ID_WORDS = (["id"], ["uuid"], ["guid"])
_MAX_CANDIDATES = 8
_MAX_RECORDS = 200_000
_BATCH_SIZE = 1000


def suggest_retry_id(contract: Contract, kept_records: Iterable[Any]) -> DuplicatesSuggestion | None:
    """Return the id that every record has, and that only retries share. Without a candidate, no record is read."""
    if not (candidates := _list_candidates(contract)):
        return None
    samplers = {id_paths: GroupSampler(id_paths, MAX_SAMPLE_BYTES // len(candidates)) for id_paths in candidates}
    for batch in batched(islice(kept_records, _MAX_RECORDS), _BATCH_SIZE, strict=False):
        for sampler in samplers.values():
            sampler.add_records(0, batch)
    for id_paths, sampler in samplers.items():
        if sampler.has_record_without_id:
            continue
        suggestion = analyze_groups(sampler.list_conflicting_groups(), contract.schema_tree).suggestion
        if suggestion and suggestion.causes == ["retries"] and suggestion.resolved_ids == suggestion.examined_ids:
            return suggestion.model_copy(update={"id": list(map(contract.format_path, id_paths))})
    return None


def _list_candidates(contract: Contract) -> Sequence[tuple[FieldPath, ...]]:
    leaves = {
        path: node
        for path, node in contract.schema_tree.get_leaves().items()
        if path and all(isinstance(segment, str) for segment in path)
    }
    if contract.spec.duplicates or FieldRole.TRANSPORT not in map(classify_field, leaves):
        return []
    if contract.id_paths:
        other_paths = tuple(path for path in contract.id_paths if classify_field(path) is not FieldRole.TRANSPORT)
        return [other_paths] if 0 < len(other_paths) < len(contract.id_paths) else []
    paths = [
        path
        for path, node in leaves.items()
        if node.kind in ("text", "integer") and split_field_name(path)[-1:] in _ID_WORDS
    ]
    # Any id-like field that only retries share would do today. One that names the record stays unique.
    paths.sort(
        key=lambda path: (split_field_name(path)[:-1] not in ([], ["event"], ["message"], ["insert"]), len(path))
    )
    return [(path,) for path in paths[:_MAX_CANDIDATES]]
