"""Account for what the ledger had of a record before the copy that it keeps.

A *superseded* version is a valid one that a later version replaced. An *unusable* copy has another content than any
valid version, and was rejected, withdrawn or rewritten. Either may already have revealed an example's outcome.
"""

from collections.abc import Mapping

import pyarrow as pa

from readiness.query.resolved_records import ResolvedRecords
from readiness.storage.duckdb_session import DuckDBSession

_BACKDATE_OUTCOMES = """update examples
    set outcome_time = least(examples.outcome_time, earlier.outcome_time),
        outcome_available_at = least(examples.outcome_available_at, earlier.available_at),
        outcome_read = least(examples.outcome_read, earlier.read)
    from ({earlier}) as earlier
    where is_holdout and state = 'settled' and examples.id = earlier.id
        and coalesce(examples.label = earlier.label, true)"""
_VERSION_OUTCOMES = """with side_records as (from superseded_records)
    select id, label, min(outcome_time) as outcome_time, min(available_at) as available_at, min(read) as read
    from ({outcomes}) where state = 'settled' group by id, label"""
_UNUSABLE_COPIES = "select *, null::double as label, null::bigint as outcome_time from first_copies"


def load_first_copies(session: DuckDBSession, resolved: ResolvedRecords, *, include_superseded: bool) -> None:
    """Create or replace `first_copies`: for each id with an unusable copy, its first `read` and `available_at`."""
    session.execute("create or replace table first_copies (id text, read bigint, available_at bigint)")
    for batch in resolved.scan_first_other_copies(include_superseded=include_superseded):
        session.insert_rows("first_copies", pa.table(batch))


def backdate_outcomes(session: DuckDBSession) -> None:
    """Date the arrival of each outcome of the holdout by `first_copies`, whose content cannot be evaluated."""
    session.execute(_BACKDATE_OUTCOMES.format(earlier=_UNUSABLE_COPIES))


def backdate_version_outcomes(session: DuckDBSession, outcomes_query: str, parameters: Mapping[str, int]) -> None:
    """Date each outcome of the holdout by the first of `superseded_records` that had it."""
    session.execute(_BACKDATE_OUTCOMES.format(earlier=_VERSION_OUTCOMES.format(outcomes=outcomes_query)), parameters)


def backdate_events(session: DuckDBSession) -> None:
    """Date the arrival of each of `event_records` by `first_copies`."""
    session.execute(
        """update event_records
           set available_at = least(event_records.available_at, earlier.available_at),
               read = least(event_records.read, earlier.read)
           from first_copies as earlier where event_records.id = earlier.id"""
    )
