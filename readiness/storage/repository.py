"""Access to one dataset's part of a ledger.

A ledger is a catalog (a SQL database of commits and file metadata) and immutable Parquet files. All datasets of a
project share one. A repository binds it to one dataset's name and settings.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import select

from readiness.common.errors import StorageError
from readiness.config.settings import DatasetSettings
from readiness.config.task_settings import TaskSettings
from readiness.model.day_statistics import IngestedStatistics
from readiness.model.ledger_rows import DataFile
from readiness.sources.source_file import SourceFile
from readiness.storage import checksums, tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.ledger import Ledger, translate_os_errors


@dataclass
class DatasetRepository:
    ledger: Ledger
    name: str
    settings: DatasetSettings  # A long-running process replaces it when the check settings are edited.
    tasks: Mapping[str, TaskSettings]  # By name, those whose examples are this dataset's records.
    ingested_statistics: IngestedStatistics = field(default_factory=IngestedStatistics)

    @contextmanager
    def read_catalog(self, commit: int | None = None) -> Iterator[CatalogReader]:
        """Yield the catalog as of `commit`, by default the latest."""
        with translate_os_errors(), self.ledger.database.connect_for_reading() as connection:
            yield CatalogReader(connection, self.name, commit)

    @contextmanager
    def lock_catalog(self) -> Iterator[CatalogReader]:
        """Yield the latest catalog, in a transaction under the write lock."""
        with translate_os_errors(), self.ledger.database.lock_for_writing() as connection:
            yield CatalogReader(connection, self.name, None)

    def open_staging_directory(self) -> AbstractContextManager[Path]:
        return self.ledger.open_staging_directory()

    def get_today(self) -> date:
        return self.settings.get_day(self.ledger.clock())

    def list_source_files(self, pattern: str) -> list[SourceFile]:
        """Return the user's input files that a glob matches."""
        return self.ledger.file_lister.list_files(pattern)

    def fetch_files(self, files: Iterable[DataFile], directory: Path) -> list[Path]:
        """Return a local path for each file, downloading into `directory` if the ledger is in S3.

        Raises:
            DamagedFileError: If a file is missing, or fails its checksum.
        """
        local_files = []
        for file in files:
            with self._translate_read_errors(file):
                local_files += self.ledger.object_store.fetch_files([file.path], directory)
                if not checksums.has_checksum(local_files[-1], file):
                    raise self._make_damage_error(file, checksums.CHANGED)
        return local_files

    def read_bytes(self, file: DataFile) -> bytes:
        """Return the file's content, or raise DamagedFileError if it is missing or fails its checksum."""
        with self._translate_read_errors(file), self.ledger.object_store.open_file(file.path) as stream:
            content = stream.read(file.size_bytes + 1)
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise self._make_damage_error(file, checksums.CHANGED)
        return content

    def read_table(self, file: DataFile, columns: list[str] | None = None) -> pa.Table:
        """Return the file's rows, or raise DamagedFileError if it is missing or fails its checksum."""
        # Copied into Arrow's memory: Arrow's threads outlive the read, and would crash on a Python buffer at exit.
        buffer = pa.BufferOutputStream()
        buffer.write(self.read_bytes(file))
        return pq.ParquetFile(buffer.getvalue()).read(columns)

    @contextmanager
    def _translate_read_errors(self, file: DataFile) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with self.ledger.database.connect() as connection:
                removals = tables.file_removals.c
                removing_commit = connection.scalar(select(removals.commit).where(removals.path == file.path))
            if removing_commit:
                raise StorageError(
                    f"commit {removing_commit} replaced {file.path} while it was being read; retry the command"
                ) from None
            if isinstance(error, FileNotFoundError):
                raise self._make_damage_error(file, checksums.MISSING) from None
            raise StorageError(f"cannot read {file.path}: {error.strerror or error}") from None

    def _make_damage_error(self, file: DataFile, problem: str) -> checksums.DamagedFileError:
        remedy = checksums.describe_remedy(self.name, file.day)
        return checksums.DamagedFileError(f"the stored file {file.path} {problem}, so it was not used.\n{remedy}")
