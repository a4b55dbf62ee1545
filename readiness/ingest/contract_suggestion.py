"""Collect the evidence for `contract suggest` from a snapshot: its conflicts, its retries and its rejected records.

A snapshot is a view of a range of days. A conflict is one id with several contents, and a retry is a copy of a record
that differs only in fields such as `receivedAt`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from readiness.contract import Contract
from readiness.contract.identity import has_same_identity
from readiness.contract.suggestions import Suggestion, suggest_contract_change
from readiness.contract.suggestions.duplicates import MAX_SAMPLED_IDS, DuplicatesSuggestion
from readiness.contract.suggestions.retry_id import suggest_retry_id
from readiness.ingest.rejected_records import RejectedRecords
from readiness.model.exact_numbers import decode_exact_json
from readiness.query.conflicts import analyze_conflicts, load_conflict_groups, read_row_texts
from readiness.query.kept_rows import scan_kept_rows
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.validation.row_decoding import encode_records


def suggest_for_snapshot(
    snapshot: Snapshot, contract: Contract, *, duplicates_only: bool = False
) -> tuple[Suggestion, list[str]]:
    """Return the change to `contract`, which may be newer than the snapshot's, and notes on what was left out."""
    notes, duplicates = [], None
    with snapshot.resolve_statuses() as resolved:
        if has_same_identity(snapshot.contract, contract):
            duplicates = _suggest_duplicates(snapshot, resolved)
        else:
            notes.append("Conflicts were not examined: `id` or `duplicates` has changed since the last ingest.")
        if duplicates_only:
            return suggest_contract_change(contract, (), duplicates), notes
        # The schema need not accept a record whose correction will supersede it.
        has_corrections = duplicates and "corrections" in duplicates.causes
        records = RejectedRecords(snapshot, resolved, resolved.get_corrected_lines() if has_corrections else None)
        return suggest_contract_change(contract, records, duplicates), [*notes, *records.list_notes()]


def _suggest_duplicates(snapshot: Snapshot, resolved: ResolvedRecords) -> DuplicatesSuggestion | None:
    contract = snapshot.contract
    if groups := load_conflict_groups(resolved, partial(read_row_texts, snapshot.read_part, contract), MAX_SAMPLED_IDS):
        return analyze_conflicts(groups, contract).suggestion
    return suggest_retry_id(contract, _scan_kept_records(snapshot, resolved))


def _scan_kept_records(snapshot: Snapshot, resolved: ResolvedRecords) -> Iterator[Any]:
    for rows in scan_kept_rows(resolved, snapshot.read_part):
        yield from map(decode_exact_json, encode_records(snapshot.contract.schema_tree, rows))
