"""A task together with the state of the ledger in which all its datasets are read."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta

from readiness.common.documents import Document
from readiness.common.timestamps import MAX_TIMESTAMP, get_day_end
from readiness.config.task_settings import TaskSettings
from readiness.contract import Contract
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.storage.repository import DatasetRepository


@dataclass(frozen=True)
class TaskView:
    """Times are microseconds since 1970 in UTC."""

    name: str
    settings: TaskSettings
    document: Document  # `readiness.yaml`, for errors with line numbers.
    repositories: Mapping[str, DatasetRepository]  # These two are by dataset name.
    contracts: Mapping[str, Contract]
    commit: int  # 0 for an empty ledger.
    is_pinned: bool  # The caller chose `commit`.
    as_of_time: int | None
    current_time: int  # The earlier of `as_of_time` and the clock or, if pinned, the time of `commit`.
    first_day: date | None  # The range applies to the dataset of the examples only.
    last_day: date | None

    @property
    def holdout_start(self) -> int | None:
        return self.settings.get_holdout_start(self.repositories[self.settings.dataset].settings.zone)

    @property
    def is_latest(self) -> bool:
        """True if the caller selected neither a range nor an earlier snapshot."""
        return not self.is_pinned and (self.as_of_time, self.first_day, self.last_day) == (None, None, None)

    @property
    def has_versions(self) -> bool:
        """True if an example moves to the day of its latest version, so that its day depends on its outcome."""
        return self.contracts[self.settings.dataset].has_versions

    @property
    def decision_range(self) -> tuple[int, int]:
        """The first decision time of the examples, and the time after the last, if they have versions."""
        start, end = -MAX_TIMESTAMP, MAX_TIMESTAMP
        zone = self.repositories[self.settings.dataset].settings.zone
        if self.first_day:
            start = get_day_end(self.first_day - timedelta(days=1), zone)
        if self.last_day:
            end = get_day_end(self.last_day, zone)
        return start, end

    def open_example_snapshot(self, as_of_time: int | None = None) -> AbstractContextManager[Snapshot]:
        """Open the days of the task's `dataset` that can have the selected examples."""
        day_range = () if self.has_versions else (self.first_day, self.last_day)
        return self.open_snapshot(self.settings.dataset, as_of_time, *day_range)

    @contextmanager
    def open_snapshot(
        self,
        dataset_name: str,
        as_of_time: int | None = None,
        first_day: date | None = None,
        last_day: date | None = None,
    ) -> Iterator[Snapshot]:
        """Open a dataset at the view's commit, and by default at its `as_of_time`. Before any read, it is empty."""
        repository, commit = self.repositories[dataset_name], self.commit
        as_of_time = self.as_of_time if as_of_time is None else as_of_time
        if as_of_time is not None:
            with repository.read_catalog(commit) as catalog:
                first_time = catalog.get_first_effective_time()
            if first_time is None or as_of_time < first_time:
                commit, as_of_time = 0, None
        with (
            repository.read_catalog(commit) as catalog,
            open_snapshot(
                repository,
                catalog,
                self.contracts[dataset_name],
                first_day,
                last_day,
                as_of_time=as_of_time,
                is_pinned=self.is_pinned,
            ) as snapshot,
        ):
            yield snapshot

    def locate_errors(self, *location: str | int) -> AbstractContextManager[None]:
        """Re-raise a ValueError from the block as a SettingsError at this key of the task."""
        prefix = f"`{'.'.join(map(str, ('tasks', self.name, *location)))}`: "
        return self.document.locate_errors(("tasks", self.name, *location), prefix)
