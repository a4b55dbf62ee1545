"""The periods in which a rewrite of a file replaced its earlier reads, derived from the user's decisions.

A read is one attempt to read a source, and a generation is a sequence of reads between which the source was only
appended to. The decision `replace` begins a period, and a later `add` for the same read ends it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from readiness.model.ledger_rows import Decision
from readiness.model.read import Read
from readiness.model.withdrawal import NEVER


class Replacement(NamedTuple):
    """The read `read_id` is replaced from `replaced_at` until `reverted_at`, in microseconds since 1970."""

    read_id: int
    source_id: int
    replaced_at: int
    reverted_at: int = NEVER


def list_replace_decisions(decisions: Sequence[Decision]) -> list[tuple[Decision, int]]:
    """Return each `replace` with the time at which it was reverted, or `NEVER`."""
    add_times = {decision.read_id: decision.decided_at for decision in decisions if decision.kind == "add"}
    return [(decision, add_times.get(decision.read_id, NEVER)) for decision in decisions if decision.kind == "replace"]


def list_active_replace_decisions(decisions: Sequence[Decision]) -> list[Decision]:
    return [decision for decision, reverted_at in list_replace_decisions(decisions) if reverted_at == NEVER]


def is_replaced_by(read: Read, decision: Decision) -> bool:
    is_earlier = decision.read_id > read.id and decision.source_generation_id != read.source_generation_id
    return is_earlier and decision.source_id == read.source_id


def list_replacements(reads: Iterable[Read], decisions: Sequence[Decision]) -> list[Replacement]:
    """`decisions` are in commit order. The periods of one read do not overlap."""
    periods_by_source = defaultdict(list)
    for decision, reverted_at in list_replace_decisions(decisions):
        periods_by_source[decision.source_id].append((decision, reverted_at))
    replacements: list[Replacement] = []
    for read in reads:
        end_time = -NEVER
        for decision, reverted_at in periods_by_source[read.source_id]:
            if is_replaced_by(read, decision) and reverted_at > end_time:
                replacements.append(
                    Replacement(read.id, read.source_id, max(decision.decided_at, end_time), reverted_at)
                )
                end_time = reverted_at
            if end_time == NEVER:
                break
    return replacements
