-- Purpose: Derive the outcomes of a task with `label`.
-- Inputs:  side_records  the examples of one side. `sql_result` is `label.value` as a double, or NaN after an error.
-- Output:  one row for each example, with its columns and the outcome columns that `prediction.examples` lists
select
    *,
    case
        when sql_result is null then 'pending'
        when not isfinite(sql_result) or has_label_time and label_time is null then 'invalid'
        else 'settled'
    end as state,
    sql_result as label,
    coalesce(label_time, available_at) as outcome_time,  -- An outcome has happened by the time that it is ingested.
    available_at as outcome_available_at,
    read as outcome_read,
    null::bigint as duration,
    true as ended
from side_records
