"""Tests of suggesting a schema change for rejected records, and of writing it to the contract's files.

A *contract* is a JSON Schema plus a `contract.yaml` with the id field, time fields, limits and SQL rules. `closed:
true` rejects keys that the schema does not list. In a suggestion, `accepted` counts the records that its edits make
valid, `other_reasons` those that the schema already accepts, and `beyond_help` those that no edit can fix. `obstacles`
are problems that need a manual edit, and `step` is the required SemVer increment.
"""

import json
import random

import pytest
import yaml

from readiness.common.documents import Document
from readiness.common.errors import ContractError
from readiness.contract import Contract, load_contract
from readiness.contract.schemas import SchemaDocument
from readiness.contract.spec import ContractSpec
from readiness.contract.suggestions import suggest_contract_change
from readiness.contract.suggestions.document_editor import format_yaml_scalar, patch_document
from readiness.contract.suggestions.writer import apply_suggestion
from readiness.contract.versions import require_valid_successor

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
CONTRACT_YAML = """\
# Orders from the shop.
version: 1.2.0  # set manually
schema: schema.json
id: id
event_time: ts
closed: true
"""
SCHEMA_JSON = """\
{
  "type": "object",
  "required": ["id", "ts", "qty"],
  "properties": {
    "id": {"type": "string"},
    "ts": {"type": "string", "format": "date-time"},
    "qty": {"type": "integer", "maximum": 10},
    "state": {"enum": ["new", "paid"]}
  }
}
"""
VALID_RECORD = {"id": "a", "ts": "2026-09-01T00:00:00Z", "qty": 1, "state": "new"}


def accepts_all(contract, records):
    return all(schema.validator.is_valid(record) for schema in contract.enforced_schemas for record in records)


def make_contract(schema, draft="2020-12", **spec):
    return Contract("c", ContractSpec(**spec), (SchemaDocument(schema, draft),))


def write_files(directory, **files):
    """Write each keyword argument to a file: `contract_yaml` becomes `contract.yaml`."""
    directory.mkdir(exist_ok=True)
    for name, text in files.items():
        (directory / name.replace("_", ".")).write_bytes(text.encode())
    return directory


def suggest_and_apply(source, records):
    return apply_suggestion(source, suggest_contract_change(load_contract(source), records))


@pytest.fixture
def contract_directory(tmp_path):
    return write_files(tmp_path / "orders", contract_yaml=CONTRACT_YAML, schema_json=SCHEMA_JSON)


@pytest.mark.parametrize(
    ("old_schema", "value", "expected_schema"),
    [
        (INTEGER, "3", {"type": ["integer", "string"]}),
        (INTEGER, 1.5, {"type": "number"}),
        (STRING | {"enum": ["a"]}, None, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"const": "a"}, "b", {"enum": ["a", "b"]}),
        ({"exclusiveMinimum": 0}, 0, {"minimum": 0}),
        ({"maxLength": 2, "pattern": "^a"}, "bcd", {"maxLength": 3}),
        ({"items": {"maximum": 1}}, [5, 7], {"items": {"maximum": 7}}),
        ({"required": ["a"]}, {}, {"properties": {"a": {}}}),
        ({"additionalProperties": False}, {"a": 1}, {"additionalProperties": False, "properties": {"a": INTEGER}}),
        ({"additionalProperties": False}, {"10001": 1}, {"additionalProperties": True}),
        ({"unevaluatedProperties": False}, {"a": 1}, {"unevaluatedProperties": False, "properties": {"a": INTEGER}}),
        ({"propertyNames": {"enum": ["a"]}}, {"b": 1}, {"propertyNames": {"enum": ["a", "b"]}}),
        ({"anyOf": [STRING, INTEGER | {"maximum": 1}]}, 2, {"anyOf": [STRING, INTEGER | {"maximum": 2}]}),
        ({"anyOf": [STRING, INTEGER]}, None, {"anyOf": [STRING, INTEGER, {"type": "null"}]}),
        ({"if": INTEGER, "then": {"maximum": 1}}, 2, {"if": INTEGER, "then": {"maximum": 2}}),
    ],
)
def test_suggested_edit_is_minimal(old_schema, value, expected_schema):
    suggestion = suggest_contract_change(make_contract({"properties": {"x": old_schema}}), [{"x": value}])
    assert (suggestion.schemas[0]["properties"]["x"], suggestion.accepted) == (expected_schema, 1)


def test_edits_report_record_counts(contract_directory):
    rejected_records = [VALID_RECORD | {"coupon": "x"}] * 1500 + [
        VALID_RECORD | {"coupon": 5, "qty": 12},
        VALID_RECORD | {"state": "sent"},
    ]
    suggestion = suggest_contract_change(load_contract(contract_directory), iter(rejected_records))
    assert list(map(str, suggestion.edits)) == [
        "coupon: add it as an optional field: integer or string (1,501 records)",
        "qty: raise `maximum` to 12 (1 record)",
        'state: also allow "sent" (1 record)',
    ]
    assert (suggestion.accepted, suggestion.step, suggestion.version) == (1502, "minor", "1.3.0")


def test_no_edits_for_records_that_remain_rejected(contract_directory):
    unfixable_records = [
        [1],
        VALID_RECORD | {"id": None},
        VALID_RECORD | {"ts": "yesterday"},
        VALID_RECORD | {"qty": float("nan")},
        VALID_RECORD | {"state": "someone@example.org", "qty": 99},
    ]
    suggestion = suggest_contract_change(load_contract(contract_directory), [VALID_RECORD, *unfixable_records])
    assert (suggestion.edits, suggestion.other_reasons, suggestion.beyond_help) == ([], 1, 5)
    assert "example.org" not in suggestion.model_dump_json()


def test_shared_type_is_widened_only_for_violating_field():
    schema = {"$defs": {"n": INTEGER}, "properties": {key: {"$ref": "#/$defs/n"} for key in "ab"}}
    relaxed_contract = make_contract(suggest_contract_change(make_contract(schema), [{"a": "1"}]).schemas[0])
    assert accepts_all(relaxed_contract, [{"a": "1"}])
    assert not accepts_all(relaxed_contract, [{"b": "1"}])


def test_relaxing_overlapping_one_of_reports_obstacle():
    schema = {"properties": {"n": {"oneOf": [{"maximum": 1}, {"minimum": 5, "maximum": 6}]}}}
    [warning] = suggest_contract_change(make_contract(schema), [{"n": 2}]).obstacles
    assert "valid now" in warning


def test_strict_integer_is_widened_to_number():
    suggestion = suggest_contract_change(
        make_contract({"properties": {"n": INTEGER}}, whole_numbers="strict"), [{"n": 1.0}]
    )
    assert suggestion.schemas == [{"properties": {"n": {"type": "number"}}}]


def test_applied_type_change_preserves_layout_and_is_valid_successor(contract_directory):
    old = load_contract(contract_directory)
    rejected_records = [VALID_RECORD | {"qty": "3", "coupon": "x"}, {"id": "b", "ts": VALID_RECORD["ts"]}]
    suggest_and_apply(contract_directory, rejected_records)
    assert (contract_directory / "contract.yaml").read_text() == CONTRACT_YAML.replace("1.2.0", "2.0.0")
    assert (contract_directory / "schema.json").read_text() == (
        SCHEMA_JSON.replace('"integer"', '["integer", "string"]')
        .replace(', "qty"]', "]")
        .replace('"paid"]}', '"paid"]},\n    "coupon": {"type": "string"}')
    )
    assert accepts_all(load_contract(contract_directory), [VALID_RECORD, *rejected_records])
    require_valid_successor(old, load_contract(contract_directory))


def test_yaml_schema_preserves_comments_bom_and_line_endings(tmp_path):
    text = "\ufeffadditionalProperties: false\nproperties:\n  # Kind.\n  n:\n    enum:\n    - a  # 1st\n"
    write_files(tmp_path, s_yaml=text.replace("\n", "\r\n"))
    suggest_and_apply(tmp_path / "s.yaml", [{"n": "no", "m": 1}])
    expected = text + '    - "no"\n  m: {type: integer}\n'
    assert (tmp_path / "s.yaml").read_bytes().decode() == expected.replace("\n", "\r\n")


def test_apply_registers_new_fields_and_removes_previous_migration(contract_directory):
    extra_yaml = "fields:\n  qty: {role: meta}\nmigration:\n  forward: {qty: qty * 2}\n  rollback: {qty: qty / 2}\n"
    old = load_contract(write_files(contract_directory, contract_yaml=CONTRACT_YAML + extra_yaml))
    suggest_and_apply(contract_directory, [VALID_RECORD | {"qty": 0.5, "coupon": "x"}])
    new = load_contract(contract_directory)
    assert (list(new.spec.fields), new.spec.migration) == (["qty", "coupon"], None)
    require_valid_successor(old, new)


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"contract_yaml": CONTRACT_YAML + "rules:\n- name: some\n  check: try(qty <> '\"3\"')"}, "rule `some`"),
        ({"contract_yaml": "extends: base.yaml", "base_yaml": CONTRACT_YAML}, "belongs in .*base.yaml"),
        ({"schema_json": '{"$ref": "part.json"}', "part_json": SCHEMA_JSON}, r"refers to with `\$ref`"),
        (
            {"contract_yaml": "schema: s.yaml", "s_yaml": "properties:\n  qty: &n {type: integer}\n  more: *n\n"},
            "anchor",
        ),
    ],
)
def test_inapplicable_change_leaves_files_unmodified(contract_directory, files, expected_message):
    original_contents = {file: file.read_bytes() for file in write_files(contract_directory, **files).iterdir()}
    with pytest.raises(ContractError, match=expected_message):
        suggest_and_apply(contract_directory, [VALID_RECORD | {"qty": "3"}])
    assert {file: file.read_bytes() for file in contract_directory.iterdir()} == original_contents


def test_bundled_contract_is_not_modified(contract_directory):
    with pytest.raises(ContractError, match="bundled"):
        apply_suggestion(
            "timing", suggest_contract_change(load_contract(contract_directory), [VALID_RECORD | {"qty": 12}])
        )


def test_stale_suggestion_is_rejected(contract_directory):
    suggestion = suggest_contract_change(load_contract(contract_directory), [VALID_RECORD | {"qty": 12}])
    write_files(contract_directory, schema_json=SCHEMA_JSON.replace("10", "20"))
    with pytest.raises(ContractError, match="has changed"):
        apply_suggestion(contract_directory, suggestion)


def generate_value(rng, depth):
    kind = rng.choice(["scalar", "scalar", "list", "object"] if depth else ["scalar"])
    if kind == "scalar":
        return rng.choice([None, True, -1, 7, 2.5, "", "a", "no", "1e3", "x: y # z", "é\u2028😀"])
    values = [generate_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return values if kind == "list" else dict(zip(rng.sample(["a", "b", "c d", "é😀"], 3), values, strict=False))


@pytest.mark.parametrize("closed", [False, True])
def test_suggested_schema_accepts_rejected_and_previously_valid_records(closed):
    rng = random.Random(7)
    nested_schema = {"type": "object", "properties": {"a": STRING | {"minLength": 1}}, "required": ["a"]}
    fields = {
        "a": INTEGER | {"minimum": 0},
        "b": {"type": "array", "items": nested_schema, "maxItems": 1},
        "c d": nested_schema,
    }
    contract = make_contract({"properties": fields, "additionalProperties": closed}, "7", closed=closed)
    valid_records = [{}, {"a": 1, "b": [{"a": "x"}]}, {"c d": {"a": "y"}}]
    for _ in range(60):
        records = [{key: generate_value(rng, 2) for key in rng.sample([*fields, "e"], 2)} for _ in range(5)]
        relaxed_contract = make_contract(suggest_contract_change(contract, records).schemas[0], "7", closed=closed)
        assert accepts_all(relaxed_contract, valid_records + records), records


@pytest.mark.parametrize(
    ("name", "dump"),
    [
        ("a.json", json.dumps),
        ("a.json", lambda data: json.dumps(data, indent="\t")),
        ("a.yaml", yaml.safe_dump),
        ("a.yaml", lambda data: yaml.safe_dump(data, default_flow_style=None)),
    ],
)
def test_patched_document_loads_as_new_data(tmp_path, name, dump):
    def load_text(text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return Document.load(tmp_path / name, ContractError).data

    def mutate_value(value):
        if rng.random() < 0.2:
            return generate_value(rng, 1)
        if isinstance(value, dict):
            return {key: mutate_value(child) for key, child in (value | {"new": 1}).items() if rng.random() < 0.7}
        return [mutate_value(item) for item in [*value, 1] if rng.random() < 0.7] if isinstance(value, list) else value

    rng = random.Random(3)
    for _ in range(150):
        old = load_text(text := dump({key: generate_value(rng, 3) for key in "xy"}))
        new = {key: mutate_value(value) for key, value in old.items()}
        assert load_text(patch_document(text, old, new, is_json=name == "a.json")) == new, text


@pytest.mark.parametrize(
    "text", ["1.0.0", "1.5", "1e3", "no", "null", "2026-09-01", "*a", "a: b", "{day}", "é\x85\n", ""]
)
def test_formatted_yaml_scalar_loads_as_string(tmp_path, text):
    write_files(tmp_path, a_yaml=f"x: [{format_yaml_scalar(text)}]")
    assert Document.load(tmp_path / "a.yaml", ContractError).data == {"x": [text]}
