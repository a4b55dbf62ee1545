"""Assess whether a task's examples could support a fair test of a prediction."""

from collections import Counter

from readiness.common.timestamps import format_timestamp
from readiness.model.assessment import HOLDOUT_NOTE, SYNTHETIC_NOTE, Assessment, ExampleCounts, TaskDefinition
from readiness.model.report import CheckReport
from readiness.prediction.definition_audit import load_task_definition
from readiness.prediction.examples import Examples
from readiness.prediction.feature_joins import FeatureJoin, run_feature_joins
from readiness.prediction.task_checks import TASK_CHECKS, TaskCheckContext


def assess_examples(examples: Examples, joins: list[FeatureJoin] | None = None) -> Assessment:
    """Run the checks. Pass the result of `run_feature_joins` if it has already run."""
    view, joins = examples.view, run_feature_joins(examples) if joins is None else joins
    train, holdout = (_count_examples(examples, is_holdout=is_holdout) for is_holdout in (False, True))
    context, checks = TaskCheckContext(examples, train, holdout, joins), []
    for check_id, run_check in TASK_CHECKS.items():
        result, description = run_check(context)
        checks.append(CheckReport(id=check_id, result=result, seen=description))
    definition = load_task_definition(view)
    reports = [examples.report, examples.event_report, *(join.report for join in joins)]
    is_synthetic = any(report.provenance["synthetic"] for report in reports if report)
    return Assessment(
        task=view.name,
        dataset=view.settings.dataset,
        status="not_ready" if any(check.result == "fail" for check in checks) else "ready",
        commit=view.commit or None,
        as_of=None if view.as_of_time is None else format_timestamp(view.as_of_time),
        holdout_from=None if view.holdout_start is None else format_timestamp(view.holdout_start),
        outcome="boolean" if examples.columns.is_binary else "number",
        checks=checks,
        train=train,
        holdout=holdout,
        left_out=examples.omitted,
        features=[join.counts for join in joins],
        definition=definition,
        notes=[*_describe_definition(definition), *([SYNTHETIC_NOTE] if is_synthetic else []), HOLDOUT_NOTE],
    )


def _count_examples(examples: Examples, *, is_holdout: bool) -> ExampleCounts:
    rows = examples.session.fetch_rows(
        "select state, count(*), count(*) filter (label = 1) from examples where is_holdout = ? group by state",
        [is_holdout],
    )
    counts = Counter({state: count for state, count, _ in rows})
    positive_count, is_binary = sum(count for _, _, count in rows), examples.columns.is_binary
    return ExampleCounts(
        examples=counts.total(),
        running=counts.total() - counts["ended"],
        positives=positive_count if is_binary else None,
        negatives=counts["settled"] - positive_count if is_binary else None,
        pending=counts["pending"] + counts["censored"] + counts["invalid"],
        settled=counts["settled"],
        censored=counts["censored"],
        invalid=counts["invalid"],
    )


def _describe_definition(definition: TaskDefinition) -> list[str]:
    notes = []
    if definition.changed_after_holdout_began:
        keys = ", ".join(f"`{key}`" for key in definition.changed_keys)
        notes.append(f"The task's definition changed after its holdout began: {keys}.")
    if definition.commit is None:
        notes.append("This definition is not in the audit log: the ledger is read-only, or the dataset has no commit.")
    return notes
