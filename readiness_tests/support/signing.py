"""GnuPG fixtures and helpers, which use temporary keyrings. A `conftest.py` imports the fixtures that it needs."""

import subprocess
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from readiness.common import signing
from readiness_tests.support.requirements import require_program


def run_gpg(*arguments):
    return subprocess.run(["gpg", "--batch", "--disable-dirmngr", *map(str, arguments)], capture_output=True, text=True)


def sign_file(path, fingerprint, signature_path=None):
    """Write a detached signature of `path` to `signature_path`, which defaults to `path` with `.asc` appended."""
    signature_path = signature_path or f"{path}.asc"
    process = run_gpg(
        "--yes", "--armor", "--local-user", fingerprint, "--output", signature_path, "--detach-sign", path
    )
    assert process.returncode == 0, process.stderr


@contextmanager
def _create_gnupg_home():
    require_program("gpg")
    # Not under `tmp_path`, which can exceed the length limit of the path of gpg-agent's socket.
    with TemporaryDirectory(prefix="gnupg-", ignore_cleanup_errors=True) as home_directory:
        yield home_directory
        subprocess.run(["gpgconf", "--homedir", home_directory, "--kill", "gpg-agent"], check=True)


@pytest.fixture(scope="session")
def session_keyring():
    """A keyring in `home_directory` with two secret keys, whose fingerprints are `producer` and `other`."""
    with _create_gnupg_home() as home_directory:
        fingerprints = {}
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("GNUPGHOME", home_directory)
            for name in ("producer", "other"):
                user_id = f"{name}@example.org"
                process = run_gpg("--passphrase", "", "--quick-generate-key", user_id, "ed25519", "sign", "never")
                assert process.returncode == 0, process.stderr
                fingerprints[name] = signing.get_key(user_id).fingerprint
        yield SimpleNamespace(home_directory=home_directory, **fingerprints)


@pytest.fixture
def signing_keys(session_keyring, monkeypatch):
    """`session_keyring`, with GNUPGHOME set to it for the duration of the test."""
    monkeypatch.setenv("GNUPGHOME", session_keyring.home_directory)
    return session_keyring


@pytest.fixture
def empty_keyring():
    """The home directory of a keyring without keys. GNUPGHOME is not set to it."""
    with _create_gnupg_home() as home_directory:
        yield home_directory
