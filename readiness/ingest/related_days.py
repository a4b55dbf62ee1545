"""Find the stored days that share a key (a hash of a record's id or content) with incoming records, and link them.

A snapshot of a day loads only the days that are linked to it. If the incoming records merely repeat stored ones, their
day needs only the days that first had them, and no stored day changes. It then gets directed links to those, so that a
record that recurs every day costs the same on each. Otherwise every day with a shared key is linked in both directions.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from readiness.model.read import REVALIDATION_CHANGES
from readiness.storage import key_index
from readiness.storage.duckdb_session import DuckDBSession, load_query
from readiness.storage.transaction import Transaction

# Far cheaper than the full comparison, which then could only fail.
_HAS_NEW_VERSION = """select exists (
    from arriving_rows semi join stored_rows using (key) anti join stored_rows as other using (key, version)
    where arriving_rows.version is not null)"""
_READS_SCHEMA = pa.schema(
    {
        "token": pa.int64(),
        "read": pa.int64(),
        "day": pa.date32(),
        "contract": pa.string(),
        "ingested_at": pa.int64(),
        "has_decision": pa.bool_(),
    }
)


@dataclass(frozen=True)
class RelatedDays:
    days: set[date]  # The stored days that the incoming records' statuses depend on.
    are_plain_repeats: bool  # No stored status changes.
    all_days: set[date]  # Every day with a shared key.


def find_related_days(transaction: Transaction, session: DuckDBSession, directory: Path) -> RelatedDays:
    """The session's `arriving_rows` are the index rows of the transaction's reads."""
    catalog = transaction.catalog
    all_days, first_days = key_index.find_key_days(transaction.repository, catalog, session, "arriving_rows", directory)
    # A line that is validated again can get another key, so its source's days are related whatever their keys.
    if source_ids := [read.source_id for read in transaction.reads if read.change in REVALIDATION_CHANGES]:
        all_days = all_days | catalog.get_days_with_records(source_ids)
        return RelatedDays(all_days, False, all_days)
    if not all_days:
        return RelatedDays(all_days, True, all_days)
    if transaction.contract.keep_rule == "arrival":  # Each copy expires by itself, and the next one is then kept.
        return RelatedDays(all_days, False, all_days)

    days = all_days & (first_days | catalog.get_linked_days(first_days))
    index_files = transaction.repository.fetch_files(catalog.list_files("index", days=days), directory)
    session.create_parquet_view("stored_rows", index_files)
    if transaction.contract.has_versions and session.fetch_value(_HAS_NEW_VERSION):
        return RelatedDays(all_days, False, all_days)
    decided_source_ids = {decision.source_id for decision in catalog.list_decisions()}
    rows = [
        (read.token, read.id, read.day, read.contract_sha256, read.ingested_at, read.source_id in decided_source_ids)
        for read in (*catalog.list_reads_with_records(days), *transaction.reads)
    ]
    session.create_table("related_reads", pa.table(list(zip(*rows, strict=True)), _READS_SCHEMA))
    ((are_plain_repeats, repeated_days),) = session.fetch_rows(load_query("ingest/find_repeated_days"))
    return RelatedDays(set(repeated_days or ()) if are_plain_repeats else all_days, are_plain_repeats, all_days)
