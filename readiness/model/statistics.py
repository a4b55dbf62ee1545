"""Counts of copies and findings, for a range of days and for each day. A copy is one occurrence of a record.

A finding is one problem that validation detected, and a read is one attempt to read a source. A record is kept if it is
valid and no other content has its id. Its availability is the time of its first ingestion.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from readiness.model.codes import FindingLevel
from readiness.model.finding import Finding
from readiness.model.report import ConflictDiagnosis

MAX_EXAMPLES = 3
# A level, and the rules of one copy's findings at that level. "" stands for the findings of no rule.
ViolatedRules = tuple[FindingLevel, tuple[str, ...]]


class RowPosition(NamedTuple):
    read_id: int
    line: int


@dataclass
class FindingCount:
    count: int = 0
    first_read_id: int | None = None
    example_positions: list[RowPosition] = field(default_factory=list)

    def add(self, count: int, first_read_id: int | None = None, example_positions: Iterable[RowPosition] = ()) -> None:
        self.count += count
        self.first_read_id = min(filter(None, (self.first_read_id, first_read_id)), default=None)
        self.example_positions = sorted([*self.example_positions, *example_positions])[:MAX_EXAMPLES]


@dataclass
class RecordCounts:
    by_status: Counter[str] = field(default_factory=Counter)  # See `open_resolution_session`.
    # Of the copies that are not deleted.
    valid: int = 0
    invalid: int = 0
    superseded_invalid: int = 0  # Not part of `invalid`, since they fail nothing.
    invalid_in_conflicts: int = 0
    conflicting_ids: int = 0
    earlier_day_repeats: int = 0  # Counted only if `CheckPolicy.excludes_earlier_repeats`.
    # Of the kept records.
    incomplete: int = 0
    without_availability: int = 0
    by_provenance: Counter[str | None] = field(default_factory=Counter)
    by_violated_rules: Counter[ViolatedRules] = field(default_factory=Counter)  # Of `invalid` and `incomplete`.
    findings: dict[Finding, FindingCount] = field(default_factory=lambda: defaultdict(FindingCount))

    @property
    def processed(self) -> int:
        return self.by_status.total()

    @property
    def validated(self) -> int:
        return self.valid + self.invalid + self.superseded_invalid

    @property
    def kept(self) -> int:
        return self.by_status["kept"]


@dataclass
class RangeStatistics:
    total: RecordCounts
    by_day: dict[date | None, RecordCounts]  # A day without copies gives zero counts.
    example_ids: dict[RowPosition, str]  # Of the examples that have an id.
    fingerprint: str  # A SHA-256 of the kept records' contents, independent of their order.
    distinct_id_counts: dict[date, int] = field(default_factory=dict)  # Counted only for a report with coverage.
    conflicts: ConflictDiagnosis | None = None

    def add_finding(
        self,
        day: date | None,
        finding: Finding,
        count: int,
        first_read_id: int | None = None,
        example_positions: Iterable[RowPosition] = (),
    ) -> None:
        """Count a finding that was derived across records, on its day and in the total."""
        example_positions = list(example_positions)
        for counts in (self.total, self.by_day[day]):
            counts.findings[finding].add(count, first_read_id, example_positions)
