"""Accept a day's anomalies in an audited commit, so that they no longer warn or fail."""

from datetime import date

from readiness.common.documents import FrozenModel
from readiness.common.errors import UsageError
from readiness.model.anomalies import Anomaly
from readiness.model.ledger_rows import CommitMetadata
from readiness.query.snapshot import open_snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.acknowledgements import Acknowledgement, add_acknowledgement, list_changes
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import open_transaction


class AcknowledgementResult(FrozenModel):
    commit: int
    anomalies: list[Anomaly]  # Those that were accepted.
    new_baseline: bool


def acknowledge_day(
    repository: DatasetRepository, day: date, metadata: CommitMetadata, *, is_new_baseline: bool
) -> AcknowledgementResult:
    """Accept the anomalies that the day has now. One that appears later, as after a correction, is reported."""
    with repository.read_catalog() as catalog:
        if not catalog.contract or day not in catalog.get_invalidating_commits():
            raise UsageError(f"{repository.name} has no read on {day}")
        with open_snapshot(repository, catalog, catalog.contract, day, day) as snapshot:
            anomalies = [anomaly for anomaly in build_snapshot_report(snapshot).anomalies if not anomaly.acknowledged]
    if not anomalies and not is_new_baseline:
        raise UsageError(f"{repository.name} has no anomaly to acknowledge on {day}; `readiness report` lists them")
    with open_transaction(repository, "acknowledge", metadata) as transaction:
        changes = [change for anomaly in anomalies for change in list_changes(anomaly, repository.ledger.secret)]
        add_acknowledgement(transaction, Acknowledgement(day, changes, is_new_baseline))
        transaction.audit_counts = {"anomalies": len(anomalies)} | ({"new_baseline": 1} if is_new_baseline else {})
    accepted = [anomaly.model_copy(update={"acknowledged": True}) for anomaly in anomalies]
    return AcknowledgementResult(commit=transaction.commit, anomalies=accepted, new_baseline=is_new_baseline)
