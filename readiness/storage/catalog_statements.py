"""The catalog statements that a command runs many times. Building one takes longer than running it.

`CatalogReader.execute` binds their parameters `dataset_name` and `max_commit`. A statement that selects a time
depends on the clock corrections, so a cached function builds it.
"""

from dataclasses import fields
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Select, Table, bindparam, func, select

from readiness.model.ledger_rows import Commit, DataFile, Decision
from readiness.model.read import Read
from readiness.storage import tables
from readiness.storage.clock import ClockCorrections, correct_time_column
from readiness.storage.tables import is_in_parameter

type Statement = Select[*tuple[Any, ...]]

_TIME_COLUMN_KEYS = {"committed_at", "ingested_at", "effective_at", "decided_at", "created_at"}
_commits = tables.commits.c


def select_visible(table: Table, *columns: Any) -> Statement:
    """Select from the dataset's rows up to `max_commit`."""
    is_visible = table.c.dataset == bindparam("dataset_name"), table.c.commit <= bindparam("max_commit")
    return select(*columns).select_from(table).where(*is_visible)


def _list_corrected_columns(
    row_type: type[Commit | DataFile | Decision | Read], table: Table, corrections: ClockCorrections
) -> list[ColumnElement[Any]]:
    columns = [table.c[field.name] for field in fields(row_type)]
    return [
        correct_time_column(column, corrections) if column.key in _TIME_COLUMN_KEYS else column for column in columns
    ]


@lru_cache
def select_rows(row_type: type[Commit | Decision | Read], table: Table, corrections: ClockCorrections) -> Statement:
    """Select the fields of `row_type`, in the order of their reads or commits."""
    statement = select_visible(table, *_list_corrected_columns(row_type, table, corrections))
    return statement.order_by(table.c.get("id", table.c.commit))


@lru_cache
def select_last_commit(corrections: ClockCorrections) -> Statement:
    return select_rows(Commit, tables.commits, corrections).order_by(None).order_by(_commits.commit.desc()).limit(1)


@lru_cache
def select_last_commit_until(corrections: ClockCorrections) -> Statement:
    is_early_enough = correct_time_column(_commits.committed_at, corrections) <= bindparam("timestamp")
    return select(_commits.commit).where(is_early_enough).order_by(_commits.commit.desc()).limit(1)


@lru_cache
def select_commit_times(corrections: ClockCorrections) -> Statement:
    commit_time = correct_time_column(_commits.committed_at, corrections)
    return select(_commits.commit, commit_time).where(is_in_parameter(_commits.commit, "commits"))


@lru_cache
def select_files(corrections: ClockCorrections, *, has_days: bool, has_epoch: bool) -> Statement:
    columns, removals = tables.files.c, tables.file_removals.c
    is_removed = select(1).where(removals.path == columns.path, removals.commit <= bindparam("max_commit")).exists()
    statement = (
        select_visible(tables.files, *_list_corrected_columns(DataFile, tables.files, corrections))
        .where(is_in_parameter(columns.kind, "kinds"), columns.commit > bindparam("after_commit"), ~is_removed)
        .order_by(columns.commit, columns.path)
    )
    if has_days:
        statement = statement.where(is_in_parameter(columns.day, "days"))
    if has_epoch:
        is_in_epoch = func.coalesce(columns.identity_epoch, 0) == bindparam("identity_epoch")
        statement = statement.where((columns.kind != "index") | is_in_epoch)
    return statement


@cache
def select_link_days(column: Column[Any], filter_column: Column[Any]) -> Statement:
    """Select the days in `column` of the links whose `filter_column` is in the parameter `days`."""
    return select_visible(column.table, column).where(is_in_parameter(filter_column, "days")).distinct()


SELECT_HEAD_COMMIT = select(func.max(_commits.commit))
SELECT_LAST_COMMIT_OF_ACTIONS = select_visible(tables.commits, func.max(_commits.commit)).where(
    is_in_parameter(_commits.action, "actions")
)
SELECT_CONTRACTS = select_visible(tables.contracts, *tables.contracts.c["sha256", "body", "parent_sha256"])
SELECT_SETTINGS = (
    select_visible(tables.settings, tables.settings.c.body).order_by(tables.settings.c.commit.desc()).limit(1)
)
SELECT_LAST_READ_ID = select_visible(tables.reads, func.max(tables.reads.c.id))
SELECT_MAX_READ_ID = select(func.max(tables.reads.c.id))
SELECT_CURSORS = select(*tables.cursors.c["subject", "commit", "state"]).filter_by(
    dataset=bindparam("dataset_name"), task=bindparam("task")
)
