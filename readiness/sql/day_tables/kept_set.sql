-- The metadata columns of the Dagster table `kept_set`: the valid, deduplicated records of $day. `digest`, a hash of
-- the record's content, is selected instead of the record's fields.
-- Input:   resolved_records (one row for each occurrence of a record, with its status)
-- Output:  `read` (the id of an ingestion attempt) and `line` locate the record; `available_at` is its first ingestion
--          time; `complete` is false if validation marked it as incomplete
select id, read, line, digest, event_time, available_at, complete
from resolved_records
where day = $day and status = 'kept'
