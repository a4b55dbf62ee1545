"""The lock under which one process at a time changes a dataset's published files. It blocks no commit.

A snapshot is taken only after the lock is acquired, so an older one never replaces a newer one. The *catalog* is the
SQL database of commits and file metadata.
"""

import logging
from collections.abc import Callable

from readiness.common.errors import StorageError
from readiness.storage.catalog import CatalogReader
from readiness.storage.dataset_lock import lock_dataset
from readiness.storage.repository import DatasetRepository

_MAX_ATTEMPTS = 5
logger = logging.getLogger(__name__)


def run_under_publish_lock[*Arguments](
    repository: DatasetRepository, operation: Callable[[CatalogReader, *Arguments], None], *arguments: *Arguments
) -> None:
    """Call `operation` with the latest catalog. Retry if it fails while a deletion replaces the files that it reads."""
    for attempt_number in range(1, _MAX_ATTEMPTS + 1):
        base_commit = None
        try:
            with lock_dataset(repository, "publish") as catalog:
                base_commit = catalog.max_commit
                operation(catalog, *arguments)
            return
        except StorageError as error:
            if base_commit is None or attempt_number == _MAX_ATTEMPTS:
                raise
            with repository.read_catalog() as catalog:
                if catalog.get_last_commit_of_actions("erase", "expire", "upgrade") <= base_commit:
                    raise
            logger.info("Publishing again after attempt %d of %d: %s", attempt_number, _MAX_ATTEMPTS, error)
