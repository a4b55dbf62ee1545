"""Convert the tombstones of storage format 1, in one commit before a dataset's first write in format 2.

A tombstone is the index row of a deleted record. In format 1 an erased one has plain hashes of the record's id and
content, and is itself the bar against storing the record again; it now gets keyed hashes and rows in the table
`erasures`. An expired one stays as it is, and its day gets the row in `expirations` that lets the record return.
"""

from contextlib import suppress
from datetime import date

from readiness.common.errors import StorageError
from readiness.maintenance.deletion import DeletionContext, open_deletion
from readiness.maintenance.erasure import erase_tombstoned_rows, select_all_copies
from readiness.model.ledger_rows import CommitMetadata
from readiness.storage import deletion_history, expirations
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError
from readiness.storage.repository import DatasetRepository


class _AlreadyUpgradedError(Exception):
    """Another writer committed the upgrade while this one waited for the lock."""


def upgrade_tombstones(repository: DatasetRepository) -> None:
    """Commit the conversion if the dataset needs it. Call this before every write."""
    if not (last_format_1_commit := repository.ledger.last_format_1_commit):
        return
    with repository.read_catalog() as catalog:
        has_plain_erasures, cutoffs = _find_pending_work(catalog, last_format_1_commit)
    if not has_plain_erasures and not cutoffs:
        return
    with (
        suppress(_AlreadyUpgradedError),
        open_deletion(repository, "upgrade", CommitMetadata(), dry_run=False) as context,
    ):
        assert context.transaction
        if context.catalog.get_last_commit_of_actions("upgrade"):
            raise _AlreadyUpgradedError
        expirations.record_cutoffs(context.transaction, cutoffs)
        if has_plain_erasures:
            _load_index(context)
            context.session.execute(
                "create temp table selected_rows as select token, line from all_index_rows where deleted = 'erased'"
            )
            select_all_copies(context, "true")
            erase_tombstoned_rows(context.transaction, context)


def _load_index(context: DeletionContext) -> None:
    try:
        context.load_index()
    except DamagedFileError as error:  # Its advice is to ingest, which would run this upgrade again.
        raise StorageError(
            f"{str(error).splitlines()[0]}\n"
            "Restore it from a backup: it may be the only record of what storage format 1 erased."
        ) from None


def _find_pending_work(catalog: CatalogReader, last_format_1_commit: int) -> tuple[bool, dict[date, int]]:
    """Return whether erased tombstones need keyed hashes, and the cutoff of each day that may have expired ones."""
    if deletion_history.has_commits_after(catalog, last_format_1_commit):
        return False, {}
    return bool(catalog.get_last_commit_of_actions("erase")), deletion_history.estimate_format_1_cutoffs(catalog)
