"""User-written DuckDB expressions over one record: rules, migrations and the condition of `erase`."""

from readiness.contract.expressions.engine import ExpressionError, evaluate_expressions
from readiness.contract.expressions.expression import Expression
from readiness.contract.expressions.inputs import ExpressionInput

__all__ = ["Expression", "ExpressionError", "ExpressionInput", "evaluate_expressions"]
