"""The CPU quota of this process's Linux cgroup, which a container's CPU limit sets and the CPU affinity ignores."""

import math
from contextlib import suppress
from pathlib import Path, PurePosixPath


def read_cpu_quota(filesystem_root: Path = Path("/")) -> int | None:
    """Return the lowest quota of the cgroup and its ancestors, rounded up to whole CPUs, or None if none has one."""
    quotas = []
    for directory in _list_cgroup_directories(filesystem_root):
        for file_names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, then v1.
            with suppress(OSError, ValueError):  # An unlimited quota is `max` in v2, and -1 in v1.
                text = " ".join((directory / name).read_text() for name in file_names)
                quota_micros, period_micros = map(int, text.split())
                if quota_micros > 0 and period_micros > 0:
                    quotas.append(math.ceil(quota_micros / period_micros))
    return min(quotas, default=None)


def _list_cgroup_directories(filesystem_root: Path) -> list[Path]:
    """Some may not exist: a container mounts its own cgroup as the root, and may still see the host's path for it."""
    try:
        lines = (filesystem_root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    directories = []
    for line in lines:
        controllers, _, cgroup_path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            mount_point = filesystem_root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            relative_path = PurePosixPath(cgroup_path.lstrip("/"))
            directories += [mount_point / path for path in (relative_path, *relative_path.parents)]
    return directories
