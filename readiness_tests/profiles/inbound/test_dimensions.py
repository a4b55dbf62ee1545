"""Tests of a contract's units and equations, which quality gate G4 checks, and of the other quality gate keys.

`inbound` is the bundled contract for physical measurements, and its *quality gates* are the checks G1 to G8. `p_dim` is
the fraction of numeric fields and equations that pass G4, and `S1` is the id under which a report lists G4's failure.
The bundled equations compute an arrival time `T_arr` (s) from step lengths `d_ell` (m), refractive indices
`n_eff_profile` and the speed of light `c_ref` (m/s). `inbound_workspace` is a temporary project whose dataset `events`
has all the gates. Its `write_delivery` writes ten valid records and their manifest by default.
"""

import json
from random import Random

import pytest
import yaml

import readiness
from readiness.contract.versions import diff_contracts
from readiness.profiles.inbound import generator
from readiness.profiles.inbound.dimensions import check_dimensions
from readiness.profiles.inbound.dimensions.equations import EquationError, compute_balance
from readiness.profiles.inbound.dimensions.units import COMMON_UNITS, parse_unit, parse_unit_with_pint
from readiness_tests import fuzz
from readiness_tests.profiles.inbound.deliveries import (
    get_gate_message,
    get_gate_results,
    list_failed_gates,
)

FIELD_UNITS = {"t": "s", "x": "m", "v": "m/s", "n": "1"}
CONTRACT_YAML = """\
version: 2.1.0
source: {id: bench-7, mode: file}
schema: schema.json
units: {lambda_ref: m, T_arr: s}
path: {required: true, delta_form: factored, max_step: 0.5}
quality_gates: [G1, G2, G3, G4, G5, G6, G7, G8]
"""


def write_and_load_contract(directory, text, schema=generator.SCHEMA):
    (directory / "contract.yaml").write_text(text)
    (directory / "schema.json").write_text(json.dumps(schema))
    return readiness.load_contract(directory)


def test_path_key_implies_extends_inbound(tmp_path):
    contract = write_and_load_contract(tmp_path, CONTRACT_YAML)
    assert (contract.name, contract.spec.id, len(contract.schemas)) == ("bench-7", ("record_id",), 2)
    assert (check_dimensions(contract).p_dim, contract.spec.fields) == (1.0, {})


def test_bundled_contract_has_unit_for_every_numeric_field():
    report = check_dimensions(readiness.load_contract("inbound"))
    assert (report.p_dim, len(report.fields), len(report.equations)) == (1.0, 14, 2)


@pytest.mark.parametrize(
    ("yaml_line", "expected_message"),
    [
        ("units: {T_arr: secnd}", "unknown unit `secnd`; did you mean `second`"),
        ("units: {T_arr: 'm^9^9^9'}", "unknown unit"),
        ("units: {T_ar: s}", "did you mean `T_arr`"),
        ("equations: ['T_arr = (d_ell / ']", "expected a field, a number or `\\(` at the end"),
        ("equations: ['T_arr = integral n_eff_profile d_ell']", "expected parentheses"),
        ("equations: ['T_arr = sqr(U)']", "did you mean `sqrt`"),
        ("equations: ['T_arr = (d_ell / c_rf)']", "did you mean `c_ref`"),
        ("tau_calib: a day", "tau_calib"),
        ("coverage: {k: 2, alpha: 0.05}", "exactly one"),
    ],
)
def test_invalid_gate_key_raises_contract_error_with_line(tmp_path, yaml_line, expected_message):
    text = CONTRACT_YAML.replace("units: {lambda_ref: m, T_arr: s}", "# no units") + yaml_line
    with pytest.raises(readiness.ContractError, match=f"contract.yaml:7: .*{expected_message}"):
        write_and_load_contract(tmp_path, text)


def test_rule_based_gate_without_rules_raises_contract_error(tmp_path):
    with pytest.raises(readiness.ContractError, match=r"contract\.yaml:2: G3 has nothing to check"):
        write_and_load_contract(tmp_path, "schema: schema.json\nquality_gates: [G3]")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"equations": ["T_arr = integral(n_eff_profile, d_ell)"]}, "the left side is in s and the right in m"),
        ({"equations": ["T_arr = integral(n_eff_profile / c_ref, d_ell)"]}, "a division needs parentheses"),
        ({"units": {"score_Q": "%"}}, "`%` is refused"),
        ({"units": {"c_ref": "km"}}, "the left side is in s and the right in 1"),
    ],
)
def test_dimension_problem_loads_and_fails_g4(inbound_workspace, changes, expected_message):
    inbound_workspace.write_contract(**changes)
    inbound_workspace.write_delivery()
    report = inbound_workspace.check_delivery()
    assert (list_failed_gates(report), report.stops, 0.9 < report.p_dim < 1) == (["G4"], ["S1"], True)
    assert expected_message in get_gate_message(report, "G4")


def test_added_numeric_field_needs_unit_and_does_not_shadow_inherited_name(tmp_path):
    schema = {"properties": {"extra": {"properties": {"c_ref": {"type": "number"}}}}}
    report = check_dimensions(write_and_load_contract(tmp_path, CONTRACT_YAML, schema))
    assert [(field.path, field.problem) for field in report.fields if field.problem] == [
        ("extra.c_ref", "it has no unit")
    ]
    assert (
        check_dimensions(
            write_and_load_contract(tmp_path, CONTRACT_YAML.replace("T_arr: s", "extra.c_ref: degC"), schema)
        ).p_dim
        == 1.0
    )
    with pytest.raises(readiness.ContractError, match="ambiguous"):
        write_and_load_contract(tmp_path, CONTRACT_YAML.replace("T_arr: s", "c_ref: K"), schema)


def test_schema_version_mismatch_fails_g1(inbound_workspace):
    inbound_workspace.write_delivery()
    for version, expected in {"2.1.0": "pass", "v2": "pass", "2.0.0": "fail", "2.1.1": "fail", "1.0.0": "fail"}.items():
        (inbound_workspace.directory / "contract/schema.json").write_text(
            json.dumps({"version": version, "type": "object"})
        )
        inbound_workspace.reopen()
        assert get_gate_results(inbound_workspace.check_delivery())["G1"] == expected


@pytest.mark.parametrize("unit", COMMON_UNITS)
def test_common_units_match_pint(unit):
    assert parse_unit_with_pint(unit) == COMMON_UNITS[unit]


@pytest.mark.parametrize(
    ("unit", "dimension"), [("ns", "s"), ("µm", "m"), ("s²", "s^2"), ("km / h", "m s^-1"), ("N", "kg m s^-2")]
)
def test_uncommon_units_are_parsed_with_pint(unit, dimension):
    assert str(parse_unit(unit)) == dimension


@pytest.mark.parametrize(
    ("equation", "problem"),
    [
        ("t = integral((n / v), x)", None),
        ("x^2 = -2.5e3 * (v * t)**2 + x * abs(x)", None),
        ("t = sqrt((x^2 / v^2))", None),
        ("n = exp((x / v / t)) * (x * x)^(-1/2) * x", None),
        ("t = x / v", "a division needs parentheses of its own, as in (a / b)"),
        ("t = (t + x / v)", "a division needs parentheses of its own, as in (a / b)"),
        ("t = t + x", "it adds m to s"),
        ("n = sin(t)", "sin takes a pure number, and is given s"),
    ],
)
def test_equation_reports_first_dimension_problem(equation, problem):
    assert compute_balance(equation, lambda name: parse_unit(FIELD_UNITS[name])).problem == problem


@pytest.mark.parametrize(
    ("equation", "expected_message"),
    [
        ("x = " + "(" * 900 + "x" + ")" * 900, "nested too deeply"),
        ("x = " + "*".join(f"x^(1/{index % 90 + 10}.{index % 997})" for index in range(6000)), "longer than"),
        ("x = x^(1/0)", "divides by zero"),
        ("x = x^1e999", "expected an exponent"),
    ],
    ids=["deep", "long", "zero", "huge"],
)
def test_pathological_equation_is_rejected(equation, expected_message):
    with pytest.raises(EquationError, match=expected_message):
        compute_balance(equation, lambda name: parse_unit("m"))


def test_equation_parser_matches_reference_on_seeded_random_input():
    for seed in range(1000):
        fuzz.fuzz_equations(Random(seed))


@pytest.fixture(scope="module")
def unchanged_contract(tmp_path_factory):
    return write_and_load_contract(tmp_path_factory.mktemp("unchanged"), yaml.safe_dump(generator.CONTRACT))


@pytest.mark.parametrize(
    ("changes", "expected_step"),
    [
        ({"tau_calib": "48h"}, "minor"),
        ({"tau_calib": "12h"}, "major"),
        ({"path": {"delta_form": "factored", "max_step": 0.1}}, "major"),
        ({"units": {"T_arr": "ns"}}, "major"),
        ({"coverage": {"k": 3}}, "major"),
        ({"cov_groups": generator.CONTRACT["cov_groups"] | {"acoustic": {}}}, "minor"),
        ({"source": {"id": "bench-8"}}, "patch"),
    ],
    ids=str,
)
def test_gate_key_change_determines_version_step(unchanged_contract, tmp_path, changes, expected_step):
    changed_contract = write_and_load_contract(tmp_path, yaml.safe_dump(generator.CONTRACT | changes))
    assert diff_contracts(unchanged_contract, changed_contract).step == expected_step
