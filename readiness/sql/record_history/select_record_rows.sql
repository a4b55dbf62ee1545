-- Purpose: Select the index rows of one record, with the columns by which `select_sample` compares them.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a prefix of
--          `id_hash` or, without an id, of the content hash `digest`. A source generation is a sequence of reads
--          between which the source was only appended to. `select_sample` defines `outcome` and `is_permanent`.
-- Inputs:  stored_rows                    rows of index files
--          reads                          one row for each usable read
--          $keys, $id_hashes, $digests    identify the record
-- Output:  table record_rows
create temp table record_rows as
select
    stored_rows.*, read, day, source_id, source_generation_id,
    (read << 32) + line as row_position,
    -- As in `resolution/bucket_rows.sql`: storage format 1 has no `exact_digest`.
    digest || coalesce(exact_digest, arg_min(exact_digest, row_position) over (partition by digest), '') as content_hash,
    coalesce(ingested_at >= coalesce(assembled_at, ingested_at), false) as gives_availability,
    hash(
        id_hash, valid, findings, deleted, migration_state, gives_availability, if(gives_availability, 0, assembled_at)
    ) as outcome,
    -- Without an id, equal lines under different idempotency keys are one copy.
    is_permanent_read and gives_availability and (id_hash is not null or is_only_generation) as is_permanent
from stored_rows join reads using (token)
where key in (select unnest($keys::bigint[]))
    and (list_contains($id_hashes::blob[], id_hash) or list_contains($digests::blob[], digest))
