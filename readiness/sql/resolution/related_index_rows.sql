-- Purpose: Select the index rows of other days that can affect a status on the selected days.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `token` identifies
--          that read. `key` is a 64-bit hash of the record's id or, without one, of its content. Rows with one key can
--          be duplicates or conflicts.
-- Inputs:  related_index   the index files of the days that share a key with the selected days
--          selected_index  the index files of the selected days
--          lookup_keys     more keys to look for in `related_index`
--          reads           one row for each usable read
-- Output:  the matching rows of `related_index`
select *
from related_index
where key in (select key from selected_index union all select key from lookup_keys)
    -- Revalidation can give a line another key, so a revalidated source is loaded whatever its keys.
    or token in (select token from reads where source_is_revalidated)
