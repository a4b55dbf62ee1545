"""Store and list the user's acknowledgements of a day's anomalies."""

import hmac
import math
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from readiness.model.anomalies import Anomaly
from readiness.storage import tables
from readiness.storage.catalog import CatalogReader
from readiness.storage.catalog_statements import select_visible
from readiness.storage.transaction import Transaction

_MAX_RELATIVE_CHANGE = 0.1  # Of an accepted anomaly's value, as when a few late records arrive.


class AcceptedChange(NamedTuple):
    """One field of an accepted anomaly. It is stored as a JSON list, and has no value from a record."""

    metric: str
    path: str | None
    group_hmac: str | None
    observed: float


class Acknowledgement(NamedTuple):
    day: date
    changes: Collection[AcceptedChange]
    is_new_baseline: bool


def list_changes(anomaly: Anomaly, secret: bytes) -> list[AcceptedChange]:
    group_hmac = None if anomaly.group is None else hmac.digest(secret, anomaly.group.encode(), "sha256").hex()[:8]
    paths = [anomaly.path, *anomaly.related_paths]
    return [AcceptedChange(anomaly.metric, path, group_hmac, anomaly.observed) for path in paths]


def is_accepted(anomaly: Anomaly, accepted_changes: Collection[AcceptedChange], secret: bytes) -> bool:
    """Return True if each of its fields was accepted with the same group, and with about the same value."""
    return all(
        any(
            change[:3] == accepted[:3]
            and math.isclose(change.observed, accepted.observed, rel_tol=_MAX_RELATIVE_CHANGE)
            for accepted in accepted_changes
        )
        for change in list_changes(anomaly, secret)
    )


def add_acknowledgement(transaction: Transaction, acknowledgement: Acknowledgement) -> None:
    changes = list(map(list, acknowledgement.changes))
    transaction.extra_rows[tables.acknowledgements].append(acknowledgement._asdict() | {"changes": changes})
    transaction.invalidate_days([acknowledgement.day], affects_rows=False)


def list_acknowledgements(catalog: CatalogReader, as_of_time: int | None) -> list[Acknowledgement]:
    columns = tables.acknowledgements.c
    statement = select_visible(tables.acknowledgements, *columns["commit", "day", "changes", "is_new_baseline"])
    rows = catalog.execute(statement).all()
    commit_times = catalog.get_commit_times([commit for commit, *_ in rows])
    return [
        Acknowledgement(day, list(map(AcceptedChange._make, changes)), is_new_baseline)
        for commit, day, changes, is_new_baseline in rows
        if as_of_time is None or commit_times[commit] <= as_of_time
    ]
