"""The check `aggregates`, which reports the evaluation of the contract's conditions on whole days."""

import math
from collections import Counter
from datetime import date

from readiness.checks.context import CheckContext, CheckOutcome
from readiness.checks.rule_tolerance import get_rule_tolerances
from readiness.common.text import format_count, join_truncated
from readiness.contract.consumers import list_consumers
from readiness.contract.spec import AggregateSpec
from readiness.model.aggregates import AGGREGATES_CHECK, AggregateEvaluation, AggregateViolation
from readiness.model.day_state import DayState
from readiness.model.statistics import RecordCounts

_MAX_LISTED_AGGREGATES = 5


def get_skip_reason(day: DayState, counts: RecordCounts) -> str | None:
    """Return why the kept records of `day` are not a whole day's, or None if they are."""
    if counts.by_status["deleted"] and not day.is_within_retention:
        return "the day's records have begun to expire"
    return day.describe_missing_records(counts.processed)


def check_aggregates(context: CheckContext) -> CheckOutcome:
    evaluations_by_day = [context.aggregate_evaluations.get(day.day, ()) for day in context.days]
    assessed_names = [{item.name for item in evaluations if item.groups} for evaluations in evaluations_by_day]
    assessed_day_count, is_range = sum(map(bool, assessed_names)), len(context.days) > 1
    if not assessed_day_count:
        reason = None if is_range else get_skip_reason(context.days[0], context.counts)
        return CheckOutcome("not_assessed", reason or ("no day to assess" if is_range else "no kept records"))
    if not (violations := list_violations(context)):
        description = f"{format_count(len(set().union(*assessed_names)), 'aggregate')} met"
        if is_range:
            description += f" on {assessed_day_count:,} of {format_count(len(context.days), 'day')}"
        return CheckOutcome("pass", description)
    violations.sort(key=lambda violation: violation.result != "fail")
    messages = [violation.message for violation in violations]
    if is_range:
        day_counts = Counter(violation.name for violation in violations)
        messages = [f"{name}: not met on {format_count(count, 'day')}" for name, count in day_counts.items()]
    # `tolerate` has been applied to each aggregate.
    return CheckOutcome(violations[0].result, join_truncated(messages, _MAX_LISTED_AGGREGATES, "; "), math.inf)


def list_violations(context: CheckContext) -> list[AggregateViolation]:
    """Return each aggregate that has a failing group, for each of the context's days."""
    aggregates = {aggregate.name: aggregate for aggregate in context.contract.spec.aggregates}
    return [
        _make_violation(context, aggregates[evaluation.name], evaluation, day.day)
        for day in context.days
        for evaluation in context.aggregate_evaluations.get(day.day, ())
        if evaluation.failing_groups
    ]


def _make_violation(
    context: CheckContext, aggregate: AggregateSpec, evaluation: AggregateEvaluation, day: date | None
) -> AggregateViolation:
    from readiness.contract.aggregates import list_aggregate_paths

    result, message = aggregate.level, f"{aggregate.name}: {evaluation.error or 'not met'}"
    if aggregate.by and not evaluation.error:
        message += f" in {evaluation.failing_groups:,} of {format_count(evaluation.groups, 'group')}"
    default_share = context.policy.tolerated_shares.get(AGGREGATES_CHECK, 0)
    tolerated_share = get_rule_tolerances(context).get(aggregate.name, default_share)
    if result == "fail" and evaluation.failing_groups / evaluation.groups <= tolerated_share:
        result, message = "warn", f"{message}, within the tolerated share of {tolerated_share:g}"
    paths = list_aggregate_paths(context.contract, aggregate)
    return AggregateViolation(
        **dict(evaluation),
        day=day,
        result=result,
        expected=aggregate.meaning or " ".join(aggregate.check.split()),
        by=list(aggregate.by),
        paths=list(filter(None, paths)),
        consumers=list_consumers(context.contract, paths or [None]),  # A count of records concerns every consumer.
        message=message,
    )
