"""Validate again the bytes that committed reads covered, from their source files, under each read's own contract.

A read is the stored record of one attempt to read a source, and a contract is the schema and rules that validated it.
A source generation is a sequence of reads between which a file was only appended to. A read's records are the
decompressed bytes from `start_byte` to `resume_byte`, and `resume_sha256` covers all bytes up to `resume_byte`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from readiness.common.errors import StorageError
from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.formats.base import SplitOptions
from readiness.formats.byte_stream import ByteStream
from readiness.formats.registry import get_format_of_read
from readiness.model.batch import RawBatch
from readiness.model.read import CHANGES_WITHOUT_RECORDS, Read, generate_token
from readiness.sources.base import ReadContext
from readiness.sources.extension import get_manifest_extension
from readiness.sources.file_content import resume_file
from readiness.sources.source_file import SourceFile
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository
from readiness.validation.batch_validator import ValidationOptions
from readiness.validation.staged_output import StagedOutput, validate_to_directory


class ReproductionError(StorageError):
    """The source no longer gives the records that were committed. The message is a clause that says why."""


@dataclass(frozen=True)
class ReadExtent:
    """The lines that one read added to the ledger."""

    read: Read
    first_line: int
    parsed_line_count: int
    predates_format_3: bool  # Its writer accepted fewer forms of a time.


def list_read_extents(catalog: CatalogReader, day: date) -> list[ReadExtent]:
    """Return the extent of each read of `day` that parsed a line, in commit order."""
    extents, last_old_commit = [], catalog.get_last_commit_before_format(3)
    resumable_reads: dict[int, Read] = {}  # By source generation id.
    for read in catalog.list_reads_of_days([day]):
        resumed_read = resumable_reads.get(read.source_generation_id) if read.change == "grown" else None
        line_count = read.parsed_line_count - (resumed_read.parsed_line_count if resumed_read else 0)
        if read.day == day and read.change not in CHANGES_WITHOUT_RECORDS and line_count > 0:
            first_line = resumed_read.resume_line if resumed_read else 1
            extents.append(ReadExtent(read, first_line, line_count, read.commit <= last_old_commit))
        if read.resume_sha256:
            resumable_reads[read.source_generation_id] = read
    return extents


class ReadReproducer:
    """Reproduces reads of one day from copies of their source files, which cannot change after being hashed.

    Raises:
        ReproductionError: If no source file has the bytes of one of `extents`.
    """

    def __init__(
        self, repository: DatasetRepository, contract: Contract, extents: Sequence[ReadExtent], directory: Path
    ) -> None:
        self._tuning, self._directory = repository.ledger.tuning, directory
        context = ReadContext(contract, repository.ledger.clock(), tuning=self._tuning)
        last_reads = {extent.read.source_generation_id: extent.read for extent in extents}
        self._source_copies = _copy_source_files(repository, last_reads, context, directory)

    def validate_extents(self, extents: Sequence[ReadExtent], contract: Contract, *, quarantine: bool) -> StagedOutput:
        """Stage the records of `extents`, which were read under `contract`, with their tokens and line numbers."""
        directory = self._directory / str(generate_token())
        directory.mkdir()
        batches = (batch for extent in extents for batch in self._read_batches(extent, contract))
        # The caller compares each record's validity with the index, so a rule's limit cannot change it unnoticed.
        options = ValidationOptions(
            quarantine=quarantine,
            reject_over_limit=True,
            reject_format_3_times=all(extent.predates_format_3 for extent in extents),
        )
        staged = validate_to_directory(batches, directory, contract, options, self._tuning)
        for extent in extents:
            summaries = staged.summaries.get(extent.read.token, ())
            if sum(summary.parsed_line_count for summary in summaries) != extent.parsed_line_count:
                raise ReproductionError(f"the source of read {extent.read.id} now parses to other lines")
        return staged

    def _read_batches(self, extent: ReadExtent, contract: Contract) -> Iterator[RawBatch]:
        read, spec = extent.read, contract.spec
        options = SplitOptions(
            read.token,
            extent.first_line,
            spec.limits,
            has_guard_line=bool(spec.guard),
            delivery_context=get_manifest_extension().get_delivery_context(read.manifest, spec),
            settings=FormatSettings.from_stored(read.format_settings),
        ).with_contract(contract)
        with self._source_copies[read.source_generation_id].open("rb") as file:
            stream = ByteStream(lambda: file, max_bytes=read.resume_byte, read_size_bytes=self._tuning.read_size_bytes)
            stream.skip_to(read.start_byte)
            yield from get_format_of_read(read).split_stream(stream, options)


def _copy_source_files(
    repository: DatasetRepository, last_reads: Mapping[int, Read], context: ReadContext, directory: Path
) -> dict[int, Path]:
    """Return, by source generation id, a decompressed copy of the bytes up to that generation's last read."""
    for read in last_reads.values():
        if read.idempotency_key or not read.resume_sha256:
            raise ReproductionError(f"read {read.id} did not come from a file, so it cannot be read again")
    copies: dict[int, Path] = {}
    unmatched_reads, pattern = dict(last_reads), repository.settings.files
    days = {read.day for read in last_reads.values()} if pattern else set()
    for file in (file for day in days for file in repository.list_source_files(str(pattern).format(day=day))):
        while unmatched_reads and (matching_read := _find_matching_read(file, unmatched_reads, context)):
            generation_id = matching_read.source_generation_id
            copies[generation_id] = directory / f"source-{generate_token()}"
            _copy_content(file, unmatched_reads.pop(generation_id), copies[generation_id])
    for read in unmatched_reads.values():
        raise ReproductionError(f"the source {read.source_name} is gone, or has changed since read {read.id}")
    return copies


def _find_matching_read(file: SourceFile, reads: Mapping[int, Read], context: ReadContext) -> Read | None:
    """Files are matched by content, so a renamed or compressed file is found too."""
    stream, read = resume_file(file, reads.values(), context)
    stream.close()
    return read


def _copy_content(file: SourceFile, read: Read, target: Path) -> None:
    with closing(file.open_stream(max_bytes=read.resume_byte)) as stream, target.open("wb") as output:
        while data := stream.read():
            stream.consume(data)
            output.write(data)
    if stream.sha256 != read.resume_sha256:
        raise ReproductionError(f"the source {file.name} changed while it was being read")
