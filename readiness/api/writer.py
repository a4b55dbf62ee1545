"""The write path of a dataset, for `Dataset` and for callers that commit often and need no report each time.

The *ledger* is the project's store: a SQL catalog and Parquet files. A *day* is a partition. *Supplied reads* are
batches of records that the caller read itself, and passes with their state and ingestion time. *Pushed* content comes
from a pipe or an HTTP request. The *post-commit tasks* delete replaced files, publish and send alerts.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

from readiness.api.dataset_context import DatasetContext
from readiness.api.post_commit import PostCommitRunner
from readiness.common.errors import NothingToReadError, UsageError
from readiness.config.format_settings import FormatSettings
from readiness.config.totals import read_totals
from readiness.ingest.ingester import Ingester, IngestResult
from readiness.ingest.repair import repair_before_ingest
from readiness.maintenance.compaction import compact_files
from readiness.maintenance.tombstone_upgrade import upgrade_tombstones
from readiness.model.ledger_rows import Commit, CommitMetadata, DecisionKind
from readiness.query.snapshot import list_range_days
from readiness.sources.base import IngestRequest, ProgressCallback, Source, SourceEnvironment
from readiness.sources.history_reader import list_importable_days, plan_import
from readiness.sources.pushed import PushedBatch, PushedReader
from readiness.sources.registry import SOURCE_TYPES
from readiness.sources.source_file import PushedContent
from readiness.sources.supplied import SuppliedReads, group_by_day, load_supplied_reads
from readiness.storage.catalog import CatalogReader
from readiness.storage.clock import require_plausible_clock
from readiness.storage.delayed_availability import find_due_days
from readiness.storage.key_repair import repair_key_files
from readiness.storage.transaction import open_transaction


class DatasetWriter:
    def __init__(self, context: DatasetContext) -> None:
        self._context = context

    @contextmanager
    def open_write(self) -> Iterator[None]:
        """Surround every write. The post-commit tasks run even without a commit, to finish a crashed writer's work."""
        context = self._context
        with context.repository.ledger.database.share_connection():
            with context.repository.read_catalog() as catalog:
                require_plausible_clock(context.repository.ledger.clock(), catalog.get_head_commit_time())
                if catalog.committed_settings not in (None, context.settings.check_settings):
                    context.reload_check_settings()
                base_commit = catalog.last_commit
            upgrade_tombstones(context.repository)
            try:
                yield
            except UsageError:  # As when a killed `withdraw` is run again, and finds its own commit.
                self.post_commit_runner.run_immediate_tasks()
                raise
            self._commit_pending_changes(base_commit)
            self.post_commit_runner.run_immediate_tasks()
            self.post_commit_runner.run_deferred_tasks()

    def commit_settings(self) -> None:
        """If the check settings were edited, commit them and bring the sinks up to date."""
        self._commit_if(self._has_changed_settings)

    def run_periodic_tasks(self) -> None:
        """In a long-running process, commit the availability that became due, and run the pending post-commit tasks."""
        self._commit_if(self._has_due_availability)
        self.post_commit_runner.run_periodic_tasks()

    def reload_contract(self) -> None:
        """Pick up an edited contract, in a long-running process."""
        self._context.reload_contract()

    @contextmanager
    def open_ingester(
        self,
        metadata: CommitMetadata | None = None,
        worker_count: int | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[Ingester]:
        context = self._context
        contract_sha256 = context.contract.sha256
        with context.repository.read_catalog() as catalog:
            if catalog.contract and catalog.contract.sha256 != contract_sha256:
                context.reload_contract()  # A long-running process must not roll the ledger back to a stale contract.
        if context.settings.totals:  # An invalid file fails here, and not in the report after the commit.
            read_totals(context.config.paths.directory / context.settings.totals)

        def after_commit() -> None:
            self.post_commit_runner.run_immediate_tasks()
            compact_files(context.repository)

        with self.open_write():
            ingester = Ingester(
                context.repository,
                context.contract,
                after_commit,
                metadata or CommitMetadata(),
                worker_count,
                on_progress,
            )
            ingester.apply_identity_change()
            yield ingester

    @contextmanager
    def open_sources(self, last_day: date | None = None) -> Iterator[list[Source]]:
        """Yield one source of each registered type, whether or not the settings configure it."""
        environment = self._make_source_environment(last_day)
        with ExitStack() as stack:
            yield [stack.enter_context(closing(source_type(environment))) for source_type in SOURCE_TYPES]

    def ingest_sources(
        self,
        ingester: Ingester,
        first_day: date | None,
        last_day: date | None,
        decision: DecisionKind | None = None,
        manifest_file: Path | None = None,
    ) -> None:
        """Commit the new content of the dataset's configured sources, from `first_day` to `last_day`."""
        repository = self._context.repository
        with repository.read_catalog() as catalog:
            days = list_range_days(
                repository.settings.check_settings, catalog, first_day, last_day, repository.ledger.clock()
            )
            # Naming earlier days that have records is how their stored files are repaired.
            is_repair = bool(first_day and catalog.list_files("index", days=days))
        if not is_repair:
            self.require_readable_range(days[0], days[-1])
        with repair_before_ingest(repository, days, ingester.metadata), self.open_sources(last_day) as sources:
            for source in sources:
                ingester.ingest_readers(source.plan_ingest(IngestRequest(days, manifest_file)), decision)
        self.post_commit_runner.repair_days(days)
        # Hashing every key file grows with the history, so it is left to a full ingest that had nothing else to do.
        with repository.read_catalog() as later_catalog:
            has_new_records = bool(later_catalog.list_files("index", after_commit=catalog.head_commit))
        if not (first_day or last_day or has_new_records):
            repair_key_files(repository, ingester.metadata)

    def import_files(
        self,
        ingester: Ingester,
        first_day: date | None,
        last_day: date | None,
        delay: timedelta,
        manifest_file: Path | None = None,
    ) -> date:
        """Commit the range's files as if each day had been ingested `delay` after its end. Return the last day."""
        repository, environment = self._context.repository, self._make_source_environment(last_day)
        with repository.read_catalog() as catalog:
            days = list_range_days(
                repository.settings.check_settings, catalog, first_day, last_day, repository.ledger.clock()
            )
            days = list_importable_days(environment, days, delay, is_last_day_required=last_day is not None)
            earlier_reads = catalog.list_reads_with_records(days)
        ingester.ingest_readers(plan_import(environment, IngestRequest(days, manifest_file), delay, earlier_reads))
        return days[-1]

    def group_supplied_reads(
        self, reads: SuppliedReads, first_day: date | None = None, last_day: date | None = None
    ) -> dict[date, Sequence[PushedBatch]]:
        """Parse supplied reads, and return them by day in commit order."""
        context = self._context
        batches = load_supplied_reads(reads, context.contract.spec.limits)
        return dict(group_by_day(batches, context.settings, context.repository.ledger.clock(), first_day, last_day))

    def ingest_content(
        self,
        content: PushedContent,
        *,
        source_name: str,
        idempotency_key: str | None = None,
        first_line: int = 1,
        format_settings: FormatSettings | None = None,
    ) -> IngestResult:
        """Commit pushed content, by default in the dataset's `format`, to today.

        The same key, by default the same content, is committed only once.
        """
        self._require_today_in_range()
        with self.open_ingester() as ingester:
            format_settings = format_settings or self._context.settings.format_settings
            batch = PushedBatch.from_content(content, source_name, idempotency_key, first_line, format_settings)
            return ingester.ingest_reader(PushedReader([batch]))

    def require_ready(self, *, for_pushed_content: bool = False) -> None:
        """Fail before any input is consumed if the ledger is unreachable, or would reject the contract."""
        if for_pushed_content:
            self._require_today_in_range()
        with self.open_ingester() as ingester, self._context.repository.read_catalog() as catalog:
            ingester.require_valid_contract(catalog)

    def require_readable_range(self, first_day: date | None, last_day: date | None) -> None:
        """Raise if the dataset's sources can only be read as they are today, and the range does not include today."""
        today, settings = self._context.repository.get_today(), self._context.settings
        is_in_range = (first_day or today) <= today <= (last_day or today)
        if (settings.files or settings.stream) and not settings.has_dated_files and not is_in_range:
            source = "`files` has no {day}" if settings.files else "it reads a stream"
            limit = f"ends on {last_day}" if last_day and last_day < today else f"starts on {first_day}"
            raise NothingToReadError(
                f"nothing was read for {self._context.name}: {source}, so a read belongs to today, {today}, and the "
                f"range {limit}. Change the days or the dataset's `start` and `end`; `report` shows earlier days"
            )

    @cached_property
    def post_commit_runner(self) -> PostCommitRunner:
        return PostCommitRunner(self._context.repository)

    def _make_source_environment(self, last_day: date | None) -> SourceEnvironment:
        """A range whose `last_day` is past `end` reads later files, so they must not be recorded as skipped."""
        repository, ledger = self._context.repository, self._context.repository.ledger
        settings = repository.settings
        if last_day and settings.end and settings.end < last_day:
            settings = settings.model_copy(update={"end": None})
        return SourceEnvironment(
            settings,
            ledger.project_directory,
            ledger.clock,
            ledger.tuning,
            ledger.file_lister,
            repository.read_catalog,
            lambda: repository.settings.check_settings.get_retention_cutoff(ledger.clock()),
        )

    def _commit_if(self, has_pending_change: Callable[[CatalogReader], bool]) -> None:
        """Run an empty write, which commits the pending changes and syncs the sinks, if there is such a change."""
        with self._context.repository.read_catalog() as catalog:
            if not has_pending_change(catalog):
                return
        with self.open_write():
            pass

    def _has_changed_settings(self, catalog: CatalogReader) -> bool:
        return bool(catalog.last_commit) and catalog.committed_settings != self._context.settings.check_settings

    def _has_due_availability(self, catalog: CatalogReader) -> bool:
        """Return True if a pushed record's `assembled_at` has passed since the dataset's last commit."""
        ledger = self._context.repository.ledger
        return bool(find_due_days(catalog, ledger.clock(), ledger.last_format_1_commit))

    def _commit_pending_changes(self, base_commit: Commit | None) -> None:
        """Commit edited settings and, if the dataset has no commit after `base_commit`, the due availability."""
        with self._context.repository.read_catalog() as catalog:
            if self._has_changed_settings(catalog):
                action = "settings"
            elif catalog.last_commit == base_commit and self._has_due_availability(catalog):
                action = "availability"
            else:
                return
        with open_transaction(self._context.repository, action, CommitMetadata()):
            pass  # Every transaction includes both.

    def _require_today_in_range(self) -> None:
        """Pushed lines on a day outside the dataset's range would be acknowledged, and be in no default report."""
        today, settings = self._context.repository.get_today(), self._context.settings
        if not (settings.start or today) <= today <= (settings.end or today):
            raise UsageError(
                f"these lines would belong to today, {today}, which is outside the `start` and `end` of "
                f"{self._context.name}; nothing was ingested"
            )
