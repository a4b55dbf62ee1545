-- Purpose: Select one bucket, and identify the content of each row. The grouping stages run once for each bucket.
-- Terms:   An index row describes one validated line. The grouping stages compare the rows of one record, to find
--          duplicates and conflicts. A bucket is a hash partition of those rows, which bounds memory. `digest` hashes
--          the content with its decimals rounded to floats. `exact_digest` hashes all digits, is empty if none is lost,
--          and is null in storage format 1. Such a row takes that of its line, or else the first of its digest.
-- Inputs:  hash_buckets       the index rows that need grouping, each with its bucket
--          variable `bucket`
-- Output:  the index rows of that bucket, with `content_hash`, which is equal for identical records
with
selected_rows as not materialized (select * from hash_buckets where bucket = getvariable('bucket')),
rounded_rows as (from selected_rows semi join (from selected_rows where exact_digest <> '') using (digest)),
exact_digests as (
    select
        row_position,
        coalesce(
            exact_digest,
            min(exact_digest) over (partition by digest, source_generation_id, line),
            arg_min(exact_digest, row_position) over (partition by digest)
        ) as exact_digest
    from rounded_rows
)
select selected_rows.*, digest || coalesce(exact_digests.exact_digest, ''::blob) as content_hash
from selected_rows left join exact_digests using (row_position)
