"""Inspect and atomically replace the files of a `publish` location, which is a local directory or an S3 prefix.

The *ledger* is the project's store: a SQL catalog and Parquet files. Polars fails on a directory that has any non-empty
file but its data, even a hidden one. So a file is staged in the ledger, copied to a temporary name beside the location,
and renamed. If the location is a mount point, that name must be inside it, and exists only for the rename.
"""

import errno
import os
import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from readiness.common.errors import StorageError
from readiness.common.hashing import hash_file
from readiness.config.file_pattern import S3_SCHEME
from readiness.export.partitions import (
    add_directory_output,
    get_partition_directory,
    get_partition_path,
    is_parquet_file,
    read_file_owner,
)
from readiness.export.publish_cursors import LocationCursors, PublishedDay
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.repository import DatasetRepository
from readiness.storage.staging import open_staging_directory


class StaleSnapshotError(StorageError):
    """Records of a day were deleted after its file was staged."""


class PublishDirectory:
    """The caller of a method that writes holds the dataset's `publish` lock."""

    def __init__(self, repository: DatasetRepository, location: str) -> None:
        self._repository = repository
        self.object_store = repository.ledger.open_object_store(location)
        self.directory_output = f"publish {repository.ledger.id}"  # In a Parquet footer, it identifies the writer.
        self._local_root = None if location.startswith(S3_SCHEME) else Path(self.object_store.location)
        self._temporary_paths: list[Path] = []  # Beside the location, and inside it.
        if root := self._local_root:
            name = f".{root.name}-{repository.ledger.id}.tmp"
            self._temporary_paths = [root.parent / name, root / name]

    def get_path(self, day: date, published: PublishedDay) -> str:
        """Return the path of the day's file, relative to the location."""
        return get_partition_path(day)

    def format_path(self, day: date, published: PublishedDay) -> str:
        return f"{self.object_store.location}/{self.get_path(day, published)}"

    def get_file_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return `schema` with the metadata for a file's footer."""
        return add_directory_output(schema, self.directory_output)

    def has_file(self, day: date, published: PublishedDay) -> bool:
        return self.get_path(day, published) in self.object_store.list_paths(get_partition_directory(day))

    def has_temporary_file(self) -> bool:
        """Return True if a writer is, or was killed, between copying a file and renaming it."""
        return any(path.exists() for path in self._temporary_paths)

    def delete_temporary_files(self) -> None:
        """Delete what a killed writer left, including the staging directories of storage format 1."""
        for path in self._temporary_paths:
            if path.exists():
                path.unlink()
        if self._local_root and os.access(self.object_store.staging_root, os.W_OK):
            with open_staging_directory(self.object_store.staging_root):
                pass

    def is_damaged(self, day: date, published: PublishedDay) -> bool:
        """Return True if the day's existing file differs from the one that `published` records."""
        with self.object_store.open_file(self.get_path(day, published)) as file:
            if published.sha256 and not published.is_replacing:
                return hash_file(file) != published.sha256
            return not is_parquet_file(file)

    def is_own_file(self, path: str, *, was_written: bool, size_bytes: int | None = None) -> bool:
        """Return True if this dataset of this ledger wrote the existing file at `path`.

        Args:
            path: Relative to the location.
            was_written: The ledger recorded writing a file there. That identifies one whose footer is damaged.
            size_bytes: The recorded size, which identifies a file whose footer parses but has lost its owner.
        """
        with self.object_store.open_file(path) as file:
            if owner := read_file_owner(file):
                is_own_output = owner.directory_output in (None, self.directory_output)
                return owner.dataset == self._repository.name and is_own_output
            return was_written and (not is_parquet_file(file) or file.seek(0, os.SEEK_END) == size_bytes)

    def is_own_partition(self, day: date, published: PublishedDay) -> bool:
        was_written = published.has_file or published.is_replacing
        return self.is_own_file(get_partition_path(day), was_written=was_written, size_bytes=published.size_bytes)

    def replace_partition(
        self, cursors: LocationCursors, day: date, staged_file: Path, published: PublishedDay
    ) -> None:
        """Move `staged_file` to the day's path, and save `published` with the file's hash and size.

        Raises:
            StaleSnapshotError: If `staged_file` may have records that were deleted since it was written.
        """
        self._store_partition(cursors, day, staged_file, published.with_file(staged_file))

    def _store_partition(self, cursors: LocationCursors, day: date, staged_file: Path, published: PublishedDay) -> None:
        # Saved first, so that a later `erase` knows of the file even if this process is killed or is still running.
        with self._repository.lock_catalog() as catalog:
            if published.may_have_deleted_records(get_deletion_commits(catalog).get(day, 0)):
                raise StaleSnapshotError(f"records of {day} were deleted while it was being published")
            cursors.save_day(catalog, day, replace(cursors.days.get(day, PublishedDay()), is_replacing=True))
        self._put_file(self.get_path(day, published), staged_file)
        with self._repository.lock_catalog() as catalog:
            cursors.save_day(catalog, day, published)

    def _put_file(self, path: str, staged_file: Path) -> None:
        if not (root := self._local_root):
            self.object_store.put_files({path: staged_file})
            return
        root.mkdir(parents=True, exist_ok=True)
        outer_path, inner_path = self._temporary_paths
        try:
            if not root.is_mount() and os.access(root.parent, os.W_OK):
                shutil.copyfile(staged_file, outer_path)
                try:
                    self.object_store.put_files({path: outer_path})
                    return
                except OSError as error:
                    if error.errno != errno.EXDEV:  # `is_mount` misses a bind mount from the same file system.
                        raise
            _copy_without_name(staged_file, inner_path)
            self.object_store.put_files({path: inner_path})
        finally:
            self.delete_temporary_files()


def _copy_without_name(source: Path, target: Path) -> None:
    """Copy `source` so that `target` appears only once it is complete and synced, if the file system has O_TMPFILE."""
    try:
        descriptor = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except OSError, AttributeError:
        shutil.copyfile(source, target)
        return
    with os.fdopen(descriptor, "wb") as unnamed_file, source.open("rb") as source_file:
        shutil.copyfileobj(source_file, unnamed_file)
        unnamed_file.flush()
        os.fsync(descriptor)
        os.link(f"/proc/self/fd/{descriptor}", target, follow_symlinks=True)
