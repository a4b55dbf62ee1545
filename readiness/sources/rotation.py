"""Relate files by the names that log rotation gives them.

The *live* file is the one that a writer appends to, such as `app.log`. Its *rotations* are `app.log.1`,
`app.log-20260901.gz`, `app.1.log` and the like.
"""

import re
from collections.abc import Iterable

from readiness.sources.source_file import SourceFile

_ROTATION_SUFFIX = re.compile(r"[._-]\d[\d._T-]*")
_DIGIT_RUN_START = re.compile(r"[._-](?=\d)")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d([._-]?)[01]\d\1[0-3]\d(?:[._T-]?\d+)*")
_RENAMECOPY_SUFFIX = ".tmp"  # logrotate's `renamecopy` gives the live file this suffix while it copies it.


class RotationIndex:
    """The relations between the files of one listing."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self._files_by_name = {file.name: file for file in files}
        # By the name without its date or its numbers, the last such name or modification time.
        self._last_dated_names: dict[str, str] = {}
        self._last_modification_times: dict[str, float] = {}
        for file in self._files_by_name.values():
            name, times = file.uncompressed_name, self._last_modification_times
            self._last_dated_names[_mask_date(name)] = max(name, self._last_dated_names.get(_mask_date(name), ""))
            times[_mask_numbers(name)] = max(file.modified_at or 0, times.get(_mask_numbers(name), 0))

    def find_live_files(self, file: SourceFile) -> list[SourceFile]:
        """Return the files that `file` is named as a rotation of."""
        directory, slash, name = file.uncompressed_name.rpartition("/")
        stem, dot, extension = name.rpartition(".")
        live_names = [
            directory + slash + base[: match.start()] + ending + suffix
            for base, ending in ((name, ""), (stem, dot + extension))
            for match in _DIGIT_RUN_START.finditer(base)
            if _ROTATION_SUFFIX.fullmatch(base, match.start())
            for suffix in ("", _RENAMECOPY_SUFFIX)
        ]
        return [self._files_by_name[name] for name in live_names if name in self._files_by_name]

    def has_successor(self, file: SourceFile) -> bool:
        """Return True if the writer of `file` has moved on to another file.

        Plain files that differ only in a counter may have concurrent writers, as `worker-1.log` and `worker-2.log` do.
        """
        name = file.uncompressed_name
        has_newer_sibling = self._last_modification_times[_mask_numbers(name)] > (file.modified_at or 0)
        return bool(
            self.find_live_files(file)
            or self._last_dated_names[_mask_date(name)] > name
            or (file.compression_suffix and has_newer_sibling)
        )


def has_rotated(files_before: list[SourceFile], files_after: list[SourceFile]) -> bool:
    """Return True if a file was renamed, deleted or replaced between two listings, or if a rotation appeared."""
    inodes_before, inodes_after = ({file.name: file.inode for file in files} for files in (files_before, files_after))
    if not inodes_before.items() <= inodes_after.items():
        return True
    new_files = [file for file in files_after if file.name not in inodes_before]
    return bool(new_files) and any(map(RotationIndex(files_after).find_live_files, new_files))


def _mask_date(name: str) -> str:
    return _DATE.sub("\0", name)


def _mask_numbers(name: str) -> str:
    return re.sub(r"\d+", "\0", name)
