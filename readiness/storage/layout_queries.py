"""Catalog queries for the lookup of ids and for the merging of small files.

The catalog is the SQL database of commits and file metadata. A token identifies a read (one attempt to read a source),
and an index file has one row for each validated line. Data is partitioned by day.
"""

from collections.abc import Iterable
from datetime import date

from sqlalchemy import func, select

from readiness.storage import tables
from readiness.storage.catalog import CatalogReader


def get_days_by_token(catalog: CatalogReader, read_tokens: Iterable[int]) -> dict[int, date]:
    columns = tables.reads.c
    statement = select(columns.token, columns.day).where(
        tables.is_in(columns.token, read_tokens), columns.commit <= catalog.max_commit
    )
    return dict(catalog.connection.execute(statement).all())


def list_days_with_index_files(catalog: CatalogReader, last_commit: int, min_file_count: int) -> list[date]:
    """Return the days that still have at least `min_file_count` index files from up to `last_commit`, latest first."""
    columns = tables.files.c
    statement = (
        select(columns.day)
        .where(columns.dataset == catalog.dataset_name, columns.kind == "index", columns.commit <= last_commit)
        .where(~select(1).where(tables.file_removals.c.path == columns.path).exists())
        .group_by(columns.day)
        .having(func.count() >= min_file_count)
        .order_by(columns.day.desc())
    )
    return list(catalog.connection.scalars(statement))
