-- Purpose: Resolve the commonest keys of a feed of updates, whose copies are all valid and each another version. Only
--          the latest is kept, and each has its own availability, so they need no comparison with each other.
-- Inputs:  index_rows          one row for each line that a read (one attempt to read a source) validated
--          plain_version_keys  `latest_position` is not null for those keys
-- Output:  row_position, status and available_at of the superseded copies
select row_position, 'superseded' as status, ingested_at as available_at
from index_rows
join (select key, latest_position from plain_version_keys where latest_position is not null) using (key)
where row_position <> latest_position
