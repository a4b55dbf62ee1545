"""A read: the immutable record of one attempt to read a source, such as a file, a request or a stream batch.

A copy is one occurrence of a record, and a damaged line is one that did not parse. A record's availability is its first
ingestion time that is not before its `assembled_at`, the time at which it was produced. A contract is a schema with
validation rules, and an index row is the stored validation result of one line.
"""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, NamedTuple

from readiness.model.read_state import USABLE_STATES, Provenance, ReadState

# How a source differs from its previous read. `judged_again`: it was validated again under another contract
# or other format settings.
# `replayed`: its stored rejected lines were validated again. `gone`: it was deleted. These values are stored.
ReadChange = Literal["new", "unchanged", "grown", "rewritten", "judged_again", "replayed", "gone"]
ManifestJson = dict[str, Any]

CHANGES_WITHOUT_RECORDS: tuple[ReadChange, ...] = ("unchanged", "gone")
REVALIDATION_CHANGES: tuple[ReadChange, ...] = ("judged_again", "replayed")
MAX_DAMAGED_LINE_NUMBERS = 100


def generate_token() -> int:
    return secrets.randbits(63)


def derive_token(name: str) -> int:
    """Return a token that depends only on `name`."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


@dataclass(frozen=True, slots=True)
class Read:
    """A row of the catalog's `reads` table. Times are microseconds since 1970 in UTC."""

    source_name: str
    state: ReadState = "ok"
    day: date | None = None
    hint: str | None = None  # What is wrong with the source, and what to do. Users see `display_hint`.
    provenance: Provenance | None = None

    started_at: int | None = None  # For a file, when it was listed. What was written later may be unread.
    token: int = field(default_factory=generate_token)  # Index rows refer to it, since `id` is assigned later.

    # Assigned by the commit.
    id: int = 0
    commit: int = 0
    contract_sha256: str = ""
    ingested_at: int | None = None
    effective_at: int = 0  # When it enters as-of snapshots: `ingested_at` or, without one, the commit's time.

    # Each is the token of a first read. A source keeps its id through renames and rewrites. A generation is a
    # sequence of its reads between which content was only appended.
    source_id: int = 0
    source_generation_id: int = 0
    change: ReadChange = "new"
    dropped_copy_count: int = 0  # Copies that the source had before a rewrite, and no longer has.
    original_source_id: int | None = None  # The file is a backup of the start of this source, and adds no records.

    # Offsets into the decompressed content. The read validated start to end, and `sha256` covers 0 to end.
    start_byte: int = 0
    end_byte: int = 0
    sha256: str | None = None
    # The file checkpoint: the next read resumes here, which is before an incomplete last line.
    resume_byte: int = 0
    resume_line: int = 1
    resume_sha256: str | None = None  # Of the content before `resume_byte`.
    head_sha256: str | None = None  # Of its first bytes, to rule out a file without hashing all of it.

    # Cumulative over the generation.
    parsed_line_count: int = 0
    damaged_line_count: int = 0
    damaged_line_numbers: Sequence[int] = ()
    has_truncated_last_line: bool = False  # That line counts as damaged, and may yet be completed.
    inherited_damaged_line_count: int = 0  # In a file that is read on several days, the damage of earlier days.
    max_assembled_at: int | None = None  # A read that is earlier than this leaves records without an availability.
    # For pushed content, [first, last] pairs that cover each `assembled_at` that was in the future at the commit.
    future_assembly_ranges: Sequence[Sequence[int]] | None = None

    # Of the copies that this read validated.
    event_time_count: int = 0
    out_of_order_count: int = 0
    future_dated_count: int = 0

    format_settings: dict[str, Any] | None = None  # `FormatSettings.to_stored`. None stands for JSON Lines.
    is_supplied: bool = False  # The caller made the read, and chose `ingested_at`.
    idempotency_key: str | None = None  # Of pushed or supplied content. None for a file.
    checkpoint: str | None = None  # A stream's position after this read.
    manifest: ManifestJson | None = None  # The result of verifying the manifest that came with a file.

    def __post_init__(self) -> None:
        if not self.source_id:
            object.__setattr__(self, "source_id", self.token)
        if not self.source_generation_id:
            object.__setattr__(self, "source_generation_id", self.token)

    @property
    def is_usable(self) -> bool:
        return self.state in USABLE_STATES

    @property
    def is_imported(self) -> bool:
        """The read is of a file, and `ingest --available-after` chose its `ingested_at`."""
        return self.is_supplied and self.started_at is not None

    @property
    def start_time(self) -> int:
        """When the read began. The commit's time replaces one that is absent, or that came from a wrong clock."""
        if self.is_imported and self.started_at:
            return self.started_at
        return min(self.started_at or self.effective_at, self.effective_at)

    @property
    def is_stream_gap(self) -> bool:
        """Entries were removed from a stream before being read. Unlike a missing file, they cannot arrive later."""
        return self.state == "missing" and bool(self.checkpoint and self.hint)

    @property
    def display_hint(self) -> str | None:
        """`hint`, with the command that accepts a loss of data. `hint` is written before the commit assigns `id`."""
        # Only lost data gives a missing source a hint: a stream gap, or a file deleted before it was read in full.
        if self.state == "missing" and self.hint:
            return f"{self.hint}. To accept the loss, run `readiness withdraw {self.id} --why REASON`"
        return self.hint

    @property
    def own_damaged_line_count(self) -> int:
        """The damaged lines that count against this read's day."""
        return self.damaged_line_count - self.inherited_damaged_line_count

    def add_damaged_lines(self, count: int, line_numbers: Sequence[int]) -> Read:
        """Return a copy with `count` more damaged lines. `line_numbers` may list only the first of them."""
        all_line_numbers = sorted([*self.damaged_line_numbers, *line_numbers])[:MAX_DAMAGED_LINE_NUMBERS]
        return replace(self, damaged_line_count=self.damaged_line_count + count, damaged_line_numbers=all_line_numbers)


class KnownFile(NamedTuple):
    """A source file that has been read before."""

    latest_read: Read
    resumable_read: Read | None  # Its latest read that has a file checkpoint.
