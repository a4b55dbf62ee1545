"""Delete the incoming records that must not be stored. Each stays in the index as a tombstone, and is counted.

An index file has one row for each validated line, whose `token` identifies its read (one attempt to read a source).
Its `part` and `ordinal` locate the content in a rows or quarantine file. A bar is the catalog's entry for the id hash
or the digest (content hash) of an erased record. A cutoff is a time minus `retain`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.contract import Contract
from readiness.contract.identity import get_identity
from readiness.ingest.erased_lines import create_erased_lines, list_retyped_sources
from readiness.ingest.record_keys import compute_keys, make_content_batches
from readiness.model.batch import RawBatch
from readiness.model.finding import TOO_OLD_FINDING, encode_findings
from readiness.model.read import Read
from readiness.sources.source_file import SourceFile
from readiness.storage import erasures, expirations, tombstones
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session
from readiness.storage.expirations import ReadCutoffs
from readiness.storage.transaction import Transaction
from readiness.validation.staged_output import StagedOutput

_HASH_COLUMNS = ["id_hash", "digest"]
_TOMBSTONE_COLUMNS = "token, line, id_hash, digest, exact_digest, 'erased' as reason, null::text as findings"
_IS_BARRED = "id_hash in (from barred_hashes) or digest in (from barred_hashes)"


def delete_erased_records(
    transaction: Transaction, session: DuckDBSession, staged: StagedOutput, source_files: Mapping[int, SourceFile]
) -> StagedOutput:
    """Return `staged` without the records whose id or content is barred. Their index rows get other lookup keys.

    `source_files` has the content of the reads, by token. Without the `quarantine` setting, the rejected lines were
    staged only for this test, and are left out too.
    """
    staged = _delete_barred_records(transaction, session, staged, transaction.contract, source_files)
    return staged if transaction.repository.settings.quarantine else replace(staged, quarantine_files={})


def list_other_barring_contracts(catalog: CatalogReader, contract: Contract) -> list[Contract]:
    """Return a contract for each way in which barred records were hashed, other than that of `contract`.

    If there is any, the rejected lines must be staged too, so that they can be hashed in those ways.
    """

    def get_hash_inputs(other_contract: Contract) -> tuple[object, ...]:
        identity = get_identity(other_contract)
        return identity.id_paths, identity.ignored_paths

    if not catalog.identity_epoch:
        return []
    contracts = {get_hash_inputs(other): other for other in erasures.list_barring_contracts(catalog)}
    return [other for hash_inputs, other in contracts.items() if hash_inputs != get_hash_inputs(contract)]


def _delete_barred_records(
    transaction: Transaction,
    session: DuckDBSession,
    staged: StagedOutput,
    contract: Contract,
    source_files: Mapping[int, SourceFile],
) -> StagedOutput:
    """`contract` is the one that validated `staged`."""
    if not staged.index_file or not erasures.has_bars(transaction.catalog):
        return staged

    def add_tombstones(join: str) -> None:
        session.execute(
            f"""insert into tombstones
                select {_TOMBSTONE_COLUMNS} from arriving_rows anti join tombstones using (token, line) {join}"""
        )

    def add_barred_lines(batches: Iterable[RawBatch], key_contract: Contract, location_columns: str) -> None:
        """`location_columns` are those of `arriving_rows` that equal the token and the line numbers of `batches`."""
        for key_file in compute_keys(batches, key_contract, transaction.repository.ledger.tuning, staged.directory):
            if _create_barred_hashes(transaction, session, key_file, key_contract):
                session.create_parquet_view("other_keys", [key_file])
                barred_lines = f"(select token, line from other_keys where {_IS_BARRED})"
                add_tombstones(f"semi join {barred_lines} as barred({location_columns}) using ({location_columns})")

    session.create_parquet_view("arriving_rows", staged.index_files)
    session.execute(
        f"create or replace temp table tombstones as select {_TOMBSTONE_COLUMNS} from arriving_rows limit 0"
    )
    if _create_barred_hashes(transaction, session, staged.index_file, contract):
        add_tombstones(f"where {_IS_BARRED}")
    if create_erased_lines(transaction, session, staged.directory):
        add_tombstones("semi join erased_lines using (token, line)")
    other_contracts = list_other_barring_contracts(transaction.catalog, contract)
    if retyped_sources := list_retyped_sources(transaction, session, source_files):
        for key_contract in (contract, *other_contracts):
            batches = (batch for source in retyped_sources for batch in source.read_batches())
            add_barred_lines(batches, key_contract, "token, line")
    # New content under an erased id stays erased even if it loses that id.
    erasures.add_bars(transaction, (digest for (digest,) in session.fetch_rows("select digest from tombstones")))
    for key_contract in other_contracts:
        # Under the same `id` the first test has found every valid record, since each has an id.
        has_same_id = bool(contract.id_paths) and key_contract.id_paths == contract.id_paths
        add_barred_lines(
            _read_staged_content(staged, contract, include_valid=not has_same_id), key_contract, "part, ordinal"
        )
    if not session.fetch_value("select count(*) from tombstones"):
        return staged
    return _apply_tombstones(transaction, session, staged)


def _create_barred_hashes(
    transaction: Transaction, session: DuckDBSession, index_file: Path, contract: Contract
) -> bool:
    """Create the table `barred_hashes` from `index_file`, which has the hashes of `contract`. Return False if empty."""
    catalog, secret = transaction.catalog, transaction.repository.ledger.secret
    with pq.ParquetFile(index_file) as index:
        hash_arrays = (column for batch in index.iter_batches(columns=_HASH_COLUMNS) for column in batch.columns)
        hash_count = index.metadata.num_rows * len(_HASH_COLUMNS)
        barred_hashes = set(erasures.find_barred_hashes(catalog, secret, contract, hash_arrays, hash_count))
    session.execute("create or replace temp table barred_hashes (plain_hash blob)")
    session.insert_rows("barred_hashes", pa.table({"plain_hash": pa.array(barred_hashes, pa.binary())}))
    return bool(barred_hashes)


def _read_staged_content(staged: StagedOutput, contract: Contract, *, include_valid: bool) -> Iterator[RawBatch]:
    for is_valid, files in ((True, staged.row_files if include_valid else {}), (False, staged.quarantine_files)):
        for part, file in files.items():
            yield from make_content_batches(part, pq.read_table(file, partitioning=None), contract, is_valid=is_valid)


def delete_expired_records(
    transaction: Transaction, session: DuckDBSession, staged: StagedOutput, related_days: set[date]
) -> StagedOutput:
    """Return `staged`, of the transaction's reads, without the records that are older than the `retain` setting.

    `related_days` are the days that have earlier copies of the records.
    """
    repository, catalog = transaction.repository, transaction.catalog
    cutoff = repository.settings.check_settings.get_retention_cutoff(transaction.current_time)
    if not staged.index_file or cutoff is None:
        return staged
    reads = [*(catalog.list_reads_with_records(related_days) if related_days else ()), *transaction.reads]
    session.create_parquet_view("arriving_rows", staged.index_files)
    if all(read.effective_at >= cutoff for read in reads) and not session.fetch_value(
        "select count(*) from arriving_rows where event_time < ?", [cutoff]
    ):
        return staged
    stored_files = repository.fetch_files(catalog.list_files("index", days=related_days), staged.directory)
    read_cutoffs = [ReadCutoffs(read.token, cutoff, cutoff) for read in transaction.reads]
    if not _select_expired_rows(session, stored_files, reads, read_cutoffs):
        return staged
    days = session.fetch_rows("select distinct day from tombstones join reads using (token)")
    expirations.record_cutoffs(transaction, {day: cutoff for (day,) in days})
    return _apply_tombstones(transaction, session, staged)


def reapply_deletions(transaction: Transaction, staged: StagedOutput, day: date, reads: Sequence[Read]) -> StagedOutput:
    """Return `staged`, which reproduces the committed `reads` of `day`, without what has been erased or has expired."""
    repository, catalog = transaction.repository, transaction.catalog
    with open_session() as session:
        contract, _ = catalog.contracts[reads[0].contract_sha256]
        staged = _delete_barred_records(transaction, session, staged, contract, {})
        read_cutoffs = expirations.list_applied_cutoffs(catalog.connection, repository.name, day, reads)
        if not staged.index_file or not read_cutoffs:
            return staged
        days, intact_files = {day, *catalog.get_linked_days([day])}, []
        for file in catalog.list_files("index", days=days, all_epochs=True):
            if (file.identity_epoch or 0) == catalog.get_identity_epoch(reads[0].commit):
                with suppress(DamagedFileError):
                    intact_files += repository.fetch_files([file], staged.directory)
        session.create_parquet_view("arriving_rows", staged.index_files)
        if not _select_expired_rows(session, intact_files, catalog.list_reads_with_records(days), read_cutoffs):
            return staged
        return _apply_tombstones(transaction, session, staged)


def _select_expired_rows(
    session: DuckDBSession, stored_files: Sequence[Path], reads: Sequence[Read], read_cutoffs: Sequence[ReadCutoffs]
) -> int:
    """Create the session's table `tombstones` from its `arriving_rows`, and return the number of rows in it."""
    session.create_parquet_view("stored_copies", stored_files)
    tombstones.create_reads_table(session, reads)
    schema = pa.schema(dict.fromkeys(ReadCutoffs._fields, pa.int64()))
    session.create_table("read_cutoffs", pa.Table.from_pylist([row._asdict() for row in read_cutoffs], schema))
    parameters = {"too_old_findings": encode_findings((TOO_OLD_FINDING,))}
    session.execute(load_query("deletion/content_scope"))
    return int(session.fetch_value(load_query("deletion/select_expired_arrivals"), parameters))


def _apply_tombstones(transaction: Transaction, session: DuckDBSession, staged: StagedOutput) -> StagedOutput:
    """Return `staged` without the records in the session's table `tombstones`, which is not empty."""
    assert staged.index_file
    tombstones.create_keyed_hashes_table(session, transaction.repository.ledger.secret)
    tombstoned = tombstones.write_tombstones(session, staged.index_file, staged.directory)
    assert tombstoned
    transaction.audit_counts["deleted"] = transaction.audit_counts.get("deleted", 0) + tombstoned.deleted_row_count
    return replace(
        staged,
        index_file=tombstoned.index_file,
        row_files=_delete_ordinals(staged.row_files, tombstoned.deleted_ordinals, staged.directory),
        quarantine_files=_delete_ordinals(staged.quarantine_files, tombstoned.deleted_ordinals, staged.directory),
    )


def _delete_ordinals(files: Mapping[int, Path], ordinals: Mapping[int, pa.Array], directory: Path) -> dict[int, Path]:
    """Return `files`, by part id, with each affected file rewritten, or left out if none of its rows remains."""
    remaining_files: dict[int, Path | None] = dict(files)
    for part in files.keys() & ordinals.keys():
        table = pq.read_table(files[part], partitioning=None)
        if tombstones.has_ordinals(table, ordinals[part]):
            remaining_files[part] = tombstones.write_without_ordinals(table, ordinals[part], directory)
    return {part: file for part, file in remaining_files.items() if file}
