"""Where files are stored: a local directory, or a prefix in S3. Paths are relative to it, with slashes."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

from readiness.storage import permissions
from readiness.storage.temporary_directories import get_temporary_root

_DOWNLOAD_CHUNK_BYTES = 16 << 20  # Each chunk is one request.


class ObjectStore(Protocol):
    location: str
    staging_root: Path  # A local directory for files that are not yet in the store.

    def put_files(self, local_files: Mapping[str, Path]) -> None:
        """Move local files to the given paths, durably. Each appears complete or not at all."""

    def write_file(self, path: str, content: bytes) -> None:
        """Replace a file quickly: neither durably nor atomically."""

    def open_file(self, path: str) -> IO[bytes]: ...

    def fetch_files(self, paths: Sequence[str], directory: Path) -> list[Path]:
        """Return a local path for each of `paths`, downloading into `directory` if necessary."""

    def list_paths(self, prefix: str) -> list[str]: ...

    def delete_file(self, path: str) -> None: ...


class LocalObjectStore:
    """Implements `ObjectStore`. `pyarrow.fs` is not used here, because it cannot fsync.

    With `inherits_mode`, files and subdirectories get the permissions of `root`. Otherwise the umask decides.
    """

    def __init__(self, root: Path, staging_root: Path, *, inherits_mode: bool = False) -> None:
        self._root, self._inherits_mode = root, inherits_mode
        self.location = str(root)
        self.staging_root = staging_root

    def put_files(self, local_files: Mapping[str, Path]) -> None:
        directories: set[Path] = set()
        for path, local_file in local_files.items():
            target = self._root / path
            if self._inherits_mode:
                permissions.create_directory(target.parent, self._root)
                permissions.inherit_file_mode(local_file, self._root)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
            _sync_to_disk(local_file)
            local_file.replace(target)
            directories.update(directory for directory in target.parents if directory.is_relative_to(self._root))
        if os.name == "posix":
            for directory in directories:
                _sync_to_disk(directory)

    def write_file(self, path: str, content: bytes) -> None:
        target = self._root / path
        permissions.create_directory(target.parent, self._root)
        target.unlink(missing_ok=True)  # It may belong to another user.
        with target.open("xb") as file:
            permissions.inherit_file_mode(target, self._root)
            file.write(content)

    def open_file(self, path: str) -> IO[bytes]:
        return (self._root / path).open("rb")

    def fetch_files(self, paths: Sequence[str], directory: Path) -> list[Path]:
        return [self._root / path for path in paths]

    def list_paths(self, prefix: str) -> list[str]:
        root_length = len(str(self._root)) + 1
        return [
            f"{directory}/{name}"[root_length:].replace(os.sep, "/")
            for directory, _, names in os.walk(self._root / prefix)
            for name in names
        ]

    def delete_file(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)


class S3ObjectStore:
    """Implements `ObjectStore` on a `pyarrow.fs.S3FileSystem`."""

    def __init__(self, url: str, filesystem: Any) -> None:
        self._root = url.partition("://")[2].rstrip("/")
        self._filesystem = filesystem
        self.location = url
        self.staging_root = get_temporary_root() / f"readiness-{os.getuid() if os.name == 'posix' else 0}"

    def put_files(self, local_files: Mapping[str, Path]) -> None:
        from pyarrow.fs import copy_files

        for path, local_file in local_files.items():
            # One call, because an output stream that Ctrl-C closes would complete its upload as a partial object.
            copy_files(str(local_file), f"{self._root}/{path}", destination_filesystem=self._filesystem)
            local_file.unlink()

    def write_file(self, path: str, content: bytes) -> None:
        with self._filesystem.open_output_stream(f"{self._root}/{path}") as file:
            file.write(content)

    def open_file(self, path: str) -> IO[bytes]:
        file: IO[bytes] = self._filesystem.open_input_file(f"{self._root}/{path}")
        return file

    def fetch_files(self, paths: Sequence[str], directory: Path) -> list[Path]:
        directory.mkdir(mode=0o700, exist_ok=True)
        local_paths = [directory / path.replace("/", "-") for path in paths]
        for path, local_path in zip(paths, local_paths, strict=True):
            if not local_path.exists():
                with self.open_file(path) as remote_file, local_path.open("wb") as local_file:
                    shutil.copyfileobj(remote_file, local_file, _DOWNLOAD_CHUNK_BYTES)
        return local_paths

    def list_paths(self, prefix: str) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(f"{self._root}/{prefix}".rstrip("/"), recursive=True, allow_not_found=True)
        return [info.path[len(self._root) + 1 :] for info in self._filesystem.get_file_info(selector) if info.is_file]

    def delete_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.delete_file(f"{self._root}/{path}")


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
