-- Purpose: Select the rows of one index file that become tombstones, with their new values.
-- Terms:   An index row describes one validated line, and is identified by `token` (the ingestion attempt) and `line`.
--          A tombstone is an index row whose record was deleted. `part` and `ordinal` identify the data file that stores
--          the record, and its row in that file. `key` is a prefix of `id_hash` or, without an id, of `digest`.
-- Inputs:  index_rows
--          tombstones    (token, line, reason, findings), where reason is 'erased' or 'expired'
--          keyed_hashes  (plain_hash, keyed_hash, new_key): the HMAC of each hash of an erased row, and its prefix
-- Output:  table rows_to_delete, whose new hashes and key are null unless the row is erased
create or replace temp table rows_to_delete as
select
    token, line, index_rows.part, index_rows.ordinal, reason,
    tombstones.findings as new_findings,
    keyed_ids.keyed_hash as new_id_hash,
    keyed_digests.keyed_hash as new_digest,
    keyed_exact_digests.keyed_hash as new_exact_digest,
    coalesce(keyed_ids.new_key, keyed_digests.new_key) as new_key
from index_rows
join tombstones using (token, line)
left join keyed_hashes as keyed_ids on keyed_ids.plain_hash = index_rows.id_hash
left join keyed_hashes as keyed_digests on keyed_digests.plain_hash = index_rows.digest
left join keyed_hashes as keyed_exact_digests on keyed_exact_digests.plain_hash = index_rows.exact_digest
