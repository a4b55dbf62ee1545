"""The lookup of ids in key files: merging, coverage, damage and the cache for S3."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readiness.model.index import get_lookup_keys, hash_ids
from readiness.model.ledger_rows import CommitMetadata, DataFile
from readiness.storage import key_index
from readiness.storage.checksums import DamagedFileError
from readiness.storage.duckdb_session import open_session
from readiness.storage.key_files import KeyFileReader, write_key_file
from readiness.storage.transaction import open_transaction
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, make_record


def compute_keys(*record_ids):
    return get_lookup_keys(hash_ids(list(record_ids)))


def list_files(workspace, kind):
    with workspace.events.context.repository.read_catalog() as catalog:
        return catalog.list_files(kind)


def get_path(workspace, file):
    return workspace.directory / ".readiness" / file.path


def ingest_ids(workspace, day, *record_ids, n=1):
    workspace.append_log(day, *(make_record(record_id, n) for record_id in record_ids))
    workspace.ingest_without_report(day)


def find_days(workspace, *record_ids):
    """Return all days and the first days of the ids, as sets of text."""
    repository = workspace.events.context.repository
    with repository.read_catalog() as catalog, open_session() as session, repository.open_staging_directory() as path:
        session.create_table("keys", pa.table({"key": compute_keys(*record_ids)}))
        key_days = key_index.find_key_days(repository, catalog, session, "keys", path)
    return tuple(set(map(date.isoformat, days)) for days in key_days)


def replace_key(workspace, record_id, new_id):
    repository = workspace.events.context.repository
    with (
        repository.open_staging_directory() as directory,
        open_transaction(repository, "erase", CommitMetadata()) as transaction,
        open_session() as session,
    ):
        session.create_table("changes", pa.table({"key": compute_keys(record_id), "new_key": compute_keys(new_id)}))
        key_index.replace_keys(transaction, session, "changes", directory)


def write_sorted_keys(path, keys):
    batch = pa.record_batch({"key": keys, "token": [key % 3 for key in keys]})
    footer_sha256 = write_key_file([batch], path)
    return DataFile(path.name, 1, None, "keys", None, "", 0, path.stat().st_size, "", footer_sha256)


def search_file(file, path, keys):
    reader = KeyFileReader(file, path)
    try:
        return [tuple(row.values()) for rows in reader.find_rows(pa.array(keys)) for row in rows.to_pylist()]
    finally:
        reader.close()


def test_search_finds_keys_at_row_group_boundaries(tmp_path):
    path = tmp_path / "keys.parquet"
    file = write_sorted_keys(path, sorted([*range(-30_000, 30_000, 2), 4, 4]))
    assert pq.read_metadata(path).num_row_groups == 3
    keys = [-30_001, -30_000, -10_002, -10_001, -10_000, 4, 9998, 10_000, 29_998, 30_000]
    assert search_file(file, path, keys) == [(key, key % 3) for key in keys if key % 2 == 0 and key < 30_000]


def test_no_flipped_bit_changes_a_search_result(tmp_path):
    path, keys = tmp_path / "keys.parquet", [-5, 1, 2**40]
    file, content = write_sorted_keys(path, keys), path.read_bytes()
    footer_offset = len(content) - 8 - pq.read_metadata(path).serialized_size
    for bit_index in [*range(footer_offset * 8), *range(footer_offset * 8, len(content) * 8, 61)]:
        damaged_content = bytearray(content)
        damaged_content[bit_index // 8] ^= 1 << bit_index % 8
        path.write_bytes(damaged_content)
        try:
            assert search_file(file, path, keys) == [(key, key % 3) for key in keys]
        except DamagedFileError:
            continue


def test_search_reads_only_the_row_groups_that_can_have_a_key(tmp_path):
    path = tmp_path / "keys.parquet"
    file, content = write_sorted_keys(path, list(range(20_000))), bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    assert search_file(file, path, [15_000]) == [(15_000, 0)]
    with pytest.raises(DamagedFileError):
        search_file(file, path, [5000])


@pytest.mark.parametrize("max_bytes", [0, 1 << 20])
def test_first_days_are_the_earliest_day_of_each_key(workspace, max_bytes):
    workspace.set_tuning(max_unmerged_index_bytes=max_bytes)
    ingest_ids(workspace, THIRD_DAY, "a", "b", "c")
    ingest_ids(workspace, DAY, "a")
    ingest_ids(workspace, NEXT_DAY, "a", "d")
    assert find_days(workspace, "a", "b") == ({DAY, NEXT_DAY, THIRD_DAY}, {DAY, THIRD_DAY})
    assert find_days(workspace, "d", "unknown") == ({NEXT_DAY}, {NEXT_DAY})
    assert find_days(workspace, "unknown") == (set(), set())


def test_large_index_is_merged_by_its_own_commit_and_not_read_again(workspace):
    workspace.set_tuning(max_unmerged_index_bytes=10_000)
    ingest_ids(workspace, DAY, *map(str, range(300)))
    (key_file,), (index_file,) = list_files(workspace, "keys"), list_files(workspace, "index")
    assert pq.read_table(get_path(workspace, key_file))["key"].to_pylist() == sorted(
        compute_keys(*map(str, range(300))).to_pylist()
    )
    get_path(workspace, index_file).unlink()
    ingest_ids(workspace, NEXT_DAY, "new")
    assert workspace.events.report(day=NEXT_DAY).counts.kept == 1
    assert find_days(workspace, "7") == ({DAY}, {DAY})


@pytest.mark.parametrize("damage", ["deleted", "page", "footer"])
def test_damaged_key_file_hides_no_conflict_and_is_rebuilt(workspace, damage):
    workspace.set_tuning(max_unmerged_index_bytes=10_000)
    ingest_ids(workspace, DAY, *map(str, range(300)))
    (key_file,) = list_files(workspace, "keys")
    path = get_path(workspace, key_file)
    content = bytearray(path.read_bytes())
    path.unlink()
    if damage != "deleted":
        content[1000 if damage == "page" else -100] ^= 1
        path.write_bytes(content)
    assert workspace.events.explain("7").status == "kept"
    ingest_ids(workspace, NEXT_DAY, "7", n=2)
    assert workspace.events.report(day=NEXT_DAY).counts.conflict_groups == 1
    assert key_file not in list_files(workspace, "keys")
    assert workspace.project.verify().problems == []
    assert find_days(workspace, "7", "8") == ({DAY, NEXT_DAY}, {DAY})


def test_ingest_without_new_records_rebuilds_a_lost_key_file(workspace):
    workspace.set_tuning(max_unmerged_index_bytes=0)
    ingest_ids(workspace, DAY, "a")
    get_path(workspace, list_files(workspace, "keys")[0]).unlink()
    assert workspace.project.verify().problems
    workspace.ingest(None)
    assert workspace.project.verify().problems == []
    assert find_days(workspace, "a") == ({DAY}, {DAY})


def test_rewritten_key_file_covers_no_later_commit(workspace):
    workspace.set_tuning(max_unmerged_index_bytes=10_000)
    ingest_ids(workspace, DAY, *map(str, range(300)))
    ingest_ids(workspace, NEXT_DAY, "uncovered")
    replace_key(workspace, "7", "replacement")
    assert find_days(workspace, "7") == (set(), set())
    assert find_days(workspace, "replacement") == ({DAY}, {DAY})
    assert find_days(workspace, "uncovered") == ({NEXT_DAY}, {NEXT_DAY})


def test_unsorted_key_file_of_format_1_is_searched_and_then_replaced(workspace):
    ingest_ids(workspace, DAY, "a", "b", "c")
    repository, (index_file,) = workspace.events.context.repository, list_files(workspace, "index")
    with (
        repository.open_staging_directory() as directory,
        open_transaction(repository, "ingest", CommitMetadata()) as transaction,
    ):
        rows = pq.read_table(get_path(workspace, index_file), columns=["key", "token"])
        pq.write_table(rows.sort_by([("key", "descending")]), directory / "keys.parquet")
        transaction.add_file(directory / "keys.parquet", "keys", None)
    assert find_days(workspace, "b") == ({DAY}, {DAY})
    workspace.set_tuning(max_unmerged_index_files=0)
    ingest_ids(workspace, NEXT_DAY, "d")
    assert [bool(file.footer_sha256) for file in list_files(workspace, "keys")] == [True]
    assert find_days(workspace, "a", "d") == ({DAY, NEXT_DAY}, {DAY, NEXT_DAY})


def test_key_files_on_s3_are_cached_until_another_machine_erases_a_record(tmp_path, s3, monkeypatch):
    s3_settings, filesystem, bucket = s3
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    workspace = Workspace(tmp_path / "project", s3=s3_settings, storage=f"s3://{bucket}/ledger")
    workspace.set_tuning(max_unmerged_index_bytes=0)
    ingest_ids(workspace, DAY, "a", "b")
    (cached_path,), (key_file,) = tmp_path.glob("first/**/keys-*"), list_files(workspace, "keys")

    cached_path.write_bytes(b"damaged")
    assert find_days(workspace, "a") == ({DAY}, {DAY})
    filesystem.move(f"{bucket}/ledger/{key_file.path}", f"{bucket}/moved")
    with open_session() as session:  # The stored file is absent, so this search can only have used the cache.
        repository = workspace.events.context.repository
        session.create_table("keys", pa.table({"key": compute_keys("a")}))
        with repository.read_catalog() as catalog:
            assert key_index.find_key_days(repository, catalog, session, "keys", tmp_path / "absent").all_days
    filesystem.move(f"{bucket}/moved", f"{bucket}/ledger/{key_file.path}")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    replace_key(workspace, "a", "replacement")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    assert find_days(workspace, "b") == ({DAY}, {DAY})
    (cached_path,) = tmp_path.glob("first/**/keys-*")
    assert set(pq.read_table(cached_path)["key"].to_pylist()) == set(compute_keys("b", "replacement").to_pylist())
