"""Read one file as batches, from its start or from the checkpoint of an earlier read.

A *read* (`Read`) is the stored result of one attempt to read a source. Its checkpoint is `resume_byte`, the end of the
last complete line, with the hash of the bytes before it (`resume_sha256`) and of the file's first bytes
(`head_sha256`). A *damaged* line cannot be parsed. A `hint` is a diagnostic message for the user.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.formats.base import SplitOptions
from readiness.formats.byte_stream import ByteStream
from readiness.formats.registry import get_format_of_read, resolve_format_settings
from readiness.model.batch import RawBatch
from readiness.model.read import MAX_DAMAGED_LINE_NUMBERS, Read
from readiness.sources.base import ReadContext
from readiness.sources.source_file import SourceFile


def open_file_stream(file: SourceFile, context: ReadContext, **options: Any) -> ByteStream:
    """Open `file` with the context's read size and progress callback."""
    on_progress = partial(context.on_progress, file.name) if context.on_progress else None
    return file.open_stream(read_size_bytes=context.tuning.read_size_bytes, on_progress=on_progress, **options)


def start_read(file: SourceFile, stream: ByteStream, settings: FormatSettings) -> Read:
    """Return a new read of `file`, whose content is `stream`, in the format that `settings` select."""
    settings = resolve_format_settings(settings.with_format(file.format_name), file.name, stream.head)
    return Read(file.name, format_settings=settings.to_stored())


def resume_file(file: SourceFile, candidates: Iterable[Read], context: ReadContext) -> tuple[ByteStream, Read | None]:
    """Open `file` at the furthest checkpoint in `candidates` that matches its content.

    Return the stream and the matching read or, if none matches, a stream at offset 0 and None.
    """
    stream = open_file_stream(file, context)
    similar_reads = [read for read in candidates if stream.hash_head(read.resume_byte) == read.head_sha256]
    for read in sorted(similar_reads, key=lambda read: -read.resume_byte):
        last_byte = stream.consume_until(read.resume_byte)
        file_format = get_format_of_read(read)
        if stream.sha256 == read.resume_sha256 and file_format.is_record_boundary(last_byte, stream.peek()):
            return stream, read
        stream.close()
        stream = open_file_stream(file, context)
    return stream, None


def read_file_batches(
    file: SourceFile,
    stream: ByteStream,
    read: Read,
    contract: Contract,
    *,
    may_grow: Callable[[ByteStream], bool] = lambda _: False,
    delivery_context: Any = None,
) -> Generator[RawBatch, None, Read]:
    """Yield the rest of `stream` in the format of `read`, and close it. Return `read` with its hashes and checkpoint.

    The contract's `guard` is the text that a file's first line must start with. That line is not a record. An
    incomplete last record is damage unless `may_grow`, which is called with the exhausted stream, leaves it for the
    next read.
    """
    spec = contract.spec
    with closing(stream):
        read = replace(read, start_byte=stream.offset)
        starts_with_guard = bool(spec.guard and stream.head.removeprefix(BOM_UTF8).startswith(spec.guard.encode()))
        requires_guard = file.requires_guard and get_format_of_read(read).name != "parquet"
        if spec.guard and requires_guard and stream.head and not starts_with_guard:
            stream.consume_until()
            read = replace(read, state="wrong_guard", hint=_describe_wrong_guard(read, stream.head))
        else:
            options = SplitOptions(
                read.token,
                read.resume_line,
                spec.limits,
                starts_with_guard,
                delivery_context,
                FormatSettings.from_stored(read.format_settings),
                may_grow=lambda: stream.may_be_unfinished and may_grow(stream),
            ).with_contract(contract)
            result = yield from get_format_of_read(read).split_stream(stream, options)
            for line_numbers in result.damaged_lines:
                read = read.add_damaged_lines(len(line_numbers), line_numbers[:MAX_DAMAGED_LINE_NUMBERS])
            is_truncated = result.has_truncated_last_line and (result.is_damage_final or not options.may_grow())
            if is_truncated:
                read = read.add_damaged_lines(1, [result.resume_line])
            read = replace(
                read,
                hint=result.hint or (_describe_truncation(stream) if is_truncated else None),
                has_truncated_last_line=is_truncated,
                resume_byte=result.resume_byte,
                resume_line=result.resume_line,
                resume_sha256=result.resume_sha256,
                head_sha256=stream.hash_head(result.resume_byte),
            )
    return _apply_stream_outcome(replace(read, end_byte=stream.offset, sha256=stream.sha256), stream)


def _describe_truncation(stream: ByteStream) -> str:
    if not stream.is_corrupt:
        return "the last line is incomplete; the file may have been truncated"
    if stream.head:
        return "the compressed data is truncated or corrupt; the lines before that point were read"
    return f"it does not decompress as {stream.compression_suffix}; check its name, or fetch it again"


def _describe_wrong_guard(read: Read, head: bytes) -> str:
    # For a PHP line, `diagnose_content` would advise setting `guard`, which is already set.
    diagnosis = None if head.startswith(b"<?php") else get_format_of_read(read).diagnose_content(head)
    return diagnosis or "the first line does not start with the contract's `guard`"


def _apply_stream_outcome(read: Read, stream: ByteStream) -> Read:
    if isinstance(stream.io_error, FileNotFoundError | NotADirectoryError):
        return replace(read, state="missing", sha256=None, resume_sha256=None, hint=None)
    if stream.io_error:
        hint = stream.io_error.strerror or str(stream.io_error)
        return replace(read, state="unreadable", sha256=None, resume_sha256=None, hint=hint)
    if not stream.head and not stream.is_corrupt:
        return replace(read, state="empty", resume_sha256=None)
    return read
