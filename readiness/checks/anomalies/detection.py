"""Run the three detectors on one day, and report each cause once."""

import re
from collections.abc import Sequence

from readiness.checks.anomalies.baseline import MIN_SAMPLE_SIZE, Comparison
from readiness.checks.anomalies.drift import find_drift, merge_related
from readiness.checks.anomalies.freshness import find_freshness_anomalies
from readiness.checks.anomalies.volume import find_repeated_day, find_volume_anomalies
from readiness.contract import Contract
from readiness.model.anomalies import ANOMALY_CHECKS, MIN_BASELINE_DAYS, AnomalyCheck, DayAssessment
from readiness.model.check_settings import AnomalyPolicy
from readiness.model.day_statistics import DayStatistics


def assess_day(
    current: DayStatistics, baseline: Sequence[DayStatistics], contract: Contract, policy: AnomalyPolicy
) -> DayAssessment:
    comparison = Comparison(current, baseline)
    anomalies, skip_reasons = list(find_repeated_day(comparison)), dict[AnomalyCheck, str]()
    if len(baseline) < MIN_BASELINE_DAYS:
        skip_reasons = dict.fromkeys(ANOMALY_CHECKS, f"fewer than {MIN_BASELINE_DAYS} usable days before")
        return DayAssessment(anomalies, skip_reasons)
    anomalies = anomalies or list(find_volume_anomalies(comparison, policy.group_paths))
    if reason := _describe_lack_of_records(current, baseline):
        return DayAssessment(anomalies, dict.fromkeys(("drift", "freshness"), reason))

    paths = {
        path
        for path in (*current.rows.fields, *current.rows.unlisted_counts)
        if not any(matches_path(pattern, path) for pattern in policy.ignored_paths)
    }
    reported_groups = {(anomaly.path, anomaly.group) for anomaly in anomalies if anomaly.path}
    has_absent_files = any(anomaly.metric == "file_records" for anomaly in anomalies)
    anomalies += merge_related(
        [
            anomaly
            for anomaly in find_drift(comparison, contract, paths)
            if (anomaly.path, anomaly.group) not in reported_groups
            and not (has_absent_files and anomaly.metric == "category_share")
        ]
    )
    if not (event_time := contract.spec.event_time):
        skip_reasons["freshness"] = "the contract has no event time"
    elif (path := contract.format_path(contract.parse_path(event_time.path))) not in paths:
        skip_reasons["freshness"] = "`anomalies.ignore_fields` has the event time"
    elif not current.is_whole or len(whole_days := [day for day in baseline if day.is_whole]) < MIN_BASELINE_DAYS:
        skip_reasons["freshness"] = "many records of the day or its baseline were erased or have expired"
    else:
        anomalies += find_freshness_anomalies(Comparison(current, whole_days), path)
    return DayAssessment(anomalies, skip_reasons)


def _describe_lack_of_records(current: DayStatistics, baseline: Sequence[DayStatistics]) -> str | None:
    if current.record_count < MIN_SAMPLE_SIZE:
        return f"fewer than {MIN_SAMPLE_SIZE} new records"
    if sum(day.record_count >= MIN_SAMPLE_SIZE for day in baseline) < MIN_BASELINE_DAYS:
        return f"fewer than {MIN_BASELINE_DAYS} usable days before that have {MIN_SAMPLE_SIZE} records"
    return None


def matches_path(pattern: str, path: str) -> bool:
    """Return True if `pattern`, in which `*` stands for any text, matches `path` or one of its parents."""
    expression = ".*".join(map(re.escape, re.split(r"\*+", pattern.removesuffix(".*"))))
    return bool(re.fullmatch(rf"{expression}(?:[.\[].*)?", path))
