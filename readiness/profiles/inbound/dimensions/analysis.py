"""Check that every numeric field of a contract has a unit, and that its equations balance. No record is read."""

from collections.abc import Mapping
from functools import lru_cache

from pydantic import Field

from readiness.common.documents import FrozenModel
from readiness.contract.contract import Contract
from readiness.contract.schema_tree import ANY_TYPE, FieldPath, SchemaNode
from readiness.profiles.inbound.dimensions.equations import EquationBalance, compute_balance
from readiness.profiles.inbound.dimensions.leaf_names import resolve_leaf
from readiness.profiles.inbound.dimensions.units import Dimension, is_percent, parse_unit


class FieldDimension(FrozenModel):
    """The result for one numeric field."""

    path: str
    unit: str | None
    dimension: str | None  # In SI base units.
    problem: str | None


class EquationDimension(FrozenModel):
    """The result for one equation, with the dimension of each side."""

    equation: str
    left: str
    right: str
    problem: str | None


class DimensionReport(FrozenModel):
    """The result for a contract. `p_dim` is the fraction of numeric fields and equations that have no problem."""

    p_dim: float | None = None
    fields: list[FieldDimension] = Field(default=[])
    equations: list[EquationDimension] = Field(default=[])


@lru_cache(maxsize=16)
def check_dimensions(contract: Contract) -> DimensionReport:
    fields = [
        _check_field_unit(contract.format_path(path), contract.units.get(path))
        for path, node in contract.schema_tree.get_leaves().items()
        if "integer" in node.types and node.types != ANY_TYPE  # `number` includes `integer`.
    ]
    equations = []
    for text in contract.spec.equations:
        result = check_equation(text, contract.schema_tree, contract.units)
        equations.append(
            EquationDimension(equation=text, left=str(result.left), right=str(result.right), problem=result.problem)
        )
    problems = [field.problem for field in fields] + [equation.problem for equation in equations]
    p_dim = problems.count(None) / len(problems) if problems else None
    return DimensionReport(p_dim=p_dim, fields=fields, equations=equations)


def check_equation(equation: str, root: SchemaNode, units: Mapping[FieldPath, str]) -> EquationBalance:
    """Compare the dimensions of both sides of `equation`, whose names are fields of the schema tree `root`."""

    def get_field_dimension(name: str) -> Dimension | None:
        unit = units.get(resolve_leaf(root, name))
        return parse_unit(unit) if unit else None

    return compute_balance(equation, get_field_dimension)


def _check_field_unit(path: str, unit: str | None) -> FieldDimension:
    if not unit:
        return FieldDimension(path=path, unit=None, dimension=None, problem="it has no unit")
    if is_percent(unit):
        return FieldDimension(path=path, unit=unit, dimension="1", problem="`%` is refused: give a fraction, in `1`")
    return FieldDimension(path=path, unit=unit, dimension=str(parse_unit(unit)), problem=None)
