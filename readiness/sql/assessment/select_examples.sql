-- Purpose: Add the examples of one side to `examples`, without any outcome that is not settled.
-- Inputs:  side_outcomes  the output of one of the `_outcomes` queries
--          $is_holdout    the side
--          $cutoff_time   an outcome after this time had not happened yet, whatever its record says
-- Output:  the rows of `examples`, which `prediction.examples` describes
with limited as (
    select * replace (if(outcome_time > $cutoff_time and state <> 'ended', 'pending', state) as state)
    from side_outcomes
)
select
    row_index, id, digest, day, read, event_time, available_at, decision_time, group_key, content_hash,
    $is_holdout::boolean as is_holdout,
    state,
    state <> 'ended' as is_running,
    if(state = 'settled', label, null) as label,
    if(state in ('pending', 'invalid'), null, columns('^(outcome_time|outcome_available_at|outcome_read)$')) as '\1',
    if(state in ('pending', 'invalid'), null, duration) as duration,
    if(state in ('pending', 'invalid'), null, ended) as ended
from limited
