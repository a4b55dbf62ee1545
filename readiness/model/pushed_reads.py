"""Pushed reads: those of a pipe, a stream or an HTTP body. Their content is read once, so a commit acts as a reread."""

from datetime import date
from typing import NamedTuple

from readiness.model.read import Read


class DayCommit(NamedTuple):
    """A commit that may have changed the kept rows of `day`."""

    day: date
    commit: int
    committed_at: int  # In microseconds since 1970 in UTC.


def is_pushed(read: Read) -> bool:
    """A supplied read also has an idempotency key, but brings the caller's own timestamp."""
    return read.idempotency_key is not None and not read.is_supplied
