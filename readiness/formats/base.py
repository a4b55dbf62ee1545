"""The protocol of a file format: it splits bytes into batches of complete records, and decodes them.

A *read* is one attempt to read a source, such as a file; a later read of a file that has grown resumes where the
previous one ended. A *damaged* line is one that cannot be parsed. A *hint* is a diagnostic message for the user.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from readiness.config.format_settings import JSON_LINES_SETTINGS, FormatSettings
from readiness.contract import Contract
from readiness.contract.schema_tree import FieldPath, SchemaNode
from readiness.contract.spec import RecordLimits
from readiness.formats.byte_stream import ByteStream
from readiness.formats.decoder import Decoder
from readiness.model.batch import RawBatch

_ANY_RECORD = SchemaNode(True)


@dataclass(frozen=True)
class SplitOptions:
    read_token: int  # The random id of the read that the batches belong to.
    first_line: int  # The line number at the stream's current offset.
    limits: RecordLimits
    has_guard_line: bool = False  # Line 1 is a fixed header (the contract's `guard`), and not a record.
    delivery_context: Any = None  # Opaque constraints from the file's manifest, copied to each `RawBatch`.
    settings: FormatSettings = JSON_LINES_SETTINGS  # The result of `Format.resolve_settings`.
    schema_tree: SchemaNode = _ANY_RECORD
    may_grow: Callable[[], bool] = lambda: False  # Whether a writer may append. Call it at the stream's end.
    local_time_paths: frozenset[FieldPath] = frozenset()  # The time fields in which a time without an offset is local.

    def with_contract(self, contract: Contract) -> SplitOptions:
        """Return a copy that has the `schema_tree` and the `local_time_paths` of `contract`."""
        paths = frozenset(path for path, zone in contract.text_time_zones.items() if zone)
        return replace(self, schema_tree=contract.schema_tree, local_time_paths=paths)


@dataclass(frozen=True)
class SplitResult:
    # The end of the last complete record, where a later read of the grown file resumes.
    resume_byte: int
    resume_line: int
    resume_sha256: str
    has_truncated_last_line: bool  # The caller decides whether that is damage, or a write in progress.
    hint: str | None  # The probable problem. It is shown if a line is damaged, or if `is_hint_relevant`.
    damaged_lines: Sequence[range] = ()  # The numbers of the lines before `resume_line` that no batch could hold.
    is_damage_final: bool = False  # Appending cannot complete the truncated last line, so it is always damage.


class Format(Protocol):
    """One file format, registered in `registry.FORMATS`. A *line* is its unit of input, whatever delimits it."""

    name: str  # The `format_name` of its batches.
    suffixes: tuple[str, ...]  # Of the files that have this format, in lower case and with the dot.

    def resolve_settings(self, settings: FormatSettings, head: bytes) -> FormatSettings:
        """Return only the `settings` that affect content which starts with `head`. A change in them revalidates it.

        The result names the format that reads the content, which may be another one.
        """

    def split_stream(self, stream: ByteStream, options: SplitOptions) -> Generator[RawBatch, None, SplitResult]:
        """Consume the rest of `stream` in bounded memory. This runs in the parent process, so it must be cheap.

        `stream.head` is the start of the content, at any offset. A batch may have another format, such as JSON Lines.
        """

    def batch_records(self, records: Sequence[bytes], options: SplitOptions) -> Iterator[RawBatch]:
        """Group records that arrived separately, such as stream entries or stored rejected lines."""

    def is_record_boundary(self, previous_byte: bytes, next_bytes: bytes) -> bool:
        """Return True if a read may resume between these bytes. Each is empty at that end of the content."""

    def diagnose_content(self, head: bytes) -> str | None:
        """Return a hint if `head`, the start of the content, looks like another format."""

    def is_hint_relevant(self, hint: str, parsed_line_count: int) -> bool:
        """Return True if `hint` applies to a source in which no line is damaged."""

    def create_decoder(self, contract: Contract, *, use_typed_decoder: bool = True) -> Decoder:
        """Return a decoder for this format's batches. It runs in worker processes."""
