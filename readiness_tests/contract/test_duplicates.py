"""Loading the contract key `duplicates`."""

import json

import pytest
import yaml

from readiness import ContractError, load_contract

SCHEMA = {
    "type": "object",
    "properties": {
        "meta": {"type": "object", "properties": {"id": {"type": "string"}, "sent": {"type": "string"}}},
        "version": {"type": ["integer", "null"]},
        "flag": {"type": "boolean"},
        "anything": {},
        "items": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}},
    },
}


def write_contract(directory, name="contract.yaml", **keys):
    (directory / "schema.json").write_text(json.dumps(SCHEMA))
    (directory / name).write_text(yaml.safe_dump({"schema": "schema.json", "id": "meta.id"} | keys))
    return directory / name


@pytest.mark.parametrize(
    ("duplicates", "message"),
    [
        ({}, "set `ignore_fields`, `latest_by` or both"),
        ({"latest": "version"}, "unknown key `latest`.*latest_by"),
        ({"latest_by": "verison"}, "`verison` is not in the schema.*version"),
        ({"latest_by": "arrival"}, r"write `latest_by: \{arrival: true\}`"),
        ({"latest_by": {"arrival": False}}, "either the path of a field"),
        ({"latest_by": {"arrival": True, "path": "version"}}, "either the path of a field"),
        ({"latest_by": "flag"}, "either a number or a time"),
        ({"latest_by": "anything"}, "either a number or a time"),
        ({"latest_by": "items[].n"}, "inside a list or map"),
        ({"latest_by": "meta.id"}, "part of `id`"),
        ({"latest_by": {"path": "version", "zone": "UTC"}}, "is a number"),
        ({"ignore_fields": ["meta.snet"]}, "not in the schema"),
        ({"ignore_fields": ["meta"]}, "`id` reads it"),
        ({"ignore_fields": ["items[]"]}, "must end in a key"),
        ({"ignore_fields": "version", "latest_by": "version"}, "`latest_by` reads it"),
    ],
)
def test_invalid_duplicates_is_refused_with_its_line(tmp_path, duplicates, message):
    with pytest.raises(ContractError, match=rf"contract.yaml:\d+: .*{message}"):
        load_contract(write_contract(tmp_path, duplicates=duplicates))


def test_duplicates_without_id_is_refused(tmp_path):
    with pytest.raises(ContractError, match="needs `id`"):
        load_contract(write_contract(tmp_path, id=None, duplicates={"latest_by": "version"}))


def test_extending_contract_replaces_latest_by_and_inherits_ignore_fields(tmp_path):
    write_contract(tmp_path, "base.yaml", duplicates={"ignore_fields": ["meta.sent"], "latest_by": "version"})
    contract = load_contract(write_contract(tmp_path, extends="base.yaml", duplicates={"latest_by": {"arrival": True}}))
    restored_contract = type(contract).from_json(contract.to_json())
    assert (restored_contract.keep_rule, restored_contract.ignored_paths) == ("arrival", [("meta", "sent")])
