"""The state of one day's sources, and what the settings require of them.

Data is partitioned by day. A read is one attempt to read a source; it is unusable if, for example, the source was
missing, empty or corrupt. A damaged line is one that did not parse, and a withdrawn read is one that the user revoked.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import date

from readiness.model.check_settings import CheckPolicy
from readiness.model.read import Read


@dataclass(frozen=True)
class DayState:
    """The reads of one day. The command `readiness check` has no days, and uses one instance with `day` None."""

    day: date | None
    reads: list[Read]  # The latest read of each source.
    undecided_read_ids: Set[int] = frozenset()  # Rewrites that dropped records, and await the user's decision.
    is_pending: bool = False  # The day and its grace period are not over.
    awaits_final_read: bool = False  # They are over, and the day's files have not been read since.
    has_dated_files: bool = True  # The source file pattern contains `{day}`.
    is_within_retention: bool = True  # No part of the day is older than `retain`.
    withdrawn_read_ids: Mapping[int, int] = field(default_factory=dict)  # By source id, the latest that had records.

    @property
    def damaged_line_count(self) -> int:
        return sum(read.own_damaged_line_count for read in self.reads)

    def describe_missing_records(self, processed_count: int) -> str | None:
        """Return why the day's `processed_count` records do not stand for a whole day, or None if they do."""
        if self.is_pending:
            return "the day is not over"
        if self.awaits_final_read or not (processed_count or any(read.is_usable for read in self.reads)):
            return "the day was not read" if self.day else "nothing was read"
        return "the day's reads were withdrawn" if self.withdrawn_read_ids and not processed_count else None

    def is_excused(self, read: Read, policy: CheckPolicy) -> bool:
        """Return True if the unusable `read` does not fail the day."""
        if read.state == "missing":
            return (self.is_pending or policy.allows_missing) and not read.is_stream_gap
        if read.state == "empty":  # With a hint, it had lines that are now in no file.
            return (self.is_pending or not self.has_dated_files) and (not read.hint or bool(read.idempotency_key))
        return read.state == "skipped"
