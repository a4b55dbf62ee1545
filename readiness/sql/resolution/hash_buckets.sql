-- Purpose: Partition the rows that need grouping into buckets that can be resolved independently.
-- Terms:   A read is one attempt to read a source, such as a file. `key` is a 64-bit hash of the record's id or,
--          without one, of its content. A key needs grouping if its status depends on several rows or reads. A source
--          generation is a sequence of reads between which the source was only appended to.
-- Inputs:  index_rows               one row for each line that a read validated
--          multi_version_keys       the keys that need grouping
--          variable `bucket_count`
-- Output:  the `index_rows` of those keys with `bucket`, sorted so that a scan of one bucket skips the others
with
-- Revalidation under other limits can give a line another key. All such keys go in bucket 0.
rekeyed_lines as (
    select source_generation_id, line
    from index_rows
    where source_is_revalidated
    group by all
    having min(key) <> max(key)
),
rekeyed_keys as (select key from index_rows semi join rekeyed_lines using (source_generation_id, line))
select *, if(key in (select key from rekeyed_keys), 0, abs(key % getvariable('bucket_count'))) as bucket
from index_rows semi join multi_version_keys using (key)
order by bucket
