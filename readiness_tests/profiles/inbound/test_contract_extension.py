"""Tests of the `inbound` profile's part in loading contracts.

`inbound` is the bundled contract for physical measurements, and its *quality gates* are the checks G1 to G8. A contract
that sets `path` (the limits of a measurement's integration path) implicitly extends `inbound`, unless it has `extends:
none`. A *rule* is a SQL condition on a record, and a *code* identifies a kind of violation.
"""

import json
import subprocess
import sys

import pytest

from readiness import ContractError, load_contract
from readiness.profiles.inbound import generator
from readiness_tests.profiles.inbound.deliveries import make_records
from readiness_tests.support.workspace import encode_lines


def write_contract(directory, file_name="contract.json", **keys):
    (directory / "schema.json").write_text(json.dumps({"type": "object"}))
    (directory / file_name).write_text(json.dumps({"schema": "schema.json", **keys}))
    return directory / file_name


def test_bundled_contracts_and_common_units_do_not_import_pint(tmp_path):
    generator.write_contract(tmp_path)
    (tmp_path / "data.jsonl").write_bytes(encode_lines(*make_records()))
    script = (
        "import sys; from readiness import check, load_contract; load_contract('timing'); load_contract('inbound'); "
        "print('readiness.profiles.inbound.contract_extension' in sys.modules, 'pint' in sys.modules); "
        "print(check('data.jsonl', contract='.').p_dim, 'pint' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "True False\n1.0 False\n"


@pytest.mark.parametrize(
    ("base_keys", "expected_count"),
    [({}, 1), ({"extends": "inbound"}, 1), ({"path": {}}, 1), ({"path": {}, "extends": "none"}, 0)],
    ids=str,
)
def test_implied_base_is_included_once_unless_base_opts_out(tmp_path, base_keys, expected_count):
    write_contract(tmp_path, "base.json", **base_keys)
    contract = load_contract(write_contract(tmp_path, extends="base.json", path={"max_step": 1}))
    assert [schema.content.get("title") for schema in contract.schemas].count("inbound") == expected_count


def test_gate_codes_are_enabled_by_quality_gates(tmp_path):
    codes = load_contract(write_contract(tmp_path, quality_gates=["G8"])).codes
    assert ("RD-W-CHECKSUM" in codes, "RD-WINDOW" in codes) == (True, False)


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"codes": {"RD-WINDOW": {"level": "warn"}}}, "RD-WINDOW is a built-in code"),
        ({"rules": [{"name": "a", "check": "true", "gate": "G3"}]}, "list G3 under `quality_gates`"),
        (
            {"quality_gates": "G3", "rules": [{"name": "a", "check": "true", "gate": "G3", "code": "RD-NOT-RECORDED"}]},
            "needs a code at level `reject`",
        ),
        ({"rules": [{"name": "a", "check": "$max_stp > 0"}]}, "did you mean `max_step`"),
    ],
)
def test_invalid_gate_configuration_raises_contract_error(tmp_path, keys, expected_message):
    with pytest.raises(ContractError, match=expected_message):
        load_contract(write_contract(tmp_path, **keys))
