"""Loading a contract's `aggregates`, and the version step that a change to them requires."""

import json
import re

import pytest

from readiness.common.errors import ContractError
from readiness.contract import Contract, load_contract
from readiness.contract.versions import diff_contracts
from readiness_tests.support.validation import make_contract, make_object_schema

SCHEMA = make_object_schema(n={"type": "integer"}, host={"type": "string"})
VOLUME = {"name": "volume", "check": "count(*) > 5"}


@pytest.mark.parametrize(
    ("aggregate", "expected_message"),
    [
        ({"check": "n > 0"}, "has no aggregate function"),
        ({"check": "true"}, "has no aggregate function"),
        ({"check": "count(*)"}, "must be true or false, and is bigint"),
        ({"check": "sum(n) > n"}, "`n` must be inside an aggregate function, or be listed under `by`"),
        ({"check": "host = 'a' or count(*) > 1", "by": "lower(host)"}, "`host` must be inside"),
        ({"check": "avg(hosts) > 0"}, "`hosts` is not in the schema; did you mean `host`?"),
        ({"check": "count(*) filter (where m > 0) > 0"}, "`m` is not in the schema"),
        ({"check": "count(*) filter (where n) > 0"}, "must be true or false"),
        ({"check": "avg(host) > 0"}, "avg(VARCHAR)"),
        ({"check": "summ(n) > 0"}, "summ"),
        ({"check": "max(count(*)) > 0"}, "cannot be nested"),
        ({"check": "first(n) > 0"}, "`first` is not supported"),
        ({"check": "sum(n order by host) > 0"}, "`order by` is not supported"),
        ({"check": "quantile_cont(n, n) > 0"}, "write `quantile_cont(x, 0.95)`"),
        ({"check": "quantile_cont(n, 95) > 0"}, "[-1, 1]"),
        ({"check": "count(*) > 0 where n > 0"}, "expected one SQL expression"),
        ({"check": "count(*) > 0 group by host"}, "for groups use `by`"),
        ({"check": "count(*) > (select 1)"}, "a subquery is not allowed"),
        ({"check": "sum(n) over () > 0"}, "a window function is not allowed"),
        ({"check": "count(*) > random()"}, "not deterministic"),
        ({"check": "avg(n * random()) > 0"}, "not deterministic"),
        ({"check": "count(*) > epoch(now())"}, "not deterministic"),
        ({"check": "max(n) <> null"}, "a comparison with `null`"),
        ({"check": "count_if(host = 42) = 0"}, "text is compared with a number"),
        ({"check": "count(*) = 1 or 2"}, "each operand of `and`, `or` and `not`"),
        ({"check": "count(*) > $minimum"}, "no parameter `$minimum`"),
        ({"by": "hour(_rd_event_time)"}, "`_rd_event_time` needs `event_time`"),
        ({"by": "max(n)"}, "cannot have an aggregate function"),
        ({"by": "'host'"}, "`by` reads no field"),
        ({"name": "positive"}, "a rule or another aggregate has this name"),
    ],
)
def test_invalid_aggregate_is_load_error(aggregate, expected_message):
    with pytest.raises(ContractError, match=f"aggregate `.*{re.escape(expected_message)}"):
        make_contract(SCHEMA, rules=[{"name": "positive", "check": "n > 0"}], aggregates=[VOLUME | aggregate])


def test_extending_contract_inherits_aggregates_and_error_names_line(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "base.yaml").write_text("schema: schema.json\naggregates: [{name: base, check: count(*) > 0}]\n")
    text = "extends: base.yaml\naggregates:\n  - name: own\n    check: sum(n) > 0\n    by: {}\n"
    (tmp_path / "contract.yaml").write_text(text.format("host"))
    assert load_contract(tmp_path).rule_names == ["base", "own"]
    (tmp_path / "contract.yaml").write_text(text.format("region"))
    with pytest.raises(ContractError, match=r"contract\.yaml\D+5\b.*`region` is not in the schema"):
        load_contract(tmp_path)


def test_stored_form_has_new_keys_only_if_they_are_used():
    stored_text = make_contract(SCHEMA, fields={"n": {"unit": "s", "consumers": None}}, aggregates=None).to_json()
    assert json.loads(stored_text)["terms"] == {"fields": {"n": {"unit": "s"}}}
    contract = make_contract(SCHEMA, fields={"n": {"consumers": "billing"}}, aggregates=[VOLUME | {"by": "host"}])
    assert Contract.from_json(contract.to_json()).sha256 == contract.sha256


@pytest.mark.parametrize(
    ("old", "new", "expected_step"),
    [
        (None, {}, "major"),
        (None, {"level": "warn"}, "minor"),
        ({}, None, "minor"),
        ({}, {"check": "count(*) > 6"}, "major"),
        ({}, {"by": "host"}, "major"),
        ({"level": "warn"}, {"level": "warn", "check": "count(*) > 6"}, "minor"),
        ({"level": "warn"}, {}, "major"),
        ({}, {"level": "warn"}, "minor"),
        ({}, {"name": "size"}, "minor"),
        ({}, {"check": "COUNT(*)>5"}, "patch"),
        ({"by": ["host", "n"]}, {"by": ["n", "host"]}, "patch"),
        ({}, {"meaning": "More than five records"}, "patch"),
    ],
)
def test_version_step_of_change(old, new, expected_step):
    contracts = [make_contract(SCHEMA, aggregates=[] if keys is None else [VOLUME | keys]) for keys in (old, new)]
    (change,) = diff_contracts(*contracts).changes
    assert (change.step, change.path.partition(".")[0]) == (expected_step, "aggregates")
