-- Purpose: Derive the outcomes of a task with `label_event`.
-- Terms:   An example's window is the time after its decision, up to and including $within later. It is positive at the
--          first event with its key in the window. It is negative at the window's end, if all of the window is covered.
-- Inputs:  side_records     the examples of one side
--          event_records    the kept events, in the same snapshot
--          covered_periods  the periods whose events are all known
--          $within          in microseconds
-- Output:  one row for each example, with its columns and the outcome columns that `prediction.examples` lists
with
windows as (select *, decision_time + $within as window_end from side_records),
distinct_events as (
    select event_key, event_time, min(available_at) as available_at, min(read) as read
    from event_records where event_key is not null and event_time is not null group by event_key, event_time
),
matched as (
    select
        windows.*,
        if(events.event_time <= window_end, events.event_time, null) as match_time,
        events.available_at as match_available_at,
        events.read as match_read
    from windows asof left join distinct_events as events
        on windows.event_key = events.event_key and windows.decision_time < events.event_time
)
select
    matched.*,
    case
        when event_key is null then 'invalid'
        when match_time is not null or (contiguous_from <= decision_time and window_end < end_time) then 'settled'
        else 'pending'
    end as state,
    (match_time is not null)::double as label,
    coalesce(match_time, window_end) as outcome_time,
    if(match_time is null, end_time, match_available_at) as outcome_available_at,
    if(match_time is null, covered_periods.read, match_read) as outcome_read,
    null::bigint as duration,
    true as ended
from matched asof left join covered_periods on window_end >= start_time
