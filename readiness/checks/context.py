"""The input and the output of a check, which is a pure function of counts and read states.

A *read* is one recorded attempt to read a source (a file, stream or request). A *source generation* is a sequence of
reads between which the source only grew; it is *withdrawn* if the user retracted its records. A *copy* is one
occurrence of a record. The *ledger* is the project's store: a SQL catalog and Parquet files.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from readiness.contract import Contract
from readiness.model.aggregates import EvaluationsByDay
from readiness.model.anomalies import DayAssessment
from readiness.model.check_settings import CheckPolicy
from readiness.model.day_state import DayState
from readiness.model.read import Read
from readiness.model.report import CheckResult
from readiness.model.statistics import RecordCounts


class CheckOutcome(NamedTuple):
    result: CheckResult
    description: str
    failing_share: float = 1.0  # Failing items / examined items. It is compared with the `tolerate` setting.


class LedgerHistory(Protocol):
    """Facts from beyond the checked days. Each is computed when a check first uses it."""

    @property
    def contracts(self) -> Mapping[str, Contract]:
        """Every contract that the dataset has used, by hash."""

    @property
    def latest_reads(self) -> Mapping[int, Read]:
        """By source generation id, the last read on any day. A fully withdrawn generation is left out."""

    @property
    def contract_hashes_by_generation(self) -> Mapping[int, Collection[str]]:
        """By source generation id, the contracts under which it was read."""

    @property
    def audit_chain_problems(self) -> list[str]: ...


@dataclass(frozen=True)
class CheckContext:
    """One day, or a whole range of days."""

    contract: Contract
    counts: RecordCounts
    days: list[DayState]
    counts_by_day: list[RecordCounts]  # Of each of `days`.
    policy: CheckPolicy
    history: LedgerHistory | None = None  # None without a ledger, as in `readiness check`.
    assessments: list[DayAssessment] | None = None  # Of each of `days`. None without a ledger.
    aggregate_evaluations: EvaluationsByDay = field(default_factory=dict)  # It lacks the days that are not assessed.


Check = Callable[[CheckContext], CheckOutcome]
