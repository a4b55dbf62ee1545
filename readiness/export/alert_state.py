"""What a webhook was last told of a day, as it is stored in the day's cursor, and which changes raise an alert."""

import hashlib
from typing import NamedTuple

from readiness.model.ledger_rows import Cursor
from readiness.model.report import Report

_WARNING_PREFIX = "warn:"
_SIGNATURE_PREFIX = "anomalies:"


class AlertState(NamedTuple):
    commit: int
    failures: tuple[str, ...]  # `fail`, then the ids of failures that block a release. Empty unless the day fails.
    warnings: tuple[str, ...]  # The checks that warn, then a hash for each open anomaly and each unmet aggregate.
    signature: str | None  # `DayAssessment.signature`. None if there is no cursor, or an earlier release stored it.
    is_pending: bool  # The day has not ended, so its verdict can change without a commit.

    @classmethod
    def from_report(cls, report: Report, commit: int, signature: str, *, is_pending: bool) -> AlertState:
        """A day without records has the verdict `warn` and no check that warns, so it has no `warnings`."""
        failures = ("fail", *report.stops) if report.verdict == "fail" else ()
        subjects = {repr(key) for anomaly in report.anomalies if not anomaly.acknowledged for key in anomaly.keys}
        subjects.update(violation.name for violation in report.aggregates)
        warnings = [check.id for check in report.checks if check.result == "warn"]
        warnings += sorted(hashlib.sha256(subject.encode()).hexdigest()[:8] for subject in subjects)
        return cls(commit, failures, tuple(warnings), signature, is_pending)

    @classmethod
    def from_cursor(cls, cursor: Cursor) -> AlertState:
        words = cursor.state.split()

        def list_values(prefix: str) -> tuple[str, ...]:
            return tuple(word.removeprefix(prefix) for word in words if word.startswith(prefix))

        failures = tuple(word for word in words if word != "pending" and ":" not in word)
        signature = next(iter(list_values(_SIGNATURE_PREFIX)), None)
        return cls(cursor.commit, failures, list_values(_WARNING_PREFIX), signature, "pending" in words)

    def to_cursor(self) -> Cursor:
        words = [*self.failures, *(_WARNING_PREFIX + warning for warning in self.warnings)]
        words += [f"{_SIGNATURE_PREFIX}{self.signature}", *(["pending"] if self.is_pending else [])]
        return Cursor(self.commit, " ".join(words))

    def has_new_problem(self, old_state: AlertState) -> bool:
        """A day that fails raises no alert for a warning."""
        if self.failures:
            return not set(self.failures) <= set(old_state.failures)
        return not set(self.warnings) <= set(old_state.warnings)

    def has_recovered(self, old_state: AlertState) -> bool:
        """Return True if the day has stopped failing, or has lost its last warning."""
        return not self.failures and bool(old_state.failures or (old_state.warnings and not self.warnings))
