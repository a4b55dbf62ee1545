"""Find a day's lost or damaged files, and rebuild them from their sources in one commit that changes no snapshot.

A day is a partition. Its index files have a row for each validated line, with the `token` of its read (one attempt to
read a source) and the `part` id of the content file that stores it: a `rows` file for a valid record, or a `quarantine`
file for a rejected line. A repair adds no read, so each record keeps its availability, the time of its first ingestion.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq

from readiness.ingest.arrival_deletion import list_other_barring_contracts, reapply_deletions
from readiness.ingest.content_rebuild import list_content_tokens, rebuild_content_files
from readiness.ingest.epoch_repair import restore_identity_epochs
from readiness.ingest.read_reproduction import ReadExtent, ReadReproducer, ReproductionError, list_read_extents
from readiness.model.ledger_rows import CommitMetadata, DataFile, FileKind
from readiness.model.read import Read
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError, find_file_problem
from readiness.storage.duckdb_session import DuckDBSession, open_session
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction, open_transaction
from readiness.validation.staged_output import StagedOutput

_DAY_FILE_KINDS: tuple[FileKind, ...] = ("index", "rows", "quarantine")
logger = logging.getLogger(__name__)


class _NothingRebuiltError(Exception):
    """Discards a transaction that has no changes."""


@contextmanager
def repair_before_ingest(
    repository: DatasetRepository, days: Sequence[date] | None, metadata: CommitMetadata
) -> Iterator[None]:
    """Repair `days`, or every day if it is None, and then run the block.

    Raises:
        DamagedFileError: If a file could not be rebuilt. It is raised after the block, so that the loss of old data
            does not stop new data from being ingested.
    """
    with repository.read_catalog() as catalog:
        checked_days: Collection[date] | None = None
        if days is not None:
            checked_days = _select_repairable_days(catalog, days) if repository.settings.files else []
        files = catalog.list_files(*_DAY_FILE_KINDS, days=checked_days, all_epochs=True)
    damaged_days = sorted({file.day for file in _select_damaged_files(repository, files) if file.day})
    problems = [problem for day in damaged_days for problem in repair_day(repository, day, metadata)]
    try:
        yield
    except DamagedFileError as error:
        if not problems:
            raise
        problems.append(f"The ingest stopped early: {str(error).splitlines()[0]}")
    if problems:
        remedy = "Restore each file from a backup of the storage, or put its source back and run this again."
        raise DamagedFileError("\n".join([*problems, remedy]))


def repair_day(repository: DatasetRepository, day: date, metadata: CommitMetadata) -> list[str]:
    """Rebuild the damaged files of `day`. Return a message for each that cannot be rebuilt, and stays as it is."""
    with (
        suppress(_NothingRebuiltError),
        repository.open_staging_directory() as directory,
        open_transaction(repository, "repair", metadata) as transaction,
        open_session() as session,
    ):
        repair = _DayRepair(transaction, session, day, directory)
        repair.rebuild_files()
        if not repair.repaired_files:
            raise _NothingRebuiltError
        transaction.audit_counts = {"repaired_files": len(repair.repaired_files)}
    for file in repair.repaired_files:
        logger.warning("Rebuilt the lost or damaged file %s from its source", file.path)
    return repair.problems


def _select_repairable_days(catalog: CatalogReader, days: Sequence[date]) -> Collection[date]:
    """Return a single day as it is, and of several those whose source still existed at its last read.

    The ingest hashes those sources anyway, so its cost does not grow with the history that has been rotated away.
    """
    if len(days) == 1:
        return days
    known_files = catalog.list_known_files(None)
    generation_ids = {file.resumable_read.source_generation_id for file in known_files if file.resumable_read}
    reads = catalog.list_reads_with_records(days)
    return {read.day for read in reads if read.day and read.source_generation_id in generation_ids}


def _select_damaged_files(repository: DatasetRepository, files: Sequence[DataFile]) -> list[DataFile]:
    return [file for file in files if find_file_problem(repository.ledger.object_store, file.path, file.sha256)]


@dataclass
class _DayRepair:
    transaction: Transaction
    session: DuckDBSession
    day: date
    directory: Path
    repaired_files: list[DataFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def rebuild_files(self) -> None:
        repository, catalog = self.transaction.repository, self.transaction.catalog
        files = catalog.list_files(*_DAY_FILE_KINDS, days=[self.day], all_epochs=True)
        damaged_files = _select_damaged_files(repository, files)
        intact_index_files = [file for file in files if file.kind == "index" and file not in damaged_files]
        self._create_intact_rows(intact_index_files)
        indexed_parts = {part for (part,) in self.session.fetch_rows("select distinct part from intact_rows")}
        indexed_tokens = {token for (token,) in self.session.fetch_rows("select distinct token from intact_rows")}
        extents = list_read_extents(catalog, self.day)
        self._rebuild_content([file for file in damaged_files if file.part in indexed_parts], extents)
        if any(file.kind == "index" for file in damaged_files):
            # Nothing else says which line an ordinal stands for, so the content files of a lost index go with it.
            lost_files = [file for file in files if file.part not in indexed_parts and file not in intact_index_files]
            with self._record_outcome([file for file in lost_files if file in damaged_files]):
                self._rebuild_index(lost_files, [item for item in extents if item.read.token not in indexed_tokens])
            if catalog.identity_epoch and self.transaction.removed_files:
                self._restore_epochs()

    def _create_intact_rows(self, index_files: Sequence[DataFile]) -> None:
        """Create the view `intact_rows`. Each read's rows are from its earliest epoch, whose keys a source gives."""
        views = []
        for epoch in range(self.transaction.catalog.identity_epoch + 1):
            files = [file for file in index_files if (file.identity_epoch or 0) == epoch]
            local_files = self.transaction.repository.fetch_files(files, self.directory)
            self.session.create_parquet_view(f"epoch_{epoch}", local_files)
            exclusions = "".join(f" anti join epoch_{earlier_epoch} using (token)" for earlier_epoch in range(epoch))
            views.append(f"from epoch_{epoch}{exclusions}")
        self.session.execute(f"create temp view intact_rows as {' union all '.join(views)}")

    def _restore_epochs(self) -> None:
        try:
            restore_identity_epochs(self.transaction, self.day, self.directory)
        except DamagedFileError as error:  # The commit would leave an epoch without some of its rows.
            self.problems.append(f"cannot rebuild the index of {self.day}: {str(error).splitlines()[0]}")
            self.repaired_files.clear()

    @contextmanager
    def _record_outcome(self, files: Sequence[DataFile]) -> Iterator[None]:
        try:
            yield
        except ReproductionError as error:
            self.problems += [f"cannot rebuild the lost or damaged file {file.path}: {error}." for file in files]
        else:
            self.repaired_files += files

    def _rebuild_content(self, files: Sequence[DataFile], extents: Sequence[ReadExtent]) -> None:
        """Rebuild the files that have the same sources together, so that a missing source fails only its own files."""
        generation_ids = {extent.read.token: extent.read.source_generation_id for extent in extents}
        old_tokens = {extent.read.token for extent in extents if extent.predates_format_3}
        tokens_by_file = {file: list_content_tokens(self.session, file) for file in files}
        file_groups = defaultdict(list)
        for file, tokens in tokens_by_file.items():
            file_generation_ids = frozenset(map(generation_ids.get, tokens))
            file_groups[file.contract_sha256, file_generation_ids, old_tokens.issuperset(tokens)].append(file)
        for (contract_sha256, *_), group in file_groups.items():
            contract, _ = self.transaction.catalog.contracts[contract_sha256]
            group_tokens = {token for file in group for token in tokens_by_file[file]}
            group_extents = [extent for extent in extents if extent.read.token in group_tokens]
            with self._record_outcome(group):
                reproducer = ReadReproducer(self.transaction.repository, contract, group_extents, self.directory)
                staged = reproducer.validate_extents(group_extents, contract, quarantine=True)
                for file, local_file in rebuild_content_files(self.session, group, staged).items():
                    self.transaction.replace_file(file, local_file)

    def _rebuild_index(self, lost_files: Sequence[DataFile], extents: Sequence[ReadExtent]) -> None:
        """Replace `lost_files` with new index and content files for `extents`."""
        transaction, catalog = self.transaction, self.transaction.catalog
        reproducer = ReadReproducer(transaction.repository, transaction.contract, extents, self.directory)
        # Rejected lines are stored again only from the oldest remaining quarantine file on, and expire when it would.
        quarantine_time = min((file.created_at for file in lost_files if file.kind == "quarantine"), default=None)
        commit_times = catalog.get_commit_times({extent.read.commit for extent in extents})
        extent_groups = defaultdict(list)
        for extent in extents:
            has_quarantine = quarantine_time is not None and commit_times[extent.read.commit] >= quarantine_time
            epoch = catalog.get_identity_epoch(extent.read.commit)
            extent_groups[extent.read.contract_sha256, has_quarantine, epoch, extent.predates_format_3].append(extent)
        outputs = []
        for (contract_sha256, has_quarantine, *_), group in extent_groups.items():
            contract, _ = catalog.contracts[contract_sha256]
            needs_rejected_lines = has_quarantine or bool(list_other_barring_contracts(catalog, contract))
            staged = reproducer.validate_extents(group, contract, quarantine=needs_rejected_lines)
            staged = reapply_deletions(transaction, staged, self.day, [extent.read for extent in group])
            outputs.append((staged if has_quarantine else replace(staged, quarantine_files={}), group[0].read))
        self._require_same_row_count(lost_files, [staged for staged, _ in outputs])
        transaction.removed_files += lost_files
        for staged, first_read in outputs:
            self._add_staged_files(staged, first_read, commit_times[first_read.commit])

    def _require_same_row_count(self, lost_files: Sequence[DataFile], outputs: Sequence[StagedOutput]) -> None:
        """Use the rows files that are still intact to check that the deletions were applied as they were before."""
        repository, row_files = self.transaction.repository, [file for file in lost_files if file.kind == "rows"]
        damaged_files = _select_damaged_files(repository, row_files)
        intact_paths = repository.fetch_files((file for file in row_files if file not in damaged_files), self.directory)
        stored_count = sum(pq.read_metadata(path).num_rows for path in intact_paths)
        rebuilt_count = sum(pq.read_metadata(path).num_rows for staged in outputs for path in staged.row_files.values())
        if rebuilt_count < stored_count or (rebuilt_count > stored_count and not damaged_files):
            raise ReproductionError(
                f"the source gives {rebuilt_count:,} valid records, and {stored_count:,} are stored"
            )

    def _add_staged_files(self, staged: StagedOutput, first_read: Read, created_at: int) -> None:
        files: list[tuple[FileKind, int | None, Path]] = [("index", None, file) for file in staged.index_files]
        files += [("rows", part, file) for part, file in staged.row_files.items()]
        files += [("quarantine", part, file) for part, file in staged.quarantine_files.items()]
        for kind, part, file in files:
            self.transaction.add_file(
                file,
                kind,
                self.day,
                part,
                contract_sha256=first_read.contract_sha256,
                created_at=created_at,
                identity_epoch=self.transaction.catalog.get_identity_epoch(first_read.commit),
            )
