"""Find a file that a dataset's `files` pattern matches on a day after its `end`, and that no default ingest reads.

It is recorded as a `skipped` read (the stored result of one attempt to read a source) of the last day, which warns.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from string import Formatter

from readiness.common.timestamps import list_days
from readiness.config.file_pattern import compile_glob, make_any_day_glob
from readiness.model.read import Read
from readiness.sources.base import SourceEnvironment
from readiness.sources.file_listing import add_compression_suffixes


def list_names_past_end(environment: SourceEnvironment, day: date) -> list[str]:
    """If `day` is the dataset's `end`, return the first file of a later day that was never read, if there is one."""
    settings, lister = environment.settings, environment.file_lister
    if day != settings.end or not settings.files or not settings.has_dated_files:
        return []
    if lister.source_patterns.count(settings.files) > 1:  # Another dataset continues with these files.
        return []
    for later_day in _list_days_with_files(environment, day + timedelta(days=1)):
        ignored_globs = [
            compile_glob(lister.normalize_name(variant))
            for pattern in settings.ignore_files
            for variant in add_compression_suffixes(pattern.format(day=later_day))
        ]
        names = [
            file.name
            for file in lister.list_files(settings.files.format(day=later_day))
            if not file.is_failed_listing
            and not any(ignored_glob.match(lister.normalize_name(file.name)) for ignored_glob in ignored_globs)
        ]
        if names and not _was_read(environment, later_day):
            return names[:1]
    return []


def add_end_hints(reads: list[Read], names_past_end: list[str], end_day: date) -> list[Read]:
    """Return `reads`, with a hint on the read of each file in `names_past_end`."""
    hint = f"it is dated after the dataset's `end`, {end_day}, so it was not read. Remove `end` from readiness.yaml"
    return [
        replace(read, hint=hint) if read.state == "skipped" and read.source_name in names_past_end else read
        for read in reads
    ]


def _list_days_with_files(environment: SourceEnvironment, first_day: date) -> Iterator[date]:
    """Yield the days from `first_day` until today whose date is in a file's name. One listing serves all of them."""
    pattern, days = str(environment.settings.files), list_days(first_day, environment.get_today())
    if not days:
        return
    all_names = "\n".join(environment.file_lister.list_names(make_any_day_glob(pattern).rstrip("*") + "*"))
    date_formats = [date_format or "" for _, name, date_format, _ in Formatter().parse(pattern) if name]
    yield from (day for day in days if all(format(day, date_format) in all_names for date_format in date_formats))


def _was_read(environment: SourceEnvironment, day: date) -> bool:
    with environment.open_history() as history:
        return any(known.resumable_read for known in history.list_known_files(day))
