"""Random rules over random records give the results of a plain Python evaluation by value.

A *term* is SQL together with the Python function that computes it from a record. None is SQL's null, and `RuleError`
stands for an error or a non-finite number.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from random import Random
from typing import NamedTuple

import pytest

from readiness_tests.support.validation import make_contract, make_object_schema, validate_records

STRINGS = ["", "a", "A", "a b", "é", "it's", 'a"b', "a\\", "10", "9", "true", "null"]
NUMBERS = [0, -0.0, 1, 1.0, -1, 9, 10, 2.5, 0.1, 1e22, 10**22, 2**53, 2**53 + 1, float(2**53), -(2**64) - 1, 1e308]
SCALARS = [*STRINGS, *NUMBERS, True, False]
TIMES = ["2026-09-01T10:00:00+02:00", "2026-09-01T08:00:00Z", "2026-09-01 09:00:00.5+0000", "2026-08-31T23:30:00-10:00"]
VALUES_BY_FIELD = {
    "x": [*SCALARS, None, [], [1], [1.0], ["a"], {"k": 1}, {"k": 1.0}, {"k": "1"}],
    "y": [*SCALARS, None, [1], {"k": 1}],
    "name": [*STRINGS, None],
    "n": [0, 0, 1, -1, 9, 10, None],
    "ratio": [0.0, 0.5, -2.5, 1e308, None],
    "ts": TIMES,
    "written": TIMES,
}
SCHEMA = make_object_schema(
    x={},
    y={},
    name={"type": ["string", "null"]},
    n={"type": ["integer", "null"]},
    ratio={"type": ["number", "null"]},
    ts={"type": "string"},
    written={"type": "string"},
)
COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class RuleError(Exception):
    pass


class Term(NamedTuple):
    sql: str
    evaluate: Callable


def get_kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__


def compare_values(symbol, left, right):
    if left is None or right is None:
        return None
    if symbol in ("=", "<>"):
        return (get_kind(left) == get_kind(right) and left == right) == (symbol == "=")
    if get_kind(left) != get_kind(right) or isinstance(left, list | dict):
        raise RuleError
    return COMPARISONS[symbol](left, right)


def compute_number(symbol, left, right):
    if any(value is not None and (get_kind(value) != "number" or float(value) != value) for value in (left, right)):
        raise RuleError
    if left is None or right is None:
        return None
    if (symbol == "/" and not right) or not math.isfinite(result := ARITHMETIC[symbol](float(left), float(right))):
        raise RuleError
    return result


def combine_conditions(deciding_value, conditions, record):
    """Return the result of OR if `deciding_value` is True, and that of AND if it is False."""
    results = [evaluate_term(condition, record) for condition in conditions]
    if deciding_value in results:
        return deciding_value
    if RuleError in results:
        raise RuleError
    return None if None in results else not deciding_value


def evaluate_term(term, record):
    try:
        return term.evaluate(record)
    except RuleError:
        return RuleError


def make_field(name):
    return Term(name, operator.itemgetter(name))


def make_literal(value):
    sql = "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else f"({value})"
    return Term(sql, lambda _: value)


def make_comparison(symbol, left, right):
    return Term(
        f"({left.sql} {symbol} {right.sql})",
        lambda record: compare_values(symbol, left.evaluate(record), right.evaluate(record)),
    )


def make_arithmetic(symbol, left, right):
    return Term(
        f"({left.sql} {symbol} {right.sql})",
        lambda record: compute_number(symbol, left.evaluate(record), right.evaluate(record)),
    )


def generate_untyped_term(random):
    name, default = random.choice("xy"), make_literal(random.choice(SCALARS))
    if random.random() < 0.8:
        return make_field(name)
    return Term(
        f"coalesce({name}, {default.sql})",
        lambda record: default.evaluate(record) if record[name] is None else record[name],
    )


def generate_comparison(random):
    symbol, untyped = random.choice(list(COMPARISONS)), generate_untyped_term(random)
    match random.randrange(6):
        case 0:
            return make_comparison(symbol, untyped, make_field(random.choice(["x", "y", "name", "n", "ratio"])))
        case 1 | 2:
            return make_comparison(symbol, *random.sample([untyped, make_literal(random.choice(SCALARS))], 2))
        case 3:
            literals = list(map(make_literal, random.sample(SCALARS, 4)))
            equalities = [make_comparison("=", untyped, literal) for literal in literals]
            sql = f"({untyped.sql} in ({', '.join(literal.sql for literal in literals)}))"
            return Term(sql, lambda record: combine_conditions(True, equalities, record))
        case 4:
            operands = map(make_field, random.sample(["x", "n", "ratio"], 2))
            return make_comparison(symbol, make_arithmetic(random.choice("+-*/"), *operands), make_literal(1))
    return make_comparison(
        symbol,
        *(Term(name, lambda record, name=name: datetime.fromisoformat(record[name])) for name in ("ts", "written")),
    )


def generate_condition(random, depth):
    if not depth or random.random() < 0.4:
        return generate_comparison(random)
    first, second = generate_condition(random, depth - 1), generate_condition(random, depth - 1)
    if random.random() < 0.2:
        return Term(f"(not {first.sql})", lambda record: {True: False, False: True}.get(first.evaluate(record)))
    is_or = random.random() < 0.5
    sql = f"({first.sql} {'or' if is_or else 'and'} {second.sql})"
    return Term(sql, lambda record: combine_conditions(is_or, [first, second], record))


@pytest.mark.parametrize("seed", range(2))
def test_rules_agree_with_python_evaluation(seed):
    random, outcome_counts = Random(seed), Counter()
    records = [{name: random.choice(values) for name, values in VALUES_BY_FIELD.items()} for _ in range(60)]
    for condition in (generate_condition(random, depth=2) for _ in range(10)):
        rules = [{"name": "r", "check": condition.sql}]
        contract = make_contract(SCHEMA, event_time="ts", assembled_at="written", rules=rules)
        for record, copy in zip(records, validate_records(contract, records), strict=True):
            expected = {False: "violation", RuleError: "error"}.get(evaluate_term(condition, record), "pass")
            actual = "pass" if copy.valid else "error" if copy.findings[0].got else "violation"
            assert actual == expected, (condition.sql, record)
            outcome_counts[expected] += 1
    assert len(outcome_counts) == 3
