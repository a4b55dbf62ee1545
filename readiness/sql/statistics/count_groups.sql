-- Counts copies by every attribute that a report distinguishes.
-- Terms:   A read is one attempt to read a source, such as a file. `findings` are validation errors and warnings.
--          `available_at` is the ingestion time of the first read that contained the record, and `has_timestamp` is
--          true if any such read has an ingestion time. `validated_read` and `validated_line` locate the copy's latest
--          validation.
-- Input:   resolved_records (one row for each copy of a record, with its status); $max_examples
-- Output:  one row for each group, with the first positions (read << 32 | line) as examples for the report
select
    day,
    status,
    valid,
    complete,
    provenance,
    findings,
    available_at is not null as is_available,
    has_timestamp,
    count(*) as copy_count,
    min(validated_read) as first_read,
    min((validated_read << 32) + validated_line, $max_examples) filter (
        findings is not null or status = 'conflict' or available_at is null
    ) as example_positions
from resolved_records
group by all
