-- Purpose: Give each copy its validation result, its availability and its status.
-- Terms:   A read is one attempt to read a source, such as a file. A copy is one occurrence of a record in a source. A
--          live copy is neither revoked nor superseded at `as_of_time`, the time of a point-in-time query. An index row
--          holds the validation result of one line. A record's availability is the ingestion time of the first read
--          that contained it.
-- Inputs:  ranked_copies             one row for each live copy at each as_of_time, compared with its record's others
--          migration_overrides       the index rows to ignore because of a migration, and those to use instead
--          bucket_rows               the index rows being resolved
--          reads                     one row for each usable read
--          day_commits               the commits that act as a later read of pushed content
--          variable `max_timestamp`  the as_of_time that means the present
-- Output:  one row for each copy at each as_of_time, with the columns of `resolved_records`, as_of_time, and the
--          migration_epoch of the index row whose validation result applies
select
    ranked_copies.as_of_time, ranked_copies.day, ranked_copies.read, ranked_copies.line, ranked_copies.provenance,
    -- A row position is (read << 32) + line.
    validated_position >> 32 as validated_read, validated_position & 4294967295 as validated_line,
    key, id_hash, id, bucket_rows.digest, bucket_rows.exact_digest,
    event_time, valid, complete, findings, part, ordinal,
    bucket_rows.row_position as result_position,
    bucket_rows.migration_epoch,
    availability_read.ingested_at as available_at,
    has_timestamp,
    case
        when deleted is not null then 'deleted'
        when is_conflict then 'conflict'
        when copy_rank > 1 then 'repeat'
        when valid then 'kept'
        else 'excluded'
    end as status
from ranked_copies
left join migration_overrides
    on migration_overrides.as_of_time = ranked_copies.as_of_time and ignored_position = latest_validated_position
join bucket_rows on bucket_rows.row_position = coalesce(override_position, latest_validated_position)
left join (
    select ingestion_rank, ingested_at from reads union select ingestion_rank, ingested_at from day_commits
) as availability_read on availability_read.ingestion_rank = availability_rank
-- A snapshot of the past omits the valid records that were not yet available.
where ranked_copies.as_of_time = getvariable('max_timestamp')
    or is_conflict
    or not valid
    or available_at <= ranked_copies.as_of_time
