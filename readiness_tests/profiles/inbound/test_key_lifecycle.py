"""Tests of signatures whose key has since expired or been revoked. GnuPG creates both with a faked system time."""

import subprocess
from pathlib import Path

import pytest

import readiness
from readiness.common import signing
from readiness_tests.profiles.inbound.deliveries import get_gate_message
from readiness_tests.support.signing import run_gpg, sign_file
from readiness_tests.support.workspace import DAY

# The entries of GnuPG's menu of revocation reasons.
UNSPECIFIED, COMPROMISED, SUPERSEDED, RETIRED = "0123"


def run_gpg_on(day_of_month, *arguments, answers=""):
    """Run GnuPG on a day of January 2020, and return its output."""
    options = ["--no-tty", "--disable-dirmngr", "--faked-system-time", f"202001{day_of_month:02}T000000!"]
    options += ["--command-fd", "0"] if answers else ["--batch", "--yes", "--passphrase", ""]
    command = ["gpg", *options, *map(str, arguments)]
    return subprocess.run(command, input=answers.encode(), capture_output=True, check=True).stdout


@pytest.fixture
def fingerprint(empty_keyring, monkeypatch):
    """A key that was created on 1 January 2020, and has no expiry."""
    monkeypatch.setenv("GNUPGHOME", empty_keyring)
    run_gpg_on(1, "--quick-generate-key", "old@example.org", "ed25519", "sign", "never")
    return signing.get_key("old@example.org").fingerprint


@pytest.fixture
def content_path(tmp_path):
    (tmp_path / "content").write_bytes(b"content")
    return tmp_path / "content"


def create_signature(path, day_of_month, *options):
    return run_gpg_on(day_of_month, *options, "--armor", "--output", "-", "--detach-sign", path)


def expire_key(fingerprint, *subkey_fingerprints):
    """Make the key, or the given subkeys, expire on 10 January."""
    run_gpg_on(3, "--quick-set-expire", fingerprint, "7d", *subkey_fingerprints)


def revoke_key(fingerprint, reason, *, is_subkey=False):
    """Revoke the key, or its subkey, on 10 January."""
    selection = "key 1\n" if is_subkey else ""
    run_gpg_on(10, "--edit-key", fingerprint, answers=f"{selection}revkey\ny\n{reason}\n\ny\nsave\n")


def get_problem(fingerprint, signature, content=b"content"):
    try:
        public_key = signing.get_key(fingerprint).export_public_key()
        assert signing.verify_signature(content, signature, [("key", public_key)]) == fingerprint
    except signing.SignatureError as error:
        return str(error)
    return None


@pytest.mark.parametrize("key_kind", ["primary", "subkey", "primary of subkey"])
def test_only_signature_made_before_key_expired_is_valid(fingerprint, content_path, key_kind):
    if key_kind != "primary":
        run_gpg_on(1, "--quick-add-key", fingerprint, "ed25519", "sign", "never")
    early_signature, late_signature = create_signature(content_path, 9), create_signature(content_path, 11)
    expire_key(fingerprint, *["*"] if key_kind == "subkey" else [])
    assert get_problem(fingerprint, early_signature) is None
    assert get_problem(fingerprint, early_signature, b"edited") == "does not match what it signs"
    assert get_problem(fingerprint, late_signature) == "was made after its key expired"


@pytest.mark.parametrize(
    ("reason", "key_kind"),
    [
        (UNSPECIFIED, "primary"),
        (COMPROMISED, "expired primary"),
        (COMPROMISED, "subkey"),
        (COMPROMISED, "primary of subkey"),
        (SUPERSEDED, "primary of subkey"),
        (RETIRED, "subkey"),
    ],
)
def test_earlier_signature_outlasts_revocation_only_if_key_was_superseded_or_retired(
    fingerprint, content_path, reason, key_kind
):
    if "subkey" in key_kind:
        run_gpg_on(1, "--quick-add-key", fingerprint, "ed25519", "sign", "never")
    early_signature, late_signature = create_signature(content_path, 9), create_signature(content_path, 11)
    if key_kind == "expired primary":  # GnuPG then reports the expiry, and not the revocation.
        expire_key(fingerprint)
    revoke_key(fingerprint, reason, is_subkey=key_kind == "subkey")
    problem = "is by a key that was revoked"
    assert get_problem(fingerprint, early_signature) == (None if reason in (SUPERSEDED, RETIRED) else problem)
    assert get_problem(fingerprint, late_signature) == problem


def test_expired_signature_and_signed_message_are_invalid(fingerprint, content_path):
    assert get_problem(fingerprint, create_signature(content_path, 2, "--default-sig-expire", "1d")) == "has expired"
    for option in ("--sign", "--clear-sign"):
        signed_message = run_gpg_on(2, "--output", "-", option, content_path)
        assert get_problem(fingerprint, signed_message, b"edited") == "is not a detached OpenPGP signature"


def test_delivery_and_release_stay_valid_after_key_expires_until_it_is_compromised(inbound_workspace, fingerprint):
    manifest_path = inbound_workspace.write_delivery()
    Path(f"{manifest_path}.asc").write_bytes(create_signature(manifest_path, 2))
    inbound_workspace.write_settings(trusted_keys=[fingerprint])
    inbound_workspace.ingest()
    release_path = inbound_workspace.directory / "release"
    inbound_workspace.events.release(release_path, key=fingerprint, day=DAY)
    (release_path / "SIGNATURE.asc").write_bytes(create_signature(release_path / "manifest.yaml", 2))
    expire_key(fingerprint)
    assert (inbound_workspace.ingest().verdict, readiness.verify_release(release_path).problems) == ("pass", [])
    revoke_key(fingerprint, COMPROMISED)
    manifest_path.unlink()  # The stored manifest then applies.
    assert "is by a key that was revoked" in get_gate_message(inbound_workspace.ingest(), "G1")
    assert not readiness.verify_release(release_path).ok


def test_release_that_a_successor_also_signed_is_valid_for_either_key(inbound_workspace, fingerprint, tmp_path):
    run_gpg("--passphrase", "", "--quick-generate-key", "new@example.org", "ed25519", "sign", "never")
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    release_path = inbound_workspace.directory / "release"
    inbound_workspace.events.release(release_path, key=fingerprint, day=DAY)
    sign_file(release_path / "manifest.yaml", "new@example.org", tmp_path / "second.asc")
    with (release_path / "SIGNATURE.asc").open("ab") as file:
        file.write((tmp_path / "second.asc").read_bytes())
    for key_name in ("old@example.org", "new@example.org"):
        assert readiness.verify_release(release_path, key=key_name).problems == []
