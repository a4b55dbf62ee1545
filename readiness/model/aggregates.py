"""The results of a contract's `aggregates`: SQL conditions on a day's kept records, or on each group of them."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from pydantic import Field

from readiness.common.documents import FrozenModel

AGGREGATES_CHECK = "aggregates"
AggregateLevel = Literal["fail", "warn"]
_CAUSE_SUFFIXES = {"false": "", "null": " (the check is null)", "error": " (an error, NaN or an infinity)"}


class FailingGroup(FrozenModel):
    """A group for which a check is not true. `key` and `observed` can hold values from records."""

    key: list[str | None]  # The value of each `by` expression, as text.
    observed: dict[str, int | float | str | None]  # The result of each aggregate function, by its SQL.
    cause: Literal["false", "null", "error"]

    @property
    def description(self) -> str:
        """One line, such as `2026-09-01 10:00:00+02: count(*) = 61,203`."""
        key = ", ".join(map(_format_value, self.key))
        observed = ", ".join(f"{sql} = {_format_value(value)}" for sql, value in self.observed.items())
        return (f"{key}: {observed}" if self.key else observed) + _CAUSE_SUFFIXES[self.cause]


class AggregateEvaluation(FrozenModel):
    """What one aggregate found on one day. Without `by`, the day is one group."""

    name: str
    groups: int  # 0 if there was nothing to assess.
    failing_groups: int = 0
    examples: list[FailingGroup] = Field(default=[])  # The first failing groups, in order of `key`.
    error: str | None = None  # Why no group has a result. The day then counts as one failing group.


class AggregateViolation(AggregateEvaluation):
    """An aggregate that has a failing group on one day. Only `examples` can hold values from records."""

    day: date | None  # None for the input of `check`.
    result: AggregateLevel  # `warn` by the aggregate's level, or within `tolerate`.
    expected: str  # The aggregate's `meaning`, or else its SQL.
    by: list[str]
    paths: list[str]  # The fields that it reads.
    consumers: list[str]  # Those of `paths`.
    message: str  # Such as `hourly-volume: not met in 2 of 24 groups`.


EvaluationsByDay = Mapping[date | None, Sequence[AggregateEvaluation]]


def _format_value(value: float | str | None) -> str:
    if isinstance(value, float):
        return f"{value:,.10g}"
    return f"{value:,}" if isinstance(value, int) else "null" if value is None else value
