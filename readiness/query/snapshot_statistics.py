"""Derive everything in a snapshot's report that depends on the statuses of its records.

A snapshot is a view of a range of days at one commit or time. Its resolved records have one row for each occurrence of
a record, with its status. A finding is one validation problem, and `part` is the id of a file of valid records.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from readiness.common.errors import ContractError, StorageError
from readiness.model.finding import Finding
from readiness.model.ledger_rows import DataFile
from readiness.model.statistics import RangeStatistics
from readiness.query import unique_fields
from readiness.query.resolution_input import load_resolution_input
from readiness.query.resolved_records import ResolvedRecords, resolve_statuses
from readiness.query.snapshot import Snapshot
from readiness.query.statistics import compute_statistics
from readiness.query.value_hashes import find_files_sharing_values


def needs_id_counts(snapshot: Snapshot) -> bool:
    """Return True if the report has a coverage, which compares each day's distinct ids with a `totals` file."""
    return bool(snapshot.repository.settings.totals and snapshot.contract.spec.id)


def compute_snapshot_statistics(snapshot: Snapshot, resolved: ResolvedRecords, *, use_cache: bool) -> RangeStatistics:
    """`use_cache` applies to the hashes of the values of unique fields."""
    statistics = compute_statistics(resolved, snapshot.contract, snapshot.settings.policy)
    if statistics.total.kept:
        for field_name, finding in unique_fields.get_unique_fields(snapshot.contract).items():
            files = find_files_sharing_values(snapshot, field_name, use_cache=use_cache)
            if files or snapshot.staged_row_files:
                _add_duplicate_findings(statistics, snapshot, resolved, field_name, finding, files)
    if statistics.total.conflicting_ids:
        from readiness.query.conflicts import diagnose_conflicts, read_row_texts

        with suppress(StorageError, ContractError):  # The verdict needs no rows file, so it must not fail with one.
            read_texts = partial(read_row_texts, snapshot.read_part, snapshot.contract)
            reads = snapshot.resolution_input.reads
            statistics.conflicts = diagnose_conflicts(resolved, snapshot.contract, reads, read_texts)
    if needs_id_counts(snapshot):
        statistics.distinct_id_counts = resolved.count_distinct_ids()
    return statistics


def _add_duplicate_findings(
    statistics: RangeStatistics,
    snapshot: Snapshot,
    resolved: ResolvedRecords,
    field_name: str,
    finding: Finding,
    files: list[DataFile],
) -> None:
    """Count the snapshot's kept records whose value of a unique field an earlier record in `files` has."""
    catalog, days = snapshot.catalog, set(snapshot.days)
    values = unique_fields.find_repeated_values(field_name, _open_row_files(snapshot, files))
    all_days = days | {file.day for file in files if file.day}
    if all_days == days:
        unique_fields.add_duplicate_findings(statistics, resolved, values, finding, days)
        return
    # Only kept records count, so the statuses of the other days are needed too.
    resolution_input = load_resolution_input(
        snapshot.repository, catalog, snapshot.directory, all_days, catalog.get_linked_days(all_days)
    )
    with resolve_statuses(replace(resolution_input, as_of_time=snapshot.resolution_input.as_of_time)) as all_resolved:
        unique_fields.add_duplicate_findings(statistics, all_resolved, values, finding, days)


def _open_row_files(snapshot: Snapshot, files: list[DataFile]) -> unique_fields.RowFiles:
    yield from snapshot.staged_row_files.items()
    for file in files:
        yield file.part or 0, pa.BufferReader(snapshot.repository.read_bytes(file))
