-- Purpose: Number the distinct (key, time) pairs of the entities, so that a time interval of a key is a range of numbers.
-- Inputs:  join_entities  row_index, key, time; neither is null
-- Output:  key, time
--          point    from 0, in order of key and time
--          key_end  the number after the key's last point
select *, max(point) over (partition by key) + 1 as key_end
from (select *, row_number() over (order by key, time) - 1 as point from (select distinct key, time from join_entities))
