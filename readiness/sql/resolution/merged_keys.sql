-- Purpose: Find the keys in which several index rows may be one copy, so that they need the grouping stages. These
--          merge the rows of one line, and the equal lines of a source's generations.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id or, without one, of its content. A source generation is a sequence of reads between which
--          the source was only appended to.
-- Inputs:  candidate_rows  the index rows of the keys with several rows
--          reads           one row for each usable read
-- Output:  key
with
reread_generations as (select source_generation_id from reads group by all having count(*) > 1),
rewritten_sources as (select source_id from reads group by all having count(distinct source_generation_id) > 1)
select key from candidate_rows semi join reread_generations using (source_generation_id)
group by key, source_generation_id, line
having count(*) > 1
union all
select key from candidate_rows semi join rewritten_sources using (source_id)
group by key, source_id, if(id_hash is null, null, idempotency_key)
having min(source_generation_id) <> max(source_generation_id)
