"""The data files of a `publish` location with `format: delta`. No reader sees one until `delta_table` commits it.

A file is never replaced: each gets a new name, of a hash that identifies the dataset and its ledger, and a random
token. A day's *cursor*, a row in the SQL catalog, has the token of its latest file.
"""

import hashlib
import re
import secrets
from datetime import date
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from readiness.export.partitions import PARTITION_KEY, add_owner, get_partition_directory
from readiness.export.publish_cursors import LocationCursors, PublishedDay, PublishLocation
from readiness.export.publish_directory import PublishDirectory
from readiness.storage.repository import DatasetRepository


class DeltaDirectory(PublishDirectory):
    def __init__(self, repository: DatasetRepository, location: str) -> None:
        super().__init__(repository, location)
        self.application_id = f"readiness {repository.ledger.id} {repository.name}"
        self._name_prefix = hashlib.sha256(self.application_id.encode()).hexdigest()[:16]
        self._path_pattern = re.compile(rf"{PARTITION_KEY}=(\d{{4}}-\d\d-\d\d)/{self._name_prefix}-(\w{{16}})\.parquet")

    def get_path(self, day: date, published: PublishedDay) -> str:
        return f"{get_partition_directory(day)}/{self._name_prefix}-{published.file_token}.parquet"

    def parse_path(self, path: str) -> tuple[date, str] | None:
        """Return the day and the token of a data file, or None if this dataset of this ledger did not write it."""
        match = self._path_pattern.fullmatch(path)
        return (date.fromisoformat(match[1]), match[2]) if match else None

    def is_own_partition(self, day: date, published: PublishedDay) -> bool:
        return True  # The name identifies the writer.

    def get_file_schema(self, schema: pa.Schema) -> pa.Schema:
        """The footer gets no commit number, so that equal rows give equal bytes."""
        return add_owner(schema, self._repository.name, self.directory_output)

    def replace_partition(
        self, cursors: LocationCursors, day: date, staged_file: Path, published: PublishedDay
    ) -> None:
        """Store `staged_file` under a new name, unless it has no rows or equals the day's latest file."""
        published = published.with_file(staged_file) if published.row_count else published.without_file()
        if published.has_file and (not self.has_file(day, published) or self.is_damaged(day, published)):
            self._store_partition(cursors, day, staged_file, replace(published, file_token=secrets.token_hex(8)))
        else:
            with self._repository.lock_catalog() as catalog:
                cursors.save_day(catalog, day, published)


def open_publish_directory(repository: DatasetRepository, location: PublishLocation) -> PublishDirectory:
    return (DeltaDirectory if location.is_delta else PublishDirectory)(repository, location.path)
