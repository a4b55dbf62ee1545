"""Find how a pending commit changes the statuses of stored records, to invalidate only the days that it changes.

A record is kept if it is valid and no other content has its id. A commit can change that for stored records, by adding
a record with the same key (a hash of the id) or a decision (a user's correction, such as withdrawing a read). The
affected copies (occurrences of records) are resolved without and with the commit, and compared.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq

from readiness.query.resolution import open_resolution_session
from readiness.query.resolution_input import apply_decisions, load_resolution_input
from readiness.query.row_migration import get_migration_epochs
from readiness.storage.duckdb_session import load_query, open_session
from readiness.storage.transaction import Transaction

# Nothing shows which read validated a valid repeat last.
_SELECT_STATES = """
    select day, read, line, digest, exact_digest, status,
           hash(read, line, status, available_at, has_timestamp, valid, findings,
                if(status = 'repeat' and valid, 0, validated_read)) as state_hash
    from resolved_records"""


def record_status_changes(
    transaction: Transaction, directory: Path, new_index_file: Path | None = None, related_days: Collection[date] = ()
) -> None:
    """Invalidate the days in which a status changes, and add the counts of `compare_statuses.sql` to the audit entry.

    `related_days` are all the days that share a key with the records of `new_index_file`.
    """
    repository, catalog = transaction.repository, transaction.catalog
    decided_days = catalog.get_days_with_records({decision.source_id for decision in transaction.decisions})
    new_keys = pq.read_table(new_index_file, columns=["key"], partitioning=None)["key"] if new_index_file else None
    related_days = {*related_days, *catalog.get_days_sharing_keys(decided_days)}
    before = load_resolution_input(repository, catalog, directory, decided_days, related_days, new_keys)
    after = replace(
        before,
        reads=[*before.reads, *transaction.reads],
        index_files=[*before.index_files, *filter(None, [new_index_file])],
        migration_epochs=get_migration_epochs(catalog.get_contracts_with(transaction.contract)),
    )
    after = apply_decisions(repository, after, catalog.list_decisions() + transaction.decisions)

    # Each side goes through a file, so that memory does not grow with the number of records.
    inputs = {"copies_before": before, "copies_after": after}
    for name, resolution_input in inputs.items():
        with open_resolution_session(resolution_input) as session:
            session.connection.sql(_SELECT_STATES).write_parquet(str(directory / f"{name}.parquet"))
    first_new_read = min((read.id for read in transaction.reads), default=catalog.get_max_read_id() + 1)
    with open_session() as session:
        for name in inputs:
            session.create_parquet_view(name, [directory / f"{name}.parquet"], schema=None)
        ((retracted_count, superseded_count, restored_count, changed_days),) = session.fetch_rows(
            load_query("ingest/compare_statuses"), {"first_new_read": first_new_read}
        )
    transaction.audit_counts |= {"retracted": retracted_count, "restored": restored_count}
    if superseded_count:
        transaction.audit_counts["superseded"] = superseded_count
    transaction.invalidate_days(changed_days or ())
