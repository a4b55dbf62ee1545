"""Find the days that have a lookup key, without opening every day's index.

An index file has one row for each line that a commit validated. A lookup key is the first 8 bytes of the hash of a
record's id or content, and a token identifies the read (ingestion attempt), and thus the day. Key files hold only the
keys and tokens of index files. Together they *cover* every commit up to some number. The index files of later commits
are scanned directly until they are many or large enough to merge. A rewritten index file belongs to a later commit, so
a key can be in several files. Key files are derived data: if one is damaged, all are rebuilt from the index files.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import date
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from readiness.model.ledger_rows import DataFile, FileKind
from readiness.model.read import generate_token
from readiness.storage import key_cache
from readiness.storage.catalog import CatalogReader
from readiness.storage.checksums import DamagedFileError, has_checksum
from readiness.storage.duckdb_session import DuckDBSession
from readiness.storage.key_files import KEY_SCHEMA, KeyFileReader, write_key_file
from readiness.storage.layout_queries import get_days_by_token
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import Transaction

_INDEX_TO_KEY_SIZE_RATIO = 8  # Estimates the size of a key file from the size of its index files.
_KEYS_PER_SEARCH = 200_000
logger = logging.getLogger(__name__)


class KeyDays(NamedTuple):
    all_days: set[date]  # Every day that has one of the keys.
    first_days: set[date]  # For each key, the earliest day that has it.


def find_key_days(
    repository: DatasetRepository, catalog: CatalogReader, session: DuckDBSession, keys_table: str, directory: Path
) -> KeyDays:
    """Return the days that have a key from the column `key` of the session's table `keys_table`.

    If a key file is damaged, this reads the index files instead, and `merge_key_files` rebuilds it if it is called
    with the same session.
    """
    key_files = catalog.list_files("keys")
    key_cache.delete_other_copies(repository, key_files)
    index_files = catalog.list_files("index", after_commit=_get_last_covered_commit(key_files))
    if not key_files and not index_files:
        return KeyDays(set(), set())
    try:
        _create_key_matches(repository, session, key_files, keys_table, directory)
    except DamagedFileError as error:
        logger.warning("Reading every index file of %s, because %s", repository.name, str(error).splitlines()[0])
        session.execute("set variable has_damaged_key_file = true")
        _create_key_matches(repository, session, [], keys_table, directory)
        index_files = catalog.list_files("index")
    _insert_scanned_matches(session, repository.fetch_files(index_files, directory), keys_table)
    return _get_days_of_matches(catalog, session)


def merge_key_files(transaction: Transaction, session: DuckDBSession, directory: Path) -> None:
    """Merge the uncovered index files, if they are many or large. Call this after adding the commit's index files.

    They are merged with the key files of about their size, so that a key is rarely rewritten.
    """
    if session.fetch_value("select getvariable('has_damaged_key_file')"):
        rebuild_key_files(transaction, session, directory)
        return
    key_files, tuning = _list_live_files(transaction, "keys"), transaction.repository.ledger.tuning
    index_files = _list_live_files(transaction, "index", after_commit=_get_last_covered_commit(key_files))
    index_bytes = sum(file.size_bytes for file in index_files)
    merged_files = [file for file in key_files if not _is_sorted(file)]
    unsorted_bytes = sum(file.size_bytes for file in merged_files)
    if (
        len(index_files) <= tuning.max_unmerged_index_files
        and index_bytes + unsorted_bytes <= tuning.max_unmerged_index_bytes
    ):
        return
    merged_bytes = index_bytes // _INDEX_TO_KEY_SIZE_RATIO + unsorted_bytes
    for key_file in sorted(filter(_is_sorted, key_files), key=attrgetter("size_bytes")):
        if key_file.size_bytes > 2 * merged_bytes:
            break
        merged_files.append(key_file)
        merged_bytes += key_file.size_bytes
    try:
        key_paths = _fetch_files(transaction, merged_files, directory)
    except DamagedFileError:
        rebuild_key_files(transaction, session, directory)
        return
    _remove_files(transaction, merged_files)
    _add_merged_file(transaction, session, key_paths, index_files, directory)


def rebuild_key_files(transaction: Transaction, session: DuckDBSession, directory: Path) -> None:
    """Replace all key files with one that is built from the index files. Call this after adding the commit's own."""
    _remove_files(transaction, _list_live_files(transaction, "keys"))
    _add_merged_file(transaction, session, [], _list_live_files(transaction, "index"), directory)


def replace_keys(transaction: Transaction, session: DuckDBSession, table_name: str, directory: Path) -> None:
    """Rewrite each key file that has a `key` of the session's table `table_name`, with that row's `new_key`.

    If a key file is damaged, all are removed, and a later ingest rebuilds them.
    """
    repository, key_files = transaction.repository, _list_live_files(transaction, "keys")
    changed_files = {}
    try:
        for file in key_files:
            if file not in transaction.added_files:
                _create_key_matches(repository, session, [file], table_name, directory)
                if not session.fetch_value("select count(*) from key_matches"):
                    continue
            changed_files[file] = _fetch_files(transaction, [file], directory)
    except DamagedFileError:
        _remove_files(transaction, key_files)
    else:
        query = f"""select coalesce(new_key, key) as key, token
                    from stored_keys left join (select distinct key, new_key from {table_name}) using (key)"""
        for file, paths in changed_files.items():
            session.create_parquet_view("stored_keys", paths, KEY_SCHEMA)
            _add_key_file(transaction, session, query, _get_last_covered_commit([file]), directory)
        _remove_files(transaction, changed_files)
    key_cache.delete_other_copies(repository, _list_live_files(transaction, "keys"))


def _is_sorted(key_file: DataFile) -> bool:
    """Return False for a key file of storage format 1, which is verified and scanned whole."""
    return key_file.footer_sha256 is not None


def _get_last_covered_commit(key_files: Iterable[DataFile]) -> int:
    """A key file covers up to the commit `part`. Without one it covers its own commit, unless it is of format 1."""
    commits = (
        file.part if file.part is not None else file.commit if _is_sorted(file) else file.commit - 1
        for file in key_files
    )
    return max(commits, default=0)


def _create_key_matches(
    repository: DatasetRepository, session: DuckDBSession, files: Sequence[DataFile], keys_table: str, directory: Path
) -> None:
    """Create the table `key_matches` from the rows of the key files `files` whose key is in `keys_table`."""
    session.execute("create or replace table key_matches (key bigint, token bigint)")
    unsorted_paths = [_fetch_key_file(repository, file, directory) for file in files if not _is_sorted(file)]
    _insert_scanned_matches(session, unsorted_paths, keys_table)
    if not (sorted_files := list(filter(_is_sorted, files))):
        return
    session.execute(
        f"""create or replace temp table search_keys as
            select key, (row_number() over (order by key) - 1) // {_KEYS_PER_SEARCH} as batch from {keys_table}"""
    )
    try:
        _search_files(session, {file: key_cache.get_local_path(repository, file) for file in sorted_files})
    except DamagedFileError:  # The stored file may be intact, and only its cached copy missing or damaged.
        _search_files(session, {file: _fetch_key_file(repository, file, directory) for file in sorted_files})
    session.execute("drop table search_keys")


def _search_files(session: DuckDBSession, local_paths: Mapping[DataFile, Path]) -> None:
    """Insert into `key_matches` the rows of sorted key files whose key is in the table `search_keys`."""
    with ExitStack() as stack:
        readers = [stack.enter_context(closing(KeyFileReader(file, path))) for file, path in local_paths.items()]
        for (batch,) in session.fetch_rows("select distinct batch from search_keys"):
            sql = f"select distinct key from search_keys where batch = {batch:d} order by key"
            keys = session.fetch_table(sql)["key"].combine_chunks()
            for reader in readers:
                for rows in reader.find_rows(keys):
                    session.insert_rows("key_matches", rows)


def _insert_scanned_matches(session: DuckDBSession, paths: Sequence[Path], keys_table: str) -> None:
    if paths:
        session.create_parquet_view("stored_keys", paths, KEY_SCHEMA)
        session.execute(
            f"insert into key_matches select key, token from stored_keys where key in (select key from {keys_table})"
        )


def _get_days_of_matches(catalog: CatalogReader, session: DuckDBSession) -> KeyDays:
    tokens = [token for (token,) in session.fetch_rows("select distinct token from key_matches")]
    days_by_token = get_days_by_token(catalog, tokens) if tokens else {}
    first_days = all_days = set(days_by_token.values())
    if len(all_days) > 1:
        session.create_table(
            "token_days", pa.table({"token": list(days_by_token), "day": list(days_by_token.values())})
        )
        rows = session.fetch_rows(
            "select distinct min(day) from key_matches join token_days using (token) group by key"
        )
        first_days = {day for (day,) in rows}
        session.execute("drop table token_days")
    session.execute("drop table key_matches")
    return KeyDays(all_days, set(first_days))


def _fetch_key_file(repository: DatasetRepository, file: DataFile, directory: Path) -> Path:
    """Return a local copy of `file` that was verified whole."""
    local_path = key_cache.get_local_path(repository, file)
    if not (local_path.exists() and has_checksum(local_path, file)):
        (local_path,) = repository.fetch_files([file], directory)
        key_cache.store_copy(repository, file, local_path)
    return local_path


def _list_live_files(transaction: Transaction, kind: FileKind, after_commit: int = 0) -> list[DataFile]:
    """Return the files of `kind` as they will be after the transaction."""
    removed_paths = {file.path for file in transaction.removed_files}
    stored_files = transaction.catalog.list_files(kind, after_commit=after_commit)
    if kind == "index" and transaction.changes_identity:  # They have the keys of the epoch that it ends.
        stored_files = []
    added_files = [file for file in transaction.added_files if file.kind == kind]
    return [file for file in stored_files if file.path not in removed_paths] + added_files


def _fetch_files(transaction: Transaction, files: Iterable[DataFile], directory: Path) -> list[Path]:
    """Return a verified local path for each of `files`, which are stored or staged."""
    repository, paths = transaction.repository, []
    for file in files:
        if file in transaction.added_files:
            paths.append(transaction.added_files[file])
        elif file.kind == "keys":
            paths.append(_fetch_key_file(repository, file, directory))
        else:
            paths += repository.fetch_files([file], directory)
    return paths


def _remove_files(transaction: Transaction, files: Iterable[DataFile]) -> None:
    for file in files:
        if not transaction.added_files.pop(file, None):
            transaction.removed_files.append(file)


def _add_merged_file(
    transaction: Transaction,
    session: DuckDBSession,
    key_paths: Sequence[Path],
    index_files: Sequence[DataFile],
    directory: Path,
) -> None:
    session.create_parquet_view("stored_keys", key_paths, KEY_SCHEMA)
    session.create_parquet_view("uncovered_index_rows", _fetch_files(transaction, index_files, directory))
    query = "from stored_keys union all select key, token from uncovered_index_rows"
    covers_own_commit = any(file in transaction.added_files for file in index_files)
    _add_key_file(
        transaction, session, query, None if covers_own_commit else transaction.catalog.head_commit, directory
    )


def _add_key_file(
    transaction: Transaction, session: DuckDBSession, query: str, last_covered_commit: int | None, directory: Path
) -> None:
    """Add the rows of `query` as a key file. Without `last_covered_commit`, it covers the transaction's commit too."""
    path = directory / f"keys-{generate_token()}.parquet"
    sort_size = transaction.repository.ledger.tuning.key_sort_size
    footer_sha256 = write_key_file(_sort_by_key_range(session, query, sort_size), path)
    transaction.add_file(path, "keys", None, last_covered_commit, footer_sha256=footer_sha256)
    key_cache.store_copy(transaction.repository, next(reversed(transaction.added_files)), path)


def _sort_by_key_range(session: DuckDBSession, query: str, sort_size: int) -> Iterator[pa.RecordBatch]:
    """Sort about `sort_size` rows at a time, since DuckDB runs out of memory on one large sort. Keys are uniform."""
    range_count = session.fetch_value(f"select count(*) from ({query})") // sort_size + 1
    bounds = [(index << 64) // range_count - (1 << 63) for index in range(range_count + 1)]
    for first_key, end_key in pairwise(bounds):
        in_range = f"key between '{first_key:d}'::bigint and '{end_key - 1:d}'::bigint"
        yield from session.fetch_batches(f"from ({query}) where {in_range} order by key, token")
