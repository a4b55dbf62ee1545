"""A ledger: a catalog database and an object store that belong together, shared by a project's datasets.

The catalog is a SQL database of commits, reads (attempts to read a source) and file metadata. The object store holds
the Parquet files. Both store the ledger's id, so that a mismatched pair is detected.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from readiness.common import timestamps
from readiness.common.errors import RECOVERY_NOTE, StorageError
from readiness.common.tuning import Tuning
from readiness.common.user_paths import expand_user
from readiness.config.file_pattern import S3_SCHEME
from readiness.config.reserved_paths import LEDGER_ID_FILE
from readiness.config.settings import ProjectSettings
from readiness.sources.file_listing import FileLister
from readiness.sources.s3_objects import S3Filesystems
from readiness.storage import audit_log, permissions, tables
from readiness.storage.database import Database
from readiness.storage.object_store import LocalObjectStore, ObjectStore, S3ObjectStore
from readiness.storage.staging import open_staging_directory

Clock = Callable[[], int]  # Returns microseconds since 1970 in UTC.


@contextmanager
def translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        location = f" at {error.filename}" if error.filename else ""
        raise StorageError(f"the storage failed{location}: {error.strerror or error}\n{RECOVERY_NOTE}") from None


def _encode_format_1_settings(settings: ProjectSettings) -> dict[str, str]:
    """Return, by dataset, the current check settings with the checks of storage format 1."""
    check_settings = {name: dataset.check_settings for name, dataset in settings.datasets.items()}
    return {
        name: replace(value, policy=replace(value.policy, checks_version=1)).to_json()
        for name, value in check_settings.items()
    }


class Ledger:
    """Opening a ledger creates or migrates it."""

    def __init__(self, settings: ProjectSettings, project_directory: Path, clock: Clock, tuning: Tuning) -> None:
        self.project_directory, self.clock, self.tuning = project_directory, clock, tuning
        self.s3_filesystems = S3Filesystems(settings.s3)
        source_patterns = [dataset.files for dataset in settings.datasets.values() if dataset.files]
        self.file_lister = FileLister(project_directory, self.s3_filesystems, source_patterns)
        self.database = Database(settings.database.get_secret_value() if settings.database else None, project_directory)
        self.object_store = self.open_object_store(settings.storage, stages_inside=True)
        location = self.object_store.location
        self._storage_directory = None if location.startswith(S3_SCHEME) else Path(location)
        with translate_os_errors():
            self.database.create_sqlite_file(self._storage_directory)
            row = self.database.migrate_schema(_encode_format_1_settings(settings))
            self.id, self.last_format_1_commit = row.id, row.last_format_1_commit
            self.secret = bytes.fromhex(row.secret)
            self._require_matching_object_store()

    def open_object_store(self, location: str, *, stages_inside: bool = False) -> ObjectStore:
        """Return the object store at `location`, which is a directory or an S3 URL.

        With `stages_inside`, as for the ledger's own files, a local store stages files in a subdirectory, and gives
        them the permissions of its root. Otherwise it stages them in a hidden sibling directory, so that readers of an
        export never see incomplete files.
        """
        if location.startswith(S3_SCHEME):
            return S3ObjectStore(location, self.s3_filesystems.get_filesystem(location))
        root = (self.project_directory / expand_user(location)).resolve()
        if stages_inside:
            return LocalObjectStore(root, root / "staging", inherits_mode=True)
        return LocalObjectStore(root, root.with_name(f".{root.name}.staging"))

    @contextmanager
    def open_staging_directory(self) -> Iterator[Path]:
        staging_root = self.object_store.staging_root
        with translate_os_errors():
            permissions.create_directory(staging_root, self._storage_directory or staging_root)
            with open_staging_directory(staging_root) as directory:
                yield directory

    def find_dataset_of_read(self, read_id: int) -> str | None:
        bounded_id = min(abs(read_id), timestamps.MAX_TIMESTAMP)  # A driver raises for an integer beyond 64 bits.
        statement = select(tables.reads.c.dataset).where(tables.reads.c.id == bounded_id)
        with self.database.connect() as connection:
            dataset_name: str | None = connection.scalar(statement)
        return dataset_name

    def read_audit_entries(self, commits: Iterable[int] | None = None) -> list[audit_log.AuditEntry]:
        with self.database.connect() as connection:
            return audit_log.read_entries(connection, commits)

    def _require_matching_object_store(self) -> None:
        """Write the ledger's id to a new object store, and raise if the store has another."""
        if self._read_stored_id() is None:
            with self.database.lock_for_writing() as connection:
                if self._read_stored_id() is None and not connection.execute(select(tables.files).limit(1)).first():
                    with self.open_staging_directory() as directory:
                        (directory / LEDGER_ID_FILE).write_text(self.id)
                        self.object_store.put_files({LEDGER_ID_FILE: directory / LEDGER_ID_FILE})
        if self._read_stored_id() != self.id:
            raise StorageError(
                f"the storage {self.object_store.location} does not belong to this database, so nothing was changed.\n"
                "Check `storage` and `database` in readiness.yaml; they are moved and restored together."
            )

    def _read_stored_id(self) -> str | None:
        try:
            with self.object_store.open_file(LEDGER_ID_FILE) as file:
                return file.read().decode(errors="replace").strip()
        except FileNotFoundError:
            return None
