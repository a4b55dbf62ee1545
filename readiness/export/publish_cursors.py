"""What the catalog records about each location that a dataset has published to.

The *catalog* is the SQL database of commits. A *location* is a local directory or an S3 prefix, with one Parquet file
for each day. A *cursor* is a mutable row of the catalog. The task `publish LOCATION` has one for each day, and one for
the location's status table. For a Delta table the task is `delta LOCATION`, which also has a cursor for the table.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from readiness.common.hashing import hash_file
from readiness.config.file_pattern import S3_SCHEME
from readiness.config.reserved_paths import format_location, resolve_location
from readiness.model.ledger_rows import Cursor
from readiness.storage.catalog import CatalogReader
from readiness.storage.cursor_queries import list_cursor_tasks
from readiness.storage.repository import DatasetRepository

_PARQUET_TASK_PREFIX, _DELTA_TASK_PREFIX = "publish ", "delta "
_STATUS_TABLE_SUBJECT = "status table"
_DELTA_TABLE_SUBJECT = "table"


class PublishLocation(NamedTuple):
    """A path that changes its format is another location."""

    path: str  # The result of `normalize_location`.
    is_delta: bool

    @property
    def task(self) -> str:
        return (_DELTA_TASK_PREFIX if self.is_delta else _PARQUET_TASK_PREFIX) + self.path


class PromotionInputs(msgspec.Struct, frozen=True):
    """What decides which of a day's copies are published in place of those on withheld days."""

    withheld_days: tuple[date, ...]  # Of the days that share records with it.
    last_commit: int  # The last that changed the rows of any day that does.


class PublishedDay(msgspec.Struct, frozen=True, omit_defaults=True):
    """A day's cursor. The field names are stored, so a new field needs a default."""

    commit: int = 0  # Of the snapshot that was published.
    contract_sha256: str = ""
    has_file: bool = False
    file_token: str = ""  # In a Delta table, the random part of the file's name.
    sha256: str | None = None  # Of the file. Storage format 1 did not record it.
    size_bytes: int = 0
    row_count: int = 0
    status: str = ""
    verdict: str = ""  # Empty if the day has not been evaluated, as in storage format 1.
    is_withheld: bool = False
    promotion_inputs: PromotionInputs | None = None
    anomaly_signature: str = ""  # A commit to an earlier day can change it.
    # The two conditions that can change a verdict without a commit.
    is_pending: bool = False
    is_within_retention: bool = True
    is_replacing: bool = False  # A writer began to replace the file, which may be the old one or the new one.
    purged_commit: int = 0  # In a former location, the deletions up to this commit have been applied to the file.

    @classmethod
    def from_cursor(cls, cursor: Cursor) -> PublishedDay:
        if cursor.state.startswith("{"):
            return msgspec.json.decode(cursor.state, type=cls)
        contract_sha256, _, marker = cursor.state.partition(" ")  # Storage format 1.
        return cls(cursor.commit, contract_sha256, has_file=marker == "written")

    def with_file(self, path: Path) -> PublishedDay:
        with path.open("rb") as file:
            return replace(self, has_file=True, sha256=hash_file(file), size_bytes=file.tell())

    def without_file(self) -> PublishedDay:
        return replace(self, has_file=False, file_token="", sha256=None, size_bytes=0, row_count=0)

    def may_have_deleted_records(self, deletion_commit: int) -> bool:
        """Return True if the file may be older than `deletion_commit`, an `erase` or `expire` that changed the day."""
        return (self.has_file or self.is_replacing) and max(self.commit, self.purged_commit) < deletion_commit


class LocationCursors:
    """The cursors of one location, as they were when `load_locations` read them."""

    def __init__(self, location: PublishLocation) -> None:
        self.location = location
        self.days: dict[date, PublishedDay] = {}
        self.status_table: str | None = None  # The path or URL at which it was last written.
        # Of a Delta table: the commit up to which deletions have reached its older files, and a hash of its paths.
        self.table = Cursor()

    @property
    def withheld_days(self) -> set[date]:
        return {day for day, published in self.days.items() if published.is_withheld}

    def list_unvacuumed_days(self, deletion_commits: Mapping[date, int]) -> set[date]:
        """Return the days whose files in earlier versions of a Delta table may still have deleted records."""
        days = self.days if self.location.is_delta else ()
        return {day for day in days if deletion_commits.get(day, 0) > self.table.commit}

    def save_day(self, catalog: CatalogReader, day: date, published: PublishedDay) -> None:
        """The caller holds the write lock."""
        cursor = Cursor(published.commit, msgspec.json.encode(published).decode())
        catalog.set_cursor(self.location.task, str(day), cursor)
        self.days[day] = published

    def save_status_table(self, catalog: CatalogReader, status_table: str) -> None:
        """The caller holds the write lock."""
        catalog.set_cursor(self.location.task, _STATUS_TABLE_SUBJECT, Cursor(state=status_table))
        self.status_table = status_table

    def save_table(self, catalog: CatalogReader, cursor: Cursor) -> None:
        """The caller holds the write lock."""
        catalog.set_cursor(self.location.task, _DELTA_TABLE_SUBJECT, cursor)
        self.table = cursor


def normalize_location(repository: DatasetRepository, location: str) -> str:
    """Return `location` with symlinks resolved. Inside the project it is relative, so that the project can be moved."""
    project_directory = repository.ledger.project_directory.resolve()
    path = resolve_location(location, project_directory)
    if not location.startswith(S3_SCHEME) and Path(path).is_relative_to(project_directory):
        return Path(path).relative_to(project_directory).as_posix()
    return format_location(path)


def get_current_location(repository: DatasetRepository) -> PublishLocation | None:
    """Not cached, since `publish` may be a symlink that changes during a long-running process."""
    if not (publish := repository.settings.publish):
        return None
    return PublishLocation(normalize_location(repository, publish.path), publish.format == "delta")


def load_locations(repository: DatasetRepository, catalog: CatalogReader) -> dict[PublishLocation, LocationCursors]:
    """Return the cursors of each location that the dataset has ever published to."""
    tasks = defaultdict(list)  # Storage format 1 named a task by the text of the setting.
    for prefix in (_PARQUET_TASK_PREFIX, _DELTA_TASK_PREFIX):
        for task in list_cursor_tasks(catalog, prefix):
            path = normalize_location(repository, task.removeprefix(prefix))
            tasks[PublishLocation(path, prefix == _DELTA_TASK_PREFIX)].append(task)
    locations = {}
    for location, location_tasks in tasks.items():
        cursors = locations[location] = LocationCursors(location)
        for task in sorted(location_tasks, key=location.task.__eq__):  # The normalized one takes precedence.
            for subject, cursor in catalog.get_cursors(task).items():
                if subject == _STATUS_TABLE_SUBJECT:
                    cursors.status_table = cursor.state
                elif subject == _DELTA_TABLE_SUBJECT:
                    cursors.table = cursor
                else:
                    cursors.days[date.fromisoformat(subject)] = PublishedDay.from_cursor(cursor)
    return locations


def load_location(repository: DatasetRepository, catalog: CatalogReader, location: PublishLocation) -> LocationCursors:
    return load_locations(repository, catalog).get(location) or LocationCursors(location)
