-- Purpose: Select the newly validated index rows that are older than the `retain` setting. An earlier expiry is no bar
--          by itself: content that is within `retain` again is stored again.
-- Terms:   An index row describes one validated line. `token` identifies its read (one attempt to read a source), `read`
--          is that read's sequential id, and `effective_at` is when it takes effect: its commit time, or an earlier time
--          in a backfill. `digest` hashes the record's content, and `key` is a prefix of `id_hash` or, without an id, of
--          `digest`. A source generation is a sequence of reads between which the source only grew.
--          `exact_digest` tells apart contents with one `digest`. It is null in storage format 1, and then matches any.
-- Inputs:  arriving_rows  the index rows of an ingest, or of an index file that is being rebuilt
--          stored_copies  other index rows; `deleted` is 'erased' or 'expired' in a tombstone, and otherwise null
--          reads          (token, read, source_id, source_generation_id, idempotency_key, effective_at)
--          the macro of `content_scope.sql`
--          read_cutoffs   (token, cutoff, arrival_cutoff): older rows are deleted, and were too old on arrival
--          $too_old_findings
-- Output:  table tombstones (token, line, id_hash, digest, exact_digest, reason, findings)
create or replace temp table tombstones as
with
arrivals as (
    select
        *,
        get_content_scope(id_hash, keep_rule, source_id, source_generation_id, idempotency_key, line) as content_scope
    from arriving_rows join reads using (token) join read_cutoffs using (token)
),
other_copies as (
    select
        digest, exact_digest as stored_exact_digest, deleted, findings, line, read, effective_at, source_generation_id,
        get_content_scope(id_hash, keep_rule, source_id, source_generation_id, idempotency_key, line) as content_scope
    from stored_copies join reads using (token)
    where key in (select key from arriving_rows)
),
stored_contents as (
    select
        digest, exact_digest, content_scope, min(read) as first_read, arg_min(effective_at, read) as first_read_at,
        bool_or(deleted is not null) as has_expired, min(read) filter (deleted is null) as first_stored_read
    from other_copies
    join (select distinct digest, exact_digest from arriving_rows semi join other_copies using (digest)) using (digest)
    where coalesce(stored_exact_digest = exact_digest, true)
    group by all
),
-- Validating a line again after `expire` has deleted it is no arrival, and so gets no finding.
routinely_expired_lines as (
    select source_generation_id, line, true as was_stored
    from other_copies
    group by all
    having arg_max(deleted is not null and findings is null, read)
),
timed_arrivals as (
    select
        *,
        -- A backfill must not shorten the life of stored content, which is left to `expire`. `least` ignores a null.
        least(event_time, if(first_read < read, if(has_expired, first_read_at, null), effective_at)) as retained_from
    from arrivals left join stored_contents using (digest, exact_digest, content_scope)
)
select
    token, line, id_hash, digest, exact_digest, 'expired' as reason,
    if(was_stored is null and retained_from < arrival_cutoff, $too_old_findings, null) as findings
from timed_arrivals
left join routinely_expired_lines using (source_generation_id, line)
-- Identical copies share the latest index row, so a tombstone would hide content that is stored. `expire` takes that.
where deleted is null and retained_from < cutoff and coalesce(first_stored_read > read, true)
