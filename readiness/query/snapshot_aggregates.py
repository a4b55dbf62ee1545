"""Evaluate the contract's `aggregates` for the days of a snapshot, and keep each day's results in a derived file."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from itertools import groupby

from pydantic import ValidationError

from readiness.checks.aggregates import get_skip_reason
from readiness.common.documents import FrozenModel
from readiness.model.aggregates import AggregateEvaluation
from readiness.model.statistics import RecordCounts
from readiness.query.aggregate_evaluation import evaluate_aggregates
from readiness.query.kept_rows import scan_kept_rows
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot, open_snapshot
from readiness.storage.cache import PACKAGE_VERSION
from readiness.storage.catalog import CatalogReader
from readiness.storage.derived_files import DerivedFiles, FileKey
from readiness.storage.repository import DatasetRepository

_Results = dict[date | None, list[AggregateEvaluation]]
_FILE_KIND = "aggregates"


class _Entry(FrozenModel):
    dependencies: str
    evaluations: list[AggregateEvaluation]


def load_aggregate_evaluations(
    snapshot: Snapshot,
    counts_by_day: Mapping[date | None, RecordCounts],
    get_resolved: Callable[[], ResolvedRecords],
    *,
    use_cache: bool,
) -> _Results:
    """Return the results of each day that can be assessed. Those of a snapshot of the past are never cached."""
    repository, catalog = snapshot.repository, snapshot.catalog
    states = snapshot.get_day_states()
    days = [state.day for state in states if state.day and not get_skip_reason(state, counts_by_day[state.day])]
    if not (days and use_cache and snapshot.as_of_time is None and catalog.max_commit == catalog.head_commit):
        return _evaluate_days(snapshot, get_resolved(), days) if days else {}
    files, dependencies = DerivedFiles(repository, catalog), _describe_dependencies(snapshot, days)
    results = _read_entries(files, dependencies)
    missing_days, payloads = set(days) - results.keys(), dict[FileKey, bytes]()
    for is_missing, group in groupby(snapshot.days, missing_days.__contains__):
        consecutive_days = list(group)
        if consecutive_days == snapshot.days and is_missing:
            results |= _evaluate_days(snapshot, get_resolved(), consecutive_days)
        elif is_missing:
            results |= _evaluate_range(snapshot, consecutive_days)
    for day in missing_days:
        if not any(evaluation.error for evaluation in results[day]):  # Another machine may stay within the limits.
            entry = _Entry(dependencies=dependencies[day], evaluations=results[day])
            payloads[_FILE_KIND, day] = entry.model_dump_json().encode()
    if payloads:
        files.write_payloads(payloads)
    return results


def list_aggregate_cache_problems(repository: DatasetRepository, catalog: CatalogReader) -> list[str]:
    """Describe each day's stored results that a report would use, and that differ from a recomputation."""
    if not catalog.contract or not (days := sorted(catalog.get_invalidating_commits())):
        return []
    with open_snapshot(repository, catalog, catalog.contract, days[0], days[-1]) as snapshot:
        stored = _read_entries(DerivedFiles(repository, catalog), _describe_dependencies(snapshot, days))
        wrong_days = [day for day in days if day in stored and stored[day] != _evaluate_range(snapshot, [day])[day]]
    remedy = f"Delete data/{repository.name}/cache/days in the storage, which the next report rebuilds."
    return [f"the stored aggregates of {day} differ from a recomputation. {remedy}" for day in wrong_days]


def _evaluate_range(snapshot: Snapshot, days: list[date]) -> _Results:
    """Resolve only the consecutive `days` of the current `snapshot`."""
    with (
        open_snapshot(snapshot.repository, snapshot.catalog, snapshot.contract, days[0], days[-1]) as range_snapshot,
        range_snapshot.resolve_statuses() as resolved,
    ):
        return _evaluate_days(snapshot, resolved, days)


def _evaluate_days(snapshot: Snapshot, resolved: ResolvedRecords, days: Collection[date]) -> _Results:
    contract, timezone = snapshot.contract, snapshot.settings.timezone
    tables_by_day = groupby(scan_kept_rows(resolved, snapshot.read_part), lambda rows: rows["_rd_day"][0].as_py())
    results = {day: evaluate_aggregates(contract, tables, timezone) for day, tables in tables_by_day if day in days}
    if empty_days := set(days) - results.keys():
        results |= dict.fromkeys(empty_days, evaluate_aggregates(contract, (), timezone))
    return results


def _describe_dependencies(snapshot: Snapshot, days: Collection[date]) -> dict[date, str]:
    """Return, by day, a text that changes whenever its results may."""
    last_commits = snapshot.catalog.get_invalidating_commits(rows_only=True)
    commits = {day: last_commits.get(day, 0) for day in days}
    # A catalog that was restored from a backup reuses the numbers of commits, but not their times.
    commit_times = snapshot.catalog.get_commit_times(set(commits.values()))
    prefix = f"{PACKAGE_VERSION} {snapshot.contract.sha256} {snapshot.settings.timezone}"
    return {day: f"{prefix} {commit} {commit_times.get(commit)}" for day, commit in commits.items()}


def _read_entries(files: DerivedFiles, dependencies: Mapping[date, str]) -> _Results:
    results: _Results = {}
    for day, expected_dependencies in dependencies.items():
        try:
            entry = _Entry.model_validate_json(files.read_payload((_FILE_KIND, day)) or b"")
        except ValidationError:  # It is missing, or another version of the package wrote it.
            continue
        if entry.dependencies == expected_dependencies:
            results[day] = entry.evaluations
    return results
