"""Temporary directories for queries."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def get_temporary_root() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:  # It could write to no candidate, as on a full disk.
        return Path(os.environ.get("TMPDIR") or "/tmp")


@contextmanager
def open_temporary_directory() -> Iterator[Path]:
    """Yield a private directory for a query's downloads or spill files.

    Most queries write nothing. So on a full or read-only disk this yields a path that does not exist, and only a write
    to it fails.
    """
    directory = get_temporary_root() / f"readiness-{secrets.token_hex(8)}"
    with suppress(OSError):
        directory.mkdir(mode=0o700)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
