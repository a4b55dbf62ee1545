"""Settings for our own processes, which must precede the import of a library. A user's variables take precedence."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

LIBRARY_ENVIRONMENT = {
    # Arrow's own allocator repeatedly zeroes a huge page for a few bytes.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # The parameters of glibc's `mallopt`.


class _FilteringPathFinder(PathFinder):
    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return None if fullname in ("numpy", "pandas") else super().find_spec(fullname, path, target)


def hide_unused_libraries() -> None:
    """Make NumPy and pandas absent. PyArrow would import them, and we use neither."""
    # A None in `sys.modules` would not do: Cython's import returns it as the module.
    sys.meta_path[:] = [_FilteringPathFinder if finder is PathFinder else finder for finder in sys.meta_path]


def can_fork() -> bool:
    """Return True on Linux if this process called `hide_unused_libraries`, as the command does, and has one thread."""
    return sys.platform == "linux" and _FilteringPathFinder in sys.meta_path and threading.active_count() == 1


def retain_freed_memory() -> None:
    """Stop glibc from returning freed buffers to the kernel, since a worker allocates them again for every batch."""
    import ctypes

    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 256 << 20)


def make_python_command(entry_point: Callable[[], None]) -> list[str]:
    """Return the command of a subprocess that calls `entry_point`, with garbage collection off during its imports."""
    script = (
        f"import gc, sys; gc.disable(); sys.path[:] = {sys.path!r}; "
        f"from {__name__} import hide_unused_libraries; hide_unused_libraries(); "
        f"from {entry_point.__module__} import {entry_point.__name__} as run; gc.freeze(); gc.enable(); run()"
    )
    return [sys.executable, "-c", script]
