"""Delete selected records in one copy-on-write commit. The commands `erase` and `expire` both use this module.

Index files have a row for each validated line, identified by `line` and by the `token` of its read (one attempt to read
a source). Its `part` and `ordinal` locate the content in a `rows` file (valid records) or a `quarantine` file (rejected
lines), and its `key` is a hash that identifies the record. A deleted record's index row stays as a tombstone.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from readiness.model.ledger_rows import CommitMetadata, DataFile
from readiness.storage import erasures, tombstones
from readiness.storage.cache import clear_cache
from readiness.storage.catalog import CatalogReader
from readiness.storage.duckdb_session import DuckDBSession, open_session
from readiness.storage.file_cleanup import ERASING_ACTIONS, delete_orphan_files, delete_removed_files
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction, open_transaction


@dataclass(frozen=True)
class DeletionResult:
    records: int
    commit: int | None = None  # None for a dry run, or if the dataset has never been ingested.
    # Damaged lines, and rejected or expired ones whose text is gone or has another type in a field of the condition.
    untested: int = 0


@dataclass(frozen=True)
class DeletionContext:
    repository: DatasetRepository
    catalog: CatalogReader
    session: DuckDBSession
    directory: Path
    transaction: Transaction | None  # None for a dry run.

    @property
    def commit(self) -> int | None:
        return self.transaction.commit if self.transaction else None

    def list_earlier_index_files(self, days: set[date] | None = None) -> list[DataFile]:
        """Return the index files that only snapshots from before a change of `id` or `duplicates` read."""
        if not (epoch := self.catalog.identity_epoch):
            return []
        files = self.catalog.list_files("index", days=days, all_epochs=True)
        return [file for file in files if file.identity_epoch != epoch]

    def load_index(self) -> None:
        """Create the session's view `all_index_rows`, and its table `reads`."""
        index_files = self.repository.fetch_files(self.catalog.list_files("index"), self.directory)
        self.session.create_parquet_view("all_index_rows", index_files)
        tombstones.create_reads_table(self.session, self.catalog.list_reads_with_records())


def has_commits(repository: DatasetRepository) -> bool:
    with repository.read_catalog() as catalog:
        return catalog.last_commit is not None


@contextmanager
def open_deletion(
    repository: DatasetRepository, action: str, metadata: CommitMetadata, *, dry_run: bool
) -> Iterator[DeletionContext]:
    """Unless `dry_run`, take the write lock, and commit if the block ends without an error."""
    if not dry_run:
        _delete_residual_files(repository, action)  # Finish a killed deletion, even if this one fails.
    with ExitStack() as stack:
        directory = stack.enter_context(repository.open_staging_directory())
        transaction = None if dry_run else stack.enter_context(open_transaction(repository, action, metadata))
        catalog = transaction.catalog if transaction else stack.enter_context(repository.read_catalog())
        yield DeletionContext(repository, catalog, stack.enter_context(open_session()), directory, transaction)
        if transaction:
            delete_orphan_files(repository, catalog)  # Orphan files may contain the records too.
            transaction.remove_expired_quarantine()
    if not dry_run:
        _delete_residual_files(repository, action)


def replace_files(transaction: Transaction, context: DeletionContext) -> None:
    """Rewrite the files that have the rows of the session's table `tombstones`, which includes `key` and `day`."""
    repository, catalog, session, directory = context.repository, context.catalog, context.session, context.directory
    days = {day for (day,) in session.fetch_rows("select distinct day from tombstones")}
    _replace_earlier_index_files(transaction, context, days)
    tombstones.create_keyed_hashes_table(session, repository.ledger.secret)
    content_files = catalog.list_files("rows", "quarantine", days=days)
    for index_file in catalog.list_files("index", days=days):
        (local_file,) = repository.fetch_files([index_file], directory)
        if not (tombstoned := tombstones.write_tombstones(session, local_file, directory)):
            continue
        transaction.replace_file(index_file, tombstoned.index_file)
        for file in content_files:
            if file.part is not None and file.part in tombstoned.deleted_ordinals:
                table, ordinals = repository.read_table(file), tombstoned.deleted_ordinals[file.part]
                if tombstones.has_ordinals(table, ordinals):
                    transaction.replace_file(file, tombstones.write_without_ordinals(table, ordinals, directory))
    related_days = session.fetch_rows(
        "select distinct day from all_index_rows join reads using (token) where key in (select key from tombstones)"
    )
    transaction.invalidate_days(day for (day,) in related_days)


def _replace_earlier_index_files(transaction: Transaction, context: DeletionContext, days: set[date]) -> None:
    """Delete the same lines from the index files of earlier identity epochs, in which they have other hashes."""
    session, files = context.session, context.list_earlier_index_files(days)
    if not files:
        return
    local_files = context.repository.fetch_files(files, context.directory)
    session.create_parquet_view("earlier_index_rows", local_files)
    session.execute(
        """create temp view earlier_tombstones as
           select earlier_index_rows.*, reason from earlier_index_rows join tombstones using (token, line)"""
    )
    tombstones.create_keyed_hashes_table(session, context.repository.ledger.secret, "earlier_tombstones")
    # A line that is over a limit arrives with the digest of its text, which a change of identity replaces.
    rows = session.fetch_rows("select digest from earlier_tombstones where reason = 'erased' and id_hash is null")
    erasures.add_bars(transaction, (digest for (digest,) in rows))
    for file, local_file in zip(files, local_files, strict=True):
        if tombstoned := tombstones.write_tombstones(session, local_file, context.directory):
            transaction.replace_file(file, tombstoned.index_file)


def _delete_residual_files(repository: DatasetRepository, action: str) -> None:
    """Delete the files that may still have the records of a committed deletion."""
    if action in ERASING_ACTIONS:
        clear_cache(repository)
    delete_removed_files(repository)
