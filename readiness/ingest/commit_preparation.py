"""Under the dataset's lock, compare newly validated records with the stored ones, and populate the transaction.

A read is one attempt to read a source, identified by its `token`. An index row describes one validated line; its lookup
key is a hash of the record's id or content, and its `part` and `ordinal` are the data file and row that store it. Days
(partitions) that share a key are linked, and an invalidated day needs a new report. A record's availability is its
first ingestion time that is not before `assembled_at`, when the record was produced.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from operator import attrgetter

from readiness.ingest.arrival_deletion import delete_erased_records, delete_expired_records
from readiness.ingest.history_import import reconcile_supplied_reads
from readiness.ingest.migration_forms import decide_new_form, warn_of_mixed_forms
from readiness.ingest.pipeline import PipelineResult
from readiness.ingest.related_days import RelatedDays, find_related_days
from readiness.ingest.rewrites import decide_rewrites, mark_format_rewrites
from readiness.ingest.time_unit_correction import decide_corrected_time_unit
from readiness.model.check_settings import CheckSettings
from readiness.model.ledger_rows import DecisionKind
from readiness.model.pushed_reads import is_pushed
from readiness.model.read import Read
from readiness.query.status_changes import record_status_changes
from readiness.storage import key_index, tombstones
from readiness.storage.duckdb_session import DuckDBSession, open_session
from readiness.storage.transaction import Transaction
from readiness.validation.staged_output import StagedOutput


def prepare_commit(transaction: Transaction, day: date, result: PipelineResult, decision: DecisionKind | None) -> None:
    """Add the reads and staged files of `result` to `transaction`, in the partition `day`.

    `decision` is `replace` or `add` to discard or keep the records that a rewritten file no longer contains, or
    `overrule` to declare that the files need no schema migration.
    """
    staged = result.staged_output
    provenance = transaction.repository.settings.provenance
    reads = reconcile_supplied_reads(transaction, day, result.source_output.reads, staged)
    transaction.reads = transaction.assign_read_ids([replace(read, provenance=provenance) for read in reads])
    resumed_reads = mark_format_rewrites(transaction, staged, result.source_output.resumed_reads)
    if staged.index_file:
        transaction.invalidate_days([day])
    changed_days = {
        read.day or day
        for read in transaction.reads
        if not _is_same_result(read, resumed_reads.get(read.token))
        or _is_final_read(read, resumed_reads[read.token], transaction.repository.settings.check_settings)
    }
    transaction.invalidate_days(changed_days, affects_rows=False)
    related = RelatedDays(set(), True, set())
    if staged.index_file:
        with open_session() as session:
            session.create_parquet_view("arriving_rows", staged.index_files)
            _add_index_statistics(transaction, session)
            staged = delete_erased_records(transaction, session, staged, result.source_output.files)
            session.create_parquet_view("arriving_rows", staged.index_files)
            related = find_related_days(transaction, session, staged.directory)
            index_file_before_expiry = staged.index_file
            staged = delete_expired_records(transaction, session, staged, related.days)
            # A record that is deleted on arrival supersedes the validation result of its stored copies.
            if staged.index_file != index_file_before_expiry:
                related = RelatedDays(related.all_days, False, related.all_days)
            transaction.link_days(day, related.days, is_directed=related.are_plain_repeats)
            _add_staged_files(transaction, staged, day)
            key_index.merge_key_files(transaction, session, staged.directory)
    _apply_resumed_reads(transaction, resumed_reads)
    decide_rewrites(transaction, staged, resumed_reads, None if decision == "overrule" else decision)
    if decision == "overrule":
        decide_new_form(transaction)
    else:
        decide_corrected_time_unit(transaction)
        warn_of_mixed_forms(transaction, staged)
    if transaction.decisions or (related.days and not related.are_plain_repeats):
        record_status_changes(transaction, staged.directory, staged.index_file, related.all_days)
    elif related.days:
        transaction.audit_counts |= {"retracted": 0, "restored": 0}
    transaction.remove_expired_quarantine()


def _add_index_statistics(transaction: Transaction, session: DuckDBSession) -> None:
    """Add the counts that depend on the commit's time to the reads, and the totals to the audit entry."""
    tombstones.create_reads_table(session, transaction.reads)
    rows = session.fetch_rows(
        """select token, count(*) filter (valid), count(*) filter (not valid),
                  count(*) filter (event_time > effective_at), max(assembled_at)
           from arriving_rows join reads using (token) group by token"""
    )
    reads = {read.token: read for read in transaction.reads}
    transaction.audit_counts = {"valid": 0, "refused": 0}
    for token, valid_count, rejected_count, future_dated_count, max_assembled_at in rows:
        reads[token] = replace(reads[token], future_dated_count=future_dated_count, max_assembled_at=max_assembled_at)
        transaction.audit_counts["valid"] += valid_count
        transaction.audit_counts["refused"] += rejected_count
        if is_pushed(reads[token]) and (max_assembled_at or 0) > transaction.committed_at:
            ranges = _list_future_assembly_ranges(session, token, transaction.committed_at)
            reads[token] = replace(reads[token], future_assembly_ranges=ranges)
    transaction.reads = list(reads.values())


def _list_future_assembly_ranges(session: DuckDBSession, token: int, commit_time: int) -> list[list[int]]:
    """Return at most 64 ranges, one for each binary order of magnitude of `assembled_at - commit_time`."""
    rows = session.fetch_rows(
        """select min(assembled_at), max(assembled_at) from arriving_rows
           where token = $token and assembled_at > $commit_time
           group by floor(log2(assembled_at - $commit_time)) order by all""",
        {"token": token, "commit_time": commit_time},
    )
    return list(map(list, rows))


def _is_same_result(read: Read, resumed_read: Read | None) -> bool:
    """Return True if `read` found its file usable, and exactly as the previous read of the same day did."""
    get_result = attrgetter("day", "source_name", "state", "sha256", "damaged_line_count", "hint", "manifest")
    return bool(
        resumed_read and read.is_usable and read.change == "unchanged" and get_result(read) == get_result(resumed_read)
    )


def _is_final_read(read: Read, resumed_read: Read, settings: CheckSettings) -> bool:
    """Return True if `read` is the first of a dated file after its day stopped being pending."""
    if not settings.has_dated_files or not read.day:
        return False
    return settings.is_pending(read.day, resumed_read.start_time) and not settings.is_pending(read.day, read.start_time)


def _add_staged_files(transaction: Transaction, staged: StagedOutput, day: date) -> None:
    for index_file in staged.index_files:
        transaction.add_file(index_file, "index", day)
    for part, file in staged.row_files.items():
        transaction.add_file(file, "rows", day, part)
    for part, file in staged.quarantine_files.items():
        transaction.add_file(file, "quarantine", day, part)


def _apply_resumed_reads(transaction: Transaction, resumed_reads: Mapping[int, Read]) -> None:
    """Invalidate the earlier days that reading a file again can affect, even if it has no new lines."""
    catalog = transaction.catalog
    withdrawn_source_ids = {decision.source_id for decision in catalog.list_decisions() if decision.kind == "withdraw"}
    for index, read in enumerate(transaction.reads):
        if not (resumed_read := resumed_reads.get(read.token)):
            continue
        if resumed_read.manifest != read.manifest:
            transaction.invalidate_days(catalog.get_days_of_source(read.source_id), affects_rows=False)
        if (earlier_max := resumed_read.max_assembled_at) is not None:
            max_assembled_at = max(earlier_max, read.max_assembled_at or earlier_max)
            transaction.reads[index] = replace(read, max_assembled_at=max_assembled_at)
            # This read may give an availability to records that were assembled after their first read.
            if earlier_max > resumed_read.effective_at or read.source_id in withdrawn_source_ids:
                transaction.invalidate_days(catalog.get_days_with_records([read.source_id]), with_linked_days=True)
