"""The index columns that depend on a contract's `duplicates`: digests without the ignored fields, and `version`."""

import json
from hashlib import sha256

import pytest
import yaml

from readiness import load_contract
from readiness.model.batch import RawBatch
from readiness.model.finding import decode_findings
from readiness.validation.batch_validator import BatchValidator, ValidationOptions

TRACED_OBJECT = {"type": "object", "properties": {"sent": {"type": "number"}, "n": {"type": "number"}}}
PROPERTIES = {
    "id": {"type": "string"},
    "number": {"type": ["number", "null"]},
    "time": {"type": "string"},
    "context": TRACED_OBJECT,
    "items": {"type": "array", "items": TRACED_OBJECT},
    "by_host": {"type": "object", "additionalProperties": TRACED_OBJECT},
}
IGNORED_FIELDS = {"ignore_fields": ["time", "context.sent", "items[].sent", "by_host.*.sent"]}


def build_index(directory, members, *, use_typed_decoder=True, **contract_keys):
    """Validate one record with the id `a` for each text in `members`, and return the index rows."""
    (directory / "schema.json").write_text(json.dumps({"type": "object", "properties": PROPERTIES}))
    (directory / "contract.yaml").write_text(yaml.safe_dump({"schema": "schema.json", "id": "id"} | contract_keys))
    validator = BatchValidator(load_contract(directory), ValidationOptions(use_typed_decoder=use_typed_decoder))
    data = "".join(f'{{"id": "a", {text}}}\n' for text in members).encode()
    return validator.validate_batches([RawBatch(1, 1, len(members), data)]).index.to_pylist()


@pytest.mark.parametrize("use_typed_decoder", [True, False])
def test_digest_leaves_out_ignored_fields_at_any_depth(tmp_path, use_typed_decoder):
    template = '"context": {"n": 1SENT}, "items": [{"n": 2.0SENT}], "by_host": {"x": {"n": 3SENT}}'
    values = ["", ', "sent": 5', ', "sent": "invalid"', ', "sent": 0.12345678901234567891']
    members = [template.replace("SENT", value) for value in values] + [template.replace("SENT", "") + ', "time": "t"']
    rows = build_index(tmp_path, members, duplicates=IGNORED_FIELDS, use_typed_decoder=use_typed_decoder)
    expected_digest = sha256(b'{"by_host":{"x":{"n":3}},"context":{"n":1},"id":"a","items":[{"n":2.0}]}').digest()
    assert {(row["digest"], row["exact_digest"]) for row in rows} == {(expected_digest, b"")}
    assert [row["valid"] for row in rows] == [True, True, False, True, True]


def test_digests_still_distinguish_other_fields_and_records_of_any_structure(tmp_path):
    members = [
        '"number": 0.12345678901234567891',
        '"number": 0.12345678901234567892',
        '"context": [1], "items": {"sent": 1}, "by_host": 3',
        '"context": null, "items": [1, null]',
        '"number": NaN',
        '"number": 1, "number": 2',
        f'"number": {10**40}',
    ]
    rows = build_index(tmp_path, members, duplicates=IGNORED_FIELDS)
    assert len({(row["digest"], row["exact_digest"]) for row in rows}) == len(members)
    assert [row["digest"] for row in rows] == [row["digest"] for row in build_index(tmp_path, members)]


@pytest.mark.parametrize(
    ("latest_by", "ascending_values"),
    [
        ("number", ["-1", "2", "10", str(2**63 - 1)]),
        ("number", ["-1e28", "-0.5", "1e-400", "0.000000001", "2", "9007199254740992.5", str(2**64), str(2**64 + 1)]),
        ("time", ['"2026-09-01T12:00:00+02:00"', '"2026-09-01T11:00:00Z"']),
        ("time", ['"2026-09-01T11:00:00Z"', '"2026-09-01T11:00:00.000000001Z"', '"2026-09-01T11:00:00.00000001Z"']),
        ({"path": "time", "format": "%d/%m/%Y", "zone": "UTC"}, ['"30/09/2026"', '"01/10/2026"']),
        ({"path": "time", "unit": "ms"}, ['"999"', '"1000"']),
    ],
)
def test_versions_sort_by_value(tmp_path, latest_by, ascending_values):
    name = latest_by if isinstance(latest_by, str) else latest_by["path"]
    members = [f'"{name}": {value}' for value in ascending_values]
    versions = [row["version"] for row in build_index(tmp_path, members, duplicates={"latest_by": latest_by})]
    assert versions == sorted(set(versions))


@pytest.mark.parametrize(
    ("member", "expected_codes"),
    [
        ('"number": null', []),
        ('"number": "7"', ["RD-TYPE"]),
        ('"number": 1e29', ["RD-VALUE"]),
        ('"number": NaN', ["RD-VALUE"]),
        ('"time": "yesterday"', ["RD-TIME-FORMAT"]),
    ],
)
def test_unusable_version_is_null_and_has_one_finding(tmp_path, member, expected_codes):
    (row,) = build_index(tmp_path, [member], event_time="time", duplicates={"latest_by": member.split('"')[1]})
    assert (row["version"], [finding.code for finding in decode_findings(row["findings"])]) == (None, expected_codes)
