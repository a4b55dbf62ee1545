"""The status table of a `publish` location: a Parquet file with one row for each day that has been read.

With it, a consumer can tell a day that was *withheld*, because it fails a check, from one that had no records. It is
outside the location, because Polars reads every non-empty file in a directory as data. A *cursor* is the row of the SQL
catalog that records what was published for a day.
"""

import os
import posixpath

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.common.errors import StorageError
from readiness.common.output_files import write_atomically
from readiness.config.file_pattern import S3_SCHEME
from readiness.config.reserved_paths import get_default_status_table, resolve_location
from readiness.export.partitions import add_owner
from readiness.export.publish_cursors import LocationCursors, normalize_location
from readiness.export.publish_directory import PublishDirectory
from readiness.storage.repository import DatasetRepository

_SCHEMA = pa.schema(
    [
        ("day", pa.date32()),
        ("status", pa.string()),
        ("verdict", pa.string()),
        ("withheld", pa.bool_()),
        ("commit", pa.int64()),
        ("row_count", pa.int64()),
    ]
)


def get_status_table_path(repository: DatasetRepository) -> str | None:
    """Return the normalized path or URL. None without `publish`, or if the default path cannot be written."""
    if not (settings := repository.settings.publish):
        return None
    if not (path := settings.status):
        if not (path := get_default_status_table(settings.path)):
            return None
        directory = resolve_location(path, repository.ledger.project_directory).parent
        if not path.startswith(S3_SCHEME) and os.access(directory, os.F_OK) and not os.access(directory, os.W_OK):
            return None
    return normalize_location(repository, path)


class StatusTable:
    def __init__(self, repository: DatasetRepository, path: str) -> None:
        self._repository, self._path = repository, path
        parent, self._name = posixpath.split(path)
        self._directory = PublishDirectory(repository, parent or ".")
        self.display_path = f"{self._directory.object_store.location}/{self._name}"

    def is_current(self, cursors: LocationCursors) -> bool:
        return cursors.status_table == self._path and self._read_bytes() == self._encode(cursors)

    def find_damage(self) -> str | None:
        """Return `missing` or `damaged`, or None if the table can be read. It may still be behind the cursors."""
        if (content := self._read_bytes()) is None:
            return "missing"
        buffer = pa.BufferOutputStream()  # Arrow's threads would crash on a Python buffer at exit.
        buffer.write(content)
        try:
            pq.ParquetFile(buffer.getvalue(), page_checksum_verification=True).read()
        except pa.ArrowException, OSError, UnicodeError:
            return "damaged"
        return None

    def write(self, cursors: LocationCursors) -> None:
        """Replace the table atomically. The caller holds the dataset's `publish` lock."""
        was_written = cursors.status_table == self._path
        if self._read_bytes() is not None and not self._directory.is_own_file(self._name, was_written=was_written):
            raise StorageError(
                f"{self.display_path} was not published by dataset {self._repository.name} of this ledger, so it was "
                "not replaced. Move it away, or change `publish.status`."
            )
        if self._path.startswith(S3_SCHEME):
            with self._repository.open_staging_directory() as staging_directory:
                (staging_directory / "status").write_bytes(self._encode(cursors))
                self._directory.object_store.put_files({self._name: staging_directory / "status"})
        else:
            with write_atomically(self.display_path) as file:
                file.write(self._encode(cursors))
        if not was_written:
            with self._repository.lock_catalog() as catalog:
                cursors.save_status_table(catalog, self._path)

    def _read_bytes(self) -> bytes | None:
        try:
            file = self._directory.object_store.open_file(self._name)
        except FileNotFoundError:
            return None
        with file:
            return file.read()

    def _encode(self, cursors: LocationCursors) -> bytes:
        """Equal cursors give equal bytes."""
        rows = [
            (day, published.status, published.verdict, published.is_withheld, published.commit, published.row_count)
            for day, published in sorted(cursors.days.items())
            if published.verdict
        ]
        schema = add_owner(_SCHEMA, self._repository.name, self._directory.directory_output)
        table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, write_page_checksum=True)
        content: bytes = buffer.getvalue().to_pybytes()
        return content
