"""The table `erasures`, which bars erased records from being stored again, and the keyed hashes that stand for them.

A plain hash is a record's `id_hash` or its `digest` (the hash of its content). Anyone can test a guess against one, so
an erased record keeps only keyed hashes: HMACs of its plain hashes under the ledger's secret, which is in the catalog
database and not in the Parquet files. A bar is a keyed hash with the first 32 bits of its plain hash, as a filter.

Equal text in different `id` fields is not the same id. The bar of an id hash therefore also covers an *id scope*, which
is empty for the dataset's first `id`.
"""

import hmac
import json
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Text, cast, select

from readiness.config.format_settings import FormatSettings
from readiness.contract import Contract
from readiness.model.index import encode_canonical
from readiness.storage.tables import commits, day_invalidations, erasures, is_in, reads

if TYPE_CHECKING:
    from readiness.storage.catalog import CatalogReader
    from readiness.storage.transaction import Transaction

_PREFIX_BYTES = 4
_ID_HASH_BYTES = 16
_HASHES_PER_QUERY = 10_000


def compute_keyed_hash(secret: bytes, value: bytes) -> bytes:
    """Return the HMAC-SHA-256 of an id hash or a digest, truncated to the same length."""
    return hmac.digest(secret, value, "sha256")[: len(value)]


def add_bars(transaction: Transaction, plain_hashes: Iterable[bytes]) -> None:
    """Add a row to `transaction` for each of `plain_hashes` that is not barred yet."""
    secret, rows = transaction.repository.ledger.secret, transaction.extra_rows[erasures]
    added_hmacs, id_scope = {row["hmac"] for row in rows}, _get_id_scope(transaction.catalog, transaction.contract)
    for chunk in batched(plain_hashes, _HASHES_PER_QUERY, strict=False):
        for plain_hash in set(chunk) - _select_barred(transaction.catalog, secret, id_scope, chunk):
            if (keyed_hash := _compute_bar(secret, id_scope, plain_hash)) not in added_hmacs:
                added_hmacs.add(keyed_hash)
                rows.append({"prefix": _get_prefix(plain_hash), "hmac": keyed_hash})


def has_bars(catalog: CatalogReader) -> bool:
    return bool(_list_prefixes(catalog, limit=1))


def list_barring_contracts(catalog: CatalogReader) -> list[Contract]:
    """Return the contracts that were in force at a commit which added a bar."""
    barring_commits = select(erasures.c.commit).where(erasures.c.dataset == catalog.dataset_name)
    statement = select(commits.c.contract_sha256).where(
        commits.c.commit.in_(barring_commits), commits.c.commit <= catalog.max_commit
    )
    return [catalog.contracts[sha256][0] for sha256 in sorted(catalog.connection.scalars(statement.distinct()))]


def list_erased_typings(catalog: CatalogReader) -> list[tuple[Contract, FormatSettings]]:
    """Return the contracts and format settings that a day had been read with when records were erased from it."""
    erase_commits = select(commits.c.commit).where(
        commits.c.dataset == catalog.dataset_name, commits.c.action == "erase"
    )
    erased_days = day_invalidations.c
    statement = (
        select(reads.c.contract_sha256, cast(reads.c.format_settings, Text))  # PostgreSQL cannot compare `json`.
        .join(day_invalidations, (erased_days.day == reads.c.day) & (erased_days.commit > reads.c.commit))
        .where(reads.c.dataset == catalog.dataset_name, erased_days.dataset == catalog.dataset_name)
        .where(erased_days.commit.in_(erase_commits))
    )
    return [
        (catalog.contracts[sha256][0], FormatSettings.from_stored(json.loads(settings or "null")))
        for sha256, settings in catalog.connection.execute(statement.distinct())
    ]


def find_barred_hashes(
    catalog: CatalogReader, secret: bytes, contract: Contract, hash_arrays: Iterable[pa.Array], hash_count: int
) -> Iterator[bytes]:
    """Yield the barred ones among about `hash_count` plain hashes under `contract`, in fixed-size binary arrays.

    The cost follows `hash_count`: if there are more bars than that, the database's index is the filter.
    """
    prefixes = pa.array(_list_prefixes(catalog, limit=hash_count + 1), pa.uint32())
    id_scope = _get_id_scope(catalog, contract)
    for hashes in hash_arrays:
        candidates = hashes.drop_null()
        if len(prefixes) <= hash_count:
            candidate_prefixes = pc.binary_slice(candidates, 0, _PREFIX_BYTES).view(pa.uint32())
            candidates = candidates.filter(pc.is_in(candidate_prefixes, prefixes))
        for chunk in batched(candidates.to_pylist(), _HASHES_PER_QUERY, strict=False):
            yield from _select_barred(catalog, secret, id_scope, chunk)


def _get_id_scope(catalog: CatalogReader, contract: Contract) -> bytes:
    is_first_id = all(first.id_paths == contract.id_paths for first in catalog.epoch_contracts[:1])
    return b"" if is_first_id else encode_canonical(contract.id_paths)


def _compute_bar(secret: bytes, id_scope: bytes, plain_hash: bytes) -> str:
    message = plain_hash + id_scope if len(plain_hash) == _ID_HASH_BYTES else plain_hash
    return compute_keyed_hash(secret, message)[: len(plain_hash)].hex()


def _get_prefix(plain_hash: bytes) -> int:
    return int.from_bytes(plain_hash[:_PREFIX_BYTES], "little")


def _list_prefixes(catalog: CatalogReader, limit: int) -> list[int]:
    statement = select(erasures.c.prefix).where(erasures.c.dataset == catalog.dataset_name).limit(limit)
    return list(catalog.connection.scalars(statement))


def _select_barred(
    catalog: CatalogReader, secret: bytes, id_scope: bytes, plain_hashes: tuple[bytes, ...]
) -> set[bytes]:
    statement = select(erasures.c.hmac).where(
        erasures.c.dataset == catalog.dataset_name, is_in(erasures.c.prefix, set(map(_get_prefix, plain_hashes)))
    )
    if not (hmacs := set(catalog.connection.scalars(statement))):
        return set()
    return {plain_hash for plain_hash in plain_hashes if _compute_bar(secret, id_scope, plain_hash) in hmacs}
