"""Run the checks of a contract, and combine their results into a verdict."""

from collections.abc import Iterable, Mapping

from readiness.checks.aggregates import check_aggregates
from readiness.checks.anomaly_checks import ANOMALY_CHECKS_BY_ID
from readiness.checks.builtin import BUILTIN_CHECKS
from readiness.checks.context import Check, CheckContext, CheckOutcome
from readiness.checks.extension import get_check_extensions
from readiness.checks.rule_tolerance import apply_rule_tolerances
from readiness.contract import Contract
from readiness.model.aggregates import AGGREGATES_CHECK
from readiness.model.report import Verdict


def get_checks(contract: Contract) -> dict[str, Check]:
    """Return the checks by id, in report order."""
    checks = dict(BUILTIN_CHECKS)
    for extension in get_check_extensions():
        checks |= extension.get_checks(contract)
    if contract.spec.aggregates:
        checks[AGGREGATES_CHECK] = check_aggregates
    return checks | ANOMALY_CHECKS_BY_ID


def run_checks(context: CheckContext, checks: Mapping[str, Check] | None = None) -> dict[str, CheckOutcome]:
    """Return the outcomes by id, by default of the contract's checks. A failure that is tolerated becomes a warning."""
    outcomes = {}
    for check_id, check in (checks or get_checks(context.contract)).items():
        if check_id in ANOMALY_CHECKS_BY_ID and context.assessments is None:
            continue
        outcome = apply_rule_tolerances(context, check_id, check(context))
        tolerated_share = context.policy.tolerated_shares.get(check_id, 0)
        if outcome.result == "fail" and outcome.failing_share <= tolerated_share:
            outcome = CheckOutcome("warn", f"{outcome.description}; within the tolerated share of {tolerated_share:g}")
        outcomes[check_id] = outcome
    return outcomes


def get_verdict(outcomes: Iterable[CheckOutcome], processed_count: int) -> Verdict:
    """Return the worst result. If `processed_count`, the number of parsed records, is 0, the best is `warn`."""
    results = {outcome.result for outcome in outcomes}
    if "fail" in results:
        return "fail"
    return "warn" if "warn" in results or not processed_count else "pass"
