"""The permissions of a ledger's local files: they follow the mode of the storage directory, and not the umask."""

import stat
from contextlib import suppress
from pathlib import Path

_PRIVATE_DIRECTORY_MODE = 0o700
_READ_WRITE_BITS = 0o666


def create_directory(directory: Path, root: Path) -> None:
    """Create `directory`, which is `root` or below it, with the mode of `root`. A new `root` is its owner's alone."""
    if directory.is_dir():
        return
    if directory == root:
        root.mkdir(_PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        return
    create_directory(directory.parent, root)
    mode = stat.S_IMODE(root.stat().st_mode)
    directory.mkdir(mode, exist_ok=True)
    _set_mode(directory, mode)


def inherit_file_mode(file: Path, root: Path) -> None:
    """Give `file` the read and write permissions of the directory `root`."""
    _set_mode(file, root.stat().st_mode & _READ_WRITE_BITS)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # Another user created it first, or the file system has fixed permissions.
        path.chmod(mode)
