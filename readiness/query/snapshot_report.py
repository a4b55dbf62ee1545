"""Build the report of a ledger snapshot.

A snapshot is a view of a range of days at one commit or time. A read is one attempt to read a source, and is withdrawn
if the user revoked it. A source generation is a sequence of reads between which the source was only appended to.
"""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property

from readiness.common import timestamps
from readiness.config.totals import read_totals
from readiness.contract import Contract
from readiness.model.aggregates import EvaluationsByDay
from readiness.model.read import Read
from readiness.model.report import Report
from readiness.query.coverage import compute_coverage
from readiness.query.day_assessor import assess_snapshot
from readiness.query.day_summary_store import OpenRecords
from readiness.query.report_builder import ReportBuilder
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.query.statistics_cache import load_statistics
from readiness.query.time_meaning import add_time_meaning_findings
from readiness.storage.verification import find_chain_problems


@dataclass(frozen=True)
class SnapshotHistory:
    """The `LedgerHistory` of a snapshot: the facts from beyond its days that a check may use, computed lazily."""

    snapshot: Snapshot

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        return {sha256: contract for sha256, (contract, _) in self.snapshot.catalog.contracts.items()}

    @cached_property
    def latest_reads(self) -> dict[int, Read]:
        """By source generation id, the last read on any day: a manifest can arrive days after its file."""
        resolution_input, withdrawn_ids = self.snapshot.resolution_input, self.snapshot.withdrawn_read_ids
        reads = resolution_input.reads
        if self.snapshot.as_of_time is not None:  # Of the other days' reads, the snapshot has only the latest.
            reads = self.snapshot.catalog.list_reads_of_days(self.snapshot.days)
        reads = [read for read in reads if read.is_usable and read.effective_at <= resolution_input.as_of_time]
        # A read that started at byte 0 covers the whole file, so withdrawing it withdraws the whole generation.
        withdrawn_contents = {
            (read.source_id, read.sha256) for read in reads if read.id in withdrawn_ids and not read.start_byte
        }
        latest_reads = {read.source_generation_id: read for read in reads if read.change != "replayed"}
        return {
            generation_id: read
            for generation_id, read in latest_reads.items()
            if (read.source_id, read.sha256) not in withdrawn_contents
        }

    @cached_property
    def contract_hashes_by_generation(self) -> dict[int, set[str]]:
        contract_hashes = defaultdict(set)
        for read in self.snapshot.catalog.list_reads_of_days(self.snapshot.days):
            if read.effective_at <= self.snapshot.resolution_input.as_of_time:
                contract_hashes[read.source_generation_id].add(read.contract_sha256)
        return contract_hashes

    @cached_property
    def audit_chain_problems(self) -> list[str]:
        return find_chain_problems(self.snapshot.catalog, self.snapshot.days)


def build_snapshot_report(
    snapshot: Snapshot, resolved: ResolvedRecords | None = None, *, stored_snapshot: Snapshot | None = None
) -> Report:
    """Return the report of `snapshot`. Pass its `resolved` records if they are open, to avoid resolving them twice.

    If its records were modified in memory, pass the original as `stored_snapshot`, whose anomalies it then has.
    """
    repository, contract, settings = snapshot.repository, snapshot.contract, snapshot.repository.settings
    with ExitStack() as sessions:
        get_resolved = cache(lambda: resolved or sessions.enter_context(snapshot.resolve_statuses()))
        statistics = load_statistics(snapshot, get_resolved, use_cache=not stored_snapshot)
        aggregate_evaluations: EvaluationsByDay = {}
        if contract.spec.aggregates:
            from readiness.query.snapshot_aggregates import load_aggregate_evaluations

            aggregate_evaluations = load_aggregate_evaluations(
                snapshot, statistics.by_day, get_resolved, use_cache=not stored_snapshot
            )
        if stored_snapshot:
            assessments = assess_snapshot(stored_snapshot)
        else:
            assessments = assess_snapshot(snapshot, OpenRecords(snapshot, statistics.by_day, get_resolved))
    add_time_meaning_findings(statistics, snapshot)
    days, coverage = snapshot.get_day_states(), {}
    if settings.totals and contract.spec.id:
        totals = read_totals(repository.ledger.project_directory / settings.totals)
        coverage = compute_coverage(statistics.distinct_id_counts, days, totals)
    policy, history = snapshot.settings.policy, SnapshotHistory(snapshot)
    report = ReportBuilder(
        contract, statistics, days, snapshot.source_names, policy, coverage, history, assessments, aggregate_evaluations
    ).build_report()
    if repository.tasks:
        from readiness.query.predictive_readiness import load_predictive_readiness

        report = report.model_copy(update={"predictive_readiness": load_predictive_readiness(snapshot, report.verdict)})
    as_of = None if snapshot.as_of_time is None else timestamps.format_timestamp(snapshot.as_of_time)
    return report.model_copy(update={"dataset": repository.name, "commit": snapshot.commit, "as_of": as_of})
