"""Recognize the same content in a file and in a supplied read of the same day, whichever is ingested first.

A read is one attempt to read a source, and a *supplied read* is one that the caller made and timestamped. Equal records
without an id are separate records, unless they are in two generations of one source. A file that repeats a supplied
read therefore takes its `source_id`: nothing is doubled, and the records keep the supplied availability.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa

from readiness.common.errors import Refused
from readiness.model.read import Read
from readiness.model.withdrawal import list_withdrawals
from readiness.storage.duckdb_session import load_query, open_session
from readiness.storage.transaction import Transaction
from readiness.validation.staged_output import StagedOutput


@dataclass(frozen=True)
class _Overlap:
    """The records that an arriving read shares with a stored source, which `stored_read` belongs to."""

    stored_read: Read
    shared_count: int
    stored_count: int  # Without erased and expired records, whose content is unknown.
    deleted_count: int


def reconcile_supplied_reads(
    transaction: Transaction, day: date, reads: Sequence[Read], staged: StagedOutput
) -> list[Read]:
    """Return the arriving `reads`, in which a new file that repeats a supplied read continues that read's source.

    Raises:
        Refused: If a backdated supplied read repeats an ingested file, or if a file without ids repeats supplied reads
            that divide its records differently.
    """
    new_reads = [read for read in reads if read.change == "new" and read.parsed_line_count]
    backdated_reads = [read for read in new_reads if _is_supplied_batch(read) and read.ingested_at]
    file_reads = [] if transaction.contract.spec.id else [read for read in new_reads if not read.idempotency_key]
    if not staged.index_file or not (backdated_reads or file_reads):
        return list(reads)
    stored_reads = _list_active_reads(transaction, day)
    stored_file_reads = [read for read in stored_reads if not read.idempotency_key]
    if backdated_reads:
        overlaps = _find_overlaps(transaction, day, staged, stored_file_reads)
        for read in backdated_reads:
            _require_new_content(read, overlaps.get(read.token, []), has_id=bool(transaction.contract.spec.id))
        return list(reads)
    continued_ids = {read.source_id for read in stored_file_reads}
    supplied_reads = [read for read in stored_reads if _is_supplied_batch(read) and read.source_id not in continued_ids]
    overlaps = _find_overlaps(transaction, day, staged, supplied_reads)
    reconciled_reads = []
    for read in reads:
        read_overlaps = overlaps.get(read.token, []) if read in file_reads else []
        read_overlaps = [overlap for overlap in read_overlaps if overlap.stored_read.source_id not in continued_ids]
        if not (source_id := _find_repeated_source(read, read_overlaps)):
            reconciled_reads.append(read)
            continue
        continued_ids.add(source_id)
        if read.source_id != read.token:  # The file was recorded as missing, under its own source id.
            reconciled_reads.append(Read(read.source_name, "missing", day, source_id=read.source_id, change="gone"))
        reconciled_reads.append(replace(read, source_id=source_id))
    return reconciled_reads


def _is_supplied_batch(read: Read) -> bool:
    return read.is_supplied and read.idempotency_key is not None


def _list_active_reads(transaction: Transaction, day: date) -> list[Read]:
    """Return the reads of `day` that have records, without those of withdrawn sources."""
    if not (reads := transaction.catalog.list_reads_with_records([day])):
        return []
    withdrawals = list_withdrawals(
        transaction.catalog.list_decisions(), transaction.repository.ledger.last_format_1_commit
    )
    withdrawn_ids = {withdrawal.read_id for withdrawal in withdrawals if withdrawal.is_active()}
    return [read for read in reads if read.parsed_line_count and read.id not in withdrawn_ids]


def _find_overlaps(
    transaction: Transaction, day: date, staged: StagedOutput, stored_reads: list[Read]
) -> dict[int, list[_Overlap]]:
    """Return, by the token of an arriving read, its overlaps with the sources of `stored_reads`, largest first."""
    if not stored_reads or not (stored_files := transaction.catalog.list_files("index", days=[day])):
        return {}
    columns = ("token", "source_id", "source_generation_id")
    with open_session() as session:
        session.create_parquet_view("arriving_rows", staged.index_files)
        session.create_parquet_view("stored_rows", transaction.repository.fetch_files(stored_files, staged.directory))
        session.create_table(
            "stored_reads", pa.table({name: [getattr(read, name) for read in stored_reads] for name in columns})
        )
        rows = session.fetch_rows(load_query("ingest/count_shared_records"))
    first_reads = {read.source_id: read for read in reversed(stored_reads)}
    overlaps: dict[int, list[_Overlap]] = {}
    for token, source_id, *counts in rows:
        overlaps.setdefault(token, []).append(_Overlap(first_reads[source_id], *counts))
    return overlaps


def _find_repeated_source(read: Read, overlaps: list[_Overlap]) -> int | None:
    """Return the id of the supplied source that has the file's name, or whose records are most of the file's."""
    for overlap in overlaps:
        has_same_name = overlap.stored_read.source_name in (read.source_name, posixpath.basename(read.source_name))
        is_contained = overlap.shared_count == overlap.stored_count
        is_majority = 2 * (overlap.shared_count + overlap.deleted_count) > read.parsed_line_count
        if has_same_name or (is_contained and is_majority):
            _require_one_source(read, [other for other in overlaps if other is not overlap], overlap.shared_count)
            return overlap.stored_read.source_id
    _require_one_source(read, overlaps, 0)
    return None


def _require_one_source(read: Read, overlaps: list[_Overlap], matched_count: int) -> None:
    """Raise `Refused` if most of the file's records beyond `matched_count` would be doubled by `overlaps`."""
    unmatched_count = read.parsed_line_count - matched_count
    is_in_one_read = any(overlap.shared_count == read.parsed_line_count for overlap in overlaps)
    contained_count = sum(overlap.shared_count for overlap in overlaps if overlap.shared_count == overlap.stored_count)
    if unmatched_count and (is_in_one_read or 2 * contained_count > unmatched_count):
        read_id = overlaps[0].stored_read.id
        raise Refused(
            f"{read.source_name} repeats records of supplied read {read_id}, which does not correspond to this one "
            f"file. The contract has no `id`, so they would be counted twice; {read.day} was not committed. Ingest "
            f"only the days after the supplied ones, or run `readiness withdraw {read_id} --why REASON`"
        )


def _require_new_content(read: Read, overlaps: list[_Overlap], *, has_id: bool) -> None:
    """Raise `Refused` if the backdated `read` repeats ingested files. One equal record is an ordinary repeat."""
    if has_id:  # A repeat that is dated after the file's read neither doubles a record nor claims an earlier time.
        overlaps = [overlap for overlap in overlaps if overlap.stored_read.effective_at > (read.ingested_at or 0)]
    shared_count = sum(overlap.shared_count for overlap in overlaps)
    if shared_count > 1 and shared_count >= read.parsed_line_count:
        stored_read = overlaps[0].stored_read
        raise Refused(
            f"the records of the supplied read `{read.source_name}` were already ingested from "
            f"{stored_read.source_name}, by read {stored_read.id}. Their availability cannot change, so "
            f"{read.day} was not committed. Import only days that were never ingested, or use a new "
            "dataset"
        )
