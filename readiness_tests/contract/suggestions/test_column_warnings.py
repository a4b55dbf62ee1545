"""A suggested edit says when it turns a typed column into JSON text."""

from readiness.contract.suggestions import suggest_contract_change
from readiness_tests.support.validation import make_contract, make_object_schema


def test_edit_that_makes_a_column_json_text_says_so():
    contract = make_contract(make_object_schema(amount={"type": "integer"}, count={"type": "integer"}))
    edits = suggest_contract_change(contract, [{"amount": "x", "count": 1.5}]).edits
    assert {edit.path: "JSON text" in edit.sentence for edit in edits} == {"amount": True, "count": False}
