"""A valid value that its column cannot hold gets a wider column or a finding, and SQL never reads it as null."""

import json

import pyarrow as pa
import pytest

import readiness
from readiness.contract.versions import diff_contracts
from readiness.scaffold.inference import infer_contract
from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records
from readiness_tests.support.workspace import DAY, NEXT_DAY, get_check_result

DEVICE, HUGE_INTEGER = 17000000000000000001, 10**40 + 1
INTEGER, WIDE_INTEGER = {"type": "integer"}, {"type": "integer", "format": "decimal38"}


def write_contract(workspace, properties, **contract_keys):
    schema = make_object_schema(id={"type": "string"}, **properties)
    workspace.write_contract(schema, event_time=None, assembled_at=None, **contract_keys)


def ingest_devices(workspace, device_schema, *devices):
    write_contract(workspace, {"device": device_schema})
    workspace.write_log(DAY, *({"id": str(index), "device": device} for index, device in enumerate(devices)))
    return workspace.ingest()


@pytest.mark.parametrize(
    ("values", "expected_values"),
    [
        ([1, -(2**63), 2**63 - 1], None),
        ([1, None, DEVICE, 1 - 10**38], None),
        ([1, HUGE_INTEGER], ["1", str(HUGE_INTEGER)]),
        ([1.5, 2**53 + 1], ["1.5", str(2**53 + 1)]),
    ],
)
def test_inferred_column_holds_every_sample(values, expected_values):
    records = [{"device": value, "devices": [value]} for value in values]
    inferred = infer_contract(records)
    validated_records = validate_records(make_contract(inferred.schema), records)
    assert [record.codes for record in validated_records] == [[]] * len(values)
    assert [record.row["device"] for record in validated_records] == (expected_values or values)
    assert [record.row["devices"][0] for record in validated_records] == (expected_values or values)
    assert [json.loads(record.exported_line)["device"] for record in validated_records] == values
    assert any("Given the format" in note for note in inferred.notes) == (2**63 - 1 not in values)


@pytest.mark.parametrize(
    ("schema", "value", "expected_text"),
    [
        (INTEGER, DEVICE, "a whole number of at most 64 bits"),
        (INTEGER, -(2**63) - 1, "a whole number of at most 64 bits"),
        (WIDE_INTEGER, 10**38, "a whole number of at most 38 digits"),
        ({"type": "number"}, 10**400, "a number within the range of a 64-bit float"),
        ({"properties": {"a": INTEGER}}, "text", "an object"),
    ],
    ids=["above int64", "below int64", "39 digits", "above float64", "untyped struct"],
)
def test_null_in_place_of_value_has_finding(schema, value, expected_text):
    record = validate_record(make_contract(make_object_schema(device=schema)), {"device": value})
    (finding,) = record.findings
    assert (record.valid, record.row["device"], json.loads(record.exported_line)["device"]) == (True, None, value)
    assert (finding.code, finding.path, finding.expected) == ("RD-W-COLUMN", "device", expected_text)


@pytest.mark.parametrize(("schema", "expected_result"), [(INTEGER, "warn"), (WIDE_INTEGER, "pass")])
def test_day_warns_unless_column_holds_value(workspace, schema, expected_result):
    assert get_check_result(ingest_devices(workspace, schema, 1, DEVICE), "records_valid") == expected_result


@pytest.mark.parametrize("schema", [INTEGER, WIDE_INTEGER, INTEGER | {"format": "json-text"}])
@pytest.mark.parametrize(
    ("check", "expected_validity"),
    [("device >= 0", [True, True, True, False]), (f"device <> {DEVICE}", [True, False, True, True])],
)
def test_rule_reads_integer_past_64_bits(schema, check, expected_validity):
    contract = make_contract(make_object_schema(device=schema), rules=[{"name": "device", "check": check}])
    records = validate_records(contract, [{"device": device} for device in (1, DEVICE, DEVICE + 1, -DEVICE)])
    assert [record.valid for record in records] == expected_validity


@pytest.mark.parametrize("schema", [INTEGER, WIDE_INTEGER])
def test_rule_on_list_items_divides_wide_integers_exactly(schema):
    rule = {"name": "odd", "each": "devices[]", "check": "item // 2 * 2 + 1 = item"}
    contract = make_contract(make_object_schema(devices={"type": "array", "items": schema}), rules=[rule])
    records = validate_records(contract, [{"devices": [1, DEVICE]}, {"devices": [DEVICE + 1]}])
    assert [record.valid for record in records] == [True, False]


def test_rule_that_cannot_read_value_names_cause():
    contract = make_contract(make_object_schema(device=INTEGER), rules=[{"name": "device", "check": "device >= 0"}])
    (finding,) = validate_record(contract, {"device": HUGE_INTEGER}).findings
    assert (finding.level, finding.got) == ("reject", "a value that its column cannot hold")


@pytest.mark.parametrize("schema", [INTEGER, WIDE_INTEGER])
def test_erase_reads_integer_past_64_bits(workspace, schema):
    ingest_devices(workspace, schema, 1, DEVICE, DEVICE + 1)
    assert workspace.events.erase("device is null", why="test").records == 0
    result = workspace.events.erase(f"device = {DEVICE}", why="test")
    assert (result.records, result.untested, workspace.read_kept_ids()) == (1, 0, ["0", "2"])


def test_erase_reads_wide_integer_of_rejected_line(workspace):
    ingest_devices(workspace, INTEGER | {"maximum": 10}, DEVICE, DEVICE + 1)
    result = workspace.events.erase(f"device = {DEVICE}", why="test")
    assert (result.records, result.untested) == (1, 0)


def test_erase_counts_unreadable_value_as_untested(workspace):
    ingest_devices(workspace, INTEGER, 1, HUGE_INTEGER)
    result = workspace.events.erase("device > 5", why="test")
    assert (result.records, result.untested) == (0, 1)


def test_new_format_is_major_and_fills_stored_days(workspace):
    old, new = (make_contract(make_object_schema(device=schema)) for schema in (INTEGER, WIDE_INTEGER))
    assert diff_contracts(old, new).step == "major"
    ingest_devices(workspace, INTEGER, 1, DEVICE)
    write_contract(workspace, {"device": WIDE_INTEGER}, version="2.0.0")
    workspace.ingest(NEXT_DAY)
    devices = workspace.events.kept(day=DAY).read_all()["device"]
    assert (devices.type, devices.to_pylist()) == (pa.decimal128(38, 0), [1, DEVICE])


@pytest.mark.parametrize(
    ("device", "sql", "expected_value"),
    [(DEVICE, "device + 1", DEVICE + 1), (HUGE_INTEGER, "device", HUGE_INTEGER), (HUGE_INTEGER, "device + 1", None)],
)
def test_migration_never_replaces_wide_integer_by_null(workspace, device, sql, expected_value):
    ingest_devices(workspace, INTEGER, device)
    migration = {"forward": {"serial": sql}, "rollback": {"device": "serial"}}
    write_contract(workspace, {"serial": INTEGER}, version="2.0.0", migration=migration)
    if expected_value is None:
        with pytest.raises(readiness.ContractError, match="a number that no column can hold"):
            workspace.ingest(NEXT_DAY)
            workspace.read_rows()
    else:
        workspace.ingest(NEXT_DAY)
        assert json.loads(workspace.read_rows()[0]["_rd_json"])["serial"] == expected_value
