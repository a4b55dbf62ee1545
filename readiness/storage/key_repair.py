"""Verify the key files whole, and rebuild them if one is damaged.

Key files list the hashed ids of the index files, which have one row for each validated line. An ingest of new records
verifies only the parts of them that it reads.
"""

import logging

from readiness.model.ledger_rows import CommitMetadata
from readiness.storage.checksums import find_file_problem
from readiness.storage.duckdb_session import open_session
from readiness.storage.key_index import rebuild_key_files
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import open_transaction

logger = logging.getLogger(__name__)


def repair_key_files(repository: DatasetRepository, metadata: CommitMetadata) -> None:
    """Hash every key file, and commit new ones if any is lost or damaged."""
    with repository.read_catalog() as catalog:
        key_files = catalog.list_files("keys")
    object_store = repository.ledger.object_store
    damaged_paths = [file.path for file in key_files if find_file_problem(object_store, file.path, file.sha256)]
    if not damaged_paths:
        return
    with (
        repository.open_staging_directory() as directory,
        open_transaction(repository, "repair", metadata) as transaction,
        open_session() as session,
    ):
        rebuild_key_files(transaction, session, directory)
        transaction.audit_counts["repaired_files"] = len(damaged_paths)
    logger.warning("Rebuilt the lost or damaged %s from the index files", ", ".join(damaged_paths))
