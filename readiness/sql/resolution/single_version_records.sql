-- Purpose: Resolve the keys that need no grouping: those with one index row, and those whose rows are plain repeats.
-- Terms:   A read is one attempt to read a source, such as a file. `key` is a 64-bit hash of the record's id or,
--          without one, of its content. A copy is one occurrence of a record. These keys have one content, so they have
--          no conflicts. `effective_at` is when the read takes effect, and `part` and `ordinal` locate the stored row.
-- Inputs:  index_rows             one row for each line that a read validated
--          multi_version_keys     the keys to leave out
--          repeated_keys          for each key with plain repeats, its first copy and its latest index row
--          variable `as_of_time`  reads that take effect after it are ignored
-- Output:  one row for each copy, with the columns of `resolved_records`
select
    day, read, line, provenance, read as validated_read, line as validated_line,
    key, id_hash, id, digest, exact_digest, event_time, valid, complete, findings,
    if(has_id, last_part, part) as part,
    if(has_id, last_ordinal, ordinal) as ordinal,
    if(has_id, last_position, row_position) as result_position,
    if(has_id, first_available_at, ingested_at) as available_at,
    true as has_timestamp,
    case
        when deleted is not null then 'deleted'
        when has_id and day_position > first_day_position then 'repeat'
        when valid then 'kept'
        else 'excluded'
    end as status
from index_rows
anti join multi_version_keys using (key)
left join repeated_keys using (key)
where effective_at <= getvariable('as_of_time')
