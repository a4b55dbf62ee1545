"""A dataset's write lock. A writer holds it while it prepares a commit, and the ledger's lock only to store it."""

import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from readiness.storage.catalog import CatalogReader
from readiness.storage.database import acquire_advisory_lock
from readiness.storage.ledger import translate_os_errors
from readiness.storage.repository import DatasetRepository

_ADVISORY_LOCK_CLASS = 0x72656164  # PostgreSQL keeps the locks with two keys apart from the ledger's, which has one.


@contextmanager
def lock_dataset(repository: DatasetRepository, purpose: str = "write") -> Iterator[CatalogReader]:
    """Yield the latest catalog, once no one else holds the dataset's lock for `purpose`. It ends with its process."""
    lock_name = f"{repository.name}.{purpose}"
    with translate_os_errors(), repository.ledger.database.connect() as connection:
        if connection.dialect.name == "sqlite":
            database_file = Path(str(connection.engine.url.database))
            mode = stat.S_IMODE(database_file.stat().st_mode) | 0o600  # FileLock refuses a read-only file's mode.
            with FileLock(f"{database_file}-{lock_name}.lock", mode=mode):
                yield CatalogReader(connection, repository.name, None)
        else:  # Closing the connection ends the transaction, and so the lock.
            acquire_advisory_lock(connection, _ADVISORY_LOCK_CLASS, zlib.crc32(lock_name.encode()) >> 1)
            yield CatalogReader(connection, repository.name, None)
