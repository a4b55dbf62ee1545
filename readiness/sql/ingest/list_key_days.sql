-- Lists the sets of days that share a key, for one hash bucket of the keys.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `token` identifies the
--          read, and `key` is a hash of the record's id or, without one, of its content.
-- Inputs:  index_rows; reads (token, day); $bucket, $bucket_count
-- Output:  one row for each distinct set of at least two days, as a sorted list
with
key_days as (select distinct key, day from index_rows join reads using (token) where abs(key % $bucket_count) = $bucket),
shared_keys as (select key from key_days group by key having count(*) > 1)
select distinct days from (select list_sort(list(day)) as days from key_days semi join shared_keys using (key) group by key)
