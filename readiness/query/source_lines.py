"""Find the source files that still contain ingested bytes, and read their lines again.

A read is the stored record of one attempt to read a source. A source generation is a sequence of reads between which
the source was only appended to. Files are matched by content hash, so a renamed file is found too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from readiness.common.errors import StorageError
from readiness.contract import Contract
from readiness.formats.decoder import get_json_line
from readiness.formats.registry import get_format
from readiness.model.read import Read
from readiness.sources.base import ReadContext
from readiness.sources.file_content import read_file_batches, resume_file
from readiness.sources.source_file import SourceFile

if TYPE_CHECKING:  # `check` reaches this module, and must not load SQLAlchemy.
    from readiness.storage.repository import DatasetRepository


class LineBatch(NamedTuple):
    first_line: int  # The number of `lines[0]` in its file.
    lines: list[bytes]  # As JSON text, in any format.


def match_source_files(
    repository: DatasetRepository, contract: Contract, reads: Iterable[Read]
) -> Iterator[tuple[SourceFile, Read]]:
    """Yield each file that continues the generation of one of `reads`, with that generation's last read among them."""
    settings = repository.settings
    if not settings.files:
        return
    context = ReadContext(contract, repository.ledger.clock(), tuning=repository.ledger.tuning)
    reads_by_day: dict[date | None, dict[int, Read]] = defaultdict(dict)
    for read in reads:
        if read.resume_sha256:
            reads_by_day[read.day if settings.has_dated_files else None][read.source_generation_id] = read
    for day, unmatched_reads in sorted(reads_by_day.items(), key=lambda item: item[0] or date.min):
        for file in repository.list_source_files(settings.files.format(day=day)):
            if unmatched_reads:
                stream, matched_read = resume_file(file, unmatched_reads.values(), context)
                stream.close()
                if matched_read:
                    yield file, unmatched_reads.pop(matched_read.source_generation_id)


def read_ingested_lines(file: SourceFile, read: Read, contract: Contract, first_line: int = 1) -> Iterator[LineBatch]:
    """Yield the lines of `file` up to the checkpoint of `read`, without the batches that end before `first_line`.

    Raises:
        StorageError: After the last batch, if the content was not the one that `read` hashed.
    """
    get_decoder = cache(lambda name: get_format(name).create_decoder(contract, use_typed_decoder=False))
    stream = file.open_stream(max_bytes=read.resume_byte)
    for batch in read_file_batches(file, stream, Read(file.name, format_settings=read.format_settings), contract):
        if batch.first_line + batch.line_count > first_line:
            lines = get_decoder(batch.format_name).split_lines(batch.data)
            yield LineBatch(batch.first_line, list(map(get_json_line, lines)))
    if stream.sha256 != read.resume_sha256:
        raise StorageError(f"{file.name} changed or failed while it was being read; run the command again")
