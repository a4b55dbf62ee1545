-- Purpose: Return an index file's rows, with the id, event time and findings of each deleted row removed.
--          An expired row keeps its `version`, so that it still supersedes the earlier versions of its id.
-- Terms:   An index file has one row for each validated line, identified by `token` (the ingestion attempt) and `line`.
--          `findings` are its validation errors and warnings. `reason` is 'erased' or 'expired'.
-- Inputs:  index_rows
--          rows_to_delete  (token, line, reason, new_findings), and for an erased row its keyed hashes and key
-- Output:  the columns of an index file
select index_rows.* replace (
    coalesce(new_key, key) as key,
    coalesce(new_id_hash, id_hash) as id_hash,
    coalesce(new_digest, digest) as digest,
    coalesce(new_exact_digest, exact_digest) as exact_digest,
    if(reason is null, id, null) as id,
    if(reason is null, event_time, null) as event_time,
    if(reason is null, findings, new_findings) as findings,
    if(reason = 'erased', null, version) as version,
    coalesce(reason, deleted) as deleted
)
from index_rows
left join rows_to_delete using (token, line)
