"""The eight checks that run for every contract.

A *read* is one attempt to read a source file or stream; it is *usable* if its state is `ok`, `partial` or `no_records`.
A *damaged* line is not valid JSON. The *kept* records are the valid ones, without repeats and without ids that have
conflicting contents. A record's *availability* is the time at which it was first ingested. An *undecided rewrite* is a
file that lost ingested records, until the user passes `replace` or `add`. A day is a partition, and is *pending* until
it has ended and the dataset's `grace` period has elapsed.
"""

import math
from collections import Counter

from readiness.checks.context import Check, CheckContext, CheckOutcome
from readiness.common.text import format_count
from readiness.model.finding import SEQUENTIAL_IDS_FINDING, TOO_OLD_FINDING
from readiness.model.statistics import RecordCounts

_MAX_LISTED_PATHS = 5
_EARLY_READ_PHRASE = "day last read before its end (ingest it again)"
_WARNING_PHRASES_BY_CODE = {  # The findings of kept records that make `records_valid` warn.
    "RD-W-TIME-UNIT": "in another time unit than the contract's",
    "RD-W-COLUMN": "null in a column that cannot hold the original",
}


def check_registry(context: CheckContext) -> CheckOutcome:
    """Check that the contract's `fields` (its registry) lists exactly the leaves of its schema."""
    contract = context.contract
    if not contract.has_registry:
        return CheckOutcome("not_assessed", "the contract has no registry")
    leaf_paths = set(contract.schema_tree.get_leaves())
    registered_paths = {
        path
        for text, field in contract.spec.fields.items()
        if (path := contract.parse_path(text)) in leaf_paths or not field.has_only_consumers
    }
    problems = []
    for label, paths in (
        ("not registered", leaf_paths - registered_paths),
        ("not a leaf", registered_paths - leaf_paths),
    ):
        if names := sorted(map(contract.format_path, paths)):
            ellipsis = ", ..." if len(names) > _MAX_LISTED_PATHS else ""
            problems.append(f"{label}: {', '.join(names[:_MAX_LISTED_PATHS])}{ellipsis}")
    description = "; ".join(problems) or f"{format_count(len(leaf_paths), 'field')}, all registered"
    return _make_outcome(len(leaf_paths ^ registered_paths), len(leaf_paths | registered_paths), description)


def check_reads_usable(context: CheckContext) -> CheckOutcome:
    """Check that each day was read after its end, has only usable sources, and meets the `expect` setting."""
    policy = context.policy
    usable_count = undecided_count = skipped_count = 0
    failures: Counter[str] = Counter()  # Both are keyed by a phrase that follows the count.
    excused: Counter[str] = Counter()
    for day, counts in zip(context.days, context.counts_by_day, strict=True):
        day_usable_count = sum(read.is_usable for read in day.reads)
        usable_count += day_usable_count
        undecided_count += len(day.undecided_read_ids)
        for read in day.reads:
            if read.state == "skipped":
                skipped_count += 1
            elif not read.is_usable:
                (excused if day.is_excused(read, policy) else failures)[read.state] += 1
        failures["rewritten and awaiting a decision"] += len(day.undecided_read_ids)
        if day.awaits_final_read:
            failures[_EARLY_READ_PHRASE] += 1
        elif not day.reads:
            is_due = day.has_dated_files and not day.is_pending
            phrase = "day pending" if day.is_pending else "day not read" if day.day else "batch of no reads"
            (failures if is_due else excused)[phrase] += 1
        elif not day.is_pending and (day_usable_count or not policy.allows_missing):
            phrase = f"short of the {format_count(policy.min_file_count, 'file')} expected each day"
            failures[phrase] += max(policy.min_file_count - day_usable_count, 0)
            if day.withdrawn_read_ids and not counts.processed and policy.checks_version > 1:
                (excused if policy.allows_missing else failures)["day whose reads were withdrawn"] += 1
            if counts.processed - counts.earlier_day_repeats < policy.min_record_count:
                failures[f"day with fewer than {format_count(policy.min_record_count, 'record')}"] += 1
    parts = [format_count(usable_count, "usable read")]
    parts += [_format_phrase(count, phrase) for phrase, count in failures.items() if count]
    parts += [f"{_format_phrase(count, phrase)} (no failure)" for phrase, count in excused.items()]
    if skipped_count:
        parts.append(f"{format_count(skipped_count, 'file')} skipped")
        if not failures.total():
            return CheckOutcome("warn", ", ".join(parts))
    if failures[_EARLY_READ_PHRASE]:  # No share of such a day is known to be whole, so `tolerate` does not apply.
        return CheckOutcome("fail", ", ".join(parts), math.inf)
    if not usable_count and not failures.total():
        return CheckOutcome("not_assessed", ", ".join(parts))
    # An undecided rewrite is both usable and a failure, and is counted once.
    return _make_outcome(failures.total(), usable_count + failures.total() - undecided_count, ", ".join(parts))


def check_lines_parse(context: CheckContext) -> CheckOutcome:
    damaged_count = sum(day.damaged_line_count for day in context.days)
    line_count = damaged_count + context.counts.processed
    if not line_count:
        return CheckOutcome("not_assessed", "no lines")
    return _make_outcome(damaged_count, line_count, f"{damaged_count:,} of {format_count(line_count, 'line')} damaged")


def check_records_valid(context: CheckContext) -> CheckOutcome:
    """Check that no record was rejected. One that was too old to store, or is stored misleadingly, is a warning."""
    outcome = _check_validity_and_age(context)
    for code, phrase in _WARNING_PHRASES_BY_CODE.items():
        if count := sum(entry.count for finding, entry in context.counts.findings.items() if finding.code == code):
            description = f"{outcome.description}; {format_count(count, 'value')} {phrase}"
            outcome = CheckOutcome("fail" if outcome.result == "fail" else "warn", description, outcome.failing_share)
    return outcome


def _check_validity_and_age(context: CheckContext) -> CheckOutcome:
    counts = context.counts
    outcome = _check_rejected_records(counts)
    if TOO_OLD_FINDING not in counts.findings:
        return outcome
    too_old_count = counts.findings[TOO_OLD_FINDING].count
    description = f"{too_old_count:,} of {format_count(counts.processed, 'record')} older than `retain` on arrival"
    if counts.validated:
        description = f"{outcome.description}; {description}"
    # Such a day suggests a wrong time unit. A range of several days fails through the result of that day.
    if len(context.days) == 1 and context.days[0].is_within_retention and 2 * too_old_count > counts.processed:
        return CheckOutcome("fail", description, math.inf)  # `tolerate` is for rejected records only.
    return CheckOutcome("fail" if outcome.result == "fail" else "warn", description, outcome.failing_share)


def check_no_conflicts(context: CheckContext) -> CheckOutcome:
    counts = context.counts
    if not context.contract.spec.id:
        return CheckOutcome("not_assessed", "the contract has no id")
    if not counts.validated:
        return CheckOutcome("not_assessed", "no records")
    conflicts, repeats = format_count(counts.conflicting_ids, "id"), format_count(counts.by_status["repeat"], "repeat")
    description = f"{conflicts} with conflicting records, {repeats} dropped"
    if counts.by_status["superseded"]:
        description += f", {counts.by_status['superseded']:,} superseded"
    return _make_outcome(counts.by_status["conflict"], counts.validated, description)


def check_records_complete(context: CheckContext) -> CheckOutcome:
    return _check_kept_records(context, context.counts.incomplete, "incomplete")


def check_availability(context: CheckContext) -> CheckOutcome:
    return _check_kept_records(context, context.counts.without_availability, "without an availability")


def check_provenance(context: CheckContext) -> CheckOutcome:
    label_counts = context.counts.by_provenance
    parts = [f"{label_counts[label]:,} declared {label}" for label in ("measured", "synthetic") if label_counts[label]]
    if not parts:
        return CheckOutcome("not_assessed", "no label was declared" if context.counts.kept else "no kept records")
    if label_counts[None]:
        parts.append(f"{label_counts[None]:,} undeclared")
    if SEQUENTIAL_IDS_FINDING in context.counts.findings:
        return CheckOutcome("warn", f"{', '.join(parts)}, but the ids are a counter")
    return CheckOutcome("pass", f"{', '.join(parts)}; the label is not verified")


def _check_rejected_records(counts: RecordCounts) -> CheckOutcome:
    if not counts.validated:
        return CheckOutcome("not_assessed", "no records")
    description = f"{counts.invalid:,} of {format_count(counts.validated, 'record')} rejected"
    if counts.invalid_in_conflicts:
        description += f"; {counts.invalid_in_conflicts:,} of those also conflict with another record of the same id"
    if counts.superseded_invalid:
        description += f"; {counts.superseded_invalid:,} more rejected, and since superseded by a valid version"
    return _make_outcome(counts.invalid, counts.validated, description)


def _check_kept_records(context: CheckContext, failing_count: int, problem: str) -> CheckOutcome:
    kept_count = context.counts.kept
    if not kept_count:
        return CheckOutcome("not_assessed", "no kept records")
    description = f"{failing_count:,} of {format_count(kept_count, 'kept record')} {problem}"
    return _make_outcome(failing_count, kept_count, description)


def _make_outcome(failing_count: int, examined_count: int, description: str) -> CheckOutcome:
    if not failing_count:
        return CheckOutcome("pass", description)
    return CheckOutcome("fail", description, failing_count / max(examined_count, failing_count))


def _format_phrase(count: int, phrase: str) -> str:
    """Return `count` and `phrase`, in which only a leading "day" has a plural."""
    return format_count(count, phrase, f"days{phrase.removeprefix('day')}" if phrase.startswith("day") else phrase)


# The ids appear in reports, in the `tolerate` setting and in Dagster.
BUILTIN_CHECKS: dict[str, Check] = {
    "registry": check_registry,
    "reads_usable": check_reads_usable,
    "lines_open": check_lines_parse,
    "records_valid": check_records_valid,
    "no_conflicts": check_no_conflicts,
    "records_complete": check_records_complete,
    "availability": check_availability,
    "provenance": check_provenance,
}
