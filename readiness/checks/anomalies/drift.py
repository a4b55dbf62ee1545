"""The check `drift`: changes in the null share, the scale and the categories of each field, and in rules' rates."""

import math
from collections.abc import Iterator
from datetime import date

from readiness.checks.anomalies.baseline import MIN_SAMPLE_SIZE, Comparison, Series, format_share, format_usual
from readiness.checks.anomalies.categories import CategoryComparison
from readiness.checks.anomalies.distribution import QUANTILE_NAMES, find_shifts
from readiness.common.text import format_count, join_truncated
from readiness.contract import Contract
from readiness.contract.paths import get_paths_by_name
from readiness.contract.schema_tree import Wildcard
from readiness.model.anomalies import Anomaly
from readiness.model.day_statistics import DayStatistics, FieldStatistics, get_bucket_value

# 8 buckets are a factor of 2. Small values vary by large factors, and so does a scale that crosses zero.
_MIN_DISTANCES = {"median": (4, 4), "p5": (32, 32), "p95": (32, 8)}
_MIN_SIGNED_DISTANCES = {"median": (16, 16), "p5": (32, 32), "p95": (32, 16)}
_MIN_SIGN_EFFECT = 2  # Such as from 0% to 71%.
_MAX_CODE_COUNT = 10  # A number with so few values, such as a status, is first examined as a category.
_MAX_NEW_FIELD_HISTORY_SHARE = 0.2
_MAX_LISTED_PATHS = 5
_MAX_SHARE_DIFFERENCE = 0.1  # Between fields whose anomalies count as one.
_NO_VALUES = FieldStatistics()


def find_drift(comparison: Comparison, contract: Contract, paths: set[str]) -> Iterator[Anomaly]:
    """Yield at most two anomalies for each of the fields at `paths`: of its null share, and of its values."""
    time_fields = filter(None, (contract.spec.event_time, contract.spec.assembled_at))
    time_paths = {contract.parse_path(field.path) for field in time_fields}
    for name, field in comparison.current.rows.fields.items():
        if name not in paths or field.parent_count < MIN_SAMPLE_SIZE:
            continue
        path = get_paths_by_name(contract.schema_tree)[name]
        noun = "item" if any(isinstance(segment, Wildcard) for segment in path) else "record"
        kind = contract.schema_tree.get_node(path).kind
        yield from _find_null_share(comparison, name, "null or empty" if kind in ("list", "map") else "null", noun)
        has_values = kind not in ("struct", "list", "map", "time") and path not in time_paths
        if has_values and field.value_count >= MIN_SAMPLE_SIZE:
            yield from _find_changed_values(comparison, name, noun)
    yield from _find_unlisted_fields(comparison, paths)
    yield from _find_rule_rates(comparison)


def merge_related(anomalies: list[Anomaly]) -> list[Anomaly]:
    """Replace the anomalies of several fields that probably have one cause with the first of them."""
    groups: list[list[Anomaly]] = []
    for anomaly in anomalies:
        if group := next((group for group in groups if _have_same_cause(group[0], anomaly)), None):
            group.append(anomaly)
        else:
            groups.append([anomaly])
    merged = []
    for first, *others in groups:
        paths = [other.path or "" for other in others]
        message = f"{first.message}; likewise {join_truncated(paths, _MAX_LISTED_PATHS)}" if paths else first.message
        merged.append(first.model_copy(update={"related_paths": paths, "message": message}))
    return merged


def _have_same_cause(anomaly: Anomaly, other: Anomaly) -> bool:
    if not anomaly.path or (anomaly.observed > anomaly.expected_high) != (other.observed > other.expected_high):
        return False
    if anomaly.metric in QUANTILE_NAMES and other.metric in QUANTILE_NAMES:
        ratios = [each.observed / each.expected_high for each in (anomaly, other)]
        return abs(math.log10(ratios[0] / ratios[1])) < 0.5
    return anomaly.metric == other.metric and abs(anomaly.observed - other.observed) <= _MAX_SHARE_DIFFERENCE


def _get_field(day: DayStatistics, path: str) -> FieldStatistics:
    return day.rows.fields.get(path, _NO_VALUES)


def _is_unusual_share(series: Series, share: float, sample_size: int) -> bool:
    if share in (0, 1) and series.map_values(lambda value: abs(value - share)).has_vanished(sample_size):
        return True
    return series.is_unusual_share(share, sample_size)


def _find_null_share(comparison: Comparison, path: str, description: str, noun: str) -> Iterator[Anomaly]:
    """The share is of the non-null parents, so an object that is gone does not make its fields anomalous."""

    def get_null_share(day: DayStatistics) -> float | None:
        field = _get_field(day, path)
        return 1 - field.value_count / field.parent_count if field.parent_count >= MIN_SAMPLE_SIZE else None

    current, series = comparison.current, comparison.get_series(get_null_share)
    share, parent_count = get_null_share(current) or 0, _get_field(current, path).parent_count
    if series and _is_unusual_share(series, share, min(parent_count, current.record_count)):
        message = (
            f"{path}: {description} in {format_share(share)} of {format_count(parent_count, noun)}; "
            f"{format_usual(series.usual_range)}"
        )
        yield comparison.make_anomaly("drift", "null_share", share, series.usual_range, path=path, message=message)


def _find_changed_values(comparison: Comparison, path: str, noun: str) -> Iterator[Anomaly]:
    categories, previous = CategoryComparison(comparison, path, noun), _get_field(comparison.baseline[-1], path)
    finders = [lambda: _find_shifted_numbers(comparison, path, noun), categories.find_anomaly]
    if previous.has_all_categories and len(previous.category_counts) <= _MAX_CODE_COUNT:
        finders.reverse()
    anomaly = next(filter(None, (find() for find in finders)), None)
    if anomaly and not categories.is_date_part():
        yield anomaly


def _find_shifted_numbers(comparison: Comparison, path: str, noun: str) -> Anomaly | None:
    fields = [_get_field(day, path) for day in (comparison.current, *comparison.baseline)]
    is_signed = any(0 < field.negative_count < sum(field.bucket_counts.values()) for field in fields)
    min_distances = _MIN_SIGNED_DISTANCES if is_signed else _MIN_DISTANCES
    shifts = find_shifts(comparison, lambda day: _get_field(day, path).bucket_counts, min_distances)
    has_negatives = any(field.negative_count for field in fields)
    if not (shift := next(shifts, None)):
        return _find_changed_sign(comparison, path, noun) if has_negatives else None
    value, low, high = map(get_bucket_value, (shift.bucket, *shift.usual_buckets))
    total = format_count(_get_field(comparison.current, path).value_count, noun)
    subject = QUANTILE_NAMES[shift.metric] + (" magnitude" if has_negatives else "")
    message = (
        f"{path}: the {subject} of {total} is about {_format_number(value)}; "
        f"{format_usual((low, high), _format_number)}"
    )
    return comparison.make_anomaly("drift", shift.metric, value, (low, high), path=path, message=message)


def _find_changed_sign(comparison: Comparison, path: str, noun: str) -> Anomaly | None:
    def get_negative_share(day: DayStatistics) -> float | None:
        field = _get_field(day, path)
        nonzero_count = sum(field.bucket_counts.values())
        return field.negative_count / nonzero_count if nonzero_count >= MIN_SAMPLE_SIZE else None

    share, series = get_negative_share(comparison.current), comparison.get_series(get_negative_share)
    if share is None or not series or series.get_effect_size(share) < _MIN_SIGN_EFFECT:
        return None
    message = f"{path}: negative in {format_share(share)} of nonzero {noun}s; {format_usual(series.usual_range)}"
    return comparison.make_anomaly("drift", "negative_share", share, series.usual_range, path=path, message=message)


def _format_number(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e15 else f"{rounded:g}"


def _find_unlisted_fields(comparison: Comparison, paths: set[str]) -> Iterator[Anomaly]:
    current = comparison.current
    for path, count in current.rows.unlisted_counts.items():
        if path not in paths or count <= current.record_count / 2:
            continue
        series = _get_rates(comparison, {day.day: day.rows.unlisted_counts.get(path, 0) for day in comparison.baseline})
        if series and max(series.usual_range[1], series.values[-1]) < _MAX_NEW_FIELD_HISTORY_SHARE:
            share = round(count / current.record_count, 1)  # It is an estimate.
            message = (
                f"{path}: not in the schema, and new in about {format_share(share)} of "
                f"{format_count(current.record_count, 'record')}"
            )
            expected = 0, round(series.usual_range[1], 1)
            yield comparison.make_anomaly("drift", "unlisted_share", share, expected, path=path, message=message)


def _find_rule_rates(comparison: Comparison) -> Iterator[Anomaly]:
    current = comparison.current
    for rule, count in current.rule_counts.items():
        series = _get_rates(comparison, {day.day: day.rule_counts.get(rule, 0) for day in comparison.baseline})
        share = count / current.record_count
        if series and share > series.usual_range[1] and series.is_unusual_share(share, current.record_count):
            message = (
                f"rule {rule}: violated by {format_share(share)} of {format_count(current.record_count, 'record')}; "
                f"{format_usual(series.usual_range)}"
            )
            yield comparison.make_anomaly("drift", "rule_share", share, series.usual_range, group=rule, message=message)


def _get_rates(comparison: Comparison, counts: dict[date, int]) -> Series | None:
    return comparison.get_series(
        lambda day: counts[day.day] / day.record_count if day.record_count >= MIN_SAMPLE_SIZE else None
    )
