"""Require a manifest for each data file of a contract that lists quality gates.

A *quality gate* is one of the optional checks G1 to G8 that a contract lists under `quality_gates`. A *manifest* is a
YAML file in which a producer states a data file's checksum, version and time window. The *delivery context* is the part
of a manifest that record validation needs: that time window.
"""

from pathlib import Path

from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.contract.spec import ContractSpec
from readiness.model.read import ManifestJson
from readiness.profiles.inbound import manifest_files
from readiness.profiles.inbound.manifest_resolver import InboundManifestResolver
from readiness.profiles.inbound.manifests import ManifestVerification
from readiness.sources.extension import ManifestExtension, ManifestOptions


class InboundManifestExtension:
    is_companion_file = staticmethod(manifest_files.is_companion_file)
    list_companion_files = staticmethod(manifest_files.list_companion_files)

    def is_required(self, spec: ContractSpec) -> bool:
        return bool(spec.quality_gates)

    def validate_manifest_argument(self, manifest: PathLike, spec: ContractSpec, *, has_data_files: bool) -> Path:
        if not Path(manifest).is_file():
            raise UsageError(f"{manifest}: there is no such manifest file")
        if not self.is_required(spec):
            raise UsageError("the contract lists no `quality_gates`, so no check would use the manifest")
        if not has_data_files:
            raise UsageError("a manifest describes a data file, and cannot go with supplied reads or a stream")
        return Path(manifest)

    def create_resolver(self, spec: ContractSpec, options: ManifestOptions) -> InboundManifestResolver:
        if options.trusted_keys and "G1" not in spec.quality_gates:
            raise UsageError(
                "`trusted_keys` is set, but no check would verify a signature: add G1 to the contract's "
                "`quality_gates`, or remove `trusted_keys`"
            )
        return InboundManifestResolver(options, is_manifest_required=self.is_required(spec))

    def get_delivery_context(self, manifest: ManifestJson | None, spec: ContractSpec) -> tuple[int, int] | None:
        """Return the range of event times that the gate G1 allows in the manifest's file."""
        verification = ManifestVerification.from_json(manifest) if "G1" in spec.quality_gates else None
        return verification.stated.event_time_range if verification and verification.stated else None

    def parse_manifest(self, manifest: ManifestJson) -> ManifestVerification:
        return ManifestVerification.model_validate(manifest)


EXTENSION: ManifestExtension = InboundManifestExtension()
