"""The order in which a report shows its anomalies and unmet aggregates. A lasting shift is listed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from operator import attrgetter

from readiness.model.aggregates import AggregateViolation
from readiness.model.anomalies import Anomaly


@dataclass
class AnomalyPeriod:
    """Consecutive days with anomalies in the same metrics, fields and groups."""

    first_day: date
    last_day: date
    anomalies: list[Anomaly]  # Those of `first_day`, with the acknowledged ones last.

    @property
    def is_acknowledged(self) -> bool:
        return all(anomaly.acknowledged for anomaly in self.anomalies)

    @property
    def title(self) -> str:
        repetition = f", and each day to {self.last_day}" if self.last_day > self.first_day else ""
        return f"{self.first_day}{repetition}"


def group_anomalies(anomalies: Sequence[Anomaly]) -> list[AnomalyPeriod]:
    """Group `anomalies`, which are sorted by day. The most recent period is first, and acknowledged ones are last."""
    periods: list[AnomalyPeriod] = []
    for day, group in groupby(anomalies, attrgetter("day")):
        day_anomalies = sorted(group, key=attrgetter("acknowledged"))
        is_consecutive = bool(periods) and (day - periods[-1].last_day).days == 1
        if is_consecutive and _get_subjects(day_anomalies) == _get_subjects(periods[-1].anomalies):
            periods[-1].last_day = day
        else:
            periods.append(AnomalyPeriod(day, day, day_anomalies))
    return sorted(periods, key=lambda period: (not period.is_acknowledged, period.first_day), reverse=True)


def sort_violations(violations: Sequence[AggregateViolation]) -> list[AggregateViolation]:
    """Sort the failures first, and then the most recent."""
    return sorted(violations, key=lambda item: (item.result == "fail", item.day or date.min), reverse=True)


def _get_subjects(anomalies: list[Anomaly]) -> set[object]:
    return set(map(attrgetter("check", "metric", "path", "group", "acknowledged"), anomalies))
