"""The checks of the quality gates G1 to G8, for measurement data. docs/inbound.md states what each requires.

Each function returns the outcome of one gate from the aggregated *findings* (per-record validation results) of the
reported days. A *manifest* is a YAML file in which a producer states a data file's checksum, version and time window.
`context.history` is None if no stored dataset is being checked.
"""

from readiness.checks.builtin import check_no_conflicts
from readiness.checks.context import Check, CheckContext, CheckOutcome
from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.inbound_spec import GateId
from readiness.model.finding import CONFLICT_FINDING, Finding
from readiness.model.statistics import RecordCounts
from readiness.profiles.inbound import citations, delivery_checks
from readiness.profiles.inbound.dimensions import check_dimensions
from readiness.profiles.inbound.gate_rules import (
    check_gate_rules,
    count_rule_violations,
    describe_rule_violations,
    get_rejected_share,
    join_problems,
    list_manifests,
    require_current_validation,
)
from readiness.profiles.inbound.gates import GATE_CODES, MISSING_UNIT_CODE, RECOMMENDED_FIELD_CODE
from readiness.profiles.inbound.manifests import ManifestVerification

MIN_EXACT_CITATION_PERCENT = 90
CHECKSUM_FIELD = "checksum"
_CHECKSUM_CODE = GATE_CODES["G8"]["RD-W-CHECKSUM"]
DUPLICATE_CHECKSUM = Finding(
    "RD-W-CHECKSUM",
    _CHECKSUM_CODE.level,
    _CHECKSUM_CODE.family,
    CHECKSUM_FIELD,
    None,
    "one id for each checksum",
    "a second id",
)


def check_schema_and_manifests(context: CheckContext) -> CheckOutcome:
    """G1: records match the schema, and each data file has a valid manifest with its checksum and version."""
    rejection_counts = {
        finding: finding_count.count
        for finding, finding_count in context.counts.findings.items()
        if finding.level == "reject"
        and not finding.rule
        and finding not in (CONFLICT_FINDING, citations.REJECTED_CITATION)
    }
    manifests = list(list_manifests(context, "G1"))
    problems = list(delivery_checks.find_contract_version_problems(context))
    for read, manifest in manifests:
        problems += delivery_checks.find_manifest_problems(context, read, manifest)
    problems += delivery_checks.find_unsigned_sources(context)
    if problems or rejection_counts:
        violation_count = sum(rejection_counts.values()) + count_rule_violations(context, "G1").total()
        failing_share = 1.0 if problems else get_rejected_share(context, violation_count)
        problems += sorted(
            f"{count:,} {finding.code}" + (f" at {finding.path}" if finding.path else "")
            for finding, count in rejection_counts.items()
        )
        return CheckOutcome("fail", join_problems(problems + describe_rule_violations(context, "G1")), failing_share)
    signatures = [manifest.signature for _, manifest in manifests if manifest.signature]
    verified_count = sum(signature.verified for signature in signatures)
    parts = ["records fit the schema"]
    parts.append(f"{format_count(len(manifests), 'manifest')} verified" if manifests else "no manifest is required")
    if verified_count:
        parts.append(f"{verified_count:,} signed by a trusted key")
    if unchecked_count := len(signatures) - verified_count:
        parts.append(f"{format_count(unchecked_count, 'signature')} not checked, because `trusted_keys` is not set")
    outcome = check_gate_rules(context, "G1", ", ".join(parts))
    if outcome.result == "pass" and (omissions := _list_omissions(context, [manifest for _, manifest in manifests])):
        return CheckOutcome("warn", f"{outcome.description}; {join_problems(omissions)}")
    return outcome


def _list_omissions(context: CheckContext, manifests: list[ManifestVerification]) -> list[str]:
    """Describe the recommended parts that records and manifests lack."""
    omissions = sorted(
        f"{format_count(finding_count.count, 'record')} without {finding.expected}"
        for finding, finding_count in context.counts.findings.items()
        if finding.code == RECOMMENDED_FIELD_CODE
    )
    if context.policy.checks_version > 1:
        omissions += [
            f"{manifest.file} has neither `partition` nor `window`"
            for manifest in manifests
            if manifest.stated and not manifest.stated.event_time_range
        ]
    return omissions


def check_citations(context: CheckContext) -> CheckOutcome:
    """G2: 90% of the citations of specifications name a document, version and section. None is a URL or alias."""
    findings, threshold = context.counts.findings, f"{MIN_EXACT_CITATION_PERCENT}%"
    problems = []
    manifests = {manifest.file: manifest.stated for _, manifest in list_manifests(context, "G2") if manifest.stated}
    for file_name, manifest in manifests.items():
        grades = list(map(citations.grade_citation, manifest.see + (manifest.references or [])))
        if "rejected" in grades:
            problems.append(f"{file_name} cites a URL or an alias")
        elif 100 * grades.count("exact") < MIN_EXACT_CITATION_PERCENT * len(grades):
            problems.append(
                f"{_format_exact_share(grades.count('exact'), len(grades))} in {file_name}, under {threshold}"
            )
    if citations.REJECTED_CITATION in findings:
        problems.append(f"{format_count(findings[citations.REJECTED_CITATION].count, 'record')} with a URL or an alias")
    exact_count, citation_count = _count_record_citations(context)
    record_summary = f"{_format_exact_share(exact_count, citation_count)} in records"
    if 100 * exact_count < MIN_EXACT_CITATION_PERCENT * citation_count:
        problems.append(f"{record_summary}, under {threshold}")
    if problems := problems + describe_rule_violations(context, "G2"):
        return CheckOutcome("fail", join_problems(problems))
    parts = [record_summary] if citation_count else []
    if manifests:
        parts.append(f"{threshold} or more in {format_count(len(manifests), 'manifest')}")
    outcome = CheckOutcome("pass", "; ".join(parts)) if parts else CheckOutcome("not_assessed", "no citations")
    return require_current_validation(context, "G2", outcome)


def _count_record_citations(context: CheckContext) -> tuple[int, int]:
    """Return the exact and the total citation count of the valid, deduplicated records.

    A record without a `CITATION_COUNT` finding has one citation, which is exact.
    """
    exact_count = citation_count = context.counts.kept if citations.has_citation_fields(context.contract) else 0
    for finding, finding_count in context.counts.findings.items():
        if finding.code == citations.CITATION_COUNT.code:
            exact_per_record, citations_per_record = citations.parse_citation_counts(finding)
            exact_count += (exact_per_record - 1) * finding_count.count
            citation_count += (citations_per_record - 1) * finding_count.count
    return exact_count, citation_count


def _format_exact_share(exact_count: int, citation_count: int) -> str:
    return f"{exact_count:,} of {format_count(citation_count, 'citation')} exact"


def check_integration_path(context: CheckContext) -> CheckOutcome:
    """G3: the arrays that describe each measurement's physical path have equal lengths and valid steps."""
    return check_gate_rules(context, "G3", "every path can be integrated along")


def check_dimension_balance(context: CheckContext) -> CheckOutcome:
    """G4: every numeric field has a unit and every equation balances. `p_dim` is the fraction that do."""
    report, p_dim = check_dimensions(context.contract), compute_p_dim(context.contract, context.counts)
    if p_dim is None:
        return CheckOutcome("not_assessed", "the contract has no numeric field and no equation")
    problems = [f"{field.path}: {field.problem}" for field in report.fields if field.problem]
    problems += [f"{equation.equation}: {equation.problem}" for equation in report.equations if equation.problem]
    problems += sorted(
        f"{finding.path or 'the top level'}: a number without a unit in {format_count(finding_count.count, 'record')}"
        for finding, finding_count in context.counts.findings.items()
        if finding.code == MISSING_UNIT_CODE
    )
    if problems := problems + describe_rule_violations(context, "G4"):
        # Truncated, so that one problem among thousands of fields does not round to 1.
        return CheckOutcome("fail", f"p_dim {int(p_dim * 1000) / 1000}: {join_problems(problems)}")
    fields, equations = (
        format_count(len(report.fields), "numeric field"),
        format_count(len(report.equations), "equation"),
    )
    outcome = CheckOutcome("pass", f"p_dim 1.0 over {fields} and {equations}")
    depends_on_records = MISSING_UNIT_CODE in context.contract.spec.codes
    return require_current_validation(context, "G4", outcome) if depends_on_records else outcome


def compute_p_dim(contract: Contract, counts: RecordCounts) -> float | None:
    """Return the fraction of fields and equations without a problem. Unlisted numbers count once for each object."""
    report = check_dimensions(contract)
    problems = [field.problem for field in report.fields] + [equation.problem for equation in report.equations]
    total_count = len(problems) + sum(finding.code == MISSING_UNIT_CODE for finding in counts.findings)
    return problems.count(None) / total_count if total_count else None


def check_calibration_freshness(context: CheckContext) -> CheckOutcome:
    """G5: each record's clock is locked, and was calibrated within the duration `tau_calib` of the measurement."""
    tau_calib = context.contract.spec.tau_calib
    outcome = check_gate_rules(context, "G5", f"every clock is locked, and was calibrated within {tau_calib}")
    if outcome.result == "pass" and not tau_calib:
        return CheckOutcome("not_assessed", "every clock is locked, but the contract has no `tau_calib`")
    return outcome


def check_uncertainty_coverage(context: CheckContext) -> CheckOutcome:
    """G6: each uncertainty is stated at the contract's coverage factor, significance level or quantile."""
    return check_gate_rules(context, "G6", "no uncertainty with a wrong or unclear coverage", is_optional=True)


def check_covariance(context: CheckContext) -> CheckOutcome:
    """G7: each covariance matrix is symmetric and positive definite, and has a declared group and kernel."""
    return check_gate_rules(context, "G7", "no covariance that is impossible or undeclared", is_optional=True)


def check_uniqueness(context: CheckContext) -> CheckOutcome:
    """G8: no id occurs twice, no checksum has two ids, and the audit log's hash chain verifies."""
    id_outcome, counts, problems = check_no_conflicts(context), context.counts, []
    if id_outcome.result == "fail":
        problems.append(f"{format_count(counts.conflicting_ids, 'id')} with two contents")
    if counts.by_status["repeat"] and context.policy.checks_version > 1:
        problems.append(f"{format_count(counts.by_status['repeat'], 'identical repeat')} of an earlier record")
    if DUPLICATE_CHECKSUM in counts.findings:
        problems.append(
            f"{format_count(counts.findings[DUPLICATE_CHECKSUM].count, 'record')} with another id's checksum"
        )
    if context.history:
        problems += context.history.audit_chain_problems
    if problems := problems + describe_rule_violations(context, "G8"):
        return CheckOutcome("fail", join_problems(problems))
    if id_outcome.result != "pass":
        return id_outcome
    parts = ["one content for each id"]
    if has_checksum_field(context.contract):
        parts.append("one id for each checksum")
    if context.history:
        parts.append("the audit chain verifies")
    return CheckOutcome("pass", ", ".join(parts))


def has_checksum_field(contract: Contract) -> bool:
    """Return True if G8 applies, and the contract has an id and a scalar `checksum` field."""
    column = contract.schema_tree.columns.get(CHECKSUM_FIELD)
    return "G8" in contract.spec.quality_gates and bool(contract.spec.id and column and not column.get_children())


GATE_CHECKS: dict[GateId, Check] = {
    "G1": check_schema_and_manifests,
    "G2": check_citations,
    "G3": check_integration_path,
    "G4": check_dimension_balance,
    "G5": check_calibration_freshness,
    "G6": check_uncertainty_coverage,
    "G7": check_covariance,
    "G8": check_uniqueness,
}
