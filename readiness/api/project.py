"""`Project`: a directory with a `readiness.yaml`, and the ledger that its datasets share.

The *ledger* is a SQL catalog and Parquet files. Its *audit chain* has one entry for each commit, which includes the
previous entry's hash; the *head* is the last hash. A *read* is one recorded attempt to read a source (a file, stream or
request).
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from readiness.api.dataset import Dataset
from readiness.api.dataset_context import DatasetContext
from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.common.text import format_suggestion
from readiness.common.tuning import DEFAULT_TUNING, Tuning
from readiness.config.loading import find_settings_file, load_config
from readiness.export.publish_verification import list_publish_problems
from readiness.maintenance.deletion import DeletionResult
from readiness.maintenance.erasure import list_datasets_with_fields
from readiness.query.statistics_cache import list_cache_problems
from readiness.storage.audit_log import AuditEntry
from readiness.storage.checksums import DamagedFileError
from readiness.storage.ledger import Clock, Ledger
from readiness.storage.verification import LedgerVerification, verify_ledger

if TYPE_CHECKING:
    from readiness.api.task import Task


def open(
    directory: PathLike | None = None, *, clock: Clock = timestamps.get_current_time, tuning: Tuning = DEFAULT_TUNING
) -> Project:
    """Open a project. The database and the contracts are not touched until a dataset needs them.

    Args:
        directory: The project's directory or settings file. By default, the nearest above the working directory.
        clock: Returns the current time, in microseconds since 1970.
        tuning: Buffer sizes and timeouts.

    Raises:
        SettingsError: If there is no `readiness.yaml`, or it is invalid.
    """
    return Project(find_settings_file(directory), clock, tuning)


class Project(Mapping[str, Dataset]):
    """A mapping from names to datasets."""

    def __init__(
        self, settings_file: Path, clock: Clock = timestamps.get_current_time, tuning: Tuning = DEFAULT_TUNING
    ) -> None:
        config = load_config(settings_file)
        self.settings, self.paths, self.directory = config.settings, config.paths, config.paths.directory
        self._config, self._clock, self._tuning = config, clock, tuning
        self._datasets = {
            name: Dataset(DatasetContext(name, config, lambda: self.ledger)) for name in self.settings.datasets
        }

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.settings, self.directory, self._clock, self._tuning)

    def __getitem__(self, name: str) -> Dataset:
        if name not in self._datasets:
            hint = format_suggestion(name, self) or f"; the project has {', '.join(self)}"
            raise _UnknownDatasetError(f"there is no dataset `{name}`{hint}")
        return self._datasets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._datasets)

    def __len__(self) -> int:
        return len(self._datasets)

    def get_dataset(self, name: str | None = None) -> Dataset:
        """Return a dataset, whose name may be left out if the project has only one."""
        if name is None and len(self) > 1:
            raise UsageError(f"name one of the project's datasets: {', '.join(self)}")
        return self[name if name is not None else next(iter(self))]

    def get_task(self, name: str | None = None) -> Task:
        """Return a prediction task, whose name may be left out if the project has only one."""
        from readiness.api.task import Task

        if not (names := list(self.settings.tasks)):
            raise UsageError("the project has no task; define one under `tasks` in readiness.yaml")
        if name is None and len(names) > 1:
            raise UsageError(f"name one of the project's tasks: {', '.join(names)}")
        if name is not None and name not in names:
            hint = format_suggestion(name, names) or f"; the project has {', '.join(names)}"
            raise UsageError(f"there is no task `{name}`{hint}")
        return Task(name or names[0], self._config, self)

    def get_dataset_of_read(self, read_id: int) -> Dataset:
        if (name := self.ledger.find_dataset_of_read(read_id)) is None:
            raise UsageError(f"there is no read {read_id}; `readiness explain ID` and `readiness audit` show reads")
        return self[name]

    def audit(self, *commits: int) -> list[AuditEntry]:
        """Return the audit entries of `commits`, by default of all, oldest first."""
        return self.ledger.read_audit_entries(commits or None)

    def erase(self, where: str, *, why: str, dry_run: bool = False) -> dict[str, DeletionResult]:
        """Erase from every ingested dataset that has the fields of `where`, as `Dataset.erase` does.

        Returns:
            The results by dataset name. Each dataset has its own commit.

        Raises:
            UsageError: If no ingested dataset has the fields, or `where` is invalid for one that has them.
        """
        names = list_datasets_with_fields((dataset.context.repository for dataset in self.values()), where)
        return {name: self[name].erase(where, why=why, dry_run=dry_run) for name in names}

    def verify(self, head: str | None = None, *, recompute: bool = False) -> LedgerVerification:
        """Check the audit chain, the ledger's tables, every stored file's hash, and the published files.

        Args:
            head: A head hash that was recorded earlier, which the chain must still include.
            recompute: Also compare the cached statistics with newly computed ones.

        Returns:
            The result, whose `ok` is False if there are `problems`.
        """
        result = verify_ledger(self.ledger, head)
        problems = list(result.problems)
        problem_listers = [list_publish_problems, *([list_cache_problems] if recompute else [])]
        for name, dataset in self.items():
            for list_problems in problem_listers:
                try:
                    problems += list_problems(dataset.context.repository)
                except DamagedFileError as error:
                    problems.append(f"the derived files of {name} were not all checked: {str(error).splitlines()[0]}")
        return replace(result, problems=problems)


class _UnknownDatasetError(UsageError, KeyError):
    """A KeyError too, so that `Mapping.get` and `in` work."""

    __str__ = Exception.__str__  # That of KeyError would put the message in quotes.
