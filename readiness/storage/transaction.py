"""Build and write one atomic commit. No other module adds to a ledger's history.

A ledger is a catalog (a SQL database of commits and file metadata) and immutable Parquet files. A read is the record of
one attempt to read a source, a decision is a user's choice about a read, and a contract is a schema with validation
rules. Data is partitioned by day, and two days are linked if they share a record id.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from datetime import date
from pathlib import Path
from typing import Any, get_args

from sqlalchemy import Table, insert

from readiness.common import timestamps
from readiness.common.errors import ContractError, StorageError
from readiness.common.hashing import hash_file
from readiness.contract import Contract
from readiness.contract.identity import has_same_identity
from readiness.model.ledger_rows import Commit, CommitMetadata, DataFile, Decision, DecisionKind, FileKind
from readiness.model.read import Read
from readiness.model.report import VALIDATOR_VERSION
from readiness.storage import audit_log, tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.clock import require_plausible_clock
from readiness.storage.database import MIGRATIONS
from readiness.storage.dataset_lock import lock_dataset
from readiness.storage.delayed_availability import find_due_days
from readiness.storage.file_cleanup import delete_orphan_files, generate_file_path
from readiness.storage.repository import DatasetRepository

logger = logging.getLogger(__name__)
_RowsByTable = dict[Table, list[dict[str, Any]]]


class Transaction:
    """Collects the changes of one commit under the dataset's lock. `catalog` shows the ledger without them.

    The commit's number, its time and its read ids are provisional until `rebase`.
    """

    def __init__(self, repository: DatasetRepository, catalog: CatalogReader, contract: Contract) -> None:
        self.repository, self.catalog, self.contract = repository, catalog, contract
        self.commit = catalog.head_commit + 1
        # Commit times increase, even if the clock goes back.
        self.current_time, self.previous_commit_time = repository.ledger.clock(), catalog.get_head_commit_time()
        self.committed_at = max(self.current_time, self.previous_commit_time + 1)
        self.changes_identity = bool(catalog.contract and not has_same_identity(catalog.contract, contract))
        self.identity_epoch = catalog.identity_epoch + self.changes_identity
        self.reads: list[Read] = []
        self.decisions: list[Decision] = []
        self.added_files: dict[DataFile, Path] = {}  # Each with its staged local file.
        self.removed_files: list[DataFile] = []
        self.day_links: set[tuple[date, date]] = set()
        self.invalidated_days: dict[date, bool] = {}  # True if the day's kept rows may change, not only its report.
        self.extra_rows: _RowsByTable = defaultdict(list)  # Of other history tables, without `commit` and `dataset`.
        self.audit_counts: dict[str, int] = {}  # For the `decisions` key of the audit entry.
        self.audit_fields: dict[str, Any] = {}  # Further keys of the audit entry.

    def assign_read_ids(self, reads: Sequence[Read]) -> list[Read]:
        """Return `reads` with their ids, commit and times. The caller then adds them to `self.reads`."""
        numbered_reads = []
        for read_id, read in enumerate(reads, self.catalog.get_max_read_id() + 1):
            ingested_at = read.ingested_at if read.is_supplied else self.committed_at
            # A supplied read has a caller-defined `ingested_at`. Only its first commit is backdated to that time.
            is_backdated = read.is_supplied and read.change == "new"
            numbered_reads.append(
                replace(
                    read,
                    id=read_id,
                    commit=self.commit,
                    contract_sha256=self.contract.sha256,
                    ingested_at=ingested_at,
                    effective_at=ingested_at if is_backdated and ingested_at is not None else self.committed_at,
                )
            )
        return numbered_reads

    def link_days(self, day: date, other_days: set[date], *, is_directed: bool) -> None:
        """Record that the statuses of `day` depend on `other_days` and, unless `is_directed`, theirs on it."""
        new_days = other_days - {day} - self.catalog.get_two_way_links([day])
        if is_directed:
            new_days -= self.catalog.get_repeated_days([day])
            self.extra_rows[tables.repeat_links] += [{"day": day, "first_day": other_day} for other_day in new_days]
        else:
            self.day_links |= {(day, other_day) for other_day in new_days}

    def rebase(self, catalog: CatalogReader, *, corrects_clock: bool) -> None:
        """Take the final commit number, time and read ids, since other datasets may have committed in the meantime."""
        if (catalog.last_commit and catalog.last_commit.commit) != (
            self.catalog.last_commit and self.catalog.last_commit.commit
        ):
            raise StorageError(
                f"the write lock of {self.repository.name} was lost. Nothing was committed; run this again"
            )
        old_time, provisional_reads = self.committed_at, self.reads
        current_time, commit = self.repository.ledger.clock(), catalog.head_commit + 1
        new_time = max(current_time, catalog.get_head_commit_time() + 1)
        if corrects_clock:  # The commits that are dated after the current time count as made at that time.
            first_commit = catalog.get_last_commit_until(current_time) + 1
            new_time = current_time + commit - first_commit
            self.extra_rows[tables.clock_corrections] = [{"first_commit": first_commit, "corrected_at": current_time}]
            self.audit_counts["corrected_commits"] = commit - first_commit
        self.catalog, self.commit, self.committed_at = catalog, commit, new_time
        self.reads = self.assign_read_ids(provisional_reads)
        read_ids = {old.id: new.id for old, new in zip(provisional_reads, self.reads, strict=True)}
        self.decisions = [
            replace(
                decision,
                commit=commit,
                decided_at=new_time,
                read_id=read_ids.get(decision.read_id, decision.read_id),
            )
            for decision in self.decisions
        ]
        self.added_files = {
            replace(
                file,
                path=generate_file_path(self.repository.name, file.day, file.kind, commit),
                commit=commit,
                created_at=new_time if file.created_at == old_time else file.created_at,
            ): local_file
            for file, local_file in self.added_files.items()
        }

    def add_decision(self, kind: DecisionKind, read: Read) -> None:
        self.decisions.append(
            Decision(self.commit, read.id, kind, self.committed_at, read.source_id, read.source_generation_id)
        )
        days = self.catalog.get_days_with_records([read.source_id]) | ({read.day} if read.day else set())
        self.invalidate_days(days)

    def add_file(
        self,
        local_file: Path,
        kind: FileKind,
        day: date | None,
        part: int | None = None,
        *,
        contract_sha256: str | None = None,
        created_at: int | None = None,
        footer_sha256: str | None = None,
        identity_epoch: int | None = None,
    ) -> None:
        """By default the file has the transaction's contract and time and, if it is an index file, its epoch."""
        identity_epoch = self.identity_epoch if identity_epoch is None else identity_epoch
        with local_file.open("rb") as content:
            sha256 = hash_file(content)
        file = DataFile(
            generate_file_path(self.repository.name, day, kind, self.commit),
            self.commit,
            day,
            kind,
            part,
            contract_sha256 or self.contract.sha256,
            created_at or self.committed_at,
            local_file.stat().st_size,
            sha256,
            footer_sha256,
            identity_epoch if kind == "index" and identity_epoch else None,
        )
        self.added_files[file] = local_file

    def replace_file(self, file: DataFile, local_file: Path | None) -> None:
        """Remove `file`, and add `local_file`, if any, as a rewrite that keeps its contract and creation time."""
        self.removed_files.append(file)
        if local_file:
            self.add_file(
                local_file,
                file.kind,
                file.day,
                file.part,
                contract_sha256=file.contract_sha256,
                created_at=file.created_at,
                identity_epoch=file.identity_epoch or 0,
            )

    def remove_expired_quarantine(self) -> None:
        """Remove the quarantine files (rejected lines) older than the `quarantine` setting, or all if it is unset."""
        duration = self.repository.settings.quarantine
        cutoff = self.current_time - duration // timestamps.MICROSECOND if duration else self.committed_at
        for file in self.catalog.list_files("quarantine"):
            if file.created_at <= cutoff and file not in self.removed_files:
                self.removed_files.append(file)

    def invalidate_days(
        self, days: Iterable[date], *, affects_rows: bool = True, with_linked_days: bool = False
    ) -> None:
        """Record that this commit may change the days' reports, so that sinks and Dagster refresh them."""
        days = set(days)
        if with_linked_days:
            days |= self.catalog.get_days_sharing_keys(days)
        for day in days:
            self.invalidated_days[day] = self.invalidated_days.get(day, False) or affects_rows


@contextmanager
def open_transaction(
    repository: DatasetRepository, action: str, metadata: CommitMetadata, contract: Contract | None = None
) -> Iterator[Transaction]:
    """Take the dataset's lock, and commit the transaction atomically if the block ends without an error.

    The ledger's lock is held only for that last step. Files enter the object store only then, before the rows that
    refer to them. Without `contract`, the ledger's current contract stays in force. The caller then runs
    `delete_removed_files`, to delete what the commit replaced.
    """
    corrects_clock = action == "clock"
    with lock_dataset(repository) as base_catalog:
        contract = contract or base_catalog.contract
        assert contract
        transaction = Transaction(repository, base_catalog, contract)
        if transaction.changes_identity and action != "rekey":
            raise ContractError(
                "another ingest changed the dataset's `id` or `duplicates` meanwhile; nothing was stored, so run this "
                "again"
            )
        if not corrects_clock:
            require_plausible_clock(transaction.current_time, transaction.previous_commit_time)
        yield transaction
        _add_changed_settings(transaction)
        with repository.lock_catalog() as catalog:
            transaction.rebase(catalog, corrects_clock=corrects_clock)
            _invalidate_due_days(transaction)
            days = {file.day for file in transaction.added_files} | {read.day for read in transaction.reads}
            delete_orphan_files(repository, catalog, days)
            local_files = {file.path: path for file, path in transaction.added_files.items()}
            repository.ledger.object_store.put_files(local_files)
            rows_by_table = _build_rows(transaction, action)
            for table, rows in rows_by_table.items():
                catalog.connection.execute(insert(table), rows)
            entry = _build_audit_entry(transaction, action, metadata, rows_by_table)
            audit_log.append_entry(catalog.connection, entry)
    logger.info("Committed %s of %s as commit %d", action, repository.name, transaction.commit)


def _add_changed_settings(transaction: Transaction) -> None:
    """Commit the check settings if they differ from the ledger's, and invalidate each day whose verdict may change."""
    settings, committed_settings = (
        transaction.repository.settings.check_settings,
        transaction.catalog.committed_settings,
    )
    if settings != committed_settings:
        transaction.extra_rows[tables.settings].append({"body": settings.to_json()})
        if not committed_settings or not settings.has_same_verdicts(committed_settings):
            transaction.invalidate_days(transaction.catalog.get_invalidating_commits(), affects_rows=False)


def _invalidate_due_days(transaction: Transaction) -> None:
    """Invalidate the days in which the final commit time gives pushed records their availability."""
    changed_days = {day for day, affects_rows in transaction.invalidated_days.items() if affects_rows}
    last_format_1_commit = transaction.repository.ledger.last_format_1_commit
    if days := find_due_days(transaction.catalog, transaction.committed_at, last_format_1_commit, changed_days):
        transaction.invalidate_days(days, with_linked_days=True)


def _build_rows(transaction: Transaction, action: str) -> _RowsByTable:
    """Return the rows of each table that has any, in the order of `HISTORY_TABLES`."""
    catalog, contract = transaction.catalog, transaction.contract
    contract_rows = []
    if contract.sha256 not in catalog.contracts:
        _, parent_sha256 = catalog.get_contracts_with(contract)[contract.sha256]
        contract_rows.append({"sha256": contract.sha256, "parent_sha256": parent_sha256, "body": contract.to_json()})
    links = [*transaction.day_links, *((other_day, day) for day, other_day in transaction.day_links)]
    commit = Commit(transaction.commit, transaction.committed_at, action, contract.sha256)
    withdrawals = [decision for decision in transaction.decisions if decision.kind in ("withdraw", "restore")]
    rows_by_table: _RowsByTable = transaction.extra_rows | {
        tables.commits: [_to_row(commit) | {"format": len(MIGRATIONS)}],
        tables.contracts: contract_rows,
        tables.reads: list(map(_to_row, transaction.reads)),
        tables.decisions: [_to_row(decision) for decision in transaction.decisions if decision not in withdrawals],
        tables.withdrawals: list(map(_to_row, withdrawals)),
        tables.files: list(map(_to_row, transaction.added_files)),
        tables.file_removals: [{"path": file.path} for file in transaction.removed_files],
        tables.day_links: [{"day": day, "other_day": other_day} for day, other_day in links],
        tables.day_invalidations: [
            {"day": day, "affects_rows": affects_rows} for day, affects_rows in transaction.invalidated_days.items()
        ],
    }
    common_values = {"commit": transaction.commit, "dataset": transaction.repository.name}
    return {
        table: [row | common_values for row in rows_by_table[table]]
        for table in tables.HISTORY_TABLES
        if rows_by_table.get(table)
    }


def _to_row(value: Commit | Read | Decision | DataFile) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _build_audit_entry(
    transaction: Transaction, action: str, metadata: CommitMetadata, rows_by_table: _RowsByTable
) -> audit_log.AuditEntry:
    """The keys are part of the storage format."""
    source_spec = transaction.contract.spec.source
    read_ids_by_decision = {
        kind: [decision.read_id for decision in transaction.decisions if decision.kind == kind]
        for kind in get_args(DecisionKind)
    }
    return {
        "commit": transaction.commit,
        "time": timestamps.format_timestamp(transaction.committed_at),
        "operator": audit_log.get_operator(),
        "action": action,
        "dataset": transaction.repository.name,
        "days": sorted(transaction.invalidated_days),
        "validator": VALIDATOR_VERSION,
        "contract": transaction.contract.sha256,
        **({"source": source_spec.model_dump()} if source_spec else {}),
        **({"settings": transaction.repository.settings.check_settings} if tables.settings in rows_by_table else {}),
        **transaction.audit_fields,
        "inputs": list(map(_describe_input, transaction.reads)),
        "decisions": transaction.audit_counts | {kind: ids for kind, ids in read_ids_by_decision.items() if ids},
        "why": metadata.reason,
        "run_id": metadata.dagster_run_id,
        "seed": metadata.generator_seed,
        "rows": {str(table.name): audit_log.hash_rows(table, rows) for table, rows in rows_by_table.items()},
        "previous": transaction.catalog.get_audit_hash(transaction.catalog.head_commit),
    }


def _describe_input(read: Read) -> dict[str, Any]:
    return {
        "store": read.source_name,
        "state": read.state,
        "change": read.change,
        "sha256": read.sha256,
        "supplied": read.is_supplied,
        "read": read.id,
        **({"manifest": read.manifest} if read.manifest else {}),
    }
