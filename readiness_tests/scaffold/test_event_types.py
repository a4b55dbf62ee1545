"""`infer_contract` describes a feed with several event types as an `anyOf`, with one branch for each type."""

from random import Random

import pytest

from readiness.contract.schema_tree import SchemaNode
from readiness.scaffold.inference import infer_contract
from readiness_tests.support.validation import make_contract, validate_record, validate_records

RECORDS = [
    record
    for index in range(12)
    for record in (
        {"type": "click", "properties": {"url": "/"}, "value": "left"},
        {"type": "purchase", "properties": {"cents": index} | ({"coupon": "x"} if index % 2 else {}), "value": 1},
    )
]


@pytest.mark.parametrize(
    ("record", "expected_codes"),
    [
        ({"type": "purchase", "properties": {"cents": 1}}, {}),
        ({"type": "purchase", "properties": {"url": "/"}}, {"properties.cents": "RD-MISSING"}),
        ({"type": "click", "properties": {"url": "/"}, "value": 1}, {"value": "RD-TYPE"}),
        ({"properties": {}}, {"type": "RD-MISSING"}),
    ],
)
def test_each_type_requires_its_own_fields(record, expected_codes):
    assert validate_record(make_contract(infer_contract(RECORDS).schema), record).codes_by_path == expected_codes


@pytest.mark.parametrize(("closed", "expected_codes"), [(False, {}), (True, {"type": "RD-VALUE"})])
def test_new_type_is_rejected_only_if_closed(closed, expected_codes):
    contract = make_contract(infer_contract(RECORDS, closed=closed).schema, closed=closed)
    assert validate_record(contract, {"type": "scroll"}).codes_by_path == expected_codes


def test_types_with_the_same_fields_get_no_branches():
    records = [{"type": "ab"[index % 2], "value": (1, 2.5, None)[index % 3]} for index in range(60)]
    assert "anyOf" not in infer_contract(records).schema


def test_branches_accept_every_sample_and_change_no_column():
    random, branch_count = Random(1), 0
    values = [None, 1, 2.5, "a", "2026-09-01T00:00:00Z", [], [1], {"x": 1}, {"x": "a", "y": None}, {"1001": 1}]
    for _ in range(60):
        choices_by_type = {
            name: {key: random.sample(values, random.randint(1, 2)) for key in random.sample("abcd", 2)}
            for name in "pqr"
        }
        records = [
            {"event": name} | {key: random.choice(choices) for key, choices in choices_by_type[name].items()}
            for name in random.choices("pqr", (6, 4, 1), k=40)
        ]
        inferred = infer_contract(records, closed=random.random() < 0.5)
        contract = make_contract(inferred.schema, closed=inferred.spec.closed)
        branch_count += len(inferred.schema.pop("anyOf", ()))
        assert contract.schema_tree.arrow_type == SchemaNode(inferred.schema).arrow_type
        assert all(record.valid for record in validate_records(contract, records))
    assert branch_count > 100
