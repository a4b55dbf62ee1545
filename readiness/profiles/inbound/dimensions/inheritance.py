"""Merge and validate the `units` and `equations` of a contract's layers, the files in its chain of `extends`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from readiness.contract.contract import Contract
from readiness.contract.loading import ContractLayer
from readiness.contract.paths import FieldPathError
from readiness.profiles.inbound.dimensions.analysis import check_equation
from readiness.profiles.inbound.dimensions.equations import replace_names
from readiness.profiles.inbound.dimensions.leaf_names import resolve_leaf
from readiness.profiles.inbound.dimensions.units import parse_unit


def resolve_units_and_equations(contract: Contract, layers: Sequence[ContractLayer]) -> Contract:
    """Return `contract` with the units and equations of all `layers`, each name resolved as in its own layer.

    Raises:
        ContractError: A unit or field name is unknown, or an equation does not parse.
    """
    units: dict[str, str] = {}
    equations: list[str] = []
    for layer_count, layer in enumerate(layers, 1):
        document, spec = layer.document, layer.spec
        visible_schemas = tuple(visible.schema for visible in layers[:layer_count] if visible.schema)
        qualify_name = partial(_qualify_name, replace(contract, schemas=visible_schemas), contract)
        for path_text, field in spec.fields.items():
            if field.unit:  # It overrides an inherited entry of `units`. Without G4, it is free text.
                units.pop(contract.format_path(contract.parse_path(path_text)), None)
                if "G4" in contract.spec.quality_gates and contract.spec.fields[path_text].unit == field.unit:
                    with document.locate_errors(["fields", path_text, "unit"]):
                        parse_unit(field.unit)
        for name, unit in spec.units.items():
            with document.locate_errors(["units", name]):
                units[contract.format_path(resolve_leaf(contract.schema_tree, qualify_name(name)))] = unit
                parse_unit(unit)
        for index, text in enumerate(spec.equations):
            with document.locate_errors(["equations", index], "the equation: "):
                equation = replace_names(" ".join(text.split()), qualify_name)
                check_equation(equation, contract.schema_tree, units={})  # Validates only syntax and names.
                equations.append(equation)
    if not units and not equations:
        return contract
    resolved_keys = {"units": units, "equations": tuple(dict.fromkeys(equations))}
    return replace(contract, spec=contract.spec.model_copy(update=resolved_keys))


def _qualify_name(layer_contract: Contract, contract: Contract, name: str) -> str:
    """Return `name`, or its full path in `layer_contract` if a later schema shadows it or makes it ambiguous."""
    try:
        original_path = resolve_leaf(layer_contract.schema_tree, name)
    except FieldPathError:
        return name
    with suppress(FieldPathError):
        if resolve_leaf(contract.schema_tree, name) == original_path:
            return name
    return contract.format_path(original_path)
