-- Purpose: Find the lines that are validated again after they were erased. Their hashes may differ from the barred ones.
-- Terms:   An index row describes one line that a read (one attempt to read a source, identified by `token`) validated.
--          A source generation is a sequence of reads between which the source only grew.
-- Inputs:  arriving_rows, stored_rows  index rows
--          reads                       the reads of both
-- Output:  token and line of those `arriving_rows`
with line_reads as (select token, source_generation_id, coalesce(idempotency_key, '') as idempotency_key from reads)
select token, line
from arriving_rows
join line_reads using (token)
semi join (from stored_rows join line_reads using (token) where deleted = 'erased')
    using (source_generation_id, idempotency_key, line)
