"""Tests of `load_contract`: error locations, schema references, inheritance and the stored hash.

A *contract* is a JSON Schema plus a `contract.yaml` with the id field, time fields, limits and SQL rules. A *bare
schema* is a schema file that is loaded without one. `timing` and `inbound` are the bundled contracts.
`validate_records` returns a result for each record, with `valid` and its *findings* (violations, each with a code such
as RD-TYPE). The tests call such a result a `copy`.
"""

import json
import socket

import pytest

from readiness import Contract, ContractError, load_contract
from readiness_tests.support.validation import (
    make_contract,
    make_object_schema,
    make_timing_record,
    validate_record,
    validate_records,
)

SCHEMA = make_object_schema(
    order_id={"type": "string"},
    placed={"type": "string", "format": "date-time"},
    total={"type": "integer"},
    items={"type": "array", "items": make_object_schema(price={"type": "integer"}, added_ms={"type": "number"})},
)
SCHEMA_LINE = "schema: schema.json\n"


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes or JSON under `tmp_path`, which already contains `schema.json`."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content, indent=1) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    write_file("schema.json", SCHEMA)
    return write_file


def get_load_error(path):
    with pytest.raises(ContractError) as raised:
        load_contract(path)
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "expected_sha256"),
    [
        ("timing", "59145946f48129e44cd067e87e29ec3a274e17223a529c84475885df226856a1"),
        ("inbound", "e574268ca6bf77db7aa4afe2051bbea706226701b9f0dd9b997cd00ccc1e6425"),
    ],
)
def test_bundled_contract_sha256_is_stable(name, expected_sha256):
    """Existing ledgers store these hashes, and would treat another value as a contract change."""
    contract = load_contract(name)
    assert contract.sha256 == Contract.from_json(contract.to_json()).sha256 == expected_sha256


@pytest.mark.parametrize(
    ("text", "line_number", "expected_message"),
    [
        ("event_tme: placed", 2, "unknown key `event_tme`; did you mean `event_time`?"),
        ("rulez:", 2, "did you mean `rules`?"),
        ("limits:\n  dept: 3", 3, "did you mean `depth`?"),
        ("limits: {depth: 1000}", 2, "200"),
        ("id: orderid", 2, "`orderid` is not in the schema; did you mean `order_id`?"),
        ("id: items[].price", 2, "inside a list"),
        ("id: items", 2, "must be text or a whole number"),
        ("event_time: total", 2, "an epoch number needs `unit:`"),
        ("event_time: {path: placed, unit: ms}", 2, "must be a number"),
        ("event_time: {path: placed, zone: Paris}", 2, "`Paris` is not a time zone"),
        ("version: 1.0", 2, "three numbers"),
        ("name: 2026", 2, "put quotes around it"),
        ('guard: "a\\nb"', 2, "one line"),
        ("fields:\n  total: {}\n  items[].prize: {}", 4, "did you mean `items[].price`?"),
        ("fields:\n  items[].price: {dated_by: added}", 3, "did you mean `added_ms`?"),
        ("codes:\n  RD-TYPE: {level: warn}", 3, "is a built-in code"),
        ("rules:\n  name: a\n  check: total > 0", 2, "must be a list"),
        ("rules:\n- name: a\n  chek: total > 0", 4, "did you mean `check`?"),
        ("rules:\n- name: a\n  check: totl > 0", 4, "rule `a`: `totl` is not in the schema; did you mean `total`?"),
        ("rules:\n- name: a\n  check: total > 0\n  check: total > 1", 5, "`check` is given twice"),
        ("rules:\n- name: a\n  check: ! true", 4, "put quotes around text with !"),
        ("rules:\n- {name: a, check: 'true'}\n- {name: a, check: 'false'}", 3, "two rules have this name"),
        ("rules:\n- name: a\n  each: items\n  check: 'true'", 4, "`each` must end in []"),
        ("rules:\n- name: a\n  each: ''\n  check: 'true'", 4, "one line"),
        ("rules:\n- name: a\n  check: 'true'\n  code: RD-TIMEORDER", 5, "did you mean `RD-TIME-ORDER`?"),
        ("rules:\n\t- name: a", 3, "indent with spaces, not tabs"),
        ("---\nrules: []", 2, "another document"),
        ("extends: timin", 2, "did you mean `timing`?"),
        ("extends: .", 2, "extends itself"),
    ],
)
def test_invalid_contract_error_gives_file_line_and_cause(write_file, text, line_number, expected_message):
    path = write_file("contract.yaml", f"{SCHEMA_LINE}{text}\n")
    message = get_load_error(path)
    assert message.startswith(f"{path}:{line_number}: ")
    assert expected_message in message


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("shema: schema.json", "did you mean `schema`?"),
        ("SCHEMA: schema.json", "did you mean `schema`?"),
        ("name: orders\nid: order_id", "`schema` is required"),
        ("schema:\n  type: object", "`schema`"),
        ("schema: shema.json", "did you mean `schema.json`?"),
        ("type: object\nrules: [{name: a, check: 'false'}]", "a schema would ignore `rules`"),
        ("", "`key: value` pairs"),
        ("- " * 900, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_contract_is_not_loaded_as_bare_schema(write_file, text, expected_message):
    assert expected_message in get_load_error(write_file("orders.yaml", text))


@pytest.mark.parametrize(
    ("text", "line_number", "expected_message"),
    [
        ('{"properties": {\n"a": {"type": "strng"}}}', 2, "did you mean `string`?"),
        ('{"properties": {\n"a": {"required": true}}}', 2, "`properties.a.required`"),
        ('{"type": "object",\nx}', 2, "not valid JSON"),
        ('{"type": "object",\n"type": "array"}', 2, "`type` is given twice"),
        ('{"$defs": {"money": {}},\n"$ref": "#/$defs/mony"}', 2, "did you mean `#/$defs/money`?"),
        ('{"type": "object",\n"$ref": "shema.json"}', 2, "did you mean `schema.json`?"),
        ('{"type": "object",\n"$schema": "https://example.com/mine"}', 2, "`draft:`"),
    ],
)
def test_invalid_schema_error_gives_file_line_and_cause(write_file, text, line_number, expected_message):
    path = write_file("bad.json", text)
    write_file("contract.yaml", "schema: bad.json")
    message = get_load_error(path.parent)
    assert message.startswith(f"{path}:{line_number}: ")
    assert expected_message in message


def test_error_in_referenced_schema_names_that_file(write_file):
    referenced_file = write_file("parts/money.json", '{\n"minimum": "0"}')
    assert get_load_error(write_file("order.json", {"$ref": "parts/money.json"})).startswith(f"{referenced_file}:2: ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_separators_do_not_change_sha256(write_file, encoding):
    text = (
        "# Prix en €\nschema: parts/order.json\nid: order_id # the key\nrules:\n- name: a\n  check: >\n    total > 0\n"
    )
    write_file("parts/order.json", SCHEMA)
    original = load_contract(write_file("contract.yaml", text))
    write_file("parts/order.json", json.dumps(SCHEMA, indent="\t").replace("\n", "\r\n").encode(encoding))
    windows_text = text.replace("\n", "\r\n").replace("/", "\\").replace("id: order_id ", "id:\torder_id\t")
    assert load_contract(write_file("contract.yaml", windows_text.encode(encoding))).sha256 == original.sha256


def test_legacy_encoding_error_recommends_utf8(write_file):
    assert "save it as UTF-8" in get_load_error(write_file("contract.yaml", f"# café\n{SCHEMA_LINE}".encode("cp1252")))


def test_yaml_1_1_booleans_and_dates_load_as_strings(write_file):
    contract = load_contract(write_file("flags.yaml", "properties:\n  on: {enum: [no, 2026-09-01, 1e3]}"))
    records = [{"on": value} for value in ("no", "2026-09-01", 1000, False)]
    assert [copy.valid for copy in validate_records(contract, records)] == [True, True, True, False]


def test_only_schema_key_is_required_and_null_keys_are_ignored(write_file):
    contract = load_contract(
        write_file("orders/contract.yaml", "schema: ../schema.json\nrules:\nfields:\n  total:\n").parent
    )
    assert (contract.name, contract.spec.rules, list(contract.spec.fields)) == ("orders", (), ["total"])


def test_bare_schema_with_unknown_keywords_loads_as_contract(write_file):
    contract = load_contract(write_file("orders.schema.json", SCHEMA | {"version": 3, "fields": [], "x-owner": "shop"}))
    assert (contract.name, list(contract.schema_tree.fields)) == ("orders", ["order_id", "placed", "total", "items"])


@pytest.mark.parametrize("identifier", [{}, {"$id": "https://example.com/shop/schemas/order.json"}])
def test_references_resolve_anywhere_in_contract_directory(write_file, identifier):
    write_file("c/common/money.yaml", "$defs:\n  cents: {$ref: whole.json}")
    write_file("c/common/whole.json", {"type": "integer"})
    write_file(
        "c/schemas/order.json", identifier | make_object_schema(total={"$ref": "../common/money.yaml#/$defs/cents"})
    )
    contract = load_contract(write_file("c/contract.yaml", "schema: schemas/order.json"))
    restored = Contract.from_json(contract.to_json())
    assert [copy.codes for copy in validate_records(restored, [{"total": 1}, {"total": "1"}])] == [[], ["RD-TYPE"]]
    assert str(restored.schema_tree.fields["total"].arrow_type) == "int64"


def test_reference_outside_contract_directory_is_rejected_despite_same_named_file(write_file):
    write_file("c/schema.json", {})
    assert "not a file in the contract's directory" in get_load_error(
        write_file("c/order.json", {"$ref": "../schema.json"})
    )


def test_remote_reference_is_not_fetched(write_file):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        assert "never fetched" in get_load_error(write_file("order.json", {"$ref": url}))
        assert "unknown `$schema`" in get_load_error(write_file("order.json", {"$schema": url}))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("uri", ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft-04/schema"])
def test_http_and_https_draft_uris_select_same_draft(uri):
    assert validate_record(make_contract(SCHEMA | {"$schema": uri}), {"total": 1.0}).codes == ["RD-TYPE"]


def test_draft_key_overrides_unknown_dialect():
    contract = make_contract(SCHEMA | {"$schema": "https://example.com/mine"}, draft=7)
    assert [copy.valid for copy in validate_records(contract, [{"total": 1.0}, {"total": "1"}])] == [True, False]


def test_extends_applies_schemas_and_rules_of_both_contracts(write_file):
    write_file("base/schema.json", SCHEMA)
    write_file(
        "base/contract.yaml", SCHEMA_LINE + "version: 3.0.0\nid: order_id\nrules: [{name: low, check: total > 0}]"
    )
    write_file("child/schema.json", {"required": ["placed"]})
    text = SCHEMA_LINE + "extends: ../base\nrules: [{name: high, check: total < 9}]"
    contract = load_contract(write_file("child/contract.yaml", text))
    valid_record = {"order_id": "a", "placed": "2026-09-01T00:00:00Z", "total": 5}
    copies = validate_records(
        contract,
        [
            valid_record,
            valid_record | {"total": 0},
            valid_record | {"total": 9},
            valid_record | {"total": ""},
            {"order_id": "a"},
        ],
    )
    finding_names = [[finding.rule or finding.code for finding in copy.findings] for copy in copies]
    assert finding_names == [[], ["low"], ["high"], ["RD-TYPE"], ["RD-MISSING"]]
    assert (contract.name, contract.spec.version, copies[0].id) == ("child", None, "a")


def test_extends_accepts_bundled_name_and_merges_limits(write_file):
    contract = load_contract(write_file("contract.yaml", "extends: timing\nlimits: {text: 32}"))
    assert (contract.spec.limits.text, contract.spec.limits.depth) == (32, 6)
    assert validate_record(contract, make_timing_record({"server.handoff_ms": 1})).codes == ["RD-TIME-ORDER"]


def test_error_in_base_contract_names_base_file(write_file):
    base = write_file("base.yaml", SCHEMA_LINE + "id: nope")
    assert get_load_error(write_file("contract.yaml", "extends: base.yaml")).startswith(f"{base}:2: ")


def test_closed_rejects_unlisted_keys_only_in_objects_with_properties():
    contract = make_contract(
        make_object_schema(items=SCHEMA["properties"]["items"], free={"type": "object"}), closed=True
    )
    copies = validate_records(contract, [{"free": {"any": 1}}, {"other": 1}, {"items": [{"other": 1}]}])
    assert [copy.codes_by_path for copy in copies] == [{}, {"*": "RD-UNKNOWN"}, {"items[].*": "RD-UNKNOWN"}]


def test_strict_whole_numbers_rejects_only_decimals():
    schema = {"anyOf": [make_object_schema(total={"type": "integer"}), {"required": ["free"]}]}
    contract = make_contract(schema, whole_numbers="strict")
    integer_copy, decimal_copy, string_copy = validate_records(
        contract, [{"total": 1}, {"total": 1.0}, {"total": "x", "free": True}]
    )
    assert (integer_copy.valid, string_copy.valid) == (True, True)
    assert [(finding.code, finding.expected, finding.got) for finding in decimal_copy.findings] == [
        ("RD-TYPE", "whole number", "decimal")
    ]


def test_closed_with_recursive_schema_raises_contract_error():
    with pytest.raises(ContractError, match="refers to itself"):
        make_contract(make_object_schema(child={"$ref": "#"}), closed=True)
