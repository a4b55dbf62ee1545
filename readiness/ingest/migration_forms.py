"""Decide whether a file that is validated on both sides of a migration has the old form or the new one.

A read is one attempt to read a source, such as a file. Contracts (schema versions) share an epoch number unless a
migration separates them. By default, content that was valid before a migration keeps that result, and queries migrate
its rows. Content that is first valid after the migration is taken as it is written.
"""

import logging

import pyarrow as pa

from readiness.common.text import format_count
from readiness.ingest.rewrites import open_source_index
from readiness.query.row_migration import get_migration_epochs
from readiness.storage.duckdb_session import load_query
from readiness.storage.transaction import Transaction
from readiness.validation.staged_output import StagedOutput

# These reads validate the whole file again. `judged_again` means revalidated under another contract.
_FULL_READ_CHANGES = ("judged_again", "rewritten")
logger = logging.getLogger(__name__)


def decide_new_form(transaction: Transaction) -> None:
    """Apply `--new-form`: add an `overrule` decision for each file that was validated on both sides of a migration.

    Queries then use the file's latest full validation, so that converted values are not converted twice.
    """
    catalog = transaction.catalog
    if not (epochs := _get_distinct_epochs(transaction)):
        return
    decided_read_ids = {decision.read_id for decision in catalog.list_decisions() if decision.kind == "overrule"}
    for read in transaction.reads:
        history = [*catalog.list_reads_of_source(read.source_id), read]
        full_reads = [other for other in history if other.is_usable and other.change in _FULL_READ_CHANGES]
        spans_migration = any(epochs[other.contract_sha256] != epochs[read.contract_sha256] for other in history)
        if spans_migration and full_reads and full_reads[-1].id not in decided_read_ids:
            transaction.add_decision("overrule", full_reads[-1])


def warn_of_mixed_forms(transaction: Transaction, staged: StagedOutput) -> None:
    """Log each file in which lines from before a migration become valid, if the contract accepts both forms."""
    catalog = transaction.catalog
    overruled_ids = {decision.read_id for decision in transaction.decisions if decision.kind == "overrule"}
    current_reads = {
        read.source_id: read
        for read in transaction.reads
        if read.is_usable and read.change in _FULL_READ_CHANGES and read.id not in overruled_ids
    }
    if not current_reads or not (epochs := _get_distinct_epochs(transaction)):
        return
    source_reads = [
        {
            "token": read.token,
            "source_id": source_id,
            "is_current": read is current_read,
            "is_old": epochs[read.contract_sha256] != epochs[current_read.contract_sha256],
        }
        for source_id, current_read in current_reads.items()
        for read in (*catalog.list_reads_of_source(source_id), current_read)
    ]
    if not any(row["is_old"] for row in source_reads):
        return
    with open_source_index(transaction, staged, current_reads) as session:
        session.create_table("source_reads", pa.Table.from_pylist(source_reads))
        rows = session.fetch_rows(load_query("ingest/find_mixed_forms"))
    for source_id, migrated_count, new_count, first_new_line in rows:
        logger.warning(
            "%r may have two forms. The migration converts %s that had been valid before it, but not %s that "
            "became valid now, the first on line %d. Check that those are in the new form.",
            current_reads[source_id].source_name,
            format_count(migrated_count, "record"),
            format_count(new_count, "record"),
            first_new_line,
        )


def _get_distinct_epochs(transaction: Transaction) -> dict[str, int]:
    """Return the epoch of each contract by its hash, or an empty mapping if the dataset has no migration."""
    epochs = get_migration_epochs(transaction.catalog.get_contracts_with(transaction.contract))
    return epochs if len(set(epochs.values())) > 1 else {}
