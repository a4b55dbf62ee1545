"""Notify a dataset's webhook when a day starts to fail or to warn, and when it recovers.

A day is a partition, and fails if one of its checks fails. Its *cursor*, a row in the SQL catalog, stores the last
state that was posted. A writer takes a lease on the day before it posts, so concurrent writers send one alert between
them, and none holds the write lock while it waits for the webhook. A pause that the webhook asks for is stored
in a cursor too, so that every process observes it.
"""

import logging
from dataclasses import replace
from datetime import date, timedelta
from enum import Enum, auto
from time import sleep

from readiness.common import timestamps
from readiness.config.settings import DatasetSettings
from readiness.export.alert_payload import build_alert_payload
from readiness.export.alert_state import AlertState
from readiness.export.webhook import TIMEOUT_FAILURE, post_json
from readiness.model.anomalies import DayAssessment
from readiness.model.ledger_rows import Cursor
from readiness.query.day_assessor import assess_all_days
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository

_ALERT_TASK = "alert"
_LEASE_TASK = "alert claimed until"  # The `commit` of its cursors is the time at which the lease ends.
_LEASE_MICROS = timedelta(seconds=30) // timestamps.MICROSECOND  # After that, its writer is assumed to have died.
# The pause after a timeout, so that a follower or a server does not wait for the webhook at every commit.
_PAUSE_MICROS = timedelta(minutes=1) // timestamps.MICROSECOND
_RATE_LIMIT_TASK = "alert rate limited until"  # The `commit` of its one cursor is the time at which the pause ends.
_MAX_RETRY_AFTER_SECONDS = 3600
_MIN_WAIT_SECONDS = 0.1
_MAX_TOTAL_WAIT_SECONDS = 60  # For the pauses in one sync. The remaining alerts are left to the next.
# A day fails from its end until its files are read again, which a schedule does within this time.
_FINAL_READ_TIMEOUT_MICROS = timedelta(hours=2) // timestamps.MICROSECOND
_MAX_ATTEMPTS = 20  # For one day in one sync.
logger = logging.getLogger(__name__)


class _SyncOutcome(Enum):
    UP_TO_DATE = auto()
    CHECK_AGAIN = auto()
    RATE_LIMITED = auto()
    DELIVERY_FAILED = auto()


class _AnomalySignatures:
    """The signature of each day's anomalies, which an earlier day can change. They are cached for one commit."""

    def __init__(self, repository: DatasetRepository) -> None:
        self._repository = repository
        self._commit: int | None = None
        self._assessments: dict[date, DayAssessment] = {}

    def get_signature(self, catalog: CatalogReader, day: date) -> str:
        if self._commit != catalog.snapshot_commit:
            self._commit, self._assessments = catalog.snapshot_commit, assess_all_days(self._repository, catalog)
        return self._assessments[day].signature if day in self._assessments else ""


class AlertSink:
    """Implements `Sink` and `ThrottledSink`."""

    syncs_each_commit = False

    def __init__(self, repository: DatasetRepository) -> None:
        self._repository, self._clock = repository, repository.ledger.clock
        self._paused_until = 0

    @staticmethod
    def is_configured(settings: DatasetSettings) -> bool:
        return bool(settings.alert)

    def sync_commits(self) -> None:
        """Evaluate each day that has changed. An alert that is not delivered is retried by the next call."""
        remaining_seconds: float = _MAX_TOTAL_WAIT_SECONDS
        while pause_seconds := self._sync_days():
            if pause_seconds > remaining_seconds:
                logger.warning(
                    "The webhook of %s is rate-limited for another %.0f s. The remaining alerts will be retried.",
                    self._repository.name,
                    pause_seconds,
                )
                return
            sleep(pause_seconds)
            remaining_seconds -= pause_seconds

    def sync_due_commits(self) -> None:
        """Never wait for a rate limit, which would delay the ingestion of a follower or a server."""
        self._sync_days()

    def _sync_days(self) -> float:
        """Return the seconds until the webhook accepts alerts again if its rate limit ended the sync, or else 0."""
        if self._clock() < self._paused_until:
            return 0
        signatures = _AnomalySignatures(self._repository)
        with self._repository.read_catalog() as catalog:
            cursors = catalog.get_cursors(_ALERT_TASK)
            days = [
                day
                for day, commit in sorted(catalog.get_invalidating_commits().items())
                if self._has_changed(day, _get_state(cursors, day), commit, signatures.get_signature(catalog, day))
            ]
        for day in days:
            # Other writers skip a leased day, so this one must also report what they commit in the meantime.
            for _ in range(_MAX_ATTEMPTS):
                if (outcome := self._sync_day(day, signatures)) is not _SyncOutcome.CHECK_AGAIN:
                    break
            else:
                logger.warning(
                    "The alert state of %s %s changed during each of %d attempts. It will be retried.",
                    self._repository.name,
                    day,
                    _MAX_ATTEMPTS,
                )
            if outcome is _SyncOutcome.RATE_LIMITED:
                with self._repository.read_catalog() as catalog:
                    return max(self._get_pause_seconds(catalog), _MIN_WAIT_SECONDS)
            if outcome is _SyncOutcome.DELIVERY_FAILED:
                break
        return 0

    def _get_pause_seconds(self, catalog: CatalogReader) -> float:
        end_time = catalog.get_cursors(_RATE_LIMIT_TASK).get("", Cursor()).commit
        seconds = (end_time - self._clock()) / 1e6
        return seconds if 0 < seconds <= _MAX_RETRY_AFTER_SECONDS else 0  # A wrong clock may have stored a later time.

    def _has_changed(self, day: date, state: AlertState, invalidating_commit: int, signature: str) -> bool:
        has_ended = state.is_pending and not self._repository.settings.is_pending(day, self._clock())
        return invalidating_commit > state.commit or has_ended or signature != state.signature

    def _sync_day(self, day: date, signatures: _AnomalySignatures) -> _SyncOutcome:
        repository = self._repository
        with repository.read_catalog() as catalog:
            old_state = _load_state(catalog, day)
            if old_state.commit > catalog.max_commit:
                return _SyncOutcome.CHECK_AGAIN
            signature = signatures.get_signature(catalog, day)
            if not self._has_changed(day, old_state, catalog.get_invalidating_commits()[day], signature):
                return _SyncOutcome.UP_TO_DATE
            ignores_warnings = _is_unchanged_since_upgrade(catalog, day, old_state)
            assert catalog.contract
            with open_snapshot(repository, catalog, catalog.contract, day, day) as snapshot:
                # The settings of a long-running process may be older than the committed ones.
                settings = catalog.committed_settings or snapshot.settings
                snapshot = _allow_for_final_read(replace(snapshot, settings=settings))
                report = build_snapshot_report(snapshot)
        is_pending = repository.settings.is_pending(day, snapshot.current_time)
        new_state = AlertState.from_report(report, catalog.max_commit, signature, is_pending=is_pending)
        known_state = old_state._replace(warnings=new_state.warnings) if ignores_warnings else old_state
        has_recovered = new_state.has_recovered(known_state)

        with repository.lock_catalog() as catalog:
            if _load_state(catalog, day) != old_state:
                return _SyncOutcome.CHECK_AGAIN
            if catalog.get_cursors(_LEASE_TASK).get(str(day), Cursor()).commit > self._clock():
                return _SyncOutcome.UP_TO_DATE
            if not new_state.has_new_problem(known_state) and not has_recovered:
                catalog.set_cursor(_ALERT_TASK, str(day), new_state.to_cursor())
                return _SyncOutcome.UP_TO_DATE
            if self._get_pause_seconds(catalog):
                return _SyncOutcome.RATE_LIMITED
            catalog.set_cursor(_LEASE_TASK, str(day), Cursor(self._clock() + _LEASE_MICROS))
        return self._deliver_alert(day, build_alert_payload(day, report, has_recovered=has_recovered), new_state)

    def _deliver_alert(self, day: date, payload: dict[str, object], new_state: AlertState) -> _SyncOutcome:
        """Post the alert, and release the day's lease."""
        repository = self._repository
        assert repository.settings.alert
        url = repository.settings.alert.webhook.get_secret_value()
        failure = post_json(url, payload, repository.ledger.tuning.alert_timeout_seconds)
        with repository.lock_catalog() as catalog:
            catalog.set_cursor(_LEASE_TASK, str(day), Cursor())
            if not failure:
                catalog.set_cursor(_ALERT_TASK, str(day), new_state.to_cursor())
                return _SyncOutcome.CHECK_AGAIN
            if failure.retry_after_seconds:
                pause_micros = round(min(failure.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS) * 1e6)
                catalog.set_cursor(_RATE_LIMIT_TASK, "", Cursor(self._clock() + pause_micros))
                logger.info("The alert for %s %s was rate-limited (%s).", repository.name, day, failure.description)
                return _SyncOutcome.RATE_LIMITED
        if failure == TIMEOUT_FAILURE:
            self._paused_until = self._clock() + _PAUSE_MICROS
        logger.warning(
            "The alert for %s %s was not delivered (%s). It will be retried.", repository.name, day, failure.description
        )
        return _SyncOutcome.DELIVERY_FAILED


def _allow_for_final_read(snapshot: Snapshot) -> Snapshot:
    """Return a one-day snapshot at a time when its day was pending, if its final read is not yet overdue."""
    (state,) = snapshot.get_day_states()
    earlier_time = snapshot.current_time - _FINAL_READ_TIMEOUT_MICROS
    if state.awaits_final_read and snapshot.settings.is_pending(snapshot.days[0], earlier_time):
        return replace(snapshot, current_time=earlier_time)
    return snapshot


def _is_unchanged_since_upgrade(catalog: CatalogReader, day: date, state: AlertState) -> bool:
    """Return True if a release that sent no warnings evaluated the finished day, and no row has changed since."""
    is_from_earlier_release = state.commit > 0 and state.signature is None
    return (
        is_from_earlier_release
        and not state.is_pending
        and catalog.get_invalidating_commits(rows_only=True).get(day, 0) <= state.commit
    )


def _load_state(catalog: CatalogReader, day: date) -> AlertState:
    return _get_state(catalog.get_cursors(_ALERT_TASK), day)


def _get_state(cursors: dict[str, Cursor], day: date) -> AlertState:
    return AlertState.from_cursor(cursors.get(str(day), Cursor()))
