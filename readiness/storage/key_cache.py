"""Local copies of the key files of a ledger that is stored in S3, so that each is downloaded once.

A key file lists hashes of records' ids. A copy is named for the file's SHA-256, and its reader verifies it.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from readiness.common.output_files import get_temporary_path
from readiness.config.file_pattern import S3_SCHEME
from readiness.model.ledger_rows import DataFile
from readiness.storage import permissions
from readiness.storage.cache import get_cache_directory
from readiness.storage.repository import DatasetRepository


def get_local_path(repository: DatasetRepository, file: DataFile) -> Path:
    """Return the stored file if the storage is local, and otherwise its copy. Either may be missing or damaged."""
    if _is_remote(repository):
        return get_cache_directory(repository) / f"keys-{file.sha256}.parquet"
    return Path(repository.ledger.object_store.location, file.path)


def store_copy(repository: DatasetRepository, file: DataFile, local_file: Path) -> None:
    """Cache `local_file`, which has the content of `file`, unless the cache directory is full or read-only."""
    if not _is_remote(repository):
        return
    path = get_local_path(repository, file)
    # Without the leading dot, a crash leaves a file that `delete_other_copies` matches.
    temporary_path = path.with_name(get_temporary_path(path).name.removeprefix("."))
    cache_root = get_cache_directory(repository).parents[1]
    with suppress(OSError):
        try:
            permissions.create_directory(path.parent, cache_root)
            shutil.copyfile(local_file, temporary_path)
            permissions.inherit_file_mode(temporary_path, cache_root)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def delete_other_copies(repository: DatasetRepository, live_files: Iterable[DataFile]) -> None:
    """Delete the copies of replaced key files. They may have the keys of records that another machine has erased."""
    if _is_remote(repository):
        live_paths = {get_local_path(repository, file) for file in live_files}
        for path in set(get_cache_directory(repository).glob("keys-*.parquet*")) - live_paths:
            with suppress(OSError):
                path.unlink()


def _is_remote(repository: DatasetRepository) -> bool:
    return repository.ledger.object_store.location.startswith(S3_SCHEME)
