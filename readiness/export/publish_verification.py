"""Find the published files that are missing or damaged, or that may still have deleted records.

A *location* is a local directory or an S3 prefix, with one Parquet file for each day. A *cursor* is the row of the SQL
catalog that records what was published for a day.
"""

from collections.abc import Iterator, Mapping
from datetime import date

from readiness.common.errors import StorageError
from readiness.export.delta_directory import DeltaDirectory, open_publish_directory
from readiness.export.delta_table import PublishedTable, find_unvacuumed_files
from readiness.export.former_locations import list_unpurged_days
from readiness.export.publish_cursors import LocationCursors, get_current_location, load_location, load_locations
from readiness.export.status_table import StatusTable, get_status_table_path
from readiness.storage.cursor_queries import get_deletion_commits
from readiness.storage.repository import DatasetRepository


def list_publish_problems(repository: DatasetRepository) -> list[str]:
    """Check every file of the current location, and the deletions in all locations. This takes no lock."""
    with repository.read_catalog() as catalog:
        deletion_commits, locations = get_deletion_commits(catalog), load_locations(repository, catalog)
    problems: list[str] = []
    for location, cursors in locations.items():
        try:
            problems += _find_unpurged_files(repository, cursors, deletion_commits)
            if location == get_current_location(repository):
                problems += _find_damaged_files(repository, cursors)
                problems += _find_damaged_table(repository, cursors)
        except OSError as error:
            cause = error.strerror or error
            problems.append(f"cannot read {location.path}, where {repository.name} was published: {cause}")
    return problems


def _find_unpurged_files(
    repository: DatasetRepository, cursors: LocationCursors, deletion_commits: Mapping[date, int]
) -> Iterator[str]:
    days = list_unpurged_days(cursors, deletion_commits)
    if not (days or cursors.list_unvacuumed_days(deletion_commits)):
        return
    directory = open_publish_directory(repository, cursors.location)
    paths = find_unvacuumed_files(directory, cursors, deletion_commits) if isinstance(directory, DeltaDirectory) else {}
    for day in days:
        published = cursors.days[day]
        has_own_file = directory.has_file(day, published) and directory.is_own_partition(day, published)
        if has_own_file or directory.has_temporary_file():
            paths[directory.get_path(day, published)] = day
    for path, day in sorted(paths.items()):
        yield (
            f"the published file {directory.object_store.location}/{path} may still have records that commit "
            f"{deletion_commits[day]} deleted; run `readiness ingest {repository.name}` to finish the deletion"
        )


def _find_damaged_table(repository: DatasetRepository, cursors: LocationCursors) -> Iterator[str]:
    if not cursors.table.state:  # No version of a Delta table was ever committed here.
        return
    try:
        table = PublishedTable(repository, cursors.location.path)
    except StorageError as error:
        yield str(error)
        return
    with repository.read_catalog() as catalog:  # A writer may have added a version since `cursors` was loaded.
        latest_cursors = load_location(repository, catalog, cursors.location)
        contract = catalog.contract
    if contract and latest_cursors.table == cursors.table and (damage := table.find_damage(latest_cursors, contract)):
        yield damage


def _find_damaged_files(repository: DatasetRepository, cursors: LocationCursors) -> Iterator[str]:
    directory = open_publish_directory(repository, cursors.location)
    existing_paths, damage_by_day = set(directory.object_store.list_paths("")), {}
    for day, published in sorted(cursors.days.items()):
        if published.has_file and directory.get_path(day, published) not in existing_paths:
            damage_by_day[day] = "missing"
        elif published.has_file and directory.is_damaged(day, published):
            damage_by_day[day] = "damaged"
    with repository.read_catalog() as catalog:  # A writer may have replaced a file since `cursors` was loaded.
        latest_days = load_location(repository, catalog, cursors.location).days
    for day, damage in damage_by_day.items():
        if latest_days.get(day) == cursors.days[day]:
            yield (
                f"the published file {directory.format_path(day, cursors.days[day])} is {damage}; "
                f"run `readiness ingest {repository.name} --day {day}` to rebuild it"
            )
    if cursors.status_table and cursors.status_table == get_status_table_path(repository):
        table = StatusTable(repository, cursors.status_table)
        if table_damage := table.find_damage():
            yield (
                f"the status table {table.display_path} is {table_damage}; "
                f"run `readiness ingest {repository.name}` to rebuild it"
            )
