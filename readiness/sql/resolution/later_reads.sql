-- Purpose: For each line that has no availability from its own read, find the later reads that can provide one.
-- Terms:   A read is one attempt to read a source. A record's availability is the `ingested_at` of the first read that
--          contained it. A read provides none if `ingested_at` is null, or is before `assembled_at`, the time at which
--          the record says that it was produced. Within a source generation the source is only appended to, so every
--          later read of that generation also contained the line. Pushed content (`is_pushed`) is read only once,
--          so a later commit acts as its later read.
-- Inputs:  bucket_rows               one row for each validated line, with the columns of its read
--          reads                     one row for each successful read. `read` is its id, `idempotency_key` is null for
--                                    a file
--          withdrawals               one row for each time that the user revoked the read `read_id`
--          day_commits               for a day, the time and the rank of each commit that can act as such a read
-- Output:  row_position, key                          identify the row of `bucket_rows`, and its record
--          read, ingested_at, ingestion_rank          of the later read; the rank orders reads by commit. `read` is null
--                                                     for one of `day_commits`.
--          gives_availability                         the later read is not before `assembled_at`
with
unavailable_rows as (select * from bucket_rows where not gives_availability),
timestamped_reads as (
    select *, idempotency_key is null and read not in (select read_id from withdrawals) as is_permanent_file_read
    from reads
    where ingested_at is not null
),
candidates as (
    -- A file may be read every second. Its timestamps only increase, so of the reads that are never withdrawn,
    -- the first at or after `assembled_at` is enough.
    select row_position, key, unavailable_rows.read as original_read, assembled_at, later_read.*
    from unavailable_rows
    asof join (select * from timestamped_reads where is_permanent_file_read) as later_read
        on later_read.source_generation_id = unavailable_rows.source_generation_id
        and later_read.ingested_at >= unavailable_rows.assembled_at
    union all
    -- Any other read may be withdrawn, or have a caller-defined timestamp, so each one is a candidate.
    select row_position, key, unavailable_rows.read, assembled_at, later_read.*
    from unavailable_rows
    join (select * from timestamped_reads where not is_permanent_file_read) as later_read using (source_generation_id)
)
select
    row_position, key, read, ingested_at, ingestion_rank,
    ingested_at >= coalesce(assembled_at, ingested_at) as gives_availability
from candidates
where read > original_read
union all
select row_position, key, null, day_commits.ingested_at, day_commits.ingestion_rank, true
from (select * from unavailable_rows where is_pushed) as pushed_rows
asof join day_commits on day_commits.day = pushed_rows.day and day_commits.ingested_at >= pushed_rows.assembled_at
