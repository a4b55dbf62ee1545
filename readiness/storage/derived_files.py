"""Results that are derived from the records of a day, or of all days, and may contain their values.

They are outside the audit chain, and safe to delete. They are in the object store, and not in a local cache, so that
every host finds them and a deletion reaches them. A file is `data/DATASET/cache/days/KIND.SUBJECT.COMMIT`, where
`SUBJECT` is a day or `all`, and `COMMIT` is the last `erase` or `expire` that changed it. It holds the SHA-256 of its
path and payload, and then the payload, so that a partial file is a miss.
"""

import logging
import re
from collections.abc import Mapping
from datetime import date
from functools import cached_property

from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import add_checksum, remove_checksum
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.repository import DatasetRepository

FileKey = tuple[str, date | None]  # A kind, and a day or None for all days.

_NAME_PATTERN = re.compile(r"(?P<kind>[a-z]+)\.(?:all|(?P<day>\d{4}-\d\d-\d\d))\.(?P<commit>\d+)")
_logger = logging.getLogger("readiness")


class DerivedFiles:
    """`catalog` is the state of the ledger from which the caller derives payloads."""

    def __init__(self, repository: DatasetRepository, catalog: CatalogReader) -> None:
        self._repository, self._catalog = repository, catalog
        self._object_store, self._prefix = repository.ledger.object_store, f"data/{repository.name}/cache/days"

    def get_deletion_commit(self, day: date | None) -> int:
        return self._deletion_commits.get(day, 0) if day else max(self._deletion_commits.values(), default=0)

    def read_payload(self, key: FileKey) -> bytes | None:
        """Return None if the file is missing or damaged."""
        path = self._get_path(key)
        try:
            with self._object_store.open_file(path) as file:
                content = file.read()
        except OSError:
            return None
        return remove_checksum(path, content)

    def write_payloads(self, payloads: Mapping[FileKey, bytes]) -> bool:
        """Replace the files. Return False if the storage is not writable, or a deletion has followed `catalog`."""
        is_written = True
        try:
            for key, payload in payloads.items():
                path = self._get_path(key)
                self._object_store.write_file(path, add_checksum(path, payload))
        except OSError as error:
            _logger.debug("cannot write to %s: %s", self._prefix, error)
            is_written = False
        # A deletion commits, and then deletes the outdated files. So either it is visible now, or it will find these.
        with self._repository.read_catalog() as catalog:
            if catalog.get_last_commit_of_actions("erase", "expire") > self._catalog.head_commit:
                DerivedFiles(self._repository, catalog).delete_outdated_files()
                return False
        return is_written

    def delete_outdated_files(self) -> None:
        """Delete the files that may have a value from a deleted record."""
        for path in self._object_store.list_paths(self._prefix):
            if match := _NAME_PATTERN.fullmatch(path.removeprefix(f"{self._prefix}/")):
                day = date.fromisoformat(match["day"]) if match["day"] else None
                if int(match["commit"]) < self.get_deletion_commit(day):
                    self._object_store.delete_file(path)

    @cached_property
    def _deletion_commits(self) -> dict[date, int]:
        return get_deletion_commits(self._catalog)

    def _get_path(self, key: FileKey) -> str:
        kind, day = key
        return f"{self._prefix}/{kind}.{day or 'all'}.{self.get_deletion_commit(day)}"
