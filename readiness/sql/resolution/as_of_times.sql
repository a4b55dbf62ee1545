-- Purpose: Resolve each key at one time only.
-- Terms:   An index row describes one validated line. `key` is a 64-bit hash of the record's id or, without one, of its
--          content. To resolve a key is to compute the status (kept, repeat, conflict and so on) of its records as of
--          `as_of_time`.
-- Inputs:  bucket_rows            the index rows being resolved
--          variable `as_of_time`
-- Output:  key, as_of_time
select distinct key, getvariable('as_of_time') as as_of_time from bucket_rows
