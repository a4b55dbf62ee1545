"""Summarize days for the anomaly checks: whether each can be assessed and serve as a baseline, and its statistics.

The *new* records of a day are its kept records, and the valid versions that were superseded later. A `part` is one
stored file of valid records.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from itertools import chain
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

from readiness.checks.builtin import BUILTIN_CHECKS
from readiness.checks.context import CheckContext
from readiness.checks.runner import run_checks
from readiness.common import timestamps
from readiness.common.compression import get_compression_suffix
from readiness.common.errors import ContractError
from readiness.common.tuning import Tuning
from readiness.config.file_pattern import list_day_formats
from readiness.model.day_state import DayState
from readiness.model.day_statistics import DayStatistics, RowStatistics, StatisticsOptions, merge_row_statistics
from readiness.model.finding import decode_findings
from readiness.model.statistics import RecordCounts
from readiness.query.kept_rows import take_stored_rows
from readiness.query.resolved_records import NewRecordGroup, ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.storage.checksums import DamagedFileError
from readiness.validation.row_statistics import compute_row_statistics

_HOUR_MICROS = timedelta(hours=1) // timestamps.MICROSECOND

PartStatistics = dict[str, list[RowStatistics]]  # The batches of each of a day's parts, by the key of its new records.


class DaySummary(NamedTuple):
    skip_reason: str | None = None
    statistics: DayStatistics | None = None  # None with a `skip_reason`.
    is_usable: bool = False  # It fails none of the eight checks.
    part_statistics: PartStatistics | None = None  # Of the large parts, if the rows were counted again.


class StoredStatistics(Protocol):
    def read_day_statistics(self, day: date) -> DayStatistics | None: ...
    def read_part_statistics(self, day: date) -> PartStatistics: ...


UNREADABLE_REASON = "its stored records cannot be read; run `readiness verify`"
UNREADABLE_SUMMARY = DaySummary(UNREADABLE_REASON)


def summarize_days(
    snapshot: Snapshot,
    resolved: ResolvedRecords,
    counts_by_day: Mapping[date | None, RecordCounts],
    days: Collection[date],
    store: StoredStatistics,
) -> dict[date, DaySummary]:
    """Summarize `days` of `snapshot`, which are over. Rows are read only if neither an ingest nor a file has counts."""
    zone, summaries = ZoneInfo(snapshot.settings.timezone), {}
    states = {state.day: state for state in snapshot.get_day_states() if state.day and state.day in days}
    for day, state in states.items():
        if reason := state.describe_missing_records(counts_by_day[day].processed):
            summaries[day] = DaySummary(reason)
    start_times = {day: _get_start_time(day, zone) for day in states if day not in summaries}
    groups_by_day: dict[date, list[NewRecordGroup]] = {day: [] for day in start_times}
    for group in resolved.count_new_records(start_times) if start_times else ():
        groups_by_day[group.day].append(group)

    options = StatisticsOptions(snapshot.contract.sha256, snapshot.settings.policy.anomalies.group_paths)
    keys = {day: _get_rows_key(groups, options) for day, groups in groups_by_day.items()}
    rows_by_day = {
        day: stored.rows
        for day, key in keys.items()
        if (stored := store.read_day_statistics(day)) and stored.rows_key == key
    }
    uncounted_groups = {day: groups for day, groups in groups_by_day.items() if day not in rows_by_day}
    try:
        parts_by_day = _compute_part_statistics(snapshot, resolved, uncounted_groups, options, store)
    except DamagedFileError, ContractError:  # The other checks need no rows file, so they must not fail with one.
        parts_by_day = {}
        summaries |= dict.fromkeys(uncounted_groups, UNREADABLE_SUMMARY)
    for day, parts in parts_by_day.items():
        rows_by_day[day] = merge_row_statistics(list(chain.from_iterable(parts.values())), options.group_paths)
    for day, rows in rows_by_day.items():
        state, counts, groups = states[day], counts_by_day[day], groups_by_day[day]
        age_counts = Counter[int]()
        for group in groups:
            if group.age_bucket is not None:
                age_counts[group.age_bucket] += group.record_count
        statistics = DayStatistics(
            day,
            keys[day],
            rows,
            repeat_count=counts.processed if counts.by_status["repeat"] == counts.processed else 0,
            deleted_count=counts.by_status["deleted"],
            age_counts=dict(sorted(age_counts.items())),
            hour_counts=_count_local_hours(age_counts, day, zone),
            rule_counts=_count_rule_violations(groups),
            file_names=_list_file_names(state, day, snapshot.repository.settings.files),
        )
        context = CheckContext(snapshot.contract, counts, [state], [counts], snapshot.settings.policy)
        is_usable = all(outcome.result != "fail" for outcome in run_checks(context, BUILTIN_CHECKS).values())
        large_parts = _select_large_parts(parts_by_day.get(day, {}), snapshot.repository.ledger.tuning)
        summaries[day] = DaySummary(None, statistics, is_usable, large_parts)
    return summaries


def _get_start_time(day: date, zone: ZoneInfo) -> int:
    return timestamps.get_day_end(day - timedelta(days=1), zone)


def _get_rows_key(groups: Sequence[NewRecordGroup], options: StatisticsOptions) -> str:
    content = options, sum(group.record_count for group in groups), sum(group.content_hash for group in groups)
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _compute_part_statistics(
    snapshot: Snapshot,
    resolved: ResolvedRecords,
    groups_by_day: Mapping[date, Sequence[NewRecordGroup]],
    options: StatisticsOptions,
    store: StoredStatistics,
) -> dict[date, PartStatistics]:
    """Scan a part only if neither its ingest nor an earlier report has counted exactly its new records."""
    parts_by_day: dict[date, PartStatistics] = {day: {} for day in groups_by_day}
    unscanned_parts: dict[tuple[date, int], list[RowStatistics]] = {}
    for day, groups in groups_by_day.items():
        stored_parts = store.read_part_statistics(day)
        for part, part_groups in _group_by_part(groups).items():
            key = _get_rows_key(part_groups, options)
            batch = snapshot.repository.ingested_statistics.pop_part(part, options)
            if batch and batch.row_count == sum(group.record_count for group in part_groups):
                parts_by_day[day][key] = [batch]
            elif key in stored_parts:
                parts_by_day[day][key] = stored_parts[key]
            else:
                parts_by_day[day][key] = unscanned_parts[day, part] = []
    if unscanned_parts:
        for run, rows in take_stored_rows(resolved.scan_new_records(unscanned_parts), snapshot.read_part, "_rd_day"):
            batch = compute_row_statistics(snapshot.contract.schema_tree, rows, options.group_paths)
            unscanned_parts[run["_rd_day"][0].as_py(), run["part"][0].as_py()].append(batch)
    return parts_by_day


def _group_by_part(groups: Sequence[NewRecordGroup]) -> dict[int, list[NewRecordGroup]]:
    groups_by_part = defaultdict(list)
    for group in groups:
        groups_by_part[group.part].append(group)
    return groups_by_part


def _select_large_parts(parts: PartStatistics, tuning: Tuning) -> PartStatistics:
    return {
        key: batches
        for key, batches in parts.items()
        if sum(batch.row_count for batch in batches) >= tuning.min_cached_part_rows
    }


def _count_local_hours(age_counts: Counter[int], day: date, zone: ZoneInfo) -> dict[int, int]:
    """A clock change skips a local hour, or repeats one."""
    hour_counts: dict[int, int] = {}
    for age, time in enumerate(range(_get_start_time(day, zone), timestamps.get_day_end(day, zone), _HOUR_MICROS)):
        hour = timestamps.to_datetime(time).astimezone(zone).hour
        hour_counts[hour] = hour_counts.get(hour, 0) + age_counts[age]
    return hour_counts


def _count_rule_violations(groups: Sequence[NewRecordGroup]) -> dict[str, int]:
    counts = Counter[str]()
    for group in groups:
        for rule in {finding.rule for finding in decode_findings(group.findings) if finding.rule}:
            counts[rule] += group.record_count
    return dict(sorted(counts.items()))


def _list_file_names(state: DayState, day: date, pattern: str | None) -> list[str]:
    """Return the names of the day's files, without what differs from day to day: the date and the compression."""
    date_formats = [*list_day_formats(pattern or ""), *(separator.join(("%Y", "%m", "%d")) for separator in "-_./")]
    date_texts = {format(day, date_format) for date_format in (*date_formats, "%Y%m%d")}
    date_pattern = re.compile("|".join(map(re.escape, sorted(date_texts, key=len, reverse=True))))
    names = (read.source_name for read in state.reads if read.is_imported or not read.idempotency_key)
    return sorted({date_pattern.sub("{day}", name.removesuffix(get_compression_suffix(name) or "")) for name in names})
