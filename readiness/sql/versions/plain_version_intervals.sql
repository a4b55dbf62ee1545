-- Purpose: Find the interval in which each copy was kept. Used for a history in place of `version_statuses`. Its cost is
--          not quadratic in the number of versions. `query.arrival_intervals` adds the intervals under `arrival`.
-- Terms:   A copy is one occurrence of a record, and takes effect at its own `available_at`. `ranked_versions` defines
--          the other terms. A copy is kept until another content has at least its rank, or an identical copy precedes
--          it by day, read and line.
-- Inputs:  ranked_versions  one row for each copy, at one as_of_time
-- Output:  row_position, available_at, kept_from, kept_until, and `status`, which is `kept` if there is an interval
with
contents as (
    select
        record_identity, version_rank, content_hash,
        min(available_at) as first_available_at,
        min(available_at) filter (valid or keep_rule = 'first') as competes_from
    from ranked_versions
    group by all
),
content_ends as (
    select
        *,
        min(competes_from) over (
            partition by record_identity order by version_rank desc
            groups between unbounded preceding and current row exclude current row
        ) as outranked_at
    from contents
),
intervals as (
    select
        row_position, first_available_at,
        valid and not is_deleted and keep_rule <> 'arrival' as can_be_kept,
        available_at as kept_from,
        least(outranked_at, min(available_at) filter (valid and not is_deleted) over earlier_copies) as kept_until
    from ranked_versions join content_ends using (record_identity, version_rank, content_hash)
    window earlier_copies as (
        partition by record_identity, version_rank, content_hash order by day_position
        rows between unbounded preceding and 1 preceding
    )
)
select
    row_position, first_available_at as available_at, kept_from, kept_until,
    if(can_be_kept and coalesce(kept_from < kept_until, true), 'kept', 'superseded') as status
from intervals
