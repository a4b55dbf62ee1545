-- Purpose: Select the index rows in which a line or a content of one record has another id, or none. That happens when
--          a source is validated again under other limits, or with another id field.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated, and `digest` is its
--          content hash. A source generation is a sequence of reads between which the source was only appended to.
-- Inputs:  stored_rows  rows of index files
--          record_rows  those of the record
--          reads        one row for each usable read
-- Output:  the columns of an index file
with other_rows as not materialized (
    select * from stored_rows join reads using (token) anti join record_rows using (token, line) where is_revalidated
),
positions as (
    select token, line from other_rows semi join record_rows using (source_generation_id, line)
    union select token, line from other_rows semi join record_rows using (source_id, digest)
)
select * from stored_rows semi join positions using (token, line)
