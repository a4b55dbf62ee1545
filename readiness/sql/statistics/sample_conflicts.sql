-- Purpose: Select the copies of the first conflicting ids, for a comparison of their contents.
-- Terms:   A copy is one occurrence of a record, and a read is one attempt to read a source. `part` and `ordinal` locate
--          a valid copy in a rows file. The first ids are taken, because their copies are in few such files.
-- Inputs:  resolved_records    the copies of the selected days
--          unfiltered_records  those, and the copies of their ids on other days
--          $max_id_count, and $max_copy_count for each id
-- Output:  the columns of the last select, sorted by id and then by arrival
with
sampled_ids as (
    select id_hash from resolved_records where status = 'conflict'
    group by id_hash order by min(day), min(line), id_hash limit $max_id_count
)
select id_hash, digest, exact_digest, day, read, validated_read, validated_line, valid, part, ordinal
from unfiltered_records semi join sampled_ids using (id_hash)
where status = 'conflict'
qualify row_number() over (partition by id_hash order by day, read, line) <= $max_copy_count
order by id_hash, day, read, line
