"""Directories for files that are not committed yet, with cleanup after a crash."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


@contextmanager
def open_staging_directory(staging_root: Path) -> Iterator[Path]:
    """Delete abandoned directories, and yield a new one. A directory is abandoned if no process holds its lock."""
    staging_root.mkdir(parents=True, exist_ok=True)
    for other_directory in list(filter(_is_staging_directory, staging_root.iterdir())):
        # Either a process holds the lock, or the directory is another user's.
        with suppress(TimeoutError, PermissionError), FileLock(_get_lock_path(other_directory), timeout=0):
            _delete_staging_directory(other_directory)
    directory = staging_root / secrets.token_hex(8)
    with FileLock(_get_lock_path(directory)):
        try:
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            _delete_staging_directory(directory)


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}.lock")


def _is_staging_directory(path: Path) -> bool:
    """Return True if `path` has our random name and lock file. Anything else may be the user's."""
    has_generated_name = re.fullmatch("[0-9a-f]{16}", path.name)
    return bool(has_generated_name and path.is_dir(follow_symlinks=False) and _get_lock_path(path).is_file())


def _delete_staging_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    if not directory.exists():  # Otherwise the lock file stays, so that a later cleanup recognizes the directory.
        with suppress(OSError):
            _get_lock_path(directory).unlink()
