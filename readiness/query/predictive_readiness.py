"""A report's `predictive_readiness`. It comes from the stored results of `assess` and `score`, and reads no record."""

from readiness.model.report import PredictiveReadiness, TaskReadiness, Verdict
from readiness.query.snapshot import Snapshot
from readiness.storage.task_records import load_status

_STATUS_ORDER = ("not_ready", "ready", "scored")


def load_predictive_readiness(snapshot: Snapshot, verdict: Verdict) -> PredictiveReadiness:
    """Return the least advanced status of the dataset's tasks. `verdict` is that of the snapshot's report."""
    catalog = snapshot.catalog
    last_commit = catalog.max_commit
    if snapshot.as_of_time is not None:
        last_commit = min(last_commit, catalog.get_last_commit_until(snapshot.as_of_time))
    if snapshot.is_pinned or snapshot.as_of_time is not None:
        last_commit -= 1  # A commit is assessed after it was made, and a past report must not change.
    statuses = []
    for name, task in snapshot.repository.tasks.items():
        status = load_status(catalog, name, task, last_commit)
        if not status:
            status = TaskReadiness(task=name, status="not_ready", commit=None, needs=f"`readiness assess {name}`")
        elif verdict == "fail" and status.status != "not_ready":  # A day has failed since, and so would `days_usable`.
            status = status.model_copy(update={"status": "not_ready", "needs": "a pass of `days_usable`"})
        statuses.append(status)
    least_advanced = min(statuses, key=lambda status: _STATUS_ORDER.index(status.status))
    return PredictiveReadiness(status=least_advanced.status, needs=least_advanced.needs, tasks=statuses)
