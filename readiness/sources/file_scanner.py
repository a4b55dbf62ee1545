"""Read the files of one listing, and identify each with a known file by its content rather than its name.

A *read* (`Read`) is the stored result of one attempt to read a source. It is *usable* if it succeeded, and its `token`
is a random id. A *known file* has an earlier read. `source_id` identifies a file across renames and rewrites;
`source_generation_id` lasts while the file is only appended to. `change` compares a read with the previous one:
`judged_again` means validated again under another contract, manifest, format or `retain`, and `gone` means deleted
without being an error. Files are *dated* if their pattern has `{day}`. A *backup* is a rotation that repeats the start
of its live file, as between the two steps of logrotate's `copytruncate`.
"""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from readiness.config.settings import DatasetSettings
from readiness.formats.byte_stream import ByteStream
from readiness.formats.registry import find_format_name, get_format_of_read
from readiness.model.batch import RawBatch
from readiness.model.read import KnownFile, Read
from readiness.sources.base import ReadContext
from readiness.sources.extension import ManifestResolver, get_manifest_extension
from readiness.sources.file_content import open_file_stream, read_file_batches, resume_file, start_read
from readiness.sources.rotation import RotationIndex
from readiness.sources.source_file import SourceFile, is_prefix_of


@dataclass
class FileScanner:
    """One pass over the files that `pattern` matches."""

    settings: DatasetSettings
    context: ReadContext
    day: date
    pattern: str
    known_files: list[KnownFile]
    expired_generation_ids: frozenset[int]
    manifests: ManifestResolver
    rotations: RotationIndex
    resumed_reads: dict[int, Read] = field(default_factory=dict)
    files_by_token: dict[int, SourceFile] = field(default_factory=dict)

    def scan_files(self, files: list[SourceFile], skipped_names: list[str]) -> Generator[RawBatch, None, list[Read]]:
        """Yield the new lines of `files`. Return a read for each, for each skipped name, and for each deleted file."""
        unmatched = {known.latest_read.source_id: known for known in self.known_files}
        oldest_first = sorted(self.known_files, key=lambda known: known.latest_read.id)
        known_by_name = {
            read.source_name: known for known in oldest_first if not (read := known.latest_read).original_source_id
        }
        reads = []

        # Files that continue under their own name are matched first, so that a copy of one cannot take its identity.
        remaining_files = []
        for file in files:
            if (known := known_by_name.get(file.name)) and known.resumable_read:
                stream, resumed_read = resume_file(file, [known.resumable_read], self.context)
                if resumed_read:
                    del unmatched[resumed_read.source_id]
                    reads.append((yield from self._read_file(file, stream, resumed_read)))
                    continue
                stream.close()
            remaining_files.append(file)

        # Then renamed files. A file that had no line is a prefix of every file, so it is no candidate. Live files come
        # first: a backup that is still shorter than what was read of its live file then grows past it, or is finished.
        original_names: dict[int, str] = {}  # By the token of each new backup's read.
        for file in sorted(remaining_files, key=lambda file: bool(self.rotations.find_live_files(file))):
            resumable_reads = filter(None, (known.resumable_read for known in unmatched.values()))
            stream, resumed_read = resume_file(file, filter(_has_complete_lines, resumable_reads), self.context)
            if resumed_read:
                del unmatched[resumed_read.source_id]
            elif backup_read := self._read_backup(file, stream, unmatched, original_names):
                stream.close()
                reads.append(backup_read)
                continue
            reads.append((yield from self._read_file(file, stream, resumed_read)))
        if not files and (
            self.pattern in known_by_name or not any(map(self._is_ingested_dated_file, self.known_files))
        ):
            reads.append(Read(self.pattern, "missing", self.day))
        reads += [Read(name, "skipped", self.day) for name in skipped_names]

        # Other content under a known name is the same source, rewritten, unless a backup shows that it was rotated.
        rotated_ids = {read.original_source_id for read in reads}
        for index, read in enumerate(reads):
            is_identified = read.token in self.resumed_reads or read.original_source_id or read.token in original_names
            known = None if is_identified else known_by_name.get(read.source_name)
            if known and known.latest_read.source_id in rotated_ids and read.sha256:
                continue
            if known and unmatched.pop(known.latest_read.source_id, None):
                reads[index] = self._assign_to_known_file(read, known)
        source_ids = {read.source_name: read.source_id for read in reads}
        for index, read in enumerate(reads):
            if read.token in original_names:
                reads[index] = replace(read, original_source_id=source_ids[original_names[read.token]])
        if not any(file.is_failed_listing for file in files):
            reads += filter(None, (self._make_deletion_read(known, rotated_ids) for known in unmatched.values()))
        return reads

    def _read_backup(
        self, file: SourceFile, stream: ByteStream, unmatched: dict[int, KnownFile], original_names: dict[int, str]
    ) -> Read | None:
        """If `file` is a backup, return its read, and remove it from `unmatched` or add it to `original_names`.

        A known backup is recognized by its hash, since its live file may have been truncated since.
        """
        known_reads = [
            read
            for read, _ in unmatched.values()
            if read.original_source_id and read.head_sha256 == stream.hash_head(read.end_byte)
        ]
        live_files = self.rotations.find_live_files(file) if stream.head else []
        original_files = (live_file for live_file in live_files if is_prefix_of(file, live_file))
        original_file = None if known_reads else next(original_files, None)
        if not known_reads and not original_file:
            return None
        with closing(open_file_stream(file, self.context)) as content:
            content.consume_until()
        read = Read(
            file.name,
            day=self.day,
            change="unchanged",
            end_byte=content.offset,
            sha256=content.sha256,
            head_sha256=content.hash_head(content.offset),
        )
        for known_read in known_reads:
            if known_read.sha256 == read.sha256:
                del unmatched[known_read.source_id]
                return replace(read, source_id=known_read.source_id, original_source_id=known_read.original_source_id)
        original_file = original_file or next(original_files, None)
        if not original_file or content.is_corrupt or content.io_error:
            return None
        original_names[read.token] = original_file.name
        return read

    def _read_file(
        self, file: SourceFile, stream: ByteStream, resumed_read: Read | None
    ) -> Generator[RawBatch, None, Read]:
        """Yield the lines after `resumed_read`, or all lines if their validation results may have changed."""
        contract, extension = self.context.contract, get_manifest_extension()
        manifest = self.manifests.select_manifest(file, resumed_read)
        delivery_context = extension.get_delivery_context(manifest, contract.spec)
        format_settings = self.settings.format_settings
        if resumed_read and not (format_settings.format or find_format_name(file.name)):  # Such as `a.csv.done`.
            format_settings = format_settings.with_format(get_format_of_read(resumed_read).name)
        read = replace(start_read(file, stream, format_settings), day=self.day)
        self.files_by_token[read.token] = file
        if resumed_read:
            self.resumed_reads[read.token] = resumed_read
            read = replace(
                read, source_id=resumed_read.source_id, source_generation_id=resumed_read.source_generation_id
            )
            earlier_context = extension.get_delivery_context(resumed_read.manifest, contract.spec)
            earlier_rules = (resumed_read.contract_sha256, earlier_context, resumed_read.format_settings)
            has_same_rules = earlier_rules == (contract.sha256, delivery_context, read.format_settings)
            if has_same_rules and resumed_read.source_generation_id not in self.expired_generation_ids:
                read = _inherit_line_counts(read, resumed_read)
            else:
                read = replace(read, change="judged_again")
                stream.close()
                stream = open_file_stream(file, self.context)
        earlier_hint = read.hint
        may_grow = partial(self._may_grow, file, read, resumed_read)
        read = yield from read_file_batches(
            file, stream, read, contract, may_grow=may_grow, delivery_context=delivery_context
        )
        is_unchanged = resumed_read and read.change == "grown" and read.resume_byte == resumed_read.resume_byte
        return replace(
            read,
            hint=read.hint or earlier_hint,
            change="unchanged" if is_unchanged else read.change,
            manifest=self.manifests.verify_manifest(manifest, file, read) if manifest and read.is_usable else None,
        )

    def _may_grow(self, file: SourceFile, read: Read, resumed_read: Read | None, stream: ByteStream) -> bool:
        """Return True if a writer may yet complete the last record of `file`, whose content `stream` has consumed."""
        settings, day = self.settings, self.day
        is_other_format = get_format_of_read(read).diagnose_content(stream.head) and b"\n" not in stream.head.rstrip()
        if is_other_format or self.rotations.has_successor(file):
            return False
        if not settings.has_dated_files:
            is_unchanged = resumed_read and resumed_read.sha256 == stream.sha256
            if resumed_read and is_unchanged and (resumed_read.has_truncated_last_line or resumed_read.day != day):
                return False
            day = day if file.modified_at is None else settings.get_day(int(file.modified_at * 1e6))
        return settings.is_pending(day, self.context.current_time)

    def _is_ingested_dated_file(self, known: KnownFile) -> bool:
        """Return True if the file is dated and was ingested, so that deleting it does not mark its day as missing."""
        was_ingested = known.latest_read.is_usable or known.latest_read.change == "gone"
        return self.settings.has_dated_files and was_ingested and known.resumable_read is not None

    def _assign_to_known_file(self, read: Read, known: KnownFile) -> Read:
        read = replace(read, source_id=known.latest_read.source_id)
        if read.state == "missing" and self._is_ingested_dated_file(known):
            return replace(read, change="gone", hint=self._describe_early_deletion(known.latest_read))
        had_lines = known.resumable_read and _has_complete_lines(known.resumable_read)
        if read.state == "empty" and had_lines and not (self.settings.has_dated_files or self.settings.on_rewrite):
            hint = (
                "it was emptied, and no file that `files` matches has its earlier lines, so later ones may be unread. "
                "Make `files` match its rotations, or set `on_rewrite: add`"
            )
            return replace(read, hint=hint)
        return replace(read, change="rewritten") if known.resumable_read and read.resume_sha256 else read

    def _make_deletion_read(self, known: KnownFile, rotated_ids: set[int | None]) -> Read | None:
        """Return the read that records a known file's absence, or None if that is recorded already."""
        latest_read = known.latest_read
        # A dated file whose last read failed stays `missing` after its deletion, so its day's checks keep failing.
        is_still_expected = (
            self.settings.has_dated_files
            and not latest_read.is_usable
            and latest_read.state not in ("empty", "skipped")
            and latest_read.source_name != self.pattern
        )
        if latest_read.change == "gone" or (is_still_expected and latest_read.state == "missing"):
            return None
        read = Read(latest_read.source_name, "missing", self.day, source_id=latest_read.source_id)
        if latest_read.source_id in rotated_ids or latest_read.original_source_id:
            return replace(read, change="gone")
        if not is_still_expected:
            return replace(read, change="gone", hint=self._describe_early_deletion(latest_read))
        hint = f"it was deleted before any successful read (last state: {latest_read.state}). Restore it if possible"
        return replace(read, hint=hint)

    def _describe_early_deletion(self, latest_read: Read) -> str | None:
        """Return a hint if the file may have had more records than its last read took."""
        if not latest_read.is_usable:
            return None
        if self.settings.has_dated_files:
            if not self.settings.is_pending(self.day, latest_read.start_time):
                return None
            return (
                "it was deleted before being read after the end of its day. Restore it or, if files are complete when "
                "they appear, set `missing: ok`"
            )
        if latest_read.end_byte > latest_read.resume_byte and not latest_read.has_truncated_last_line:
            return "it was deleted while its last line was incomplete. Restore it if possible"
        return None


def _has_complete_lines(read: Read) -> bool:
    return read.parsed_line_count + read.damaged_line_count > read.has_truncated_last_line


def _inherit_line_counts(read: Read, resumed_read: Read) -> Read:
    # A truncated last line is read again, and is counted again only if it is still damaged.
    damaged_line_count = resumed_read.damaged_line_count - resumed_read.has_truncated_last_line
    return replace(
        read,
        change="grown",
        resume_line=resumed_read.resume_line,
        parsed_line_count=resumed_read.parsed_line_count,
        damaged_line_count=damaged_line_count,
        damaged_line_numbers=resumed_read.damaged_line_numbers[:damaged_line_count],
        hint=resumed_read.hint if damaged_line_count or resumed_read.resume_byte == resumed_read.end_byte else None,
    )
