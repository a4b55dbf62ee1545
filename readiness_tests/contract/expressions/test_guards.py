"""NaN, the infinities and the literal `null` never let a record pass a rule, or match a condition of `erase`."""

import pytest

from readiness import ContractError, UsageError
from readiness_tests.support.validation import make_contract, make_object_schema, validate_records
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record

INTEGER = {"type": "integer"}
RULE_SCHEMA = make_object_schema(
    ok=INTEGER, n=INTEGER, x={"type": "number"}, name={"type": "string"}, scores={"type": "array", "items": INTEGER}
)


def make_rule_contract(check, code="RD-CONSISTENCY"):
    codes = {"SHOP-W": {"level": "warn"}}
    return make_contract(RULE_SCHEMA, codes=codes, rules=[{"name": "r", "check": check, "code": code}])


@pytest.mark.parametrize(
    ("check", "valid_record", "non_finite_record"),
    [
        ("ok / n >= 0.99", {"ok": 1, "n": 1}, {"ok": 0, "n": 0}),
        ("ok / n >= 0.99", {"ok": 1}, {"ok": 1, "n": 0}),
        ("not (ok / n < 0.99)", {"ok": 1, "n": 1}, {"ok": 0, "n": 0}),
        ("ok / n <> 2", {"ok": 1, "n": 1}, {"ok": 0, "n": 0}),
        ("1 / (ok / n) < 2", {"ok": 1, "n": 1}, {"ok": 1, "n": 0}),
        ("least(100 * ok / n + 1, 5) = 5", {"ok": 1, "n": 1}, {"ok": 0, "n": 0}),
        ("x % n >= 0", {"x": 1, "n": 2}, {"x": 1, "n": 0}),
        ("sqrt(x) >= 0", {"x": 1}, {"x": -1}),
        ("ln(x) < 5", {"x": 1}, {"x": 0}),
        ("x ^ 0.5 >= 0", {"x": 1}, {"x": -1}),
        ("x * 20 <= x * 10", {"x": 0}, {"x": 1e308}),
        ("name::double > 0", {"name": "1"}, {"name": "NaN"}),
        ("list_min([1 / score for score in scores]) > 0", {"scores": [1]}, {"scores": [1, 0]}),
        ("list_cosine_similarity([x, 0], [1, 0]) > 0.9 and ok / n > 0", {"x": 1}, {"x": 1, "ok": 0, "n": 0}),
    ],
)
def test_non_finite_value_violates_rule(check, valid_record, non_finite_record):
    copies = validate_records(make_rule_contract(check), [valid_record, non_finite_record, valid_record])
    assert [copy.valid for copy in copies] == [True, False, True]
    assert [finding.got for finding in copies[1].findings] == ["NaN or an infinity, as from a division by zero"]


def test_non_finite_value_under_warning_rule_keeps_record():
    (copy,) = validate_records(make_rule_contract("ok / n >= 0.99", "SHOP-W"), [{"ok": 0, "n": 0}])
    assert (copy.valid, copy.codes) == (True, ["SHOP-W"])


@pytest.mark.parametrize(
    "check",
    [
        "n = 0 or ok / n >= 0.99",
        "ok / n >= 0.99 or n = 0",
        "not (ok / n < 0.99 and n > 0)",
        "n = 0 or ok // n >= 1",
        "ok / nullif(n, 0) >= 0.99",
        "try(ok / n) >= 0.99",
        "isnan(ok / n) or ok / n >= 0.99",
        "if(n = 0, 'infinity'::double, ok / n) >= 0.99",
        "list_bool_and([v = 0 or ok / v >= 0.99 for v in [n]])",
    ],
)
def test_guarded_division_by_zero_passes(check):
    records = [{"ok": 0, "n": 0}, {"ok": 1, "n": 2}, {"ok": 2, "n": 2}]
    assert [copy.valid for copy in validate_records(make_rule_contract(check), records)] == [True, False, True]


def test_try_cast_of_non_finite_text_is_null():
    contract = make_rule_contract("try_cast(name as double) is not null")
    records = [{"name": name} for name in ("1.5", "NaN", "-inf", "1e999")]
    assert [copy.valid for copy in validate_records(contract, records)] == [True, False, False, False]


@pytest.mark.parametrize(
    "check",
    [
        "name != null",
        "null = name",
        "n > 0 and n < null",
        "n in (1, null)",
        "n not in (1, null)",
        "n between 0 and null",
        "name like null",
        "case name when null then false else true end",
    ],
)
def test_comparison_with_null_is_refused_at_load(check):
    with pytest.raises(ContractError, match=r"rule `r`: .* write `is null` or `is not null`"):
        make_rule_contract(check)


def test_erase_refuses_null_comparison_and_non_finite_value(workspace):
    workspace.write_log(DAY, make_record("a", n=0), make_record("b", n=1), make_record("c", n=4))
    workspace.ingest()
    with pytest.raises(UsageError, match="write `is null`"):
        workspace.events.erase("note = null", why="request")
    with pytest.raises(UsageError, match="a division by zero"):
        workspace.events.erase("1 / n > 0.5", why="request")
    workspace.events.erase("n > 0 and 1 / n > 0.5", why="request")
    assert workspace.read_kept_ids() == ["a", "c"]


def test_migration_gives_null_for_non_finite_value_and_refuses_null_comparison(workspace):
    def write_migration(sql):
        schema = SCHEMA | {"properties": SCHEMA["properties"] | {"is_high": {"type": "boolean"}}}
        workspace.write_contract(schema, version="2.0.0", migration={"forward": {"is_high": sql}, "rollback": {}})

    workspace.write_log(DAY, make_record("a", n=0), make_record("b", n=1))
    workspace.ingest()
    workspace.write_log(NEXT_DAY, make_record("c"))
    write_migration("note != null")
    with pytest.raises(ContractError, match="write `is null`"):
        workspace.ingest(NEXT_DAY)
    write_migration("1 / n > 0.5")
    workspace.ingest(NEXT_DAY)
    assert [row["is_high"] for row in workspace.read_rows(day=DAY)] == [None, True]
