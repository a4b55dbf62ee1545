"""The catalog queries by which a post-commit task finds its unfinished work.

The catalog is the SQL database of commits and file metadata. A cursor is a row in it that stores how far a task has
processed one subject, such as a day (a partition).
"""

from datetime import date

from sqlalchemy import bindparam, func, select

from readiness.storage import tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.catalog_statements import select_visible

_invalidations = tables.day_invalidations.c
_SELECT_DELETIONS = select_visible(tables.commits, tables.commits.c.commit).where(
    tables.commits.c.action.in_(("erase", "expire"))
)
_SELECT_DELETION_COMMITS = (
    select(_invalidations.day, func.max(_invalidations.commit))
    .filter_by(dataset=bindparam("dataset_name"))
    .where(_invalidations.commit.in_(_SELECT_DELETIONS), _invalidations.affects_rows)
    .group_by(_invalidations.day)
)


def list_cursor_tasks(catalog: CatalogReader, prefix: str) -> list[str]:
    """Return the names that start with `prefix` of the dataset's tasks that have cursors."""
    columns = tables.cursors.c
    statement = select(columns.task).where(columns.dataset == catalog.dataset_name, columns.task.startswith(prefix))
    return sorted(catalog.connection.scalars(statement.distinct()))


def get_deletion_commits(catalog: CatalogReader) -> dict[date, int]:
    """Return, by day, the last `erase` or `expire` commit that deleted any of its records, up to `head_commit`."""
    return dict(catalog.execute(_SELECT_DELETION_COMMITS, max_commit=catalog.head_commit).all())


def list_invalidating_commits(catalog: CatalogReader, day: date, after_commit: int) -> list[int]:
    """Return the commits after `after_commit` that may have changed the report of `day`."""
    statement = select_visible(tables.day_invalidations, _invalidations.commit)
    statement = statement.where(_invalidations.day == day, _invalidations.commit > after_commit)
    return list(catalog.execute(statement).scalars())
