"""Paths as users write them."""

import os


def expand_user(path: str | os.PathLike[str]) -> str:
    """Expand a leading `~` or `~user`. Unlike `Path.expanduser`, this keeps a final slash and an unknown `~name`."""
    return os.path.expanduser(path)  # noqa: PTH111


def expand_optional_path(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else expand_user(path)
