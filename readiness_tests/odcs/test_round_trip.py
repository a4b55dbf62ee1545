"""An exported contract passes the standard's linter, and an import of it gives the same verdicts."""

import json
from datetime import date
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import readiness
from readiness import ContractError
from readiness.common.documents import Document
from readiness.contract import Contract
from readiness.contract.schemas import DRAFTS, SchemaDocument
from readiness.contract.spec import ContractSpec
from readiness.odcs.importing import import_document
from readiness.odcs.standard import make_enum_check
from readiness.profiles.inbound import generator
from readiness.scaffold.demo.cases import load_cases, run_case
from readiness_tests.support.oracles import run_datacontract_lint
from readiness_tests.support.outside_data import get_outside_path

SHOP_SCHEMA = {
    "type": "object",
    "required": ["id", "region", "total", "note"],
    "properties": {
        "id": {"type": "integer", "format": "decimal38"},
        "region": {"enum": ["eu", "us", "eu"]},
        "total": {"type": "number", "maximum": 100},
        "note": {"anyOf": [{"type": "string", "maxLength": 5}, {"type": "null"}]},
        "coupon": {"enum": ["spring", None]},
        "placed_on": {"type": "string", "format": "date"},
        "reference": {"type": ["string", "integer"]},
        "extra": {},
    },
}
SHOP_SPEC = {
    "version": "1.2.0",
    "id": ["region", "id"],
    "duplicates": {"ignore_fields": ["extra"]},
    "fields": {"total": {"meaning": "Net price", "unit": "EUR"}},
    "codes": {"SHOP-W-FREE": {"level": "warn"}},
    "rules": [
        {"name": "not-free", "check": "(total > 0) or (coupon is not null)", "code": "SHOP-W-FREE"},
        {"name": "known-reference", "check": "reference <> 0", "meaning": "0 is no reference"},
    ],
    "aggregates": [{"name": "volume", "by": "region", "check": "count(*) < 1000", "level": "warn"}],
}
SHOP_RECORD = {"id": 1, "region": "eu", "total": 5, "note": None}


def write_contract(directory, schema, **spec):
    directory.mkdir(exist_ok=True)
    (directory / "schema.json").write_text(json.dumps(schema))
    (directory / "contract.yaml").write_text(yaml.safe_dump({"schema": "schema.json", **spec}))
    return directory


def import_text(text):
    [imported], notes = import_document(Document.from_bytes(Path("odcs.yaml"), text.encode(), ContractError))
    return imported.contract, notes


def list_omitted(notes):
    return [f"{note.location}: {note.message}" for note in notes if note.outcome == "omitted"]


@pytest.fixture(scope="module")
def shop_export(tmp_path_factory):
    return readiness.export_odcs(write_contract(tmp_path_factory.mktemp("odcs") / "shop", SHOP_SCHEMA, **SHOP_SPEC))


@pytest.fixture(scope="module")
def imported_shop(shop_export):
    contract, _ = import_text(shop_export.text)
    return contract


@pytest.fixture
def shop_document(shop_export):
    return yaml.safe_load(shop_export.text)


def get_element(document, name):
    """Return the property or the quality check with this name."""
    [schema_object] = document["schema"]
    return next(item for item in schema_object["properties"] + schema_object["quality"] if item["name"] == name)


def test_timing_gives_the_same_outcomes_on_its_38_cases(tmp_path):
    exported = readiness.export_odcs("timing", tmp_path / "timing.odcs.yaml")
    imported = readiness.import_odcs(tmp_path / "timing.odcs.yaml", tmp_path)
    assert list_omitted(exported.notes) == imported.notes == []
    contract = readiness.load_contract(imported.directories[0])
    base_record, cases = load_cases()
    results = [run_case(number, case, base_record, contract) for number, case in enumerate(cases, 1)]
    assert len(results) == 38 and [result.actual for result in results] == [result.expected for result in results]


def test_datacontract_lint_and_the_standards_schema_accept_the_exports(tmp_path, shop_document):
    path = tmp_path / "odcs.yaml"
    for name in ("timing", "inbound"):  # One run of the linter takes seconds.
        shop_document["schema"] += yaml.safe_load(readiness.export_odcs(name).text)["schema"]
    path.write_text(yaml.safe_dump(shop_document))
    result = run_datacontract_lint(path)
    assert result.returncode == 0 and "warning" not in result.stdout, result.stdout + result.stderr
    schema = json.loads((get_outside_path("odcs") / "odcs-json-schema-v3.1.0.json").read_text())
    assert list(jsonschema_rs.validator_for(schema).iter_errors(shop_document)) == []


def test_export_uses_standard_keys_and_lists_the_rest(shop_export, shop_document):
    assert get_element(shop_document, "region") == {
        "name": "region", "logicalType": "string", "required": True, "primaryKey": True, "primaryKeyPosition": 1,
        "quality": [
            {"name": "enum", "metric": "invalidValues", "arguments": {"validValues": ["eu", "us"]}, "mustBe": 0}
        ],
    }  # fmt: skip
    assert get_element(shop_document, "note")["logicalTypeOptions"] == {"maxLength": 5}
    assert get_element(shop_document, "total")["description"] == "Net price"
    assert get_element(shop_document, "not-free")["query"].startswith("SELECT count(*) FROM {object} WHERE NOT (")
    assert list_omitted(shop_export.notes) == []
    messages = [note.message for note in shop_export.notes]
    assert {"rules: known-reference", "aggregates: volume", "`type`: reference"} <= set(messages)


def test_import_restores_every_contract_key(shop_export):
    contract, notes = import_text(shop_export.text)
    assert (contract.spec, notes) == (ContractSpec(name="shop", schema="schema.yaml", **SHOP_SPEC), [])


@pytest.mark.parametrize(
    ("name", "edit", "fields", "codes_before", "codes_after"),
    [
        ("total", {"logicalTypeOptions": {"maximum": 200}}, {"total": 150}, ["RD-VALUE"], []),
        ("total", {"required": False}, {"total": None}, ["RD-NULL"], []),
        ("note", {"required": True}, {}, [], ["RD-NULL"]),
        ("extra", {"required": True}, {"extra": None}, [], ["RD-NULL"]),
        ("coupon", {"quality": [make_enum_check(["fall"])]}, {"coupon": "fall"}, ["RD-VALUE"], []),
        ("placed_on", {"logicalType": "string"}, {"placed_on": "today"}, ["RD-TIME-FORMAT"], []),
        ("not-free", {"query": "SELECT count(*) FROM {object} WHERE total < 9"}, {}, [], ["SHOP-W-FREE"]),
        ("not-free", {"severity": "error"}, {"total": 0}, ["SHOP-W-FREE"], ["RD-CONSISTENCY"]),
        ("not-free", {"mustBe": 1}, {"total": 0}, ["SHOP-W-FREE"], []),
    ],
)
def test_import_follows_an_edited_standard_key(
    imported_shop, shop_document, name, edit, fields, codes_before, codes_after
):
    def list_codes(contract):
        return [finding.code for finding in readiness.check([SHOP_RECORD | fields], contract=contract).findings]

    assert list_codes(imported_shop) == codes_before
    get_element(shop_document, name).update(edit)
    edited_contract, _ = import_text(yaml.safe_dump(shop_document))
    assert list_codes(edited_contract) == codes_after


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (
            "reference",
            {"logicalType": "string"},
            "shop.reference: both a standard key and `customProperties` set `type`",
        ),
        ("coupon", {"logicalType": "integer"}, "shop.coupon: `logicalType: integer` contradicts its `enum`"),
        ("total", {"name": "amount"}, "check not-free: .*total"),
        ("extra", {"name": "other"}, "`extra` is not in the schema"),
        ("not-free", {"query": "SELECT count(*) FROM other"}, "check not-free: its query does not have the form"),
    ],
)
def test_import_refuses_an_edit_that_contradicts_the_rest(shop_document, name, edit, message):
    get_element(shop_document, name).update(edit)
    with pytest.raises(ContractError, match=rf"odcs.yaml:\d+: .*{message}"):
        import_text(yaml.safe_dump(shop_document))


def test_export_includes_the_base_contract_and_its_gates(tmp_path):
    original = readiness.load_contract(generator.write_contract(tmp_path / "lab", quality_gates=["G3", "G4", "G5"]))
    contract, _ = import_text(readiness.export_odcs(original).text)
    records = list(generator.generate_records(1, date(2026, 9, 1), 3))
    records[0]["clock_state"], records[1]["ref"]["c_ref"] = "unlocked", 0
    before, after = (readiness.check(records, contract=candidate) for candidate in (original, contract))
    assert (after.checks, after.findings, after.counts.kept) == (before.checks, before.findings, 1)


def test_export_lists_a_recursive_reference_as_omitted(tmp_path):
    schema = {"type": "object", "properties": {"size": {"type": "integer"}, "child": {"$ref": "#"}}}
    notes = readiness.export_odcs(write_contract(tmp_path / "tree", schema)).notes
    assert list_omitted(notes) == ["tree: the recursive `$ref` to #; any value is valid there"]


def test_draft_4_keeps_its_meaning(tmp_path):
    size = {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "const": 7}
    directory = write_contract(tmp_path / "old", {"properties": {"size": size}}, draft="4")
    contract, _ = import_text(readiness.export_odcs(directory).text)
    counts = [readiness.check([{"size": size}], contract=contract).counts.kept for size in (0, 1, 1.0)]
    assert counts == [0, 1, 0]


SCALARS = st.sampled_from([None, True, 0, 1, 2.5, "", "a", "2026-09-01"])
KEYS = st.sampled_from("ab")
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
VALUES = st.recursive(SCALARS, lambda child: st.lists(child, max_size=2) | st.dictionaries(KEYS, child), max_leaves=3)
SIMPLE_KEYWORDS = [
    st.fixed_dictionaries({keyword: values})
    for keyword, values in {
        "type": st.lists(TYPES, min_size=1, max_size=2, unique=True),
        "enum": st.lists(SCALARS, min_size=1, max_size=3, unique_by=repr),
        "const": VALUES,
        "minimum": st.integers(0, 2),
        "maxLength": st.integers(0, 1),
        "maxItems": st.integers(0, 1),
        "format": st.just("date"),
        "required": st.lists(KEYS, unique=True),
    }.items()
]


def merge_keywords(strategies):
    return st.lists(st.one_of(strategies), min_size=1, max_size=3).map(
        lambda parts: {keyword: value for part in parts for keyword, value in part.items()}
    )


def make_nested_schemas(child):
    branches = st.lists(child | st.just({"type": "null"}), min_size=1, max_size=2)
    nested_keywords = [
        {"type": st.just("object"), "properties": st.dictionaries(KEYS, child)},
        {"type": st.just(["object", "null"]), "additionalProperties": child},
        {"type": st.just("array"), "items": child},
        *({keyword: branches} for keyword in ("allOf", "anyOf", "oneOf")),
    ]
    return merge_keywords([*map(st.fixed_dictionaries, nested_keywords), st.one_of(SIMPLE_KEYWORDS)])


SCHEMAS = st.recursive(st.booleans() | merge_keywords(SIMPLE_KEYWORDS), make_nested_schemas, max_leaves=5)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(SCHEMAS, min_size=1, max_size=2), st.lists(KEYS, max_size=1), st.lists(VALUES, min_size=8, max_size=8))
def test_round_trip_accepts_the_same_values(schemas, required_names, values):
    roots = [
        {"$schema": DRAFTS["2020-12"].uri, "properties": {"a": schema}, "required": required_names}
        for schema in schemas
    ]
    original = Contract("random", ContractSpec(), tuple(SchemaDocument(root, "2020-12") for root in roots))
    contract, _ = import_text(readiness.export_odcs(original).text)
    for record in [{}, {"a": None}, *({"a": value, "b": 0} for value in values)]:
        expected = all(schema.validator.is_valid(record) for schema in original.schemas)
        assert contract.schemas[0].validator.is_valid(record) == expected, record
