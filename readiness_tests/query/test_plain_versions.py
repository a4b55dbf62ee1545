"""The fast path for plain versions gives the same resolved records as the grouping stages, on seeded random inputs."""

import random
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.model.index import INDEX_SCHEMA
from readiness.model.read import Read
from readiness.model.withdrawal import Withdrawal
from readiness.query.resolution import ResolutionInput, open_resolution_session

READ_COUNT, IMPORTED_READ_COUNT, KEY_COUNT = 20, 4, 900


def generate_reads(generator):
    """Return an imported history, then reads that are mostly in order of day, of new, grown and rewritten sources."""
    reads = []
    for number in range(1, READ_COUNT + 1):
        day = date(2026, 9, number if generator.random() < 0.85 else generator.randint(1, READ_COUNT))
        time = number if number <= IMPORTED_READ_COUNT else 10 * number
        read = Read("source", day=day, token=number, id=number, commit=number, ingested_at=time, effective_at=time)
        earlier = generator.choice(reads or [read])
        supplied_time = generator.randint(1, 10 * READ_COUNT)
        weighted_changes = [
            (10, {}),
            (2, {"source_id": earlier.source_id, "source_generation_id": earlier.source_generation_id}),
            (1, {"source_id": earlier.source_id}),
            (1, {"is_supplied": True, "ingested_at": supplied_time, "effective_at": supplied_time}),
            (1, {"is_supplied": True, "ingested_at": None}),
        ]
        weights, changes = zip(*weighted_changes, strict=True)
        change = {"is_supplied": True} if number <= IMPORTED_READ_COUNT else generator.choices(changes, weights)[0]
        reads.append(replace(read, **change))
    return reads


def generate_index_rows(generator, reads):
    """Return up to six rows for each key, with four contents that have three versions."""
    rows = {}
    for key in range(KEY_COUNT):
        keep_rule = generator.choice(["first", "version", "arrival"])
        for read in generator.choices(reads, k=generator.randint(1, 6)):
            content, line = generator.randrange(2 if keep_rule == "first" else 4), 3 * key + generator.randint(1, 3)
            assembled_at = generator.randint(1, 10 * READ_COUNT) if generator.random() < 0.02 else None
            row = make_index_row(generator, read, key, line, content, keep_rule)
            rows[read.token, line] = row | {"assembled_at": assembled_at}
    return list(rows.values())


def make_index_row(generator, read, key, line, content, keep_rule):
    return {
        "token": read.token,
        "line": line,
        "part": read.id,
        "ordinal": line,
        "key": key,
        "id_hash": key.to_bytes(16),
        "digest": (4 * key + content).to_bytes(32),
        "exact_digest": b"",
        "valid": generator.random() < 0.8,
        "complete": True,
        "deleted": "expired" if generator.random() < 0.1 else None,
        "keep_rule": keep_rule,
        "version": [None, 1, 2, 2][content] if keep_rule == "version" else None,
    }


def resolve_records(resolution_input, history):
    """Return the resolved records, and the number of keys that took the grouping stages."""
    with open_resolution_session(resolution_input, history=history) as session:
        columns = ", ".join(sorted(session.fetch_table("from resolved_records limit 0").column_names))
        withheld_days = list(resolution_input.withheld_days)
        sql = f"select {columns} from resolved_records where not list_contains(?::date[], day) order by all"
        return session.fetch_rows(sql, [withheld_days]), session.fetch_value("select count(*) from multi_version_keys")


@pytest.mark.parametrize(
    ("history", "as_of_time", "withheld_days"),
    [
        (False, MAX_TIMESTAMP, []),
        (False, MAX_TIMESTAMP, [date(2026, 9, 2), date(2026, 9, 15)]),
        (False, 25, []),
        (False, 145, []),
        (True, MAX_TIMESTAMP, []),
        (True, 145, []),
    ],
)
def test_fast_path_matches_grouping_stages(tmp_path, history, as_of_time, withheld_days):
    generator = random.Random(f"{history} {as_of_time} {withheld_days}")
    reads = generate_reads(generator)
    pq.write_table(pa.Table.from_pylist(generate_index_rows(generator, reads), INDEX_SCHEMA), tmp_path / "index")
    withdrawn_read = generator.choice(reads)
    resolution_input = ResolutionInput(
        reads,
        [tmp_path / "index"],
        withdrawals=[Withdrawal(withdrawn_read.id, withdrawn_read.source_id, 125, 12)],
        backdated_commit_times={read.commit: 10 * read.commit for read in reads if read.is_supplied},
        as_of_time=as_of_time,
        withheld_days=withheld_days,
    )
    expected_records, key_count = resolve_records(replace(resolution_input, groups_plain_repeats=True), history)
    bucket_size = resolution_input.bucket_size if history else 400
    records, grouped_key_count = resolve_records(replace(resolution_input, bucket_size=bucket_size), history)
    assert grouped_key_count < key_count - 50
    assert records == expected_records


@pytest.mark.parametrize("keep_rule", ["version", "arrival"])
def test_history_of_days_ingested_in_any_order_needs_no_grouping(tmp_path, keep_rule):
    generator = random.Random(keep_rule)
    days = generator.sample(range(1, READ_COUNT + 1), READ_COUNT)
    reads = [
        Read(
            "source",
            day=date(2026, 9, day),
            token=number,
            id=number,
            commit=number,
            ingested_at=number,
            effective_at=number,
        )
        for number, day in enumerate(days, 1)
    ]
    rows = [
        make_index_row(generator, read, key, key + 1, generator.choice([1, 1, 1, 2, 3]), keep_rule)
        for key in range(40)
        for read in reads
    ]
    pq.write_table(pa.Table.from_pylist(rows, INDEX_SCHEMA), tmp_path / "index")
    resolution_input = ResolutionInput(reads, [tmp_path / "index"])
    expected_records, _ = resolve_records(replace(resolution_input, groups_plain_repeats=True), history=True)
    assert resolve_records(resolution_input, history=True) == (expected_records, 0)
