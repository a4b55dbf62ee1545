-- Purpose: Give each entity the record that is best at its point.
-- Inputs:  join_entities, join_points, join_ranges
--          join_blocks  the result of `split_blocks` for size 1
--          `$max_age`   microseconds, or null
-- Output:  one row for each entity that can see a record: row_index, is_too_old and columns of `join_ranges`
select
    row_index, part, ordinal, id, event_time, available_at,
    coalesce(time - event_time > $max_age::bigint, false) as is_too_old
from join_entities
join join_points using (key, time)
join join_blocks using (point)
join join_ranges using (priority)
