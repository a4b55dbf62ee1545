"""Tests of the values that no schema or rule reaches: unlisted keys, free-form fields and explicit nulls."""

import json

import pytest

from readiness_tests.profiles.inbound.deliveries import InboundWorkspace, list_failed_gates, make_records, update_record

SCHEMA = {
    "properties": {
        "note": {"type": "string"},
        "level": {"enum": ["INF", "ERR"]},
        "metadata": {"type": "object"},
        "settings": {"type": "object"},
        "gain": {"type": ["number", "null"]},
        "samples": {"type": "array", "items": {"type": ["number", "null"]}},
        "probes": {
            "type": "array",
            "items": {"type": "object", "required": ["depth"], "properties": {"depth": {"type": ["number", "null"]}}},
        },
        "untyped": {"properties": {"name": {"type": "string"}}},
    }
}
NON_FINITE, NO_REASON, NO_UNIT = "RD-NON-FINITE", "RD-NO-REASON", "RD-W-UNIT"


@pytest.fixture(scope="module")
def shared_workspace(tmp_path_factory):
    workspace = InboundWorkspace(tmp_path_factory.mktemp("values") / "project")
    workspace.write_contract(
        units={"settings": 1, "samples": "V", "depth": "m"}, fields={"gain": {"unit": 1, "null_means": "not_recorded"}}
    )
    (workspace.directory / "contract/schema.json").write_text(json.dumps(SCHEMA))
    workspace.reopen()
    return workspace


def check_changed_record(workspace, changes):
    """Return the report of a delivery whose line 4 has `changes`."""
    records = make_records()
    update_record(records[3], **changes)
    workspace.write_delivery(records)
    return workspace.check_delivery()


@pytest.mark.parametrize(
    ("changes", "expected_code", "expected_path"),
    [
        ({"s3cret": "NaN"}, NON_FINITE, None),
        ({"obs__s3cret": "Inf"}, NON_FINITE, "obs"),
        ({"s3cret": {"a": [["ok", " -infinity "]]}}, NON_FINITE, None),
        ({"note": "nan"}, NON_FINITE, "note"),
        ({"metadata": {"s3cret": "+Inf"}}, NON_FINITE, "metadata"),
        ({"untyped": "NaN"}, NON_FINITE, "untyped"),
        ({"obs__T_arr": None}, NO_REASON, "obs.T_arr"),
        ({"obs__T_arr": None, "quality__flags": [" "]}, NO_REASON, "obs.T_arr"),
        ({"obs__Phi": None, "quality": ...}, NO_REASON, "obs.Phi"),
        ({"obs": None}, NO_REASON, "obs"),
        ({"obs": {}}, NO_REASON, "obs"),
        ({"obs": {}, "unlisted": "text"}, NO_REASON, "obs"),
        ({"uncertainty__u_c": None}, NO_REASON, "uncertainty.u_c"),
        ({"s3cret": None}, NO_REASON, None),
        ({"samples": [1, None]}, NO_REASON, "samples[]"),
        ({"samples": [1, None], "unlisted": "text"}, NO_REASON, "samples[]"),
        ({"probes": [{"depth": 1}, {"depth": None}]}, NO_REASON, "probes[].depth"),
        ({"s3cret": 21.5}, NO_UNIT, None),
        ({"medium__s3cret": [{"a": 0}]}, NO_UNIT, "medium"),
        ({"metadata": {"s3cret": 1}}, NO_UNIT, "metadata"),
        ({"probes": [{"depth": 1, "s3cret": 2}]}, NO_UNIT, "probes[]"),
        ({"untyped": 3}, NO_UNIT, "untyped"),
    ],
    ids=str,
)
def test_defective_value_fails_its_gate(shared_workspace, changes, expected_code, expected_path):
    report = check_changed_record(shared_workspace, changes)
    (finding,) = (finding for finding in report.findings if finding.code in (NON_FINITE, NO_REASON, NO_UNIT))
    assert (finding.code, finding.path, [example.line for example in finding.examples]) == (
        expected_code,
        expected_path,
        [4],
    )
    expected = (["G4"], 10, True) if expected_code == NO_UNIT else (["G1"], 9, False)
    assert (list_failed_gates(report), report.counts.kept, report.p_dim < 1) == expected
    assert "s3cret" not in report.model_dump_json()


@pytest.mark.parametrize(
    "changes",
    [
        {"unlisted": ["Nancy", "info", True], "note": "no NaN", "level": "INF", "_rd_line": 4},
        {"settings": {"gain": 2}, "gain": None, "samples": [1.5], "probes": [{"depth": 2}]},
        {"uncertainty__coverage": {"k": 2, "alpha": None, "quantile": None}, "path__delta_form": None},
        {"obs": None, "unlisted": None, "samples": [None], "quality__flags": ["detector offline"]},
    ],
    ids=str,
)
def test_acceptable_values_pass(shared_workspace, changes):
    report = check_changed_record(shared_workspace, changes)
    assert (list_failed_gates(report), report.counts.kept) == ([], 10)


@pytest.mark.parametrize("token", ["NaN", "-Infinity", "1e999"])
def test_non_finite_token_in_unlisted_key_is_rejected(shared_workspace, token):
    line = json.dumps(make_records()[0] | {"unlisted": "TOKEN"}).replace('"TOKEN"', token)
    shared_workspace.write_delivery([f"{line}\n".encode()])
    report = shared_workspace.check_delivery()
    assert (report.verdict, report.counts.kept) == ("fail", 0)
