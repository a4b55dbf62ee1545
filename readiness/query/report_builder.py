"""Run the checks over a range's statistics and day states, and assemble the report.

A read is one attempt to read a source, and a day's state is the latest read of each of its sources. A read is
usable if it succeeded at least in part, and withdrawn if the user revoked it. A damaged line is one that did not parse,
and a finding is one validation problem.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from readiness.checks.aggregates import list_violations
from readiness.checks.context import CheckContext, CheckOutcome, LedgerHistory
from readiness.checks.extension import get_check_extensions
from readiness.checks.runner import get_verdict, run_checks
from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.consumers import list_consumers
from readiness.model.aggregates import EvaluationsByDay
from readiness.model.anomalies import Anomaly, DayAssessment
from readiness.model.check_settings import CheckPolicy
from readiness.model.day_state import DayState
from readiness.model.read import Read
from readiness.model.read_state import READ_STATES, ReadState
from readiness.model.report import (
    CheckReport,
    ContractReference,
    DayCoverage,
    DayReport,
    DayStatus,
    FindingExample,
    FindingReport,
    RangeCoverage,
    Report,
    ReportCounts,
    SourceProblem,
)
from readiness.model.statistics import RangeStatistics, RecordCounts

_LEVEL_ORDER = ("reject", "incomplete", "warn", "info")
_MAX_LISTED_DAMAGED_LINES = 10


@dataclass(frozen=True)
class ReportBuilder:
    contract: Contract
    statistics: RangeStatistics
    days: list[DayState]
    source_names: Mapping[int, str]  # By read id.
    policy: CheckPolicy = field(default_factory=CheckPolicy)
    coverage: Mapping[date, DayCoverage] = field(default_factory=dict)
    history: LedgerHistory | None = None
    assessments: Mapping[date, DayAssessment] | None = None  # By day, in order. None without a ledger.
    aggregate_evaluations: EvaluationsByDay = field(default_factory=dict)

    def build_report(self) -> Report:
        contract, total = self.contract, self.statistics.total
        day_reports = [self._build_day_report(day, day.day) for day in self.days if day.day]
        context = self._make_context(total, self.days)
        outcomes = _apply_failed_days(run_checks(context), day_reports)
        extension_fields: dict[str, Any] = {}
        for extension in get_check_extensions():
            extension_fields |= extension.get_report_fields(contract, total, outcomes)
        return Report(
            contract=ContractReference(name=contract.name, version=contract.spec.version, sha256=contract.sha256),
            provenance={label or "undeclared": total.by_provenance[label] for label in ("measured", "synthetic", None)},
            commit=None,
            verdict=get_verdict(outcomes.values(), total.processed),
            counts=_make_report_counts(total, self.days),
            read_states=_count_read_states(self.days),
            checks=_make_check_reports(outcomes),
            findings=self._list_findings(),
            aggregates=list_violations(context),
            anomalies=self._list_anomalies(),
            conflicts=self.statistics.conflicts,
            stores=[
                _make_source_problem(day, read)
                for day in self.days
                for read in day.reads
                if self._needs_attention(day, read)
            ],
            days=day_reports,
            has_dated_files=all(day.has_dated_files for day in self.days),
            coverage=_sum_coverage(day_reports),
            fingerprint=self.statistics.fingerprint,
            **extension_fields,
        )

    def _make_context(self, counts: RecordCounts, days: list[DayState]) -> CheckContext:
        day_counts = [self.statistics.by_day[day.day] for day in days]
        assessments = [self.assessments[day.day] for day in days if day.day] if self.assessments else None
        return CheckContext(
            self.contract, counts, days, day_counts, self.policy, self.history, assessments, self.aggregate_evaluations
        )

    def _build_day_report(self, state: DayState, day: date) -> DayReport:
        counts = self.statistics.by_day[day]
        outcomes = run_checks(self._make_context(counts, [state]))
        return DayReport(
            day=day,
            status=self._get_day_status(state, counts.processed),
            verdict=get_verdict(outcomes.values(), counts.processed),
            counts=_make_report_counts(counts, [state]),
            read_states=_count_read_states([state]),
            checks=_make_check_reports(outcomes),
            coverage=self.coverage.get(day, DayCoverage()),
        )

    def _get_day_status(self, day: DayState, processed_count: int) -> DayStatus:
        failing_states = {
            read.state for read in day.reads if not read.is_usable and not day.is_excused(read, self.policy)
        }
        if failing_states - {"missing"} or day.damaged_line_count:
            return "damaged"
        if day.is_pending:
            return "pending"
        if not day.reads or day.awaits_final_read:
            return "not_read"
        if any(read.state == "missing" for read in day.reads):
            return "missing"
        if processed_count:
            return "read"
        return "withdrawn" if day.withdrawn_read_ids else "quiet"

    def _list_anomalies(self) -> list[Anomaly]:
        return [
            anomaly.model_copy(
                update={"consumers": list_consumers(self.contract, [anomaly.path, *anomaly.related_paths])}
            )
            for assessment in (self.assessments or {}).values()
            for anomaly in assessment.anomalies
        ]

    def _list_findings(self) -> list[FindingReport]:
        internal_codes = {code for extension in get_check_extensions() for code in extension.internal_codes}
        days_by_finding = defaultdict(list)
        for day in filter(None, (state.day for state in self.days)):
            for finding in self.statistics.by_day[day].findings:
                days_by_finding[finding].append(day)
        findings = [
            FindingReport(
                **finding._asdict(),
                count=count.count,
                since_read=count.first_read_id,
                days=days_by_finding[finding],
                examples=[
                    FindingExample(
                        store=self.source_names[position.read_id],
                        line=position.line,
                        id=self.statistics.example_ids.get(position),
                    )
                    for position in count.example_positions
                ],
            )
            for finding, count in self.statistics.total.findings.items()
            if finding.code not in internal_codes
        ]
        return sorted(findings, key=_get_sort_key)

    def _needs_attention(self, day: DayState, read: Read) -> bool:
        """Return True if the report lists the source of `read` as a problem."""
        if (
            read.own_damaged_line_count > 0
            or read.state == "skipped"
            or read.id in day.undecided_read_ids
            or read.source_id in day.withdrawn_read_ids
        ):
            return True
        return bool(read.hint) if read.is_usable else not day.is_excused(read, self.policy)


def _apply_failed_days(outcomes: dict[str, CheckOutcome], days: list[DayReport]) -> dict[str, CheckOutcome]:
    """Fail a check that fails on any day, so that a long range cannot dilute a bad day to within the tolerance."""
    adjusted_outcomes = dict(outcomes)
    for check_id, outcome in outcomes.items():
        failed_day_count = sum(check.id == check_id and check.result == "fail" for day in days for check in day.checks)
        if failed_day_count and outcome.result != "fail":
            description = f"{outcome.description}; failed on {format_count(failed_day_count, 'day')}"
            adjusted_outcomes[check_id] = CheckOutcome("fail", description)
    return adjusted_outcomes


def _make_check_reports(outcomes: dict[str, CheckOutcome]) -> list[CheckReport]:
    return [
        CheckReport(id=check_id, result=outcome.result, seen=outcome.description)
        for check_id, outcome in outcomes.items()
    ]


def _make_report_counts(counts: RecordCounts, days: list[DayState]) -> ReportCounts:
    return ReportCounts(
        processed=counts.processed,
        valid=counts.valid,
        kept=counts.kept,
        excluded=counts.by_status["excluded"] + counts.by_status["conflict"],
        repeats=counts.by_status["repeat"],
        superseded=counts.by_status["superseded"],
        deleted=counts.by_status["deleted"],
        incomplete=counts.incomplete,
        damaged_lines=sum(day.damaged_line_count for day in days),
        conflict_groups=counts.conflicting_ids,
        without_availability=counts.without_availability,
    )


def _count_read_states(days: list[DayState]) -> dict[ReadState, int]:
    states = [read.state for day in days for read in day.reads]
    return {state: states.count(state) for state in READ_STATES}


def _get_sort_key(finding: FindingReport) -> tuple[int, int, str, str]:
    details = str((finding.path, finding.rule, finding.expected, finding.got))
    return _LEVEL_ORDER.index(finding.level), -finding.count, finding.code, details


def _make_source_problem(day: DayState, read: Read) -> SourceProblem:
    hint = read.display_hint
    if not hint and read.source_id in day.withdrawn_read_ids:
        read_id = day.withdrawn_read_ids[read.source_id]
        hint = (
            f"read {read_id} was withdrawn. Ingest a corrected file, or run `readiness restore {read_id} --why REASON`"
        )
    return SourceProblem(
        store=read.source_name,
        day=day.day,
        read=read.id,
        state=read.state,
        damaged_lines=read.own_damaged_line_count,
        first_damaged_lines=list(
            read.damaged_line_numbers[read.inherited_damaged_line_count :][:_MAX_LISTED_DAMAGED_LINES]
        ),
        awaits_decision=read.id in day.undecided_read_ids,
        hint=hint,
        withdrawn_read=day.withdrawn_read_ids.get(read.source_id),
    )


def _sum_coverage(days: list[DayReport]) -> RangeCoverage:
    known_days = [day.coverage for day in days if day.coverage.status != "not_known"]
    if not known_days:
        return RangeCoverage()
    id_count, total = sum(day.seen or 0 for day in known_days), sum(day.total or 0 for day in known_days)
    return RangeCoverage(
        status="over_100" if any(day.status == "over_100" for day in known_days) else "known",
        seen=id_count,
        total=total,
        share=id_count / total if total else None,
        days_known=len(known_days),
        needs=None if len(known_days) == len(days) else "a total and a usable read for each of the other days",
    )
