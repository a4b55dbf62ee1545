-- Purpose: Keep the latest records of each range of points, and rank them.
-- Terms:   `part` and `ordinal` locate a stored row, and `read` and `line` its source.
-- Inputs:  join_ranges   the result of `visible_ranges`
--          join_records  one row for each interval in which a record was kept
-- Output:  range_start, range_end, part, ordinal, id, event_time, available_at
--          priority      unique, and higher for a later event time, then availability, read and line
with best_ranges as (
    select record_index, range_start, range_end
    from join_ranges
    semi join (select range_start, range_end, max(event_time) as event_time from join_ranges group by all)
        using (range_start, range_end, event_time)
    where range_start < range_end
)
select
    range_start, range_end, part, ordinal, id, event_time, available_at,
    row_number() over (order by event_time, available_at, read, line) as priority
from join_records join best_ranges on join_records.rowid = record_index
