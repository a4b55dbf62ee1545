"""The forms in which a record may give its `event_time`, and the contract keys `unit`, `zone` and `format`."""

from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from readiness import ContractError
from readiness.common.record_times import parse_record_time
from readiness.common.timestamps import format_timestamp, to_micros
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record
from readiness_tests.support.workspace import DAY

SCHEMA = make_object_schema(ts={"type": "string"}, received={"type": "string"})


def validate_time(text, **time_keys):
    return validate_record(make_contract(SCHEMA, event_time={"path": "ts", **time_keys}), {"ts": text})


@pytest.mark.parametrize(
    ("text", "time_keys", "expected_time"),
    [
        ("2026-09-01 10:00:00,123", {"zone": "Europe/Paris"}, "2026-09-01T08:00:00.123000Z"),
        ("2026-09-01 10:00:00 UTC", {"zone": "Europe/Paris"}, "2026-09-01T10:00:00Z"),
        ("2026-09-01 10:00:00.5 +0200", {}, "2026-09-01T08:00:00.500000Z"),
        ("2026-09-01 10:00:00 -03:30", {}, "2026-09-01T13:30:00Z"),
        ("1788256800123", {"unit": "ms"}, "2026-09-01T10:00:00.123000Z"),
        ("1788256800.1", {"unit": "s"}, "2026-09-01T10:00:00.100000Z"),
        ("2026-09-01", {"zone": "Europe/Paris"}, "2026-08-31T22:00:00Z"),
        ("2026-09-06", {"zone": "America/Santiago"}, "2026-09-06T04:00:00Z"),  # The clocks skip this midnight.
        ("01/09/2026 10:00", {"format": "%d/%m/%Y %H:%M", "zone": "UTC"}, "2026-09-01T10:00:00Z"),
        ("01/Sep/2026:10:00:00 +0200", {"format": "%d/%b/%Y:%H:%M:%S %z"}, "2026-09-01T08:00:00Z"),
    ],
)
def test_time_is_parsed_and_its_text_is_kept(text, time_keys, expected_time):
    record = validate_time(text, **time_keys)
    assert (record.codes, format_timestamp(record.event_time), record.row["ts"]) == ([], expected_time, text)


@pytest.mark.parametrize(
    ("text", "time_keys", "expected_text"),
    [
        ("2026-09-01", {}, "`zone:`"),
        ("2026-02-30", {"zone": "UTC"}, "a real date"),
        ("2026-09-01 10:00:00 CEST", {"zone": "UTC"}, "a time like"),
        ("1e9", {"unit": "s"}, "a number of s"),
        ("\u0661\u0662", {"unit": "s"}, "a number of s"),
        ("1788256800123", {"unit": "s"}, "looks like ms"),
        ("2026-09-01T10:00:00Z", {"format": "%d/%m/%Y", "zone": "UTC"}, "the format %d/%m/%Y"),
        ("01/09/2026", {"format": "%d/%m/%Y"}, "`zone:`"),
        ("25/10/2026 02:30", {"format": "%d/%m/%Y %H:%M", "zone": "Europe/Paris"}, "the clocks changed"),
        ("01/01/0001 00:00 +0200", {"format": "%d/%m/%Y %H:%M %z"}, "the years 1 to 9999"),
    ],
)
def test_invalid_time_is_rejected_with_its_cause(text, time_keys, expected_text):
    (finding,) = validate_time(text, **time_keys).findings
    assert finding.code == "RD-TIME-FORMAT"
    assert expected_text in finding.expected


def test_epoch_text_in_coarser_unit_warns():
    assert validate_time("1788256800", unit="ms").codes == ["RD-W-TIME-UNIT"]


@pytest.mark.parametrize(
    ("time_keys", "expected_message"),
    [
        ({"format": "%b %d %H:%M:%S"}, "year, month and day"),
        ({"format": "yyyy-MM-dd"}, "year, month and day"),
        ({"format": "%Y-%m-%d %d"}, "year, month and day"),
        ({"format": "%Y-%m-%d %Z"}, "set `zone`"),
        ({"format": "%Y-%m-%d %I:%M"}, "needs %p"),
        ({"format": "%Y%m%d", "unit": "s"}, "either `unit`"),
    ],
)
def test_unusable_format_does_not_load(time_keys, expected_message):
    with pytest.raises(ContractError, match=expected_message):
        make_contract(SCHEMA, event_time={"path": "ts", **time_keys})


def test_every_form_of_an_instant_parses_to_that_instant():
    random, zone = Random(1), ZoneInfo("Asia/Kolkata")
    for _ in range(200):
        instant = datetime(1990, 1, 1, tzinfo=UTC) + timedelta(milliseconds=random.randrange(10**12))
        local_time = instant.astimezone(zone)
        assert {
            parse_record_time(f"{instant:%F %T.%f} UTC"),
            parse_record_time(f"{local_time:%F %T.%f %z}"),
            parse_record_time(f"{local_time:%F %T,%f}"[:-3], zone=zone),
            parse_record_time(str(to_micros(instant) // 1000), unit="ms"),
            parse_record_time(f"{local_time:%d.%m.%Y %I:%M:%S.%f %p}", None, zone, "%d.%m.%Y %I:%M:%S.%f %p"),
        } == {to_micros(instant)}


def test_rule_compares_formatted_time_as_instant():
    event_time = {"path": "ts", "format": "%d/%m/%Y", "zone": "UTC"}
    contract = make_contract(SCHEMA, event_time=event_time, rules=[{"name": "recent", "check": "ts >= '2026-09-01'"}])
    assert [validate_record(contract, {"ts": text}).valid for text in ("02/09/2026", "31/08/2026")] == [True, False]


@pytest.mark.parametrize("received", ["2026-09-01 10:00:00,200", "2026-09-01 12:00:00,200 +0200"])
def test_rule_parses_other_text_in_the_same_forms(received):
    rules = [{"name": "ordered", "check": "ts <= received"}]
    contract = make_contract(SCHEMA, event_time={"path": "ts", "zone": "UTC"}, rules=rules)
    records = [{"ts": f"2026-09-01 10:00:00,{millis}", "received": received} for millis in (100, 300)]
    assert [validate_record(contract, record).valid for record in records] == [True, False]


def test_erase_condition_compares_formatted_time_as_instant(workspace):
    event_time = {"path": "ts", "format": "%d/%m/%Y", "zone": "UTC"}
    workspace.write_contract(SCHEMA, id=None, assembled_at=None, event_time=event_time)
    workspace.write_log(DAY, {"ts": "31/08/2026"}, {"ts": "01/09/2026"})
    workspace.ingest()
    workspace.events.erase("ts < '2026-09-01'", why="test")
    assert [row["ts"] for row in workspace.read_rows()] == ["01/09/2026"]
