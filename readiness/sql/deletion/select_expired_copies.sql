-- Purpose: Select every stored copy of the expired contents. Expiry matches by content, so that a correction can outlive
--          the record that it corrects.
-- Terms:   An index row describes one validated line, and is identified by `token` (the ingestion attempt) and `line`.
--          `digest` and `exact_digest` hash the record's content; the second is null in storage format 1, and then
--          matches any. `retained_from` is the time from which the `retain` setting counts.
-- Inputs:  all_index_rows; reads; the macro of `content_scope.sql`;
--          candidates (digest, exact_digest, content_scope, retained_from)
-- Output:  table tombstones (token, line, key, id_hash, digest, exact_digest, reason, findings, day, retained_from)
create temp table tombstones as
with expired_contents as (
    select digest, exact_digest, content_scope, min(retained_from) as retained_from
    from candidates
    group by all
)
select
    token, line, key, id_hash, all_index_rows.digest, all_index_rows.exact_digest, 'expired' as reason,
    null::text as findings, day, min(retained_from) as retained_from
from all_index_rows
join reads using (token)
join expired_contents
    on expired_contents.digest = all_index_rows.digest
    and content_scope = get_content_scope(id_hash, keep_rule, source_id, source_generation_id, idempotency_key, line)
where deleted is null and coalesce(expired_contents.exact_digest = all_index_rows.exact_digest, true)
group by all
