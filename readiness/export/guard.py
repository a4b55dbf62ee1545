"""Reject an output path that would overwrite an input, a contract, a ledger or another output.

A *ledger* is a project's SQL catalog and Parquet files. A *release* is a signed export directory. A *directory output*
is a Hive-partitioned directory that `export` or the `publish` setting wrote.
"""

import glob
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.config.loading import SETTINGS_FILE_NAME, load_project_paths
from readiness.config.reserved_paths import LEDGER_ID_FILE, ProjectPaths, ReservedPath, ReservedPattern
from readiness.contract.loading import list_contract_files
from readiness.export import release_layout
from readiness.export.partitions import DELTA_LOG_DIRECTORY, PARTITION_KEY, read_file_owner
from readiness.sources.extension import get_manifest_extension

_RELEASE_FILES = (release_layout.MANIFEST_FILE, release_layout.SIGNATURE_FILE, release_layout.AUDIT_FILE)
_SQLITE_HEADER = b"SQLite format 3\0"
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")
_DATA_FILE_SUFFIXES = frozenset(
    {".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".gz", ".bz2", ".xz", ".zst", ".zip"}
)


def require_safe_outputs(
    outputs: Iterable[PathLike | None],
    *,
    project: ProjectPaths | None = None,
    inputs: Iterable[PathLike] = (),
    example_files: tuple[str, ...] = (),
) -> None:
    """Check the outputs of one call before any of them is written.

    Besides `project`, this protects each project above the working directory or above an output.

    Args:
        outputs: Files or directories to write. None stands for an output that was not requested.
        project: The project of the dataset that is being read, if any.
        inputs: Other files that the call reads.
        example_files: For a directory output, relative paths of files that will be written in it.

    Raises:
        UsageError: If an output overlaps a reserved location, an input or another output.
    """
    reserved = [ReservedPath(f"the input {path}", _resolve(path)) for path in inputs]
    for output in filter(None, outputs):
        if "://" in str(output):
            raise UsageError(f"cannot write {output}: an output must be a local path")
        target = ReservedPath(f"the output {output}", _resolve(output), example_files=example_files)
        if description := next(_find_overlaps(Path(output), target, reserved, project), None):
            raise UsageError(f"cannot write {output}: it overlaps {description}; choose another path")
        if Path(output).is_file() or not Path(output).exists():  # Several outputs may share a pipe or a device.
            reserved.append(target)


def require_suffix(output: PathLike | None, *allowed_suffixes: str) -> None:
    """Raise UsageError if the name of `output` says another data format than the one that will be written."""
    if output and (suffix := Path(output).suffix.lower()) in _DATA_FILE_SUFFIXES - {*allowed_suffixes}:
        raise UsageError(f"cannot write {output}: this output is {allowed_suffixes[0]}, not {suffix}")


def _resolve(path: PathLike) -> PurePosixPath:
    return PurePosixPath(os.path.realpath(path))


def _find_overlaps(
    output: Path, target: ReservedPath, reserved: list[ReservedPath], project: ProjectPaths | None
) -> Iterator[str]:
    """Yield a description of each location that `output` must not be written to."""
    yield from (other.description for other in reserved if other.overlaps(target))
    for paths in _find_projects(output, project):
        owner = "" if paths is project else f" of the project in {paths.directory}"
        yield from (description + owner for description in _find_project_overlaps(output, target, paths))
    yield from _find_unlisted_overlaps(Path(target.path))


def _find_projects(output: Path, project: ProjectPaths | None) -> Iterator[ProjectPaths]:
    if project:
        yield project
    start_directories = (Path.cwd(), Path(_resolve(output.parent)), Path(_resolve(output)))
    directories = {directory for start in start_directories for directory in (start, *start.parents)}
    for directory in sorted(directories):
        if os.path.isfile(directory / SETTINGS_FILE_NAME):  # noqa: PTH113
            yield load_project_paths(directory / SETTINGS_FILE_NAME)


def _find_project_overlaps(output: Path, target: ReservedPath, project: ProjectPaths) -> Iterator[str]:
    for reserved in (*project.inputs, *project.ledger, *project.publish_directories):
        if reserved.overlaps(target):
            yield reserved.description
    for pattern in project.patterns:
        if pattern.overlaps(target) or _is_linked_or_companion_input(output, pattern):
            yield pattern.description
    for name, contract in project.contracts.items() if output.is_file() else ():
        if target.path in map(_resolve, list_contract_files(contract, project.directory)):
            yield f"`datasets.{name}.contract`"


def _is_linked_or_companion_input(output: Path, pattern: ReservedPattern) -> bool:
    """Return True if `pattern` reaches `output` through a symlink, or reads it as a manifest or signature."""
    if not pattern.root.is_absolute():  # An S3 URL.
        return False
    root, target = Path(pattern.root), Path(_resolve(output))
    directory_glob, name_glob = posixpath.split(pattern.relative_glob)
    name_pattern = ReservedPattern("", PurePosixPath("/"), name_glob)
    for path in (target, Path(_resolve(output.parent), output.name)):
        if get_manifest_extension().is_companion_file(path.name) or name_pattern.matches(PurePosixPath("/", path.name)):
            directories = glob.iglob(f"{directory_glob or '.'}/", root_dir=root, recursive=True)  # noqa: PTH207
            if any(_is_same_file(root / directory, path.parent) for directory in directories):
                return True
    return target.is_file() and any(
        _is_same_file(root / name, target)
        for file_glob in pattern.globs
        for name in glob.iglob(file_glob, root_dir=root, recursive=True)  # noqa: PTH207
    )


def _is_same_file(path: Path, other_path: Path) -> bool:
    with suppress(OSError):
        return path.samefile(other_path)
    return False


def _find_unlisted_overlaps(target: Path) -> Iterator[str]:
    """Recognize ledgers and directory outputs by their content, since no settings file need name them."""
    with suppress(OSError):
        if target.is_file():
            with target.open("rb") as file:
                if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                    yield "a SQLite database"
            if _is_in_directory_output(target):
                yield "a file of a published or exported directory"
    for directory in target.parents:
        with suppress(OSError):
            entry_name = target.relative_to(directory).parts[0]
            if entry_name in ("data", "staging", LEDGER_ID_FILE) and (directory / LEDGER_ID_FILE).is_file():
                yield f"the ledger's storage in {directory}"
            if all((directory / name).is_file() for name in _RELEASE_FILES):
                yield f"the release in {directory}"
            output_prefixes = (f"{PARTITION_KEY}=", DELTA_LOG_DIRECTORY)
            if all(entry.name.startswith(output_prefixes) for entry in directory.iterdir()) and any(
                map(_is_in_directory_output, directory.glob(f"{PARTITION_KEY}=*/*.parquet"))
            ):
                yield f"the published or exported directory {directory}"


def _is_in_directory_output(path: Path) -> bool:
    with path.open("rb") as file:
        owner = read_file_owner(file)
    return bool(owner and owner.directory_output)
