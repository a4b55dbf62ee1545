"""The lazily opened resources of one dataset, which its public objects share.

The *ledger* is the project's store: a SQL catalog and Parquet files. The *repository* is one dataset's access to it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property

from readiness.api.arguments import SnapshotSelection, parse_as_of_time, parse_day_range
from readiness.checks.anomaly_checks import describe_invalid_group_path
from readiness.checks.runner import get_checks
from readiness.common.errors import UsageError
from readiness.config.loading import ProjectConfig, load_config
from readiness.contract import Contract, load_contract
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.storage.catalog import CatalogReader
from readiness.storage.ledger import Ledger
from readiness.storage.repository import DatasetRepository


class DatasetContext:
    def __init__(self, name: str, config: ProjectConfig, get_ledger: Callable[[], Ledger]) -> None:
        self.name, self.config, self.settings = name, config, config.settings.datasets[name]
        self._get_ledger = get_ledger

    @cached_property
    def contract(self) -> Contract:
        """The contract that the settings name. Snapshots use the contract that the last ingest stored."""
        contract = load_contract(self.settings.contract, self.config.paths.directory)
        self.config.validate_tolerances(self.name, [*get_checks(contract), *contract.rule_names])
        self._validate_anomaly_fields(contract)
        return contract

    @cached_property
    def repository(self) -> DatasetRepository:
        tasks = {name: task for name, task in self.config.settings.tasks.items() if task.dataset == self.name}
        return DatasetRepository(self._get_ledger(), self.name, self.settings, tasks)

    def get_today(self) -> date:
        return self.repository.get_today()

    def reload_contract(self) -> None:
        """Pick up an edited contract. An unchanged one stays the same object, and so stays compiled."""
        if load_contract(self.settings.contract, self.config.paths.directory).sha256 != self.contract.sha256:
            del self.contract

    def reload_check_settings(self) -> None:
        """Pick up edited check settings, so that a long-running process does not commit its stale ones."""
        if settings := load_config(self.config.document.path).settings.datasets.get(self.name):
            self.settings = self.repository.settings = self.settings.with_check_keys(settings)

    def _validate_anomaly_fields(self, contract: Contract) -> None:
        for index, text in enumerate(self.settings.anomalies.by):
            if problem := describe_invalid_group_path(contract, text):
                raise self.config.document.make_error(["datasets", self.name, "anomalies", "by", index], problem)

    @contextmanager
    def read_selected_catalog(self, commit: int | None) -> Iterator[CatalogReader]:
        """Yield the catalog at a commit that the caller chose, or raise UsageError if the dataset has none then."""
        with self.repository.read_catalog(commit) as catalog:
            if commit is not None and not 1 <= commit <= catalog.head_commit:
                raise UsageError(f"there is no commit {commit}; the latest is {catalog.head_commit}")
            if commit is not None and not catalog.last_commit:
                raise UsageError(f"commit {commit} is before the first read of {self.name}; nothing was known")
            yield catalog

    @contextmanager
    def open_snapshot(self, selection: SnapshotSelection) -> Iterator[Snapshot]:
        first_day, last_day = parse_day_range(selection, self.get_today, SnapshotSelection)
        as_of_time, commit = parse_as_of_time(selection), selection.get("commit")
        with self.read_selected_catalog(commit) as catalog:
            group_paths = self.settings.anomalies.by if commit is None else ()
            if catalog.contract and any(describe_invalid_group_path(catalog.contract, text) for text in group_paths):
                self._validate_anomaly_fields(self.contract)  # A newer contract may have the field.
            with open_snapshot(
                self.repository,
                catalog,
                catalog.contract or self.contract,
                first_day,
                last_day,
                as_of_time=as_of_time,
                is_pinned=commit is not None,
            ) as snapshot:
                yield snapshot
