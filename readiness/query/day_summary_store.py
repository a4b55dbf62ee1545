"""Keep the summary of each day of a snapshot up to date, and store it so that later reports need not compute it.

Each day's statistics are in a derived file of their own, and those of its large parts in another, so that late records
leave the other parts unread. One more file has an entry for each day, with its anomalies and with keys that show
whether it is current.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec

from readiness.contract import Contract
from readiness.model.anomalies import MAX_BASELINE_DAYS, AnomalyCheck
from readiness.model.check_settings import CheckSettings
from readiness.model.day_statistics import DayStatistics
from readiness.model.statistics import RecordCounts
from readiness.query.day_summaries import UNREADABLE_SUMMARY, DaySummary, PartStatistics, summarize_days
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.query.statistics import compute_statistics
from readiness.storage.cache import PACKAGE_VERSION
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError
from readiness.storage.derived_files import DerivedFiles, FileKey
from readiness.storage.repository import DatasetRepository

_ENTRIES_KEY: FileKey = ("anomalies", None)
_STATISTICS_KIND, _PARTS_KIND = "statistics", "parts"


@dataclass(frozen=True)
class SnapshotScope:
    """The attributes of a snapshot, apart from its range of days."""

    repository: DatasetRepository
    catalog: CatalogReader
    contract: Contract
    settings: CheckSettings
    current_time: int
    as_of_time: int | None = None


class OpenRecords(NamedTuple):
    """What a report already has of its snapshot, so that the records are not resolved a second time."""

    snapshot: Snapshot
    counts_by_day: Mapping[date | None, RecordCounts]
    get_resolved: Callable[[], ResolvedRecords]


class DayResult(msgspec.Struct, array_like=True):
    key: str = ""  # A hash of the statistics of the day and of its baseline.
    anomalies: list[dict[str, object]] = []
    skip_reasons: dict[AnomalyCheck, str] = {}


class DayEntry(msgspec.Struct, array_like=True):
    summary_key: str  # The commits that the next three depend on.
    skip_reason: str | None
    is_usable: bool
    statistics_hash: str
    result: DayResult


class _StoredEntries(msgspec.Struct):
    context: str  # The package version, the contract and the settings.
    commit: int
    audit_hash: str | None  # Identifies `commit` even if the catalog was restored from a backup, and its number reused.
    entries: dict[date, DayEntry]


class DaySummaryStore:
    def __init__(self, scope: SnapshotScope, open_records: OpenRecords | None = None) -> None:
        self._scope, self._open_records = scope, open_records
        self._files = DerivedFiles(scope.repository, scope.catalog)
        self._unsaved_payloads: dict[FileKey, bytes] = {}
        self._has_unsaved_entries = False
        self._get_cached_statistics = lru_cache(maxsize=2 * MAX_BASELINE_DAYS)(self.read_day_statistics)

    @cached_property
    def finished_days(self) -> list[date]:
        """The days that a commit has affected and that are over, in order."""
        scope = self._scope
        return sorted(day for day in self._commits if not scope.settings.is_pending(day, scope.current_time))

    def get_entry(self, day: date) -> DayEntry:
        """`update_entries` must have been called for `day`."""
        return self._entries[day]

    def update_entries(self, days: Sequence[date]) -> None:
        keys = {day: entry.summary_key for day in days if (entry := self._entries.get(day))}
        self._summarize_days([day for day in days if keys.get(day) != self._get_summary_key(day)])

    def load_statistics(self, days: Sequence[date]) -> list[DayStatistics | None]:
        """A lost file is computed again. None stands for a day whose records cannot be read."""

        def get_statistics(day: date) -> DayStatistics | None:
            return self._get_cached_statistics(day, self._entries[day].statistics_hash)

        self._summarize_days([day for day in days if not get_statistics(day)])
        return list(map(get_statistics, days))

    def read_day_statistics(self, day: date, expected_hash: str | None = None) -> DayStatistics | None:
        payload = self._read_payload((_STATISTICS_KIND, day))
        is_expected = payload and expected_hash in (None, hash_content(payload))
        return _decode_payload(payload, DayStatistics) if is_expected else None

    def read_part_statistics(self, day: date) -> PartStatistics:
        return _decode_payload(self._read_payload((_PARTS_KIND, day)), PartStatistics) or {}

    def set_result(self, day: date, result: DayResult) -> None:
        self._entries[day].result, self._has_unsaved_entries = result, True

    def save_changes(self) -> None:
        """A snapshot of the past stores nothing."""
        catalog = self._scope.catalog
        if self._has_unsaved_entries and self._scope.as_of_time is None and catalog.max_commit == catalog.head_commit:
            audit_hash = catalog.get_audit_hash(catalog.head_commit)
            stored = _StoredEntries(self._context, catalog.head_commit, audit_hash, self._entries)
            if self._files.write_payloads(self._unsaved_payloads | {_ENTRIES_KEY: msgspec.msgpack.encode(stored)}):
                self._unsaved_payloads, self._has_unsaved_entries = {}, False

    def _summarize_days(self, days: Sequence[date]) -> None:
        for run_index, summaries in enumerate(self._compute_summaries(days)):
            if run_index:  # So that a process with a timeout makes progress on a long history.
                self.save_changes()
            for day, summary in summaries.items():
                self._set_summary(day, summary)

    def _set_summary(self, day: date, summary: DaySummary) -> None:
        statistics_hash = ""
        if summary.part_statistics:
            self._unsaved_payloads[_PARTS_KIND, day] = msgspec.msgpack.encode(summary.part_statistics)
        if summary.statistics:
            payload = msgspec.msgpack.encode(summary.statistics)
            statistics_hash = hash_content(payload)
            if not self._get_cached_statistics(day, statistics_hash):
                self._unsaved_payloads[_STATISTICS_KIND, day] = payload
                self._get_cached_statistics.cache_clear()
        summary_key = "" if summary is UNREADABLE_SUMMARY else self._get_summary_key(day)
        result = self._entries[day].result if day in self._entries else DayResult()
        self._entries[day] = DayEntry(summary_key, summary.skip_reason, summary.is_usable, statistics_hash, result)
        self._has_unsaved_entries = True

    def _compute_summaries(self, days: Sequence[date]) -> Iterator[dict[date, DaySummary]]:
        open_days = set(days).intersection(self._open_records.snapshot.days) if self._open_records else set()
        for run in _split_into_runs([day for day in days if day not in open_days]):
            try:
                yield self._summarize_run(run)
            except DamagedFileError:
                if self._scope.settings.policy.get_failing_anomaly_checks():  # Without its baseline, a day would pass.
                    raise
                yield dict.fromkeys(run, UNREADABLE_SUMMARY)
        if self._open_records and open_days:
            snapshot, counts_by_day, get_resolved = self._open_records
            yield summarize_days(snapshot, get_resolved(), counts_by_day, open_days, self)

    def _summarize_run(self, days: list[date]) -> dict[date, DaySummary]:
        scope = self._scope
        with open_snapshot(
            scope.repository, scope.catalog, scope.contract, days[0], days[-1], as_of_time=scope.as_of_time
        ) as snapshot:
            snapshot = replace(snapshot, settings=scope.settings, current_time=scope.current_time)
            with snapshot.resolve_statuses() as resolved:
                counts_by_day = compute_statistics(resolved, scope.contract, scope.settings.policy).by_day
                return summarize_days(snapshot, resolved, counts_by_day, days, self)

    def _get_summary_key(self, day: date) -> str:
        return f"{self._commits[day]} {self._files.get_deletion_commit(day)} {self._scope.as_of_time}"

    def _read_payload(self, key: FileKey) -> bytes | None:
        return self._unsaved_payloads.get(key) or self._files.read_payload(key)

    @cached_property
    def _commits(self) -> dict[date, int]:
        return self._scope.catalog.get_invalidating_commits()

    @cached_property
    def _context(self) -> str:
        settings = replace(self._scope.settings, start=None, end=None)
        return f"{PACKAGE_VERSION} {self._scope.contract.sha256} {settings.to_json()}"

    @cached_property
    def _entries(self) -> dict[date, DayEntry]:
        stored = _decode_payload(self._files.read_payload(_ENTRIES_KEY), _StoredEntries)
        if not stored or stored.context != self._context:
            return {}
        return stored.entries if stored.audit_hash == self._scope.catalog.get_audit_hash(stored.commit) else {}


def hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _decode_payload[Result](payload: bytes | None, result_type: type[Result]) -> Result | None:
    try:
        return msgspec.msgpack.decode(payload, type=result_type) if payload else None
    except msgspec.DecodeError:  # Another version of the package wrote it.
        return None


def _split_into_runs(days: Sequence[date]) -> list[list[date]]:
    """Each run is resolved as one snapshot, which includes the days in its gaps."""
    runs: list[list[date]] = []
    for day in days:
        if not runs or (day - runs[-1][-1]).days > 7 or len(runs[-1]) == MAX_BASELINE_DAYS:
            runs.append([])
        runs[-1].append(day)
    return runs
