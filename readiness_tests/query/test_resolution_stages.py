"""Runs each stage in readiness/sql/resolution on small tables, and then all of them through the Python interface.

*Resolution* derives the status of each *copy* (occurrence of a record) at `as_of_time`: `kept`, `excluded` (invalid),
`repeat` (identical duplicate), `conflict` (one id with two contents) or `deleted`. Its input is *index rows*, one for
each line that a *read* (an attempt to read a source) validated. `token` and `read` both identify that read. `key` is a
64-bit hash of the id, and `digest` the content hash. Times are small integers.

*Availability* is a record's first ingestion time that is not before its `assembled_at`. A read is *withdrawn* if the
user revoked it, and *replaced* if a rewrite of its source superseded it. A source *generation* is a series of reads
between which it was only appended to. A *copy-scoped* finding rejects one copy and not its identical duplicates. A
*migration epoch* numbers the forms of a record between contract migrations. The header of a stage's SQL file describes
its inputs and its output.
"""

from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.model.index import INDEX_SCHEMA
from readiness.model.read import Read
from readiness.model.withdrawal import NEVER
from readiness.query.resolution import ResolutionInput, open_resolution_session
from readiness.storage.duckdb_session import load_query, open_session

DAY, NEXT_DAY = date(2026, 9, 1), date(2026, 9, 2)
AS_OF_TIME = 100
WINDOW_FINDING, TYPE_FINDING = '[["X-WINDOW","reject","Time"]]', '[["RD-TYPE","reject","Type"]]'

# The defaults describe a valid record in a read that has a timestamp and was never corrected.
READ_DEFAULTS = {
    "token": 1,
    "read": 1,
    "day": DAY,
    "provenance": "measured",
    "source_id": 1,
    "source_generation_id": 1,
    "idempotency_key": None,
    "ingested_at": 10,
    "ingestion_rank": 0,
    "day_rank": 0,
    "effective_at": 10,
    "committed_at": 10,
    "generation_commit": 1,
    "new_form_at": NEVER,
    "migration_epoch": 0,
    "is_pushed": False,
    "is_withheld": False,
    "source_is_revalidated": False,
    "source_is_corrected": False,
}
INDEX_DEFAULTS = dict.fromkeys(INDEX_SCHEMA.names) | {
    "token": 1,
    "line": 1,
    "key": 1,
    "id_hash": b"a",
    "digest": b"x",
    "exact_digest": b"",
    "valid": True,
}
INDEX_ROW_DEFAULTS = READ_DEFAULTS | INDEX_DEFAULTS | {"row_position": 1, "day_position": 1, "gives_availability": True}
TIME_DEFAULTS = {"key": 1, "as_of_time": AS_OF_TIME}
GROUPED_DEFAULTS = {
    "as_of_time": AS_OF_TIME,
    "first_position": 1,
    "validated_position": 1,
    "availability_rank": 0,
    "has_timestamp": True,
    "committed_at": 10,
}
LINE_DEFAULTS = GROUPED_DEFAULTS | {
    "source_id": 1,
    "source_generation_id": 1,
    "line": 1,
    "idempotency_key": None,
    "generation_commit": 1,
    "last_covered_commit": None,
    "is_replaced": False,
}
CONTENT_DEFAULTS = {"content_hash": b"x", "has_copy_scoped_finding": False}
COPY_DEFAULTS = GROUPED_DEFAULTS | CONTENT_DEFAULTS | {"record_identity": b"a", "is_live": True}
DEFAULTS_BY_TABLE = {
    "reads": READ_DEFAULTS,
    "selected_index": INDEX_DEFAULTS,
    "related_index": INDEX_DEFAULTS,
    "loaded_rows": INDEX_DEFAULTS,
    "lookup_keys": {"key": 1},
    "index_rows": INDEX_ROW_DEFAULTS,
    "multi_version_keys": {"key": 1},
    "repeated_keys": {"key": 1, "has_id": True, "first_available_at": 5}
    | dict.fromkeys(("first_day_position", "last_position", "last_part", "last_ordinal"), 1),
    "hash_buckets": INDEX_ROW_DEFAULTS | {"bucket": 0},
    "bucket_rows": INDEX_ROW_DEFAULTS | {"content_hash": b"x"},
    "later_reads": {
        name: INDEX_ROW_DEFAULTS[name]
        for name in ("row_position", "key", "read", "ingested_at", "ingestion_rank", "gives_availability")
    },
    "withdrawals": {"read_id": 1, "source_id": 1, "withdrawn_at": 0, "restored_at": NEVER, "last_covered_commit": 2},
    "replacements": {"read_id": 1, "source_id": 1, "replaced_at": 0, "reverted_at": NEVER},
    "day_commits": {"day": DAY, "ingested_at": 20, "ingestion_rank": 1},
    "as_of_times": TIME_DEFAULTS,
    "source_lines": LINE_DEFAULTS,
    "retained_lines": LINE_DEFAULTS | CONTENT_DEFAULTS | {"id_hash": b"a", "occurrence": 1},
    "copies": COPY_DEFAULTS,
    "live_copies": COPY_DEFAULTS,
    "ranked_copies": COPY_DEFAULTS
    | {name: INDEX_ROW_DEFAULTS[name] for name in ("day", "read", "line", "provenance")}
    | {"is_conflict": False, "copy_rank": 1, "latest_validated_position": 1},
    "migration_overrides": {"as_of_time": AS_OF_TIME, "ignored_position": 1, "override_position": 1},
    "copy_statuses": TIME_DEFAULTS | {"read": 1, "line": 1, "available_at": 10, "migration_epoch": 0, "status": "kept"},
}
TEXT_COLUMNS = {"id", "findings", "deleted", "idempotency_key", "keep_rule"}


def build_table(table_name, rows):
    """Return a table of `rows`, each of which lists only the values that differ from the table's defaults."""
    defaults = DEFAULTS_BY_TABLE[table_name]
    assert all(row.keys() <= defaults.keys() for row in rows)
    columns = {}
    for name, default in defaults.items():
        column_type = pa.string() if name in TEXT_COLUMNS else pa.scalar(0 if default is None else default).type
        columns[name] = pa.array([row.get(name, default) for row in rows], column_type)
    return pa.table(columns)


def run_stage(stage, columns, variables=None, **rows_by_table):
    """Run one stage on the given input tables, and return `columns` of its output as sorted tuples."""
    default_variables = {"as_of_time": AS_OF_TIME, "max_timestamp": MAX_TIMESTAMP, "copy_scoped_codes": ["X-WINDOW"]}
    with open_session() as session:
        for name, value in (default_variables | (variables or {})).items():
            session.execute(f"set variable {name} = ?", [value])
        for table_name, rows in ({"withdrawals": [], "replacements": [], "day_commits": []} | rows_by_table).items():
            session.create_table(table_name, build_table(table_name, rows))
        return session.fetch_rows(f"select {columns} from ({load_query(f'resolution/{stage}')}) order by all")


def get_row_position(read, line):
    return (read << 32) + line


def test_related_index_rows_selects_shared_keys_lookup_keys_and_revalidated_sources():
    assert run_stage(
        "related_index_rows",
        "key",
        selected_index=[{"key": 1}],
        lookup_keys=[{"key": 2}],
        related_index=[{"key": 1}, {"key": 2}, {"key": 3}, {"key": 4, "token": 2}],
        reads=[{}, {"token": 2, "source_is_revalidated": True}],
    ) == [(1,), (2,), (4,)]


def test_index_rows_give_availability_only_with_timestamp_at_or_after_assembly():
    assert run_stage(
        "index_rows",
        "row_position, gives_availability",
        loaded_rows=[
            {"line": 1},
            {"line": 2, "assembled_at": 10},
            {"line": 3, "assembled_at": 11},
            {"token": 9},
            {"token": 2},
        ],
        reads=[{"ingested_at": 10}, {"token": 2, "read": 2, "ingested_at": None}],
    ) == [
        (get_row_position(1, 1), True),
        (get_row_position(1, 2), True),
        (get_row_position(1, 3), False),
        (get_row_position(2, 1), False),
    ]


def test_multi_version_keys_selects_repeated_corrected_and_unavailable_keys():
    rows = [{"key": 1}, {"key": 2}, {"key": 2}]
    rows += [{"key": 3, "source_is_corrected": True}, {"key": 4, "gives_availability": False}]
    assert run_stage("multi_version_keys", "key, row_count", index_rows=rows) == [(2, 2), (3, 1), (4, 1)]


def test_single_version_records_skips_multi_version_keys_and_future_reads():
    assert run_stage(
        "single_version_records",
        "key, status, available_at",
        index_rows=[
            {"key": 1, "effective_at": AS_OF_TIME},
            {"key": 2, "valid": False},
            {"key": 3, "deleted": "erased"},
            {"key": 4, "effective_at": AS_OF_TIME + 1},
            {"key": 5},
        ],
        multi_version_keys=[{"key": 5}],
        repeated_keys=[],
    ) == [(1, "kept", 10), (2, "excluded", 10), (3, "deleted", 10)]


@pytest.mark.parametrize(
    ("has_id", "expected"), [(True, [("kept", 5, 1), ("repeat", 5, 1)]), (False, [("kept", 10, 7), ("kept", 10, 8)])]
)
def test_single_version_records_marks_later_plain_repeats_only_with_id(has_id, expected):
    assert expected == run_stage(
        "single_version_records",
        "status, available_at, part",
        index_rows=[{"part": 7}, {"part": 8, "day_position": 2}],
        multi_version_keys=[],
        repeated_keys=[{"has_id": has_id}],
    )


def test_hash_buckets_puts_all_keys_of_rekeyed_line_in_bucket_zero():
    rekeyed_rows = [{"key": key, "line": 9, "source_is_revalidated": True} for key in (7, 8)]
    assert run_stage(
        "hash_buckets",
        "key, bucket",
        {"bucket_count": 3},
        index_rows=[{"key": -5}, {"key": 4}, {"key": 6}, *rekeyed_rows],
        multi_version_keys=[{"key": key} for key in (-5, 4, 7, 8)],
    ) == [(-5, 2), (4, 1), (7, 0), (8, 0)]


def test_bucket_rows_selects_one_bucket():
    rows = [{"key": 1, "bucket": 0}, {"key": 2, "bucket": 1}]
    assert run_stage("bucket_rows", "key", {"bucket": 1}, hash_buckets=rows) == [(2,)]


def test_bucket_rows_gives_format_1_row_exact_digest_of_its_line_or_first_of_its_digest():
    exact_digests_by_line = [(1, None), (2, None), (3, b"1"), (2, b"2"), (4, b"")]
    rows = [
        {"row_position": position, "line": line, "exact_digest": exact_digest}
        for position, (line, exact_digest) in enumerate(exact_digests_by_line)
    ]
    content_hashes = run_stage("bucket_rows", "row_position, content_hash", {"bucket": 0}, hash_buckets=rows)
    assert content_hashes == list(enumerate([b"x1", b"x2", b"x1", b"x2", b"x"]))


def test_later_reads_lists_first_permanent_read_after_assembly_and_every_other_read():
    assert run_stage(
        "later_reads",
        "ingested_at, gives_availability",
        bucket_rows=[{"assembled_at": 30, "gives_availability": False}, {"row_position": 2}],
        reads=[
            {"read": 1, "ingested_at": 10},
            {"read": 2, "ingested_at": 20, "idempotency_key": "k"},
            {"read": 3, "ingested_at": 30},
            {"read": 4, "ingested_at": 35, "source_generation_id": 2},
            {"read": 5, "ingested_at": 40},
            {"read": 6, "ingested_at": 50},
        ],
        withdrawals=[{"read_id": 1, "withdrawn_at": 90}, {"read_id": 3, "withdrawn_at": 90}],
    ) == [(20, False), (30, True), (40, True)]


def test_later_reads_gives_pushed_row_first_commit_of_its_day_after_assembly():
    early_row = {"assembled_at": 30, "gives_availability": False}
    assert run_stage(
        "later_reads",
        "row_position, ingested_at, gives_availability",
        bucket_rows=[early_row | {"is_pushed": True}, early_row | {"row_position": 2}],
        reads=[{}],
        day_commits=[{"ingested_at": time} for time in (29, 40, 50)] + [{"day": NEXT_DAY, "ingested_at": 35}],
    ) == [(1, 40, True)]


def test_as_of_times_lists_each_key_once():
    assert run_stage("as_of_times", "*", bucket_rows=[{}, {}, {"key": 2}]) == [(1, AS_OF_TIME), (2, AS_OF_TIME)]


def test_as_of_times_with_history_lists_every_change_up_to_as_of_time():
    assert run_stage(
        "as_of_times_with_history",
        "as_of_time",
        bucket_rows=[{"effective_at": 10}, {"effective_at": AS_OF_TIME + 1}],
        later_reads=[{"ingested_at": 15, "gives_availability": False}, {"ingested_at": 20}],
        reads=[{"new_form_at": 50}],
        replacements=[{"replaced_at": 40}],
        withdrawals=[{"withdrawn_at": 30, "restored_at": 35}, {"source_id": 2, "withdrawn_at": 60}],
    ) == [(10,), (20,), (30,), (35,), (40,), (50,), (AS_OF_TIME,)]


def test_source_lines_revalidation_changes_only_validated_position():
    assert run_stage(
        "source_lines",
        "as_of_time, first_position, validated_position, availability_rank",
        bucket_rows=[{"effective_at": 10}, {"effective_at": 20, "row_position": 2, "ingestion_rank": 1}],
        as_of_times=[{"as_of_time": time} for time in (5, 10, 20)],
        later_reads=[],
    ) == [(5, 1, None, 0), (10, 1, 1, 0), (20, 1, 2, 0)]


def test_source_lines_are_withdrawn_by_any_read_and_replaced_by_all():
    assert run_stage(
        "source_lines",
        "as_of_time, last_covered_commit is not null, is_replaced",
        bucket_rows=[{}, {"read": 2, "row_position": 2}],
        replacements=[{"replaced_at": 20}, {"read_id": 2, "replaced_at": 40}],
        withdrawals=[{"withdrawn_at": 30, "restored_at": 50}],
        as_of_times=[{"as_of_time": time} for time in (20, 30, 40, 50)],
        later_reads=[],
    ) == [(20, False, False), (30, True, False), (40, True, True), (50, False, True)]


def test_source_lines_take_availability_from_later_read_until_it_is_withdrawn():
    assert run_stage(
        "source_lines",
        "as_of_time, availability_rank, has_timestamp",
        bucket_rows=[{"ingested_at": None, "gives_availability": False}],
        as_of_times=[{"as_of_time": time} for time in (40, 50, 60)],
        later_reads=[
            {"read": 2, "ingestion_rank": 1, "gives_availability": False},
            {"read": 3, "ingestion_rank": 2},
        ],
        withdrawals=[{"read_id": 2, "withdrawn_at": 60}, {"read_id": 3, "withdrawn_at": 50}],
    ) == [(40, 2, True), (50, None, True), (60, None, False)]


def test_retained_lines_drops_withdrawn_content_from_its_source_only():
    assert run_stage(
        "retained_lines",
        "source_id, content_hash",
        source_lines=[
            {"last_covered_commit": 2},
            {"source_generation_id": 2},
            {"source_generation_id": 2, "line": 2, "validated_position": 2},
            {"source_id": 3, "source_generation_id": 3},
        ],
        bucket_rows=[{}, {"row_position": 2, "content_hash": b"y"}],
    ) == [(1, b"y"), (3, b"x")]


def test_retained_lines_keeps_withdrawn_content_in_generation_that_began_later():
    assert run_stage(
        "retained_lines",
        "source_generation_id",
        source_lines=[
            {"last_covered_commit": 2},
            {"source_generation_id": 2, "generation_commit": 2},
            {"source_generation_id": 3, "generation_commit": 3},
        ],
        bucket_rows=[{}],
    ) == [(3,)]


def test_retained_lines_numbers_equal_lines_within_source_generation():
    assert run_stage(
        "retained_lines",
        "source_generation_id, line, occurrence",
        source_lines=[{"line": 7}, {"line": 3}, {"source_generation_id": 2, "line": 9, "validated_position": None}],
        bucket_rows=[{}],
    ) == [(1, 3, 1), (1, 7, 2), (2, 9, 1)]


@pytest.mark.parametrize(
    ("codes", "findings", "expected"),
    [
        (["X-OTHER", "X-WINDOW"], WINDOW_FINDING, True),
        (["X-WINDOW"], TYPE_FINDING, False),
        (["X-WINDOW"], None, False),
        (["X-WIN"], WINDOW_FINDING, False),
        ([], WINDOW_FINDING, False),
    ],
)
def test_retained_lines_flags_only_copy_scoped_codes(codes, findings, expected):
    assert run_stage(
        "retained_lines",
        "has_copy_scoped_finding",
        {"copy_scoped_codes": codes},
        source_lines=[{}],
        bucket_rows=[{"findings": findings}],
    ) == [(expected,)]


def test_copies_merges_content_that_rewritten_source_still_contains():
    assert run_stage(
        "copies",
        "first_position, validated_position, availability_rank, has_copy_scoped_finding, is_live",
        retained_lines=[
            {"is_replaced": True, "has_copy_scoped_finding": True},
            {"first_position": 2, "validated_position": 2, "is_replaced": True, "occurrence": 2},
            {"first_position": 3, "validated_position": 3, "source_generation_id": 2, "availability_rank": 1},
        ],
    ) == [(1, 3, 0, False, True), (2, 2, 0, False, False)]


@pytest.mark.parametrize(("id_hash", "expected"), [(b"a", [(b"a",), (b"a",), (b"a",)]), (None, [(b"1",), (b"3",)])])
def test_copies_are_separate_for_each_idempotency_key_only_with_id(id_hash, expected):
    lines = [
        {"first_position": 1, "id_hash": id_hash, "idempotency_key": "first"},
        {"first_position": 2, "id_hash": id_hash, "idempotency_key": "second"},
        {"first_position": 3, "id_hash": id_hash, "source_id": 2},
    ]
    assert run_stage("copies", "record_identity", retained_lines=lines) == expected


def test_live_copies_inherit_availability_from_replaced_identical_copy():
    assert run_stage(
        "live_copies",
        "content_hash, availability_rank, has_timestamp",
        copies=[
            {"availability_rank": 1, "is_live": False},
            {"availability_rank": None, "has_timestamp": False},
            {"availability_rank": 2, "content_hash": b"y"},
        ],
    ) == [(b"x", 1, True), (b"y", 2, True)]


def test_ranked_copies_marks_every_copy_of_record_with_two_digests_as_conflict():
    copies = [{}, {"content_hash": b"y"}, {"record_identity": b"b"}, {"record_identity": b"b"}]
    assert run_stage("ranked_copies", "record_identity, is_conflict", live_copies=copies, reads=[{"read": 0}]) == [
        (b"a", True),
        (b"a", True),
        (b"b", False),
        (b"b", False),
    ]


def test_ranked_copies_orders_by_copy_scoped_finding_then_day_then_position():
    assert run_stage(
        "ranked_copies",
        "copy_rank, read, line, latest_validated_position",
        live_copies=[
            {"first_position": get_row_position(1, 1), "validated_position": 5},
            {"first_position": get_row_position(2, 1), "validated_position": 9, "has_copy_scoped_finding": True},
            {"first_position": get_row_position(2, 2)},
            {"first_position": get_row_position(2, 3)},
        ],
        reads=[{"read": 1, "day": NEXT_DAY}, {"read": 2, "day": DAY}],
    ) == [(1, 2, 2, 5), (2, 2, 3, 5), (3, 1, 1, 5), (4, 2, 1, 9)]


@pytest.mark.parametrize(
    ("old_row", "new_row", "expected"),
    [
        pytest.param({}, {"valid": False}, [(3, 2)], id="valid_before_migration"),
        pytest.param({}, {}, [(3, 2)], id="valid_in_both_epochs"),
        pytest.param({"valid": False}, {}, [(1, 3), (2, 3)], id="valid_only_after_migration"),
        pytest.param({}, {"new_form_at": AS_OF_TIME}, [(1, 3), (2, 3)], id="declared_new_form"),
        pytest.param({}, {"new_form_at": AS_OF_TIME + 1}, [(3, 2)], id="declared_new_form_later"),
        pytest.param({"read": 2}, {}, [], id="old_reads_withdrawn"),
        pytest.param({"id_hash": None}, {"id_hash": None, "source_id": 2}, [], id="other_source_without_id"),
    ],
)
def test_migration_overrides_uses_latest_row_of_content_epoch(old_row, new_row, expected):
    rows = [old_row, old_row | {"row_position": 2}, new_row | {"row_position": 3, "migration_epoch": 1}]
    assert expected == run_stage(
        "migration_overrides",
        "ignored_position, override_position",
        {"has_migration": True},
        bucket_rows=rows,
        as_of_times=[{}],
        withdrawals=[{"read_id": 2, "withdrawn_at": AS_OF_TIME}],
    )


@pytest.mark.parametrize(
    ("copy", "index_row", "expected"),
    [
        ({"is_conflict": True, "copy_rank": 2}, {"valid": False, "deleted": "erased"}, [("deleted", 10)]),
        ({"is_conflict": True, "copy_rank": 2}, {"valid": False}, [("conflict", 10)]),
        ({"copy_rank": 2}, {"valid": False}, [("repeat", 10)]),
        ({}, {"valid": False}, [("excluded", 10)]),
        ({}, {}, [("kept", 10)]),
        ({"as_of_time": 9}, {}, []),
        ({"availability_rank": None}, {}, []),
        ({"availability_rank": None}, {"valid": False}, [("excluded", None)]),
        ({"availability_rank": None, "is_conflict": True}, {}, [("conflict", None)]),
        ({"availability_rank": None, "as_of_time": MAX_TIMESTAMP}, {}, [("kept", None)]),
    ],
)
def test_copy_statuses_applies_status_precedence_and_availability(copy, index_row, expected):
    assert expected == run_stage(
        "copy_statuses",
        "status, available_at",
        ranked_copies=[copy],
        bucket_rows=[index_row],
        migration_overrides=[],
        reads=[{"ingested_at": 10}],
    )


def test_copy_statuses_takes_validation_result_from_migration_override():
    revalidated_position = get_row_position(2, 7)
    assert run_stage(
        "copy_statuses",
        "status, validated_read, validated_line",
        ranked_copies=[{"validated_position": revalidated_position, "latest_validated_position": revalidated_position}],
        bucket_rows=[{"row_position": 1}, {"row_position": revalidated_position, "valid": False}],
        migration_overrides=[{"ignored_position": revalidated_position, "override_position": 1}],
        reads=[{}],
    ) == [("kept", 2, 7)]


def test_kept_intervals_splits_at_status_change_and_availability_change():
    statuses = [
        {"as_of_time": 10},
        {"as_of_time": 20},
        {"as_of_time": 30, "status": "conflict"},
        {"as_of_time": 40},
        {"as_of_time": 50, "available_at": 20},
        {"as_of_time": MAX_TIMESTAMP, "available_at": 20},
    ]
    assert run_stage(
        "kept_intervals",
        "kept_from, kept_until",
        copy_statuses=statuses,
        as_of_times=[{"as_of_time": row["as_of_time"]} for row in statuses],
    ) == [(10, 30), (40, 50), (50, None)]


def test_kept_intervals_splits_at_change_of_migration_epoch():
    statuses = [{"as_of_time": 10}, {"as_of_time": 20}, {"as_of_time": 30, "migration_epoch": 1}]
    assert run_stage(
        "kept_intervals",
        "kept_from, kept_until",
        copy_statuses=statuses,
        as_of_times=[{"as_of_time": row["as_of_time"]} for row in statuses],
    ) == [(10, 30), (30, None)]


def build_resolution_input(directory, ingestion_times, index_rows):
    """Return an input with one read of its own source for each ingestion time. Tokens count from 1."""
    reads = [
        Read(f"source-{number}", day=DAY, token=number, id=number, commit=number, ingested_at=time, effective_at=time)
        for number, time in enumerate(ingestion_times, 1)
    ]
    pq.write_table(build_table("selected_index", index_rows), directory / "index.parquet")
    return ResolutionInput(reads, [directory / "index.parquet"])


def query_resolved_records(resolution_input, columns, history=False):
    with open_resolution_session(resolution_input, history=history) as session:
        return session.fetch_rows(f"select {columns} from resolved_records order by all")


def test_availability_comes_from_first_commit_and_not_from_backfilled_timestamp(tmp_path):
    resolution_input = build_resolution_input(tmp_path, [20, 10], [{"token": 1}, {"token": 2}])
    resolution_input = replace(resolution_input, reads=resolution_input.reads[::-1])
    assert query_resolved_records(resolution_input, "read, status, available_at") == [
        (1, "kept", 20),
        (2, "repeat", 20),
    ]


def test_copy_scoped_codes_keep_finding_from_excluding_identical_copy(tmp_path):
    rows = [{"token": 1}, {"token": 2, "valid": False, "findings": WINDOW_FINDING}]
    resolution_input = build_resolution_input(tmp_path, [10, 20], rows)
    assert query_resolved_records(resolution_input, "read, status") == [(1, "excluded"), (2, "repeat")]
    resolution_input = replace(resolution_input, copy_scoped_codes=["X-WINDOW"])
    assert query_resolved_records(resolution_input, "read, status") == [(1, "kept"), (2, "repeat")]


@pytest.mark.parametrize("history", [False, True])
def test_bucket_size_does_not_change_resolved_records(tmp_path, history):
    rows = [
        {"token": token, "line": key, "key": key, "id_hash": bytes([key]), "digest": bytes([key, key % token])}
        for token in (1, 2)
        for key in range(1, 7)
    ]
    resolution_input = build_resolution_input(tmp_path, [10, 20], rows)
    expected = query_resolved_records(resolution_input, "*", history)
    assert len(expected) == (6 if history else 12)
    assert query_resolved_records(replace(resolution_input, bucket_size=4), "*", history) == expected
