"""Report wording for the `inbound` profile: its quality gates, stops, finding codes and manifests.

`inbound` data is measurements of light along a physical *path*, whose step lengths are integrated to give an arrival
time. A record states its uncertainty at a *coverage* (such as the factor k = 2), and has *citations* of the
specifications that it follows. In the citation `Volume v1.1:S20-1`, `S20-1` is the *anchor*, a location in that
document. A *delivery* is a data file with its *manifest*, a YAML file in which the producer states its checksum,
version and time window.

A *quality gate* is one of the optional checks G1 to G8. A *stop* (S1 to S5) is a second id for a gate's failure, which
reports and alerts list. G1, G6 and G8 have no such id, but block a release (a signed export) just as the others do. A
*finding code* identifies a kind of violation in one record.
"""

from collections.abc import Mapping

from pydantic import BaseModel

from readiness.profiles.inbound.gates import GATE_NAMES, GATES_BY_STOP
from readiness.profiles.inbound.manifests import ManifestVerification
from readiness.reporting.extension import ReportingExtension

_GATE_DESCRIPTIONS = {
    "G1": "Schema: do records and manifests conform to it?",
    "G2": "Citations: do they name fixed versions?",
    "G3": "Path: is it a valid integration path?",
    "G4": "Dimensions: are the units consistent?",
    "G5": "Freshness: is the clock locked and calibrated?",
    "G6": "Coverage: does uncertainty match the contract?",
    "G7": "Covariance: is the matrix valid and declared?",
    "G8": "Uniqueness: does each id and checksum occur once?",
}
_FINDING_ADVICE = {
    "RD-WINDOW": "Have the producer move these records to the delivery for their event time, or correct the manifest.",
    "RD-CITATION": "Have the producer cite a fixed version and an anchor, as in `Volume v1.1:S20-1`.",
    "RD-W-CITATION": "Have the producer add the version and the anchor. G2 fails if over 10% of citations lack them.",
    "RD-W-CHECKSUM": "Ask the producer whether one measurement was sent under two ids, and withdraw the wrong read.",
    "RD-NON-FINITE": "Have the producer write null for a missing number, with the reason in `quality.flags`.",
    "RD-NO-REASON": "Have the producer add the reason to `quality.flags`, or omit a field that does not apply.",
    "RD-W-UNIT": "Add the field to the contract's schema, and its unit to `units`. G4 fails until then.",
    "RD-W-RECOMMENDED": "Have the producer send this field. The records are kept, and can be released.",
}


class InboundReportingExtension:
    check_names: Mapping[str, str] = GATE_NAMES
    check_descriptions: Mapping[str, str] = _GATE_DESCRIPTIONS
    stop_names: Mapping[str, str] = {stop: f"{GATE_NAMES[gate]} ({gate})" for stop, gate in GATES_BY_STOP.items()}
    finding_advice: Mapping[str, str] = _FINDING_ADVICE

    def describe_manifest(self, manifest: BaseModel) -> str | None:
        """Return the manifest's file, origin and signer, or None if the manifest is missing or invalid."""
        if not isinstance(manifest, ManifestVerification) or not (content := manifest.stated):
            return None
        origin = f"{content.dataset_id} {content.version} from {content.producer}"
        description = f"{manifest.file}: {origin}, created at {content.created_at}"
        if manifest.signature and manifest.signature.verified:
            description += f", signed by {manifest.signature.key}"
        return description


EXTENSION: ReportingExtension = InboundReportingExtension()
