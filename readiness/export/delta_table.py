"""Commit the files that a location's cursors name as one version of its Delta table, and delete obsolete files.

A day's *cursor*, a row in the SQL catalog, names its latest data file. A version is the difference between the cursors
and the table's log, so the next sync completes one that was interrupted, and adds none if they agree.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from datetime import date

import pyarrow as pa

from readiness.common.errors import StorageError
from readiness.config.file_pattern import S3_SCHEME
from readiness.contract import Contract
from readiness.export.delta_directory import DeltaDirectory
from readiness.export.partitions import DELTA_LOG_DIRECTORY, get_partition_directory
from readiness.export.publish_cursors import LocationCursors, PublishedDay
from readiness.model.ledger_rows import Cursor
from readiness.query.kept_rows import get_kept_schema
from readiness.storage.catalog import CatalogReader
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.repository import DatasetRepository

_VERSION_FILE_PATTERN = re.compile(rf"{DELTA_LOG_DIRECTORY}/\d+\.(json|.*parquet)")


class PublishedTable:
    """A table as it was when it was opened. The caller of a method that writes holds the dataset's `publish` lock.

    Raises:
        StorageError: If deltalake is not installed, the log cannot be read, or the location has another writer's data.
    """

    def __init__(self, repository: DatasetRepository, location: str) -> None:
        try:
            from readiness.export.delta_log import DeltaLog
        except ImportError:
            raise StorageError("deltalake is not installed; install readiness with its `delta` extra") from None
        self._repository, self._directory = repository, DeltaDirectory(repository, location)
        self._url = self._directory.object_store.location
        options = repository.ledger.s3_filesystems.get_options(location) if location.startswith(S3_SCHEME) else {}
        self._log = DeltaLog(self._url, options, self._directory.application_id)
        paths = self._directory.object_store.list_paths("")
        self._exists = any(map(_VERSION_FILE_PATTERN.fullmatch, paths))
        if self._exists:
            self._log.load()
        self._require_no_foreign_data(paths)

    def has_content(self, cursors: LocationCursors, schema: pa.Schema) -> bool:
        return self._log.active_paths == _get_files(self._directory, cursors).keys() and self._log.has_schema(schema)

    def find_damage(self, cursors: LocationCursors, contract: Contract) -> str | None:
        """Describe how the table differs from what was committed. One that is only behind the cursors is undamaged."""
        paths, remedy = self._log.active_paths, f"run `readiness ingest {self._repository.name}` to repair it"
        if not self._exists:
            return f"the Delta table {self._url} has no log; {remedy}"
        if paths != _get_files(self._directory, cursors).keys():
            is_behind = _hash_paths(paths) == cursors.table.state
            return None if is_behind else f"the Delta table {self._url} does not have the published files; {remedy}"
        contract_hashes = {published.contract_sha256 for published in cursors.days.values() if published.has_file}
        if contract_hashes == {contract.sha256} and not self._log.has_schema(get_kept_schema(contract.schema_tree)):
            return str(self._make_foreign_change_error("its columns"))
        return None

    def commit_files(self, catalog: CatalogReader, cursors: LocationCursors, schema: pa.Schema | None) -> None:
        """Add a version unless the table has the cursors' files and `schema`. None keeps the table's schema."""
        log, files = self._log, _get_files(self._directory, cursors)
        new_schema = None if schema is None or log.has_schema(schema) else schema
        if new_schema is not None and not log.active_paths.isdisjoint(files):
            raise self._make_foreign_change_error("its columns")
        obsolete_paths = set(find_unvacuumed_files(self._directory, cursors, get_deletion_commits(catalog)))
        if new_schema is not None or log.active_paths != files.keys():
            obsolete_paths.update(filter(self._directory.parse_path, log.list_expired_paths()))
            log.add_version(files, catalog.snapshot_commit or 0, new_schema)
        for path in obsolete_paths - files.keys():
            self._directory.object_store.delete_file(path)
        with self._repository.lock_catalog() as locked_catalog:
            cursors.save_table(locked_catalog, Cursor(catalog.max_commit, _hash_paths(files)))

    def discard_uncommitted_files(self, cursors: LocationCursors) -> None:
        """Make the cursors name the table's files again, after a sync that was interrupted and will not be resumed."""
        tokens = dict(filter(None, map(self._directory.parse_path, self._log.active_paths)))
        with self._repository.lock_catalog() as catalog:
            for day in cursors.days.keys() | tokens.keys():
                if (token := tokens.get(day, "")) != cursors.days.get(day, PublishedDay()).file_token:
                    cursors.save_day(catalog, day, PublishedDay(has_file=bool(token), file_token=token))

    def _require_no_foreign_data(self, paths: list[str]) -> None:
        """Another writer's data file may have copies of our records, which `erase` could not delete."""
        if self._exists and not self._log.has_own_version:
            raise self._make_foreign_location_error("is a Delta table")
        for path in (*self._log.active_paths, *paths):
            if path.startswith((".", f"{DELTA_LOG_DIRECTORY}/")) or self._directory.parse_path(path):
                continue
            if not self._exists:
                raise self._make_foreign_location_error(f"has {path}, a file")
            if path.endswith(".parquet"):
                raise self._make_foreign_change_error(path)

    def _make_foreign_location_error(self, description: str) -> StorageError:
        return StorageError(
            f"{self._url} {description} that dataset {self._repository.name} of this ledger did not publish with "
            "`format: delta`, so nothing was written. Move it away, or change `publish`."
        )

    def _make_foreign_change_error(self, subject: str) -> StorageError:
        return StorageError(
            f"another program wrote to the Delta table {self._url} ({subject}), so it was not changed. "
            "Delete the table to have it rebuilt. It still has the records that were erased since that write."
        )


def is_table_current(repository: DatasetRepository, catalog: CatalogReader, cursors: LocationCursors) -> bool:
    """Return True if `commit_files` has nothing to do. The log is read only if the cursors do not settle that."""
    assert catalog.contract
    files = _get_files(DeltaDirectory(repository, cursors.location.path), cursors)
    if _hash_paths(files) != cursors.table.state or cursors.list_unvacuumed_days(get_deletion_commits(catalog)):
        return False
    schema = get_kept_schema(catalog.contract.schema_tree)
    return PublishedTable(repository, cursors.location.path).has_content(cursors, schema)


def find_unvacuumed_files(
    directory: DeltaDirectory, cursors: LocationCursors, deletion_commits: Mapping[date, int]
) -> dict[str, date]:
    """Return the day of each file, but its day's latest, that may have records which `erase` or `expire` deleted."""
    days_by_path: dict[str, date] = {}
    for day in cursors.list_unvacuumed_days(deletion_commits):
        latest_path = directory.get_path(day, cursors.days[day])
        paths = filter(directory.parse_path, directory.object_store.list_paths(get_partition_directory(day)))
        days_by_path |= {path: day for path in paths if path != latest_path}
    return days_by_path


def _get_files(directory: DeltaDirectory, cursors: LocationCursors) -> dict[str, tuple[date, int, int]]:
    return {
        directory.get_path(day, published): (day, published.size_bytes, published.row_count)
        for day, published in sorted(cursors.days.items())
        if published.has_file
    }


def _hash_paths(paths: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(paths)).encode()).hexdigest()
