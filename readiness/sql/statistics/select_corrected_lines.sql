-- Purpose: Select the invalid copies that are in conflict with a later valid copy of their id.
-- Terms:   A copy is one occurrence of a record, and a read is one attempt to read a source.
-- Inputs:  unfiltered_records  the copies of the selected days, and those of their ids on other days
-- Output:  validated_read, and the list of its line numbers
with conflicts as not materialized (
    select *, (coalesce(day, date '1970-01-01'), read, line) as arrival from unfiltered_records where status = 'conflict'
)
select validated_read, list(validated_line)
from conflicts
join (select id_hash, max(arrival) as last_valid_arrival from conflicts where valid group by id_hash) using (id_hash)
where not valid and arrival < last_valid_arrival
group by validated_read
