"""Helpers for the quality gates: the results of the contract rules that name a gate, and the files that it covers.

A *quality gate* is one of the optional checks G1 to G8 that a contract lists under `quality_gates`. A *rule* is a SQL
condition on one record, and a *finding* is a stored validation result. A *read* is one attempt to read a source file,
and is *usable* if it succeeded. A *generation* is a series of reads between which the file was only appended to. A
*manifest* is a YAML file in which a producer states a data file's checksum, version and time window.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from readiness.checks.context import CheckContext, CheckOutcome
from readiness.common.text import format_count
from readiness.contract import Contract
from readiness.contract.inbound_spec import GateId
from readiness.contract.parameters import substitute_parameters
from readiness.model.read import Read
from readiness.profiles.inbound.citations import REJECTED_CITATION
from readiness.profiles.inbound.gates import MISSING_UNIT_CODE
from readiness.profiles.inbound.manifests import ManifestVerification
from readiness.profiles.inbound.windows import OUTSIDE_WINDOW

_MAX_LISTED_PROBLEMS = 3


def check_gate_rules(
    context: CheckContext, gate: GateId, pass_description: str, *, is_optional: bool = False
) -> CheckOutcome:
    """Return the outcome of the rules of `gate`. If `is_optional`, the gate passes even if no record reached them."""
    if violations := count_rule_violations(context, gate):
        problems = join_problems(describe_rule_violations(context, gate))
        return CheckOutcome("fail", problems, get_rejected_share(context, violations.total()))
    counts = context.counts
    has_evaluated_rules = counts.valid or any(
        finding.rule or finding in (OUTSIDE_WINDOW, REJECTED_CITATION) for finding in counts.findings
    )
    if not has_evaluated_rules and not is_optional:
        return CheckOutcome("not_assessed", "no record fits the schema" if counts.invalid else "no records")
    return require_current_validation(context, gate, CheckOutcome("pass", pass_description))


def count_rule_violations(context: CheckContext, gate: GateId) -> Counter[str]:
    """Count the violations of each rule of `gate`, including the rules of the dataset's earlier contracts."""
    contracts = [*(context.history.contracts.values() if context.history else ()), context.contract]
    gates_by_rule = {rule.name: rule.gate for contract in contracts for rule in contract.spec.rules}
    violations: Counter[str] = Counter()
    for finding, finding_count in context.counts.findings.items():
        if finding.rule and gates_by_rule.get(finding.rule) == gate:
            violations[finding.rule] += finding_count.count
    return violations


def describe_rule_violations(context: CheckContext, gate: GateId) -> list[str]:
    violations = sorted(count_rule_violations(context, gate).items())
    return [f"{format_count(count, 'record')} broke {rule_name}" for rule_name, count in violations]


def get_rejected_share(context: CheckContext, violation_count: int) -> float:
    """Return an upper bound on the share of rejected records: a record can have several violations."""
    return min(violation_count, context.counts.invalid) / context.counts.validated


def list_manifests(context: CheckContext, gate: GateId) -> Iterator[tuple[Read, ManifestVerification]]:
    """Yield the latest read and the manifest of each file that was validated under a contract that lists `gate`."""
    outdated_hashes = _get_outdated_contracts(context, gate)
    if context.history and context.policy.checks_version > 1:  # A changed rule does not correct a manifest.
        contracts = context.history.contracts
        outdated_hashes = {sha256 for sha256 in outdated_hashes if gate not in contracts[sha256].spec.quality_gates}
    for read in list_current_reads(context):
        if read.contract_sha256 not in outdated_hashes and (manifest := ManifestVerification.from_json(read.manifest)):
            yield read, manifest


def require_current_validation(context: CheckContext, gate: GateId, outcome: CheckOutcome) -> CheckOutcome:
    """Return `outcome`, or `not_assessed` if a source was validated under other settings of the gate."""
    outdated_hashes = _get_outdated_contracts(context, gate)
    if outdated_count := sum(read.contract_sha256 in outdated_hashes for read in list_current_reads(context)):
        description = f"{format_count(outdated_count, 'source')} validated before this gate changed; ingest again"
        return CheckOutcome("not_assessed", description)
    return outcome


def join_problems(problems: Iterable[str]) -> str:
    distinct_problems = list(dict.fromkeys(problems))
    omitted_count = len(distinct_problems) - _MAX_LISTED_PROBLEMS
    suffix = f"; and {omitted_count:,} more" if omitted_count > 0 else ""
    return "; ".join(distinct_problems[:_MAX_LISTED_PROBLEMS]) + suffix


def list_current_reads(context: CheckContext) -> list[Read]:
    """Return the latest read of each usable source. It can be on a later day, since a manifest can arrive late."""
    reads = {read.source_generation_id: read for day in context.days for read in day.reads if read.is_usable}
    latest_reads = context.history.latest_reads if context.history else reads
    return [latest_reads[generation_id] for generation_id in reads if generation_id in latest_reads]


def _get_outdated_contracts(context: CheckContext, gate: GateId) -> set[str]:
    """Return the hashes of the dataset's earlier contracts under which the gate had other rules, or was not listed."""

    def get_requirements(contract: Contract) -> object:
        rules = [rule for rule in contract.spec.rules if rule.gate == gate]
        expressions = {(rule.each, substitute_parameters(rule.check, contract.spec)) for rule in rules}
        checks_units_in_records = gate == "G4" and MISSING_UNIT_CODE in contract.spec.codes
        return gate in contract.spec.quality_gates, expressions, checks_units_in_records

    return {
        sha256
        for sha256, contract in (context.history.contracts.items() if context.history else ())
        if sha256 != context.contract.sha256 and get_requirements(contract) != get_requirements(context.contract)
    }
