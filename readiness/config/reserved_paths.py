"""The locations that a project reads or maintains, and the check that its settings keep them apart.

These locations are *reserved*: no output may overwrite them. The *ledger* is the project's store of ingested data:
Parquet files under `storage`, and the SQL `database`. A `publish` directory holds an exported copy of a dataset.
"""

import glob
import operator
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from readiness.common.compression import DECOMPRESSORS
from readiness.common.documents import Document, DocumentPath, FrozenModel
from readiness.common.user_paths import expand_user
from readiness.config.file_pattern import S3_SCHEME, make_any_day_glob, split_glob

DEFAULT_STORAGE = ".readiness"
DEFAULT_DATABASE_URL = "sqlite:///.readiness/ledger.sqlite"
LEDGER_ID_FILE = "ledger-id"
# Patterns are tested against these example names, to find those that would read the product's own files as input.
EXAMPLE_PARTITION_FILE = "rd_day=2026-09-01/data.parquet"
_EXAMPLE_DELTA_FILES = ("rd_day=2026-09-01/0123-4567.parquet", "_delta_log/00000000000000000000.json")
_EXAMPLE_LEDGER_FILE = "2026-09-01/rows-1-0123456789abcdef.parquet"
_EXAMPLE_STAGED_FILE = "0123456789abcdef/index.parquet"
_STATUS_TABLE_SUFFIX = ".status.parquet"
_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///([^?]+)")


def expand_publish_shorthand(value: object) -> object:
    """`publish: P` means `publish: {path: P}`."""
    if isinstance(value, str):
        return {"path": value} if value else None
    return value


class _PublishPathSettings(FrozenModel):
    path: str
    format: str | None = None
    status: str | None = None


class _DatasetPathSettings(FrozenModel):
    contract: str | None = None
    files: str | None = None
    publish: Annotated[_PublishPathSettings | None, BeforeValidator(expand_publish_shorthand)] = None
    totals: str | None = None
    trusted_keys: tuple[str, ...] = ()


class _PathSettings(FrozenModel):
    """The keys of `readiness.yaml` that name locations. Other keys are not validated."""

    storage: str = DEFAULT_STORAGE
    database: str | None = None
    datasets: dict[str, _DatasetPathSettings] = Field(default_factory=dict)


@dataclass(frozen=True)
class ReservedPath:
    """A file, or a directory with everything below it."""

    description: str  # Completes "the path overlaps ...".
    path: PurePosixPath  # With symlinks resolved.
    setting: DocumentPath = ()
    example_files: tuple[str, ...] = ()  # Relative paths of files that the product writes there.

    def overlaps(self, other: ReservedPath) -> bool:
        """Return True if one path is a prefix of the other. `is_relative_to` is too slow for every pair of paths."""
        return all(map(operator.eq, self.path.parts, other.path.parts, strict=False))


@dataclass(frozen=True)
class ReservedPattern:
    """Every file that a dataset's `files` setting matches on some day, whether or not it exists yet."""

    description: str
    root: PurePosixPath  # The directory above the first wildcard, with symlinks resolved.
    relative_glob: str

    def overlaps(self, other: ReservedPath) -> bool:
        candidates = (other.path, *(other.path / name for name in other.example_files))
        return self.root.is_relative_to(other.path) or any(map(self.matches, candidates))

    def matches(self, path: PurePosixPath) -> bool:
        return path.is_relative_to(self.root) and bool(self._regex.match(str(path.relative_to(self.root))))

    @cached_property
    def globs(self) -> list[str]:
        """The relative glob, and its variants for compressed files."""
        return [self.relative_glob + suffix for suffix in ("", *DECOMPRESSORS)]

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile("|".join(glob.translate(pattern, recursive=True) for pattern in self.globs))


@dataclass(frozen=True)
class ProjectPaths:
    """The reserved locations of one project."""

    directory: Path
    inputs: list[ReservedPath]
    patterns: list[ReservedPattern]
    ledger: list[ReservedPath]
    publish_directories: list[ReservedPath]  # And their status tables.
    contracts: dict[str, str]  # The `contract` setting, by dataset name.

    @classmethod
    def from_settings(cls, document: Document, data: Any) -> ProjectPaths:
        """Collect the locations from `data`, the content of `document` with environment variables expanded."""
        settings, directory = document.parse_model(_PathSettings, data), document.path.absolute().parent
        inputs = [
            ReservedPath(f"the project's {name}", resolve_location(name, directory))
            for name in (document.path.name, "workspace.yaml", "dagster.yaml")
        ]
        patterns, publish_directories = [], list[ReservedPath]()
        for name, dataset in settings.datasets.items():
            for key, location in _list_dataset_inputs(dataset, directory):
                inputs.append(_reserve(("datasets", name, key), resolve_location(location, directory)))
            if dataset.files:
                patterns.append(_reserve_pattern(f"`datasets.{name}.files`", dataset.files, directory))
            if dataset.publish:
                publish_directories += _list_publish_paths(("datasets", name, "publish"), dataset.publish, directory)
        contracts = {name: dataset.contract for name, dataset in settings.datasets.items() if dataset.contract}
        ledger = list(_list_ledger_paths(settings, directory))
        return cls(directory, inputs, patterns, ledger, publish_directories, contracts)

    def require_no_overlap(self, document: Document) -> None:
        """Raise the document's error if a location that the product writes overlaps any other."""
        written = [*self.ledger, *self.publish_directories]
        inputs: list[ReservedPath | ReservedPattern] = [*self.inputs, *self.patterns]
        for other, reserved in (*product(inputs, written), *combinations(written, 2)):
            if other.overlaps(reserved):
                raise document.make_error(
                    reserved.setting,
                    f"{reserved.description} overlaps {other.description} at {format_location(reserved.path)}, "
                    "where readiness writes and deletes files; give them separate directories",
                )


def resolve_location(location: str, directory: Path) -> PurePosixPath:
    """Return a form of a local path or an S3 URL in which two spellings of one location are equal."""
    if location.startswith(S3_SCHEME):
        return PurePosixPath(location)
    return PurePosixPath(os.path.realpath(directory / expand_user(location)))


def format_location(path: PurePosixPath) -> str:
    return re.sub("^s3:/", S3_SCHEME, str(path))


def get_default_status_table(publish_path: str) -> str | None:
    """Return the path of the status table beside a `publish` directory, or None for the root of a bucket."""
    if not publish_path.startswith(S3_SCHEME):
        return posixpath.normpath(publish_path) + _STATUS_TABLE_SUFFIX
    url = publish_path.rstrip("/")
    return url + _STATUS_TABLE_SUFFIX if "/" in url.removeprefix(S3_SCHEME) else None


def _reserve(setting: DocumentPath, path: PurePosixPath, *example_files: str) -> ReservedPath:
    return ReservedPath(f"`{'.'.join(map(str, setting))}`", path, setting, example_files)


def _reserve_pattern(description: str, files: str, directory: Path) -> ReservedPattern:
    root, relative_glob = split_glob(make_any_day_glob(files))
    return ReservedPattern(description, resolve_location(root, directory), relative_glob)


def _list_dataset_inputs(dataset: _DatasetPathSettings, directory: Path) -> Iterator[tuple[str, str]]:
    if dataset.contract:
        # A contract's directory may hold anything else, so only its entry file is reserved.
        path = directory / expand_user(dataset.contract)
        if path.exists():
            yield "contract", f"{dataset.contract}/contract.yaml" if path.is_dir() else dataset.contract
    if dataset.totals:
        yield "totals", dataset.totals
    for key_file in dataset.trusted_keys:
        yield "trusted_keys", key_file


def _list_publish_paths(
    setting: DocumentPath, publish: _PublishPathSettings, directory: Path
) -> Iterator[ReservedPath]:
    example_files = _EXAMPLE_DELTA_FILES if publish.format == "delta" else (EXAMPLE_PARTITION_FILE,)
    yield _reserve(setting, resolve_location(publish.path, directory), *example_files)
    if status_table := publish.status or get_default_status_table(publish.path):
        yield _reserve((*setting, "status"), resolve_location(status_table, directory))


def _list_ledger_paths(settings: _PathSettings, directory: Path) -> Iterator[ReservedPath]:
    """Only the ledger's own entries are reserved: `storage` may be a directory or a bucket with other data."""
    entries = {LEDGER_ID_FILE: (), "staging": (_EXAMPLE_STAGED_FILE,)}
    entries |= {f"data/{name}": (_EXAMPLE_LEDGER_FILE,) for name in settings.datasets}
    for entry, example_files in entries.items():
        yield _reserve(("storage",), resolve_location(f"{settings.storage}/{entry}", directory), *example_files)
    if sqlite_url := _SQLITE_URL.match(settings.database or DEFAULT_DATABASE_URL):
        database_file = resolve_location(sqlite_url[1], directory)
        for suffix in ("", "-wal", "-shm", "-journal"):
            yield _reserve(("database",), PurePosixPath(f"{database_file}{suffix}"))
    yield ReservedPath("Dagster's history", resolve_location(f"{DEFAULT_STORAGE}/dagster", directory))
