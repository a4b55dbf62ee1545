-- Purpose: Derive the outcomes of a task with `duration`.
-- Terms:   An example is positive if its duration exceeds `longer_than`. That is decided when it ends or when it passes
--          that limit, whichever is first. It is censored if its record was written earlier, while it was running.
-- Inputs:  side_records    the examples of one side. `sql_result` is `ended` as a double, or NaN after an error.
--          $unit_micros    the length of the unit of `duration_value`
--          $longer_than    in microseconds
-- Output:  one row for each example, with its columns and the outcome columns that `prediction.examples` lists
with measured as (
    select
        *,
        isnan(sql_result) or not duration_value * $unit_micros between 0 and 1e18 as is_invalid,
        if(is_invalid, null, round(duration_value * $unit_micros))::bigint as duration,
        sql_result is distinct from 0 as ended  -- As in a rule, only false counts.
    from side_records
)
select
    * exclude (is_invalid),
    case
        when is_invalid then 'invalid'
        when duration is null then 'pending'
        when ended and event_time + duration <= decision_time then 'ended'
        when ended or duration >= $longer_than then 'settled'
        when event_time + duration <= decision_time then 'pending'  -- No weight can stand for it.
        else 'censored'
    end as state,
    (duration > $longer_than or not ended)::double as label,
    event_time + if(duration > $longer_than, $longer_than, duration) as outcome_time,
    available_at as outcome_available_at,
    read as outcome_read
from measured
