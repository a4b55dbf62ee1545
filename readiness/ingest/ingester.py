"""Ingest with optimistic concurrency: validate without the write lock, and commit if no other writer interfered.

A ledger is a catalog (a SQL database of commits and file metadata) and immutable Parquet files. A read is the stored
record of one attempt to read a source, and a contract is the schema and rules that validate its records. A checkpoint
is the position up to which a source has been ingested. Data is partitioned by day.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from readiness.common.errors import ContractError, SourceChangedError, StorageError
from readiness.contract import Contract
from readiness.contract.bundled_base import is_same_except_bundled_base
from readiness.contract.identity import has_same_identity
from readiness.ingest.arrival_deletion import list_other_barring_contracts
from readiness.ingest.commit_preparation import prepare_commit
from readiness.ingest.identity_change import commit_identity_change, find_identity_obstacles
from readiness.ingest.pipeline import PipelineResult, run_pipeline
from readiness.ingest.quarantine_replay import QuarantineReplay
from readiness.ingest.repair import repair_before_ingest
from readiness.model.day_statistics import StatisticsOptions
from readiness.model.finding import decode_findings
from readiness.model.ledger_rows import Commit, CommitMetadata, DecisionKind
from readiness.model.read import Read
from readiness.sources.base import ProgressCallback, ReadContext, SourceOutput, SourceReader
from readiness.sources.file_reader import FileCheckpoint, FileReader
from readiness.sources.pushed import PushedReader
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction, open_transaction
from readiness.validation.batch_validator import ValidationOptions

_MAX_ATTEMPTS = 20  # In each round of a race one writer commits, so this many can read one source at once.
logger = logging.getLogger(__name__)


class CommitConflictError(Exception):
    """The ledger or the day changed between reading and committing, so the attempt is discarded and retried."""


class IngestResult(NamedTuple):
    day: date
    committed_reads: Sequence[Read] = ()  # Empty if there was nothing new.


class _UnchangedDay(NamedTuple):
    reader: FileReader
    base_commit: Commit | None
    checkpoint: FileCheckpoint
    result: PipelineResult


@dataclass(frozen=True)
class Ingester:
    repository: DatasetRepository
    contract: Contract
    after_commit: Callable[[], None]
    metadata: CommitMetadata = field(default_factory=CommitMetadata)
    worker_count: int | None = None
    on_progress: ProgressCallback | None = None

    def ingest_readers(self, readers: Iterable[SourceReader[Any]], decision: DecisionKind | None = None) -> None:
        """Commit each reader in turn, but the days whose files are unchanged all together, in one commit."""
        unchanged_days: list[_UnchangedDay] = []
        for reader in readers:
            self._ingest_with_retries(reader, decision, None if decision else unchanged_days)
        if unchanged_days:
            self._commit_unchanged_days(unchanged_days)

    def ingest_reader(self, reader: SourceReader[Any], decision: DecisionKind | None = None) -> IngestResult:
        """Validate and commit the records after the checkpoint of `reader`, and retry after a concurrent change.

        `decision` applies to rewritten files: `replace` discards the records that they no longer contain, and `add`
        keeps them. `overrule` declares that the files need no schema migration.
        """
        return self._ingest_with_retries(reader, decision, None)

    def apply_identity_change(self) -> None:
        """Key the stored records again if `self.contract` has another `id` or `duplicates` than the ledger's."""
        with self.repository.read_catalog() as catalog:
            if not catalog.contract or has_same_identity(catalog.contract, self.contract):
                return
        arguments = self.repository, self.contract, self.metadata, self.require_valid_contract
        try:
            commit_identity_change(*arguments)
        except DamagedFileError:
            with repair_before_ingest(self.repository, None, self.metadata):
                commit_identity_change(*arguments)
        self.after_commit()

    def require_valid_contract(self, catalog: CatalogReader) -> None:
        """Raise ContractError unless `self.contract` was used before, or is a valid successor of the current one."""
        if not catalog.contract or self.contract.sha256 in catalog.contracts:
            return
        if any(is_same_except_bundled_base(stored, self.contract) for stored, _ in catalog.contracts.values()):
            return
        from readiness.contract.versions import require_valid_successor
        from readiness.query.row_migration import require_applicable_migration

        require_valid_successor(catalog.contract, self.contract, find_identity_obstacles(catalog, self.contract))
        require_applicable_migration(self.contract, catalog.get_contracts_with(self.contract))
        version = self.contract.spec.version
        if version and any(contract.spec.version == version for contract, _ in catalog.contracts.values()):
            raise ContractError(f"version {version} of {self.contract.name} has been used before, with other contents")

    def _ingest_with_retries(
        self, reader: SourceReader[Any], decision: DecisionKind | None, unchanged_days: list[_UnchangedDay] | None
    ) -> IngestResult:
        retrying = Retrying(
            retry=retry_if_exception_type((CommitConflictError, SourceChangedError)),
            stop=stop_after_attempt(_MAX_ATTEMPTS),
            before_sleep=_log_retry,
            retry_error_callback=_raise_retries_exhausted,
        )
        result = retrying(self._attempt_ingest, reader, decision, unchanged_days)
        if result.committed_reads:
            self.after_commit()
        return result

    def _attempt_ingest(
        self, reader: SourceReader[Any], decision: DecisionKind | None, unchanged_days: list[_UnchangedDay] | None
    ) -> IngestResult:
        """If `unchanged_days` is a list, a day whose files are unchanged is added to it, and not committed."""
        repository, settings = self.repository, self.repository.settings
        current_time = repository.ledger.clock()
        today = settings.get_day(current_time)
        cutoff = settings.check_settings.get_retention_cutoff(current_time)
        context = ReadContext(
            self.contract, current_time, today, repository.ledger.tuning, self.on_progress, retention_cutoff=cutoff
        )
        with repository.open_staging_directory() as directory:
            with repository.read_catalog() as catalog:
                self.require_valid_contract(catalog)
                base_commit, checkpoint = catalog.last_commit, reader.load_checkpoint(catalog)
                quarantine = bool(settings.quarantine or list_other_barring_contracts(catalog, self.contract))
                batches = reader.read(checkpoint, context)
                if isinstance(reader, FileReader):
                    # Also revalidate the stored rejected lines of sources that cannot be read again.
                    replay = QuarantineReplay(repository, catalog, self.contract, reader.day, directory)
                    batches = replay.append_to(batches, reader.day or today)
            options = ValidationOptions(
                quarantine=quarantine,
                reject_over_limit=self.metadata.reject_over_limit,
                statistics=self._get_statistics_options(reader, current_time),
            )
            result = run_pipeline(batches, context, directory, options, self.worker_count)
            day = result.source_output.day or today
            if not result.source_output.reads:
                return IngestResult(day)
            if (
                unchanged_days is not None
                and isinstance(reader, FileReader)
                and reader.day
                and not reader.has_early_reads(checkpoint)  # Until this commit, the sinks see a failed day.
                and _is_unchanged(result, checkpoint, self.contract)
            ):
                unchanged_days.append(_UnchangedDay(reader, base_commit, checkpoint, result))
                return IngestResult(day)
            with open_transaction(repository, "ingest", self.metadata, self.contract) as transaction:
                self._require_same_contract(base_commit, transaction.catalog.last_commit)
                if not result.source_output.day and settings.get_day(transaction.current_time) != today:
                    raise CommitConflictError(f"the day {today} ended during the read")
                if reader.load_checkpoint(transaction.catalog) != checkpoint:
                    raise CommitConflictError(f"another writer read the same source of {repository.name}")
                prepare_commit(transaction, day, result, decision)
                if options.reject_over_limit:
                    transaction.audit_counts["over_limit"] = _count_over_limit_records(result)
        if decision == "replace":
            _log_replacements(transaction)
        if options.statistics:
            repository.ingested_statistics.add_parts(result.staged_output.row_statistics, options.statistics)
        return IngestResult(day, transaction.reads)

    def _get_statistics_options(self, reader: SourceReader[Any], current_time: int) -> StatisticsOptions | None:
        """Return None unless the day is over, so that the report after this ingest will look for anomalies in it."""
        settings = self.repository.settings.check_settings
        day = reader.day if isinstance(reader, FileReader | PushedReader) else None
        if not day or settings.is_pending(day, current_time) or settings.policy.get_anomaly_skip_reason():
            return None
        return StatisticsOptions(self.contract.sha256, settings.policy.anomalies.group_paths)

    def _commit_unchanged_days(self, unchanged_days: list[_UnchangedDay]) -> None:
        """A day that another writer has read in the meantime is left out, since that read is the later one."""
        with (
            suppress(CommitConflictError),
            self.repository.open_staging_directory() as directory,
            open_transaction(self.repository, "ingest", self.metadata, self.contract) as transaction,
        ):
            self._require_same_contract(unchanged_days[-1].base_commit, transaction.catalog.last_commit)
            results = [
                day.result
                for day in unchanged_days
                if day.reader.load_checkpoint(transaction.catalog) == day.checkpoint
            ]
            if not results:
                raise CommitConflictError("another writer has read every day")
            outputs = [result.source_output for result in results]
            resumed_reads = {token: read for output in outputs for token, read in output.resumed_reads.items()}
            output = SourceOutput([read for output in outputs for read in output.reads], outputs[0].day, resumed_reads)
            assert output.day
            result = PipelineResult(output, replace(results[0].staged_output, directory=directory))
            prepare_commit(transaction, output.day, result, None)
        self.after_commit()

    def _require_same_contract(self, base_commit: Commit | None, last_commit: Commit | None) -> None:
        """Raise ContractError if a commit after `base_commit` switched to a contract other than `self.contract`."""
        allowed_hashes = (base_commit and base_commit.contract_sha256, self.contract.sha256)
        if last_commit and last_commit.contract_sha256 not in allowed_hashes:
            raise ContractError(
                "another ingest changed the dataset's contract meanwhile; nothing was stored, so run this again"
            )


def _is_unchanged(result: PipelineResult, checkpoint: FileCheckpoint, contract: Contract) -> bool:
    """Return True if each read found its file as the last read of that file did, under the same contract."""
    known_results = {
        (read.source_id, read.state, read.sha256)
        for read, _ in checkpoint.known_files
        if read.contract_sha256 == contract.sha256
    }
    reads = result.source_output.reads
    return not result.staged_output.index_file and all(
        (read.source_id, read.state, read.sha256) in known_results for read in reads
    )


def _count_over_limit_records(result: PipelineResult) -> int:
    columns = (pq.read_table(file, columns=["findings"])["findings"] for file in result.staged_output.index_files)
    return sum(
        any(finding.code == "RD-RULE-LIMIT" for finding in decode_findings(findings))
        for column in columns
        for findings in column.drop_null().to_pylist()
    )


def _log_replacements(transaction: Transaction) -> None:
    names = {read.id: read.source_name for read in transaction.reads}
    for read_id in (decision.read_id for decision in transaction.decisions if decision.kind == "replace"):
        message = "Withdrew the records that %r no longer has. To keep them, run `readiness restore %d --why REASON`."
        logger.warning(message, names[read_id], read_id)


def _log_retry(state: RetryCallState) -> None:
    """One retry is routine, as during a log rotation."""
    level = logging.INFO if state.attempt_number == 1 else logging.WARNING
    cause = state.outcome and state.outcome.exception()
    logger.log(level, "Reading again after attempt %d of %d: %s", state.attempt_number, _MAX_ATTEMPTS, cause)


def _raise_retries_exhausted(state: RetryCallState) -> None:
    cause = state.outcome and state.outcome.exception()
    raise StorageError(f"gave up after {_MAX_ATTEMPTS} attempts: {cause}. That read was not committed; run this again")
