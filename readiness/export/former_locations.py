"""Remove erased and expired records from the locations that a dataset no longer publishes to.

A *location* is a local directory or an S3 prefix, with one Parquet file for each day. A former one only loses rows: it
never receives records that arrived after `publish` was changed. *Index files* have one row for each ingested line, with
the digest of its content, and mark the deleted ones.
"""

import logging
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from readiness.common.errors import StorageError
from readiness.common.output_files import write_parquet
from readiness.export.delta_directory import DeltaDirectory, open_publish_directory
from readiness.export.delta_table import PublishedTable
from readiness.export.publish_cursors import (
    LocationCursors,
    PublishLocation,
    get_current_location,
    load_location,
    load_locations,
)
from readiness.export.publish_lock import run_under_publish_lock
from readiness.export.status_table import StatusTable, get_status_table_path
from readiness.storage.catalog import CatalogReader
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.duckdb_session import open_session
from readiness.storage.repository import DatasetRepository

logger = logging.getLogger(__name__)


def purge_former_locations(repository: DatasetRepository) -> None:
    """Apply the deletions that each former location lacks.

    Raises:
        StorageError: If a location cannot be read or written, after the other locations have been purged.
    """
    with repository.read_catalog() as catalog:
        deletion_commits = get_deletion_commits(catalog)  # First, since any later file is newer than these commits.
        locations = load_locations(repository, catalog) if deletion_commits else {}
    if current_location := get_current_location(repository):
        locations.pop(current_location, None)
    problems = []
    for location, cursors in locations.items():
        try:
            days = list_unpurged_days(cursors, deletion_commits)
            if not location.is_delta:
                for day in days:
                    run_under_publish_lock(repository, _purge_day, repository, location, day)
            elif days or cursors.list_unvacuumed_days(deletion_commits):
                run_under_publish_lock(repository, _purge_table, repository, location)
        except StorageError as error:
            cause = str(error).partition("\n")[0]
            problems.append(
                f"{location.path}, where {repository.name} was published, may have deleted records: {cause}"
            )
    if problems:
        raise StorageError("\n".join([*problems, "The ledger is up to date. Fix the cause, and run any ingest."]))


def list_unpurged_days(cursors: LocationCursors, deletion_commits: Mapping[date, int]) -> list[date]:
    return [
        day
        for day, published in sorted(cursors.days.items())
        if published.may_have_deleted_records(deletion_commits.get(day, 0))
    ]


def _purge_table(catalog: CatalogReader, repository: DatasetRepository, location: PublishLocation) -> None:
    directory = DeltaDirectory(repository, location.path)
    directory.delete_temporary_files()
    if not any(map(directory.parse_path, directory.object_store.list_paths(""))):
        return  # The cursors stay, as for a missing file.
    table, cursors = PublishedTable(repository, location.path), load_location(repository, catalog, location)
    table.discard_uncommitted_files(cursors)
    for day in list_unpurged_days(cursors, get_deletion_commits(catalog)):
        _purge_day(catalog, repository, location, day)
    table.commit_files(catalog, load_location(repository, catalog, location), schema=None)


def _purge_day(catalog: CatalogReader, repository: DatasetRepository, location: PublishLocation, day: date) -> None:
    cursors, directory = load_location(repository, catalog, location), open_publish_directory(repository, location)
    published = cursors.days[day]
    path = directory.get_path(day, published)
    directory.delete_temporary_files()
    # A missing file keeps its cursor, since it may be on a volume that is mounted again later.
    if day not in list_unpurged_days(cursors, get_deletion_commits(catalog)) or not directory.has_file(day, published):
        return
    purged = replace(published, purged_commit=catalog.max_commit, is_replacing=False)
    is_own_file = directory.is_own_partition(day, published)
    if is_own_file and not directory.is_damaged(day, published):
        with repository.open_staging_directory() as staging_directory:
            staged_file = staging_directory / "day"
            (local_file,) = directory.object_store.fetch_files([path], staging_directory)
            row_count = _write_remaining_rows(repository, catalog, day, local_file, staged_file)
            directory.replace_partition(cursors, day, staged_file, replace(purged, row_count=row_count))
    else:
        if is_own_file:
            directory.object_store.delete_file(path)
            logger.warning(
                "Deleted %s, which was damaged and may have had deleted records", directory.format_path(day, published)
            )
        with repository.lock_catalog() as locked_catalog:
            cursors.save_day(locked_catalog, day, purged.without_file())
    if cursors.status_table and cursors.status_table != get_status_table_path(repository):
        table = StatusTable(repository, cursors.status_table)
        if not table.find_damage():
            table.write(cursors)


def _write_remaining_rows(
    repository: DatasetRepository, catalog: CatalogReader, day: date, local_file: Path, staged_file: Path
) -> int:
    """Copy the rows of the published `local_file` whose content the ledger still has, and return their number."""
    # The file may have the digests of an earlier `duplicates`.
    index_files = repository.fetch_files(catalog.list_files("index", days=[day], all_epochs=True), staged_file.parent)
    with open_session() as session:
        session.create_parquet_view("index_rows", index_files)
        session.create_parquet_view("published_rows", [local_file], schema=None)
        deleted_digests = session.fetch_table(
            """select _rd_digest from published_rows
               except select lower(hex(digest)) from index_rows where deleted is null"""
        )["_rd_digest"].combine_chunks()

    def filter_row_groups(parquet_file: pq.ParquetFile) -> Iterator[pa.Table]:
        for index in range(parquet_file.num_row_groups):
            rows = parquet_file.read_row_group(index)
            yield rows.filter(pc.invert(pc.is_in(rows["_rd_digest"], deleted_digests)))

    with pq.ParquetFile(local_file) as parquet_file, staged_file.open("wb") as file:
        return write_parquet(file, parquet_file.schema_arrow, filter_row_groups(parquet_file))
