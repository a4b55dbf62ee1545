"""Tests that a manifest's `source_id` and `version` agree with the contract, which the quality gate G1 requires."""

import pytest

from readiness_tests.profiles.inbound.deliveries import get_gate_message, list_failed_gates, make_records
from readiness_tests.support.workspace import DAY, NEXT_DAY


@pytest.mark.parametrize(
    ("manifest_keys", "expected_message"),
    [
        ({"source_id": "bench-8"}, "has source_id bench-8 and the contract bench-7"),
        ({"sourceId": "bench-8"}, "did you mean `source_id`?"),
        ({"version": "2.0.0"}, "has version 2.0.0 and the contract 2.1.0"),
        ({"version": "2.1.1"}, "has version 2.1.1 and the contract 2.1.0"),
        ({"version": "2.1.0-01.."}, "not valid SemVer"),
    ],
    ids=str,
)
def test_manifest_that_differs_from_contract_fails_g1(shared_workspace, manifest_keys, expected_message):
    shared_workspace.write_delivery(**manifest_keys)
    report = shared_workspace.check_delivery()
    assert (list_failed_gates(report), expected_message in get_gate_message(report, "G1")) == (["G1"], True)


def test_manifest_with_same_source_id_and_build_metadata_passes(shared_workspace):
    shared_workspace.write_delivery(source_id="bench-7", resource_id="other", version="2.1.0+build.5")
    assert shared_workspace.check_delivery().verdict == "pass"


def test_new_contract_version_is_required_only_of_new_deliveries(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    inbound_workspace.write_contract(version="2.2.0", tau_calib="48h")
    inbound_workspace.write_delivery(day=NEXT_DAY)
    assert list_failed_gates(inbound_workspace.ingest(NEXT_DAY)) == ["G1"]
    assert [inbound_workspace.ingest().verdict for _ in range(2)] == ["pass", "pass"]


def test_source_version_replaces_contract_version_for_deliveries(inbound_workspace):
    inbound_workspace.write_contract(version="3.0.0", source={"id": "bench-7", "version": "2.1.0"})
    inbound_workspace.write_delivery()
    assert inbound_workspace.check_delivery().verdict == "pass"


def test_bundled_contract_used_directly_accepts_deliveries_of_version_1(inbound_workspace):
    inbound_workspace.write_settings(contract="inbound")
    records = make_records()
    for record in records:
        record["version"], record["path"]["delta_form"] = "1.0.0", "general"
    inbound_workspace.write_delivery(records, version="1.0.0")
    report = inbound_workspace.ingest()
    assert (report.verdict, report.counts.kept) == ("pass", 10)


def test_wrong_checksum_still_fails_g1_after_its_rules_change(inbound_workspace):
    inbound_workspace.write_delivery(checksum={"algo": "sha256", "value": "ab" * 32})
    inbound_workspace.ingest()
    inbound_workspace.write_contract(version="3.0.0")
    inbound_workspace.ingest(NEXT_DAY)
    assert "does not have the checksum" in get_gate_message(inbound_workspace.events.report(day=DAY), "G1")
