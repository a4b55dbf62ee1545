"""Read a dataset's files for one day, and discard the attempt if they change under it.

A *read* (`Read`) is the stored result of one attempt to read a source, and a *known file* has an earlier read. A day is
*pending* until it and its grace period have ended. Files are *dated* if their pattern has `{day}`.
"""

import errno
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from readiness.common.errors import SourceChangedError
from readiness.config.file_pattern import S3_SCHEME
from readiness.model.read import KnownFile, Read
from readiness.sources.base import BatchGenerator, ReadContext, ReadHistory, SourceEnvironment, SourceOutput
from readiness.sources.extension import ManifestOptions, get_manifest_extension
from readiness.sources.file_scanner import FileScanner
from readiness.sources.files_past_end import add_end_hints, list_names_past_end
from readiness.sources.rotation import RotationIndex, has_rotated
from readiness.sources.skipped_files import is_ignored_file, list_skipped_names
from readiness.sources.source_file import SourceFile


class FileCheckpoint(NamedTuple):
    known_files: list[KnownFile]
    last_read_id: int  # So that any concurrent read of these files is a commit conflict.
    expired_generation_ids: frozenset[int]  # Of the files whose expired records may be within `retain` again.


@dataclass
class FileReader:
    """Implements `SourceReader`. `day` is None for a `files` pattern without `{day}`, which is read as of today."""

    environment: SourceEnvironment
    day: date | None
    manifest_file: Path | None = None
    is_one_of_several_days: bool = False
    _read_errors: dict[str, str] = field(default_factory=dict)  # By name, files that failed in an earlier attempt.
    _is_retry: bool = False

    def load_checkpoint(self, history: ReadHistory) -> FileCheckpoint:
        expired_ids = history.find_expired_generations(self.day, self.environment.get_retention_cutoff())
        return FileCheckpoint(history.list_known_files(self.day), history.get_last_read_id(self.day), expired_ids)

    def has_early_reads(self, checkpoint: FileCheckpoint) -> bool:
        """Return True if the day is dated, and its files were last read while it was pending."""
        last_start_time = max((known.latest_read.start_time for known in checkpoint.known_files), default=None)
        return bool(self.day and last_start_time and self.environment.settings.is_pending(self.day, last_start_time))

    def read(self, checkpoint: FileCheckpoint, context: ReadContext) -> BatchGenerator:
        settings, lister = self.environment.settings, self.environment.file_lister
        day = self.day or context.today
        if not settings.files or not day:
            return SourceOutput(day=self.day)
        if self._is_retry:
            lister.clear_cache()
        self._is_retry = True
        context = replace(context, current_time=lister.get_listing_time(context.current_time))
        pattern = settings.files.format(day=day)
        manifest_options = ManifestOptions(
            lister.list_files,
            self.manifest_file,
            self.is_one_of_several_days,
            settings.files,
            settings.trusted_keys,
            self.environment.project_directory,
        )
        manifests = get_manifest_extension().create_resolver(context.contract.spec, manifest_options)
        listed_files = manifests.select_data_files(lister.list_files(pattern))
        files = [
            self._apply_earlier_error(file)
            for file in listed_files
            if not is_ignored_file(lister, settings, day, file.name)
        ]
        scanner = FileScanner(
            settings,
            context,
            day,
            pattern,
            checkpoint.known_files,
            checkpoint.expired_generation_ids,
            manifests,
            RotationIndex(files),
        )
        names_past_end = list_names_past_end(self.environment, day)
        skipped_names = self._list_skipped_names(day, files, checkpoint, context) + names_past_end
        reads = add_end_hints((yield from scanner.scan_files(files, skipped_names)), names_past_end, day)
        if not reads and self.has_early_reads(checkpoint):  # Every file is gone, and the day still needs a last read.
            deleted_read = checkpoint.known_files[-1].latest_read
            reads = [Read(deleted_read.source_name, "missing", day, source_id=deleted_read.source_id, change="gone")]

        # Lines from a file that then failed must not be stored.
        interrupted_reads = [read for read in reads if read.state == "unreadable" and read.end_byte > read.start_byte]
        self._read_errors |= {read.source_name: read.hint or "" for read in interrupted_reads}
        if interrupted_reads or self._has_changed(pattern, listed_files, reads):
            raise SourceChangedError(f"{pattern} changed or failed during the read")
        reads = [replace(read, started_at=context.current_time) for read in reads]
        return SourceOutput(reads, self.day, scanner.resumed_reads, scanner.files_by_token)

    def _apply_earlier_error(self, file: SourceFile) -> SourceFile:
        if file.name not in self._read_errors:
            return file
        return file.with_open_error(OSError(errno.EIO, self._read_errors[file.name]))

    def _list_skipped_names(
        self, day: date, files: list[SourceFile], checkpoint: FileCheckpoint, context: ReadContext
    ) -> list[str]:
        settings = self.environment.settings
        known_names = [known.latest_read.source_name for known in checkpoint.known_files if known.resumable_read]
        return list_skipped_names(
            self.environment.file_lister,
            settings,
            day,
            [file.name for file in files],
            known_names,
            is_pending=settings.is_pending(day, context.current_time),
        )

    def _has_changed(self, pattern: str, files: list[SourceFile], reads: list[Read]) -> bool:
        """Return True if local files were rotated, or changed other than by appending. S3 checks each request."""
        if pattern.startswith(S3_SCHEME):
            return False
        lister, reads_by_name = self.environment.file_lister, {read.source_name: read for read in reads if read.sha256}
        change_times = {file.name: file.changed_at for file in files}
        current_files = lister.list_files(pattern)
        return has_rotated(files, current_files) or any(
            not _still_starts_with(file, reads_by_name[file.name])
            for file in current_files
            if file.name in reads_by_name and file.changed_at != change_times[file.name]
        )


def _still_starts_with(file: SourceFile, read: Read) -> bool:
    """A file that is truncated and refilled during a read gives it the start of one content and the end of another."""
    with closing(file.open_stream(max_bytes=read.end_byte)) as stream:
        stream.consume_until()
    return stream.sha256 == read.sha256
