"""The six checks of `assess`.

An *example* is one record of the task's dataset. The *holdout* has those decided from `holdout_from` on, and *train*
the earlier ones. An *own feature* is a field of the example that the contract gives `role: feature_candidate`. A day is
a partition of a dataset.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from readiness.common.text import format_count, join_truncated
from readiness.common.timestamps import MICROSECOND, format_timestamp
from readiness.config.task_settings import TaskSettings
from readiness.model.assessment import ExampleCounts
from readiness.model.report import CheckResult, DayReport, Report
from readiness.prediction.examples import Examples
from readiness.prediction.feature_joins import FeatureJoin
from readiness.query.features import get_feature_offset_paths

_Outcome = tuple[CheckResult, str]

_MAX_LISTED_NAMES = 5
_PENDING_WARN_SHARE, _PENDING_FAIL_SHARE = 0.05, 0.2
# By chance, contents are at most about as often equal across the sides as within them.
_SHARED_CONTENT_RATIO, _SHARED_CONTENT_FAIL_COUNT = 3, 10
_DAY_MICROS = timedelta(days=1) // MICROSECOND
_OPEN_WINDOW_WARN_SHARE = 0.1
_COUNT_LATER_POSITIVES = "select count(*) from examples where not is_holdout and label = 1 and decision_time > ?"
_COUNT_PRECEDING_OUTCOMES = """select count(*) filter (outcome_time < decision_time),
    count(*) filter (available_at <= decision_time) from examples where state = 'settled'"""


@dataclass(frozen=True)
class TaskCheckContext:
    examples: Examples
    train: ExampleCounts
    holdout: ExampleCounts
    joins: list[FeatureJoin]


def check_days_usable(context: TaskCheckContext) -> _Outcome:
    problems_by_dataset: dict[str, dict[str, None]] = {}  # The values are ordered sets.
    involved_days = set()
    for name, day in _iterate_involved_days(context):
        involved_days.add((name, day.day))
        if day.verdict == "fail":
            failed_ids = ", ".join(check.id for check in day.checks if check.result == "fail")
            cause = "not read" if day.status == "not_read" else failed_ids
            problems_by_dataset.setdefault(name, {})[f"{day.day} ({cause})"] = None
    if not problems_by_dataset:
        return "pass", f"{format_count(len(involved_days), 'day')}, none failed or unread"
    descriptions = (
        f"{name}: {join_truncated(list(problems), _MAX_LISTED_NAMES)}" for name, problems in problems_by_dataset.items()
    )
    return "fail", f"{'; '.join(descriptions)}; `readiness report` says why"


def _iterate_involved_days(context: TaskCheckContext) -> Iterator[tuple[str, DayReport]]:
    """Yield the days of the examples, and those of other datasets that their windows and joins can reach."""
    examples, view = context.examples, context.examples.view
    yield from ((view.settings.dataset, day) for day in examples.report.days if day.day >= (view.first_day or date.min))
    ((first_time, last_time),) = examples.session.fetch_rows(
        "select min(decision_time), max(decision_time) from examples"
    )
    if first_time is None:
        return
    ranges: list[tuple[str, Report, int | None, int]] = []
    if (event := view.settings.label_event) and examples.event_report:
        ranges.append((event.dataset, examples.event_report, first_time, last_time + event.within // MICROSECOND))
    for join in context.joins:
        max_age = join.settings.max_age
        start_time = None if max_age is None else first_time - max_age // MICROSECOND
        ranges.append((join.settings.dataset, join.report, start_time, last_time))
    for name, report, start_time, end_time in ranges:
        settings = view.repositories[name].settings
        first_day = report.days[0].day if start_time is None else settings.get_day(max(start_time, 0))
        last_day = settings.get_day(min(max(end_time, 0), view.current_time))
        # An undated source's day is when it was read, so any later day can hold records of the range.
        yield from (
            (name, day)
            for day in report.days
            if first_day <= day.day and (day.day <= last_day or not settings.has_dated_files)
        )


def check_holdout_is_later(context: TaskCheckContext) -> _Outcome:
    examples, train = context.examples, context.train
    if (holdout_start := examples.view.holdout_start) is None:
        return "not_assessed", "the task has no `holdout_from`, so every example is in the holdout"
    start_text, usable_count = format_timestamp(holdout_start), train.settled + train.censored
    late_count, pending_count = examples.omitted.late, train.pending - train.censored - train.invalid
    causes = {"ingested later": late_count, "pending then": pending_count, "invalid": train.invalid}
    left_out = f"{format_count(sum(causes.values()), 'example')} left out"
    if cause_text := ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count):
        left_out += f" ({cause_text})"
    if cause_text and not usable_count:
        advice = "; to import history with its true arrival times, use `readiness ingest --available-after`"
        return "fail", f"no training data as of {start_text}: {left_out}{advice if late_count + pending_count else ''}"
    description = f"{format_count(usable_count, 'training example')} as of {start_text}; {left_out}"
    if event := examples.view.settings.label_event:
        last_decision_time = holdout_start - event.within // MICROSECOND
        open_count = examples.session.fetch_value(_COUNT_LATER_POSITIVES, [last_decision_time])
        if open_count > _OPEN_WINDOW_WARN_SHARE * (train.positives or 0):
            return "warn", (
                f"{description}; {format_count(open_count, 'positive')} decided after "
                f"{format_timestamp(last_decision_time)} had an open window, so use earlier decisions only"
            )
    return "pass", description


def check_no_overlap(context: TaskCheckContext) -> _Outcome:
    if not context.train.examples or not context.holdout.examples:
        return "not_assessed", f"{'the holdout' if context.train.examples else 'train'} has no examples"
    group = context.examples.view.settings.group
    nouns = {"id": "id", "digest": "identical record"} | ({"group_key": f"`{group}` value"} if group else {})
    shared_counts = {noun: _count_overlap(context, column)[0] for column, noun in nouns.items()}
    problems = [format_count(count, noun) for noun, count in shared_counts.items() if count]
    result: CheckResult = "fail" if problems else "warn"
    shared_count, repeat_count = _count_overlap(context, "content_hash")
    if (excess_count := shared_count - _SHARED_CONTENT_RATIO * repeat_count) > 0:
        problems.append(f"{format_count(shared_count, 'content')}, apart from ids and times")
        result = "fail" if excess_count >= _SHARED_CONTENT_FAIL_COUNT else result
    if problems:
        return result, f"on both sides: {'; '.join(problems)}"
    return "pass", f"no id{f', `{group}`' if group else ''} or content is on both sides"


def _count_overlap(context: TaskCheckContext, column: str) -> tuple[int, int]:
    """Return the number of values on both sides, and of the examples that repeat a value of their own side."""
    ((shared_count, repeat_count),) = context.examples.session.fetch_rows(
        f"""select count(*) filter (side_count = 2), coalesce(sum(row_count - side_count), 0)
            from (select count(*) as row_count, 1 + (min(is_holdout) <> max(is_holdout))::int as side_count
                  from examples where {column} is not null group by {column})"""
    )
    return shared_count, repeat_count


def check_features_known(context: TaskCheckContext) -> _Outcome:
    examples = context.examples
    contract = examples.view.contracts[examples.view.settings.dataset]
    offset_paths, outcome_paths = get_feature_offset_paths(contract), examples.columns.outcome_paths
    if outcome_paths and all(path in offset_paths and not offset_paths[path] for path in outcome_paths):
        names = join_truncated(sorted(map(contract.format_path, outcome_paths)), _MAX_LISTED_NAMES)
        return "fail", f"the outcome is computed only from features that the contract dates `request_start`: {names}"
    parts, warnings = [], []
    if examples.view.settings.label:
        ((preceding_count, ingested_count),) = examples.session.fetch_rows(_COUNT_PRECEDING_OUTCOMES)
        if ingested_count and any(_may_join_outcome(examples, join) for join in context.joins):
            subject = format_count(ingested_count, "example")
            return "fail", f"the outcome of {subject} was ingested before the decision, and `features` can join it"
        if preceding_count:
            warnings.append(
                f"{format_count(preceding_count, 'outcome')} happened before the decision; see `label.time`"
            )
    if offset_paths:
        parts.append(f"{format_count(len(offset_paths), 'feature')} of the record, cut at the decision")
        if early_count := examples.session.fetch_value(
            "select count(*) from examples where decision_time < event_time"
        ):
            warnings.append(f"they are null for {format_count(early_count, 'decision')} before the event time")
    else:
        cause = "no dated `feature_candidate`" if contract.spec.fields else "no registry"
        parts.append(f"the contract has {cause}, so no feature of the record is exported")
    for join in context.joins:
        name, matched_count = join.counts.dataset, join.counts.matched
        example_count = matched_count + join.counts.unmatched
        parts.append(f"{name} was known for {matched_count:,} of {format_count(example_count, 'decision')}")
        if example_count and not matched_count:
            warnings.append(f"check `on` and `max_age`, or import {name} with `readiness ingest --available-after`")
    if not offset_paths and not context.joins and not warnings:
        return "not_assessed", parts[0]
    return "warn" if warnings else "pass", "; ".join(parts + warnings)


def _may_join_outcome(examples: Examples, join: FeatureJoin) -> bool:
    """Return True if `join` reads the examples' own dataset, and adds a field that their outcome is computed from."""
    if join.settings.dataset != examples.view.settings.dataset:
        return False
    added_paths = list(map(examples.view.contracts[join.settings.dataset].parse_path, join.settings.columns or ()))
    return any(path[: len(added)] == added for path in examples.columns.outcome_paths for added in added_paths or [()])


def check_outcomes_settled(context: TaskCheckContext) -> _Outcome:
    """Censored examples never fail it, because `score` weights for them."""
    holdout = context.holdout
    if not holdout.running:
        return "not_assessed", "the holdout has no running examples"
    unknown_count = holdout.pending - holdout.censored
    share = unknown_count / holdout.running
    description = f"{unknown_count:,} of {format_count(holdout.running, 'outcome')} pending ({share:.1%})"
    if holdout.invalid:
        description += (
            f", {holdout.invalid:,} of them from {_describe_invalid_outcomes(context.examples.view.settings)}"
        )
    if holdout.censored:
        description += f"; {holdout.censored:,} more censored"
    event_report = context.examples.event_report
    if excluded_count := event_report and event_report.counts.excluded:
        events = format_count(excluded_count, "excluded event")
        description += f"; {events} could make a negative positive, and `readiness report` says why"
    if share <= _PENDING_WARN_SHARE:
        return "warn" if excluded_count else "pass", description
    advice = "; wait for them, or select earlier days" if unknown_count > holdout.invalid else ""
    return "warn" if share <= _PENDING_FAIL_SHARE else "fail", description + advice


def _describe_invalid_outcomes(task: TaskSettings) -> str:
    if task.label_event:
        return "a null in `on`"
    if not task.label:
        return "a negative duration, or an error in `ended`"
    return "an error or NaN in `label.value`" + (
        f", or a `{task.label.time}` that is no time" if task.label.time else ""
    )


def check_enough_examples(context: TaskCheckContext) -> _Outcome:
    examples, holdout = context.examples, context.holdout
    if not holdout.examples:
        return "fail", f"the holdout has no examples: {_explain_empty_holdout(examples)}"
    minimums = examples.view.settings.get_minimum_counts(is_binary=examples.columns.is_binary) or {"examples": 1}
    counts = {name: getattr(holdout, name) for name in minimums}
    description = ", ".join(f"{name} {counts[name]:,} (minimum {minimum:,})" for name, minimum in minimums.items())
    if not (short_names := [name for name, minimum in minimums.items() if counts[name] < minimum]):
        return "pass", description
    daily_rates = {name: _get_daily_rate(context, name) for name in short_names}
    if not all(daily_rates.values()):
        return "fail", f"{description}; there are none yet from which to estimate how many more days that takes"
    day_count = max(math.ceil((minimums[name] - counts[name]) / rate) for name, rate in daily_rates.items())
    return "fail", f"{description}; that takes about {format_count(day_count, 'more day')}"


def _get_daily_rate(context: TaskCheckContext, count_name: str) -> float:
    """Return the rate in the holdout or, if that has none yet, in train. A side spans at least one day."""
    for is_holdout, counts in ((True, context.holdout), (False, context.train)):
        if count := getattr(counts, count_name):
            span_micros = context.examples.session.fetch_value(
                "select max(decision_time) - min(decision_time) from examples where is_holdout = ?", [is_holdout]
            )
            return float(count / (span_micros // _DAY_MICROS + 1))
    return 0


def _explain_empty_holdout(examples: Examples) -> str:
    last_time = examples.session.fetch_value("select max(decision_time) from current_records")
    if last_time is not None:
        return f"the last decision, at {format_timestamp(last_time)}, is before `holdout_from`"
    if examples.omitted.no_decision_time:
        return "no record has a decision time; text must be RFC 3339, or in the zone and the format of `event_time`"
    return f"{examples.view.settings.dataset} has no kept records in this view"


TASK_CHECKS: dict[str, Callable[[TaskCheckContext], _Outcome]] = {
    "days_usable": check_days_usable,
    "holdout_is_later": check_holdout_is_later,
    "no_overlap": check_no_overlap,
    "features_known": check_features_known,
    "outcomes_settled": check_outcomes_settled,
    "enough_examples": check_enough_examples,
}
