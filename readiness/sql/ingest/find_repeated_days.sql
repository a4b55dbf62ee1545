-- Tests whether the incoming records that share a key with stored ones are plain repeats, which change no stored status.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `token` identifies the
--          read, `key` is a hash of the record's id, and `digest` and `exact_digest` are hashes of its content.
-- Inputs:  arriving_rows, stored_rows  index rows of the incoming and of earlier reads
--          related_reads               token, read (its id), day, contract, ingested_at and has_decision, which is true
--                                      if the user has withdrawn, replaced or otherwise corrected the read's source
-- Output:  one row: whether all are plain repeats, and the days of the stored rows that they repeat
with
matches as (
    select *, false as is_arriving from stored_rows semi join arriving_rows using (key)
    union all
    select *, true from arriving_rows semi join stored_rows using (key)
),
keys as (
    select
        min(digest) = max(digest)
        and min(coalesce(exact_digest, '')) = max(coalesce(exact_digest, ''))
        and bool_and(deleted is null and not has_decision)
        -- Each copy has an availability of its own, and the incoming ones are the latest by day and by time.
        and bool_and(coalesce(ingested_at >= coalesce(assembled_at, ingested_at), false))
        and min(day) filter (is_arriving) = max(day)
        and min(ingested_at) filter (is_arriving) >= max(ingested_at) filter (not is_arriving)
        -- Under `duplicates` a valid copy can supersede an identical one that was rejected.
        and (bool_and(keep_rule is null) or min(valid) = max(valid))
        -- The latest validation result applies to every identical copy, so the incoming result must equal it.
        and min(result_hash) filter (is_arriving) = max(result_hash) filter (is_arriving)
        and min(result_hash) filter (is_arriving) = arg_max(result_hash, read) filter (not is_arriving) as is_plain
    from (select *, hash(contract, valid, findings) as result_hash from matches join related_reads using (token))
    group by key
)
select
    (select coalesce(bool_and(coalesce(is_plain, false)), true) from keys) as are_plain_repeats,
    (select list(distinct day) from matches join related_reads using (token) where not is_arriving) as repeated_days
