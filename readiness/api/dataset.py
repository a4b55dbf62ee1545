"""`Dataset`: the public interface to one dataset of a project. Each method implements the command of the same name.

The *ledger* is the project's store: a SQL catalog and Parquet files. A *day* is a partition. A *read* is one recorded
attempt to read a source (a file, stream or request). *Supplied reads* are batches of records that the caller read
itself, and passes with their state and ingestion time. A *copy* is one occurrence of a record. The *kept* records are
the valid ones, without repeats and without ids that have conflicting contents.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from readiness.api.arguments import DayRange, SnapshotSelection, parse_day_range, parse_delay, select_days
from readiness.api.dataset_context import DatasetContext
from readiness.api.inspector import DatasetInspector
from readiness.api.report_outputs import ReportOutputs
from readiness.api.writer import DatasetWriter
from readiness.common.errors import Refused, UsageError
from readiness.common.output_files import PathLike, write_text
from readiness.common.paging import DEFAULT_PAGE_SIZE
from readiness.common.user_paths import expand_optional_path, expand_user
from readiness.config.reserved_paths import EXAMPLE_PARTITION_FILE
from readiness.config.settings import DatasetSettings
from readiness.contract import Contract, load_contract
from readiness.export import release_layout
from readiness.export.earlier_outputs import require_replaceable
from readiness.export.guard import require_safe_outputs
from readiness.export.row_stream import RowStream, require_no_failed_days, stream_kept_rows
from readiness.export.writer import ExportResult, get_export_format, write_export
from readiness.maintenance import clock_correction
from readiness.maintenance.acknowledgement import AcknowledgementResult, acknowledge_day
from readiness.maintenance.deletion import DeletionResult
from readiness.maintenance.erasure import erase_records
from readiness.maintenance.expiry import expire_records
from readiness.maintenance.withdrawal import WithdrawalResult, decide_withdrawal
from readiness.model.index import format_composite_id
from readiness.model.ledger_rows import CommitMetadata, DecisionKind
from readiness.model.record_history import RecordHistory
from readiness.model.report import Report, Timeline
from readiness.query.features import FeatureCutoff
from readiness.query.record_history import load_record_history
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.query.timeline import Granularity, build_timeline
from readiness.sources.base import ProgressCallback
from readiness.sources.extension import get_manifest_extension
from readiness.sources.pushed import PushedReader
from readiness.sources.supplied import SuppliedReads

if TYPE_CHECKING:
    from readiness.api.join import JoinArguments
    from readiness.contract.suggestions import Suggestion
    from readiness.export.release import ReleaseResult
    from readiness.ingest.preview import ContractPreview
    from readiness.model.join_counts import JoinResult
    from readiness.sources.in_memory import ArrowStream

# By flag of `ingest`, the kind of decision that the catalog stores for the affected reads.
_DECISION_KINDS: dict[str, DecisionKind] = {"replace": "replace", "add": "add", "new_form": "overrule"}


class Dataset:
    """Get one from a project: `readiness.open()["orders"]`.

    Methods select days with the keywords `day`, or `start` and `end`, and a snapshot with `as_of` or `commit`. Any
    of them raises StorageError if the ledger fails, ContractError if the contract does not load, and UsageError for
    an invalid argument.
    """

    def __init__(self, context: DatasetContext) -> None:
        self.name, self.directory = context.name, context.config.paths.directory
        self.context, self.writer, self.inspector = context, DatasetWriter(context), DatasetInspector(context)

    @property
    def settings(self) -> DatasetSettings:
        return self.context.settings

    @property
    def contract(self) -> Contract:
        """The contract that `readiness.yaml` names. Reports and exports use the last ingest's contract."""
        return self.context.contract

    def ingest(
        self,
        *,
        reads: SuppliedReads | None = None,
        manifest: PathLike | None = None,
        available_after: timedelta | str | None = None,
        replace: bool = False,
        add: bool = False,
        new_form: bool = False,
        accept_clock: bool = False,
        reject_over_limit: bool = False,
        why: str | None = None,
        run_id: str | None = None,
        seed: int | None = None,
        workers: int | None = None,
        progress: ProgressCallback | None = None,
        **days: Unpack[DayRange],
    ) -> Report:
        """Read and validate the dataset's sources, with one commit for each day.

        Args:
            reads: Supplied reads to commit instead: a list, its JSON as bytes, or a file with that JSON.
            manifest: The manifest of a delivery, if it is not beside the data.
            available_after: Import history: each day's files count as ingested this long after the day ended, such as
                `1h`. Needs `why`.
            replace: Rewritten files are corrections: withdraw the records that they omit. Needs `why`.
            add: Rewritten files have new data: keep the earlier records too.
            new_form: These days' files are already in the contract's migrated form. Needs `why` and a range.
            accept_clock: The clock is right, and commits that are dated in the future were made now. Needs `why`.
            reject_over_limit: Reject a record on which a rule exceeds its time or memory limit. Needs `why`.
            why: The reason, for the audit log.
            run_id: The Dagster run, for the audit log.
            seed: The seed of generated data, for the audit log.
            workers: The number of processes for large inputs; by default one for each core.
            progress: Called with a file's name and a number of bytes, as they are read.

        Returns:
            The report of the range. A verdict of `fail` is returned, not raised.

        Raises:
            Refused: If history is imported over a day that was already ingested.
        """
        first_day, last_day = parse_day_range(days, self.context.get_today)
        flags = {"replace": replace, "add": add, "new_form": new_form}
        decision = _parse_decision(flags, why, has_supplied_reads=reads is not None, has_first_day=bool(first_day))
        import_delay = None if available_after is None else parse_delay(available_after, "available_after")
        if import_delay is not None:
            _validate_import_arguments(flags | {"reads": reads is not None}, why)
        manifest_file = None
        if manifest is not None:
            has_data_files = reads is None and bool(self.settings.files)
            manifest_file = get_manifest_extension().validate_manifest_argument(
                expand_user(manifest), self.contract.spec, has_data_files=has_data_files
            )
        if reject_over_limit:
            _require_reason(why or "")
        if accept_clock:
            clock_correction.accept_clock(self.context.repository, self.contract, _require_reason(why or ""))
        with self.writer.open_ingester(
            CommitMetadata(why, run_id, seed, reject_over_limit), workers, progress
        ) as ingester:
            if import_delay is not None:
                last_day = self.writer.import_files(ingester, first_day, last_day, import_delay, manifest_file)
            elif reads is None:
                self.writer.ingest_sources(ingester, first_day, last_day, decision, manifest_file)
            else:
                batches_by_day = self.writer.group_supplied_reads(reads, first_day, last_day)
                for day, batches in batches_by_day.items():
                    ingester.ingest_reader(PushedReader(batches, day))
                first_day, last_day = first_day or min(batches_by_day), last_day or max(batches_by_day)
        return self.report(start=first_day, end=last_day)

    def report(
        self,
        *,
        html: PathLike | None = None,
        junit: PathLike | None = None,
        rejected: PathLike | None = None,
        **selection: Unpack[SnapshotSelection],
    ) -> Report:
        """Return the report of a snapshot, from the ledger alone.

        Args:
            html: A file to write the report to, as one page.
            junit: A file to write the checks to, as JUnit XML.
            rejected: A JSON Lines file to write the location and findings of each excluded copy to.
        """
        outputs = ReportOutputs(*map(expand_optional_path, (rejected, html, junit)))
        outputs.require_writable(project=self.context.config.paths)
        with self.context.open_snapshot(selection) as snapshot:
            if html is None and rejected is None:  # Cached statistics may then be enough.
                report = build_snapshot_report(snapshot)
            else:
                with snapshot.resolve_statuses() as resolved:
                    report = build_snapshot_report(snapshot, resolved)
                    outputs.write_rejected(resolved, snapshot.source_names)
                    if outputs.html is not None:
                        write_text(outputs.html, _render_snapshot_html(report, snapshot, resolved))
        outputs.write_junit(report)
        return report

    def timeline(self, *, by: Granularity | None = None, **selection: Unpack[SnapshotSelection]) -> Timeline:
        """Count the kept records by event time and by ingestion time.

        Args:
            by: `hour` or `day`. By default `hour` for up to three days, and otherwise `day`.
        """
        if by not in (None, "hour", "day"):
            raise UsageError("a timeline is by `hour` or by `day`")
        with self.context.open_snapshot(selection) as snapshot, snapshot.resolve_statuses() as resolved:
            return build_timeline(snapshot, resolved, by)

    def kept(
        self,
        *,
        allow_failed: bool = False,
        history: bool = False,
        known_at_ms: float | None = None,
        **selection: Unpack[SnapshotSelection],
    ) -> pa.RecordBatchReader:
        """Stream the kept records.

        Args:
            allow_failed: Include the kept records of failed days.
            history: Return every row that was ever kept, with `_rd_kept_from` and `_rd_kept_until`.
            known_at_ms: Return only the features that were known this many milliseconds into each request.

        Raises:
            Refused: If a day in the range has failed, unless `allow_failed`.
        """
        return _open_reader(self._open_rows(allow_failed, history, known_at_ms, selection))

    def export(
        self,
        out: PathLike,
        *,
        allow_failed: bool = False,
        history: bool = False,
        known_at_ms: float | None = None,
        **selection: Unpack[SnapshotSelection],
    ) -> ExportResult:
        """Write the rows that `kept` returns for the same keywords.

        Args:
            out: A `.parquet`, `.jsonl` or `.csv` file, or a directory to partition by day.

        Raises:
            Refused: If a day in the range has failed, unless `allow_failed`.
            UsageError: If `out` overlaps an input, the ledger or another output, or is a file that no export wrote.
        """
        out = expand_user(out)
        export_format = get_export_format(out)
        example_files = (EXAMPLE_PARTITION_FILE,) if export_format == "directory" else ()
        require_safe_outputs([out], project=self.context.config.paths, example_files=example_files)
        require_replaceable(out, "export")
        with self._open_rows(allow_failed, history, known_at_ms, selection) as (rows, report):
            row_count = write_export(rows, Path(out), export_format, report.days[0].day)
        return ExportResult(str(out), row_count, report.commit, report.verdict, report.fingerprint)

    def join(self, entities: PathLike | ArrowStream, **arguments: Unpack[JoinArguments]) -> pa.RecordBatchReader:
        """Stream `entities`, each with the latest record of its key that was known at its time, or with nulls.

        The schema's metadata has the `JoinCounts` as JSON, under `readiness.join`.

        Args:
            entities: An Arrow stream, such as a pyarrow, pandas, Polars or DuckDB table, or a file in any input format.
            arguments: `on` and `time`, and the optional keywords of `JoinArguments`.

        Raises:
            Refused: If a day in the range has failed, unless `allow_failed`.
            UsageError: If a column or a field is missing, a time has no time zone, or a line cannot be read.
        """
        from readiness.api.join import open_join

        return _open_reader(open_join(self.context, entities, arguments))

    def export_join(
        self, out: PathLike, entities: PathLike | ArrowStream, **arguments: Unpack[JoinArguments]
    ) -> JoinResult:
        """Write the rows that `join` returns for the same keywords to a `.parquet`, `.jsonl` or `.csv` file."""
        from readiness.api.join import export_join

        return export_join(self.context, expand_user(out), entities, arguments)

    def release(
        self, out: PathLike | None = None, *, key: str, **selection: Unpack[SnapshotSelection]
    ) -> ReleaseResult:
        """Write the kept records, the contract and the reports as a signed directory.

        Args:
            out: A new or empty directory; by default `PTN_EXPORT`.
            key: The secret key in the GnuPG keyring that signs.

        Raises:
            Refused: If a check fails, or a quality gate does not pass.
        """
        from readiness.export.release import write_release

        out = expand_user(out or release_layout.DEFAULT_DIRECTORY)
        require_safe_outputs([out], project=self.context.config.paths, example_files=release_layout.CONTENT_FILES)
        with self.context.open_snapshot(selection) as snapshot, snapshot.resolve_statuses() as resolved:
            return write_release(snapshot, resolved, Path(out), key)

    def explain(self, *record_id: str | int, limit: int = DEFAULT_PAGE_SIZE, offset: int = 0) -> RecordHistory:
        """Return the copies of a record, given its id, the parts of a composite id, or its digest.

        Args:
            limit: The most copies to list. The status and `total_copies` are those of all copies.
            offset: The number of copies to skip, in order of read and line.

        Raises:
            Refused: If the dataset has no such record.
        """
        parts = [str(part) for part in record_id]
        if any(part.encode(errors="replace").decode() != part for part in parts):
            raise UsageError("this id is not UTF-8 text, so no record has it")
        id_text = parts[0] if len(parts) == 1 else format_composite_id(parts)
        if history := load_record_history(self.context.repository, id_text, limit=limit, offset=offset):
            return history
        id_paths = self.contract.spec.id
        hint = f"; give one value each for {', '.join(id_paths)}" if len(id_paths) > 1 else ""
        if not id_paths:
            hint = "; its contract has no `id`, so give a record's `_rd_digest`"
        raise Refused(f"{self.name} has never seen this id{hint}")

    def withdraw(self, read: int, *, why: str = "", dry_run: bool = False) -> WithdrawalResult:
        """Withdraw the read with this number, so that its records no longer count.

        Args:
            why: The reason, for the audit log. Required unless `dry_run`.
            dry_run: Only count the records that would no longer be kept, and those whose conflict would be lifted.
        """
        if dry_run:
            return decide_withdrawal(self.context.repository, "withdraw", read, CommitMetadata(), dry_run=True)
        with self.writer.open_write():
            return decide_withdrawal(self.context.repository, "withdraw", read, _require_reason(why))

    def restore(self, read: int, *, why: str) -> WithdrawalResult:
        """Undo the withdrawal of a read. Its records keep their original availability. `why` goes in the audit log."""
        with self.writer.open_write():
            return decide_withdrawal(self.context.repository, "restore", read, _require_reason(why))

    def acknowledge(self, *, day: date | str, why: str, new_baseline: bool = False) -> AcknowledgementResult:
        """Accept the anomalies that a day has now, so that they no longer warn or fail.

        Args:
            why: The reason, for the audit log.
            new_baseline: The change will last: compare later days only with the days from this one on.
        """
        acknowledged_day, _ = parse_day_range({"day": day}, self.context.get_today)
        if not acknowledged_day:
            raise UsageError("name the day to acknowledge with `day`", parameters=["day"])
        with self.writer.open_write():
            return acknowledge_day(
                self.context.repository, acknowledged_day, _require_reason(why), is_new_baseline=new_baseline
            )

    def erase(self, where: str, *, why: str, dry_run: bool = False) -> DeletionResult:
        """Permanently delete every copy of each record that matches a condition.

        Args:
            where: A SQL condition on the record's fields, or on `_rd_id`.
            why: The reason, for the audit log. Keep ids and contents out of it.
            dry_run: Only count the records.
        """
        repository = self.context.repository
        with repository.read_catalog() as catalog:
            contract = catalog.contract or self.contract
        if dry_run:
            return erase_records(repository, contract, where, CommitMetadata(), dry_run=True)
        with self.writer.open_write():
            result = erase_records(repository, contract, where, _require_reason(why), dry_run=False)
        self.writer.post_commit_runner.require_deletions_published()
        return result

    def expire(self, *, dry_run: bool = False, yes: bool = False, run_id: str | None = None) -> DeletionResult:
        """Delete the records that are past `retain`, and the quarantined lines that are past `quarantine`.

        Args:
            dry_run: Only count the records.
            yes: Delete even if `retain` has shrunk, or the records span far more days than have passed since last time.
            run_id: The Dagster run, for the audit log.

        Raises:
            Refused: In either of those cases, without `yes`.
        """
        if dry_run:
            return expire_records(self.context.repository, CommitMetadata(), dry_run=True)
        with self.writer.open_write():
            return expire_records(
                self.context.repository, CommitMetadata(dagster_run_id=run_id), dry_run=False, yes=yes
            )

    def preview(
        self, contract: PathLike | Contract, *, progress: ProgressCallback | None = None, **days: Unpack[DayRange]
    ) -> ContractPreview:
        """Return what ingesting the range again under another contract would change. Nothing is stored."""
        from readiness.ingest.preview import preview_contract

        with self.context.open_snapshot(select_days(days, self.context.get_today)) as snapshot:
            new_contract = contract if isinstance(contract, Contract) else load_contract(contract)
            return preview_contract(snapshot, new_contract, progress)

    def suggest(self, *, duplicates_only: bool = False, **days: Unpack[DayRange]) -> tuple[Suggestion, list[str]]:
        """Return the contract change that would resolve the range's rejected records and conflicts, and notes."""
        from readiness.ingest.contract_suggestion import suggest_for_snapshot

        with self.context.open_snapshot(select_days(days, self.context.get_today)) as snapshot:
            return suggest_for_snapshot(snapshot, self.contract, duplicates_only=duplicates_only)

    @contextmanager
    def _open_rows(
        self, allow_failed: bool, history: bool, known_at_ms: float | None, selection: SnapshotSelection
    ) -> Iterator[tuple[RowStream, Report]]:
        if history and known_at_ms is not None:
            raise UsageError("choose either `history` or `known_at_ms`", parameters=["history", "known_at_ms"])
        with self.context.open_snapshot(selection) as snapshot, ExitStack() as sessions:
            cutoff = None if known_at_ms is None else FeatureCutoff(snapshot.contract, known_at_ms)
            resolved = sessions.enter_context(snapshot.resolve_statuses())
            report = build_snapshot_report(snapshot, resolved)
            if not allow_failed:
                require_no_failed_days(report)
            if history:
                sessions.close()  # So that only one DuckDB session holds memory at a time.
                resolved = sessions.enter_context(snapshot.resolve_statuses(history=True))
            yield stream_kept_rows(snapshot, resolved, history=history, cutoff=cutoff), report


def _open_reader(row_context: AbstractContextManager[tuple[RowStream, object]]) -> pa.RecordBatchReader:
    """Enter `row_context` now, so that its errors are raised here, and leave it when its rows have been read."""
    resources = ExitStack()
    rows, _ = resources.enter_context(row_context)

    def iterate_batches() -> Iterator[pa.RecordBatch]:
        with resources:
            yield from rows.iterate_batches()

    return pa.RecordBatchReader.from_batches(rows.schema, iterate_batches())


def _parse_decision(
    flags: dict[str, bool], why: str | None, *, has_supplied_reads: bool, has_first_day: bool
) -> DecisionKind | None:
    names = [name for name, is_set in flags.items() if is_set]
    if not names:
        return None
    name, parameters = names[0], [*flags, "why", "day", "start"]
    if len(names) > 1:
        raise UsageError(f"choose either `{name}` or `{names[1]}`", parameters=parameters)
    if name != "add" and not (why or "").strip():
        raise UsageError(f"`{name}` needs `why`, for the audit log", parameters=parameters)
    if has_supplied_reads:
        raise UsageError(
            f"`{name}` is for files; take a supplied read back with `readiness withdraw`", parameters=parameters
        )
    if name == "new_form" and not has_first_day:
        raise UsageError(
            "`new_form` needs `day` or `start`: older days must still be read through the migration",
            parameters=parameters,
        )
    return _DECISION_KINDS[name]


def _validate_import_arguments(conflicting_flags: dict[str, bool], why: str | None) -> None:
    parameters = ["available_after", "why", *conflicting_flags]
    if name := next((name for name, is_set in conflicting_flags.items() if is_set), None):
        raise UsageError(f"choose either `available_after` or `{name}`", parameters=parameters)
    if not (why or "").strip():
        raise UsageError("`available_after` needs `why`, for the audit log", parameters=parameters)


def _require_reason(why: str) -> CommitMetadata:
    if not why.strip():
        raise UsageError("give a reason with `why`, for the audit log", parameters=["why"])
    return CommitMetadata(why)


def _render_snapshot_html(report: Report, snapshot: Snapshot, resolved: ResolvedRecords) -> str:
    from readiness.reporting.html import render_html

    contract = snapshot.contract
    timeline = build_timeline(snapshot, resolved) if contract.spec.event_time else None
    return render_html(report, contract, settings=snapshot.settings, is_pinned=snapshot.is_pinned, timeline=timeline)
