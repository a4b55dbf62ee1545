"""Infer a dataset's `files` pattern, a glob with an optional `{day}` field, from the paths of sample files.

The pattern is built as a *template*: a path in which `\\0*` is a wildcard and `\\0{FORMAT}` is a date with that
`strftime` format. A path cannot contain NUL, so every other character is a literal and needs no escaping.
"""

import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from readiness.common.compression import DECOMPRESSORS
from readiness.common.errors import UsageError

_DATE_PATTERN = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d)
    (?: (?P<month_prefix>[-_./]|/month=|/m=)(?P<month>\d\d)(?P<day_prefix>[-_./]|/day=|/d=)(?P<day>\d\d)(?!\d)
      | (?<![\da-f]{4}\d{4})(?P<month_day>\d\d/?\d\d)(?=(?:\d\d){0,3}(?!\d)) )""",
    re.VERBOSE | re.ASCII,
)
_COMPRESSION_SUFFIX = re.compile(f"({'|'.join(map(re.escape, DECOMPRESSORS))})$", re.IGNORECASE)
_EXTENSIONS = re.compile(
    r"\.((geo|nd)?jsonl?|[ct]sv|(snappy\.|zstd\.)?parquet|log|txt|php|out|gz|bz2|zst|xz|zip)\b.*", re.IGNORECASE
)
_NUMBERED_ROTATION_SUFFIX = re.compile(r"(?<=[A-Za-z])\.\d{1,3}$")
_DATED_ROTATION_SUFFIX = re.compile(r"(?<=\.)([A-Za-z]+)[-._](?:19|20)\d\d-?\d\d-?\d\d[-_.\d]*$")
# Matches hours, shard numbers and the UUIDs or hashes in the names of part files, but not the 2 of `v2`.
_SHARD_ID = re.compile(
    r"(?<![A-Za-z\d])[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?<![A-Za-z\d])(?=[a-f]*\d)[\da-f]{8,}(?![A-Za-z\d])"
    r"|(?:(?<![A-Za-z\d])|(?<=T)|(?<=part)|(?<=shard))\d+"
)
_PART_FILE_PREFIX = re.compile(r"(part|shard|chunk)[-_]?\d")
_PROJECT_FILES = ("readiness.yaml", "workspace.yaml", "dagster.yaml", "contracts/name/schema.json")

_WILDCARD = "\0*"
_DATE_PREFIX = "\0{"
_TEMPLATE_TOKEN = re.compile(r"\0\*|\0\{[^}]*\}|.", re.DOTALL)
_ADJACENT_WILDCARDS = re.compile(r"\0\*(?:[-_:.]?\0\*)+")


@dataclass(frozen=True)
class FilePattern:
    """A `files` pattern, and what it matches on disk."""

    text: str
    stem: str  # The base name of the files, from which the dataset name is derived.
    days: list[date]  # The sorted days that have a file. Empty if the pattern has no `{day}`.
    non_sample_paths: list[str]  # Files that match the pattern and are not samples.


def infer_file_pattern(project_directory: Path, sample_paths: list[Path]) -> FilePattern:
    """Return a pattern, relative to `project_directory`, that matches the samples and their source's future files."""
    project_directory = project_directory.resolve()
    relative_paths = [
        Path(os.path.relpath(path.parent.resolve() / path.name, project_directory)).as_posix() for path in sample_paths
    ]
    template = _build_template(project_directory, relative_paths)
    tokens = _TEMPLATE_TOKEN.findall(_ADJACENT_WILDCARDS.sub(_WILDCARD, template))
    glob_pattern = _format_glob(tokens)
    if any(_matches_glob(path, glob_pattern) for path in _PROJECT_FILES):
        raise UsageError(
            f"the only pattern that matches every sample, `{glob_pattern}`, also matches the project's own files; "
            "pass the files of one dataset only"
        )
    matching_paths = _list_matching_files(project_directory, glob_pattern)
    days = {
        day
        for path in matching_paths
        if (day := _find_last_date(path)) and _matches_glob(path, _format_glob(tokens, day))
    }
    non_sample_paths = set(matching_paths) - set(relative_paths)
    return FilePattern(
        text=_format_files_setting(tokens),
        stem=_find_stem(tokens),
        days=sorted(days) if _DATE_PREFIX in template else [],
        non_sample_paths=sorted(os.fsencode(path).decode(errors="replace") for path in non_sample_paths),
    )


def get_family_name(path: Path) -> str:
    """Return text that is equal for paths which differ only in dates, numbers and rotation or compression suffixes."""
    base_path = _NUMBERED_ROTATION_SUFFIX.sub("", _COMPRESSION_SUFFIX.sub("", path.absolute().as_posix()))
    undated_path = _DATE_PATTERN.sub(_WILDCARD, _DATED_ROTATION_SUFFIX.sub(r"\1", base_path))
    return _ADJACENT_WILDCARDS.sub(_WILDCARD, _SHARD_ID.sub(_WILDCARD, undated_path))


def sort_oldest_first(paths: list[Path]) -> list[Path]:
    """Sort by the date in each path, and then by modification time."""
    return sorted(paths, key=lambda path: (_find_last_date(path.as_posix()) or date.max, path.stat().st_mtime, path))


def _build_template(project_directory: Path, paths: list[str]) -> str:
    """Return a dated template if every path has a date that is not a log rotation suffix, or else an undated one."""
    base_paths = [_NUMBERED_ROTATION_SUFFIX.sub("", _COMPRESSION_SUFFIX.sub("", path)) for path in paths]
    active_log_paths = [_DATED_ROTATION_SUFFIX.sub(r"\1", path) for path in base_paths]
    has_dated_rotation = any(
        active_path != base_path and Path(os.path.normpath(project_directory / active_path)).is_file()
        for active_path, base_path in zip(active_log_paths, base_paths, strict=True)
    )
    dated_templates = [template for path in base_paths if (template := _make_dated_template(path))]
    if len(dated_templates) == len(paths) and not has_dated_rotation:
        merged_template = _merge_templates(dated_templates)
        date_count = merged_template.count(_DATE_PREFIX)
        if all(template.count(_DATE_PREFIX) == date_count for template in dated_templates):
            suffixes = {path.removeprefix(base_path) for path, base_path in zip(paths, base_paths, strict=True)}
            suffix = suffixes.pop() if len(suffixes) == 1 else _WILDCARD
            return merged_template + (suffix if not suffix or _COMPRESSION_SUFFIX.fullmatch(suffix) else _WILDCARD)
    return _merge_templates([_make_undated_template(path) for path in active_log_paths]) + _WILDCARD


def _find_dates(path: str) -> list[tuple[re.Match[str], date]]:
    dates = []
    for match in _DATE_PATTERN.finditer(path):
        month_day = (match["month_day"] or "").replace("/", "")
        month, day = match["month"] or month_day[:2], match["day"] or month_day[2:]
        with suppress(ValueError):  # Not a calendar date.
            dates.append((match, date(int(match["year"]), int(month), int(day))))
    return dates


def _find_last_date(path: str) -> date | None:
    return dates[-1][1] if (dates := _find_dates(path)) else None


def _make_dated_template(path: str) -> str | None:
    """Replace each occurrence of the path's last date with a date token, and later shard ids with wildcards."""
    if not (day := _find_last_date(path)):
        return None
    template, position = "", 0
    for match in (match for match, matched_day in _find_dates(path) if matched_day == day):
        preceding_text = path[position : match.start()]
        if position:
            template += _SHARD_ID.sub(_WILDCARD, preceding_text)
        else:
            template += _replace_month_directory(preceding_text, day)
        if match["month_day"]:
            date_format = "%Y%m/%d" if "/" in match["month_day"] else "%Y%m%d"
        else:
            date_format = f"%Y{match['month_prefix']}%m{match['day_prefix']}%d"
        template += f"{_DATE_PREFIX}{date_format}}}"
        position = match.end()
    return template + _SHARD_ID.sub(_WILDCARD, path[position:])


def _replace_month_directory(path_prefix: str, day: date) -> str:
    """Replace the directory of `day`'s month or year, as in `2026/09/app-2026-09-01.jsonl`, with a date token."""
    for date_format in ("%Y/%m", "%Y-%m", "%Y%m", "year=%Y/month=%m", "%Y"):
        head, directory, tail = f"/{path_prefix}".rpartition(f"/{day:{date_format}}/")
        if directory:
            return f"{head}/{_DATE_PREFIX}{date_format}}}/{tail}"[1:]
    return path_prefix


def _make_undated_template(path: str) -> str:
    directory, separator, name = path.rpartition("/")
    return directory + separator + (_SHARD_ID.sub(_WILDCARD, name) if _PART_FILE_PREFIX.match(name) else name)


def _merge_templates(templates: list[str]) -> str:
    """Return the narrowest template that covers all of `templates`, one path component at a time."""
    # A slash inside a date token does not separate components.
    component_lists = [re.findall(r"(?:\0\{[^}]*\}|[^/])+", template) for template in dict.fromkeys(templates)]
    if len(set(map(len, component_lists))) > 1:
        raise UsageError("no one pattern matches samples at different directory depths; pass fewer samples")
    return "/".join(_merge_components(components) for components in zip(*component_lists, strict=True))


def _merge_components(components: tuple[str, ...]) -> str:
    if len(set(components)) == 1:
        return components[0]
    if ".." in components:
        raise UsageError("no one pattern matches samples in unrelated directories; pass fewer samples")
    # If the date tokens are equal, merge the text around them, so that they survive differences on both sides.
    segment_lists = [re.split(r"(\0\{[^}]*\})", component) for component in components]
    if len(segment_lists[0]) > 1 and len({tuple(segments[1::2]) for segments in segment_lists}) == 1:
        return "".join(_merge_components(segments) for segments in zip(*segment_lists, strict=True))
    # Compare whole words, so that `north` and `south` give `*` and not `*th`.
    word_lists = [re.findall(r"\0\*|\0\{[^}]*\}|[^\W\d_]+|\d+|.", component, re.DOTALL) for component in components]
    prefix = _find_common_prefix(word_lists)
    reversed_suffix = _find_common_prefix([words[len(prefix) :][::-1] for words in word_lists])
    return "".join([*prefix, _WILDCARD, *reversed(reversed_suffix)])


def _find_common_prefix(word_lists: list[list[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*word_lists, strict=False))]


def _format_glob(tokens: list[str], day: date | None = None) -> str:
    """Return the glob that matches the files of `day`, or of any day if `day` is None."""

    def format_token(token: str) -> str:
        if token.startswith(_DATE_PREFIX):
            date_format = token[2:-1]
            if day:
                return f"{day:{date_format}}"
            return re.sub("%[md]", "[0-9]" * 2, date_format.replace("%Y", "[0-9]" * 4))
        if token == _WILDCARD:
            return "*"
        is_non_utf8_byte = "\ud800" <= token <= "\udfff"
        return "?" if is_non_utf8_byte else glob.escape(token)

    return "".join(map(format_token, tokens))


def _format_files_setting(tokens: list[str]) -> str:
    """Return the pattern in the syntax of `readiness.yaml`, where `{` starts a field and `${` a variable."""

    def format_token(token: str) -> str:
        if token.startswith(_DATE_PREFIX):
            date_format = token[2:-1]
            return "{day}" if date_format == "%Y-%m-%d" else f"{{day:{date_format}}}"
        return token * 2 if token in "{}" else _format_glob([token])

    return "".join(map(format_token, tokens)).replace("${", "[$]{")


def _find_stem(tokens: list[str]) -> str:
    """Return the last descriptive path component: not a date, a `key=value` partition or a part file's name."""
    literal_text = "".join(" " if token.startswith("\0") else token for token in tokens)
    for component in reversed(literal_text.split("/")):
        stem = _EXTENSIONS.sub("", component)
        if re.search(r"[A-Za-z]{2}", stem) and "=" not in stem and not re.match(r"(part|shard|chunk)(\b|_)", stem):
            return re.sub(r"\b[TZ]\b", "", stem)
    return ""


def _matches_glob(path: str, glob_pattern: str) -> bool:
    return path.count("/") == glob_pattern.count("/") and fnmatchcase(path, glob_pattern)


def _list_matching_files(project_directory: Path, glob_pattern: str) -> list[str]:
    # `normpath` resolves `..` lexically, because `project_directory` may not exist yet.
    absolute_pattern = os.path.normpath(f"{glob.escape(str(project_directory))}/{glob_pattern}")
    paths = map(Path, glob.glob(absolute_pattern))  # noqa: PTH207
    return [Path(os.path.relpath(path, project_directory)).as_posix() for path in paths if path.is_file()]
