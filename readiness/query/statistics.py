"""Count resolved records by status and by finding, for a range of days and for each day.

Resolved records have one row for each copy (occurrence) of a record, with its status: `kept`, `repeat`, `excluded`,
`conflict`, `superseded` or `deleted`. A finding is one validation problem. A record is available if it has an
ingestion time that is not before its assembly, the time at which it was produced.
"""

from collections import defaultdict
from datetime import date

from readiness.contract import Contract
from readiness.model.check_settings import CheckPolicy
from readiness.model.codes import FindingLevel
from readiness.model.finding import CONFLICT_FINDING, SEQUENTIAL_IDS_FINDING, Finding, make_core_finding
from readiness.model.statistics import RangeStatistics, RecordCounts
from readiness.query.resolved_records import CopyGroup, ResolvedRecords

_UNKNOWN_AVAILABILITY_FINDING = make_core_finding("RD-AVAIL-UNKNOWN", expected="a read with an ingestion time")
_EARLY_READ_FINDING = make_core_finding("RD-W-AVAIL-ORDER", expected="a read that is later than the record's assembly")


def compute_statistics(resolved: ResolvedRecords, contract: Contract, policy: CheckPolicy) -> RangeStatistics:
    total = RecordCounts()
    by_day: dict[date | None, RecordCounts] = defaultdict(RecordCounts)
    for group in resolved.count_groups():
        _add_group(total, group)
        _add_group(by_day[group.day], group)
    if total.by_status["conflict"]:
        total.conflicting_ids, conflicts_by_day = resolved.count_conflicting_ids()
        for day, id_count in conflicts_by_day.items():
            by_day[day].conflicting_ids = id_count
    if total.by_status["repeat"] and policy.excludes_earlier_repeats:
        for day, repeat_count in resolved.count_earlier_day_repeats().items():
            by_day[day].earlier_day_repeats = repeat_count
    if contract.spec.random_ids and total.by_provenance["measured"]:
        _add_sequential_id_findings(resolved, total, by_day)
    example_positions = [position for count in total.findings.values() for position in count.example_positions]
    return RangeStatistics(total, by_day, resolved.get_ids(example_positions), resolved.compute_fingerprint())


def _add_group(counts: RecordCounts, group: CopyGroup) -> None:
    copy_count = group.copy_count
    counts.by_status[group.status] += copy_count
    if group.status != "deleted" and group.is_valid:
        counts.valid += copy_count
    elif group.status == "superseded":
        counts.superseded_invalid += copy_count
    elif group.status != "deleted":
        counts.invalid += copy_count
        _add_violated_rules(counts, group, "reject")
        counts.invalid_in_conflicts += copy_count if group.status == "conflict" else 0
    if group.status == "kept":
        if not group.is_complete:
            counts.incomplete += copy_count
            _add_violated_rules(counts, group, "incomplete")
        counts.without_availability += 0 if group.is_available else copy_count
        counts.by_provenance[group.provenance] += copy_count
    for finding in _list_reported_findings(group):
        counts.findings[finding].add(copy_count, group.first_read_id, group.example_positions)


def _add_violated_rules(counts: RecordCounts, group: CopyGroup, level: FindingLevel) -> None:
    rule_names = {finding.rule or "" for finding in group.findings if finding.level == level}
    counts.by_violated_rules[level, tuple(sorted(rule_names or {""}))] += group.copy_count


def _list_reported_findings(group: CopyGroup) -> list[Finding]:
    """A finding that does not reject is reported only for kept records, and for those deleted on arrival."""
    if group.status == "superseded":
        return []
    findings = [
        finding for finding in group.findings if finding.level == "reject" or group.status in ("kept", "deleted")
    ]
    if group.status == "conflict":
        findings.append(CONFLICT_FINDING)
    if group.status == "kept" and not group.is_available:
        findings.append(_EARLY_READ_FINDING if group.has_timestamp else _UNKNOWN_AVAILABILITY_FINDING)
    return findings


def _add_sequential_id_findings(
    resolved: ResolvedRecords, total: RecordCounts, by_day: dict[date | None, RecordCounts]
) -> None:
    """Add a finding to each day, and to the range, whose ids are a counter although the contract says `random_ids`."""
    sequential_days = resolved.find_sequential_ids(by_day=len(by_day) > 1)
    is_range_sequential = None in sequential_days
    # With one day, the range's result is the day's.
    flagged_day_counts = [
        counts
        for day, counts in by_day.items()
        if (is_range_sequential if len(by_day) == 1 else day in sequential_days)
    ]
    for counts in flagged_day_counts:
        counts.findings[SEQUENTIAL_IDS_FINDING].add(counts.by_provenance["measured"])
    if flagged_counts := [total] if is_range_sequential else flagged_day_counts:
        total.findings[SEQUENTIAL_IDS_FINDING].add(sum(counts.by_provenance["measured"] for counts in flagged_counts))
