-- Purpose: Join each index row, which is one line as one read validated it, to that read.
-- Terms:   A read is one attempt to read a source, such as a file. It is usable if it succeeded at least in part.
--          `token` is its random identifier, and `read` its sequential id. A record's availability is its first valid
--          ingestion time (`ingested_at`), and `assembled_at` is when the record says that it was produced.
-- Inputs:  loaded_rows  the rows of the selected days' index files, and any `related_index_rows`
--          reads        one row for each usable read
-- Output:  the columns of the index and of `reads`, and
--          row_position        identifies the row, and sorts by read (and thus by commit), then by line
--          day_position        sorts by day, then like `row_position`
--          gives_availability  the read has a timestamp, which is not before the record's `assembled_at`
select
    *,
    (read << 32) + line as row_position,
    (day_rank << 32) + line as day_position,
    coalesce(ingested_at >= coalesce(assembled_at, ingested_at), false) as gives_availability
from loaded_rows
join reads using (token)
