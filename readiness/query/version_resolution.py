"""The stages of status resolution for records under a contract's `duplicates`. Each is a file in `sql/versions/`.

`query.resolution` calls these functions, and defines their terms. Both of its paths end in the same two stages,
`ranked_versions` and `version_statuses`. The keys with *plain versions*, whose index rows are each a separate and
available copy, reach them without the grouping stages.
"""

import math

import pyarrow as pa

from readiness.query.arrival_intervals import COPY_COLUMNS, compute_arrival_intervals
from readiness.storage.duckdb_session import DuckDBSession, load_query

_BUCKET_SIZE_FACTOR = 2  # These stages have fewer operators and narrower rows than the grouping stages.
_RESULT_COLUMNS = "row_position bigint, status text, available_at bigint"
_INTERVAL_COLUMNS = ", kept_from bigint, kept_until bigint"
_COMPARISON_COLUMNS = """record_identity, content_hash, keep_rule, version, is_deleted, is_withheld, availability_rank,
    day_position, arrival_position, version_rank"""


def resolve_plain_versions(session: DuckDBSession, candidate_ctes: str, bucket_size: int, *, history: bool) -> bool:
    """Move the keys with plain versions from `multi_version_keys` to the new table `plain_version_results`.

    Args:
        candidate_ctes: A `with` clause that defines `candidate_rows` and `merged_keys`.

    Returns:
        Whether there is such a key. If not, the table is not created.
    """
    execute = session.execute
    execute(f"create temp table plain_version_keys as {candidate_ctes} from ({_load_stage('plain_version_keys')})")
    is_past = history or session.fetch_value("select getvariable('as_of_time') < getvariable('max_timestamp')")
    if is_past:
        execute(f"delete from plain_version_keys where key in ({_load_stage('backdated_version_keys')})")
    if not session.fetch_value("select exists (from plain_version_keys)"):
        return False
    execute(
        f"""create or replace temp table multi_version_keys as
                from multi_version_keys anti join plain_version_keys using (key);
            create temp table plain_version_results ({_RESULT_COLUMNS}{_INTERVAL_COLUMNS if history else ""})"""
    )
    if not is_past:
        execute(f"insert into plain_version_results by name {_load_stage('distinct_version_results')}")
        execute("delete from plain_version_keys where latest_position is not null")
    if row_count := session.fetch_value("select sum(row_count) from plain_version_keys"):
        bucket_count = math.ceil(row_count / (_BUCKET_SIZE_FACTOR * bucket_size))
        execute(f"set variable bucket_count = {bucket_count:d}")
        execute(f"create temp table plain_version_copies as {_load_stage('plain_version_copies')}")
        for bucket in range(bucket_count):
            execute(f"insert into plain_version_results by name {_build_plain_results_query(bucket, history=history)}")
            if history:
                _insert_arrival_intervals(session, bucket)
        execute("drop table plain_version_copies")
    execute("drop table plain_version_keys")
    return True


def apply_plain_version_results(single_version_query: str) -> str:
    """Return `single_version_query` with the statuses and any intervals in `plain_version_results`."""
    query = f"with single_version_records as ({single_version_query}) {_load_stage('plain_version_records')}"
    return f"select * exclude (row_position) from ({query})"


def insert_version_statuses(session: DuckDBSession, migration_overrides_query: str) -> None:
    """Add to the table `copy_statuses` the copies in the table `all_copies` whose record is in `keep_rules`."""
    session.execute(
        f"""create or replace temp table version_copies as
            with migration_overrides as ({migration_overrides_query}) from ({_load_stage("version_copies")})"""
    )
    session.execute(
        f"""insert into copy_statuses by name
            with ranked_versions as materialized ({_load_stage("ranked_versions")})
            select * exclude ({_COMPARISON_COLUMNS}) from ({_load_stage("version_statuses")})"""
    )


def _insert_arrival_intervals(session: DuckDBSession, bucket: int) -> None:
    copies = session.fetch_table(
        f"""select {", ".join(COPY_COLUMNS)} from plain_version_copies
            where bucket = {bucket:d} and keep_rule = 'arrival' and valid order by record_identity, available_at"""
    )
    intervals = compute_arrival_intervals(copies)
    session.insert_rows("plain_version_results", intervals.add_column(1, "status", pa.repeat("kept", len(intervals))))


def _build_plain_results_query(bucket: int, *, history: bool) -> str:
    """The copies that are in effect are all available, so they are compared as at the present."""
    results_query = f"select row_position, status, available_at from ({_load_stage('version_statuses')})"
    return f"""
        with
        version_copies as not materialized (
            select *, getvariable('max_timestamp') as as_of_time, true as has_timestamp
            from plain_version_copies where bucket = {bucket:d}
        ),
        ranked_versions as materialized ({_load_stage("ranked_versions")})
        from ({_load_stage("plain_version_intervals") if history else results_query})"""


def _load_stage(name: str) -> str:
    return load_query(f"versions/{name}")
