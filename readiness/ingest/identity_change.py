"""Apply a change of a contract's `id` or `duplicates`, which are its *identity*, in one `rekey` commit.

An index file has one row for each validated line, with the keys (hashes of id and content) by which copies of a record
are matched. The commit starts an *identity epoch*: it adds a copy of each index file with the new keys, and keeps the
old files for the snapshots of earlier commits. It adds no read (attempt to read a source), so every record keeps its
availability, the time of its first ingestion. A *bar* stops an erased id or content from being stored again.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.identity import get_identity, has_same_identity
from readiness.contract.schema_tree import FieldPath
from readiness.ingest.index_rekeying import IndexRekeyer
from readiness.model.ledger_rows import CommitMetadata
from readiness.storage import erasures, key_index
from readiness.storage.catalog import CatalogReader
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session
from readiness.storage.repository import DatasetRepository
from readiness.storage.tombstones import create_reads_table
from readiness.storage.transaction import Transaction, open_transaction

logger = logging.getLogger(__name__)


class _AlreadyAppliedError(Exception):
    """Another writer committed the same change while this one waited for the lock."""


def commit_identity_change(
    repository: DatasetRepository,
    contract: Contract,
    metadata: CommitMetadata,
    require_valid_contract: Callable[[CatalogReader], None],
) -> None:
    """Key every stored record by `contract`, and make it the contract in force, if the check passes under the lock."""
    with suppress(_AlreadyAppliedError):
        with (
            repository.open_staging_directory() as directory,
            open_transaction(repository, "rekey", metadata, contract) as transaction,
        ):
            catalog = transaction.catalog
            if not catalog.contract or has_same_identity(catalog.contract, contract):
                raise _AlreadyAppliedError
            require_valid_contract(catalog)
            rekeyer = IndexRekeyer(repository, catalog, catalog.contract, contract, directory)
            local_files = rekeyer.rekey_dataset()
            for file, local_file in local_files.items():
                transaction.add_file(
                    local_file, "index", file.day, contract_sha256=file.contract_sha256, created_at=file.created_at
                )
            with open_session() as session:
                _link_days(transaction, session, list(local_files.values()))
                key_index.rebuild_key_files(transaction, session, directory)
            transaction.invalidate_days(catalog.get_invalidating_commits())
            transaction.audit_counts |= rekeyer.counts
        if skipped_count := rekeyer.counts["not_rekeyed"]:
            logger.warning(
                "%s of %s could not be keyed again, because the text is gone or lacks a field of the new `id`",
                format_count(skipped_count, "stored copy", "stored copies"),
                repository.name,
            )


def find_identity_obstacles(catalog: CatalogReader, contract: Contract) -> Iterator[str]:
    """Yield the reasons why the stored records or the bars could not be matched under the new `contract`."""
    if not (current_contract := catalog.contract):
        return
    removed_paths = _list_paths(current_contract) - _list_paths(contract)
    barred_paths = {path for other in erasures.list_barring_contracts(catalog) for path in other.id_paths}
    for name in sorted(map(current_contract.format_path, removed_paths & barred_paths)):
        yield (
            f"`{name}` cannot be removed from the schema: records were erased while it was part of the `id`, and "
            "incoming records are tested against those ids"
        )
    new_key_paths = _list_key_paths(contract) - _list_key_paths(current_contract)
    history = catalog.get_contracts_with(contract)
    for migrating_contract, parent_sha256 in history.values():
        if not (parent_sha256 and (migration := migrating_contract.spec.migration)):
            continue
        old_paths = _list_paths(history[parent_sha256][0])
        added_paths = set(map(migrating_contract.parse_path, migration.forward)) - old_paths
        for path in sorted(new_key_paths, key=contract.format_path):
            if any(path[: len(added_path)] == added_path for added_path in added_paths):
                yield (
                    f"`{contract.format_path(path)}` cannot be read by `id` or `latest_by`: older records have it only "
                    f"through the migration to version {migrating_contract.spec.version}, and are keyed as written"
                )


def _list_key_paths(contract: Contract) -> set[FieldPath]:
    identity = get_identity(contract)
    return {*identity.id_paths, *([identity.version_source.path] if identity.version_source else [])}


def _list_paths(contract: Contract) -> set[FieldPath]:
    return {path for path, _ in contract.schema_tree.walk()}


def _link_days(transaction: Transaction, session: DuckDBSession, index_files: Sequence[Path]) -> None:
    """Link the days that share a key in `index_files`, since a snapshot loads only the days that are linked to it."""
    session.create_parquet_view("index_rows", index_files)
    create_reads_table(session, transaction.catalog.list_reads_with_records())
    bucket_size = transaction.repository.ledger.tuning.key_sort_size
    bucket_count = session.fetch_value("select count(*) from index_rows") // bucket_size + 1
    later_days: dict[date, set[date]] = defaultdict(set)
    for bucket in range(bucket_count):
        parameters = {"bucket": bucket, "bucket_count": bucket_count}
        for batch in session.fetch_batches(load_query("ingest/list_key_days"), parameters):
            for days in batch["days"].to_pylist():
                for index, day in enumerate(days, 1):
                    later_days[day].update(days[index:])
    for day, other_days in later_days.items():
        transaction.link_days(day, other_days, is_directed=False)
