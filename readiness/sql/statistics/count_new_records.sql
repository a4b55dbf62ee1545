-- Counts each day's new records: those that are kept, and the valid versions that were superseded later.
-- Terms:   `part` is the id of the file that stores a record. `findings` are validation warnings.
-- Input:   resolved_records (one row for each copy of a record, with its status)
--          day_starts (day, start_time), for the days to count
-- Output:  one row for each group. `age_bucket` is the whole hours from the day's start to the event time, with 8
--          buckets an octave beyond 64 hours. `content_hash` changes with the group's records.
select
    day,
    part,
    findings,
    if(abs(hours) <= 64, hours, sign(hours) * (64 + floor(8 * log2(greatest(abs(hours), 1) / 64))))::bigint as age_bucket,
    count(*) as record_count,
    sum(hash(digest, result_position)) as content_hash
from (
    select *, floor((event_time - start_time) / 3600e6) as hours
    from resolved_records join day_starts using (day)
    where valid and status in ('kept', 'superseded')
)
group by all
