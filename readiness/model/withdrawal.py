"""The periods in which reads (attempts to read a source) were withdrawn, derived from the user's decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.model.ledger_rows import Decision
from readiness.model.read import Read

NEVER = MAX_TIMESTAMP + 1  # The time of a decision that was never made: later than every snapshot.


@dataclass(frozen=True)
class Withdrawal:
    """The read's records are ignored from `withdrawn_at` until `restored_at`, in microseconds since 1970.

    They are also ignored in each generation of the same source (a sequence of reads between which it was only appended
    to) that began by `last_covered_commit`. A later generation is a correction, and its records count.
    """

    read_id: int
    source_id: int
    withdrawn_at: int
    last_covered_commit: int
    restored_at: int = NEVER

    def is_active(self, as_of_time: int = MAX_TIMESTAMP) -> bool:
        return self.withdrawn_at <= as_of_time < self.restored_at


def list_withdrawals(decisions: Iterable[Decision], last_format_1_commit: int) -> list[Withdrawal]:
    """`decisions` are in commit order. In storage format 1, a withdrawal covered the later generations too."""
    ended: list[Withdrawal] = []
    active: dict[int, Withdrawal] = {}
    for decision in decisions:
        if decision.kind == "withdraw":
            last_covered_commit = max(decision.commit, last_format_1_commit)
            active[decision.read_id] = Withdrawal(
                decision.read_id, decision.source_id, decision.decided_at, last_covered_commit
            )
        elif decision.kind == "restore":
            ended.append(replace(active.pop(decision.read_id), restored_at=decision.decided_at))
    return [*ended, *active.values()]


def get_generation_commits(reads: Iterable[Read]) -> dict[int, int]:
    """Return, by source generation id, the commit of its first read."""
    newest_first = sorted(reads, key=lambda read: read.commit, reverse=True)
    return {read.source_generation_id: read.commit for read in newest_first}
