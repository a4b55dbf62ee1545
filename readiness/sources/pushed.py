"""Read content that a caller pushes: standard input, an HTTP body or a supplied read.

Each batch has an idempotency key, so that pushing it again commits nothing.

A *read* (`Read`) is the stored result of one attempt to read a source. A *supplied read* is one that the caller made
itself and passes with its records. `token` is a read's random id. A batch that is pushed again under another contract
or format, or a longer `retain`, is validated again (`judged_again`). It keeps its earlier read's day and source ids.
"""

import hashlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from readiness.common.errors import UsageError
from readiness.common.hashing import hash_file
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS, FormatSettings
from readiness.formats.base import SplitOptions
from readiness.formats.byte_stream import HEAD_BYTES
from readiness.formats.registry import get_format, resolve_format_settings
from readiness.model.batch import RawBatch
from readiness.model.read import Read, generate_token
from readiness.sources.base import BatchGenerator, ReadContext, ReadHistory, SourceOutput
from readiness.sources.file_content import open_file_stream, read_file_batches
from readiness.sources.source_file import PushedContent, SourceFile


@dataclass(frozen=True)
class PushedBatch:
    read: Read  # A template. Each commit attempt gives a copy of it a new token.
    read_content: Callable[[Read, ReadContext], Generator[RawBatch, None, Read]]
    file: SourceFile | None = None  # None for separate records.

    @classmethod
    def from_content(
        cls,
        content: PushedContent,
        source_name: str,
        idempotency_key: str | None,
        first_line: int = 1,
        format_settings: FormatSettings = DEFAULT_FORMAT_SETTINGS,
    ) -> PushedBatch:
        """Wrap a file's content, by default JSON Lines. Without `idempotency_key`, the content's hash is the key."""
        file = SourceFile.from_content(source_name, content)
        with file.open() as content_file:
            sha256 = hash_file(content_file)
        with file.open() as content_file:
            stored_settings = resolve_format_settings(format_settings, "", content_file.read(HEAD_BYTES)).to_stored()
        stored_key = sha256 if idempotency_key is None else hashlib.sha256(b"\0" + idempotency_key.encode()).hexdigest()

        def read_content(read: Read, context: ReadContext) -> Generator[RawBatch, None, Read]:
            return read_file_batches(file, open_file_stream(file, context), read, context.contract)

        read = Read(
            source_name,
            sha256=sha256,
            resume_line=first_line,
            format_settings=stored_settings,
            idempotency_key=stored_key,
        )
        return cls(read, read_content, file)

    @classmethod
    def from_records(cls, read: Read, records: Sequence[bytes]) -> PushedBatch:
        """Wrap separate JSON texts."""

        def read_content(read: Read, context: ReadContext) -> Generator[RawBatch, None, Read]:
            yield from get_format().batch_records(records, SplitOptions(read.token, 1, context.contract.spec.limits))
            return read

        return cls(read, read_content)


class EarlierRead(NamedTuple):
    read: Read
    applied_cutoff: int | None  # Its records from before this time were deleted for their age.

    def is_current(self, read: Read, context: ReadContext) -> bool:
        """Return True if `read`, of the same batch, could have no other result."""
        cutoff = context.retention_cutoff
        may_restore_records = self.applied_cutoff is not None and (cutoff is None or cutoff < self.applied_cutoff)
        has_same_format = self.read.format_settings == read.format_settings
        return has_same_format and self.read.contract_sha256 == context.contract.sha256 and not may_restore_records


@dataclass(frozen=True)
class PushedReader:
    """Implements `SourceReader`. It reads the batches that are new, or whose earlier read is not current."""

    batches: Sequence[PushedBatch]
    day: date | None = None  # None stands for today.

    def load_checkpoint(self, history: ReadHistory) -> list[EarlierRead]:
        """Return the earlier reads with these idempotency keys."""
        reads = history.list_reads_with_keys({str(batch.read.idempotency_key) for batch in self.batches})
        # A replay from the quarantine has only some of a batch's lines.
        full_reads = {read.idempotency_key: read for read in reads if read.change != "replayed"}
        cutoffs = history.get_applied_cutoffs(full_reads.values())
        return [EarlierRead(read, cutoffs.get(full_reads[read.idempotency_key].token)) for read in reads]

    def read(self, checkpoint: list[EarlierRead], context: ReadContext) -> BatchGenerator:
        batches_by_key = {batch.read.idempotency_key: batch for batch in self.batches}
        for earlier_read, _ in checkpoint:
            _require_same_content(earlier_read, batches_by_key[earlier_read.idempotency_key].read)
        latest_reads = {earlier.read.idempotency_key: earlier for earlier in checkpoint}
        day, reads, files = self.day, [], {}
        for key, batch in batches_by_key.items():
            token = generate_token()
            read = replace(batch.read, day=day or context.today, token=token, source_generation_id=token)
            if latest := latest_reads.get(key):
                day = latest.read.day
                if latest.is_current(read, context):
                    continue
                read = replace(
                    read,
                    day=day,
                    change="judged_again",
                    source_id=latest.read.source_id,
                    source_generation_id=latest.read.source_generation_id,
                )
            reads.append((yield from batch.read_content(read, context)))
            if batch.file:
                files[token] = batch.file
        return SourceOutput(reads, day, files=files)


def _require_same_content(earlier_read: Read, read: Read) -> None:
    """Raise UsageError if a key is reused for other content, which would otherwise be dropped as a retry."""
    if not read.is_supplied and earlier_read.sha256 not in (None, read.sha256):
        raise UsageError(
            f"the idempotency key was already used by read {earlier_read.id} with different content. "
            "No records were committed."
        )
