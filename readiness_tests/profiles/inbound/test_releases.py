"""Tests of writing a signed release directory, and of verifying it.

A *release* is an export of a dataset's valid, deduplicated (*kept*) records, with its contract, reports and audit log.
Its manifest.yaml has each file's hash, and SIGNATURE.asc signs the manifest. `signing_keys` has the fingerprints of two
GnuPG test keys.

`InboundWorkspace` is a temporary project for measurement data, whose `write_delivery` writes ten records and their
manifest. `workspace` is one whose records have a string `id` and an integer `n`.
"""

import hashlib
import json
import shutil

import pyarrow.parquet as pq
import pytest
import yaml

import readiness
from readiness.common import signing
from readiness.profiles.inbound.manifests import parse_manifest
from readiness.storage.audit_log import hash_entry
from readiness_tests.profiles.inbound.deliveries import (
    InboundWorkspace,
    make_records,
    update_record,
)
from readiness_tests.support.signing import run_gpg, sign_file
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record, run_cli

RELEASE_FILES = [
    "inbound/contract.yaml",
    "inbound/data/kept.parquet",
    "inbound/schema.json",
    "reports/audit.jsonl",
    "reports/check_dim_report.json",
    "reports/validate_report.json",
]


@pytest.fixture(scope="module")
def released_workspace(tmp_path_factory, session_keyring):
    """A workspace that has released one delivery to the default directory, PTN_EXPORT."""
    workspace = InboundWorkspace(tmp_path_factory.mktemp("released") / "project")
    workspace.write_delivery()
    workspace.ingest()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GNUPGHOME", session_keyring.home_directory)
        process = workspace.run_cli("release", "--day", DAY, "--key", "producer@example.org")
    assert (process.returncode, process.stderr) == (0, "")
    return workspace


@pytest.fixture
def release_directory(released_workspace, signing_keys, tmp_path):
    """A copy of the release, which the test may modify."""
    return shutil.copytree(released_workspace.directory / "PTN_EXPORT", tmp_path / "release")


def test_release_contains_kept_rows_and_manifest_of_every_file(release_directory, released_workspace, signing_keys):
    file_names = sorted(
        path.relative_to(release_directory).as_posix() for path in release_directory.rglob("*") if path.is_file()
    )
    assert file_names == sorted([*RELEASE_FILES, "manifest.yaml", "SIGNATURE.asc"])
    manifest = yaml.safe_load((release_directory / "manifest.yaml").read_text())
    assert manifest["files"] == {
        name: hashlib.sha256((release_directory / name).read_bytes()).hexdigest() for name in RELEASE_FILES
    }
    report = released_workspace.events.report(day=DAY)
    assert (manifest["fingerprint"], manifest["commit"]) == (report.fingerprint, report.commit)
    assert manifest["audit_head"] == released_workspace.project.verify().head
    delivery_manifest = parse_manifest("manifest.yaml", (release_directory / "manifest.yaml").read_bytes())
    assert delivery_manifest.checksum.value == manifest["files"]["inbound/data/kept.parquet"]
    assert pq.read_table(release_directory / "inbound/data").to_pylist() == released_workspace.read_rows()
    assert json.loads((release_directory / "reports/validate_report.json").read_text()) == report.model_dump(
        mode="json"
    )
    dimension_report = json.loads((release_directory / "reports/check_dim_report.json").read_text())
    assert (dimension_report["p_dim"], [equation["left"] for equation in dimension_report["equations"]]) == (
        1.0,
        ["s", "1"],
    )


def test_signature_is_accepted_by_gpg_and_by_verify_without_project(release_directory, signing_keys):
    assert run_gpg("--verify", release_directory / "SIGNATURE.asc", release_directory / "manifest.yaml").returncode == 0
    process = run_cli("verify", release_directory, "--json", cwd=release_directory.parent)
    output = json.loads(process.stdout)
    assert (process.returncode, output["ok"], output["files"], output["signed_by"]) == (
        0,
        True,
        6,
        signing_keys.producer,
    )


def test_released_contract_is_self_contained_and_equivalent_to_original(
    release_directory, released_workspace, inbound_workspace
):
    records = make_records()
    update_record(records[0], instrument=...)
    update_record(records[1], path__d_ell="long")
    update_record(records[2], uncertainty__cov_group="other")
    inbound_workspace.write_delivery(records)
    original_report, released_report = (
        inbound_workspace.check_delivery(),
        readiness.check(inbound_workspace.get_log_path(f"{DAY}/data.jsonl"), contract=release_directory / "inbound"),
    )
    assert released_report.counts.kept == 7
    assert released_report.model_dump(exclude={"contract"}) == original_report.model_dump(exclude={"contract"})


@pytest.mark.parametrize("name", RELEASE_FILES)
def test_verify_detects_modified_and_deleted_file(release_directory, name):
    (release_directory / name).write_bytes((release_directory / name).read_bytes() + b" ")
    assert readiness.verify_release(release_directory).problems == [f"{name} was changed"]
    (release_directory / name).unlink()
    assert readiness.verify_release(release_directory).problems == [f"{name} is missing"]


@pytest.mark.parametrize("name", [".hidden", "inbound/data/more.parquet", "new/manifest.yaml"])
def test_verify_detects_added_file(release_directory, name):
    (release_directory / name).parent.mkdir(exist_ok=True)
    (release_directory / name).touch()
    assert readiness.verify_release(release_directory).problems == [f"{name} was added"]


def test_verify_rejects_symlinks(release_directory, tmp_path):
    (release_directory / RELEASE_FILES[0]).symlink_to(
        shutil.move(release_directory / RELEASE_FILES[0], tmp_path / "symlink_target")
    )
    (release_directory / "more").symlink_to(tmp_path)
    assert readiness.verify_release(release_directory).problems == [f"{RELEASE_FILES[0]} was changed", "more was added"]


@pytest.mark.parametrize("name", ["manifest.yaml", "SIGNATURE.asc"])
@pytest.mark.parametrize("defect", ["removed", "emptied", "truncated"])
def test_verify_fails_on_missing_or_truncated_manifest_or_signature(release_directory, name, defect):
    content = (release_directory / name).read_bytes()
    (release_directory / name).unlink()
    if defect != "removed":
        (release_directory / name).write_bytes(content[: len(content) // 2] if defect == "truncated" else b"")
    assert not readiness.verify_release(release_directory).ok


@pytest.mark.parametrize("text_position", ["appended", "prepended"])
def test_verify_detects_text_around_signature(release_directory, text_position):
    signature = (release_directory / "SIGNATURE.asc").read_text()
    (release_directory / "SIGNATURE.asc").write_text(
        signature + "note\n" if text_position == "appended" else "note\n" + signature
    )
    assert readiness.verify_release(release_directory).problems == ["SIGNATURE.asc holds more than a signature"]


def test_verify_detects_manifest_updated_to_match_modified_file(release_directory):
    file, manifest = release_directory / RELEASE_FILES[3], release_directory / "manifest.yaml"
    original_sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    file.write_bytes(b"")
    manifest.write_text(manifest.read_text().replace(original_sha256, hashlib.sha256(b"").hexdigest()))
    process = run_cli("verify", release_directory)
    assert (process.returncode, "the signature of manifest.yaml does not match" in process.stdout) == (1, True)


def test_verify_detects_signature_by_another_key_in_keyring(release_directory, signing_keys):
    manifest, expected_problems = (
        release_directory / "manifest.yaml",
        ["the signature of manifest.yaml is by another key"],
    )
    assert readiness.verify_release(release_directory, signing_keys.other).problems == expected_problems
    sign_file(manifest, signing_keys.other, release_directory / "SIGNATURE.asc")
    assert readiness.verify_release(release_directory).problems == expected_problems
    manifest.write_text(manifest.read_text().replace(signing_keys.producer, signing_keys.other))
    sign_file(manifest, signing_keys.other, release_directory / "SIGNATURE.asc")
    assert readiness.verify_release(release_directory, signing_keys.producer).problems == expected_problems


def test_verify_requires_only_public_key(release_directory, signing_keys, empty_keyring, monkeypatch, tmp_path):
    (public_key_path := tmp_path / "producer.gpg").write_bytes(
        signing.get_key(signing_keys.producer).export_public_key()
    )
    monkeypatch.setenv("GNUPGHOME", empty_keyring)
    assert "is not in your keyring" in readiness.verify_release(release_directory).problems[0]
    assert readiness.verify_release(release_directory, public_key_path).ok
    run_gpg("--import", public_key_path)
    process = run_cli("verify", release_directory)
    assert (process.returncode, "does not certify this key" in process.stdout) == (0, True)


def test_dataset_without_gates_can_be_released_at_earlier_commit(workspace, signing_keys):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("a", 2))
    first_commit = workspace.ingest().commit
    workspace.ingest(NEXT_DAY)
    output_directory = workspace.directory / "release"
    process = workspace.run_cli("release", "--day", DAY, "-o", output_directory, "--key", signing_keys.producer)
    assert (process.returncode, "no_conflicts" in process.stderr, output_directory.exists()) == (1, True, False)
    release_result = workspace.events.release(output_directory, key=signing_keys.producer, day=DAY, commit=first_commit)
    assert (release_result.rows, release_result.commit, readiness.verify_release(output_directory).ok) == (
        1,
        first_commit,
        True,
    )
    assert len((output_directory / "reports/audit.jsonl").read_text().splitlines()) == 1
    assert readiness.load_contract(output_directory / "inbound").sha256 == workspace.events.contract.sha256


def test_released_audit_log_has_valid_chain_and_redacts_other_datasets(workspace, signing_keys):
    settings = yaml.safe_load((workspace.directory / "readiness.yaml").read_text())
    settings["datasets"]["s3cret"] = settings["datasets"]["events"]
    (workspace.directory / "readiness.yaml").write_text(yaml.safe_dump(settings))
    workspace.reopen()
    workspace.write_log(DAY, make_record("a"))
    workspace.project["s3cret"].ingest(day=DAY)
    workspace.ingest()
    workspace.events.release(output_directory := workspace.directory / "release", key=signing_keys.producer, day=DAY)
    audit_text = (output_directory / "reports/audit.jsonl").read_text()
    other_entry, events_entry = map(json.loads, audit_text.splitlines())
    assert ("s3cret" not in audit_text, events_entry["previous"]) == (True, other_entry["sha256"])
    assert events_entry.pop("sha256") == hash_entry(json.dumps(events_entry, separators=(",", ":")))


def test_failed_release_creates_and_overwrites_no_file(workspace, signing_keys):
    workspace.write_settings(files=None, start=None, end=None)
    output_directory = workspace.directory / "release"
    with pytest.raises(readiness.Refused, match="nothing has been ingested"):
        workspace.events.release(output_directory, key=signing_keys.producer)
    workspace.write_settings()
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    user_file = workspace.directory / "notes/a.txt"
    user_file.parent.mkdir()
    user_file.touch()
    paths_before = set(workspace.directory.iterdir())
    for key, expected_message in (
        ("nobody", "no secret key `nobody`"),
        ("example.org", "several keys"),
        ("", "no secret key"),
    ):
        with pytest.raises(readiness.UsageError, match=expected_message):
            workspace.events.release(output_directory, key=key, day=DAY)
    with pytest.raises(readiness.UsageError, match=r"overlaps `datasets\.events\.files`"):
        workspace.events.release(workspace.directory / "logs", key=signing_keys.producer, day=DAY)
    with pytest.raises(readiness.UsageError, match="a release is never overwritten"):
        workspace.events.release(user_file.parent, key=signing_keys.producer, day=DAY)
    assert list(user_file.parent.iterdir()) == [user_file]
    assert set(workspace.directory.iterdir()) == paths_before


def test_key_without_signing_capability_creates_no_directory(workspace, empty_keyring, monkeypatch):
    monkeypatch.setenv("GNUPGHOME", empty_keyring)
    run_gpg("--passphrase", "", "--quick-generate-key", "certifier@example.org", "ed25519", "cert", "never")
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    paths_before = set(workspace.directory.iterdir())
    with pytest.raises(readiness.UsageError, match="cannot sign"):
        workspace.events.release(workspace.directory / "release", key="certifier", day=DAY)
    assert set(workspace.directory.iterdir()) == paths_before
