"""Find the rows files, on any day, in which a snapshot's values of a unique field occur again.

A snapshot is a view of a range of days, and a rows file holds valid records. Each day has a cache entry with a 64-bit
hash of each value, so that the other days' rows files are not read. The hash is keyed with the ledger's secret, so
that the entry confirms no guess at a value.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

import msgspec
import pyarrow as pa

from readiness.common.output_files import concatenate_tables
from readiness.contract import Contract
from readiness.model.ledger_rows import DataFile
from readiness.query.snapshot import Snapshot
from readiness.query.unique_fields import QUERY_INPUT_BYTES, get_unique_fields, read_field_values
from readiness.storage.cache_entries import CacheEntries
from readiness.storage.catalog import CatalogReader
from readiness.storage.duckdb_session import open_session
from readiness.storage.repository import DatasetRepository

_CACHE_KIND = "values"
_HASH_BYTES = 8
# By the SHA-256 of a rows file, the concatenated hashes of its values.
_DayHashes = dict[str, bytes]


def find_files_sharing_values(snapshot: Snapshot, field_name: str, *, use_cache: bool) -> list[DataFile]:
    """Return the rows files with a value that is in the snapshot's days and in at least two stored rows."""
    files, days = snapshot.catalog.list_files("rows"), set(snapshot.days)
    entries = CacheEntries(snapshot.repository, snapshot.catalog, _CACHE_KIND) if use_cache else None
    file_indexes = {file.path: index for index, file in enumerate(files)}

    def scan_hashes(selected_files: Iterable[DataFile]) -> Iterator[pa.Table]:
        for day_files in _group_by_day(selected_files):
            day_hashes = _load_day_hashes(snapshot.repository, field_name, day_files, entries)
            for file in day_files:
                content = day_hashes[file.sha256]
                hashes = pa.Array.from_buffers(pa.int64(), len(content) // _HASH_BYTES, [None, pa.py_buffer(content)])
                indexes = pa.repeat(pa.scalar(file_indexes[file.path], pa.int32()), len(hashes))
                yield pa.table({"file_index": indexes, "value_hash": hashes})

    with open_session() as session:
        session.execute("create table value_hashes (file_index integer, value_hash bigint)")
        for table in concatenate_tables(scan_hashes(file for file in files if file.day in days), QUERY_INPUT_BYTES):
            session.insert_rows("value_hashes", table)
        # Only the matches of the other days are stored, so memory does not grow with them.
        for table in concatenate_tables(scan_hashes(file for file in files if file.day not in days), QUERY_INPUT_BYTES):
            session.connection.register("other_hashes", table.combine_chunks())
            session.execute("insert into value_hashes from other_hashes semi join value_hashes using (value_hash)")
        rows = session.fetch_rows(
            """select distinct file_index from value_hashes
               where value_hash in (select value_hash from value_hashes group by all having count(*) > 1) order by 1"""
        )
    if entries:
        entries.evict_entries(len({file.day for file in files}) * len(get_unique_fields(snapshot.contract)))
    return [files[index] for (index,) in rows]


def list_wrong_hash_entries(repository: DatasetRepository, catalog: CatalogReader, contract: Contract) -> list[str]:
    """Return the path of each cache entry, of any day, that differs from the hashes of its rows files' values."""
    entries, paths = CacheEntries(repository, catalog, _CACHE_KIND), []
    for field_name in get_unique_fields(contract):
        for files in _group_by_day(catalog.list_files("rows")):
            name = _get_entry_name(field_name, files[0].day)
            cached_hashes = _read_entry(entries, name)
            cached_files = (file for file in files if file.sha256 in cached_hashes)
            if any(cached_hashes[file.sha256] != _hash_values(repository, field_name, file) for file in cached_files):
                paths.append(str(entries.get_path(name)))
    return paths


def _group_by_day(files: Iterable[DataFile]) -> Iterable[list[DataFile]]:
    files_by_day = defaultdict(list)
    for file in files:
        files_by_day[file.day].append(file)
    return files_by_day.values()


def _get_entry_name(field_name: str, day: date | None) -> str:
    return f"{day}.{hashlib.sha256(field_name.encode()).hexdigest()[:8]}"


def _read_entry(entries: CacheEntries, name: str) -> _DayHashes:
    payload = entries.read_payload(name)
    return msgspec.msgpack.decode(payload, type=_DayHashes) if payload else {}


def _load_day_hashes(
    repository: DatasetRepository, field_name: str, files: list[DataFile], entries: CacheEntries | None
) -> _DayHashes:
    """Return the hashes of `files`, which are all the rows files of one day, and bring the day's entry up to date."""
    name = _get_entry_name(field_name, files[0].day)
    cached_hashes = _read_entry(entries, name) if entries else {}
    hashes = {
        file.sha256: cached_hashes[file.sha256]
        if file.sha256 in cached_hashes
        else _hash_values(repository, field_name, file)
        for file in files
    }
    if entries and hashes.keys() != cached_hashes.keys():
        entries.write_payload(name, msgspec.msgpack.encode(hashes))
    return hashes


def _hash_values(repository: DatasetRepository, field_name: str, file: DataFile) -> bytes:
    rows = read_field_values(field_name, pa.BufferReader(repository.read_bytes(file)))
    keyed_hash, hashes = hashlib.blake2b(key=repository.ledger.secret, digest_size=_HASH_BYTES), []
    for value in rows["value"].cast(pa.binary()).to_pylist():
        value_hash = keyed_hash.copy()
        value_hash.update(value)
        hashes.append(value_hash.digest())
    return b"".join(hashes)
