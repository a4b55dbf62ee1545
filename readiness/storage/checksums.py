"""Compare a stored file with the size and SHA-256 that the catalog, the SQL database of file metadata, has for it."""

import hashlib
import time
from datetime import date
from functools import lru_cache
from pathlib import Path

from readiness.common.errors import StorageError
from readiness.common.hashing import hash_file
from readiness.model.ledger_rows import DataFile
from readiness.storage.object_store import ObjectStore

# The problems of a file. Each completes the sentence "the file PATH ...".
MISSING, CHANGED = "is missing", "was changed"
# A failing disk changes no file metadata, so a long-running process computes a hash again after this time.
_HASH_LIFETIME_SECONDS = 60
_SHA256_BYTES = 32


class DamagedFileError(StorageError):
    """A file that the catalog lists is missing, or fails its checksum."""


def find_file_problem(object_store: ObjectStore, path: str, expected_sha256: str) -> str | None:
    """Hash the whole file, and return the end of the sentence "the file PATH ...", or None if it is intact."""
    try:
        with object_store.open_file(path) as content:
            return None if hash_file(content) == expected_sha256 else CHANGED
    except FileNotFoundError:
        return MISSING
    except OSError as error:
        return f"cannot be read: {error.strerror or error}"


def has_checksum(local_file: Path, file: DataFile) -> bool:
    """Return True if `local_file` has the content of `file`. A recent hash is reused unless `stat` shows a write."""
    status = local_file.stat()
    cache_key = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, time.monotonic() // _HASH_LIFETIME_SECONDS)
    return status.st_size == file.size_bytes and _hash_local_file(local_file, cache_key) == file.sha256


def describe_remedy(dataset_name: str, day: date | None) -> str:
    """Return the advice for a damaged file of the partition `day`, which is None for a file that spans all days."""
    if not day:
        return f"It is derived from other files: delete it, and the next new records of {dataset_name} rebuild it."
    return (
        f"Run `readiness ingest {dataset_name} --day {day}` to rebuild it from its source, or restore it from a backup."
    )


@lru_cache(maxsize=4096)
def _hash_local_file(local_file: Path, cache_key: tuple[float, ...]) -> str:
    with local_file.open("rb") as content:
        return hash_file(content)


def add_checksum(name: str, payload: bytes) -> bytes:
    """Return the content of a cache file, which has no catalog row: the SHA-256 of both arguments, and `payload`."""
    return hashlib.sha256(name.encode() + payload).digest() + payload


def remove_checksum(name: str, content: bytes) -> bytes | None:
    """Return the payload, or None unless `add_checksum` gave `content`."""
    payload = content[_SHA256_BYTES:]
    return payload if add_checksum(name, payload) == content else None
