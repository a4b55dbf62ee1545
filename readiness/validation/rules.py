"""The rules step, which is the last: the contract's SQL rules, the extensions' checks, and `null_means`.

Records reach this step after the size limits and the schema. A *finding* is a validation result for one record: a code,
a path, and the expected and actual kind of value. A rule's *scope* is the record, or the list or map on whose items it
runs. `null_means: not_recorded` marks a field whose nulls are counted.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from readiness.common.errors import ContractError
from readiness.contract import Contract
from readiness.contract.expressions import Expression
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import RuleSpec
from readiness.model.finding import Finding, make_core_finding
from readiness.validation.expression_evaluation import Evaluation
from readiness.validation.extension import ValidationExtension
from readiness.validation.limited_evaluation import evaluate_within_limits
from readiness.validation.record_scopes import RecordScopes


class RuleLimitError(ContractError):
    """A rule exceeded its time or memory limit on one record, which therefore has no verdict.

    Attributes:
        record_index: The record's index in the array that the rule was given.
        read_token, line: The read that has the record, and its line number there. `BatchValidator` sets them.
    """

    read_token = line = 0

    def __init__(self, message: str, record_index: int = 0) -> None:
        super().__init__(message)
        self.record_index = record_index


def apply_rules(
    contract: Contract,
    records: pa.Array,
    unrepresentable: dict[FieldPath, set[int]],
    extensions: list[ValidationExtension],
    *,
    reject_over_limit: bool = False,
) -> Iterator[tuple[Finding, set[int]]]:
    """Yield each possible finding with the indexes of the `records` that have it.

    `unrepresentable` gives, by path, the records whose value did not fit its column and was replaced by null.

    Raises:
        RuleLimitError: A rule exceeds a limit. With `reject_over_limit`, its record gets a finding instead.
    """
    scopes = RecordScopes(records)
    yield from _RuleEvaluator(contract, scopes, unrepresentable, reject_over_limit).find_violations()
    for extension in extensions:
        yield from extension.check_records(contract, scopes)
    yield from _find_unrecorded_values(contract, scopes, unrepresentable)


@dataclass(frozen=True)
class _RuleEvaluator:
    contract: Contract
    scopes: RecordScopes
    unrepresentable: dict[FieldPath, set[int]]
    reject_over_limit: bool

    def find_violations(self) -> Iterator[tuple[Finding, set[int]]]:
        rules_by_scope: dict[FieldPath, list[tuple[RuleSpec, Expression]]] = defaultdict(list)
        for rule, expression in self.contract.rules:
            rules_by_scope[expression.scope].append((rule, expression))
        for rules in rules_by_scope.values():
            results = yield from self._evaluate_rules(rules)
            for (rule, expression), result in zip(rules, results, strict=True):
                yield from self._make_findings(rule, expression, result)

    def _evaluate_rules(
        self, rules: list[tuple[RuleSpec, Expression]]
    ) -> Generator[tuple[Finding, set[int]], None, list[Evaluation]]:
        """Yield a finding for each record that is over a limit, and return the results of `rules`."""
        limit_findings = []

        def handle_over_limit(rule_index: int, record_index: int, limit: str) -> None:
            rule, expression = rules[rule_index]
            if not self.reject_over_limit:
                raise RuleLimitError(f"rule `{rule.name}` exceeded {limit}", record_index)
            path_text = self.contract.format_path(expression.scope)
            finding = make_core_finding("RD-RULE-LIMIT", path_text, f"a result within {limit}", "none")
            limit_findings.append((finding._replace(rule=rule.name), {record_index}))

        expressions = [expression for _, expression in rules]
        results = evaluate_within_limits(self.scopes, expressions, self.contract.spec.limits, handle_over_limit)
        yield from limit_findings
        return results

    def _make_findings(
        self, rule: RuleSpec, expression: Expression, result: Evaluation
    ) -> Iterator[tuple[Finding, set[int]]]:
        scope, definition = expression.scope, self.contract.codes[rule.code]
        expected = rule.meaning or " ".join(rule.check.split())
        path_text = self.contract.format_path(scope) or None
        finding = Finding(rule.code, definition.level, definition.family, path_text, rule.name, expected)
        yield finding, self.scopes.find_records(scope, pc.invert(result.values))

        error_indexes = self._find_failed_records(scope, result)
        if error_indexes and expression.has_finiteness_checks:  # NaN is a violation at the rule's level, not an error.
            (result,) = yield from self._evaluate_rules([(rule, expression.allow_non_finite_values())])
            non_finite_indexes = error_indexes - self._find_failed_records(scope, result)
            yield finding._replace(got="NaN or an infinity, as from a division by zero"), non_finite_indexes
            error_indexes -= non_finite_indexes

        if definition.level != "reject":  # An error rejects the record, whatever the level of the rule.
            finding = make_core_finding("RD-VALUE", path_text, expected)._replace(rule=rule.name)
        # An unrepresentable value reaches the rule as null and would pass, so it counts as an error.
        unreadable_indexes = set[int]().union(
            *(indexes for path, indexes in self.unrepresentable.items() if expression.reads_path(path))
        )
        yield finding._replace(got="values on which the rule raises an error"), error_indexes - unreadable_indexes
        yield finding._replace(got="a value that its column cannot hold"), unreadable_indexes

    def _find_failed_records(self, scope: FieldPath, result: Evaluation) -> set[int]:
        return set() if result.error_mask is None else self.scopes.find_records(scope, result.error_mask)


def _find_unrecorded_values(
    contract: Contract, scopes: RecordScopes, unrepresentable: dict[FieldPath, set[int]]
) -> Iterator[tuple[Finding, set[int]]]:
    """Report the nulls in each field that has `null_means: not_recorded`, unless its parent object is null."""
    for path_text, field in contract.spec.fields.items():
        if field.null_means == "not_recorded":
            path = contract.parse_path(path_text)
            is_null = scopes.get_values(path).is_null()
            if isinstance(path[-1], str):
                is_null = pc.and_(is_null, scopes.get_values(path[:-1]).is_valid())
            record_indexes = scopes.find_records(path, is_null) - unrepresentable.get(path, set())
            yield make_core_finding("RD-NOT-RECORDED", contract.format_path(path), got="null"), record_indexes
