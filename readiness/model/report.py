"""The report and the timeline. The field names of these models are the keys that `--json` prints.

A read is one attempt to read a source, and a copy is one occurrence of a record in a source. A finding is one problem
that validation detected. A record's availability is the time of its first ingestion. A record is kept if it is valid
and no other content has its id. In the JSON, a source file is called a `store`.
"""

from datetime import date
from typing import Literal

from pydantic import Field

from readiness.common.documents import FrozenModel
from readiness.model.aggregates import AggregateViolation
from readiness.model.anomalies import Anomaly
from readiness.model.codes import FindingLevel
from readiness.model.read_state import ReadState

VALIDATOR_VERSION = "rd-0.1"
DISCLAIMER = "A pass means that the data is well formed. It does not certify model quality or privacy."
PROVENANCE_NOTE = "The provenance label is declared by the supplier and is not verified."
MIN_COVERAGE_SHARE = 0.8  # A day with a lower coverage is marked in reports. Its verdict does not change.

ConflictCause = Literal["retries", "updates", "corrections"]
Verdict = Literal["pass", "warn", "fail"]
CheckResult = Literal["pass", "warn", "fail", "not_assessed"]
# The state of a day's sources. Only `quiet` means that they were read and contained no records.
DayStatus = Literal["read", "quiet", "withdrawn", "damaged", "missing", "pending", "not_read"]


class ContractReference(FrozenModel):
    name: str
    version: str | None
    sha256: str


class ReportCounts(FrozenModel):
    """Record counts. Invariant: `processed = kept + excluded + repeats + superseded + deleted`."""

    processed: int = 0
    valid: int = 0
    kept: int = 0
    excluded: int = 0  # Invalid, or in conflict with another copy of the same id.
    repeats: int = 0  # Identical to an earlier copy.
    superseded: int = 0  # Replaced by a later version of the same id, under the contract's `latest_by`.
    deleted: int = 0  # Erased or expired.
    incomplete: int = 0
    damaged_lines: int = 0  # Lines that could not be parsed. They are not counted in `processed`.
    conflict_groups: int = 0  # Ids whose copies differ in content.
    without_availability: int = 0


class CheckReport(FrozenModel):
    id: str
    result: CheckResult
    seen: str  # What the check observed, as a message.


class FindingExample(FrozenModel):
    """The location of one copy that has a finding."""

    store: str
    line: int
    id: str | None


class FindingReport(FrozenModel):
    """One distinct finding, with the number of copies that have it."""

    code: str
    level: FindingLevel
    family: str
    path: str | None
    rule: str | None
    expected: str | None
    got: str | None
    count: int
    since_read: int | None = None  # The id of the first read that had this finding.
    days: list[date] = Field(default=[])  # The days that have this finding, in order.
    examples: list[FindingExample]


class ConflictSide(FrozenModel):
    """The location of one copy of a conflicting id."""

    store: str
    line: int
    day: date | None
    read: int  # The read that first contained the copy.
    is_valid: bool
    is_file: bool  # False if the copy was pushed or supplied, and so cannot be corrected in place.


class ConflictPair(FrozenModel):
    """Two reads, or one read twice, with different contents for `id_count` ids. The lines are those of the first id."""

    earlier: ConflictSide
    later: ConflictSide
    id_count: int


class ConflictDiagnosis(FrozenModel):
    """How the copies of a sample of the conflicting ids differ. It has names that the schema lists, and no values."""

    examined_ids: int
    fields: list[str]  # The paths that differ, most frequent first.
    has_unlisted_fields: bool  # The copies also differ in keys that the schema does not list.
    # The causes that a `duplicates` key would resolve. Empty if the conflicts follow no such pattern.
    causes: list[ConflictCause]
    pairs: list[ConflictPair] = Field(default=[])  # Those with the most ids first.


class SourceProblem(FrozenModel):
    """A source that is unusable, has damaged lines, or was rewritten after it was ingested."""

    store: str
    day: date | None
    read: int | None
    state: ReadState
    damaged_lines: int
    first_damaged_lines: list[int]
    awaits_decision: bool  # The source was rewritten, and the user must choose to replace or add its records.
    hint: str | None
    withdrawn_read: int | None = Field(default=None, exclude_if=lambda read_id: read_id is None)


class DayCoverage(FrozenModel):
    """The distinct record ids (`seen`) as a share of an external request count (`total`)."""

    status: Literal["known", "not_known", "over_100"] = "not_known"
    seen: int | None = None
    total: int | None = None
    share: float | None = None


class RangeCoverage(DayCoverage):
    """Coverage summed over the days on which both counts are known. `needs` names the input that is missing."""

    days_known: int = 0
    needs: str | None = "daily request counts in the dataset's `totals` file"


class TaskReadiness(FrozenModel):
    """The last result of `assess` or `score` for a prediction task. `needs` names what its next status requires."""

    task: str
    status: Literal["not_ready", "ready", "scored"]
    commit: int | None  # At which it was assessed. None if it has not been.
    needs: str | None


class PredictiveReadiness(FrozenModel):
    """The least advanced status of the dataset's tasks, or `not_assessed` if it has none."""

    status: Literal["not_assessed", "not_ready", "ready", "scored"] = "not_assessed"
    needs: str | None = "predictions recorded before their outcomes, their decision times, and measured records"
    tasks: list[TaskReadiness] = Field(default=[], exclude_if=lambda tasks: not tasks)


class DayReport(FrozenModel):
    day: date
    status: DayStatus
    verdict: Verdict
    counts: ReportCounts
    read_states: dict[ReadState, int]
    checks: list[CheckReport]
    coverage: DayCoverage = DayCoverage()

    @property
    def is_usable(self) -> bool:
        """True if `export` accepts the day without `allow_failed`."""
        return self.verdict != "fail"

    @property
    def is_deleted(self) -> bool:
        """True if every copy has expired or was erased."""
        return 0 < self.counts.deleted == self.counts.processed

    @property
    def has_low_coverage(self) -> bool:
        share = self.coverage.share
        return share is not None and share < MIN_COVERAGE_SHARE and self.status != "pending"


class Report(FrozenModel):
    """The verdict, counts, check results and findings for a range of days, or for the input of `check`."""

    validator: str = VALIDATOR_VERSION
    dataset: str | None = None
    contract: ContractReference
    provenance: dict[str, int]  # Kept records by declared label.
    commit: int | None
    as_of: str | None = None
    verdict: Verdict
    counts: ReportCounts
    read_states: dict[ReadState, int]
    checks: list[CheckReport]
    stops: list[str] = Field(default=[])  # The ids of the check failures that block a release.
    # The share of numeric fields and equations that are dimensionally consistent. Only `inbound` contracts set it.
    p_dim: float | None = Field(default=None, exclude_if=lambda share: share is None)
    findings: list[FindingReport]
    aggregates: list[AggregateViolation] = Field(default=[])  # By day.
    anomalies: list[Anomaly] = Field(default=[])  # By day.
    conflicts: ConflictDiagnosis | None = Field(default=None, exclude_if=lambda diagnosis: diagnosis is None)
    stores: list[SourceProblem]
    days: list[DayReport]
    # False if the dataset's `files` has no `{day}`, so that a read belongs to the day on which it is made.
    has_dated_files: bool = Field(default=True, exclude_if=bool)
    coverage: RangeCoverage = RangeCoverage()
    predictive_readiness: PredictiveReadiness = PredictiveReadiness()
    fingerprint: str  # A SHA-256 of the kept records' contents, independent of their order.
    notes: list[str] = Field(default=[DISCLAIMER, PROVENANCE_NOTE])

    @property
    def failed_days(self) -> list[DayReport]:
        """The days that `export` refuses."""
        return [day for day in self.days if not day.is_usable]


class TimelineBucket(FrozenModel):
    """The kept record counts for one hour or one day."""

    start: str
    by_event_time: int
    by_ingestion_time: int
    late: int  # Records whose event time is in this bucket, and that were ingested in a later one.


class LagSummary(FrozenModel):
    """Availability minus event time, in seconds."""

    median: float
    p95: float
    max: float


class Timeline(FrozenModel):
    """Kept records, counted by event time and by ingestion time."""

    by: Literal["hour", "day"]
    timezone: str
    commit: int | None
    records: int
    buckets: list[TimelineBucket]
    misdated: int  # Records whose ingestion time is in a later bucket than their event time.
    future_dated: int  # Records whose event time is after their availability.
    without_event_time: int
    without_availability: int
    lag_seconds: LagSummary | None
    unknown_days: list[date] = Field(default=[])  # Without a usable read, so a count of 0 by event time is unknown.

    def is_event_count_unknown(self, bucket: TimelineBucket) -> bool:
        return not bucket.by_event_time and date.fromisoformat(bucket.start[:10]) in self.unknown_days


class CaseOutcome(FrozenModel):
    """The expected or actual result of one example case."""

    kept: int
    excluded: int
    codes: list[str]
    read_states: dict[ReadState, int]  # Empty unless the case tests read states.


class CaseResult(FrozenModel):
    """One of a contract's example cases, which applies `change` to valid records. The demo's report lists them."""

    number: int
    name: str
    change: str
    expected: CaseOutcome
    actual: CaseOutcome
    verdict: Verdict
    findings: list[FindingReport]
