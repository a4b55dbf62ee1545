"""The extension point for manifests: files that come with a data file and describe it.

The core stores a profile's result as opaque JSON in `Read.manifest`.

A *profile* is a plugin under `profiles/`. A `Read` is the stored result of one attempt to read a data file, and
`resumed_read` is the earlier read of the same file that the current one continues.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from readiness.common.extensions import load_extensions
from readiness.common.output_files import PathLike
from readiness.contract.spec import ContractSpec
from readiness.model.read import ManifestJson, Read
from readiness.sources.source_file import ListFiles, SourceFile


@dataclass(frozen=True)
class ManifestOptions:
    list_files: ListFiles
    manifest_file: Path | None = None  # A manifest that the caller passed explicitly.
    covers_several_days: bool = False  # `manifest_file` was passed for an ingest of more than one day.
    file_pattern: str = ""  # The dataset's `files`.
    trusted_keys: Sequence[str] = ()
    project_directory: Path = Path()  # `trusted_keys` are relative to it.


class ManifestResolver(Protocol):
    """Finds and verifies the manifests of one listing of data files."""

    def select_data_files(self, files: list[SourceFile]) -> list[SourceFile]:
        """Return `files` without the manifests and signatures that a glob matched. It is called first."""

    def select_manifest(self, file: SourceFile, resumed_read: Read | None = None) -> ManifestJson | None:
        """Return the manifest of `file`, or None if the contract requires none."""

    def verify_manifest(self, manifest: ManifestJson, file: SourceFile, read: Read) -> ManifestJson:
        """Return `manifest` with the result of comparing it with the content that `read` hashed."""


class ManifestExtension(Protocol):
    def is_required(self, spec: ContractSpec) -> bool: ...

    def is_companion_file(self, name: str) -> bool:
        """Return True for the name of a manifest or of its signature."""

    def list_companion_files(self, files: Iterable[SourceFile], list_files: ListFiles) -> list[SourceFile]: ...

    def validate_manifest_argument(self, manifest: PathLike, spec: ContractSpec, *, has_data_files: bool) -> Path:
        """Return the path of a manifest that the caller named, or raise UsageError if it would have no effect."""

    def create_resolver(self, spec: ContractSpec, options: ManifestOptions) -> ManifestResolver: ...

    def get_delivery_context(self, manifest: ManifestJson | None, spec: ContractSpec) -> Any:
        """Return the manifest's constraints on records. If they change, the file is validated again."""

    def parse_manifest(self, manifest: ManifestJson) -> BaseModel: ...


def get_manifest_extension() -> ManifestExtension:
    """Return the only manifest extension. There cannot be two, since a read has one `manifest` column."""
    extensions: list[ManifestExtension] = load_extensions("manifest")
    (extension,) = extensions
    return extension
