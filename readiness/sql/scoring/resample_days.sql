-- Purpose: Draw each series' days with replacement, once for each bootstrap replicate, and add up their sums.
-- Inputs:  daily_sums  one row for each series and day: `series_id`, `day_index` from 0, `day_count` and `sum_*` columns
--          draws       (replicate, day_index, draw): a random unsigned integer for each replicate and day index
--          $first_series_id, $last_series_id
-- Output:  one row for each series of more than one day and each replicate, with the `sum_*` columns
with selected_sums as (
    from daily_sums where series_id between $first_series_id and $last_series_id and day_count > 1
)
select series_id, sum(columns('^sum_'))
from (select series_id, replicate, draw % day_count as day_index from draws join selected_sums using (day_index))
join selected_sums using (series_id, day_index)
group by series_id, replicate
