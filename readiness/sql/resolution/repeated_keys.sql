-- Purpose: Find the keys whose index rows are plain repeats, which need none of the grouping stages: each row is a
--          separate copy, with one content and one validation result, and is in effect and available.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id or, without one, of its content. A copy is one occurrence of a record, and its
--          availability is the time of its first ingestion. A source is corrected if one of its reads was revalidated,
--          revoked or superseded.
-- Inputs:  candidate_rows          the index rows of the keys with several rows
--          merged_keys             the keys in which several rows are one copy
--          multi_version_keys      the keys with several rows, and their `row_count`
--          variable `as_of_time`
--          variable `has_history`  true if the result must also hold at every earlier time since the availability
--          variable `hash_salt`    random bytes
-- Output:  key
--          has_id                                  false if each row is a record of its own
--          first_day_position                      the `day_position` of the copy that counts
--          first_available_at                      the availability of every copy
--          last_position, last_part, last_ordinal  of the latest index row
with equal_rows as (
    select
        key,
        id_hash is not null as has_id,
        count(*) as row_count,
        min(day_position) as first_day_position,
        arg_min(ingested_at, ingestion_rank) as first_available_at,
        max(row_position) as last_position,
        arg_max_null(part, row_position) as last_part,
        arg_max_null(ordinal, row_position) as last_ordinal,
        -- The copy that counts was the first to take effect, at its availability.
        arg_min(effective_at, day_position) = min(effective_at) and min(effective_at) = first_available_at as is_stable
    from candidate_rows
    where gives_availability
        and keep_rule is null
        and not source_is_corrected
        and greatest(ingested_at, effective_at, committed_at) <= getvariable('as_of_time')
        and (not getvariable('has_history') or (ingested_at = effective_at and effective_at = committed_at))
    -- Grouping by the digest itself is much slower. The salt prevents a constructed collision of the 64-bit hash.
    group by
        key, has_id,
        hash(
            getvariable('hash_salt') || digest, nullif(exact_digest, '') || getvariable('hash_salt'),
            id, event_time, valid, complete, findings, deleted, migration_epoch
        )
)
select equal_rows.* exclude (row_count, is_stable)
from equal_rows
-- Every row of the key is in the group.
semi join multi_version_keys using (key, row_count)
anti join merged_keys using (key)
where is_stable or not getvariable('has_history')
