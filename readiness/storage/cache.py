"""A dataset's cache: local files that are derived from the ledger, outside the audit chain, and safe to delete."""

import os
import re
from importlib.metadata import version
from pathlib import Path

from readiness.config.file_pattern import S3_SCHEME
from readiness.storage.repository import DatasetRepository

PACKAGE_VERSION = version("readiness")  # An entry that another version derived is a miss.
# `KIND-...`, with a hash or a random value in hex. Any other file in the directory is the user's.
_CACHE_FILE_PATTERN = re.compile(r"[a-z]+-[\w.-]*[0-9a-f]{16}[\w.-]*")


def get_cache_directory(repository: DatasetRepository) -> Path:
    """Return a directory in the storage or, if that is S3, in the user's cache directory. It may not exist yet."""
    ledger = repository.ledger
    if ledger.object_store.location.startswith(S3_SCHEME):
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache_home / "readiness" / ledger.id / repository.name
    return Path(ledger.object_store.location, "data", repository.name, "cache")


def list_cache_files(repository: DatasetRepository) -> list[Path]:
    return [path for path in get_cache_directory(repository).glob("*") if _CACHE_FILE_PATTERN.fullmatch(path.name)]


def clear_cache(repository: DatasetRepository) -> None:
    for path in list_cache_files(repository):
        path.unlink(missing_ok=True)
