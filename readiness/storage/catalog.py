"""Queries of the catalog for one dataset, as of one commit.

The catalog is the SQL database of commits and file metadata. A read is one attempt to read a source; it has a
sequential `id` and a random `token`, and an `idempotency_key` unless the source is a file. A decision is a user's
choice about a read, and a contract is a schema with validation rules. Data is partitioned by day.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from datetime import date
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, CursorResult, Table, delete, func, insert, select

from readiness.contract import Contract
from readiness.contract.bundled_base import is_same_except_bundled_base
from readiness.contract.identity import has_same_identity
from readiness.model.check_settings import CheckSettings
from readiness.model.ledger_rows import Commit, Cursor, DataFile, Decision, FileKind
from readiness.model.read import CHANGES_WITHOUT_RECORDS, REVALIDATION_CHANGES, KnownFile, Read
from readiness.storage import audit_log, expirations, tables
from readiness.storage import catalog_statements as statements
from readiness.storage.catalog_statements import Statement, select_visible
from readiness.storage.clock import ClockCorrections, correct_time_column, list_corrections
from readiness.storage.tables import is_in, reads

# By hash, each contract that the dataset has used, and the hash of the contract that it succeeded.
ContractHistory = dict[str, tuple[Contract, str | None]]

_MAY_HAVE_RECORDS = reads.c.change.not_in(CHANGES_WITHOUT_RECORDS)


class CatalogReader:
    def __init__(self, connection: Connection, dataset_name: str, commit: int | None) -> None:
        self.connection = connection
        self.dataset_name = dataset_name
        # Commit numbers are shared by all datasets.
        self.head_commit: int = connection.scalar(statements.SELECT_HEAD_COMMIT) or 0
        self.max_commit = self.head_commit if commit is None else commit

    def execute(self, statement: Statement, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        """Run a query, with this reader's `dataset_name` and `max_commit` as the defaults of those parameters."""
        scope = {"dataset_name": self.dataset_name, "max_commit": self.max_commit}
        return self.connection.execute(statement, scope | parameters)

    # Commits and contracts

    @cached_property
    def last_commit(self) -> Commit | None:
        row = self.execute(statements.select_last_commit(self.clock_corrections)).first()
        return Commit(*row) if row else None

    @cached_property
    def contract(self) -> Contract | None:
        """The contract of the last commit."""
        return self.contracts[self.last_commit.contract_sha256][0] if self.last_commit else None

    @cached_property
    def contracts(self) -> ContractHistory:
        rows = self.execute(statements.SELECT_CONTRACTS)
        return {sha256: (Contract.from_json(body), parent_sha256) for sha256, body, parent_sha256 in rows}

    @cached_property
    def committed_settings(self) -> CheckSettings | None:
        """The check settings in force. None if no commit has recorded any, as for a dataset without commits."""
        body = self.execute(statements.SELECT_SETTINGS).scalar() or self.get_format_1_settings()
        return CheckSettings.from_json(body) if body else None

    def get_format_1_settings(self) -> str | None:
        """Return, as JSON, the check settings that the dataset had when the ledger was migrated from format 1."""
        statement = select(tables.format_1_settings.c.body).filter_by(dataset=self.dataset_name)
        body: str | None = self.connection.scalar(statement)
        return body

    @cached_property
    def clock_corrections(self) -> ClockCorrections:
        """Those of every dataset. Each time that this class returns has them applied."""
        return list_corrections(self.connection, self.max_commit)

    @property
    def snapshot_commit(self) -> int | None:
        """The last commit that changed the dataset: its own, or a clock correction of its own."""
        if not self.last_commit:
            return None
        commit = self.last_commit.commit
        corrections = (correction for correction in self.clock_corrections if correction.first_commit <= commit)
        return max([commit, *(correction.commit for correction in corrections)])

    def get_contracts_with(self, contract: Contract) -> ContractHistory:
        """Return `contracts` as it would be after a commit under `contract`."""
        parent_sha256 = self.last_commit.contract_sha256 if self.last_commit else None
        for sha256, (stored, _) in self.contracts.items():
            # A rollback to a contract whose bundled base has changed since continues from that contract.
            if sha256 != contract.sha256 and is_same_except_bundled_base(stored, contract):
                parent_sha256 = sha256
        return {contract.sha256: (contract, parent_sha256)} | self.contracts

    def get_last_commit_under_other_contract(self) -> int:
        columns = tables.commits.c
        is_other = columns.contract_sha256 != (self.last_commit and self.last_commit.contract_sha256)
        return self._fetch_value(func.max(columns.commit), tables.commits, is_other) or 0

    def get_last_commit_of_actions(self, *actions: str) -> int:
        return self.execute(statements.SELECT_LAST_COMMIT_OF_ACTIONS, actions=actions).scalar() or 0

    def get_last_commit_before_format(self, storage_format: int) -> int:
        columns = tables.commits.c
        is_earlier = func.coalesce(columns.format, 1) < storage_format
        return self._fetch_value(func.max(columns.commit), tables.commits, is_earlier) or 0

    def get_last_commit_until(self, timestamp: int) -> int:
        """Return the last commit of any dataset whose time is not after `timestamp`, or 0."""
        statement = statements.select_last_commit_until(self.clock_corrections)
        return self.execute(statement, timestamp=timestamp).scalar() or 0

    def get_commit_times(self, commits: Collection[int]) -> dict[int, int]:
        statement = statements.select_commit_times(self.clock_corrections)
        return dict(self.execute(statement, commits=list(commits)).all()) if commits else {}

    def get_head_commit_time(self) -> int:
        return self.get_commit_times([self.head_commit]).get(self.head_commit, 0)

    def read_audit_entries(self, commits: Iterable[int]) -> list[audit_log.AuditEntry]:
        return audit_log.read_entries(self.connection, commits)

    def get_audit_hash(self, commit: int) -> str | None:
        return audit_log.get_entry_hash(self.connection, commit)

    # Identity epochs. Each `rekey` commit, which changes the contract's `id` or `duplicates`, starts the next one.

    @property
    def identity_epoch(self) -> int:
        return len(self._rekey_commits)

    def get_identity_epoch(self, commit: int) -> int:
        return bisect_right([rekey_commit.commit for rekey_commit in self._rekey_commits], commit)

    @cached_property
    def epoch_contracts(self) -> list[Contract]:
        """The first contract of each identity epoch."""
        first_contracts = [contract for contract, parent_sha256 in self.contracts.values() if not parent_sha256]
        return first_contracts + [self.contracts[commit.contract_sha256][0] for commit in self._rekey_commits]

    @cached_property
    def _rekey_commits(self) -> list[Commit]:
        contracts = [contract for contract, _ in self.contracts.values()]
        if all(has_same_identity(contract, contracts[0]) for contract in contracts):  # No index covers `action`.
            return []
        statement = statements.select_rows(Commit, tables.commits, self.clock_corrections).filter_by(action="rekey")
        return [Commit(*row) for row in self.execute(statement)]

    def get_epoch_start_time(self) -> int:
        """Return the time of the last `rekey` commit, or 0."""
        return self._rekey_commits[-1].committed_at if self._rekey_commits else 0

    # Reads

    def get_read(self, read_id: int) -> Read | None:
        return next(iter(self.fetch_reads(reads.c.id == read_id)), None)

    def get_max_read_id(self) -> int:
        """Return the highest read id of any dataset."""
        return self.connection.scalar(statements.SELECT_MAX_READ_ID) or 0

    def get_last_read_id(self, day: date | None) -> int:
        """Return the id of the last read of `day` or, without a day, of any file."""
        in_scope = reads.c.day == day if day else reads.c.idempotency_key.is_(None)
        return self.execute(statements.SELECT_LAST_READ_ID.where(in_scope)).scalar() or 0

    def list_reads_of_source(self, source_id: int) -> list[Read]:
        return self.fetch_reads(reads.c.source_id == source_id)

    def list_reads_of_days(self, days: Collection[date]) -> list[Read]:
        """Return every read, on any day, of each source that was read on one of `days`."""
        source_ids = select_visible(reads, reads.c.source_id).where(is_in(reads.c.day, days))
        return self.fetch_reads(reads.c.source_id.in_(source_ids))

    def list_reads_with_records(self, days: Collection[date] | None = None) -> list[Read]:
        return self.fetch_reads(_MAY_HAVE_RECORDS, *([] if days is None else [is_in(reads.c.day, days)]))

    def list_reads_with_keys(self, idempotency_keys: Collection[str]) -> list[Read]:
        return self.fetch_reads(is_in(reads.c.idempotency_key, idempotency_keys))

    def get_checkpoint_read(self, checkpoint_prefix: str) -> Read | None:
        """Return the latest read whose stream checkpoint starts with the prefix."""
        has_prefix = reads.c.checkpoint.startswith(checkpoint_prefix)
        return next(iter(self._fetch_newest_reads(has_prefix, limit=1)), None)

    def list_checkpoint_reads(self, checkpoint_prefix: str, before_id: int, limit: int) -> list[Read]:
        """Return, newest first, the reads before `before_id` whose stream checkpoint starts with the prefix."""
        conditions = reads.c.checkpoint.startswith(checkpoint_prefix), reads.c.id < before_id
        return self._fetch_newest_reads(*conditions, limit=limit)

    def list_known_files(self, day: date | None) -> list[KnownFile]:
        """Return the files that were read on `day` or, without a day, every file that still exists."""
        scope = [reads.c.idempotency_key.is_(None), reads.c.change != "replayed"]
        if day:
            scope.append(reads.c.day == day)
        latest_reads = [read for read in self._fetch_latest_reads(*scope) if day or read.change != "gone"]
        resumable_reads = {read.source_id: read for read in latest_reads if read.resume_sha256}
        if other_ids := [read.source_id for read in latest_reads if not read.resume_sha256]:
            scope += [is_in(reads.c.source_id, other_ids), reads.c.resume_sha256.is_not(None)]
            resumable_reads |= {read.source_id: read for read in self._fetch_latest_reads(*scope)}
        return [KnownFile(read, resumable_reads.get(read.source_id)) for read in latest_reads]

    def find_expired_generations(self, day: date | None, cutoff: int | None) -> frozenset[int]:
        return expirations.find_expired_generations(self.connection, self.dataset_name, day, cutoff)

    def get_applied_cutoffs(self, target_reads: Collection[Read]) -> dict[int, int]:
        """Return, by token, the time before which a read's records have expired or were too old on arrival."""
        return {
            token: cutoff
            for day in {read.day for read in target_reads if read.day}
            for token, cutoff, _ in expirations.list_applied_cutoffs(
                self.connection, self.dataset_name, day, (read for read in target_reads if read.day == day)
            )
        }

    def list_decisions(self) -> list[Decision]:
        """Return the user's decisions in commit order, including the withdrawals that were undone."""
        return sorted(self._decisions, key=lambda decision: decision.commit)

    @cached_property
    def _decisions(self) -> list[Decision]:
        return [
            Decision(*row)
            for table in (tables.decisions, tables.withdrawals)
            for row in self.execute(statements.select_rows(Decision, table, self.clock_corrections))
        ]

    # Days

    def get_first_day(self) -> date | None:
        first_day: date | None = self._fetch_value(func.min(reads.c.day), reads)
        return first_day

    def get_first_effective_time(self) -> int | None:
        effective_at = correct_time_column(reads.c.effective_at, self.clock_corrections)
        first_time: int | None = self._fetch_value(func.min(effective_at), reads)
        return first_time

    def get_days_of_source(self, source_id: int) -> set[date]:
        return self._fetch_distinct(reads.c.day, reads.c.source_id == source_id)

    def get_days_with_records(self, source_ids: Iterable[int]) -> set[date]:
        return self._fetch_distinct(reads.c.day, is_in(reads.c.source_id, source_ids), _MAY_HAVE_RECORDS)

    def get_linked_days(self, days: Collection[date]) -> set[date]:
        """Return the days that the statuses of `days` depend on, because they share a record's id or digest."""
        return self._follow_links(days, assume_corrected=False)

    def get_days_sharing_keys(self, days: Collection[date]) -> set[date]:
        """Return every day that shares an id or a digest with `days`, and perhaps some others."""
        return self._follow_links(days, assume_corrected=True)

    def get_two_way_links(self, days: Collection[date]) -> set[date]:
        return self._fetch_link_days(tables.day_links.c.other_day, tables.day_links.c.day, days)

    def get_repeated_days(self, days: Collection[date]) -> set[date]:
        """Return the earlier days whose records `days` repeat."""
        return self._fetch_link_days(tables.repeat_links.c.first_day, tables.repeat_links.c.day, days)

    def _follow_links(self, days: Collection[date], *, assume_corrected: bool) -> set[date]:
        """A day that only repeats records has no link to the other days that repeat them.

        It needs those once a source of the repeated day is corrected, since another copy may then be the first.
        """
        repeated_days = self.get_repeated_days(days)
        linked_days = self.get_two_way_links(days) | repeated_days
        columns = tables.repeat_links.c
        corrected_days = self._fetch_link_days(columns.first_day, columns.first_day, {*days, *linked_days})
        if corrected_days and not assume_corrected:
            revalidated_ids = select_visible(reads, reads.c.source_id).where(reads.c.change.in_(REVALIDATION_CHANGES))
            decided_ids = {decision.source_id for decision in self._decisions}
            is_corrected = is_in(reads.c.source_id, decided_ids) | reads.c.source_id.in_(revalidated_ids)
            corrected_days = self._fetch_distinct(reads.c.day, is_in(reads.c.day, corrected_days), is_corrected)
        if corrected_days:
            linked_days |= self._fetch_link_days(columns.day, columns.first_day, corrected_days)
            linked_days |= self.get_two_way_links(corrected_days & repeated_days)
        return linked_days

    def get_invalidating_commits(self, *, rows_only: bool = False) -> dict[date, int]:
        """Return, by day, the last commit that may have changed its report or, with `rows_only`, its kept rows."""
        columns = tables.day_invalidations.c
        statement = select_visible(tables.day_invalidations, columns.day, func.max(columns.commit))
        if rows_only:
            statement = statement.where(columns.affects_rows)
        commits = dict(self.execute(statement.group_by(columns.day)).all())
        for correction in self.clock_corrections:  # It changes the availability in the days of the corrected commits.
            commits |= {
                day: correction.commit
                for day, commit in commits.items()
                if correction.first_commit <= commit < correction.commit
            }
        return commits

    def get_last_file_read_times(self, first_day: date) -> dict[date, int]:
        """Return, by day, the `start_time` of the last read of its files."""
        is_file_read = [reads.c.day >= first_day, reads.c.idempotency_key.is_(None), reads.c.change != "replayed"]
        last_ids = statements.SELECT_LAST_READ_ID.where(*is_file_read).group_by(reads.c.day)
        return {read.day: read.start_time for read in self.fetch_reads(reads.c.id.in_(last_ids)) if read.day}

    # Data files

    def list_files(
        self, *kinds: FileKind, days: Collection[date] | None = None, after_commit: int = 0, all_epochs: bool = False
    ) -> list[DataFile]:
        """Return the files at `head_commit`, whatever `max_commit` is: a rewrite replaces a file for every snapshot.

        Unless `all_epochs`, the index files are those of the identity epoch at `max_commit`.
        """
        has_epoch = "index" in kinds and not all_epochs
        rows = self.execute(
            statements.select_files(self.clock_corrections, has_days=days is not None, has_epoch=has_epoch),
            max_commit=self.head_commit,
            kinds=kinds,
            days=list(days or ()),
            after_commit=after_commit,
            identity_epoch=self.identity_epoch if has_epoch else None,
        )
        return [DataFile(*row) for row in rows]

    def get_committed_paths(self, days: Collection[date | None] | None = None) -> set[str]:
        """Return the paths of all files that were ever committed on `days`, where None is the day of key files."""
        columns = tables.files.c
        if days is None:
            return self._fetch_distinct(columns.path)
        return set().union(*(self._fetch_distinct(columns.path, columns.day == day) for day in days))

    def get_removed_paths(self, after_commit: int, last_commit: int) -> set[str]:
        columns = tables.file_removals.c
        return self._fetch_distinct(columns.path, columns.commit.between(after_commit + 1, last_commit))

    # Cursors of post-commit tasks. They are mutable, and outside the audit chain.

    def get_cursors(self, task: str) -> dict[str, Cursor]:
        """Return the task's cursors by subject."""
        rows = self.execute(statements.SELECT_CURSORS, task=task)
        return {subject: Cursor(commit, state) for subject, commit, state in rows}

    def set_cursor(self, task: str, subject: str, cursor: Cursor) -> None:
        """Store a cursor. The caller holds the write lock."""
        key = {"dataset": self.dataset_name, "task": task, "subject": subject}
        self.connection.execute(delete(tables.cursors).filter_by(**key))
        self.connection.execute(insert(tables.cursors).values(**key, commit=cursor.commit, state=cursor.state))

    def _fetch_value(self, aggregate: Any, table: Table, *conditions: Any) -> Any:
        return self.execute(select_visible(table, aggregate).where(*conditions)).scalar()

    def _fetch_distinct(self, column: Any, *conditions: Any) -> set[Any]:
        return set(self.execute(select_visible(column.table, column).where(*conditions).distinct()).scalars())

    def _fetch_link_days(self, column: Any, filter_column: Any, days: Iterable[date]) -> set[date]:
        return set(self.execute(statements.select_link_days(column, filter_column), days=list(days)).scalars())

    def fetch_reads(self, *conditions: Any) -> list[Read]:
        statement = statements.select_rows(Read, reads, self.clock_corrections).where(*conditions)
        return [Read(*row) for row in self.execute(statement)]

    def _fetch_newest_reads(self, *conditions: Any, limit: int) -> list[Read]:
        statement = statements.select_rows(Read, reads, self.clock_corrections).where(*conditions)
        return [Read(*row) for row in self.execute(statement.order_by(None).order_by(reads.c.id.desc()).limit(limit))]

    def _fetch_latest_reads(self, *conditions: Any) -> list[Read]:
        latest_ids = statements.SELECT_LAST_READ_ID.where(*conditions).group_by(reads.c.source_id)
        return self.fetch_reads(reads.c.id.in_(latest_ids))
