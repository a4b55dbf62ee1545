-- Purpose: One level of a sparse table, evaluated top down, that gives each point the highest priority of the ranges
--          that contain it. A join on "point within range" would be quadratic in the size of a key.
-- Terms:   A block is `$size` consecutive points, where `$size` is a power of two. Two blocks, which may overlap,
--          cover a range of `$size` to `2 * $size - 1` points. At size 1, each block is a point.
-- Inputs:  join_blocks  the result for twice this size
--          join_ranges  the result of `best_ranges`
-- Output:  point     the first of a block
--          priority  the highest of the ranges that were split into this block
select point, max(priority) as priority
from (
    select unnest([point, point + $size]) as point, priority from join_blocks
    union all
    select unnest([range_start, range_end - $size]), priority
    from join_ranges
    where range_end - range_start between $size and 2 * $size - 1
)
group by point
