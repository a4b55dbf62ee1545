"""Tests of verifying a manifest's detached signature against the dataset's `trusted_keys`.

A *delivery* is a data file with its *manifest*, a YAML file that states the file's checksum, version and time window.
G1 is the check that verifies it. `inbound_workspace` is a temporary project for such data, whose `write_delivery`
returns the manifest's path. `signing_keys` has the fingerprints of two GnuPG test keys, `producer` and `other`.
"""

from pathlib import Path

import pytest

import readiness
from readiness.common import signing
from readiness_tests.profiles.inbound.deliveries import (
    get_audited_manifest,
    get_gate_message,
    list_failed_gates,
    make_records,
)
from readiness_tests.support.signing import run_gpg, sign_file
from readiness_tests.support.workspace import DAY, NEXT_DAY, run_cli


@pytest.mark.parametrize("key_reference", ["file", "fingerprint"])
def test_trusted_signature_is_recorded_in_audit_entry(inbound_workspace, signing_keys, key_reference):
    run_gpg("--armor", "--output", inbound_workspace.directory / "producer.asc", "--export", signing_keys.producer)
    inbound_workspace.write_settings(
        trusted_keys=["producer.asc" if key_reference == "file" else signing_keys.producer]
    )
    sign_file(inbound_workspace.write_delivery(), signing_keys.producer)
    report = inbound_workspace.ingest()
    assert (report.verdict, "1 signed by a trusted key" in get_gate_message(report, "G1")) == ("pass", True)
    signature = get_audited_manifest(inbound_workspace)["signature"]
    assert (signature["verified"], signature["key"]) == (True, signing_keys.producer)


@pytest.mark.parametrize(
    ("defect", "expected_message"),
    [("other key", "is by another key"), ("edited", "does not match"), ("malformed", "not a detached")],
)
def test_invalid_signature_fails_g1(inbound_workspace, signing_keys, defect, expected_message):
    (inbound_workspace.directory / "producer.gpg").write_bytes(
        signing.get_key(signing_keys.producer).export_public_key()
    )
    inbound_workspace.write_settings(trusted_keys=["producer.gpg"])
    sign_file(
        inbound_workspace.write_delivery(), signing_keys.other if defect == "other key" else signing_keys.producer
    )
    if defect == "edited":
        inbound_workspace.write_delivery(producer="someone else")
    if defect == "malformed":
        inbound_workspace.write_log(f"{DAY}/manifest.yaml.asc", b"signed, the producer")
    report = inbound_workspace.ingest()
    assert (list_failed_gates(report), expected_message in get_gate_message(report, "G1")) == (["G1"], True)
    assert get_audited_manifest(inbound_workspace)["signature"]["verified"] is False


@pytest.mark.parametrize("layout", ["one block", "two blocks", "two files"])
@pytest.mark.parametrize("trusted_name", ["producer", "other"])
def test_one_trusted_signature_among_several_passes(inbound_workspace, signing_keys, layout, trusted_name):
    trusted_key = getattr(signing_keys, trusted_name)
    inbound_workspace.write_settings(trusted_keys=[trusted_key])
    manifest_path = inbound_workspace.write_delivery()
    first_path, second_path = Path(f"{manifest_path}.asc"), Path(f"{manifest_path}.sig")
    if layout == "one block":
        run_gpg("--armor", "-u", signing_keys.producer, "-u", signing_keys.other, "--detach-sign", manifest_path)
    else:
        sign_file(manifest_path, signing_keys.producer, first_path)
        sign_file(manifest_path, signing_keys.other, second_path)
    if layout == "two blocks":
        first_path.write_bytes(first_path.read_bytes() + second_path.read_bytes())
        second_path.unlink()
    assert inbound_workspace.ingest().verdict == "pass"
    assert get_audited_manifest(inbound_workspace)["signature"]["key"] == trusted_key


def test_unsigned_delivery_fails_g1_from_when_trusted_keys_is_set_until_it_is_signed(inbound_workspace, signing_keys):
    manifest_path = inbound_workspace.write_delivery()
    first_commit = inbound_workspace.ingest().commit
    inbound_workspace.write_settings(trusted_keys=[signing_keys.producer])
    for report in (inbound_workspace.events.report(day=DAY), inbound_workspace.ingest()):
        assert (report.verdict, list_failed_gates(report)) == ("fail", ["G1"])
        assert "manifest.yaml has no signature" in get_gate_message(report, "G1")
    assert inbound_workspace.events.report(day=DAY, commit=first_commit).verdict == "pass"
    sign_file(manifest_path, signing_keys.producer)
    assert inbound_workspace.ingest().verdict == "pass"


def test_signature_read_before_trusted_keys_was_set_fails_g1_until_verified(inbound_workspace, signing_keys):
    sign_file(inbound_workspace.write_delivery(), signing_keys.producer)
    inbound_workspace.ingest()
    inbound_workspace.write_settings(trusted_keys=[signing_keys.producer])
    assert list_failed_gates(inbound_workspace.events.report(day=DAY)) == ["G1"]
    assert inbound_workspace.ingest().verdict == "pass"


def test_pushed_records_fail_g1_with_trusted_keys(inbound_workspace, signing_keys):
    inbound_workspace.write_settings(trusted_keys=[signing_keys.producer])
    read = {"store": "archive", "day": DAY, "state": "ok", "ingested_at": f"{NEXT_DAY}T00:05:00Z"}
    report = inbound_workspace.events.ingest(reads=[read | {"records": make_records()}])
    assert "archive has no signed manifest" in get_gate_message(report, "G1")


def test_stored_manifest_fails_g1_while_its_key_is_not_trusted(inbound_workspace, signing_keys):
    inbound_workspace.write_settings(trusted_keys=[signing_keys.producer])
    manifest_path = inbound_workspace.write_delivery()
    sign_file(manifest_path, signing_keys.producer)
    inbound_workspace.ingest()
    manifest_path.unlink()
    for trusted_key, expected in ((signing_keys.other, ["G1"]), (signing_keys.producer, [])):
        inbound_workspace.write_settings(trusted_keys=[trusted_key])
        assert list_failed_gates(inbound_workspace.ingest()) == expected


def test_trusted_keys_without_g1_aborts_ingest(inbound_workspace, signing_keys):
    inbound_workspace.write_contract(quality_gates=["G3"])
    inbound_workspace.write_settings(trusted_keys=[signing_keys.producer])
    inbound_workspace.write_delivery()
    with pytest.raises(readiness.UsageError, match="add G1"):
        inbound_workspace.ingest()


def test_signature_is_reported_as_unchecked_without_trusted_keys(inbound_workspace, signing_keys):
    sign_file(inbound_workspace.write_delivery(), signing_keys.producer)
    assert "1 signature not checked" in get_gate_message(inbound_workspace.ingest(), "G1")
    assert get_audited_manifest(inbound_workspace)["signature"]["verified"] is False


def test_unreadable_trusted_key_aborts_ingest(inbound_workspace, signing_keys):
    inbound_workspace.write_settings(trusted_keys=["absent.asc"])
    sign_file(inbound_workspace.write_delivery(), signing_keys.producer)
    process = run_cli("ingest", "--day", DAY, cwd=inbound_workspace.directory)
    assert (process.returncode, inbound_workspace.project.audit()) == (2, [])
    assert "`trusted_keys`: absent.asc: No such file" in process.stderr
