"""Verify a ledger: its audit chain, its tables against that chain, and its files against their hashes.

A ledger is a SQL database and immutable Parquet files. The audit chain has one entry for each commit, with the hash of
the previous entry and, for each table, the hash of the rows that the commit inserted.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date

import msgspec
from sqlalchemy import Connection, func, select, union

from readiness.common.errors import UsageError
from readiness.storage import audit_log, tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import describe_remedy, find_file_problem
from readiness.storage.file_cleanup import ERASING_ACTIONS
from readiness.storage.ledger import Ledger, translate_os_errors


@dataclass(frozen=True)
class LedgerVerification:
    commits: int
    files: int
    head: str | None  # The hash of the last audit entry.
    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems


class _ChainFields(msgspec.Struct):
    """The keys of an audit entry that link it to the previous entry and to the tables."""

    commit: int
    previous: str | None
    rows: dict[str, str]


def verify_ledger(ledger: Ledger, known_head: str | None = None) -> LedgerVerification:
    """Return the problems found. The chain must include `known_head`, a head hash that was recorded earlier."""
    if known_head is not None and not re.fullmatch("[0-9a-fA-F]{64}", known_head):
        raise UsageError(f"`head` is {known_head!r}; expected 64 hexadecimal digits", parameters=["head"])
    with translate_os_errors(), ledger.database.connect() as connection:
        head_commit = connection.scalar(select(func.max(tables.commits.c.commit))) or 0
        entry_hashes, problems = _verify_chain(connection, head_commit)
        if known_head and known_head.lower() not in entry_hashes:
            problems.append("the chain does not pass through the given head: the history was truncated or rewritten")
        file_count, file_problems = _verify_files(ledger, connection)
        problems += [*file_problems, *_find_erasure_remainders(ledger, connection)]
    return LedgerVerification(len(entry_hashes), file_count, entry_hashes[-1] if entry_hashes else None, problems)


def find_chain_problems(catalog: CatalogReader, days: Collection[date] | None = None) -> list[str]:
    """Verify the audit chain and the tables, and no files.

    With `days`, verify only the commits that a report of those days depends on, and their links to their neighbours.
    The cost then does not grow with the rest of the history.
    """
    commits = None if days is None else _list_commits_of_days(catalog, {*days, *catalog.get_linked_days(days)})
    return _verify_chain(catalog.connection, catalog.head_commit, commits)[1]


def _list_commits_of_days(catalog: CatalogReader, days: Collection[date]) -> set[int]:
    """Return the commits that wrote a row for one of `days` or for the whole dataset, and the latest commit."""
    statements = [select(tables.clock_corrections.c.commit)]
    for table in (tables.contracts, tables.settings, tables.decisions, tables.withdrawals):
        statements.append(select(table.c.commit).where(table.c.dataset == catalog.dataset_name))
    for table in (tables.reads, tables.files, tables.day_invalidations):
        is_in_days = tables.is_in(table.c.day, days)
        statements.append(select(table.c.commit).where(table.c.dataset == catalog.dataset_name, is_in_days))
    return {catalog.head_commit, *catalog.connection.scalars(union(*statements))}


def _verify_chain(
    connection: Connection, head_commit: int, commits: Collection[int] | None = None
) -> tuple[list[str], list[str]]:
    """Return the hashes of the verified entries in order, and the problems. By default all commits are verified."""
    entry_hashes: list[str] = []
    problems = []
    row_hashes: dict[str, dict[int, str]] = defaultdict(dict)  # By table name and commit.
    columns, previous = tables.audit.c, tables.audit.alias("previous_entry")
    statement = (
        select(columns.commit, columns.entry, columns.sha256, previous.c.sha256)
        .outerjoin_from(tables.audit, previous, previous.c.commit == columns.commit - 1)
        .where(columns.commit <= head_commit)
        .order_by(columns.commit)
    )
    if commits is not None:  # The next entry shows an edit after which the hash was updated.
        statement = statement.where(tables.is_in(columns.commit, {*commits, *(commit + 1 for commit in commits)}))
    for commit, entry_json, sha256, previous_sha256 in connection.execute(statement).all():
        if audit_log.hash_entry(entry_json) != sha256:
            problems.append(f"audit entry {commit} was edited")
        try:
            entry = msgspec.json.decode(entry_json, type=_ChainFields)
        except msgspec.DecodeError:
            problems.append(f"audit entry {commit} is not an audit entry")
        else:
            if (entry.commit, entry.previous) != (commit, previous_sha256) or (commit > 1 and not entry.previous):
                problems.append(
                    f"audit entry {commit} does not follow the one before it: one was removed, moved or edited"
                )
            if commits is None or commit in commits:
                for table_name, rows_sha256 in entry.rows.items():
                    row_hashes[table_name][commit] = rows_sha256
        entry_hashes.append(sha256)
    return entry_hashes, [*problems, *_verify_tables(connection, head_commit, commits, row_hashes)]


def _verify_tables(
    connection: Connection, head_commit: int, commits: Collection[int] | None, row_hashes: dict[str, dict[int, str]]
) -> Iterator[str]:
    # A row after `head_commit` belongs either to a commit that was made during the verification, or to none.
    later_commits = select(tables.commits.c.commit).where(tables.commits.c.commit > head_commit)
    audit_commit = tables.audit.c.commit
    unknown_commits = select(audit_commit).where(audit_commit > head_commit, audit_commit.not_in(later_commits))
    for commit in connection.scalars(unknown_commits).all():
        yield f"commit {commit} is in the audit log and not in the ledger"
    for table in tables.HISTORY_TABLES:
        rows_by_commit, keys = defaultdict(list), table.columns.keys()
        statement = select(table).where(table.c.commit.not_in(later_commits))
        if commits is not None:
            statement = statement.where(tables.is_in(table.c.commit, commits))
        try:
            with connection.execute(statement) as result:  # An open SQLite cursor would block commits.
                for values in result:
                    row = dict(zip(keys, values, strict=True))
                    rows_by_commit[row["commit"]].append(row)
        except ValueError, TypeError:
            yield f"the table {table.name} holds a value that no commit wrote"
            continue
        expected_hashes = row_hashes[table.name]
        for commit in sorted(rows_by_commit.keys() | expected_hashes.keys()):
            rows = rows_by_commit.get(commit)
            if not rows or audit_log.hash_rows(table, rows) != expected_hashes.get(commit):
                yield f"the {table.name} of commit {commit} do not match its audit entry"


def _verify_files(ledger: Ledger, connection: Connection) -> tuple[int, list[str]]:
    """Return the number of files that are in use, and their problems."""
    columns, removed_paths = tables.files.c, select(tables.file_removals.c.path)
    statement = select(columns.path, columns.sha256, columns.dataset, columns.day)
    files = connection.execute(statement.where(columns.path.not_in(removed_paths)).order_by(columns.path)).all()
    problems = {
        path: f"the file {path} {problem}. {describe_remedy(dataset_name, day)}"
        for path, sha256, dataset_name, day in files
        if (problem := find_file_problem(ledger.object_store, path, sha256))
    }
    # A writer may have replaced a file since it was listed.
    replaced_paths = set(connection.scalars(removed_paths)) if problems else set()
    return len(files), [problem for path, problem in problems.items() if path not in replaced_paths]


def _find_erasure_remainders(ledger: Ledger, connection: Connection) -> Iterator[str]:
    """Report the files that were replaced up to a dataset's last erasure and still exist, as after a killed `erase`."""
    commits, removals = tables.commits.c, tables.file_removals.c
    last_erasures = select(commits.dataset, func.max(commits.commit)).where(commits.action.in_(ERASING_ACTIONS))
    for dataset_name, commit in connection.execute(last_erasures.group_by(commits.dataset)).all():
        statement = select(removals.path).where(removals.dataset == dataset_name, removals.commit <= commit)
        removed_paths = set(connection.scalars(statement))
        for path in sorted(removed_paths.intersection(ledger.object_store.list_paths(f"data/{dataset_name}"))):
            yield (
                f"the file {path} may have records that commit {commit} erased, and still exists. "
                f"Run that `erase` again, or `readiness ingest {dataset_name}`."
            )
