"""The statistics of stored rows equal those counted from the records, however the rows are split into batches."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from readiness.model.batch import RawBatch
from readiness.model.day_statistics import get_bucket_value, merge_row_statistics
from readiness.validation.batch_validator import BatchValidator, ValidationOptions
from readiness.validation.row_statistics import compute_row_statistics
from readiness_tests.support.workspace import encode_lines

SCHEMA = {
    "properties": {
        "id": {"type": "string"},
        "n": {"type": ["number", "null"]},
        "wide": {"type": "integer", "format": "decimal38"},
        "flag": {"type": "boolean"},
        "any": {},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "rows": {"type": "array", "items": {"type": ["object", "null"], "properties": {"k": {"type": "integer"}}}},
    }
}


def make_record(generator, index):
    optional_fields = {
        "n": generator.choice([None, 0, -0.0, generator.gauss(0, 1e3), 1e-60, -1e300]),
        "wide": generator.choice([1, 10**30]),
        "flag": generator.random() < 0.5,
        "any": generator.choice([1, "a", [1]]),
        "labels": {key: generator.choice("xyz") for key in generator.sample("abc", generator.randrange(3))},
        "rows": [generator.choice([None, {}, {"k": generator.randrange(9)}]) for _ in range(generator.randrange(3))],
    }
    return {"id": str(index)} | {key: value for key, value in optional_fields.items() if generator.random() < 0.8}


@pytest.fixture
def compute_statistics(workspace):
    workspace.write_contract(SCHEMA, event_time=None, assembled_at=None)
    contract = workspace.events.contract

    def compute(records, batch_size=100_000):
        batch = RawBatch(1, 1, len(records), encode_lines(*records))
        rows = pq.read_table(
            pa.BufferReader(BatchValidator(contract, ValidationOptions()).validate_batches([batch]).rows)
        )
        slices = [rows.slice(offset, batch_size) for offset in range(0, len(rows), batch_size)]
        return merge_row_statistics([compute_row_statistics(contract.schema_tree, rows, ()) for rows in slices], ())

    return compute


@pytest.mark.parametrize("seed", range(3))
def test_counts_match_the_records_in_any_batches(compute_statistics, seed):
    generator = random.Random(seed)
    records = [make_record(generator, index) for index in range(900)]
    statistics = compute_statistics(records)
    assert compute_statistics(records, generator.randrange(150, 600)) == statistics

    fields, items = statistics.fields, [item for record in records for item in record.get("rows", ())]
    assert fields["n"].value_count == sum(record.get("n") is not None for record in records)
    assert fields["n"].negative_count == sum((record.get("n") or 0) < 0 for record in records)
    assert fields["rows"].value_count == sum(bool(record.get("rows")) for record in records)
    assert (fields["rows[]"].parent_count, fields["rows[].k"].parent_count) == (
        len(items),
        len(items) - items.count(None),
    )
    assert fields["rows[].k"].category_counts == Counter(str(item["k"]) for item in items if item)
    labels = Counter(value for record in records for value in record.get("labels", {}).values())
    assert fields["labels.*"].category_counts == labels
    assert (fields["id"].category_counts, fields["id"].has_all_categories) == ({}, False)


@pytest.mark.parametrize("number", [1, -1, 0.003, -1234.5, 1.7e12, 1e300, -1e300])
def test_bucket_is_within_an_eighth_of_its_number_or_of_the_largest_float32(compute_statistics, number):
    (bucket,) = compute_statistics([{"id": "a", "n": number}, {"id": "b", "n": 0}]).fields["n"].bucket_counts
    assert 1 <= min(abs(number), 3.4e38) / get_bucket_value(bucket) < 1.125


def test_frequent_value_among_many_is_counted_exactly(compute_statistics):
    records = [{"id": str(index), "any": "same" if index % 3 else index} for index in range(3000)]
    field = compute_statistics(records, 700).fields["any"]
    assert (field.category_counts, field.has_all_categories) == ({'"same"': 2000}, False)


def test_unlisted_keys_are_counted_by_path_unless_rare(compute_statistics):
    records = [{"id": str(index), "new": 1, f"key-{index}": 1, "rows": [{"inner": 1}]} for index in range(200)]
    assert compute_statistics(records).unlisted_counts == {"new": 200, "rows[].inner": 200}
