-- Purpose: Find the range of points that can see each record.
-- Terms:   A point is an entity's key and time. It can see a record that has its key, has happened, and is kept then.
-- Inputs:  join_records  one row for each interval in which a record was kept, with its `key`
--          join_points   the result of `entity_points`
--          `$max_timestamp`  the `kept_until` of a record that is still kept
-- Output:  record_index            the record's rowid
--          event_time
--          range_start, range_end  the range; its end is exclusive, and it may be empty
with
-- The records that a batch has for a key mostly share an interval, so this leaves far fewer to sort.
latest_records as materialized (
    select rowid as record_index, key, visible_from, kept_until, event_time
    from join_records
    semi join (select key, visible_from, kept_until, max(event_time) as event_time from join_records group by all)
        using (key, visible_from, kept_until, event_time)
),
started as (
    select
        record_index, records.key, kept_until, event_time, point as range_start, key_end,
        kept_until = $max_timestamp as is_still_kept
    from latest_records records
    asof join join_points points on records.key = points.key and records.visible_from <= points.time
)
select record_index, event_time, range_start, key_end as range_end from started where is_still_kept
union all
select record_index, event_time, range_start, point + 1
from (from started where not is_still_kept) retracted
asof join join_points points on retracted.key = points.key and retracted.kept_until > points.time
