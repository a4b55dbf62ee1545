"""The result of a point-in-time join, which gives each entity (a row with a key and a time) at most one record."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JoinCounts:
    """The number of entities, which the other counts divide."""

    rows: int
    matched: int
    null_time: int
    null_key: int
    no_record: int  # No record of the key had happened and was kept at the entity's time.
    too_old: int  # The latest such record was older than `max_age`.


@dataclass(frozen=True)
class JoinResult:
    path: str
    counts: JoinCounts
    commit: int | None
    verdict: str
