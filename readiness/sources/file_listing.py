"""List the files that a glob matches, on disk or in S3."""

import errno
import glob
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any

from readiness.common.compression import DECOMPRESSORS
from readiness.common.user_paths import expand_user
from readiness.config.file_pattern import S3_SCHEME, compile_glob, split_glob
from readiness.sources.s3_objects import S3Filesystems, open_object
from readiness.sources.source_file import SourceFile, is_prefix_of

_MAX_CACHED_PREFIXES = 8
_get_key = attrgetter("path")


@dataclass
class _S3ListingCache:
    clock: Callable[[], int]
    first_listing_time: int | None = None
    infos: dict[tuple[str, bool], list[Any]] = field(default_factory=dict)  # By prefix and recursion, oldest use first.


@dataclass(frozen=True)
class FileLister:
    directory: Path  # Patterns are relative to it.
    s3_filesystems: S3Filesystems
    source_patterns: Sequence[str] = ()  # The `files` of every dataset in the project.
    _cache: _S3ListingCache | None = None

    def with_cache(self, clock: Callable[[], int]) -> FileLister:
        """Return a lister that lists an S3 prefix once for all days. pyarrow cannot list by the start of a name."""
        return replace(self, _cache=_S3ListingCache(clock))

    def clear_cache(self) -> None:
        if self._cache:
            self._cache.first_listing_time, self._cache.infos = None, {}

    def get_listing_time(self, current_time: int) -> int:
        """Return a time such that a listing from now on has every file that existed then."""
        return min(current_time, (self._cache and self._cache.first_listing_time) or current_time)

    def list_files(self, pattern: str) -> list[SourceFile]:
        """Return the files that `pattern` matches, as it is or with a compression suffix, sorted by name.

        If the listing fails, the result is one unreadable file that is named after the pattern.
        """
        patterns = add_compression_suffixes(pattern)
        try:
            files = self._list_s3_objects(patterns) if pattern.startswith(S3_SCHEME) else self._list_local(patterns)
        except OSError as error:
            failed_listing = replace(SourceFile.from_content(pattern, b""), requires_guard=True, is_failed_listing=True)
            return [failed_listing.with_open_error(OSError(errno.EIO, error.strerror or str(error)))]
        files_by_name = {file.name: file for file in files}
        return [file for _, file in sorted(files_by_name.items()) if not _is_compressed_copy(file, files_by_name)]

    def list_names(self, pattern: str) -> list[str]:
        """Return exactly the matches of `pattern`, which on disk may be directories. A failed listing has none."""
        if not pattern.startswith(S3_SCHEME):
            return glob.glob(expand_user(pattern), root_dir=self.directory, recursive=True)  # noqa: PTH207
        try:
            return [S3_SCHEME + info.path for info in self._list_s3_infos([pattern])]
        except OSError:  # A policy may allow reading objects and not listing them.
            return []

    def normalize_name(self, name: str) -> str:
        """Return one spelling for a file name or a glob, however it was written."""
        if name.startswith(S3_SCHEME):
            return name
        return os.path.relpath(self.directory / expand_user(name), self.directory).replace(os.sep, "/")

    def _list_local(self, patterns: list[str]) -> list[SourceFile]:
        patterns = [expand_user(pattern) for pattern in patterns]
        root = self.directory / split_glob(patterns[0])[0]
        if root.is_dir():  # `glob` treats a directory without read permission as empty.
            os.scandir(root).close()
        # A directory that is named exactly is an unreadable file. One that a wildcard matches is skipped.
        return [
            SourceFile.from_path(self.directory / name, name)
            for name in {name for pattern in patterns for name in self.list_names(pattern)}
            if name in patterns or not (self.directory / name).is_dir()
        ]

    def _list_s3_objects(self, patterns: list[str]) -> list[SourceFile]:
        from pyarrow.fs import FileType

        filesystem, infos = self.s3_filesystems.get_filesystem(patterns[0]), self._list_s3_infos(patterns)
        bucket = patterns[0].removeprefix(S3_SCHEME).partition("/")[0]
        if not infos and filesystem.get_file_info(bucket).type == FileType.NotFound:
            raise OSError(errno.EIO, "there is no such bucket")
        return [
            SourceFile(
                S3_SCHEME + info.path,
                partial(open_object, filesystem, info.path),
                info.mtime.timestamp(),
                size_bytes=info.size,
            )
            for info in infos
        ]

    def _list_s3_infos(self, patterns: list[str]) -> list[Any]:
        """Return the `pyarrow.fs.FileInfo` of each match. The other patterns only add a suffix to the first."""
        filesystem = self.s3_filesystems.get_filesystem(patterns[0])
        key_patterns = [pattern.removeprefix(S3_SCHEME) for pattern in patterns]
        if not glob.has_magic(key_patterns[0]):
            return [info for info in filesystem.get_file_info(key_patterns) if info.is_file]
        prefix, relative_glob = split_glob(key_patterns[0])
        infos = self._list_s3_prefix(filesystem, prefix, is_recursive="/" in relative_glob or relative_glob == "**")
        literal_start = re.split(r"[*?\[]", key_patterns[0])[0]
        later_infos = islice(infos, bisect_left(infos, literal_start, key=_get_key), None)
        return [
            info
            for info in takewhile(lambda info: info.path.startswith(literal_start), later_infos)
            if any(compile_glob(pattern).match(info.path) for pattern in key_patterns)
        ]

    def _list_s3_prefix(self, filesystem: Any, prefix: str, *, is_recursive: bool) -> list[Any]:
        """Return the objects under `prefix`, sorted by key."""
        from pyarrow.fs import FileSelector

        cache = self._cache or _S3ListingCache(lambda: 0)
        if (infos := cache.infos.pop((prefix, is_recursive), None)) is None:
            cache.first_listing_time = cache.first_listing_time or cache.clock()
            selector = FileSelector(prefix.rstrip("/"), recursive=is_recursive, allow_not_found=True)
            infos = sorted((info for info in filesystem.get_file_info(selector) if info.is_file), key=_get_key)
        cache.infos[prefix, is_recursive] = infos
        if len(cache.infos) > _MAX_CACHED_PREFIXES:
            del cache.infos[next(iter(cache.infos))]
        return infos


def add_compression_suffixes(pattern: str) -> list[str]:
    return [pattern, *(pattern + suffix for suffix in DECOMPRESSORS)]


def glob_local_files(pattern: str) -> list[SourceFile]:
    """Return exactly the matches of `pattern`, relative to the working directory."""
    return [SourceFile.from_path(Path(name), name) for name in sorted(glob.glob(pattern))]  # noqa: PTH207


def _is_compressed_copy(file: SourceFile, files_by_name: dict[str, SourceFile]) -> bool:
    """Return True for `a.gz` beside an `a` that it is a complete or unfinished copy of: they are one source."""
    original_file = files_by_name.get(file.uncompressed_name) if file.compression_suffix else None
    return original_file is not None and is_prefix_of(file, original_file)
