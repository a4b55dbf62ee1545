"""Which rules are too cheap to near a limit, and so run without the subprocess that enforces limits."""

import math
from datetime import date

import pytest

from readiness import load_contract
from readiness.profiles.inbound import generator
from readiness.validation import evaluation_process
from readiness_tests.support.validation import load_timing_contract, make_contract, make_object_schema, validate_records

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
SCHEMA = make_object_schema(
    note=STRING, other=STRING, n=INTEGER, items={"type": "array", "items": make_object_schema(name=STRING, n=INTEGER)}
)


@pytest.mark.parametrize(
    ("check", "each", "expected"),
    [
        ("n * n > 0 and lower(note) like '%a%'", None, 1),
        ("regexp_matches(note, '^a+$')", None, 1),
        ("len([i for i in items if i.name <> '' and len(i.name) < record.n]) > 0", None, 1),
        ("n <= record.n and name > previous.name", "items[]", 1),
        ("length(repeat(note, n)) > 0", None, math.inf),
        ("note.repeat(n) <> ''", None, math.inf),
        ("levenshtein(note, other) < 3", None, 2),
        ("regexp_matches(note, other)", None, math.inf),
        ("note ilike '%a%b'", None, math.inf),
        ("len([i.name || note for i in items]) > 0", None, 2),
        ("len([[j.n for j in items] for i in items]) > 0", None, 3),
        ("name <> record.note", "items[]", 2),
        ("len([range(i) for i in range(len(items) + 1)]) > 0", None, 2),
        ("len([range(i.n) for i in items]) > 0", None, math.inf),
        ("len(range(len(items) + 1000000000)) > 0", None, math.inf),
        ("list_reduce([i.name for i in items], lambda a, b: a || a) <> ''", None, math.inf),
    ],
)
def test_rule_cost_is_classified_from_syntax(check, each, expected):
    ((_, expression),) = make_contract(SCHEMA, rules=[{"name": "r", "check": check, "each": each}]).rules
    assert expression.cost_degree == expected


def test_timing_rules_are_linear():
    assert {expression.cost_degree for _, expression in load_timing_contract().rules} == {1}


def test_inbound_rules_need_subprocess_only_for_large_matrix(tmp_path, monkeypatch):
    def refuse_subprocess(*_):
        raise ChildProcessError

    monkeypatch.setattr(evaluation_process, "evaluate_in_subprocess", refuse_subprocess)
    contract = load_contract(generator.write_contract(tmp_path))
    records = list(generator.generate_records(1, date(2026, 9, 1), 5))
    assert all(copy.valid for copy in validate_records(contract, records))
    records[0]["uncertainty"]["cov"] = [[1.0] * 30] * 30
    with pytest.raises(ChildProcessError):
        validate_records(contract, records)
