"""The extension point through which a profile adds to a release.

A *profile* is a bundled contract with its own code, in `readiness/profiles/`. A *release* is an export directory with a
signed manifest of its files.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from readiness.common.extensions import load_extensions
from readiness.contract import Contract
from readiness.model.read import ManifestJson


class ReleaseExtension(Protocol):
    def get_reports(self, contract: Contract) -> Mapping[str, Any]:
        """Return further JSON files, by their path in the release."""

    def get_manifest_entries(self, source_manifests: Sequence[ManifestJson]) -> Mapping[str, Any]:
        """Return further keys for the release's manifest, given the manifests that came with its source files."""


def get_release_extensions() -> list[ReleaseExtension]:
    return load_extensions("release")
