"""Load the input of status resolution for a set of days, from the catalog database and the object store.

Resolution computes each record's status (kept, repeat, conflict and so on) from index files, which have one row for
each validated line, from reads (attempts to read a source), and from the user's decisions about those reads. A key is a
hash of a record's id or content.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from readiness.checks.extension import get_copy_scoped_codes
from readiness.model.ledger_rows import Decision
from readiness.model.replacement import list_replacements
from readiness.model.withdrawal import list_withdrawals
from readiness.query.lazy_files import LazyFiles
from readiness.query.resolution import ResolutionInput
from readiness.query.row_migration import get_migration_epochs
from readiness.storage.catalog import CatalogReader
from readiness.storage.delayed_availability import list_day_commits
from readiness.storage.repository import DatasetRepository
from readiness.storage.snapshot_queries import list_required_reads


def load_resolution_input(
    repository: DatasetRepository,
    catalog: CatalogReader,
    directory: Path,
    days: Collection[date] = (),
    related_days: Collection[date] = (),
    lookup_keys: pa.Array | None = None,
) -> ResolutionInput:
    """Return the input for all records of `days`, and for those of `related_days` that share a key with them.

    `lookup_keys` selects further records of `related_days`. Remote index files are downloaded into `directory`.
    """
    all_days = {*days, *related_days}
    index_files = catalog.list_files("index", days=all_days)
    reads = list_required_reads(catalog, all_days)
    resolution_input = ResolutionInput(
        reads,
        backdated_commit_times=catalog.get_commit_times({read.commit for read in reads if read.is_supplied}),
        day_commits=list_day_commits(catalog, reads, repository.ledger.last_format_1_commit),
        index_files=LazyFiles(repository, [file for file in index_files if file.day in days], directory),
        related_index_files=LazyFiles(repository, [file for file in index_files if file.day not in days], directory),
        lookup_keys=lookup_keys,
        migration_epochs=get_migration_epochs(catalog.contracts),
        copy_scoped_codes=get_copy_scoped_codes(),
        bucket_size=repository.ledger.tuning.resolution_bucket_size,
    )
    return apply_decisions(repository, resolution_input, catalog.list_decisions())


def apply_decisions(
    repository: DatasetRepository, resolution_input: ResolutionInput, decisions: Sequence[Decision]
) -> ResolutionInput:
    """Return a copy of `resolution_input` with exactly these decisions."""
    return replace(
        resolution_input,
        withdrawals=list_withdrawals(decisions, repository.ledger.last_format_1_commit),
        replacements=list_replacements(resolution_input.reads, decisions),
        new_form_at={decision.read_id: decision.decided_at for decision in decisions if decision.kind == "overrule"},
    )
