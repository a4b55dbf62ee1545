"""Create and verify detached OpenPGP signatures by running `gpg` with network access disabled."""

import math
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from readiness.common.errors import UsageError

FINGERPRINT_PATTERN = re.compile(r"[0-9A-Fa-f]{40}|[0-9A-Fa-f]{64}")
# dirmngr is the only GnuPG component that opens network connections.
_OFFLINE_OPTIONS = ("--disable-dirmngr", "--no-auto-key-retrieve", "--no-auto-key-locate")
_SIGNATURE_FORMAT_OPTIONS = ("--armor", "--no-comments", "--no-emit-version", "--no-textmode")
_MALFORMED_MESSAGE = "is not a detached OpenPGP signature"
_DOCUMENT_SIGNATURE_CLASSES = ("00", "01")
_KEY_REVOCATION_CLASSES = ("20", "28")  # Of a primary key and of a subkey.
# Superseded and retired. After a revocation for any other reason, or for none, no signature of the key is valid.
_SOFT_REVOCATION_REASONS = ("01", "03")
# Field indexes in the output of `gpg --with-colons`. The value is a fingerprint or a user id, by record type.
_TYPE_FIELD, _VALIDITY_FIELD, _CREATED_FIELD, _EXPIRES_FIELD, _VALUE_FIELD, _CLASS_FIELD = 0, 1, 5, 6, 9, 10


class _KeyLifetime(NamedTuple):
    end_time: float  # In seconds since 1970. Only earlier signatures are valid.
    problem: str  # The message for a later signature.


@dataclass(frozen=True)
class SigningKey:
    """A key in the user's keyring."""

    fingerprint: str  # Of the primary key.
    name: str  # The first user id.
    is_certified: bool  # True if its validity is full or ultimate: the keyring's owner holds it or has certified it.

    def export_public_key(self) -> bytes:
        return _run_gpg("--export", "--", self.fingerprint).stdout


class SignatureError(Exception):
    """A signature is invalid. The message completes the sentence "the signature ..."."""


def list_keys(name: str, *, secret: bool = False) -> list[SigningKey]:
    """Return the keys in the keyring that match `name`, a fingerprint or part of a user id."""
    listing = _run_gpg("--with-colons", _get_list_option(secret), "--", name).stdout.decode(errors="replace")
    keys = []
    for key_listing in re.split(r"(?m)^(?=pub:|sec:)", listing)[1:]:
        rows = [line.split(":") for line in key_listing.split("\n")]
        fingerprint = next((row[_VALUE_FIELD] for row in rows if row[_TYPE_FIELD] == "fpr"), "")
        user_id = next((row[_VALUE_FIELD] for row in rows if row[_TYPE_FIELD] == "uid"), "")
        keys.append(SigningKey(fingerprint, user_id, is_certified=rows[0][_VALIDITY_FIELD] in ("f", "u")))
    return keys


def get_key(name: str, *, secret: bool = False) -> SigningKey:
    """Return the key that matches `name`, or raise `UsageError` unless exactly one does."""
    keys = list_keys(name, secret=secret) if name.strip() else []
    if not keys:
        key_kind = "secret key" if secret else "key"
        raise UsageError(f"your keyring has no {key_kind} `{name}`; `gpg {_get_list_option(secret)}` shows what it has")
    if len(keys) > 1:
        raise UsageError(f"`{name}` names several keys; give one of {', '.join(key.fingerprint for key in keys)}")
    return keys[0]


def load_public_key(name: str) -> bytes:
    """Return the content of the file `name` or, if there is none, export the matching key from the keyring."""
    file = Path(name)
    if file.exists() and not file.is_dir():
        return file.read_bytes()
    if not list_keys(name):
        raise UsageError(f"`{name}` is neither a file nor a key in your keyring")
    return get_key(name).export_public_key()


def create_signature(content: bytes, key: SigningKey) -> bytes:
    """Return an ASCII-armored detached signature of `content`."""
    result = _run_gpg(
        *_SIGNATURE_FORMAT_OPTIONS, "--local-user", key.fingerprint, "--output", "-", "--detach-sign", stdin=content
    )
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"cannot sign with the key {key.fingerprint}: {last_line}")
    return result.stdout


def verify_signature(content: bytes, signature: bytes, public_keys: Iterable[tuple[str, bytes]]) -> str:
    """Verify the detached `signature` of `content`, and return the fingerprint of the key that created it.

    Only `public_keys`, which are (name, key data) pairs, are trusted. The user's keyring is not read. Of several
    signatures, one by a trusted key is sufficient. Its key must have been valid at the time that it states.

    Raises:
        SignatureError: No signature is valid, or one by a trusted key does not match `content`.
        UsageError: An entry of `public_keys` contains no key.
    """
    with _open_keyring(public_keys) as home_directory:
        signature_file = Path(home_directory, "signature")
        signature_file.write_bytes(signature)
        options = _get_keyring_options(home_directory)
        result = _run_gpg(*options, "--status-fd", "1", "--verify", str(signature_file), "-", stdin=content)
        all_statuses = _parse_statuses(result.stdout)
        if "BADSIG" in all_statuses:
            raise SignatureError("does not match what it signs")
        # A signature by an unknown key makes the exit status nonzero. A revoked or expired key does not.
        if "PLAINTEXT" in all_statuses or (result.returncode and not all_statuses.keys() & {"ERRSIG", "EXPSIG"}):
            raise SignatureError(_MALFORMED_MESSAGE)
        problem = "is by another key" if "NO_PUBKEY" in all_statuses else _MALFORMED_MESSAGE
        for statuses in map(_parse_statuses, result.stdout.split(b"\n[GNUPG:] NEWSIG")):
            if not (arguments := statuses.get("VALIDSIG")) or arguments[8] not in _DOCUMENT_SIGNATURE_CLASSES:
                continue
            key_fingerprint, signed_at, primary_fingerprint = arguments[0], int(arguments[2]), arguments[9]
            if "GOODSIG" in statuses:
                return primary_fingerprint
            if statuses.keys() & {"EXPKEYSIG", "REVKEYSIG"}:  # gpg compares the key with the current time.
                lifetimes = _list_key_lifetimes(home_directory)
                lifetime = min(lifetimes[key_fingerprint], lifetimes[primary_fingerprint])
                if signed_at < lifetime.end_time:
                    return primary_fingerprint
                problem = lifetime.problem
            elif "EXPSIG" in statuses:
                problem = "has expired"
    raise SignatureError(problem)


def list_usable_fingerprints(public_keys: Iterable[tuple[str, bytes]]) -> set[str]:
    """Return the fingerprints in `public_keys`, except those whose revocation invalidates every signature."""
    with _open_keyring(public_keys) as home_directory:
        lifetimes = _list_key_lifetimes(home_directory)
    return {fingerprint for fingerprint, lifetime in lifetimes.items() if lifetime.end_time > 0}


@contextmanager
def _open_keyring(public_keys: Iterable[tuple[str, bytes]]) -> Iterator[str]:
    """Yield a temporary GnuPG home directory that has only `public_keys`."""
    with TemporaryDirectory(prefix="readiness-") as home_directory:
        options = (*_get_keyring_options(home_directory), "--status-fd", "1")
        for name, key_data in public_keys:
            if "IMPORT_OK" not in _parse_statuses(_run_gpg(*options, "--import", stdin=key_data).stdout):
                raise UsageError(f"{name} holds no OpenPGP public key; `gpg --export --armor KEY` writes one")
        yield home_directory


def _get_keyring_options(home_directory: str) -> tuple[str, ...]:
    return "--homedir", home_directory, "--no-options", "--no-autostart", "--trust-model", "always"


def _parse_statuses(output: bytes) -> dict[str, list[str]]:
    """Return the arguments of each keyword in the output of `--status-fd`."""
    lines = [line.split() for line in output.decode(errors="replace").split("\n")]
    return {tokens[1]: tokens[2:] for tokens in lines if tokens[:1] == ["[GNUPG:]"]}


def _list_key_lifetimes(home_directory: str) -> dict[str, _KeyLifetime]:
    """Return the lifetime of each primary key and subkey in a keyring, by fingerprint."""
    result = _run_gpg(*_get_keyring_options(home_directory), "--with-colons", "--check-signatures")
    lifetimes = {}
    for key_listing in re.split(r"(?m)^(?=pub:|sub:)", result.stdout.decode(errors="replace"))[1:]:
        rows = [line.split(":") for line in key_listing.split("\n")]
        revocation_times = [
            int(row[_CREATED_FIELD]) if row[_CLASS_FIELD].partition(",")[2] in _SOFT_REVOCATION_REASONS else 0
            for row in rows
            if row[:2] == ["rev", "!"] and row[_CLASS_FIELD].startswith(_KEY_REVOCATION_CLASSES)
        ]
        # A subkey is also marked as revoked if only its primary key is, whose lifetime then applies.
        is_revoked = rows[0][:2] == ["pub", "r"]
        fingerprint = next(row[_VALUE_FIELD] for row in rows if row[_TYPE_FIELD] == "fpr")
        lifetimes[fingerprint] = min(
            _KeyLifetime(min(revocation_times, default=0 if is_revoked else math.inf), "is by a key that was revoked"),
            _KeyLifetime(float(rows[0][_EXPIRES_FIELD] or math.inf), "was made after its key expired"),
        )
    return lifetimes


def _get_list_option(secret: bool) -> str:
    return "--list-secret-keys" if secret else "--list-keys"


def _run_gpg(*arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    command = ["gpg", "--batch", *_OFFLINE_OPTIONS, *arguments]
    try:
        return subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("signatures need GnuPG, and there is no `gpg` on the PATH") from None
