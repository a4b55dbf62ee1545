"""The behaviour of the contract keys that configure the quality gates (the checks G1 to G8).

Every contract load imports this module, so it must not import pint at module level, directly or indirectly.

`inbound` is the bundled contract for physical measurements. A *rule* is a SQL condition on one record, and reads the
gate settings as parameters such as `$max_step`. A *code* identifies a kind of violation. A contract's *layers* are the
files in its chain of `extends`, with the base first.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from readiness.common import timestamps
from readiness.contract.contract import Contract
from readiness.contract.extension import ContractExtension
from readiness.contract.inbound_spec import CoverageSpec, PathSpec, SourceSpec
from readiness.contract.loading import ContractLayer
from readiness.contract.parameters import format_sql_literal, get_major_version
from readiness.contract.schema_tree import FieldPath
from readiness.contract.spec import ContractSpec
from readiness.model.codes import CodeDefinition
from readiness.profiles.inbound.dimensions.inheritance import resolve_units_and_equations
from readiness.profiles.inbound.dimensions.leaf_names import resolve_leaf
from readiness.profiles.inbound.gates import GATE_CODES, RULE_BASED_GATES


class InboundContractExtension:
    """The `ContractExtension` of the `inbound` profile."""

    def get_implied_base(self, spec: ContractSpec) -> str | None:
        """Return `inbound` if `spec` sets `path`, which only the rules of that bundled contract enforce."""
        return "inbound" if spec.path else None

    def list_reserved_codes(self) -> list[str]:
        return [name for codes in GATE_CODES.values() for name in codes]

    def get_codes(self, spec: ContractSpec) -> dict[str, CodeDefinition]:
        return {name: code for gate in spec.quality_gates for name, code in GATE_CODES.get(gate, {}).items()}

    def get_rule_parameters(self, spec: ContractSpec) -> dict[str, str]:
        """Return the gate settings as SQL literals. An unset key is a typed null.

        `delta_form` and `max_step` constrain a measurement's integration path, `tau_calib` is the maximum interval to
        its calibration, and `coverage_*` and `kernels` constrain how its uncertainty and covariance are stated.
        """
        path = spec.path or PathSpec()
        coverage_literals = {
            f"coverage_{key}": format_sql_literal(getattr(spec.coverage, key, None), "double")
            for key in CoverageSpec.model_fields
        }
        return {
            "source_major": format_sql_literal(get_major_version(get_source_version(spec)), "hugeint"),
            "delta_form": format_sql_literal(path.delta_form, "text"),
            "max_step": format_sql_literal(path.max_step, "double"),
            "tau_calib": _format_interval_literal(spec.tau_calib),
            "kernels": _format_kernels_literal(spec),
            **coverage_literals,
        }

    def get_field_units(self, contract: Contract) -> dict[FieldPath, str]:
        return {resolve_leaf(contract.schema_tree, name): unit for name, unit in contract.spec.units.items()}

    def resolve_contract(self, contract: Contract, layers: Sequence[ContractLayer]) -> Contract:
        return resolve_units_and_equations(_remove_inherited_source_version(contract, layers), layers)

    def validate_contract(self, contract: Contract, layers: Sequence[ContractLayer]) -> None:
        """Raise `ContractError` if `quality_gates` and the rules that name a `gate` are inconsistent."""
        for layer in layers:
            for index, rule in enumerate(layer.spec.rules):
                if rule.gate and contract.codes[rule.code].level != "reject":
                    message = f"rule `{rule.name}`: a gate's rule needs a code at level `reject`"
                    raise layer.document.make_error(["rules", index, "gate"], message)
        top_layer, enabled_gates = layers[-1], contract.spec.quality_gates
        for gate in enabled_gates:
            if gate in RULE_BASED_GATES and not any(rule.gate == gate for rule in contract.spec.rules):
                message = f"{gate} has nothing to check: add `extends: inbound`, or rules with `gate: {gate}`"
                raise top_layer.document.make_error(["quality_gates"], message)
        # Inherited rules are exempt: a contract may enable fewer gates than its base.
        for index, rule in enumerate(top_layer.spec.rules):
            if rule.gate and rule.gate not in enabled_gates:
                message = f"rule `{rule.name}` would never run: list {rule.gate} under `quality_gates`"
                raise top_layer.document.make_error(["rules", index, "gate"], message)


def get_source_version(spec: ContractSpec) -> str | None:
    """Return the version that manifests and records must state."""
    return (spec.source and spec.source.version) or spec.version


def _remove_inherited_source_version(contract: Contract, layers: Sequence[ContractLayer]) -> Contract:
    source, own_source = contract.spec.source, layers[-1].spec.source
    if not source or not source.version or (own_source and own_source.version):
        return contract
    source = source.model_copy(update={"version": None})
    is_set = own_source or source != SourceSpec()
    return replace(contract, spec=contract.spec.model_copy(update={"source": source if is_set else None}))


def _format_interval_literal(duration: str | None) -> str:
    text = duration and f"{timestamps.parse_duration(duration) // timestamps.MICROSECOND} microseconds"
    return format_sql_literal(text, "interval")


def _format_kernels_literal(spec: ContractSpec) -> str:
    """Format a SQL map from the name of each covariance group to its kernel as JSON text."""
    entries = []
    for name, group in spec.cov_groups.items():
        # This is the encoding of JSON columns, so that most records match by a plain text comparison.
        kernel_json = group.kernel and json.dumps(group.kernel, sort_keys=True, separators=(",", ":"))
        entries.append(f"{format_sql_literal(name, 'text')}: {format_sql_literal(kernel_json, 'text')}")
    return f"(map {{{', '.join(entries)}}})" if entries else format_sql_literal(None, "map(text, text)")


EXTENSION: ContractExtension = InboundContractExtension()
