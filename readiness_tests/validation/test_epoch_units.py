"""Epoch numbers in another unit than the contract declares, and timestamps that name no real time."""

from datetime import UTC, datetime
from itertools import product

import pytest

from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records
from readiness_tests.support.workspace import DAY, SCHEMA, get_check_result, make_record

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EVENT_TIME = datetime(2026, 9, 1, 12, tzinfo=UTC)
EPOCH_SECONDS = int(EVENT_TIME.timestamp())
NUMBER_SCHEMA = make_object_schema(at={"type": "number"}, n={"type": "integer"})


@pytest.mark.parametrize(("key", "declared_unit"), list(product(["event_time", "assembled_at"], UNITS_PER_SECOND)))
def test_number_in_other_unit_gets_finding_that_names_the_unit(key, declared_unit):
    contract = make_contract(NUMBER_SCHEMA, **{key: {"path": "at", "unit": declared_unit}})
    records = validate_records(contract, [{"at": EPOCH_SECONDS * scale} for scale in UNITS_PER_SECOND.values()])
    for (unit, scale), record in zip(UNITS_PER_SECOND.items(), records, strict=True):
        if unit == declared_unit:
            assert (record.valid, record.codes) == (True, [])
            continue
        is_coarser = scale < UNITS_PER_SECOND[declared_unit]
        assert (record.valid, record.codes) == (is_coarser, ["RD-W-TIME-UNIT" if is_coarser else "RD-TIME-FORMAT"])
        assert f"looks like {unit}" in f"{record.findings[0].expected} {record.findings[0].got}"


def test_old_time_that_fits_no_other_unit_gets_no_finding():
    contract = make_contract(NUMBER_SCHEMA, event_time={"path": "at", "unit": "ms"})
    records = [{"at": 0}, {"at": -EPOCH_SECONDS}, {"at": 86_400_000 * 365}, {}]
    assert [record.codes for record in validate_records(contract, records)] == [[]] * 4


def test_rules_apply_to_record_in_wrong_unit():
    rules = [{"name": "positive", "check": "n > 0"}]
    contract = make_contract(NUMBER_SCHEMA, event_time={"path": "at", "unit": "ms"}, rules=rules)
    assert validate_record(contract, {"at": EPOCH_SECONDS + 0.5, "n": 0}).codes == ["RD-CONSISTENCY"]


def test_day_warns_until_unit_is_corrected(workspace):
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"at": {"type": "integer"}}}
    workspace.write_contract(schema, event_time={"path": "at", "unit": "ms"})
    workspace.write_log(DAY, make_record("a", at=EPOCH_SECONDS))
    report = workspace.ingest()
    assert (report.verdict, get_check_result(report.days[0], "records_valid")) == ("warn", "warn")
    assert [finding.code for finding in report.findings] == ["RD-W-TIME-UNIT"]
    migration = {"forward": {"at": '"at"'}, "rollback": {"at": '"at"'}}
    workspace.write_contract(schema, version="2.0.0", event_time={"path": "at", "unit": "s"}, migration=migration)
    assert workspace.ingest().verdict == "pass"
    assert [row["_rd_event_time"] for row in workspace.read_rows()] == [EVENT_TIME]


@pytest.mark.parametrize("field_schema", [{"type": "string"}, {"type": "string", "format": "date-time"}])
@pytest.mark.parametrize(
    ("time_of_day", "is_valid"),
    [
        ("24:00:00Z", False),
        ("24:00:00.000+02:00", False),
        ("12:30:60Z", False),
        ("23:59:60+02:00", False),
        ("23:59:60Z", True),
        ("01:59:60+02:00", True),
    ],
)
def test_hour_24_and_misplaced_leap_second_are_rejected(field_schema, time_of_day, is_valid):
    contract = make_contract(make_object_schema(at=field_schema), event_time="at")
    assert validate_record(contract, {"at": f"{DAY}T{time_of_day}"}).codes == ([] if is_valid else ["RD-TIME-FORMAT"])
