"""Resolve repeats and versions among the published days only, so that a withheld day takes no record out of another.

A day is *withheld* from `publish` if it fails a check. If it has the kept copy of a record, a repeat or an earlier
version on a published day is *promoted* in its place. Conflicts still count every day's copies. Each day has a *cursor*
in the catalog, which records what was last published.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import cached_property

from readiness.export.publish_cursors import LocationCursors, PromotionInputs
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.storage.catalog import CatalogReader


class WithheldDays:
    """The days that `cursors` records as withheld, and their effect on the other days."""

    def __init__(self, catalog: CatalogReader, cursors: LocationCursors) -> None:
        self._catalog, self._days = catalog, cursors.withheld_days

    def get_promotion_inputs(self, day: date) -> PromotionInputs | None:
        """Return what the promotions on `day` depend on, or None if no withheld day can affect it."""
        if day not in self._days_sharing_keys:
            return None
        if self._days.isdisjoint(self._select_outranking_days(day, self._catalog.get_linked_days([day]))):
            return None
        other_days = self._select_outranking_days(day, self._catalog.get_days_sharing_keys([day]))
        last_commit = max(self._row_commits.get(other_day, 0) for other_day in other_days)
        return PromotionInputs(tuple(sorted(other_days & self._days)), last_commit)

    def _select_outranking_days(self, day: date, other_days: set[date]) -> set[date]:
        """Return those of `other_days` that can have the kept copy of a record of `day`."""
        if self._catalog.contract and self._catalog.contract.has_versions:
            return other_days - {day}
        return {other_day for other_day in other_days if other_day < day}

    @cached_property
    def _days_sharing_keys(self) -> set[date]:
        return self._catalog.get_days_sharing_keys(self._days) if self._days else set()

    @cached_property
    def _row_commits(self) -> dict[date, int]:
        return self._catalog.get_invalidating_commits(rows_only=True)


@contextmanager
def resolve_with_promotions(
    snapshot: Snapshot, resolved: ResolvedRecords, inputs: PromotionInputs
) -> Iterator[ResolvedRecords]:
    """Yield the records to publish for the day of `snapshot`, whose ordinary statuses are `resolved`.

    The day's checks examined only its own kept records, so no copy that they could fail on is promoted.
    """
    snapshot = snapshot.with_all_copies()
    resolution_input = replace(snapshot.resolution_input, withheld_days=inputs.withheld_days)
    with replace(snapshot, resolution_input=resolution_input).resolve_statuses() as published:
        published.omit_copies(resolved.get_unchecked_defective_copies())
        yield published
