-- Purpose: Find the keys whose status depends on more than one index row, on a later read or on a correction.
--          Only these need the grouping stages. Nearly every key has one row, from a source that was never corrected.
-- Terms:   A read is one attempt to read a source, such as a file. `key` is a 64-bit hash of the record's id or,
--          without one, of its content. A source is corrected if one of its reads was revalidated, revoked or
--          superseded. `gives_availability` is false if the row's read has no valid ingestion time, which a later read
--          may then provide.
-- Inputs:  index_rows  one row for each line that a read validated
-- Output:  key, row_count
select key, count(*) as row_count
from index_rows
group by key
having count(*) > 1 or bool_or(source_is_corrected or not gives_availability)
