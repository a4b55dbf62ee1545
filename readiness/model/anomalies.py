"""The results of the checks that compare a day with its baseline: the usable days before it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

from pydantic import Field

from readiness.common.documents import FrozenModel

AnomalyCheck = Literal["volume", "drift", "freshness"]
AnomalyLevel = Literal["warn", "fail", "off"]
ANOMALY_CHECKS: tuple[AnomalyCheck, ...] = get_args(AnomalyCheck)
MIN_BASELINE_DAYS, MAX_BASELINE_DAYS = 7, 28
AnomalyKey = tuple[str, str | None]  # A metric and a path.


class Anomaly(FrozenModel):
    """One metric of one day that is outside its usual range. Only `group` can hold a value from a record."""

    day: date
    check: AnomalyCheck
    path: str | None  # None for a whole day.
    group: str | None = None  # The category, the value of `by`, or the name of the file.
    metric: str
    observed: float
    expected_low: float
    expected_high: float
    message: str
    related_paths: list[str] = Field(default=[])  # Other fields with the same change, which `message` covers.
    consumers: list[str] = Field(default=[])  # From the registry: those of `path` and `related_paths`.
    acknowledged: bool = False

    @property
    def keys(self) -> set[AnomalyKey]:
        """What makes it a new anomaly to an alert or to `publish`."""
        return {(self.metric, path) for path in (self.path, *self.related_paths)}


@dataclass(frozen=True)
class DayAssessment:
    anomalies: Sequence[Anomaly]
    skip_reasons: dict[AnomalyCheck, str]  # For each check that did not assess the day.

    @classmethod
    def skip_all(cls, reason: str) -> DayAssessment:
        return cls((), dict.fromkeys(ANOMALY_CHECKS, reason))

    @property
    def open_anomalies(self) -> list[Anomaly]:
        return [anomaly for anomaly in self.anomalies if not anomaly.acknowledged]

    @property
    def signature(self) -> str:
        """A commit to an earlier day can change it."""
        return get_anomaly_signature(self.anomalies)


def get_anomaly_signature(anomalies: Sequence[Anomaly]) -> str:
    """Return a hash of the keys of the anomalies that are not acknowledged, or "" if there is none."""
    keys = sorted(repr(key) for anomaly in anomalies if not anomaly.acknowledged for key in anomaly.keys)
    return hashlib.sha256("".join(keys).encode()).hexdigest()[:8] if keys else ""
