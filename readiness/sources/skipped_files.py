"""Find the files that look like part of a dataset's data, and that no `files` pattern in the project matches.

Files are *dated* if their pattern has `{day}`. A *stem* is a name without its extension and compression suffix.
"""

import fnmatch
import posixpath
import re
from collections.abc import Collection
from datetime import date

from readiness.config.file_pattern import compile_glob, has_day_placeholder
from readiness.config.settings import DatasetSettings
from readiness.sources.file_listing import FileLister, add_compression_suffixes

_ARCHIVE = r"\.(?:gz|gzip|bz2|zst|zstd|xz|lzma|lz4|lzo|br|snappy|sz|z|zip|7z|rar|tar|tgz|gpg|pgp|age|enc)"
_UNFINISHED = r"\.(?:tmp|temp|part|partial|filepart|crdownload|inprogress|_COPYING_)"
_OTHER_FORMAT = rf"\.(?:json|csv|tsv|parquet|avro|orc)|{_ARCHIVE}"
# What sets a copy, a part, a rotation or a second delivery apart.
_COUNTER = r"(?: \(\d+\)| copy(?: \d+)?|(?:T|[._-](?:part[._-]?|v)?)\d[\d:._-]*|[._-](?:retry|late|fixed))"
_METADATA_NAME = re.compile(r"^_|(?:^|[._-])(?:manifest|schema|metadata)\.", re.IGNORECASE)
_STEM_AND_EXTENSION = re.compile(rf"(.*?)(\.[a-z][a-z0-9]*)??(?:{_ARCHIVE})?\*?", re.IGNORECASE | re.DOTALL)


def list_skipped_names(
    lister: FileLister,
    settings: DatasetSettings,
    day: date,
    read_names: Collection[str],
    known_names: Collection[str],
    *,
    is_pending: bool,
) -> list[str]:
    """Return the names of the skipped files of `day`.

    Args:
        lister: Lists the project's files.
        settings: The dataset's settings.
        day: Replaces `{day}` in the patterns.
        read_names: The files that the pattern matches now.
        known_names: The files that were read on `day` before.
        is_pending: The day is not over, so a file with a temporary name may still be in transfer.
    """
    assert settings.files
    directory_glob, name_glob = posixpath.split(settings.files.format(day=day))
    stem_glob, extension = _split_name(name_glob)
    stem_glob = stem_glob or "*"
    directory_globs = [directory_glob]
    if has_day_placeholder(posixpath.dirname(settings.files)) and "**" not in directory_glob:
        directory_globs.append(f"{directory_glob}/*")
    candidate_globs = [posixpath.join(directory, stem_glob.rstrip("*") + "*") for directory in directory_globs]
    names = {name for candidate_glob in candidate_globs for name in lister.list_names(candidate_glob)} - {*read_names}
    if not names:
        return []

    stem = fnmatch.translate(stem_glob).removesuffix(r"\z") + f"{_COUNTER}?"
    suffixes = "|".join([_ARCHIVE, _COUNTER, *([] if is_pending else [_UNFINISHED])])
    own_extensions = "|".join(map(re.escape, filter(None, [extension, ".jsonl", ".ndjson"])))
    same_format, other_format = (
        re.compile(f"{stem}(?i:(?:{extensions})(?:{suffixes}){{0,3}})")
        for extensions in (own_extensions, _OTHER_FORMAT)
    )
    read_stems = {_split_name(posixpath.basename(name))[0] for name in (*read_names, *known_names)}
    moved_basenames = {posixpath.basename(name) for name in {*known_names} - {*read_names}}
    expected_globs = [
        compile_glob(lister.normalize_name(variant))
        for pattern in (settings.files, *lister.source_patterns, *settings.ignore_files)
        for variant in add_compression_suffixes(pattern.format(day=day))
    ]

    def is_skipped(name: str) -> bool:
        basename = posixpath.basename(name)
        # Another format under a stem that was read is a conversion, and without `{day}` it could be any output.
        is_data = same_format.fullmatch(basename) or (
            settings.has_dated_files and other_format.fullmatch(basename) and _split_name(basename)[0] not in read_stems
        )
        return bool(is_data) and not (
            basename in moved_basenames  # As into `done/`, after it was read.
            or _METADATA_NAME.search(basename)
            or any(expected.match(lister.normalize_name(name)) for expected in expected_globs)
        )

    return sorted(filter(is_skipped, names))


def is_ignored_file(lister: FileLister, settings: DatasetSettings, day: date, name: str) -> bool:
    """Return True for a file that `files` matches and that is not data: a Hadoop marker, or one in `ignore_files`."""
    return name.endswith("/_SUCCESS") or any(
        compile_glob(lister.normalize_name(pattern.format(day=day))).match(lister.normalize_name(name))
        for pattern in settings.ignore_files
    )


def _split_name(name: str) -> tuple[str, str]:
    """Return the stem and the extension of a file name or of a glob."""
    match = _STEM_AND_EXTENSION.fullmatch(name)
    assert match
    return match[1], match[2] or ""
