"""The settings that a day's verdict depends on. They are committed to the ledger, so that a snapshot never changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import msgspec

from readiness.common import timestamps
from readiness.model.anomalies import ANOMALY_CHECKS, AnomalyLevel

# Incremented when a release makes a check stricter. In version 2, withdrawn days and days read too early fail, and the
# quality gates G1 and G8 require more. Version 3 has the anomaly checks, and `min_records` counts no old record.
CHECKS_VERSION = 3


@dataclass(frozen=True)
class AnomalyPolicy:
    """The dataset setting `anomalies`."""

    level: AnomalyLevel = "warn"
    group_paths: tuple[str, ...] = ()
    ignored_paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckPolicy:
    """The dataset settings `missing`, `expect`, `tolerate`, `trusted_keys` and `anomalies`."""

    allows_missing: bool = False
    min_file_count: int = 0
    min_record_count: int = 0
    tolerated_shares: Mapping[str, float] = field(default_factory=dict)  # By check id or rule name.
    checks_version: int = CHECKS_VERSION
    requires_signature: bool = False
    anomalies: AnomalyPolicy = AnomalyPolicy()

    @property
    def excludes_earlier_repeats(self) -> bool:
        """True if a day's copies of earlier days' records must be counted, to be left out of `min_record_count`."""
        return bool(self.min_record_count) and self.checks_version > 2

    def get_anomaly_skip_reason(self) -> str | None:
        if self.checks_version < 3:
            return "the snapshot is older than this check"
        return "`anomalies` is off" if self.anomalies.level == "off" else None

    def get_failing_anomaly_checks(self) -> set[str]:
        """Return the checks in which an anomaly fails its day. To tolerate 100% of one makes it warn."""
        if self.anomalies.level != "fail":
            return set()
        return {check_id for check_id in ANOMALY_CHECKS if self.tolerated_shares.get(check_id, 0) < 1}


@dataclass(frozen=True)
class CheckSettings:
    """The field names are stored, so a new field needs a default. Times are microseconds since 1970 in UTC."""

    policy: CheckPolicy
    timezone: str
    grace: timedelta
    has_dated_files: bool
    retain: timedelta | None
    # The default range of days.
    start: date | None
    end: date | None

    @classmethod
    def from_json(cls, text: str) -> CheckSettings:
        return msgspec.json.decode(text, type=cls)

    def to_json(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    def has_same_verdicts(self, other: CheckSettings) -> bool:
        """Return True if the two differ at most in their default range."""
        return self == replace(other, start=self.start, end=self.end)

    def get_day(self, timestamp: int) -> date:
        """Return the day in the dataset's time zone that contains `timestamp`."""
        return timestamps.get_local_date(timestamp, ZoneInfo(self.timezone))

    def is_pending(self, day: date, timestamp: int) -> bool:
        """Return True if `day` or its grace period has not ended at `timestamp`."""
        return timestamp < timestamps.get_day_end(day, ZoneInfo(self.timezone)) + self.grace // timestamps.MICROSECOND

    def get_retention_cutoff(self, timestamp: int) -> int | None:
        """Return the time before which records are past `retain` at `timestamp`, or None without `retain`."""
        return timestamp - self.retain // timestamps.MICROSECOND if self.retain else None

    def is_within_retention(self, day: date, timestamp: int) -> bool:
        """Return True if no part of `day` is older than `retain` at `timestamp`."""
        cutoff = self.get_retention_cutoff(timestamp)
        return cutoff is None or self.get_day(cutoff) < day
