"""Importing ODCS documents that other tools wrote, and the files that both commands may write."""

import calendar
import json
import re
import sys
from itertools import product

import pytest
import yaml
from typer.testing import CliRunner

import readiness
from readiness import ContractError, UsageError
from readiness.cli.app import app
from readiness.odcs import standard
from readiness_tests.support.docs_pages import run_page
from readiness_tests.support.outside_data import get_outside_path

HEADER = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "orders", "version": "1.0.0"}
AMOUNT = {"name": "amount", "logicalType": "number"}
TEXT = {"logicalType": "string"}


@pytest.fixture
def import_object(tmp_path):
    """Return a function that imports one schema object, and returns its contract and its notes as text."""

    def run_import(*properties, header=HEADER, **keys):
        document = header | {"schema": [{"name": "orders", "properties": list(properties)} | keys]}
        (tmp_path / "odcs.yaml").write_text(yaml.safe_dump(document))
        result = readiness.import_odcs(tmp_path / "odcs.yaml", tmp_path / "contracts")
        notes = [f"{note.outcome} {note.location}: {note.message}" for note in result.notes]
        return readiness.load_contract(result.directories[0]), notes

    return run_import


def make_sql_check(query, **keys):
    return {"type": "sql", "query": query} | (keys or {"mustBe": 0})


@pytest.mark.parametrize(
    ("name", "records_by_object", "omitted_key"),
    [
        ("kafka-schema", {"Orders": {"cust_id": "a", "prod_id": "b", "qty": 1}}, "servers"),
        ("all-schema-types", {"tbl": {"rcvr_id": "a"}, "AnotherObject": {"x": [{"zip": "1"}]}}, "transformLogic"),
        (
            "full-example",
            {"tbl": {"rcvr_id": "a", "rcvr_cntry_code": "FR", "txn_ref_dt": "2026-09-01"}},
            "relationships",
        ),
    ],
)
def test_examples_of_the_standard_import(tmp_path, name, records_by_object, omitted_key):
    result = readiness.import_odcs(get_outside_path(f"odcs/{name}.odcs.yaml"), tmp_path)
    assert any(omitted_key in note.message.split(", ") for note in result.notes)
    for object_name, record in records_by_object.items():
        report = readiness.check([record, dict.fromkeys(record, 1.5)], contract=tmp_path / object_name)
        assert (report.counts.kept, report.counts.excluded) == (1, 1)


@pytest.mark.parametrize(
    ("definition", "valid_value", "invalid_value"),
    [
        ({"required": True}, 1, None),
        ({"logicalType": "integer", "logicalTypeOptions": {"format": "u8", "minimum": 3}}, 255, 256),
        ({"logicalType": "string", "logicalTypeOptions": {"format": "email"}}, "a@example.org", "a"),
        ({"logicalType": "date", "logicalTypeOptions": {"minimum": "2026-01-01"}}, "2026-01-01", "2025-12-31"),
        (
            {"logicalType": "timestamp", "logicalTypeOptions": {"exclusiveMaximum": "2026-01-01T00:00:00Z"}},
            "2026-01-01T00:30:00+01:00",
            "2026-01-01T00:00:00Z",
        ),
        ({"logicalType": "timestamp", "logicalTypeOptions": {"timezone": False}}, "2026-01-01 10:00:00", "10:00:00"),
        ({"logicalType": "date", "physicalType": "TIMESTAMP"}, "2026-01-01T10:00:00Z", "2026-01-01"),
        ({"logicalType": "time"}, "10:00:00", "25:00:00"),
        ({"logicalType": "vector", "logicalTypeOptions": {"dimensions": 2}}, [0.5, 1], [0.5]),
        (
            {"logicalType": "map", "map": {"key": TEXT | {"enum": [{"value": "a"}]}, "value": TEXT}},
            {"a": ""},
            {"b": ""},
        ),
        (TEXT | {"quality": [{"metric": "nullValues", "mustBe": 0}]}, "", None),
        (
            TEXT | {"quality": [{"metric": "missingValues", "arguments": {"missingValues": ["N/A"]}, "mustBe": 0}]},
            "",
            "N/A",
        ),
        (
            TEXT | {"quality": [{"metric": "invalidValues", "arguments": {"validValues": ["o'k"]}, "mustBe": 0}]},
            "o'k",
            "o",
        ),
        (
            TEXT
            | {"quality": [make_sql_check("select COUNT(*) from ${table} where NOT ({property} = 'a') and (true);")]},
            "a",
            "b",
        ),
        (
            {
                "logicalType": "array",
                "items": TEXT | {"quality": [{"metric": "invalidValues", "arguments": {"pattern": "^a"}, "mustBe": 0}]},
            },
            ["ab"],
            ["ab", "b"],
        ),
    ],
)
def test_property_constraint_is_enforced(import_object, definition, valid_value, invalid_value):
    name = 'the "field".name'
    contract, notes = import_object({"name": name} | definition)
    report = readiness.check([{name: valid_value}, {name: invalid_value}], contract=contract)
    assert {example.line for finding in report.findings for example in finding.examples} == {2}
    assert not [note for note in notes if note.startswith("omitted") and not note.endswith(": physicalType")]


@pytest.mark.parametrize(
    ("keys", "amount_keys", "passing_amounts", "failing_amounts"),
    [
        ({"quality": [{"metric": "rowCount", "mustBeBetween": [2, 3]}]}, {}, [1, 2], [1]),
        (
            {"quality": [make_sql_check("SELECT avg(amount) FROM orders WHERE amount > 0", mustBeLessThan=5)]},
            {},
            [4, -9],
            [6, -9],
        ),
        (
            {"quality": [{"metric": "duplicateValues", "arguments": {"properties": ["amount"]}, "mustBe": 0}]},
            {},
            [1, None],
            [1, 1],
        ),
        ({}, {"unique": True}, [1, None, None], [1, 1]),
        ({}, {"quality": [{"metric": "nullValues", "unit": "percent", "mustBeLessThan": 50}]}, [1, 2, None], [1, None]),
    ],
)
def test_table_check_becomes_a_daily_aggregate(import_object, keys, amount_keys, passing_amounts, failing_amounts):
    contract, [note] = import_object(AMOUNT | amount_keys, {"name": "n", "logicalType": "integer"}, **keys)
    assert note.startswith("changed") and "each day" in note
    for amounts, expected_count in ((passing_amounts, 0), (failing_amounts, 1)):
        records = [{"amount": amount, "n": index} for index, amount in enumerate(amounts)]
        assert len(readiness.check(records, contract=contract).aggregates) == expected_count


def test_warning_severity_keeps_the_record(import_object):
    contract, _ = import_object(AMOUNT | {"quality": [{"metric": "nullValues", "mustBe": 0, "severity": "warning"}]})
    report = readiness.check([{"amount": None}], contract=contract)
    assert (report.counts.kept, [finding.level for finding in report.findings]) == (1, ["warn"])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {object} WHERE amount > (SELECT count(*) FROM read_text('odcs.yaml'))",
        "SELECT count(*) FROM {object} WHERE amount > random()",
        "SELECT count(*) FROM {object} WHERE true); COPY (SELECT 1) TO 'written.csv'; SELECT (true",
        "SELECT count(*) FROM {object} WHERE unknown_column > 0",
        "SELECT count(*) FROM {object} JOIN other USING (amount)",
        "SELECT sum(amount) / count(*) FROM {object} WHERE amount > 0",
        "SELECT first(amount) FROM {object}",
    ],
)
def test_sql_that_a_contract_may_not_have_is_listed_and_not_run(import_object, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    contract, [note] = import_object(AMOUNT, quality=[make_sql_check(query) | {"name": "unsafe"}])
    assert contract.rule_names == [] and note.startswith("omitted orders, check unsafe: ")
    assert not (tmp_path / "written.csv").exists()


def test_every_key_that_is_not_carried_over_is_listed(import_object):
    code = {"name": "code", "logicalType": "string", "logicalTypeOptions": {"format": "password"}, "partitioned": False}
    code |= {"enum": [{"value": "a", "label": "A"}], "customProperties": [{"property": "owner", "value": 1}]}
    quality = [
        {"type": "text", "id": "prose"},
        {"type": "custom", "engine": "soda", "implementation": "", "id": "soda"},
    ]
    _, notes = import_object(code, header=HEADER | {"version": "2", "tenant": "us"}, quality=quality, tags=["a"])
    assert notes == [
        "omitted the document: tenant",
        "omitted the document: version `2`, which is not three numbers such as 1.0.0",
        "omitted orders: tags",
        "omitted orders.code: enum[].label, logicalTypeOptions.format, customProperties.owner",
        "omitted orders, check prose: it has no `metric` or `query` to run",
        "omitted orders, check soda: it is for the engine `soda`",
    ]


def make_custom_properties(**value):
    return {"customProperties": [{"property": "readiness", "value": value}]}


@pytest.mark.parametrize(
    ("properties", "keys", "message"),
    [
        ([{"name": "a", "logicalType": "text"}], {}, "not valid ODCS v3.2.0 at `schema.0.properties.0.logicalType`"),
        ([AMOUNT | {"requierd": True}], {}, "requierd"),
        ([AMOUNT, AMOUNT], {}, "orders.amount: two properties have this name"),
        ([TEXT | {"name": "a", "logicalTypeOptions": {"pattern": "("}}], {}, "orders.a: not a valid JSON Schema"),
        ([AMOUNT | make_custom_properties(keywords={"$ref": "odcs.yaml"})], {}, "not a valid JSON Schema"),
        ([AMOUNT | make_custom_properties(nulable=False)], {}, "did you mean `nullable`"),
        ([AMOUNT], make_custom_properties(contract={"extends": "/etc"}), "may not set `contract.extends`"),
        ([AMOUNT | {"primaryKey": True}], make_custom_properties(contract={"id": "a"}), "both `primaryKey` and"),
        (
            [AMOUNT],
            {"quality": [{"type": "custom", "engine": "readiness", "implementation": {"check": "random() > 0"}}]},
            "random",
        ),
    ],
)
def test_invalid_document_is_refused_with_its_line(import_object, tmp_path, properties, keys, message):
    with pytest.raises(ContractError, match=rf"odcs.yaml:\d+: .*{message}"):
        import_object(*properties, **keys)
    assert not (tmp_path / "contracts").exists()


def test_object_name_cannot_leave_the_output_directory(import_object, tmp_path):
    contract, _ = import_object(AMOUNT, name="../../orders")
    assert contract.source_files[0].parent.parent == tmp_path / "contracts"


def test_commands_replace_files_only_with_overwrite(workspace, monkeypatch):
    def run_command(*arguments):
        return CliRunner().invoke(app, ["contract", *arguments])

    monkeypatch.chdir(workspace.directory)
    spec_text = (workspace.directory / "contract/contract.yaml").read_text()
    printed = run_command("export", "contract", "--to", "odcs")
    assert run_command("export", "contract", "-o", "odcs.yaml").exit_code == 0
    assert (workspace.directory / "odcs.yaml").read_text() == printed.stdout and "`event_time`" in printed.stderr
    for arguments, message in (
        (["export", "contract", "-o", "odcs.yaml"], "it exists"),
        (["export", "contract", "-o", "contract/contract.yaml", "--overwrite"], "it overlaps the input"),
        (["import", "odcs.yaml", "-o", "."], "it exists"),
        (["import", "odcs.yaml", "-o", ".readiness/staging"], "it overlaps `storage`"),
    ):
        error = run_command(*arguments).exception
        assert isinstance(error, UsageError) and message in str(error)
    assert (workspace.directory / "contract/contract.yaml").read_text() == spec_text
    result = run_command("import", "odcs.yaml", "-o", ".", "--overwrite", "--json")
    assert json.loads(result.stdout) == {"directories": ["contract"], "notes": []}
    assert readiness.load_contract("contract").spec.schema_file == "schema.yaml"


def test_documented_commands_run(tmp_path):
    run_page("odcs", tmp_path)
    assert readiness.load_contract(tmp_path / "imported/timing").spec.version == "1.0.0"


def test_missing_extra_is_named(import_object, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_data_contract_standard", None)
    standard._load_validator.cache_clear()
    with pytest.raises(UsageError, match="its `odcs` extra"):
        import_object(AMOUNT)


def test_timestamp_without_offset_needs_a_calendar_date(import_object):
    contract, _ = import_object({"name": "at", "logicalType": "timestamp", "logicalTypeOptions": {"timezone": False}})
    pattern = re.compile(contract.schemas[0].content["properties"]["at"]["pattern"])
    dates = [(year, 2, 29) for year in range(1, 10_000)] + list(product((2026, 2028), range(14), range(33)))
    for year, month, day in dates:
        is_valid = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
        assert bool(pattern.search(f"{year:04}-{month:02}-{day:02}T00:00:00")) == is_valid, (year, month, day)
