"""`event_time` and `assembled_at` are instants in a rule, whether or not the schema gives them a `format`."""

import pytest

from readiness_tests.support.validation import make_contract, make_object_schema, validate_records
from readiness_tests.support.workspace import DAY, SCHEMA, make_record

STRING = {"type": "string"}
# In order of time, which is the reverse of their order as text.
EARLY, LATE = "2026-09-01T10:00:00+02:00", "2026-09-01T09:00:00+00:00"


def get_validity(check, records, field_schema=STRING, **spec):
    schema = make_object_schema(
        meta=make_object_schema(ts=field_schema), written=field_schema, other=STRING, items={"type": "array"}
    )
    rule = {"name": "r", "check": check, "each": spec.pop("each", None)}
    contract = make_contract(schema, event_time="meta.ts", assembled_at="written", rules=[rule], **spec)
    return [copy.valid for copy in validate_records(contract, records)]


def make_times(event_time, assembled_at=None, **fields):
    return {"meta": {"ts": event_time}} | ({"written": assembled_at} if assembled_at else {}) | fields


@pytest.mark.parametrize("field_schema", [STRING, {}])
@pytest.mark.parametrize(
    "check",
    [
        "meta.ts <= written",
        "record.meta['ts'] <= record.written",
        "meta.ts < '2026-09-01T08:30:00Z'",
        "meta.ts = '2026-09-01 08:00:00Z'",
        "meta.ts in ('2026-09-01T08:00:00Z', '2026-09-02T00:00:00Z')",
        "meta.ts between '2026-09-01' and written",
        "written - meta.ts = interval 1 hour",
        "hour(meta.ts) = 8",
        "greatest(meta.ts, written) = written",
        "coalesce(written, meta.ts) > meta.ts",
        "meta.ts::timestamptz < written::timestamptz",
    ],
)
def test_time_fields_compare_as_instants(check, field_schema):
    assert get_validity(check, [make_times(EARLY, LATE), make_times(LATE, EARLY)], field_schema) == [True, False]


def test_time_field_of_record_is_an_instant_under_each():
    records = [make_times(EARLY, items=[LATE]), make_times(LATE, items=[LATE, EARLY])]
    assert get_validity("item >= record.meta.ts", records, each="items[]") == [True, False]


@pytest.mark.parametrize(
    "check", ["meta.ts <= written", "meta.ts < other", "meta.ts < '2026-09-01 11:00'", "hour(meta.ts::timestamptz) = 8"]
)
def test_time_without_offset_is_in_contract_zone(check):
    records = [
        make_times("2026-09-01 10:00:00", LATE, other="2026-09-01T08:30:00Z"),
        make_times("2026-09-01 09:30:00Z", "2026-09-01 11:00:00", other="2026-09-01 11:00:00"),
    ]
    assert get_validity(check, records, zone="Europe/Paris") == [True, False]


@pytest.mark.parametrize(
    "check",
    [
        "meta.ts like '%+02:00'",
        "substr(meta.ts, 12, 2) = '10' and meta.ts <> ''",
        "ends_with(meta.ts::text, '+02:00')",
        "meta.ts <> other",
    ],
)
def test_text_operations_get_time_as_written(check):
    records = [make_times(EARLY, other="no time"), make_times(LATE, other="2026-09-01T11:00:00+02:00")]
    assert get_validity(check, records) == [True, False]


def test_erase_compares_time_field_as_instant(workspace):
    workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | {"at": STRING}})
    workspace.write_log(DAY, make_record("early", at=EARLY), make_record("late", at=LATE))
    workspace.ingest()
    workspace.events.erase("\"at\" < '2026-09-01T08:30:00Z'", why="request")
    assert workspace.read_kept_ids() == ["late"]
