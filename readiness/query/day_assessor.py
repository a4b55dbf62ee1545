"""Choose each day's baseline, and detect its anomalies, at a cost that grows only with the days that changed.

A day's *baseline* is the last usable days before it in the same snapshot.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from readiness.model.anomalies import MAX_BASELINE_DAYS, Anomaly, DayAssessment
from readiness.query.day_summaries import UNREADABLE_REASON
from readiness.query.day_summary_store import DayResult, DaySummaryStore, OpenRecords, SnapshotScope, hash_content
from readiness.query.snapshot import Snapshot
from readiness.storage.acknowledgements import AcceptedChange, is_accepted, list_acknowledgements
from readiness.storage.catalog import CatalogReader
from readiness.storage.repository import DatasetRepository


def assess_snapshot(snapshot: Snapshot, open_records: OpenRecords | None = None) -> dict[date, DayAssessment]:
    """Return the assessment of each of the snapshot's days."""
    scope = SnapshotScope(
        snapshot.repository,
        snapshot.catalog,
        snapshot.contract,
        snapshot.settings,
        snapshot.current_time,
        snapshot.as_of_time,
    )
    return _assess_days(scope, DaySummaryStore(scope, open_records), snapshot.days)


def assess_all_days(repository: DatasetRepository, catalog: CatalogReader) -> dict[date, DayAssessment]:
    """Return the assessment of each day that is over and that a commit has affected, under the committed settings."""
    if not (catalog.contract and (settings := catalog.committed_settings)):
        return {}
    scope = SnapshotScope(repository, catalog, catalog.contract, settings, repository.ledger.clock())
    store = DaySummaryStore(scope)
    return _assess_days(scope, store, store.finished_days)


def _assess_days(scope: SnapshotScope, store: DaySummaryStore, days: Sequence[date]) -> dict[date, DayAssessment]:
    if reason := scope.settings.policy.get_anomaly_skip_reason():
        return dict.fromkeys(days, DayAssessment.skip_all(reason))
    pending_days = {day for day in days if scope.settings.is_pending(day, scope.current_time)}
    assessments = dict(_walk_days(scope, store, days[0], days[-1])) if len(pending_days) < len(days) else {}
    store.save_changes()
    pending, unread = DayAssessment.skip_all("the day is not over"), DayAssessment.skip_all("the day was not read")
    return {day: assessments.get(day) or (pending if day in pending_days else unread) for day in days}


def _walk_days(
    scope: SnapshotScope, store: DaySummaryStore, first_day: date, last_day: date
) -> Iterator[tuple[date, DayAssessment]]:
    """Assess the days in order. If an anomaly can fail a day, all earlier days' results decide the baseline."""
    accepted_changes, baseline_starts = defaultdict[date, list[AcceptedChange]](list), set()
    for day, changes, is_new_baseline in list_acknowledgements(scope.catalog, scope.as_of_time):
        accepted_changes[day] += changes
        if is_new_baseline:
            baseline_starts.add(day)
    if failing_checks := scope.settings.policy.get_failing_anomaly_checks():
        first_day = date.min
    days = [day for day in store.finished_days if first_day <= day <= last_day]
    store.update_entries(days)
    baseline: deque[date] = deque(maxlen=MAX_BASELINE_DAYS)
    for day in [*_list_preceding_days(store, first_day), *days] if days else ():
        is_failed = False
        if day >= first_day:
            assessment = _mark_accepted(scope, _assess_day(scope, store, day, baseline), accepted_changes[day])
            is_failed = any(anomaly.check in failing_checks for anomaly in assessment.open_anomalies)
            yield day, assessment
        if day in baseline_starts:
            baseline.clear()
        if store.get_entry(day).is_usable and not is_failed:
            baseline.append(day)


def _mark_accepted(scope: SnapshotScope, assessment: DayAssessment, changes: list[AcceptedChange]) -> DayAssessment:
    anomalies = [
        anomaly.model_copy(update={"acknowledged": is_accepted(anomaly, changes, scope.repository.ledger.secret)})
        for anomaly in assessment.anomalies
    ]
    return replace(assessment, anomalies=anomalies)


def _list_preceding_days(store: DaySummaryStore, day: date) -> list[date]:
    """Return the days before `day`, with their entries up to date, back to where its baseline can start."""
    remaining_days = [earlier_day for earlier_day in store.finished_days if earlier_day < day]
    days: list[date] = []
    while remaining_days and sum(store.get_entry(day).is_usable for day in days) < MAX_BASELINE_DAYS:
        store.update_entries(chunk := remaining_days[-MAX_BASELINE_DAYS:])
        remaining_days, days = remaining_days[:-MAX_BASELINE_DAYS], chunk + days
    return days


def _assess_day(scope: SnapshotScope, store: DaySummaryStore, day: date, baseline: Sequence[date]) -> DayAssessment:
    if skip_reason := store.get_entry(day).skip_reason:
        return DayAssessment.skip_all(skip_reason)
    days, result = [*baseline, day], store.get_entry(day).result
    key = hash_content(" ".join(store.get_entry(day).statistics_hash for day in days).encode())
    if result.key == key:
        return DayAssessment(list(map(Anomaly.model_validate, result.anomalies)), result.skip_reasons)
    from readiness.checks.anomalies.detection import assess_day

    *earlier, current = store.load_statistics(days)
    if not current:
        return DayAssessment.skip_all(UNREADABLE_REASON)
    assessment = assess_day(current, list(filter(None, earlier)), scope.contract, scope.settings.policy.anomalies)
    if all(earlier):
        anomalies = [anomaly.model_dump(mode="json") for anomaly in assessment.anomalies]
        store.set_result(day, DayResult(key, anomalies, assessment.skip_reasons))
    return assessment
