"""The syntax of a dataset's `files` setting: a glob, with an optional `{day}` placeholder."""

import glob
import os
import re
from datetime import date
from functools import lru_cache, partial
from string import Formatter

S3_SCHEME = "s3://"
_SAMPLE_DAYS = (date(2026, 9, 1), date(2026, 9, 2), date(2026, 10, 1), date(2027, 9, 1))


def validate_file_pattern(pattern: str) -> str:
    try:
        if any(placeholder not in (None, "day") for _, placeholder, _, _ in Formatter().parse(pattern)):
            raise ValueError
        distinguishes_days = len({pattern.format(day=day) for day in _SAMPLE_DAYS}) == len(_SAMPLE_DAYS)
    except ValueError, LookupError:
        raise ValueError("the only placeholder is {day}, or {day:%Y/%m/%d}; write a brace itself twice") from None
    if has_day_placeholder(pattern) and not distinguishes_days:
        raise ValueError("{day} must give the year, month and day, or several days would share a file")
    if "%Y" in pattern and not has_day_placeholder(pattern):
        raise ValueError("write a date as {day}, or as {day:%Y/%m/%d}")
    if "\\" in pattern and os.sep != "\\":
        raise ValueError("write paths with /, not \\")
    if "://" in pattern and not pattern.startswith(S3_SCHEME):
        raise ValueError("files are on disk or in s3://")
    return pattern


def has_day_placeholder(pattern: str) -> bool:
    return any(placeholder == "day" for _, placeholder, _, _ in Formatter().parse(pattern))


def list_day_formats(pattern: str) -> list[str]:
    """Return the `strftime` format of each placeholder that has one."""
    return [date_format for _, _, date_format, _ in Formatter().parse(pattern) if date_format]


def make_any_day_glob(pattern: str) -> str:
    """Return a glob that matches the pattern's files on every day."""
    return "".join(
        literal + (_make_day_glob(date_format or "") if placeholder else "")
        for literal, placeholder, date_format, _ in Formatter().parse(pattern)
    )


def _make_day_glob(date_format: str) -> str:
    return re.sub(r"[a-zA-Z]+", "*", re.sub(r"\d+", "[0-9]*", format(date.max, date_format)))


def split_glob(glob_pattern: str) -> tuple[str, str]:
    """Return the directory above the first wildcard, with its final slash if any, and the rest of the glob."""
    directory, slash, _ = re.split(r"[*?\[]", glob_pattern)[0].rpartition("/")
    return directory + slash, glob_pattern.removeprefix(directory + slash)


@lru_cache(maxsize=256)
def compile_glob(glob_pattern: str) -> re.Pattern[str]:
    """Return a regular expression that matches what `glob.glob` does, so that a wildcard skips dot files."""
    translate = partial(glob.translate, recursive=True, seps="/")
    # `glob.translate` lets a leading `[!_]` or `?` match a dot, and not a leading `*`.
    starred_pattern = re.sub(r"(?<![^/])[\[?][^/]*", "*", glob_pattern)
    return re.compile(f"(?={translate(starred_pattern)}){translate(glob_pattern)}")
