"""Add the dimension report, and the citations of the delivered manifests, to a release.

A *release* is a signed export of a dataset, with its own manifest. That manifest inherits the citations (`see` and
`references`) of the source files' manifests. The *dimension report* is the result of G4, the check of physical units.
"""

from collections.abc import Sequence
from typing import Any

from readiness.contract import Contract
from readiness.export.extension import ReleaseExtension
from readiness.model.read import ManifestJson
from readiness.profiles.inbound.dimensions import DimensionReport, check_dimensions
from readiness.profiles.inbound.manifests import ManifestVerification

DIMENSION_REPORT_FILE = "reports/check_dim_report.json"


class InboundReleaseExtension:
    def get_reports(self, contract: Contract) -> dict[str, Any]:
        """Without the gate G4 the report is empty, so that every release has the same files."""
        report = check_dimensions(contract) if "G4" in contract.spec.quality_gates else DimensionReport()
        return {DIMENSION_REPORT_FILE: report.model_dump(mode="json")}

    def get_manifest_entries(self, source_manifests: Sequence[ManifestJson]) -> dict[str, Any]:
        verifications = map(ManifestVerification.model_validate, source_manifests)
        manifests = [verification.stated for verification in verifications if verification.stated]
        return {
            "see": sorted({citation for manifest in manifests for citation in manifest.see}),
            "references": sorted({citation for manifest in manifests for citation in manifest.references or ()}),
        }


EXTENSION: ReleaseExtension = InboundReleaseExtension()
