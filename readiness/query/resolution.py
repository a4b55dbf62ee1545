"""Derives the status of every copy (one occurrence of a record) from index files, reads and the user's decisions.

A read is one attempt to read a source, and an index file has one row for each line that a read validated. `check`
and the ledger both derive statuses here. Each stage is one SELECT in `sql/resolution/`, in a file that
is named for its output. docs/storage-format.md states the rules in the order of the stages. `version_resolution` has
the stages for a contract's `duplicates`.

A key is a hash of a record's id or content. A record's availability is the time of its first ingestion. A read is
usable if it succeeded at least in part, and withdrawn if the user revoked it.
"""

import math
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.model.pushed_reads import DayCommit, is_pushed
from readiness.model.read import REVALIDATION_CHANGES, Read
from readiness.model.replacement import Replacement
from readiness.model.withdrawal import NEVER, Withdrawal, get_generation_commits
from readiness.query import version_resolution
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session

_GROUPING_BYTES_PER_ROW = 1000  # The DuckDB memory to allow for each index row in the grouping stages.
_INDEX_BYTES_PER_ROW = 80
# These run as the CTEs of `copy_statuses`, because a statement for each would slow down small days.
_MERGING_STAGES = ("source_lines", "retained_lines", "copies")
_COMPARING_STAGES = ("live_copies", "ranked_copies", "migration_overrides")
_CANDIDATE_ROWS = "from index_rows semi join (from multi_version_keys where row_count > 1) using (key)"
_SINGLE_BUCKET_QUERY = "select *, 0 as bucket from index_rows semi join multi_version_keys using (key)"
_KEEP_RULES = """select id_hash as record_identity, max(keep_rule) as keep_rule
    from bucket_rows where keep_rule is not null group by id_hash"""
_HAS_KEEP_RULES = "select exists (from multi_version_keys) and exists (from index_rows where keep_rule is not null)"
_COUNT_ROW_READ_PAIRS = """select sum(row_count * least(row_count, (select count(*) from reads))), count(*)
    from multi_version_keys"""
_CREATE_EMPTY_REPEATED_KEYS = """create temp table repeated_keys (key bigint, has_id boolean, first_day_position bigint,
    first_available_at bigint, last_position bigint, last_part bigint, last_ordinal bigint)"""
_WITHDRAWAL_COLUMNS = ("read_id", "source_id", "withdrawn_at", "restored_at", "last_covered_commit")
_DAY_COMMITS_SCHEMA = pa.schema({"day": pa.date32(), "ingested_at": pa.int64(), "ingestion_rank": pa.int64()})


@dataclass(frozen=True)
class ResolutionInput:
    """Everything that statuses depend on. Times are microseconds since 1970 in UTC.

    Attributes:
        reads: Every read of the sources in the index files. Unusable reads are ignored.
        index_files: Index files to resolve in full.
        related_index_files: Index files that matter only where they share a key with `index_files` or `lookup_keys`.
        lookup_keys: More keys to resolve in `related_index_files`.
        withdrawals: The periods in which reads were withdrawn.
        backdated_commit_times: By commit, its time, for each commit that has a read with a caller's timestamp.
        day_commits: The commits that can give an availability to pushed records with a future `assembled_at`.
        replacements: The periods in which a rewrite of their source replaced reads.
        new_form_at: By read id, when the user declared its records to be in the form that follows a migration.
        migration_epochs: By contract hash, a number that two contracts share unless a migration lies between them.
        day_range: The first and last day to return. By default, all days.
        as_of_time: Reads and decisions that take effect after this time are ignored.
        copy_scoped_codes: The codes of findings that belong to one copy and not to its content.
        bucket_size: About how many index rows to group at a time. Grouping runs too many operators at once for
            DuckDB to spill them all, so this bounds its memory.
        groups_plain_repeats: Resolve plain repeats and versions in the grouping stages, which are the reference for
            their fast paths.
        withheld_days: Days whose copies make no other copy a repeat or superseded. They still cause conflicts, and
            their own statuses have no meaning.
    """

    reads: Sequence[Read]
    index_files: Sequence[Path] = ()
    related_index_files: Sequence[Path] = ()
    lookup_keys: pa.Array | None = None
    withdrawals: Sequence[Withdrawal] = ()
    backdated_commit_times: Mapping[int, int] = field(default_factory=dict)
    day_commits: Sequence[DayCommit] = ()
    replacements: Sequence[Replacement] = ()
    new_form_at: Mapping[int, int] = field(default_factory=dict)
    migration_epochs: Mapping[str, int] = field(default_factory=dict)
    day_range: tuple[date, date] | None = None
    as_of_time: int = MAX_TIMESTAMP
    copy_scoped_codes: Sequence[str] = ()
    bucket_size: int = 100_000
    groups_plain_repeats: bool = False
    withheld_days: Collection[date] = ()


@contextmanager
def open_resolution_session(resolution_input: ResolutionInput, *, history: bool = False) -> Iterator[DuckDBSession]:
    """Open a DuckDB session with the views `index_rows` and `resolved_records`.

    `index_rows` has each index row with the columns of its read. `resolved_records` has one row for each copy:

    - `day`, `read`, `line`, `provenance`: where the copy was first read.
    - `validated_read`, `validated_line`: where it was last validated.
    - `key`, `id_hash`, `id`, `digest`, `exact_digest`, `event_time`, `valid`, `complete`, `findings`, `part`,
      `ordinal`: from the index row whose validation result applies to it. `result_position` is that row's
      `(read << 32) + line`.
    - `available_at`: when its content was first ingested, or null if no read gives it availability.
    - `has_timestamp`: whether any read that contained its content has a timestamp.
    - `status`: `kept`, `excluded`, `repeat`, `conflict`, `superseded` or `deleted`.

    With `history`, it has instead one row for each interval in which a copy was kept, with `kept_from` and
    `kept_until`.
    """
    is_small = _is_small_input(resolution_input)
    relation_kind = "table" if is_small else "view"
    with open_session(thread_count=1 if is_small else 2) as session:
        execute = session.execute
        execute(f"create temp {relation_kind} index_rows as {_create_index_inputs(session, resolution_input)}")
        execute(f"set variable as_of_time = {resolution_input.as_of_time:d}::bigint")
        _create_stage_table(session, "multi_version_keys")
        if history or session.fetch_value("select exists (from multi_version_keys)"):
            records_query = _resolve_multi_version_keys(session, resolution_input, history=history)
        else:
            execute(_CREATE_EMPTY_REPEATED_KEYS)
            records_query = _load_stage("single_version_records")
        execute(f"create temp {relation_kind} unfiltered_records as {records_query}")  # With the related days' copies.
        records_query = "from unfiltered_records"
        if resolution_input.day_range:
            first_day, last_day = resolution_input.day_range
            records_query += f" where day between '{first_day}' and '{last_day}'"
        execute(f"create temp view resolved_records as {records_query}")
        yield session


def _is_small_input(resolution_input: ResolutionInput) -> bool:
    """Return True if planning takes longer than scanning. Tables then cost less than views, which each query plans."""
    paths = [*resolution_input.index_files, *resolution_input.related_index_files]
    estimated_row_count = sum(path.stat().st_size for path in paths) / _INDEX_BYTES_PER_ROW
    return estimated_row_count <= resolution_input.bucket_size / 4


def _load_stage(name: str) -> str:
    return load_query(f"resolution/{name}")


def _create_stage_table(session: DuckDBSession, name: str, query: str | None = None) -> None:
    """Create or replace the table `name` from `query`, which is by default the stage of that name."""
    session.execute(f"create or replace temp table {name} as {query or _load_stage(name)}")


def _create_index_inputs(session: DuckDBSession, resolution_input: ResolutionInput) -> str:
    """Create the inputs of the stage `index_rows`, and return its query."""
    session.create_parquet_view("selected_index", resolution_input.index_files)
    session.create_table("reads", _build_reads_table(resolution_input))
    loaded_rows = "from selected_index"
    if resolution_input.related_index_files:
        session.create_parquet_view("related_index", resolution_input.related_index_files)
        lookup_keys = resolution_input.lookup_keys or pa.array([], pa.int64())
        session.create_table("lookup_keys", pa.table({"key": lookup_keys}))
        _create_stage_table(session, "related_index_rows")
        loaded_rows += " union all from related_index_rows"
    return f"with loaded_rows as not materialized ({loaded_rows}) {_load_stage('index_rows')}"


def _resolve_multi_version_keys(session: DuckDBSession, resolution_input: ResolutionInput, *, history: bool) -> str:
    """Run the fast paths and then the grouping stages, and return the query for the copies of all keys."""
    session.execute(f"set variable has_history = {history}")
    session.execute(f"set variable max_timestamp = {MAX_TIMESTAMP:d}::bigint")
    has_keep_rules = session.fetch_value(_HAS_KEEP_RULES)
    records_query = _resolve_ungrouped_keys(session, resolution_input, has_keep_rules, history=history)
    row_count = session.fetch_value("select coalesce(sum(row_count), 0) from multi_version_keys")
    if not row_count and not history:  # With `history`, even an empty table is needed for its `kept_until` column.
        return records_query
    _create_multi_version_records(session, resolution_input, row_count, has_keep_rules, history=history)
    return f"{records_query} union all by name select * from multi_version_records"


def _resolve_ungrouped_keys(
    session: DuckDBSession, resolution_input: ResolutionInput, has_keep_rules: bool, *, history: bool
) -> str:
    """Take the keys of both fast paths out of `multi_version_keys`, and return the query for all keys not in it."""
    is_enabled = not resolution_input.groups_plain_repeats
    candidate_ctes = f"""with candidate_rows as not materialized ({_CANDIDATE_ROWS}),
        merged_keys as ({_load_stage("merged_keys")})"""
    query, kept_from = _load_stage("single_version_records"), "*, available_at as kept_from"
    if is_enabled and has_keep_rules:
        _set_hash_salt(session)
        bucket_size = resolution_input.bucket_size
        if version_resolution.resolve_plain_versions(session, candidate_ctes, bucket_size, history=history):
            query = version_resolution.apply_plain_version_results(query)
            kept_from = "* replace (coalesce(kept_from, available_at) as kept_from)"
    _extract_repeated_keys(session, candidate_ctes, is_enabled=is_enabled)
    return f"select {kept_from} from ({query}) where status = 'kept'" if history else query


def _set_hash_salt(session: DuckDBSession) -> None:
    session.execute("set variable hash_salt = ?", [secrets.token_bytes(8)])


def _extract_repeated_keys(session: DuckDBSession, candidate_ctes: str, *, is_enabled: bool) -> None:
    """Move the keys whose rows are plain repeats from `multi_version_keys` to the new table `repeated_keys`."""
    if is_enabled and session.fetch_value("select exists (from multi_version_keys where row_count > 1)"):
        _set_hash_salt(session)
        _create_stage_table(session, "repeated_keys", f"{candidate_ctes} from ({_load_stage('repeated_keys')})")
        _create_stage_table(
            session, "multi_version_keys", "from multi_version_keys anti join repeated_keys using (key)"
        )
    else:  # Planning the stage would slow down small days.
        session.execute(_CREATE_EMPTY_REPEATED_KEYS)


def _create_multi_version_records(
    session: DuckDBSession, resolution_input: ResolutionInput, row_count: int, has_keep_rules: bool, *, history: bool
) -> None:
    """Resolve the `row_count` index rows of `multi_version_keys`, one hash bucket at a time."""
    execute = session.execute
    bucket_count = max(1, math.ceil(row_count / resolution_input.bucket_size))
    if history and has_keep_rules and row_count:  # Each version adds a time at which all the others are resolved.
        pair_count, key_count = session.fetch_rows(_COUNT_ROW_READ_PAIRS)[0]
        bucket_count = min(key_count, math.ceil(pair_count / resolution_input.bucket_size))
    execute(f"set variable bucket_count = {bucket_count:d}")
    epochs = {resolution_input.migration_epochs.get(read.contract_sha256, 0) for read in resolution_input.reads}
    execute(f"set variable has_migration = {len(epochs) > 1}")
    execute("set variable copy_scoped_codes = ?::text[]", [list(resolution_input.copy_scoped_codes)])
    _create_stage_table(session, "hash_buckets", _SINGLE_BUCKET_QUERY if bucket_count == 1 else None)
    session.create_table("withdrawals", _build_integer_table(resolution_input.withdrawals, _WITHDRAWAL_COLUMNS))
    session.create_table("replacements", _build_integer_table(resolution_input.replacements, Replacement._fields))
    session.create_table("day_commits", _build_day_commits_table(resolution_input))

    times_query = _load_stage("as_of_times_with_history" if history else "as_of_times")
    statuses_query = "select * exclude (as_of_time, migration_epoch) from copy_statuses"
    records_query = _load_stage("kept_intervals") if history else statuses_query
    for bucket in range(bucket_count):
        execute(f"set variable bucket = {bucket:d}")
        _create_stage_table(session, "bucket_rows")
        _create_stage_table(session, "later_reads")
        _create_stage_table(session, "as_of_times", times_query)
        # The copies of one id cannot be split across buckets, so a bucket can be larger than `bucket_size`.
        ((grouped_row_count,),) = session.fetch_rows("select count(*) from bucket_rows join as_of_times using (key)")
        session.raise_memory_limit(_GROUPING_BYTES_PER_ROW * grouped_row_count)
        _create_copy_statuses(session, has_keep_rules)
        if bucket == 0:
            _create_stage_table(session, "multi_version_records", records_query)
        else:
            execute(f"insert into multi_version_records {records_query}")
    execute("drop table hash_buckets; drop table bucket_rows; drop table copy_statuses")


def _create_copy_statuses(session: DuckDBSession, has_keep_rules: bool) -> None:
    merging_ctes, comparing_ctes = (
        ", ".join(f"{name} as ({_load_stage(name)})" for name in names)
        for names in (_MERGING_STAGES, _COMPARING_STAGES)
    )
    if has_keep_rules:
        _create_stage_table(session, "all_copies", f"with {merging_ctes} from copies")
        _create_stage_table(session, "keep_rules", _KEEP_RULES)
        merging_ctes = "copies as (from all_copies anti join keep_rules using (record_identity))"
    _create_stage_table(
        session, "copy_statuses", f"with {merging_ctes}, {comparing_ctes} {_load_stage('copy_statuses')}"
    )
    if has_keep_rules:
        version_resolution.insert_version_statuses(session, _load_stage("migration_overrides"))


def _build_integer_table(rows: Sequence[object], names: Sequence[str]) -> pa.Table:
    return pa.table({name: pa.array([getattr(row, name) for row in rows], pa.int64()) for name in names})


def _get_ingestion_order(read: Read) -> tuple[int, int]:
    """Return the sort key by which the first read gives a record its availability.

    Supplied reads bring their own timestamps, so the timestamp alone would let a backfill move it. The order of a read
    without a timestamp is never used.
    """
    return read.commit, read.ingested_at or 0


def _rank_ingestions(resolution_input: ResolutionInput) -> dict[tuple[int, int], int]:
    """Return the `ingestion_rank` of each (commit, ingestion time) pair of the reads and the `day_commits`."""
    pairs = set(map(_get_ingestion_order, resolution_input.reads))
    pairs.update((commit, committed_at) for _, commit, committed_at in resolution_input.day_commits)
    return {pair: rank for rank, pair in enumerate(sorted(pairs))}


def _build_day_commits_table(resolution_input: ResolutionInput) -> pa.Table:
    ranks = _rank_ingestions(resolution_input) if resolution_input.day_commits else {}
    rows = [
        {"day": day, "ingested_at": committed_at, "ingestion_rank": ranks[commit, committed_at]}
        for day, commit, committed_at in resolution_input.day_commits
    ]
    return pa.Table.from_pylist(rows, _DAY_COMMITS_SCHEMA)


def _build_reads_table(resolution_input: ResolutionInput) -> pa.Table:
    """Return the input table `reads`, which has one row for each usable read."""
    revoked_ids = {row.read_id for row in resolution_input.withdrawals}
    revoked_ids.update(row.read_id for row in resolution_input.replacements)
    commit_times = resolution_input.backdated_commit_times
    generation_commits = get_generation_commits(resolution_input.reads)
    reads = [read for read in resolution_input.reads if read.is_usable]
    ingestion_ranks = _rank_ingestions(resolution_input)
    revalidated_sources = {read.source_id for read in reads if read.change in REVALIDATION_CHANGES}
    corrected_sources = revalidated_sources | {read.source_id for read in reads if read.id in revoked_ids}
    withheld_days = set(resolution_input.withheld_days)
    reads_by_day = sorted(reads, key=lambda read: (read.day in withheld_days, read.day or date.min, read.id))
    day_ranks = {read.id: rank for rank, read in enumerate(reads_by_day)}
    integer_columns = {
        "token": [read.token for read in reads],
        "read": [read.id for read in reads],
        "source_id": [read.source_id for read in reads],
        "source_generation_id": [read.source_generation_id for read in reads],
        "ingested_at": [read.ingested_at for read in reads],
        "ingestion_rank": [ingestion_ranks[_get_ingestion_order(read)] for read in reads],
        "day_rank": [day_ranks[read.id] for read in reads],
        "effective_at": [read.effective_at for read in reads],
        "committed_at": [commit_times.get(read.commit, read.effective_at) for read in reads],
        "generation_commit": [generation_commits[read.source_generation_id] for read in reads],
        "new_form_at": [resolution_input.new_form_at.get(read.id, NEVER) for read in reads],
        "migration_epoch": [resolution_input.migration_epochs.get(read.contract_sha256, 0) for read in reads],
    }
    return pa.table(
        {name: pa.array(values, pa.int64()) for name, values in integer_columns.items()}
        | {
            "day": pa.array([read.day for read in reads], pa.date32()),
            "provenance": pa.array([read.provenance for read in reads], pa.string()),
            "idempotency_key": pa.array([read.idempotency_key for read in reads], pa.string()),
            "is_pushed": pa.array(list(map(is_pushed, reads)), pa.bool_()),
            "is_withheld": pa.array([read.day in withheld_days for read in reads], pa.bool_()),
            "source_is_revalidated": pa.array([read.source_id in revalidated_sources for read in reads], pa.bool_()),
            "source_is_corrected": pa.array([read.source_id in corrected_sources for read in reads], pa.bool_()),
        }
    )
