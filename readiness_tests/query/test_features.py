"""`known_at_ms` exports, which must contain nothing that became known after the cutoff.

A record describes one request, and `known_at_ms` (the *cutoff*) counts milliseconds from its start. A *feature* is a
field with `role: feature_candidate`, and its `dated_by` names the field with the offset at which it became known.
`timing` is the bundled contract for web request telemetry. Its files start with the line `GUARD`. Metadata columns
start with `_rd_`. `workspace` is a temporary project with one dataset, `events`, and a clock that the test moves.
"""

import copy
import json
from datetime import UTC, datetime
from functools import cache
from random import Random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import readiness
from readiness.profiles.timing.generator import GUARD, encode_compact_lines, generate_record
from readiness.query.features import FeatureCutoff
from readiness.validation.column_builders import build_column, make_row_table
from readiness_tests.support.workspace import DAY, make_record

START_TIME = datetime(2026, 9, 1, 12, tzinfo=UTC)
load_timing_contract = cache(lambda: readiness.load_contract("timing"))


def get_feature_rows(contract, records, known_at_ms):
    """Convert `records` to stored rows, and return what `FeatureCutoff` retains of them."""
    rows = make_row_table(
        build_column(contract.schema_tree, records), lambda index: json.dumps(records[index]).encode()
    )
    metadata_columns = {"_rd_id": [str(index) for index in range(len(rows))], "_rd_day": [0] * len(rows)}
    for name, values in (metadata_columns | {"_rd_event_time": [START_TIME] * len(rows)}).items():
        rows = rows.append_column(name, pa.array(values))
    return pa.concat_tables(FeatureCutoff(contract, known_at_ms).prune_tables([rows])).to_pylist()


def replace_future_values(original, donor, known_at_ms, random):
    """Return a record with what `original` had at `known_at_ms`, and everything else from `donor`."""
    changed = copy.deepcopy(donor) | {name: original[name] for name in ("request_id", "event_time_utc", "request")}
    changed["truncated"] = random.random() < 0.5
    for name, offset_key in (("stages", "at_ms"), ("cache", "at_ms"), ("fetch_groups", "start_ms")):
        future_items = [item | {offset_key: known_at_ms + random.choice([0.001, 1, 900])} for item in donor[name]]
        changed[name] = [dict(item) for item in original[name] if item[offset_key] <= known_at_ms] + future_items[
            : random.randint(0, 9)
        ]
    # A group's results are known only when the request ends, even if it started before the cutoff.
    for group in changed["fetch_groups"]:
        donor_group = random.choice(donor["fetch_groups"])
        group |= {name: random.choice([donor_group[name], None]) for name in ("end_ms", "dur_ms")} | {
            "sources": donor_group["sources"]
        }
    return changed


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**6), st.one_of(st.integers(0, 1500), st.none()))
def test_values_dated_after_cutoff_do_not_affect_row(seed, known_at_ms):
    random = Random(seed)
    original, donor, preceding_record = (generate_record(random, index, START_TIME) for index in range(3))
    known_at_ms = random.choice(original["stages"])["at_ms"] if known_at_ms is None else known_at_ms
    changed = replace_future_values(original, donor, known_at_ms, random)
    (_, row), (_, changed_row) = (
        get_feature_rows(load_timing_contract(), [preceding_record, record], known_at_ms)
        for record in (original, changed)
    )
    assert row == changed_row
    assert row["stages"] == [stage for stage in original["stages"] if stage["at_ms"] <= known_at_ms]


def test_export_contains_only_id_event_time_and_features(workspace):
    workspace.write_settings(contract="timing")
    random = Random(1)
    workspace.write_log(
        DAY,
        GUARD,
        encode_compact_lines(
            generate_record(random, index, START_TIME.replace(minute=9 - index)) for index in range(5)
        ),
    )
    workspace.ingest()
    assert workspace.run_cli("export", "--day", DAY, "--known-at-ms", "200", "-o", "out.jsonl").returncode == 0
    rows = [json.loads(line) for line in (workspace.directory / "out.jsonl").read_text().splitlines()]
    assert set(rows[0]) == {
        "_rd_id",
        "_rd_event_time",
        "request_id",
        "event_time_utc",
        "request",
        "stages",
        "cache",
        "fetch_groups",
    }
    assert set(rows[0]["fetch_groups"][0]) == {
        "start_ms",
        "n_urls",
        "retry_allowed",
        "retry_pass",
        "cap_ms",
        "budget_left_before_ms",
    }
    assert [int(row["_rd_id"]) for row in rows] == [4, 3, 2, 1, 0]


def test_field_or_whole_list_can_be_dated_by_sibling_field(workspace):
    number_schema = {"type": "number"}
    paid_schema = {
        "type": "object",
        "properties": {
            "at_ms": number_schema,
            "tags": {"type": "array", "items": {"type": "string"}},
            "sum": number_schema,
        },
    }
    feature = {"role": "feature_candidate", "dated_by": "at_ms"}
    workspace.write_contract(
        {"properties": {"paid": paid_schema}},
        id=None,
        event_time=None,
        assembled_at=None,
        fields={"paid.tags[]": feature, "paid.sum": feature},
    )
    records = [{"paid": {"at_ms": at_ms, "tags": ["x"], "sum": 5}} for at_ms in (10, 11)] + [{}]
    rows = [row["paid"] for row in get_feature_rows(workspace.events.contract, records, 10)]
    assert rows == [{"tags": ["x"], "sum": 5}, {"tags": [], "sum": None}, {"tags": [], "sum": None}]


def test_contract_without_features_raises_usage_error(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    with pytest.raises(readiness.UsageError, match="feature_candidate"):
        workspace.read_rows(known_at_ms=5)


@pytest.mark.parametrize("known_at_ms", [-1, float("inf"), float("nan")])
def test_invalid_cutoff_error_names_parameter(known_at_ms):
    with pytest.raises(readiness.UsageError, match="`known_at_ms`"):
        FeatureCutoff(load_timing_contract(), known_at_ms)
