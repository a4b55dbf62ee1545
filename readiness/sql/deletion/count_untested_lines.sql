-- Purpose: Count the lines on which the condition of an erasure could not be evaluated, and which it does not erase.
-- Terms:   An index row describes one line that a read (one attempt to read a source, identified by `token`) validated.
--          A line that was validated several times has several. `digest` hashes the record's content. A source
--          generation is a sequence of reads between which the source only grew.
-- Inputs:  all_index_rows
--          unstored_rows  the index rows that lack a value which the condition reads: rejected or expired ones
--          tested_rows    (token, line, is_conclusive) of the `unstored_rows` whose source text was found
--          tombstones     (token, line) of the rows to erase
-- Output:  the count
with
untested_rows as (
    select * from unstored_rows
    anti join (select * from tested_rows where is_conclusive) using (token, line)
    anti join tombstones using (token, line)
),
tested_copies as (
    select digest from all_index_rows
    semi join untested_rows using (digest)
    anti join untested_rows using (token, line)
)
select count(distinct (source_generation_id, idempotency_key, line))
from untested_rows anti join tested_copies using (digest)
