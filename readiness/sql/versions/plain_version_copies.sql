-- Purpose: List the copies of `plain_version_keys`, each of which is one index row, for `ranked_versions`.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id. A bucket is a hash partition of the keys, which bounds memory.
-- Inputs:  index_rows, plain_version_keys
--          variables `as_of_time`, `bucket_count`
--          variable `hash_salt`  random bytes, which prevent a constructed collision of the 64-bit `content_hash`
-- Output:  `row_position` and `bucket`, with the columns that `ranked_versions` needs
select
    abs(key % getvariable('bucket_count')) as bucket,
    row_position,
    key as record_identity,
    hash(getvariable('hash_salt') || digest, nullif(exact_digest, '') || getvariable('hash_salt')) as content_hash,
    keep_rule, version, valid, deleted is not null as is_deleted, is_withheld,
    day_position,
    day_position as arrival_position,
    ingestion_rank as availability_rank,
    ingested_at as available_at
from index_rows semi join plain_version_keys using (key)
where effective_at <= getvariable('as_of_time')
order by bucket
