-- Purpose: Select the index rows whose content may be older than the `retain` setting.
-- Terms:   An index row describes one validated line. `token` identifies its read (one attempt to read a source), and
--          `effective_at` is when that read took effect. That approximates the record's availability, the time of its
--          first ingestion. `digest` hashes the content, and `key` is a hash that identifies the record.
-- Inputs:  all_index_rows; reads; $cutoff, the current time minus `retain`; the macro of `content_scope.sql`
-- Output:  table candidates, where `retained_from` is the time from which `retain` counts
create temp table candidates as
with old_rows as not materialized (
    select
        token, line, key, id_hash, digest, exact_digest, deleted, day,
        get_content_scope(id_hash, keep_rule, source_id, source_generation_id, idempotency_key, line) as content_scope,
        least(event_time, effective_at) as retained_from,  -- `least` ignores a null event_time.
        coalesce(event_time >= $cutoff, true) as depends_on_availability
    from all_index_rows join reads using (token)
    where retained_from < $cutoff
)
select * from old_rows where deleted is null
union all
-- Content that returned after an expiry keeps its first availability, which only its tombstone has.
select * from old_rows
semi join (select digest from all_index_rows where deleted is null) using (digest)
where deleted = 'expired'
