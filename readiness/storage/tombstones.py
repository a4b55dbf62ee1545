"""Rewrite files without deleted records. An index row stays as a tombstone, without its id, time and findings.

An index file has one row for each validated line, whose `token` identifies its read (one attempt to read a source). The
content is in a `rows` file (valid records) or a `quarantine` file (rejected lines): `part` is that file's id, and
`ordinal` identifies the row in it. An expired tombstone keeps its hashes, and an erased one gets keyed hashes (HMACs).

A caller creates the DuckDB table `tombstones`, with one row for each index row to delete and at least the columns
`token`, `line`, `id_hash`, `digest`, `exact_digest`, `reason` (`erased` or `expired`) and `findings` (those that the
tombstone keeps). It then calls `create_keyed_hashes_table` once, and `write_tombstones` for each index file.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from readiness.model.read import Read, generate_token
from readiness.storage.duckdb_session import DuckDBSession, load_query
from readiness.storage.erasures import compute_keyed_hash
from readiness.storage.index_files import write_index_file
from readiness.validation.parquet_encoding import encode_parquet

_READS_SCHEMA = pa.schema(
    {
        "token": pa.int64(),
        "read": pa.int64(),
        "day": pa.date32(),
        "source_id": pa.int64(),
        "source_generation_id": pa.int64(),
        "idempotency_key": pa.string(),
        "contract_sha256": pa.string(),
        "effective_at": pa.int64(),
    }
)


@dataclass(frozen=True)
class TombstonedIndex:
    index_file: Path
    deleted_row_count: int
    deleted_ordinals: dict[int, pa.Array]  # By part id, the ordinals to delete from its rows and quarantine files.


def create_reads_table(session: DuckDBSession, reads: Iterable[Read]) -> None:
    """Create or replace the table `reads`, which the queries in `sql/deletion` join to index rows by `token`."""
    distinct_reads = {read.token: read for read in reads}.values()
    attributes = ["id" if name == "read" else name for name in _READS_SCHEMA.names]
    columns = [[getattr(read, attribute) for read in distinct_reads] for attribute in attributes]
    session.execute("drop table if exists reads")
    session.create_table("reads", pa.table(columns, _READS_SCHEMA))


def create_keyed_hashes_table(session: DuckDBSession, secret: bytes, table_name: str = "tombstones") -> None:
    """Create or replace the table `keyed_hashes`, for the id hashes and digests of the erased rows of `table_name`."""
    plain_hashes = session.fetch_table(
        f"""select distinct plain_hash
           from (select unnest([id_hash, digest, exact_digest]) as plain_hash from {table_name} where reason = 'erased')
           where plain_hash <> ''"""
    )
    session.execute("create or replace temp table keyed_hashes (plain_hash blob, keyed_hash blob, new_key bigint)")
    for batch in plain_hashes.to_batches():
        keyed_hashes = [compute_keyed_hash(secret, plain_hash) for plain_hash in batch["plain_hash"].to_pylist()]
        keys = [int.from_bytes(keyed_hash[:8], "little", signed=True) for keyed_hash in keyed_hashes]
        columns = {"keyed_hash": pa.array(keyed_hashes, pa.binary()), "new_key": pa.array(keys, pa.int64())}
        session.insert_rows("keyed_hashes", pa.table({"plain_hash": batch["plain_hash"], **columns}))


def write_tombstones(session: DuckDBSession, index_file: Path, directory: Path) -> TombstonedIndex | None:
    """Rewrite `index_file` with the session's `tombstones` in place of its rows. Return None if it has none of them."""
    session.create_parquet_view("index_rows", [index_file])
    session.execute(load_query("deletion/select_rows_to_delete"))
    if not (deleted_row_count := session.fetch_value("select count(*) from rows_to_delete")):
        return None
    output_file = write_index_file(session.fetch_batches(load_query("deletion/apply_tombstones")), directory)
    parts, ordinals = session.fetch_table("select part, list(ordinal) from rows_to_delete group by part").columns
    deleted_ordinals = {part.as_py(): values.values for part, values in zip(parts, ordinals, strict=True)}
    return TombstonedIndex(output_file, deleted_row_count, deleted_ordinals)


def has_ordinals(table: pa.Table, ordinals: pa.Array) -> bool:
    return bool(pc.any(pc.is_in(table["_rd_ordinal"], ordinals)).as_py())


def write_without_ordinals(table: pa.Table, ordinals: pa.Array, directory: Path) -> Path | None:
    """Write the content of a rows or quarantine file without those rows. Return None if no row remains."""
    remaining_rows = table.filter(pc.invert(pc.is_in(table["_rd_ordinal"], ordinals)))
    if not remaining_rows:
        return None
    output_file = directory / f"{generate_token()}.parquet"
    output_file.write_bytes(encode_parquet(remaining_rows))
    return output_file
