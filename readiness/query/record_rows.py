"""Resolve the statuses of one record for `explain`, at a cost that hardly depends on its number of copies.

A read is one attempt to read a source, and an index row describes one line that a read validated. A copy is one
occurrence of a record, and a digest is a content hash. A source generation is a sequence of reads between which the
source was only appended to. Only one page of the record's index rows is resolved, together with a sample that
stands for the other rows. `sql/record_history/select_sample.sql` says why that gives the same result.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.model.finding import Finding, decode_findings
from readiness.model.index import INDEX_SCHEMA, get_lookup_keys
from readiness.model.read import CHANGES_WITHOUT_RECORDS, REVALIDATION_CHANGES
from readiness.model.statistics import RowPosition
from readiness.query.resolution import ResolutionInput, open_resolution_session
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session

_MATCHES_RECORD = "list_contains($id_hashes::blob[], id_hash) or list_contains($digests::blob[], digest)"


@dataclass(frozen=True)
class RecordIdentity:
    """Matches the index rows that have any of these values."""

    id_hashes: Sequence[bytes]
    digests: Sequence[bytes]

    @property
    def lookup_keys(self) -> pa.Array:
        return get_lookup_keys(pa.array([value[:16] for value in (*self.id_hashes, *self.digests)], pa.binary(16)))

    @property
    def parameters(self) -> dict[str, list[bytes]]:
        return {"id_hashes": list(self.id_hashes), "digests": list(self.digests)}


class IndexRow(NamedTuple):
    position: RowPosition
    digest: bytes
    content_hash: bytes  # Unlike `digest`, it covers the digits that a float loses.
    is_valid: bool
    findings: tuple[Finding, ...]
    deletion_reason: str | None
    version: Decimal | None


class CopyStatus(NamedTuple):
    position: RowPosition  # In the read that first had the copy.
    validated_position: RowPosition  # In the read whose validation result applies.
    status: str
    available_at: int | None


class KeptInterval(NamedTuple):
    start: int | None
    end: int | None
    position: RowPosition  # Of the copy that was kept.


@dataclass(frozen=True)
class ResolvedPage:
    total_row_count: int  # Of the record, also in reads that were withdrawn or replaced.
    page_positions: set[RowPosition]
    index_rows: list[IndexRow]  # Those of the page and of the sample, by position.
    statuses: list[CopyStatus]
    kept_intervals: list[KeptInterval]


def resolve_page(
    resolution_input: ResolutionInput, identity: RecordIdentity, offset: int, limit: int, directory: Path
) -> ResolvedPage | None:
    """Resolve `limit` of the record's rows in the index files, from `offset`. Return None if it has no row."""
    sample_file = directory / "sample.parquet"
    with open_session() as session:
        session.create_parquet_view("stored_rows", resolution_input.index_files)
        session.create_table("reads", _build_reads_table(resolution_input))
        parameters = identity.parameters | {"keys": identity.lookup_keys.to_pylist()}
        session.execute(load_query("record_history/select_record_rows"), parameters)
        if not (row_count := session.fetch_value("select count(*) from record_rows")):
            return None
        session.execute(
            f"""create temp table page_rows as select read, line, content_hash, row_position from record_rows
                order by row_position limit {min(limit, row_count):d} offset {min(offset, row_count):d}"""
        )
        page_positions = set(map(RowPosition._make, session.fetch_rows("select read, line from page_rows")))
        pq.write_table(_select_sample(session, is_single_page=len(page_positions) == row_count), sample_file)
    sample_input = replace(resolution_input, index_files=[sample_file])
    with open_resolution_session(sample_input) as session:
        index_rows, statuses = _list_index_rows(session, identity), _list_statuses(session, identity)
    with open_resolution_session(sample_input, history=True) as session:
        sql = f"select kept_from, kept_until, read, line from resolved_records where {_MATCHES_RECORD} order by all"
        kept_intervals = [
            KeptInterval(start, end, RowPosition(read_id, line))
            for start, end, read_id, line in session.fetch_rows(sql, identity.parameters)
        ]
    return ResolvedPage(row_count, page_positions, index_rows, statuses, kept_intervals)


def _select_sample(session: DuckDBSession, *, is_single_page: bool) -> pa.Table:
    """Return the index rows to resolve.

    A record is resolved in full if its lines also have another id, or under `duplicates`, where any copy can be kept.
    """
    rekeyed_rows = INDEX_SCHEMA.empty_table()
    if session.fetch_value("select count(*) from reads semi join record_rows using (source_id) where is_revalidated"):
        rekeyed_rows = session.fetch_table(load_query("record_history/select_rekeyed_rows")).cast(INDEX_SCHEMA)
    sql = f"select {', '.join(INDEX_SCHEMA.names)} from record_rows"
    if not (is_single_page or rekeyed_rows or session.fetch_value("select count(keep_rule) from record_rows")):
        sql += f" semi join ({load_query('record_history/select_sample')}) using (row_position)"
    return pa.concat_tables([session.fetch_table(sql).cast(INDEX_SCHEMA), rekeyed_rows])


def _list_index_rows(session: DuckDBSession, identity: RecordIdentity) -> list[IndexRow]:
    sql = f"""select read, line, digest, valid, findings, deleted, version,
                  digest || coalesce(exact_digest, arg_min(exact_digest, row_position) over (partition by digest), '')
              from index_rows where {_MATCHES_RECORD} order by row_position"""
    rows = session.fetch_rows(sql, identity.parameters)
    return [
        IndexRow(
            RowPosition(read_id, line), digest, content_hash, is_valid, decode_findings(findings), deleted, version
        )
        for read_id, line, digest, is_valid, findings, deleted, version, content_hash in rows
    ]


def _list_statuses(session: DuckDBSession, identity: RecordIdentity) -> list[CopyStatus]:
    rows = session.fetch_rows(
        f"""select read, line, validated_read, validated_line, status, available_at
            from resolved_records where {_MATCHES_RECORD}""",
        identity.parameters,
    )
    return [
        CopyStatus(RowPosition(read_id, line), RowPosition(validated_read_id, validated_line), status, available_at)
        for read_id, line, validated_read_id, validated_line, status, available_at in rows
    ]


def _build_reads_table(resolution_input: ResolutionInput) -> pa.Table:
    """Return the input table `reads`, which has one row for each usable read that may have records."""
    reads = [read for read in resolution_input.reads if read.is_usable and read.change not in CHANGES_WITHOUT_RECORDS]
    revalidated_ids = {read.source_id for read in reads if read.change in REVALIDATION_CHANGES}
    corrected_ids = (
        revalidated_ids
        | {withdrawal.source_id for withdrawal in resolution_input.withdrawals}
        | {replacement.source_id for replacement in resolution_input.replacements}
    )
    generations = {(read.source_id, read.idempotency_key, read.source_generation_id) for read in reads}
    counts_by_source = Counter(source_id for source_id, _, _ in generations)
    counts_by_key = Counter((source_id, idempotency_key) for source_id, idempotency_key, _ in generations)
    epochs, new_form_at = resolution_input.migration_epochs, resolution_input.new_form_at
    integer_columns = {
        "token": [read.token for read in reads],
        "read": [read.id for read in reads],
        "source_id": [read.source_id for read in reads],
        "source_generation_id": [read.source_generation_id for read in reads],
        "ingested_at": [read.ingested_at for read in reads],
    }
    boolean_columns = {
        "is_revalidated": [read.source_id in revalidated_ids for read in reads],
        "is_only_generation": [counts_by_source[read.source_id] == 1 for read in reads],
        "is_permanent_read": [
            not read.is_supplied
            and read.source_id not in corrected_ids
            and counts_by_key[read.source_id, read.idempotency_key] == 1
            for read in reads
        ],
    }
    migration_states = [f"{epochs.get(read.contract_sha256, 0)} {new_form_at.get(read.id)}" for read in reads]
    return pa.table(
        {name: pa.array(values, pa.int64()) for name, values in integer_columns.items()}
        | {name: pa.array(values, pa.bool_()) for name, values in boolean_columns.items()}
        | {
            "day": pa.array([read.day for read in reads], pa.date32()),
            "migration_state": pa.array(migration_states, pa.string()),
        }
    )
