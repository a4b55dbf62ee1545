-- Purpose: Give all identical copies of a record the availability of the first, then drop the copies that are replaced
--          or not yet in effect. The order matters: replacement does not move availability.
--          A backdated copy, which took effect at a caller's timestamp before its `committed_at`, may add a record to
--          the past. It is dropped if the record had a committed copy then, so that it never removes one.
-- Terms:   A copy is one occurrence of a record in a source. Availability is the time of its first ingestion, and
--          `availability_rank` orders the ingestions. A copy is replaced if a rewrite of its source superseded it, and
--          `is_live` if it had been ingested, and not replaced, at `as_of_time`.
-- Inputs:  copies  one row for each copy at each as_of_time
-- Output:  the live `copies`, with `availability_rank` and `has_timestamp` aggregated over identical copies
select
    * replace (
        min(availability_rank) over identical_copies as availability_rank,
        bool_or(has_timestamp) over identical_copies as has_timestamp
    )
from copies
window identical_copies as (partition by as_of_time, record_identity, content_hash)
qualify is_live and (
    committed_at <= as_of_time
    or not bool_or(is_live and committed_at <= as_of_time) over (partition by as_of_time, record_identity)
)
