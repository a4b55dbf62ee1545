-- Purpose: During an erasure, find the other index rows of the records that are already selected. Repeated until it finds
--          none, so that no hash is left both keyed (in an erased row) and plain (in another).
-- Terms:   An index row describes one line that a read (one attempt to read a source, identified by `token`) validated.
--          `digest` hashes the record's content. A source generation is a sequence of reads between which the source only
--          grew. Validating a line again under other limits or another id field can give it other hashes.
-- Inputs:  erasable_rows  the index rows that have plain hashes, with the columns of their reads
--          tombstones     the `erasable_rows` that are selected so far
-- Output:  the `erasable_rows` that share an id, a content or a source line with one of `tombstones`
select *
from erasable_rows anti join tombstones using (token, line)
where id_hash in (select id_hash from tombstones)
    or digest in (select digest from tombstones)
    or (source_generation_id, idempotency_key, line) in (select source_generation_id, idempotency_key, line from tombstones)
