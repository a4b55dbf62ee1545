"""Apply the entries of `tolerate` that name a rule. Such an entry replaces that of the check, for that rule."""

import math
from collections import Counter
from collections.abc import Mapping

from readiness.checks.builtin import BUILTIN_CHECKS
from readiness.checks.context import CheckContext, CheckOutcome
from readiness.checks.extension import get_check_extensions
from readiness.model.aggregates import AGGREGATES_CHECK
from readiness.model.codes import FindingLevel

# The level of the findings that fail each check.
_FAILING_LEVELS: dict[str, FindingLevel] = {"records_valid": "reject", "records_complete": "incomplete"}


def get_rule_tolerances(context: CheckContext) -> Mapping[str, float]:
    """Return the tolerated share by the name of a rule or an aggregate. A name that is a check's id means the check."""
    contract, shares = context.contract, context.policy.tolerated_shares
    names = (shares.keys() & contract.rule_names) - {*BUILTIN_CHECKS, AGGREGATES_CHECK}
    for extension in get_check_extensions() if names else ():
        names -= extension.get_checks(contract).keys()
    return {name: shares[name] for name in sorted(names)}


def apply_rule_tolerances(context: CheckContext, check_id: str, outcome: CheckOutcome) -> CheckOutcome:
    """Return `outcome`, with a failing share that omits the records that violate only tolerated rules."""
    if check_id not in _FAILING_LEVELS or outcome.result != "fail" or outcome.failing_share == math.inf:
        return outcome
    level, shares = _FAILING_LEVELS[check_id], get_rule_tolerances(context)
    violation_counts, untolerated_count = Counter[str](), 0
    for (violation_level, rule_names), record_count in context.counts.by_violated_rules.items():
        if violation_level == level:
            violation_counts.update({name: record_count for name in rule_names if name in shares})
            untolerated_count += 0 if all(name in shares for name in rule_names) else record_count
    if not violation_counts:
        return outcome
    examined_count = context.counts.validated if level == "reject" else context.counts.kept
    description, failing_share = outcome.description, untolerated_count / examined_count
    for name, count in sorted(violation_counts.items()):
        is_tolerated = count / examined_count <= shares[name]
        relation = "within" if is_tolerated else "over"
        description += f"; {name}: {count:,}, {relation} its tolerated share of {shares[name]:g}"
        failing_share = failing_share if is_tolerated else math.inf
    return CheckOutcome("fail" if failing_share else "warn", description, failing_share)
