-- Purpose: Find the files in which a migration converts some valid lines, and not others that the file had before it.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `token` identifies
--          the read, and `digest` hashes the content.
-- Inputs:  source_index_rows  at least the index rows of the files' reads
--          source_reads       token, source_id, is_current (the read that is being committed), and is_old (a migration
--                             lies between it and the current read)
-- Output:  source_id, migrated_count, new_count, first_new_line
with
source_rows as not materialized (from source_index_rows join source_reads using (token)),
old_lines as (select source_id, max(line) as last_old_line from source_rows where is_old group by all),
valid_contents as (
    select
        source_id,
        count(*) filter (is_current) as line_count,
        min(line) filter (is_current) as first_line,
        bool_or(is_old) as is_migrated,
        bool_and(is_current) as is_new
    from source_rows semi join old_lines using (source_id)
    where valid
    group by source_id, digest
)
select
    source_id,
    sum(line_count) filter (is_migrated) as migrated_count,
    sum(line_count) filter (is_new) as new_count,
    min(first_line) filter (is_new) as first_new_line
from valid_contents join old_lines using (source_id)
where is_migrated or first_line <= last_old_line
group by source_id
having migrated_count > 0 and new_count > 0
order by source_id
