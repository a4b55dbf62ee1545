"""Compare the stored days' reports under the current contract and under a proposed one, without committing.

A contract is a schema with validation rules, and a snapshot is a view of the stored data for a range of days. A read is
one attempt to read a source, such as a file. A source generation is a sequence of reads between which the source was
only appended to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.documents import FrozenModel
from readiness.common.errors import StorageError
from readiness.contract import Contract
from readiness.contract.identity import has_same_identity
from readiness.contract.versions import ContractDiff, diff_contracts
from readiness.ingest.identity_change import find_identity_obstacles
from readiness.ingest.index_rekeying import IndexRekeyer
from readiness.ingest.pipeline import PipelineResult, run_pipeline
from readiness.ingest.stored_sources import find_source_files
from readiness.model.aggregates import AggregateViolation
from readiness.model.ledger_rows import DataFile
from readiness.model.read import Read
from readiness.model.report import FindingReport, ReportCounts, Verdict
from readiness.query.resolution import ResolutionInput
from readiness.query.resolution_input import load_resolution_input
from readiness.query.row_migration import get_migration_epochs, migrate_rows
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.query.unique_fields import get_unique_fields
from readiness.sources.base import BatchGenerator, ProgressCallback, ReadContext, SourceOutput
from readiness.sources.extension import get_manifest_extension
from readiness.sources.file_content import open_file_stream, read_file_batches
from readiness.storage.duckdb_session import load_query, open_session
from readiness.storage.index_files import write_index_file
from readiness.storage.tombstones import create_reads_table
from readiness.validation.batch_validator import ValidationOptions


class DayPreview(FrozenModel):
    """`now` is under the ledger's contract, and `then` under the other."""

    day: date
    verdict_now: Verdict
    verdict_then: Verdict
    now: ReportCounts
    then: ReportCounts


class ContractPreview(FrozenModel):
    """The JSON of `readiness contract preview`. `now` is under the ledger's contract, and `then` under the other."""

    diff: ContractDiff
    now: ReportCounts
    then: ReportCounts
    stores_judged: int  # Source files that were validated again.
    stores_gone: int  # Sources that cannot be read again, and keep their results.
    days: list[DayPreview]
    findings: list[FindingReport]  # Under the other contract.
    aggregates: list[AggregateViolation]  # Under the other contract.
    # If `id` or `duplicates` changes, the stored copies of all days that would get new keys, and those that would not.
    rekeyed: int = 0
    not_rekeyed: int = 0


@dataclass(frozen=True)
class _PreviewSnapshot(Snapshot):
    """A snapshot under a contract that may not be in the ledger, with the rows of the revalidated sources."""

    def read_part(self, part: int, keys: Sequence[str] | None = None) -> pa.Table:
        if part in self.staged_row_files:
            return pq.ParquetFile(self.staged_row_files[part]).read()
        if part not in self._row_files:  # Only the diagnosis of conflicts needs such rows, and a preview omits it.
            raise StorageError(f"the rows of part {part} were not staged")
        file, contracts = self._row_files[part], self.catalog.get_contracts_with(self.contract)
        return migrate_rows(self.repository.read_table(file), file.contract_sha256, self.contract.sha256, contracts)

    @cached_property
    def _row_files(self) -> dict[int | None, DataFile]:
        return {file.part: file for file in self.catalog.list_files("rows")}  # Any day may share a new key.


def preview_contract(snapshot: Snapshot, contract: Contract, on_progress: ProgressCallback | None) -> ContractPreview:
    """Validate the source files again as an ingest would, and add the result to a copy of `snapshot` in memory."""
    stored_snapshot, current_report = snapshot, build_snapshot_report(snapshot)
    contract_diff = diff_contracts(snapshot.contract, contract)
    if contract.sha256 not in snapshot.catalog.contracts:
        obstacles = [*contract_diff.obstacles, *find_identity_obstacles(snapshot.catalog, contract)]
        contract_diff = contract_diff.model_copy(update={"obstacles": obstacles})
    rekeyer = IndexRekeyer(snapshot.repository, snapshot.catalog, snapshot.contract, contract, snapshot.directory)
    if not has_same_identity(snapshot.contract, contract):
        snapshot = replace(snapshot, resolution_input=_rekey_resolution_input(snapshot, rekeyer))
    generation_ids = {
        read.source_generation_id
        for day in snapshot.days
        for read in snapshot.reads_by_day[day]
        if read.parsed_line_count
    }
    context = ReadContext(contract, snapshot.current_time, None, snapshot.repository.ledger.tuning, on_progress)
    batches = _read_sources_again(snapshot, generation_ids, context)
    options = ValidationOptions(keep_rows=bool(contract.spec.aggregates or get_unique_fields(contract)))
    result = run_pipeline(batches, context, snapshot.directory, options)
    new_reads, current_input = result.source_output.reads, snapshot.resolution_input
    resolution_input = replace(
        current_input,
        reads=[*current_input.reads, *new_reads],
        index_files=[*current_input.index_files, *_remove_erased_lines(snapshot, result)],
        migration_epochs=get_migration_epochs(snapshot.catalog.get_contracts_with(contract)),
    )
    # `reads_by_day` stays, so the states of the sources do not change.
    attributes = {field.name: getattr(snapshot, field.name) for field in fields(snapshot)}
    attributes |= {"contract": contract, "resolution_input": resolution_input}
    attributes["staged_row_files"] = result.staged_output.row_files
    new_report = build_snapshot_report(_PreviewSnapshot(**attributes), stored_snapshot=stored_snapshot)
    return ContractPreview(
        diff=contract_diff,
        now=current_report.counts,
        then=new_report.counts,
        stores_judged=len(new_reads),
        stores_gone=len(generation_ids) - len(new_reads),
        days=[
            DayPreview(day=old.day, verdict_now=old.verdict, verdict_then=new.verdict, now=old.counts, then=new.counts)
            for old, new in zip(current_report.days, new_report.days, strict=True)
        ],
        findings=new_report.findings,
        aggregates=new_report.aggregates,
        rekeyed=rekeyer.counts["rekeyed"],
        not_rekeyed=rekeyer.counts["not_rekeyed"],
    )


def _rekey_resolution_input(snapshot: Snapshot, rekeyer: IndexRekeyer) -> ResolutionInput:
    """Return the snapshot's input with new keys. It has all other days too, since any may now share a key."""
    local_files, days = rekeyer.rekey_dataset(), set(snapshot.days)
    all_days = {file.day for file in local_files if file.day}
    return replace(
        load_resolution_input(snapshot.repository, snapshot.catalog, snapshot.directory, days, all_days),
        index_files=[path for file, path in local_files.items() if file.day in days],
        related_index_files=[path for file, path in local_files.items() if file.day not in days],
        day_range=snapshot.resolution_input.day_range,
    )


def _remove_erased_lines(snapshot: Snapshot, result: PipelineResult) -> list[Path]:
    """Return the index files of `result` without the lines that were erased, which an ingest would not store again."""
    index_files, stored = result.staged_output.index_files, snapshot.resolution_input
    if not index_files or not snapshot.catalog.get_last_commit_of_actions("erase"):
        return index_files
    with open_session() as session:
        session.create_parquet_view("arriving_rows", index_files)
        session.create_parquet_view("stored_rows", [*stored.index_files, *stored.related_index_files])
        create_reads_table(session, [*stored.reads, *result.source_output.reads])
        query = f"from arriving_rows anti join ({load_query('deletion/select_erased_lines')}) using (token, line)"
        return [write_index_file(session.fetch_batches(query), snapshot.directory)]


def _read_sources_again(snapshot: Snapshot, generation_ids: set[int], context: ReadContext) -> BatchGenerator:
    """Yield each source file's batches, and return a revalidation read for each, numbered as in the next commit."""
    spec, reads = context.contract.spec, list[Read]()
    first_read_id = max((read.id for read in snapshot.resolution_input.reads), default=0) + 1
    for read_id, (file, stored_read) in enumerate(find_source_files(snapshot, generation_ids), first_read_id):
        # Bytes that were appended after `stored_read` are not part of the stored days.
        stream = open_file_stream(file, context, max_bytes=stored_read.resume_byte)
        delivery_context = get_manifest_extension().get_delivery_context(stored_read.manifest, spec)
        read = Read(file.name, format_settings=stored_read.format_settings)
        read = yield from read_file_batches(file, stream, read, context.contract, delivery_context=delivery_context)
        reads.append(
            replace(
                stored_read,
                id=read_id,
                commit=snapshot.catalog.head_commit + 1,
                token=read.token,
                change="judged_again",
                contract_sha256=context.contract.sha256,
            )
        )
    return SourceOutput(reads)
