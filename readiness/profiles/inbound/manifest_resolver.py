"""Select the manifest of each data file, and verify its signature and its checksum.

There are three candidates: the *named* manifest, which the caller passed as `manifest`; the *adjacent* one, in the data
file's directory; and the *previous* one, which an earlier read of the same file stored.

A *manifest* is a YAML file in which a producer states a data file's checksum, version and time window. In a
`ManifestVerification`, `stated` is the parsed manifest, `covers` is the hash of the data that matched its checksum, and
`overrules` has the hashes of the adjacent manifest that a named one overrode. A *read* is one attempt to ingest a file.
"""

import hashlib
import posixpath
from collections.abc import Callable
from contextlib import closing
from functools import cache, cached_property, partial

from readiness.common import signing
from readiness.common.errors import UsageError
from readiness.common.user_paths import expand_user
from readiness.formats.byte_stream import ByteStream
from readiness.model.read import ManifestJson, Read
from readiness.profiles.inbound import manifest_files
from readiness.profiles.inbound.manifests import (
    MAX_MANIFEST_BYTES,
    ManifestError,
    ManifestVerification,
    SignatureVerification,
    parse_manifest,
)
from readiness.sources.extension import ManifestOptions
from readiness.sources.source_file import SourceFile


class InboundManifestResolver:
    """Implements `ManifestResolver`. It lists each directory and reads each manifest once."""

    def __init__(self, options: ManifestOptions, *, is_manifest_required: bool) -> None:
        self._options, self._is_manifest_required = options, is_manifest_required
        self._data_files: list[SourceFile] = []
        self._companions_by_directory: dict[str, dict[str, SourceFile]] = {}
        self._manifests_by_name: dict[str, ManifestVerification] = {}

    def select_data_files(self, files: list[SourceFile]) -> list[SourceFile]:
        """Return `files` without the manifests and signatures among them. `select_manifest` uses the result."""
        named_file = self._options.manifest_file
        named_files = manifest_files.list_manifest_with_signatures(named_file) if named_file else []
        named_identities = {(file.inode, file.modified_at) for file in named_files}
        self._data_files = [
            file
            for file in files
            if not manifest_files.is_companion_file(file.name)
            and (file.inode, file.modified_at) not in named_identities
        ]
        return self._data_files

    def select_manifest(self, file: SourceFile, resumed_read: Read | None = None) -> ManifestJson | None:
        """Return the manifest of `file`, or None if it needs none. `resumed_read` is the file's previous read."""
        is_regular_file = file.modified_at is not None
        if not self._is_manifest_required or not (is_regular_file or self._options.manifest_file):
            return None
        get_content_hashes = cache(partial(_hash_content, file))

        def matches_file(manifest: ManifestVerification) -> bool:
            # A pipe has no size, and cannot be read twice.
            return bool(manifest.stated and file.size_bytes and manifest.stated.checksum.value in get_content_hashes())

        adjacent = selected = self._load_adjacent_manifest(file) if is_regular_file else ManifestVerification()
        previous = ManifestVerification.from_json(resumed_read.manifest if resumed_read else None)
        if previous and previous.file and self._keeps_previous_manifest(file, previous, adjacent, matches_file):
            selected = self._recheck_signing_key(previous)
        if self._options.manifest_file:
            is_only_file = len(self._data_files) == 1 and not self._options.covers_several_days
            if is_only_file or not selected.file or matches_file(self._named_manifest):
                selected = self._named_manifest.model_copy(update={"overrules": adjacent.file_hashes})
        return selected.to_json()

    def verify_manifest(self, manifest: ManifestJson, file: SourceFile, read: Read) -> ManifestJson:
        """Return `manifest` with `covers` set to the hash that `read` computed if the checksum matches, else None."""
        verification = ManifestVerification.model_validate(manifest)
        if not verification.stated:
            return manifest
        checksum = verification.stated.checksum.value
        is_match = checksum == read.sha256 or bool(
            file.compression_suffix and _hash_content(file) == {checksum, read.sha256}
        )
        # A file that was compressed or decompressed since still has the content that its manifest once matched.
        if not is_match and verification.covers == read.sha256:
            return manifest
        return verification.model_copy(update={"covers": read.sha256 if is_match else None}).to_json()

    def _keeps_previous_manifest(
        self,
        file: SourceFile,
        previous: ManifestVerification,
        adjacent: ManifestVerification,
        matches_file: Callable[[ManifestVerification], bool],
    ) -> bool:
        """Return True if `previous` takes precedence over `adjacent`."""
        # A named manifest stays in effect until the adjacent one that it overrode changes.
        if not adjacent.file or previous.overrules == adjacent.file_hashes:
            return True
        # Where deliveries share a directory, each one's `manifest.yaml` overwrites that of the one before.
        prefix = manifest_files.get_directory_prefix(file.name)
        if adjacent.file != prefix + manifest_files.MANIFEST_NAME:
            return False
        has_day_in_file_name = "}" in posixpath.basename(self._options.file_pattern)
        shares_directory = has_day_in_file_name or any(
            other.name != file.name and manifest_files.get_directory_prefix(other.name) == prefix
            for other in self._data_files
        )
        return shares_directory and not matches_file(adjacent) and matches_file(previous)

    def _load_adjacent_manifest(self, file: SourceFile) -> ManifestVerification:
        prefix = manifest_files.get_directory_prefix(file.name)
        if prefix not in self._companions_by_directory:
            listing = manifest_files.list_companion_files([file], self._options.list_files)
            self._companions_by_directory[prefix] = {companion.name: companion for companion in listing}
        companions = self._companions_by_directory[prefix]
        for name in manifest_files.list_manifest_names(file):
            if name in companions:
                return self._load_manifest(companions[name], companions)
        return ManifestVerification()

    @cached_property
    def _named_manifest(self) -> ManifestVerification:
        assert self._options.manifest_file
        manifest_file, *signature_files = manifest_files.list_manifest_with_signatures(self._options.manifest_file)
        return self._load_manifest(manifest_file, {file.name: file for file in signature_files})

    def _load_manifest(self, file: SourceFile, companions: dict[str, SourceFile]) -> ManifestVerification:
        if file.name not in self._manifests_by_name:
            names = manifest_files.list_signature_names(file.name)
            signature_files = [companions[name] for name in names if name in companions]
            self._manifests_by_name[file.name] = self._read_manifest(file, signature_files)
        return self._manifests_by_name[file.name]

    def _read_manifest(self, file: SourceFile, signature_files: list[SourceFile]) -> ManifestVerification:
        verification = ManifestVerification(file=file.name)
        try:
            content = _read_small_file(file)
            signatures = [self._verify_signature(content, signature_file) for signature_file in signature_files]
            signature = max(signatures, key=lambda signature: signature.verified, default=None)
            sha256 = hashlib.sha256(content).hexdigest()
            verification = ManifestVerification(file=file.name, sha256=sha256, signature=signature)
            return verification.model_copy(update={"stated": parse_manifest(file.name, content)})
        except ManifestError as error:
            return verification.model_copy(update={"problem": str(error)})

    def _verify_signature(self, manifest_content: bytes, signature_file: SourceFile) -> SignatureVerification:
        signature = _read_small_file(signature_file)
        verification = SignatureVerification(file=signature_file.name, sha256=hashlib.sha256(signature).hexdigest())
        if not self._trusted_keys:
            return verification
        try:
            fingerprint = signing.verify_signature(manifest_content, signature, self._trusted_keys)
        except signing.SignatureError as error:
            return verification.model_copy(update={"problem": str(error)})
        return verification.model_copy(update={"verified": True, "key": fingerprint})

    def _recheck_signing_key(self, manifest: ManifestVerification) -> ManifestVerification:
        """Update the signature of a stored manifest, which is not read again, by whether its key is still trusted."""
        if not (manifest.signature and manifest.signature.key and self._trusted_keys):
            return manifest
        is_trusted = manifest.signature.key in self._trusted_fingerprints
        problem = None if is_trusted else "is by a key that was revoked, or is no longer in `trusted_keys`"
        signature = manifest.signature.model_copy(update={"verified": is_trusted, "problem": problem})
        return manifest.model_copy(update={"signature": signature})

    @cached_property
    def _trusted_fingerprints(self) -> set[str]:
        return signing.list_usable_fingerprints(self._trusted_keys)

    @cached_property
    def _trusted_keys(self) -> list[tuple[str, bytes]]:
        return [(name, self._load_public_key(name)) for name in self._options.trusted_keys]

    def _load_public_key(self, name: str) -> bytes:
        """A key from the keyring must be named by its fingerprint, since anyone can make a key with a given owner."""
        if signing.FINGERPRINT_PATTERN.fullmatch(name):
            return signing.get_key(name).export_public_key()
        try:
            return (self._options.project_directory / expand_user(name)).read_bytes()
        except OSError as error:
            raise UsageError(f"`trusted_keys`: {name}: {error.strerror}") from None


def _read_small_file(file: SourceFile) -> bytes:
    try:
        with file.open() as content:
            return content.read(MAX_MANIFEST_BYTES + 1)
    except OSError as error:
        raise ManifestError(f"{file.name}: {error.strerror or error}") from None


def _hash_content(file: SourceFile) -> set[str]:
    """Return the hashes of the file as it is stored and as it decompresses, since a checksum may be of either."""
    hashes = set()
    for compression_suffix in {None, file.compression_suffix}:
        with closing(ByteStream(file.open, compression_suffix)) as stream:
            stream.consume_until()
        hashes.add(stream.sha256)
    return hashes
