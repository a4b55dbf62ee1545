"""Verify a release directory against its signed manifest. This needs no project.

A *release* is an export whose manifest lists the SHA-256 of each file, and has a detached GnuPG signature.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from readiness.common import signing
from readiness.common.documents import Document, FrozenModel
from readiness.common.errors import Refused, UsageError
from readiness.common.output_files import PathLike
from readiness.common.user_paths import expand_user
from readiness.contract.spec_types import ScalarText
from readiness.export.release_layout import MANIFEST_FILE, SIGNATURE_FILE, hash_release_files

_MAX_FILE_BYTES = 16 << 20
_SIGNATURE_PATTERN = re.compile(rb"(-----BEGIN PGP SIGNATURE-----\r?\n[\w+/=\r\n]+-----END PGP SIGNATURE-----\r?\n)+")


@dataclass(frozen=True)
class ReleaseVerification:
    problems: list[str] = field(default_factory=list)
    files: int = 0  # The number that the manifest lists.
    signed_by: str | None = None  # The key's fingerprint, if the signature is valid.
    signer: str | None = None
    key_is_certain: bool = False  # The caller named the key, or the keyring's owner holds or certifies it.

    @property
    def ok(self) -> bool:
        return not self.problems


class _ReleaseManifest(FrozenModel):
    files: dict[str, ScalarText]
    signed_by: ScalarText


def verify_release(directory: PathLike, key: PathLike | None = None) -> ReleaseVerification:
    """Check that a release is signed by the expected key, and that no file was changed, added or removed.

    Args:
        directory: The release.
        key: The only key that may have signed it: a public key file, or a key in the keyring. By default, the key
            that the manifest names, which must be in the keyring.

    Returns:
        The result, whose `ok` is False if there are `problems`.

    Raises:
        UsageError: If the directory or the key does not exist, or GnuPG is not installed.
    """
    root = Path(expand_user(directory))
    if not root.is_dir():
        raise UsageError(f"{root}: there is no such directory")
    given_key = None if key is None else signing.load_public_key(expand_user(key))
    try:
        manifest_bytes = _read_small_file(root / MANIFEST_FILE)
        document = Document.from_bytes(Path(MANIFEST_FILE), manifest_bytes, Refused)
        manifest = document.parse_model(_ReleaseManifest, document.data)
    except Refused as error:
        return ReleaseVerification([str(error)])
    problems, file_count = _compare_hashes(manifest.files, hash_release_files(root)), len(manifest.files)
    try:
        keyring_key = _get_keyring_key(manifest.signed_by) if given_key is None else None
        public_key = (
            (keyring_key.name, keyring_key.export_public_key()) if keyring_key else (str(key), given_key or b"")
        )
        signature = _read_small_file(root / SIGNATURE_FILE)
        fingerprint = signing.verify_signature(manifest_bytes, signature, [public_key])
        if not _SIGNATURE_PATTERN.fullmatch(signature):  # gpg ignores any text around it.
            raise Refused(f"{SIGNATURE_FILE} holds more than a signature")
    except Refused as error:
        return ReleaseVerification([str(error), *problems], file_count)
    except signing.SignatureError as error:
        return ReleaseVerification([f"the signature of {MANIFEST_FILE} {error}", *problems], file_count)
    signer, is_certain = (keyring_key.name, keyring_key.is_certified) if keyring_key else (None, True)
    return ReleaseVerification(problems, file_count, fingerprint, signer, is_certain)


def _compare_hashes(expected_hashes: dict[str, str], actual_hashes: dict[str, str | None]) -> list[str]:
    problems = []
    for name in sorted(expected_hashes.keys() | actual_hashes.keys()):
        if name not in actual_hashes:
            problems.append(f"{name} is missing")
        elif name not in expected_hashes:
            problems.append(f"{name} was added")
        elif actual_hashes[name] != expected_hashes[name]:
            problems.append(f"{name} was changed")
    return problems


def _get_keyring_key(fingerprint: str) -> signing.SigningKey:
    if not signing.FINGERPRINT_PATTERN.fullmatch(fingerprint):
        raise Refused(f"{MANIFEST_FILE}: `signed_by` is not a key's fingerprint")
    if not (keys := signing.list_keys(fingerprint)):
        raise Refused(
            f"the key {fingerprint} is not in your keyring; get the producer's key, "
            "and run `readiness verify RELEASE --key KEY`"
        )
    return keys[0]


def _read_small_file(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file():
        raise Refused(f"{path.name} is missing")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise Refused(f"{path.name} is too large to be a release's")
    return path.read_bytes()
