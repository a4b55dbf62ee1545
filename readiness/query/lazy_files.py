"""Stored files that are downloaded and verified only when a query first needs their local paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import overload

from readiness.model.ledger_rows import DataFile
from readiness.storage.repository import DatasetRepository


@dataclass(frozen=True)
class LazyFiles(Sequence[Path]):
    """The local paths of `files`. Remote files go into `directory`, which must exist for as long as this is used."""

    repository: DatasetRepository
    files: Sequence[DataFile]
    directory: Path

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, index: int) -> Path: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Path]: ...
    def __getitem__(self, index: int | slice) -> Path | Sequence[Path]:
        return self._paths[index]

    @cached_property
    def _paths(self) -> list[Path]:
        return self.repository.fetch_files(self.files, self.directory)
