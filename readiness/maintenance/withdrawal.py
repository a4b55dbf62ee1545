"""Withdraw (revoke) a read, so that queries ignore its records and the conflicts that they caused.

A read is the stored record of one attempt to read a source. A conflict is one id with different contents, and excludes
all of them. A kept record is valid and not in conflict. Withdrawal deletes no data.
"""

from dataclasses import dataclass
from typing import Literal

from readiness.common.errors import UsageError
from readiness.model.ledger_rows import CommitMetadata
from readiness.model.read import CHANGES_WITHOUT_RECORDS, Read
from readiness.model.replacement import is_replaced_by, list_active_replace_decisions
from readiness.model.withdrawal import list_withdrawals
from readiness.query.status_changes import record_status_changes
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction, open_transaction

_MAX_LISTED_READS = 10


@dataclass(frozen=True)
class WithdrawalResult:
    commit: int | None  # None for a dry run.
    retracted: int  # Records that are no longer kept.
    restored: int  # Records that are kept again, as when their conflict is lifted or a later version is withdrawn.


def decide_withdrawal(
    repository: DatasetRepository,
    kind: Literal["withdraw", "restore"],
    read_id: int,
    metadata: CommitMetadata,
    *,
    dry_run: bool = False,
) -> WithdrawalResult:
    """Withdraw a read, or undo a withdrawal or a `replace`. The records then have their original availability again."""

    def add_decision(transaction: Transaction) -> tuple[int, int]:
        withdrawals = list_withdrawals(transaction.catalog.list_decisions(), repository.ledger.last_format_1_commit)
        is_withdrawn = any(withdrawal.read_id == read_id and withdrawal.is_active() for withdrawal in withdrawals)
        if kind == "withdraw" and is_withdrawn:
            raise UsageError(f"read {read_id} has been withdrawn already; `readiness restore {read_id}` undoes that")
        if kind == "restore" and not is_withdrawn:
            for read in _list_replacing_reads(transaction.catalog, read_id):
                transaction.add_decision("add", read)
        else:
            transaction.add_decision(kind, _get_withdrawable_read(transaction.catalog, read_id))
        record_status_changes(transaction, directory)
        counts = transaction.audit_counts
        return counts["retracted"] + counts.get("superseded", 0), counts["restored"]

    with repository.open_staging_directory() as directory:
        with repository.read_catalog() as catalog:
            if kind == "withdraw" or not catalog.contract:
                _get_withdrawable_read(catalog, read_id)
            if dry_run:
                assert catalog.contract
                counts = add_decision(Transaction(repository, catalog, catalog.contract))
                return WithdrawalResult(None, *counts)
        with open_transaction(repository, kind, metadata) as transaction:
            counts = add_decision(transaction)
    return WithdrawalResult(transaction.commit, *counts)


def _list_replacing_reads(catalog: CatalogReader, read_id: int) -> list[Read]:
    """Return the read `read_id` if it has a `replace`, or else the reads that replace it. Raise UsageError for none."""
    decisions, read = list_active_replace_decisions(catalog.list_decisions()), catalog.get_read(read_id)
    read_ids = [decision.read_id for decision in decisions if decision.read_id == read_id] or [
        decision.read_id for decision in decisions if read and is_replaced_by(read, decision)
    ]
    if not read_ids:
        raise UsageError(f"read {read_id} is not withdrawn or replaced; `readiness audit` shows the decisions")
    return list(filter(None, map(catalog.get_read, read_ids)))


def _get_withdrawable_read(catalog: CatalogReader, read_id: int) -> Read:
    """Return the read, or raise UsageError if it does not exist or withdrawing it would have no effect."""
    if not (read := catalog.get_read(read_id)):
        raise UsageError(
            f"{catalog.dataset_name} has no read {read_id}; `readiness explain ID` and `readiness audit` show reads"
        )
    # A deletion with a hint reports lost data, and withdrawing it accepts the loss.
    if (read.change == "gone" and not read.hint) or (read.is_usable and read.change == "unchanged"):
        read_ids = [
            str(other.id)
            for other in catalog.list_reads_of_source(read.source_id)
            if other.is_usable and other.change not in CHANGES_WITHOUT_RECORDS
        ]
        if not read_ids:
            raise UsageError(f"read {read_id} added no records, nor did any other read of {read.source_name}")
        raise UsageError(
            f"read {read_id} added no records; those of {read.source_name} came with read "
            f"{', '.join(read_ids[-_MAX_LISTED_READS:])}. "
            f"To withdraw the latest of them, run `readiness withdraw {read_ids[-1]} --why REASON`"
        )
    return read
