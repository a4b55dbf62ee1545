"""Generate the paths of data files, and delete orphan and removed files from the object store.

The catalog is the SQL database that lists the committed files. An orphan file was written by a commit that crashed
before the catalog listed it. A removed file is one that a later commit replaced or dropped.
"""

import re
from collections.abc import Collection
from datetime import date
from typing import get_args

from readiness.model.ledger_rows import Cursor, FileKind
from readiness.model.read import generate_token
from readiness.storage.catalog import CatalogReader
from readiness.storage.derived_files import DerivedFiles
from readiness.storage.repository import DatasetRepository

# Matches the result of `generate_file_path`. Any other file in the object store is the user's, and is never deleted.
_DATA_FILE_PATTERN = re.compile(
    rf"data/[\w-]+/(\d{{4}}-\d\d-\d\d|keys)/({'|'.join(get_args(FileKind))})-\d+-[0-9a-f]{{16}}\.parquet"
)
# `upgrade` replaces the tombstones of storage format 1 with keyed ones.
ERASING_ACTIONS = ("erase", "upgrade")
_REMOVAL_TASK = "remove"  # Names the catalog's cursor: the last commit whose removed files have been deleted.


def generate_file_path(dataset_name: str, day: date | None, kind: FileKind, commit: int) -> str:
    return f"{_get_day_prefix(dataset_name, day)}/{kind}-{commit}-{generate_token():016x}.parquet"


def delete_orphan_files(
    repository: DatasetRepository, catalog: CatalogReader, days: Collection[date | None] | None = None
) -> None:
    """Delete the orphan files in the partitions `days`, by default in all partitions.

    The caller must hold the write lock. Files are added only under that lock, so an unlisted file cannot belong to a
    commit that is in progress.
    """
    object_store, name = repository.ledger.object_store, repository.name
    prefixes = [f"data/{name}"] if days is None else [_get_day_prefix(name, day) for day in days]
    paths = {
        path for prefix in prefixes for path in object_store.list_paths(prefix) if _DATA_FILE_PATTERN.fullmatch(path)
    }
    if paths:
        for path in paths - catalog.get_committed_paths(days):
            object_store.delete_file(path)


def delete_removed_files(repository: DatasetRepository) -> None:
    """Delete the files that commits have replaced, once the readers that listed them have had time to finish.

    An erasure ends that grace period for every earlier file too, since any of them may have the erased records.
    """
    ledger = repository.ledger
    with repository.read_catalog() as catalog:
        cursor = catalog.get_cursors(_REMOVAL_TASK).get("", Cursor())
        last_commit = max(
            catalog.get_last_commit_until(ledger.clock() - ledger.tuning.removal_grace_seconds * 1_000_000),
            catalog.get_last_commit_of_actions(*ERASING_ACTIONS),
        )
        last_commit = min(last_commit, catalog.max_commit)
        paths = catalog.get_removed_paths(cursor.commit, last_commit)
        if paths:
            DerivedFiles(repository, catalog).delete_outdated_files()
    for path in paths:
        ledger.object_store.delete_file(path)
    if paths:
        with repository.lock_catalog() as catalog:
            catalog.set_cursor(_REMOVAL_TASK, "", Cursor(last_commit))


def _get_day_prefix(dataset_name: str, day: date | None) -> str:
    """Return the partition's directory. `day` is None for the id lookup files (kind `keys`), which span all days."""
    return f"data/{dataset_name}/{day or 'keys'}"
