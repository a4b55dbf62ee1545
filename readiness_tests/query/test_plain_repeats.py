"""The fast path for plain repeats gives the same resolved records as the grouping stages, on seeded random inputs."""

import random
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.model.index import INDEX_SCHEMA
from readiness.model.read import Read
from readiness.model.replacement import Replacement
from readiness.model.withdrawal import Withdrawal
from readiness.query.resolution import ResolutionInput, open_resolution_session

READ_COUNT, KEY_COUNT = 24, 1500
FINDINGS = ['[["X-WINDOW","reject","Time"]]', '[["RD-TYPE","reject","Type"]]']


def generate_reads(generator):
    """Return reads of new, grown, rewritten, revalidated and pushed sources, of which some are supplied."""
    reads = []
    for number in range(1, READ_COUNT + 1):
        time, day = 10 * number, date(2026, 9, generator.randint(1, 3))
        read = Read("source", day=day, token=number, id=number, commit=number, ingested_at=time, effective_at=time)
        read = replace(read, contract_sha256="new" if number > READ_COUNT - 3 else "old")
        earlier = generator.choice(reads or [read])
        same_source = {"source_id": earlier.source_id}
        same_generation = same_source | {
            "source_generation_id": earlier.source_generation_id,
            "idempotency_key": earlier.idempotency_key,
        }
        supplied_time = generator.randint(1, 10 * READ_COUNT)
        weighted_changes = [
            (6, {}),
            (3, same_generation),
            (1, same_generation | {"change": "judged_again"}),
            (2, same_source),
            (2, same_source | {"idempotency_key": f"key-{number}"}),
            (2, {"is_supplied": True, "ingested_at": supplied_time, "effective_at": supplied_time}),
            (1, {"is_supplied": True, "ingested_at": None}),
        ]
        weights, changes = zip(*weighted_changes, strict=True)
        reads.append(replace(read, **generator.choices(changes, weights)[0]))
    return reads


def generate_index_rows(generator, reads):
    """Return up to four rows for each key. A line belongs to one key, and two reads may validate the same line."""
    rows = {}
    for key in range(KEY_COUNT):
        has_id = generator.random() < 0.8
        common = {"key": key, "id_hash": key.to_bytes(16) if has_id else None, "id": str(key) if has_id else None}
        common |= {"digest": key.to_bytes(32), "valid": True, "complete": True}
        variations = [
            {"valid": False, "findings": generator.choice(FINDINGS)},
            {"deleted": "expired", "id": None},
            {"assembled_at": generator.randint(1, 10 * READ_COUNT)},
            {"event_time": 5},
            {"complete": False},
            {"exact_digest": generator.choice([b"", b"1", b"2"])},
            {"digest": (key + KEY_COUNT).to_bytes(32)} if has_id else {},
        ]
        if generator.random() < 0.2:
            common |= generator.choice(variations)
        for read in generator.choices(reads, k=generator.randint(1, 4)):
            line = 2 * key + generator.randint(1, 2)
            variation = generator.choice(variations) if generator.random() < 0.1 else {}
            location = {"token": read.token, "line": line, "part": read.id, "ordinal": line}
            rows[read.token, line] = common | variation | location
    return list(rows.values())


def resolve_records(resolution_input, history):
    """Return the resolved records, and the number of keys that took the fast path."""
    with open_resolution_session(resolution_input, history=history) as session:
        # The null of storage format 1 and an empty `exact_digest` are the same content.
        sql = "select * replace (nullif(exact_digest, '') as exact_digest) from resolved_records order by all"
        records = session.fetch_rows(sql)
        return records, session.fetch_value("select count(*) from repeated_keys")


@pytest.mark.parametrize("as_of_time", [MAX_TIMESTAMP, 175])
@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_fast_path_matches_grouping_stages(tmp_path, seed, history, as_of_time):
    generator = random.Random(f"{seed} {history} {as_of_time}")
    reads = generate_reads(generator)
    pq.write_table(pa.Table.from_pylist(generate_index_rows(generator, reads), INDEX_SCHEMA), tmp_path / "index")
    withdrawn_read = generator.choice(reads)
    resolution_input = ResolutionInput(
        reads,
        [tmp_path / "index"],
        withdrawals=[Withdrawal(withdrawn_read.id, withdrawn_read.source_id, 155, 15)],
        backdated_commit_times={read.commit: 10 * read.commit for read in reads if read.is_supplied},
        replacements=[Replacement(read.id, read.source_id, 205) for read in [generator.choice(reads)]],
        new_form_at={READ_COUNT: 10 * READ_COUNT},
        migration_epochs={"old": 0, "new": 1},
        as_of_time=as_of_time,
        copy_scoped_codes=["X-WINDOW"],
    )
    records, fast_key_count = resolve_records(resolution_input, history)
    assert fast_key_count > 0
    assert (records, 0) == resolve_records(replace(resolution_input, groups_plain_repeats=True), history)
