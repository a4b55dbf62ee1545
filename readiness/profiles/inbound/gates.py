"""The quality gates G1 to G8, the checks that a contract enables with `quality_gates`, and their finding codes.

A *finding code* identifies a kind of per-record validation result; its level says whether the record is rejected. A
*manifest* is a YAML file in which a producer states a data file's checksum, version and time window.
"""

from typing import TYPE_CHECKING

from readiness.model.codes import CodeDefinition

if TYPE_CHECKING:
    from readiness.contract.inbound_spec import GateId

GATE_NAMES = {
    "G1": "schema",
    "G2": "citations",
    "G3": "path",
    "G4": "dimensions",
    "G5": "freshness",
    "G6": "coverage",
    "G7": "covariance",
    "G8": "uniqueness",
}
# A stop is a second id for a gate's failure, which reports and alerts list. The other gates also block a release.
GATES_BY_STOP: dict[str, GateId] = {"S1": "G4", "S2": "G5", "S3": "G3", "S4": "G7", "S5": "G2"}
# Gates that consist only of the contract rules that name them in `gate`.
RULE_BASED_GATES: tuple[GateId, ...] = ("G3", "G5", "G6", "G7")
# Codes that a rule cannot raise, because they depend on a manifest or on other records.
GATE_CODES: dict[GateId, dict[str, CodeDefinition]] = {
    "G1": {"RD-WINDOW": CodeDefinition("reject", "Time", "An event time outside the manifest's partition or window")},
    "G2": {
        "RD-CITATION": CodeDefinition(
            "reject", "Citations", "A citation that is a URL or uses an alias such as `latest`"
        ),
        "RD-W-CITATION": CodeDefinition("warn", "Citations", "A citation without a volume, version and anchor"),
        "RD-CITED": CodeDefinition("info", "Citations", "How many of a record's citations are exact, for G2 to add up"),
    },
    "G8": {
        "RD-W-CHECKSUM": CodeDefinition("warn", "Duplicates", "A checksum that an earlier record with another id has")
    },
}
# Codes that the bundled contract declares. A stored contract without them keeps its results.
NON_FINITE_CODE = "RD-NON-FINITE"
MISSING_REASON_CODE = "RD-NO-REASON"
MISSING_UNIT_CODE = "RD-W-UNIT"
RECOMMENDED_FIELD_CODE = "RD-W-RECOMMENDED"
