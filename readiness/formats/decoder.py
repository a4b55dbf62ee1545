"""The interface between a format and validation: a `Decoder` turns the bytes of a batch into records.

A *line* is a format's unit of input, whatever delimits it. It holds one record, is blank, or is *damaged* (cannot be
parsed). A *position* is the 0-based index of a line in its chunk. A record's *digest* is the SHA-256 by which
duplicates are detected. A *finding* is a reported validation result, and the *quarantine* stores rejected lines.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import compress
from typing import Any, NamedTuple, Protocol

InstancePath = tuple[str | int, ...]  # The keys and list indexes from a record's root to one of its values.


class Defect(Enum):
    """A value that can be parsed, but has no equivalent in the JSON data model. Its record is rejected."""

    DUPLICATE_KEY = auto()  # With different values.
    NON_FINITE_NUMBER = auto()
    LONE_SURROGATE = auto()


class LimitViolation(NamedTuple):
    """A record that was not decoded, because it exceeds one of the contract's `limits`."""

    expected: str  # The limit, as the `expected` text of a finding.
    digest_input: bytes


@dataclass
class RecordGroup:
    """Records of one chunk that have the same representation. The three lists are parallel.

    Attributes:
        is_typed: If False, the records are plain JSON values that still need schema validation. If True, the decoder
            guarantees that they satisfy the schema, and they are structs with the attributes that
            `field_access.get_attribute_name` defines.
        positions: The position of each record's line.
        records: The decoded records.
        digest_inputs: The bytes that each record's digest covers, normally `model.index.encode_canonical(record)`.
        defects: The defects of untyped records, by index in `records`. The record holds a placeholder for each.
        json_texts: If the structs omit part of each record, its JSON text, which must be stored too. Otherwise None.
        exact_records: If a float may round a decimal of these untyped records, the same records with all their digits,
            as `model.exact_numbers` defines them. Otherwise None.
    """

    is_typed: bool
    positions: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    digest_inputs: list[bytes] = field(default_factory=list)
    defects: dict[int, dict[InstancePath, Defect]] = field(default_factory=dict)
    json_texts: list[bytes] | None = None
    exact_records: list[Any] | None = None

    def exclude_records(self, indexes: set[int]) -> RecordGroup:
        """Return the group without the records at `indexes`, which must include every record that has a defect."""
        if not indexes:
            return self
        mask = [True] * len(self.records)
        for index in indexes:
            mask[index] = False
        return RecordGroup(
            self.is_typed,
            list(compress(self.positions, mask)),
            list(compress(self.records, mask)),
            list(compress(self.digest_inputs, mask)),
            json_texts=self.json_texts and list(compress(self.json_texts, mask)),
        )

    def select_positions(self, positions: list[int]) -> RecordGroup:
        """Return the records at `positions`. This group must be sorted, untyped and without defects."""
        indexes = [bisect_left(self.positions, position) for position in positions]
        records = [self.records[index] for index in indexes]
        digest_inputs = [self.digest_inputs[index] for index in indexes]
        return RecordGroup(self.is_typed, positions, records, digest_inputs)


@dataclass
class DecodedChunk:
    """The result of decoding consecutive lines. A blank line appears only in `line_count`."""

    line_count: int
    groups: list[RecordGroup] = field(default_factory=list)
    limit_violations: dict[int, LimitViolation] = field(default_factory=dict)  # By position.
    damaged_positions: list[int] = field(default_factory=list)  # In ascending order.
    damage_hint: str | None = None  # The probable cause of damage, or else of rejections. It quotes no content.


def get_json_line(stored_line: bytes) -> bytes:
    """Return the JSON text of the record in an item of `Decoder.split_lines`: all before its first newline."""
    return stored_line.partition(b"\n")[0]


class Decoder(Protocol):
    """Decodes the batches of one format under one contract. It keeps no state between calls."""

    def decode_chunks(self, data: bytes) -> Iterator[DecodedChunk]:
        """Decode the `data` of a `RawBatch` in order, in chunks whose objects fit in the CPU cache."""

    def split_lines(self, data: bytes) -> list[bytes]:
        """Return the source text of every line that `decode_chunks` counts in `data`, as the quarantine stores it.

        `erase` and `contract suggest` read `get_json_line` of each text. The rest of it is for `Format.batch_records`.
        """

    def get_json_text(self, line: bytes) -> bytes:
        """Return the record in one item of `split_lines` as JSON text, for the `_rd_json` column."""
