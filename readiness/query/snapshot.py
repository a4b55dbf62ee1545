"""A snapshot: a range of a dataset's days, as it is now, as it was after a commit, or as it was known at a time.

The catalog is the SQL database of commits and file metadata, and a contract is a schema with validation rules. A read
is one attempt to read a source, such as a file. Resolution computes each record's status (kept, repeat, conflict and so
on). It also needs the linked days, which share a record id with the snapshot's days.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from readiness.common import timestamps
from readiness.common.errors import StorageError, UsageError
from readiness.contract import Contract
from readiness.model.check_settings import CheckSettings
from readiness.model.day_state import DayState
from readiness.model.ledger_rows import DataFile
from readiness.model.read import Read
from readiness.model.withdrawal import Withdrawal
from readiness.query.day_state import get_day_state
from readiness.query.resolution import ResolutionInput
from readiness.query.resolution_input import load_resolution_input
from readiness.query.resolved_records import ResolvedRecords, resolve_statuses
from readiness.query.row_migration import migrate_rows
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository
from readiness.storage.temporary_directories import open_temporary_directory


@dataclass(frozen=True)
class Snapshot:
    repository: DatasetRepository
    catalog: CatalogReader
    contract: Contract  # Rows are returned in its columns.
    settings: CheckSettings
    days: list[date]
    resolution_input: ResolutionInput
    reads_by_day: Mapping[date | None, list[Read]]  # The reads in effect at `as_of_time`. Defaults to an empty list.
    current_time: int  # The time at which days count as pending or over.
    as_of_time: int | None
    is_pinned: bool  # The caller chose the commit.
    directory: Path  # Temporary, for downloaded files.
    staged_row_files: Mapping[int, Path] = field(default_factory=dict)  # By part id, a preview's uncommitted rows.

    @property
    def commit(self) -> int | None:
        return self.catalog.snapshot_commit

    @property
    def source_names(self) -> dict[int, str]:
        """The name of each read's source, by read id."""
        return {read.id: read.source_name for read in self.resolution_input.reads}

    @property
    def withdrawn_read_ids(self) -> set[int]:
        return {withdrawal.read_id for withdrawal in self._active_withdrawals}

    def resolve_statuses(self, *, history: bool = False) -> AbstractContextManager[ResolvedRecords]:
        return resolve_statuses(self.resolution_input, history=history)

    def with_all_copies(self) -> Snapshot:
        """Return a copy that also loads the days that merely repeat these days' records, and so affect no status."""
        linked_days = self.catalog.get_days_sharing_keys(self.days)
        loaded = load_resolution_input(self.repository, self.catalog, self.directory, set(self.days), linked_days)
        day_range, as_of_time = self.resolution_input.day_range, self.resolution_input.as_of_time
        return replace(self, resolution_input=replace(loaded, day_range=day_range, as_of_time=as_of_time))

    def get_day_states(self) -> list[DayState]:
        as_of_time, withdrawals = self.resolution_input.as_of_time, self._active_withdrawals
        decisions = [decision for decision in self.catalog.list_decisions() if decision.decided_at <= as_of_time]
        return [
            get_day_state(day, self.reads_by_day[day], decisions, withdrawals, self.settings, self.current_time)
            for day in self.days
        ]

    def read_part(self, part: int, keys: Sequence[str] | None = None) -> pa.Table:
        """Return the rows file with this part id, migrated to the snapshot's contract.

        With `keys`, other top-level fields may be left out.
        """
        if part not in self._row_files:
            raise StorageError("records were deleted while they were being read; run the command again")
        file = self._row_files[part]
        if keys is not None and file.contract_sha256 == self.contract.sha256:
            return self.repository.read_table(file, list({*keys, "_rd_json", "_rd_ordinal"}))
        rows = self.repository.read_table(file)
        return migrate_rows(rows, file.contract_sha256, self.contract.sha256, self.catalog.contracts)

    @property
    def _active_withdrawals(self) -> list[Withdrawal]:
        as_of_time = self.resolution_input.as_of_time
        return [withdrawal for withdrawal in self.resolution_input.withdrawals if withdrawal.is_active(as_of_time)]

    @cached_property
    def _row_files(self) -> dict[int | None, DataFile]:
        days = {*self.days, *self.catalog.get_days_sharing_keys(self.days)}
        return {file.part: file for file in self.catalog.list_files("rows", days=days)}


@contextmanager
def open_snapshot(
    repository: DatasetRepository,
    catalog: CatalogReader,
    contract: Contract,
    first_day: date | None,
    last_day: date | None,
    *,
    as_of_time: int | None = None,
    is_pinned: bool = False,
) -> Iterator[Snapshot]:
    """Yield the snapshot at the catalog's commit. `is_pinned` also takes the time and the settings from that commit."""
    range_time, settings = repository.ledger.clock(), repository.settings.check_settings
    if is_pinned and (commit := catalog.snapshot_commit):
        range_time, settings = catalog.get_commit_times([commit])[commit], catalog.committed_settings or settings
    current_time = range_time
    if as_of_time is not None:
        require_read_before(catalog, as_of_time)
        current_time, range_time = as_of_time, min(as_of_time, range_time)
    days = list_range_days(settings, catalog, first_day, last_day, range_time)
    with open_temporary_directory() as directory:
        resolution_input = replace(
            load_resolution_input(repository, catalog, directory, set(days), catalog.get_linked_days(days)),
            day_range=(days[0], days[-1]),
            as_of_time=timestamps.MAX_TIMESTAMP if as_of_time is None else as_of_time,
        )
        reads_by_day = defaultdict(list)
        for read in resolution_input.reads:
            if read.effective_at <= resolution_input.as_of_time:
                reads_by_day[read.day].append(read)
        yield Snapshot(
            repository,
            catalog,
            contract,
            settings,
            days,
            resolution_input,
            reads_by_day,
            current_time,
            as_of_time,
            is_pinned,
            directory,
        )


def list_range_days(
    settings: CheckSettings, catalog: CatalogReader, first_day: date | None, last_day: date | None, timestamp: int
) -> list[date]:
    """Return the days of a range, whose ends default to the dataset's `start`, and its `end` or today."""
    today = settings.get_day(timestamp)
    require_ordered_range(first_day, last_day)
    start = first_day or settings.start or catalog.get_first_day() or today
    end = last_day or max(start, min(settings.end or today, today))
    return timestamps.list_days(min(start, end), end)


def require_ordered_range(first_day: date | None, last_day: date | None) -> None:
    if first_day and last_day and last_day < first_day:
        raise UsageError(f"the range ends on {last_day}, before it starts on {first_day}")


def require_read_before(catalog: CatalogReader, as_of_time: int) -> None:
    first_time = catalog.get_first_effective_time()
    if first_time is None or as_of_time < first_time:
        detail = "which has not happened yet"
        if first_time is not None:
            detail = f"at {timestamps.format_timestamp(first_time)}"
        raise UsageError(
            f"{timestamps.format_timestamp(as_of_time)} is before the first read of {catalog.dataset_name}, {detail}; "
            "nothing was known"
        )
