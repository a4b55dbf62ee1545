"""Add the quality gates that a contract lists to its checks.

`inbound` is the bundled contract for physical measurements. A *quality gate* is one of the optional checks G1 to G8
that a contract lists under `quality_gates`. Five of them have a *stop* (S1 to S5), a second id under which a report
lists their failure. `p_dim` is the fraction of numeric fields and equations that pass the dimensional analysis of G4. A
*finding* is a violation in one record, and a *manifest* is the producer's description of a data file.
"""

from collections.abc import Mapping
from typing import Any

from readiness.checks.context import Check, CheckOutcome
from readiness.checks.extension import CheckExtension
from readiness.contract import Contract
from readiness.model.finding import Finding
from readiness.model.statistics import RecordCounts
from readiness.profiles.inbound.citations import CITATION_COUNT
from readiness.profiles.inbound.gate_checks import (
    CHECKSUM_FIELD,
    DUPLICATE_CHECKSUM,
    GATE_CHECKS,
    compute_p_dim,
    has_checksum_field,
)
from readiness.profiles.inbound.gates import GATES_BY_STOP
from readiness.profiles.inbound.windows import OUTSIDE_WINDOW


class InboundCheckExtension:
    # These codes reject one occurrence of a record, and not its content: the same record can be outside the time
    # window of one file's manifest and inside that of another.
    copy_scoped_codes: tuple[str, ...] = (OUTSIDE_WINDOW.code,)
    internal_codes: tuple[str, ...] = (CITATION_COUNT.code,)  # Not listed in reports: G2 shows their sum.
    duplicate_check_ids: tuple[str, ...] = ("G8",)  # The checks that concern duplicate records.

    def get_checks(self, contract: Contract) -> dict[str, Check]:
        return {gate: GATE_CHECKS[gate] for gate in contract.spec.quality_gates}

    def get_unique_fields(self, contract: Contract) -> dict[str, Finding]:
        """Map each field whose value two record ids must not share to the finding for a duplicate."""
        return {CHECKSUM_FIELD: DUPLICATE_CHECKSUM} if has_checksum_field(contract) else {}

    def get_report_fields(
        self, contract: Contract, counts: RecordCounts, outcomes: Mapping[str, CheckOutcome]
    ) -> dict[str, Any]:
        failed_gates = {check_id for check_id, outcome in outcomes.items() if outcome.result == "fail"}
        return {
            "stops": [stop for stop, gate in GATES_BY_STOP.items() if gate in failed_gates],
            "p_dim": compute_p_dim(contract, counts) if "G4" in outcomes else None,
        }


EXTENSION: CheckExtension = InboundCheckExtension()
