"""Checksummed entries in a dataset's cache directory. A missing, damaged or outdated entry is a cache miss.

An entry's file is `KIND-NAME-GENERATION`, where the generation changes with each erasure. It holds the SHA-256 of the
file name and the payload, and then the payload. It is written in place: a partial file fails its checksum.
"""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from readiness.storage import permissions
from readiness.storage.cache import get_cache_directory
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import add_checksum, remove_checksum
from readiness.storage.repository import DatasetRepository
from readiness.storage.snapshot_queries import get_last_erasure_commit

_CACHE_VERSION = 2  # Increment it when a payload's encoding, or the way in which it is derived, changes.
_logger = logging.getLogger("readiness")


@dataclass(frozen=True)
class CacheEntries:
    """The entries of one `kind`. `catalog` is the state of the ledger from which the caller derives payloads."""

    repository: DatasetRepository
    catalog: CatalogReader
    kind: str

    def list_names(self) -> list[str]:
        prefix, suffix = f"{self.kind}-", f"-{self._generation}"
        paths = self._directory.glob(f"{prefix}*{suffix}")
        return sorted(path.name.removeprefix(prefix).removesuffix(suffix) for path in paths)

    def get_path(self, name: str) -> Path:
        return self._directory / f"{self.kind}-{name}-{self._generation}"

    def read_payload(self, name: str) -> bytes | None:
        try:
            content = self.get_path(name).read_bytes()
        except OSError:
            return None
        return remove_checksum(self.get_path(name).name, content)

    def write_payload(self, name: str, payload: bytes) -> None:
        """Replace the entry `name`, unless the directory is not writable or an erasure has followed `catalog`."""
        path = self.get_path(name)
        try:
            permissions.create_directory(self._directory, self._root_directory)
            path.unlink(missing_ok=True)
            with path.open("xb") as file:
                permissions.inherit_file_mode(path, self._root_directory)
                # `erase` commits and then deletes the cache's files. This file already exists, so either that commit
                # is visible now, or the file will be deleted.
                with self.repository.read_catalog() as latest_catalog:
                    is_current = _get_generation(self.repository, latest_catalog) == self._generation
                if is_current:
                    file.write(add_checksum(path.name, payload))
                    return
        except OSError as error:
            _logger.debug("cannot write the cache file %s: %s", path, error.strerror or error)
        with suppress(OSError):
            path.unlink()

    def evict_entries(self, max_entry_count: int) -> None:
        """Delete the entries of other generations, and all but the `max_entry_count` most recently written."""
        with suppress(OSError):
            current_paths = []
            for path in self._directory.glob(f"{self.kind}-*-{'[0-9a-f]' * len(self._generation)}"):
                if path.name.endswith(self._generation):
                    current_paths.append(path)
                else:
                    path.unlink(missing_ok=True)
            if len(current_paths) > max_entry_count:
                for path in sorted(current_paths, key=os.path.getmtime, reverse=True)[max_entry_count:]:
                    path.unlink(missing_ok=True)

    @cached_property
    def _directory(self) -> Path:
        return get_cache_directory(self.repository)

    @property
    def _root_directory(self) -> Path:
        """The directory whose permissions apply: the storage or, if that is S3, the package's cache directory."""
        storage = Path(self.repository.ledger.object_store.location)
        return storage if self._directory.is_relative_to(storage) else self._directory.parents[1]

    @cached_property
    def _generation(self) -> str:
        return _get_generation(self.repository, self.catalog)


def _get_generation(repository: DatasetRepository, catalog: CatalogReader) -> str:
    identity = (_CACHE_VERSION, repository.ledger.id, get_last_erasure_commit(catalog))
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
