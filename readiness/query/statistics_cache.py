"""Cache the statistics of a dataset's current snapshots, and compare the cached ones with a recomputation.

A snapshot is a view of a range of days, and its statistics are counts derived from the status of each record. There is
one entry for each range, since a range's fingerprint cannot be composed from those of its days. An entry has no record
ids: for the examples of a finding (a validation problem), it has the positions of index rows with those ids. An index
row is one line as one read, an attempt to read a source, validated it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import date

import msgspec
import pyarrow as pa

from readiness.model.finding import Finding
from readiness.model.report import ConflictDiagnosis
from readiness.model.statistics import FindingCount, RangeStatistics, RecordCounts, RowPosition, ViolatedRules
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.query.snapshot_statistics import compute_snapshot_statistics, needs_id_counts
from readiness.query.unique_fields import get_unique_fields
from readiness.query.value_hashes import list_wrong_hash_entries
from readiness.storage.cache import PACKAGE_VERSION, get_cache_directory
from readiness.storage.cache_entries import CacheEntries
from readiness.storage.duckdb_session import open_session
from readiness.storage.repository import DatasetRepository
from readiness.storage.snapshot_queries import get_last_row_commit

_CACHE_KIND = "statistics"


class _StoredCounts(msgspec.Struct):
    """`RecordCounts`, with the types that msgspec can decode."""

    totals: dict[str, int]
    by_status: dict[str, int]
    by_provenance: list[tuple[str | None, int]]
    by_violated_rules: list[tuple[ViolatedRules, int]]
    findings: list[tuple[Finding, FindingCount]]


class _Entry(msgspec.Struct):
    dependencies: str
    total: _StoredCounts
    by_day: list[tuple[date | None, _StoredCounts]]
    fingerprint: str
    distinct_id_counts: dict[date, int]
    id_positions: list[tuple[RowPosition, RowPosition]]  # Of an example, and of an index row with its id.
    conflicts: str | None  # As JSON.
    conflict_dependencies: str | None


def load_statistics(
    snapshot: Snapshot, get_resolved: Callable[[], ResolvedRecords], *, use_cache: bool
) -> RangeStatistics:
    """Return the statistics of `snapshot`, and store them after a miss. Snapshots of the past are never cached."""
    catalog = snapshot.catalog
    entries, name = CacheEntries(snapshot.repository, catalog, _CACHE_KIND), _get_entry_name(snapshot)
    is_current = snapshot.as_of_time is None and catalog.max_commit == catalog.head_commit
    dependencies = _describe_dependencies(snapshot) if use_cache and is_current else None
    if dependencies and (statistics := _read_statistics(snapshot, entries, dependencies)):
        return statistics
    statistics = compute_snapshot_statistics(snapshot, get_resolved(), use_cache=use_cache)
    lacks_diagnosis = statistics.total.conflicting_ids and not statistics.conflicts  # A repair may provide it.
    if dependencies and statistics.total.processed and not lacks_diagnosis:
        entries.write_payload(name, _encode_entry(snapshot, statistics, get_resolved(), dependencies))
        entries.evict_entries(snapshot.repository.ledger.tuning.max_cached_ranges)
    return statistics


def list_cache_problems(repository: DatasetRepository) -> list[str]:
    """Describe each entry that a report would use, and that differs from a recomputation by the reference queries."""
    wrong_paths, problems = [], list[str]()
    with repository.read_catalog() as catalog:
        if not (contract := catalog.contract):
            return []
        entries = CacheEntries(repository, catalog, _CACHE_KIND)
        for name in entries.list_names():
            if entries.read_payload(name) is None:
                continue
            first_day, last_day = map(date.fromisoformat, name.split("."))
            with open_snapshot(repository, catalog, contract, first_day, last_day) as snapshot:
                cached_statistics = _read_statistics(snapshot, entries, _describe_dependencies(snapshot))
                if cached_statistics and cached_statistics != _recompute_statistics(snapshot):
                    wrong_paths.append(str(entries.get_path(name)))
        wrong_paths += list_wrong_hash_entries(repository, catalog, contract)
        if contract.spec.aggregates:
            from readiness.query.snapshot_aggregates import list_aggregate_cache_problems

            problems += list_aggregate_cache_problems(repository, catalog)
    remedy = f"Delete the directory {get_cache_directory(repository)}, which the next report rebuilds."
    return problems + [f"the cache file {path} differs from a recomputation. {remedy}" for path in wrong_paths]


def _recompute_statistics(snapshot: Snapshot) -> RangeStatistics:
    snapshot = replace(snapshot, resolution_input=replace(snapshot.resolution_input, groups_plain_repeats=True))
    with snapshot.resolve_statuses() as resolved:
        return compute_snapshot_statistics(snapshot, resolved, use_cache=False)


def _get_entry_name(snapshot: Snapshot) -> str:
    return f"{snapshot.days[0]}.{snapshot.days[-1]}"


def _describe_dependencies(snapshot: Snapshot) -> str:
    """Return a text that changes whenever the snapshot's statistics may."""
    catalog, contract = snapshot.catalog, snapshot.contract
    if get_unique_fields(contract):  # A change to any day can add or remove a duplicate value.
        commit = get_last_row_commit(catalog, date.min, date.max)
    else:
        commit = get_last_row_commit(catalog, snapshot.days[0], snapshot.days[-1])
    commit = max([commit, *(correction.commit for correction in catalog.clock_corrections)])
    # The audit hash identifies the commit even if the catalog was restored from a backup, and its number reused.
    optional_counts = needs_id_counts(snapshot), snapshot.settings.policy.excludes_earlier_repeats
    return f"{PACKAGE_VERSION} {catalog.get_audit_hash(commit)} {contract.sha256} {optional_counts}"


def _describe_conflict_dependencies(snapshot: Snapshot) -> str | None:
    """A diagnosis also describes the copies on other days, which can change while the snapshot's statuses do not."""
    days = {*snapshot.days, *snapshot.catalog.get_linked_days(snapshot.days)}
    return snapshot.catalog.get_audit_hash(get_last_row_commit(snapshot.catalog, min(days), max(days)))


def _encode_entry(
    snapshot: Snapshot, statistics: RangeStatistics, resolved: ResolvedRecords, dependencies: str
) -> bytes:
    entry = _Entry(
        dependencies,
        _encode_counts(statistics.total),
        [(day, _encode_counts(counts)) for day, counts in statistics.by_day.items()],
        statistics.fingerprint,
        statistics.distinct_id_counts,
        list(resolved.get_result_positions(statistics.example_ids).items()),
        statistics.conflicts.model_dump_json() if statistics.conflicts else None,
        _describe_conflict_dependencies(snapshot) if statistics.conflicts else None,
    )
    return msgspec.msgpack.encode(entry)


def _read_statistics(snapshot: Snapshot, entries: CacheEntries, dependencies: str) -> RangeStatistics | None:
    if (payload := entries.read_payload(_get_entry_name(snapshot))) is None:
        return None
    try:
        entry = msgspec.msgpack.decode(payload, type=_Entry)
    except msgspec.DecodeError:  # Another version of the package wrote it.
        return None
    if entry.dependencies != dependencies:
        return None
    if entry.conflicts and entry.conflict_dependencies != _describe_conflict_dependencies(snapshot):
        return None
    return RangeStatistics(
        _decode_counts(entry.total),
        defaultdict(RecordCounts, {day: _decode_counts(counts) for day, counts in entry.by_day}),
        _read_example_ids(snapshot, dict(entry.id_positions)),
        entry.fingerprint,
        entry.distinct_id_counts,
        conflicts=ConflictDiagnosis.model_validate_json(entry.conflicts) if entry.conflicts else None,
    )


def _encode_counts(counts: RecordCounts) -> _StoredCounts:
    totals = {name: value for name, value in vars(counts).items() if isinstance(value, int)}
    return _StoredCounts(
        totals,
        dict(counts.by_status),
        list(counts.by_provenance.items()),
        list(counts.by_violated_rules.items()),
        list(counts.findings.items()),
    )


def _decode_counts(stored: _StoredCounts) -> RecordCounts:
    return RecordCounts(
        by_status=Counter(stored.by_status),
        by_provenance=Counter(dict(stored.by_provenance)),
        by_violated_rules=Counter(dict(stored.by_violated_rules)),
        findings=defaultdict(FindingCount, stored.findings),
        **stored.totals,
    )


def _read_example_ids(snapshot: Snapshot, id_positions: dict[RowPosition, RowPosition]) -> dict[RowPosition, str]:
    """Return the id of each example, from the index files of the days of `id_positions`."""
    if not id_positions:
        return {}
    catalog, positions = snapshot.catalog, set(id_positions.values())
    reads = {read.id: read for read in map(catalog.get_read, {position.read_id for position in positions}) if read}
    files = catalog.list_files("index", days={read.day for read in reads.values() if read.day})
    rows = [{"read_id": read_id, "token": reads[read_id].token, "line": line} for read_id, line in positions]
    with open_session() as session:
        session.create_parquet_view("index_rows", snapshot.repository.fetch_files(files, snapshot.directory))
        session.create_table("positions", pa.Table.from_pylist(rows))
        id_rows = session.fetch_rows("select read_id, line, id from index_rows join positions using (token, line)")
    ids = {RowPosition(read_id, line): record_id for read_id, line, record_id in id_rows}
    return {example: ids[position] for example, position in id_positions.items() if ids.get(position) is not None}
