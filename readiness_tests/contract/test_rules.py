"""Tests of a contract's SQL rules: what is rejected at load time, and how rules evaluate on records.

A rule's `check` is a DuckDB condition on one record or, with `each`, on every item of a list (`[]`) or map (`.*`).
There, `item`, `key`, `previous`, `parent` and `record` name the item and its context. A violation is a *finding* with
the rule's `code`, whose level decides whether the record is rejected. `validate_records` returns one result (a `copy`)
for each record.
"""

import pytest

from readiness import ContractError
from readiness_tests.support.validation import make_contract, make_object_schema, validate_records

NULLABLE_INTEGER, STRING = {"type": ["integer", "null"]}, {"type": "string"}
PART_SCHEMA = make_object_schema(size=NULLABLE_INTEGER)
SCHEMA = make_object_schema(
    **{"id.orig_h": STRING},
    id=STRING,
    total=NULLABLE_INTEGER,
    note=STRING,
    userId=NULLABLE_INTEGER,
    userID=NULLABLE_INTEGER,
    at={"type": "string", "format": "date-time"},
    free={},
    items={
        "type": "array",
        "items": make_object_schema(price=NULLABLE_INTEGER, parts={"type": "array", "items": PART_SCHEMA}),
    },
    scores={"type": "array", "items": NULLABLE_INTEGER},
    stock={"type": "object", "additionalProperties": NULLABLE_INTEGER},
    flags=make_object_schema(a=NULLABLE_INTEGER, A=NULLABLE_INTEGER, b=NULLABLE_INTEGER),
)
CODES = {"SHOP-W": {"level": "warn"}, "SHOP-PART": {"level": "incomplete", "family": "Completeness"}}


def make_rule_contract(check, each=None, code="RD-CONSISTENCY", schema=SCHEMA):
    return make_contract(schema, codes=CODES, rules=[{"name": "r", "check": check, "each": each, "code": code}])


def get_validity(contract, *records):
    """Return whether each record is valid."""
    return [copy.valid for copy in validate_records(contract, records)]


@pytest.mark.parametrize(
    ("check", "expected_message"),
    [
        ('"at" < now()', "clock"),
        ('"at" < current_timestamp', "clock"),
        ('"at"::date <= today()', "clock"),
        ('age("at") < interval 1 day', "clock"),
        ('"at".age() < interval 1 day', "clock"),
        ('"at" > pg_postmaster_start_time()', "clock"),
        ("random() < 0.5", "randomness"),
        ("uuid() is not null", "randomness"),
        ("total > avg(total)", "other records"),
        ("total > lag(total) over ()", "one record at a time"),
        ("total in (select 1)", "one record at a time"),
        ("exists (from read_csv('prices.csv'))", "one record at a time"),
        ("#1 is null", "one record at a time"),
        ("unnest(scores) > 0", "use `each:`"),
        ("true from read_csv('prices.csv')", "one SQL expression"),
        ("true; select 1", "one SQL expression"),
        ("true where false", "syntax error"),
        ("total", "must be true or false"),
        ("note > 1", "Cannot compare"),
        ("user is not null", "`user` is not in the schema"),
        ("_rd_row is null", "not in the schema"),
        ("record.totl > 0", "did you mean `total`?"),
        ("list_sum([i.prise for i in items]) > 0", "did you mean `price`?"),
        ("id.orig_h <> ''", 'needs quotes: `"id.orig_h"`'),
        ("previous.total > 0", "needs `each:` over a list"),
        ("[flags.b for flags in items] = []", "give the variable another name"),
        ("flags is not null", "cannot tell the fields `a` and `A` apart"),
        ("userid > 0", "cannot tell the fields `userId` and `userID` apart"),
        ("list_transform(scores, x -> x + 1) = []", "write `lambda x: ...`"),
        ('note = "Oslo"', "double quotes name a field, and text needs single quotes, as in `'Oslo'`"),
        ("'é' <> \"it's\"", "as in `'it''s'`"),
        ('"totl" > 0', "did you mean `total`?"),
        ("note = \u201cOslo\u201d", "these are curly quotes, and text needs single quotes, as in `'Oslo'`"),
    ],
)
def test_impure_or_invalid_rule_is_rejected_at_load(check, expected_message):
    with pytest.raises(ContractError, match="rule `r`") as raised:
        make_rule_contract(check)
    assert expected_message in str(raised.value)


def test_previous_is_unavailable_for_map_entries():
    with pytest.raises(ContractError, match="over a list"):
        make_rule_contract("item > previous", "stock.*")


def test_false_rejects_record_and_null_does_not():
    records = [{"total": 1}, {"total": 0}, {"total": None}, {}]
    assert get_validity(make_rule_contract("total > 0"), *records) == [True, False, True, True]


@pytest.mark.parametrize(
    ("check", "each", "valid_record", "invalid_record"),
    [
        ("total = coalesce(list_sum([i.price for i in items]), 0)", None, {"total": 0, "items": []}, {"total": 1}),
        ("[total for total in scores] = [1]", None, {"total": 2, "scores": [1]}, {"total": 1, "scores": [2]}),
        ("len(items) = 2", None, {"items": [{}, {"parts": []}]}, {"items": [{"price": 1}]}),
        (
            "len([1 for i in items if len(i.parts) > I.Price]) = 0",
            None,
            {"items": [{"price": 1, "parts": [{}]}]},
            {"items": [{"price": 1, "parts": [{}, {}]}]},
        ),
        (
            "len(list_distinct([i for i in items])) = len(items)",
            None,
            {"items": [{"price": 1, "parts": []}, {"price": 1, "parts": [{}]}]},
            {"items": [{"price": 1, "parts": []}, {"price": 1, "parts": []}]},
        ),
        (
            "len(parts) <= len(record.items) and len(previous.parts) = 0",
            "items[]",
            {"items": [{"parts": []}, {"parts": [{}]}]},
            {"items": [{"parts": [{}]}, {"parts": []}]},
        ),
        ("list_sum(map_values(stock)) = CARDINALITY(stock)", None, {"stock": {"a": 0, "b": 2}}, {"stock": {"a": 2}}),
        ("cardinality(stock) is null and 'é' <> 'cardinality(stock)'", None, {}, {"stock": {}}),
        ("coalesce(cardinality(stock), 7) = 7 or stock['a'] = 1", None, {}, {"stock": {"a": 2}}),
        (
            "item = map_values(record.stock)[1]",
            "scores[]",
            {"stock": {"a": 1}, "scores": [1, 1]},
            {"stock": {"a": 2}, "scores": [2, 1]},
        ),
        ("note.lower() = 'a' -- a comment", None, {"note": "A"}, {"note": "b"}),
        ("\"id.orig_h\" like '10.%'", None, {"id.orig_h": "10.1"}, {"id.orig_h": "11.1"}),
        ("(free ->> 'k') = 'v'", None, {"free": {"k": "v"}}, {"free": {"k": "w"}}),
        ("(free -> 'k') = '1'", None, {"free": {"k": 1}}, {"free": {"k": 2}}),
        ("flags.b > 0", None, {"flags": {"a": 0, "A": 0, "b": 1}}, {"flags": {"a": 1, "A": 1, "b": 0}}),
        ("flags.a > flags['A']", None, {"flags": {"a": 1, "A": 0}}, {"flags": {"a": 0, "A": 1}}),
        ("userId > record.userID", None, {"userId": 1, "userID": 0}, {"userId": 0, "userID": 1}),
        ('hour("at") = 22', None, {"at": "2026-09-01T00:00:00+02:00"}, {"at": "2026-09-01T22:00:00+02:00"}),
        ("item > previous", "scores[]", {"scores": [1, 2]}, {"scores": [2, 1]}),
        ("price > previous.price", "items[]", {"items": [{"price": 1}]}, {"items": [{"price": 1}, {"price": 1}]}),
        (
            "price < record.total",
            "items[]",
            {"total": 2, "items": [{"price": 1}]},
            {"total": 0, "items": [{"price": 1}]},
        ),
        ("key = lower(key)", "stock.*", {"stock": {"a": 1}}, {"stock": {"a": 1, "B": 1}}),
        ("item <= parent.total", "stock.*", {"total": 1, "stock": {"a": 1}}, {"total": 0, "stock": {"a": 1}}),
        (
            "size <= parent.price",
            "items[].parts[]",
            {"items": [{"price": 0}, {"price": 2, "parts": [{"size": 2}]}]},
            {"items": [{"price": 9, "parts": []}, {"price": 1, "parts": [{"size": 2}]}]},
        ),
    ],
)
def test_rule_evaluates_against_current_record_and_item(check, each, valid_record, invalid_record):
    records = [valid_record, invalid_record, valid_record, valid_record, invalid_record]
    assert get_validity(make_rule_contract(check, each), *records) == [True, False, True, True, False]


def test_previous_does_not_cross_list_boundaries():
    record = {"items": [{"parts": [{"size": 5}]}, {"parts": [{"size": 1}]}]}
    assert get_validity(make_rule_contract("size > previous.size", "items[].parts[]"), record, {}, record) == [True] * 3


def test_field_shadows_special_name():
    schema = make_object_schema(rows={"type": "array", "items": make_object_schema(parent=STRING)}, user=STRING)
    contract = make_rule_contract("parent = record.user", "rows[]", schema=schema)
    rows = [{"parent": "a"}]
    assert get_validity(contract, {"user": "a", "rows": rows}, {"user": "b", "rows": rows}) == [True, False]


@pytest.mark.parametrize("code", ["RD-CONSISTENCY", "SHOP-W"])
@pytest.mark.parametrize(
    ("check", "each", "valid_record", "invalid_record"),
    [
        ("total * total > 0", None, {"total": 1}, {"total": 2**62}),
        ("note::int > 0", None, {"note": "1"}, {"note": "SECRET"}),
        ("regexp_matches('a', note)", None, {"note": "a"}, {"note": "(SECRET"}),
        ("(note::json ->> 'a') is null", None, {"note": "{}"}, {"note": "SECRET"}),
        ("timezone(note, timestamptz '2026-09-01') is not null", None, {"note": "UTC"}, {"note": "SECRET"}),
        ("item * item > 0", "scores[]", {"scores": [1]}, {"scores": [1, 2**62]}),
        ("total > 0", None, {"total": 1}, {"total": 10**40}),
    ],
)
def test_rule_evaluation_error_rejects_only_that_record(check, each, valid_record, invalid_record, code):
    copies = validate_records(make_rule_contract(check, each, code), [valid_record, invalid_record, valid_record])
    assert [copy.valid for copy in copies] == [True, False, True]
    assert [finding.rule for finding in copies[1].findings] == ["r"]
    assert "SECRET" not in repr(copies)


def test_column_overflow_affects_only_rules_that_read_it():
    assert get_validity(make_rule_contract("note <> ''"), {"note": "a", "total": 2**64}) == [True]


def test_non_reject_codes_keep_record_and_are_omitted_on_rejection():
    rules = [
        {"name": "free", "check": "total <> 0", "code": "SHOP-W"},
        {"name": "noted", "check": "note is not null", "code": "SHOP-PART"},
        {"name": "scored", "check": "item > 0", "each": "scores[]"},
    ]
    kept, rejected = validate_records(
        make_contract(SCHEMA, codes=CODES, rules=rules), [{"total": 0}, {"total": 0, "scores": [0, 0]}]
    )
    assert (kept.valid, kept.codes) == (True, ["SHOP-PART", "SHOP-W"])
    assert (rejected.valid, rejected.codes_by_path) == (False, {"scores[]": "RD-CONSISTENCY"})
