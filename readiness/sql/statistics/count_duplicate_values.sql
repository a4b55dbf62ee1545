-- Purpose: Count the violations of a uniqueness constraint on one field. Of the kept (valid, deduplicated) records
--          with one value, all but the first ingested are violations, so a later ingest never changes an earlier day.
-- Inputs:  resolved_records  one row for each occurrence of a record, with its status. `read` is the id of the
--                            ingestion attempt that first contained it, and `validated_read` of the last to validate it
--          repeated_values   (part, ordinal, value): the data file id, row number and value of each non-unique value
--          $max_examples
-- Output:  one row for each day; `examples` lists (position, record id), where position is (read id << 32) + line
select day, count(*) as record_count, min(read) as first_read_id, min((position, id), $max_examples) as examples
from (
    select day, read, id, (validated_read << 32) + validated_line as position
    from resolved_records
    join repeated_values using (part, ordinal)
    where status = 'kept'
    qualify row_number() over (partition by value order by read, line) > 1
)
group by day
