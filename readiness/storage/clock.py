"""Commit times: the guard against a wrong clock, and the corrections with which a user accepts the current one.

Stored times are never updated. A correction says that a range of commits, whose times were in the future, count as
made at the time of the correction, and every query applies it. Times are microseconds since 1970 in UTC.
"""

from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, case, select

from readiness.common import timestamps
from readiness.common.errors import StorageError
from readiness.storage import tables

_MAX_SKEW_MICROS = timedelta(hours=1) // timestamps.MICROSECOND


class ClockCorrection(NamedTuple):
    commit: int
    first_commit: int  # It applies to the commits from this one up to `commit`, of every dataset.
    corrected_at: int


type ClockCorrections = tuple[ClockCorrection, ...]

_SELECT_CORRECTIONS = (
    select(*(tables.clock_corrections.c[name] for name in ClockCorrection._fields))
    .where(tables.clock_corrections.c.commit <= bindparam("max_commit"))
    .order_by(tables.clock_corrections.c.commit)
)


def list_corrections(connection: Connection, max_commit: int) -> ClockCorrections:
    return tuple(map(ClockCorrection._make, connection.execute(_SELECT_CORRECTIONS, {"max_commit": max_commit})))


def correct_time_column(column: Any, corrections: ClockCorrections) -> ColumnElement[int]:
    """Return the corrected value of a time column. Corrected commits are one microsecond apart, to keep their order."""
    commit = column.table.c.commit
    corrected: ColumnElement[int] = column
    for correction in corrections:
        is_affected = and_(
            commit.between(correction.first_commit, correction.commit - 1), corrected > correction.corrected_at
        )
        corrected = case((is_affected, commit + (correction.corrected_at - correction.first_commit)), else_=corrected)
    return corrected


def is_clock_behind(current_time: int, last_commit_time: int) -> bool:
    """Return True unless the clock is at most a small step back, for which a commit's time is clamped instead."""
    return last_commit_time - current_time > _MAX_SKEW_MICROS


def require_plausible_clock(current_time: int, last_commit_time: int) -> None:
    if is_clock_behind(current_time, last_commit_time):
        raise StorageError(
            f"the last commit is dated {timestamps.format_timestamp(last_commit_time)}, but the clock says "
            f"{timestamps.format_timestamp(current_time)}. Nothing was written.\nIf this clock is wrong, correct it. "
            "If it is right, run `readiness ingest --accept-clock --why TEXT`."
        )
