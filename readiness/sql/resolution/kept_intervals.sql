-- Purpose: Merge the consecutive times at which a copy was kept into intervals.
-- Terms:   A copy is one occurrence of a record, located by `read` (the id of an ingestion attempt) and `line`. It is
--          kept while it is the valid, deduplicated version of its record. `key` is a hash that identifies the record,
--          and its availability (`available_at`) is its first ingestion time. A change of `migration_epoch` changes
--          how its stored values are converted, and so starts a new interval.
-- Inputs:  copy_statuses             one row for each copy at each as_of_time
--          as_of_times               every time at which a key's status can have changed
--          variable `max_timestamp`  the as_of_time that means the present
-- Output:  one row for each interval, with the columns of `resolved_records` as at its last as_of_time, and
--          kept_from   its start, or null if the copy has no availability
--          kept_until  its exclusive end, or null if the copy is still kept
with
numbered_times as (
    select
        key, as_of_time,
        row_number() over by_time as time_number,
        nullif(lead(as_of_time) over by_time, getvariable('max_timestamp')) as next_time
    from as_of_times
    window by_time as (partition by key order by as_of_time)
),
-- Gaps and islands: the difference of the two row numbers is constant while the times are consecutive.
kept_times as (
    select
        *,
        time_number - row_number() over (
            partition by read, line, available_at, migration_epoch order by as_of_time
        ) as interval_id
    from copy_statuses join numbered_times using (key, as_of_time)
    where status = 'kept'
)
select
    * exclude (as_of_time, time_number, next_time, interval_id, migration_epoch),
    nullif(min(as_of_time) over same_interval, getvariable('max_timestamp')) as kept_from,
    next_time as kept_until
from kept_times
window same_interval as (partition by read, line, available_at, migration_epoch, interval_id)
qualify as_of_time = max(as_of_time) over same_interval
